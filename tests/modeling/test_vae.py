import pytest
import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal, Normal, kl_divergence
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, GenerationConfig

from hf_textvae import InputError, Posterior, TextVAEConfig, TextVAEForCausalLM, TextVAEModel
from hf_textvae.modeling.prior import MixturePrior
from tests.helpers import BOS, EOS, padded, random_vae, stack, until_end

ROWS = [[BOS, 3, 4, 5, 6, EOS], [BOS, 7, EOS]]
GREEDY = {"do_sample": False, "max_new_tokens": 8}


@pytest.fixture
def model():
    return random_vae()


@pytest.mark.parametrize("side", ["left", "right"])
def test_loss_is_the_negative_elbo_per_token(model, side):
    batch = padded(ROWS, side)
    torch.manual_seed(1)
    output = model(**batch, labels=batch["input_ids"])
    torch.manual_seed(1)
    noise = torch.randn(2, 4)
    for index, row in enumerate(ROWS):
        ids = torch.tensor([row])
        posterior = model.encode(ids)
        deviation = (posterior.logvar / 2).exp()
        logits = model(ids, latents=posterior.mean + deviation * noise[index]).logits[0]
        torch.testing.assert_close(
            output.kl[index], kl_divergence(Normal(posterior.mean, deviation), Normal(0, 1)).sum()
        )
        torch.testing.assert_close(
            output.reconstruction_loss[index], F.cross_entropy(logits[:-1], ids[0, 1:], reduction="sum")
        )
    torch.testing.assert_close(output.loss, (output.kl + output.reconstruction_loss).sum() / 7)


def test_a_text_has_one_code_with_or_without_end_token_and_padding(model):
    alone = model.encode(torch.tensor([[BOS, 7]])).mean[0]
    for side in ("left", "right"):
        torch.testing.assert_close(model.encode(**padded(ROWS, side)).mean[1], alone)


def test_the_future_is_seen_only_through_the_code(model):
    ids = torch.tensor([[BOS, 3, 4, 5], [BOS, 3, 9, 8]])
    without = model(ids).logits
    torch.testing.assert_close(without[0, :2], without[1, :2])
    encoded = model(ids, latents=model.encode(ids).mean).logits
    assert not torch.allclose(encoded[0, 0], encoded[1, 0], atol=1e-3)


def test_forward_is_differentiable_in_latents(model):
    latents, ids = torch.randn(1, 4, requires_grad=True), torch.tensor(ROWS[:1])
    model(ids, labels=ids, latents=latents).loss.backward()
    assert latents.grad.abs().min() > 0


def test_the_two_auto_classes_differ_in_their_first_output(model, tmp_path):
    model.save_pretrained(tmp_path)
    ids = torch.tensor(ROWS[:1])
    plain, causal = AutoModel.from_pretrained(tmp_path), AutoModelForCausalLM.from_pretrained(tmp_path)
    assert (type(AutoConfig.from_pretrained(tmp_path)), type(plain), type(causal)) == (
        TextVAEConfig,
        TextVAEModel,
        TextVAEForCausalLM,
    )
    torch.testing.assert_close(plain(ids)[0], model.encode(ids).mean)
    torch.testing.assert_close(causal(ids)[0], model(ids).logits)
    assert plain.encoder.embed_tokens.weight is plain.decoder.embed_tokens.weight


def test_training_swaps_in_no_code_and_charges_no_kl_for_it():
    model = random_vae(no_code_share=0.3, kl_weight=0.5).train()
    ids = torch.tensor(ROWS[:1]).repeat(1000, 1)
    output = model(ids, labels=ids)
    uncoded = (output.logits - model(ids[:1]).logits).abs().amax((1, 2)) < 1e-4
    assert uncoded.float().mean().item() == pytest.approx(0.3, abs=0.05)
    torch.testing.assert_close(output.loss, (output.reconstruction_loss.sum() + 0.5 * output.kl[~uncoded].sum()) / 5000)


def test_free_bits_floor_each_dimension():
    model = random_vae(free_bits=1.0, kl_weight=1.0).train()
    posterior = Posterior(torch.tensor([[0.0, 1.0, 2.0, 4.0]] * 3), torch.zeros(3, 4))  # KL 0, 0.5, 2 and 8
    assert model.bottleneck.kl_penalty(posterior, torch.ones(3, dtype=torch.bool), 1.0).item() == pytest.approx(
        3 * (1 + 1 + 2 + 8)
    )


def test_noise_and_word_dropout_act_only_in_training():
    ids, latents = torch.tensor(ROWS[:1]).repeat(20, 1), torch.zeros(4)
    model = random_vae(input_noise=0.5)
    model.config.decoder.word_dropout = 0.5
    for training in (False, True):
        model.train(training)
        assert (model.encode(ids).mean.std(0).max() > 1e-3) == training
        assert (model(ids, latents=latents).logits.std(0).max() > 1e-3) == training


@pytest.mark.parametrize("beams", [1, 3])
def test_an_empty_prompt_draws_one_latent_for_each_returned_sequence(model, beams):
    torch.manual_seed(1)
    found = model.generate(num_return_sequences=6, num_beams=beams, **GREEDY)
    torch.manual_seed(1)
    assert torch.equal(found, model.generate(latents=model.prior.sample(6), num_beams=beams, **GREEDY))
    assert len(found.unique(dim=0)) > 1


def test_a_prompt_is_continued_with_no_code(model):
    prompt = torch.tensor([[BOS, 3, 4]])
    found = model.generate(prompt, return_dict_in_generate=True, output_logits=True, **GREEDY)
    torch.testing.assert_close(found.logits[0], model(prompt).logits[:, -1])


def test_beams_over_empty_and_real_prompts_in_one_batch(model):
    options = {
        "num_beams": 3,
        "num_return_sequences": 2,
        "return_dict_in_generate": True,
        "output_scores": True,
        **GREEDY,
    }
    torch.manual_seed(1)
    mixed = model.generate(**padded([[BOS], [BOS, 3, 4]], "left"), **options)
    torch.manual_seed(1)
    empty, real = model.generate(**options), model.generate(torch.tensor([[BOS, 3, 4]]), **options)
    expected = [until_end(row) for row in [*empty.sequences[:, 1:].tolist(), *real.sequences[:, 3:].tolist()]]
    assert [until_end(row) for row in mixed.sequences[:, 3:].tolist()] == expected
    torch.testing.assert_close(mixed.sequences_scores, torch.cat([empty.sequences_scores, real.sequences_scores]))


def test_a_passed_generation_config_is_followed_and_left_unchanged(model):
    config = GenerationConfig(do_sample=True, num_return_sequences=3, max_new_tokens=4)
    assert len(model.generate(generation_config=config)) == 3
    assert config.num_return_sequences == 3


def test_one_prompt_or_one_latent_is_shared(model):
    prompt, latents = torch.tensor([[BOS, 3]]), torch.randn(3, 4)
    assert torch.equal(
        model.generate(prompt, latents, **GREEDY), model.generate(prompt.repeat(3, 1), latents.numpy(), **GREEDY)
    )
    assert len(model.generate(prompt.repeat(3, 1), latents[0], **GREEDY)) == 3


@pytest.mark.parametrize(
    ("latents", "message"),
    [
        (torch.zeros(2, 5), r"4 numbers.*\[2, 5\]"),
        (torch.zeros(3, 4), "3 latents for 2"),
        (torch.full((2, 4), torch.nan), "NaN"),
        ("text", "str"),
    ],
)
def test_bad_latents_are_named(model, latents, message):
    with pytest.raises(InputError, match=message):
        model.generate(torch.tensor([[BOS], [BOS]]), latents=latents)


def test_a_text_over_the_limit_is_refused_not_cut(model):
    with pytest.raises(InputError, match="600 tokens.*up to 512"):
        model.encode(torch.full((1, 600), 3))


def test_a_parent_leaves_the_configs_it_is_given_alone(model):
    config = TextVAEConfig(encoder=model.config.encoder, decoder=model.config.decoder)
    assert config.decoder is not model.config.decoder
    with pytest.raises(InputError, match="one vocab_size"):
        type(model)(TextVAEConfig(encoder=stack(12), decoder=stack(13)))


def test_the_prior_fits_clusters_and_its_density_is_a_mixture():
    centres = torch.tensor([[-5.0, 0.0], [5.0, 2.0]])
    means = centres[(torch.arange(4000) < 1000).long()] + 0.5 * torch.randn(4000, 2)
    prior = MixturePrior(2, 2)
    prior.fit(Posterior(means, torch.full_like(means, 0.75).log()), torch.Generator().manual_seed(0))
    draws = prior.sample(8000)
    right = draws[draws[:, 0] > 0]
    assert len(right) / 8000 == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(right.mean(0), centres[1], atol=0.1, rtol=0)
    torch.testing.assert_close(right.var(0), torch.ones(2), atol=0.12, rtol=0)  # the means' spread plus each code's own
    narrow = prior.sample(8000, spread=0.5)
    torch.testing.assert_close(narrow[narrow[:, 0] > 0].var(0), torch.full((2,), 0.25), atol=0.04, rtol=0)
    plain = MixtureSameFamily(
        Categorical(logits=prior.log_weights), MultivariateNormal(prior.means, scale_tril=prior.scales)
    )
    torch.testing.assert_close(prior.log_prob(draws), plain.log_prob(draws), atol=1e-4, rtol=1e-4)
