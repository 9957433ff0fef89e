import math
from unittest.mock import patch

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from torch.nn import functional as F

from hf_textvae import InputError, Posterior
from hf_textvae.data.dataset import Examples, TokenRows
from hf_textvae.training import losses
from hf_textvae.training.budget import Budget
from hf_textvae.training.defaults import DataSize
from hf_textvae.training.kl_schedule import RateController, annealed_share
from hf_textvae.training.losses import head_loss, text_loss
from hf_textvae.training.negatives import Negatives
from hf_textvae.training.optimizers import NEWTON_SCHULZ, Muon, orthogonalise
from hf_textvae.training.temperature import fit_temperature
from hf_textvae.training.trainer import compute_gradients, sparse_tables
from hf_textvae_options import TrainingArguments
from tests.helpers import BOS, EOS, PAD, padded, random_lm, random_vae, token_rows, until_end
from tests.training.choosing import arguments, hyperparameters


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_chunked_head_equals_plain_cross_entropy(smoothing, monkeypatch):
    monkeypatch.setattr(losses, "CHUNK_LOGITS", 1)
    head, hidden, targets = torch.nn.Linear(8, 50), torch.randn(500, 8, requires_grad=True), torch.randint(50, (500,))
    with patch.object(torch, "addmm", wraps=torch.addmm) as multiply:
        loss, nll = head_loss(head, hidden, targets, smoothing)
    chunks = [len(call.args[1]) for call in multiply.call_args_list]
    assert len(chunks) > 2 and chunks[-1] < chunks[0], "several chunks, and a short one at the end"
    plain = F.cross_entropy(head(hidden), targets, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close((loss, nll), (plain, F.cross_entropy(head(hidden), targets, reduction="sum")))
    inputs = (hidden, head.weight, head.bias)
    torch.testing.assert_close(torch.autograd.grad(loss / 3, inputs), torch.autograd.grad(plain / 3, inputs))


def test_the_sampled_softmax_estimates_the_full_one_and_best_with_the_likely_tokens():
    head, hidden, targets = torch.nn.Linear(8, 500), torch.randn(40, 8), torch.randint(450, 460, (40,))
    head.bias.data = -torch.arange(1.0, 501).log()

    def draws(probabilities):
        negatives = Negatives.of(probabilities, 100)
        assert negatives.chances.sum().item() == pytest.approx(100, abs=1)
        return torch.stack([head_loss(head, hidden, targets, negatives=negatives)[1] for _ in range(50)])

    likely, uniform = draws(head.bias.detach().softmax(0)), draws(torch.ones(500))
    assert 0 < likely.std() < uniform.std() / 3
    assert likely.mean().item() == pytest.approx(head_loss(head, hidden, targets)[1].item(), rel=0.003)


def test_noise_contrast_learns_log_probabilities_without_a_softmax():
    truth, head = torch.tensor([0.5, 0.25, 0.125, 0.0625, 0.0625]), torch.nn.Linear(1, 5)
    negatives = Negatives.of(torch.ones(5), 3, contrastive=True)
    optimizer = torch.optim.SGD([head.bias], 1.0)
    for step in range(600):
        optimizer.param_groups[0]["lr"] = 1 - step / 600
        optimizer.zero_grad()
        (head_loss(head, torch.zeros(64, 1), truth.multinomial(64, True), negatives=negatives)[0] / 64).backward()
        optimizer.step()
    torch.testing.assert_close(head.bias.exp(), truth, atol=0, rtol=0.2)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (16, 16)])
def test_orthogonalise_equals_the_polynomial_on_singular_values(shape):
    matrices = torch.randn(2, *shape) * 1e-3
    left, values, right = torch.linalg.svd(matrices, full_matrices=False)
    values = values / values.pow(4).sum(1, keepdim=True) ** 0.25
    for _ in range(3):
        values = sum(factor * values**power for factor, power in zip(NEWTON_SCHULZ, (1, 3, 5), strict=True))
    torch.testing.assert_close(orthogonalise(matrices), left * values[:, None] @ right, atol=1e-3, rtol=0)
    assert not orthogonalise(torch.zeros(1, *shape)).any()


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (8, 4, 3, 3)])
def test_muon_takes_the_steps_of_torchs_own(shape, monkeypatch):
    """But for the orthogonalisation, which torch does in bfloat16 and the test above holds to its definition."""
    monkeypatch.setattr("torch.optim._muon._zeropower_via_newtonschulz", lambda grad, *_: orthogonalise(grad[None])[0])
    ours = [torch.nn.Parameter(torch.randn(shape)) for _ in range(2)]  # two of a shape are done as a batch
    theirs = [torch.nn.Parameter(weight.detach().flatten(1).clone()) for weight in ours]
    optimizers = Muon(ours, lr=0.02, weight_decay=0.1), torch.optim.Muon(theirs, lr=0.02, weight_decay=0.1)
    for _ in range(4):
        for weight, twin in zip(ours, theirs, strict=True):
            weight.grad = torch.randn(shape)
            twin.grad = weight.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close([weight.flatten(1) for weight in ours], theirs)


def test_the_loops_gradient_is_that_of_the_models_own_loss(monkeypatch):
    monkeypatch.setattr(Posterior, "sample", lambda self: self.mean + self.logvar)
    rows = [[BOS, 3, 4], [BOS, 5], [BOS, 6, 7, 8, 9]]
    model = random_vae(no_code_share=0.0).train()
    batch = padded([[*row, EOS] for row in rows], "right")
    model(**batch, labels=batch["input_ids"]).loss.backward()
    expected = [parameter.grad.clone() for parameter in model.parameters()]
    model.zero_grad()
    examples = Examples(TokenRows(np.concatenate(rows), np.array([0, 3, 5]), np.array([3, 2, 5]), EOS, PAD))
    with sparse_tables(model):
        compute_gradients(
            Accelerator(cpu=True),
            model,
            [np.array([1, 0]), np.array([2])],
            10,
            lambda rows: text_loss(model, examples.batch(rows, model.device), model.config.kl_weight),
        )
        found = [parameter.grad for parameter in model.parameters()]
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    assert not model.get_input_embeddings().sparse


@torch.no_grad()
def test_calibration_finds_the_sharpness_of_the_model_that_wrote_the_texts():
    model = random_lm()
    options = {"do_sample": True, "top_k": 0, "max_new_tokens": 99, "num_return_sequences": 1500}
    written = [until_end(row)[:-1] for row in model.generate(torch.tensor([[BOS]]), **options).tolist() if EOS in row]
    true = model.final_norm.weight.clone()
    model.final_norm.weight /= 0.85
    assert fit_temperature(model, Examples(token_rows(written))) == pytest.approx(0.85, abs=0.03)
    torch.testing.assert_close(model.final_norm.weight, true, atol=0, rtol=0.04)


def test_the_controller_steers_held_out_kl_to_the_rate():
    controller, kl = RateController(rate=20), 0.0
    for step in range(1000):
        kl += 0.05 * (8 / math.sqrt(controller.weight(step / 1000)) - kl)  # a model that follows the weight with a lag
        controller.observe(100 * kl, 100, step / 1000)
        if step % 50 == 49:
            controller.observe_held_out(0.8 * kl)
    assert 0.8 * kl == pytest.approx(20, rel=0.01)


def test_annealing_schedules():
    moments = (0, 0.125, 0.25, 0.5, 0.75, 1)
    assert [annealed_share("linear", moment, 2) for moment in moments] == [0, 0.25, 0.5, 1, 1, 1]
    assert [annealed_share("cyclical", moment, 2) for moment in moments] == [0, 0.5, 1, 0, 1, 1]


def test_defaults_follow_the_data_and_the_budget():
    def chosen(tokens, minutes, nats=40):
        return hyperparameters(DataSize(tokens // 10, tokens, tokens, nats), {"minutes": minutes})

    assert chosen(10**7, 60).hidden_size > chosen(10**7, 5).hidden_size > chosen(10**4, 5).hidden_size
    assert chosen(30_000, 5).dropout > chosen(10**7, 5).dropout == 0
    assert chosen(10**6, 5, nats=60).rate > chosen(10**6, 5, nats=20).rate


def test_a_vae_at_a_low_rate_is_regularised_as_a_language_model():
    def chosen(task, **options):
        data = DataSize(40_000, 10**6, 10**6, 80)
        return hyperparameters(data, {"task": task, "epochs": 12, "max_epochs": 40} | options)

    low, usual = chosen("vae", rate=6), chosen("vae")
    assert min(low.dropout, chosen("lm").dropout) > 0.1 > usual.dropout
    assert low.mean_code_share == 0 < usual.mean_code_share


def test_a_decoder_that_adapts_to_text_pairs_takes_small_gentle_steps():
    def chosen(task, **options):
        data = DataSize(4000, 50_000, 200_000, 80, 5e8)
        return hyperparameters(data, {"task": task, "minutes": 10, "decoder": "a"} | options)

    adapted, frozen, vae = (
        chosen("caption", decoder_tuning="lora"),
        chosen("caption"),
        chosen("vae", decoder_tuning="lora"),
    )
    assert adapted.batch_tokens < frozen.batch_tokens == vae.batch_tokens
    assert adapted.learning_rate < frozen.learning_rate == vae.learning_rate
    assert chosen("caption", decoder_tuning="lora", lora_rank=2).lora_rank == 2


def test_flags_override_the_recipe(tmp_path):
    (recipe := tmp_path / "a.yaml").write_text("steps: 100\nrate: 5\nlearning-rate: 1e-3\nlanguage: no\n")
    settings = arguments({"minutes": "2", "rate": 7, "seed": None}, recipe)
    assert (settings.steps, settings.minutes, settings.language) == (None, 2, "no")
    assert settings.overrides == {"rate": 7, "learning_rate": 0.001}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minuts": 1}, "no option `minuts`. Did you mean `minutes`"),
        ({"minutes": 0}, "`minutes` is 0; give a number above 0"),
        ({"minutes": "nan"}, "above 0"),
        ({"steps": 2.5}, "whole number"),
        ({"dropout": 1}, "from 0 to 0.99"),
        ({"tokenizer": "spm"}, "one of bpe, words, characters"),
        ({"minutes": 1, "steps": 5}, "got `minutes` and `steps`"),
        ({"rate": 5, "kl_schedule": "linear"}, "either `rate`"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        arguments(options)


def test_a_given_budget_is_refused_and_the_default_one_grows():
    with pytest.raises(InputError, match="about 15:00.*`minutes=3[01]` or more"):
        Budget(TrainingArguments(minutes=10), torch.device("cpu")).allow_for(900)
    budget = Budget(TrainingArguments(), torch.device("cpu"))
    budget.allow_for(900)
    assert budget.seconds == pytest.approx(1500, abs=5)
    budget.allow_for(9000)  # the first estimate was far too low
    assert budget.seconds == pytest.approx(9600, abs=5)
