"""Our search against the stock loop."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import GenerationMixin, LogitsProcessor, pipeline

import hf_textvae
from hf_textvae.modeling import kernels, steppers, torch_search
from hf_textvae_runtime.top_scores import top_scores
from tests.cases import KINDS, Case
from tests.helpers import BOS, EOS, PAD, padded


@pytest.fixture
def no_stock_loop(monkeypatch):
    monkeypatch.setattr(GenerationMixin, "generate", lambda *_, **__: pytest.fail("the stock loop ran"))


def rows_computed(monkeypatch):
    counts, step = [], steppers.AttentionStepper.step
    monkeypatch.setattr(
        steppers.AttentionStepper, "step", lambda self, *moves: counts.append(len(moves[0])) or step(self, *moves)
    )
    return counts


def ending_case(kind, seed, eagerness):
    """A model whose texts end at all sorts of lengths."""
    torch.manual_seed(seed)
    case = Case(kind, vocab_size=24, seed=seed)
    with torch.no_grad():
        head = case.model.get_output_embeddings()
        if kind == "ngram":
            head.unigram[EOS] *= 1 + eagerness
        elif head.bias is None:
            head.weight[EOS] *= 1 + eagerness
        else:
            head.bias[EOS] += eagerness
    return case


def assert_same(case, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GenerationMixin, "generate", lambda *_, **__: pytest.fail("the stock loop ran"))
        ours = case.generate(return_dict_in_generate=True, **options)
    stock = case.generate(return_dict_in_generate=True, output_scores=True, **options)
    assert type(ours) is type(stock)
    assert torch.equal(ours.sequences, stock.sequences)
    if options.get("num_beams", 1) > 1:
        torch.testing.assert_close(ours.sequences_scores, stock.sequences_scores, atol=1e-5, rtol=1e-5)
        assert torch.equal(ours.beam_indices, stock.beam_indices)


@pytest.mark.parametrize("length_penalty", [-0.5, 0.0, 1.0, 2.0])
@pytest.mark.parametrize("early_stopping", [False, True, "never"])
@settings(max_examples=20)
@given(st.sampled_from(KINDS), st.integers(0, 999), st.integers(0, 4), st.integers(2, 5), st.integers(1, 14), st.data())
def test_beam_search_equals_the_stock_loop(length_penalty, early_stopping, kind, seed, eagerness, beams, most, data):
    assert_same(
        ending_case(kind, seed, eagerness),
        rows=data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=5)),
        num_beams=beams,
        num_return_sequences=data.draw(st.integers(1, beams)),
        max_new_tokens=most,
        min_new_tokens=data.draw(st.sampled_from([None, most // 2])),
        no_repeat_ngram_size=data.draw(st.sampled_from([0, 0, 1, 2, 3])),
        eos_token_id=data.draw(st.sampled_from([EOS, [EOS, 7]])),
        length_penalty=length_penalty,
        early_stopping=early_stopping,
    )


@given(st.sampled_from(KINDS), st.integers(0, 999), st.integers(0, 3), st.integers(1, 45), st.booleans())
def test_greedy_search_equals_the_stock_loop(kind, seed, eagerness, most, forced):
    assert_same(ending_case(kind, seed, eagerness), max_new_tokens=most, min_new_tokens=most if forced else None)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if Case.captions(kind)])
def test_a_captioner_continues_padded_prompts(kind):
    prompts = padded([[BOS, 3, 4], [BOS], [BOS, 5], [BOS, 6, 7]], "left")
    started = {"decoder_input_ids": prompts["input_ids"], "decoder_attention_mask": prompts["attention_mask"]}
    assert_same(ending_case(kind, 0, 2), num_beams=3, **started)


@pytest.mark.parametrize("options", [{"top_k": 0}, {"top_k": 4, "temperature": 2.0}, {"top_k": 9, "top_p": 0.7}])
def test_sampling_draws_what_the_stock_loop_draws(options):
    case = ending_case("lm", 0, 2)
    options = options | {"do_sample": True, "max_new_tokens": 3, "num_return_sequences": 4000}

    def shares(**more):
        tokens = case.model.generate(**case.inputs([0, 1]), **options, **more)[:, -3:]
        return torch.nn.functional.one_hot(tokens, 24).unflatten(0, (2, -1)).float().mean(1)  # [prompt, place, token]

    ours, stock = shares(), shares(stock_loop=True)
    assert (ours - stock).abs().max() < 0.04 < (stock[0] - stock[1]).abs().max()
    assert torch.equal(ours[:, 0] > 0, stock[:, 0] > 0) or not options["top_k"]


def test_finished_inputs_and_hopeless_beams_are_not_computed(monkeypatch):
    counts, case = rows_computed(monkeypatch), ending_case("text-attention", 1, 2)
    case.generate(num_beams=4, max_new_tokens=30)
    assert counts[0] == 16 > counts[-1]
    counts.clear()
    case.generate([0], num_beams=8, max_new_tokens=30, length_penalty=0.0)
    assert 0 < min(counts) < 8


class Forbid(LogitsProcessor):
    def __call__(self, written, scores):
        return scores.index_fill(1, torch.arange(4, 12), -torch.inf)


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 5.0},
        {"bad_words_ids": [[token] for token in range(4, 12)]},
        {"logits_processor": [Forbid()]},
        {"prefix_allowed_tokens_fn": lambda *_: [3]},
        {"forced_eos_token_id": EOS},
    ],
)
def test_options_that_we_do_not_cover_are_still_obeyed(options):
    case = Case("lm")
    assert case.generate(**options) == case.generate(**options, stock_loop=True) != case.generate()


@pytest.mark.parametrize(
    "options",
    [{"num_return_sequences": 2}, {"max_new_tokens": 0}, {"nun_beams": 2}, {"do_sample": True, "temperature": 0.0}],
)
def test_wrong_options_get_the_stock_message(options):
    with pytest.raises(ValueError):
        Case("lm").generate(**options)


def test_scores_come_from_either_loop():
    case = Case("lm")
    options = {"num_beams": 3, "with_scores": True, "return_dict_in_generate": True}
    ours, stock = case.generate(**options), case.generate(**options, stock_loop=True)
    torch.testing.assert_close(ours.sequences_scores, stock.sequences_scores)
    assert ours.scores is None and stock.scores


def test_a_hooked_or_half_precision_model_runs_its_own_layers():
    case = Case("lm")
    plain = case.generate()
    hook = case.model.blocks[0].feed_forward.register_forward_hook(lambda _, __, output: -9 * output)
    assert_same(case, num_beams=1)
    assert case.generate() != plain
    hook.remove()
    case.model.to(torch.bfloat16)
    assert_same(case, rows=[0], max_new_tokens=3)


def test_padding_without_a_mask_is_left_to_the_stock_loop():
    model, prompts = Case("lm").model, torch.tensor([[PAD, PAD, BOS, 3], [BOS, 4, 5, 6]])
    options = {"max_new_tokens": 6, "do_sample": False}
    assert torch.equal(model.generate(prompts, **options), model.generate(prompts, stock_loop=True, **options))


@pytest.mark.parametrize("streamed_rows", [0, 99])
def test_packed_or_streamed_weights_give_the_same_texts(monkeypatch, streamed_rows):
    monkeypatch.setattr(kernels, "STREAMED_UP_TO", streamed_rows)
    monkeypatch.setattr(kernels, "PACKED_FROM", 0)
    monkeypatch.setattr(torch_search, "GROUPED_FROM", 0)
    assert_same(ending_case("text-attention", 0, 2), num_beams=3)


@given(st.integers(1, 5), st.integers(60, 9000), st.integers(1, 60), st.integers(0, 99))
def test_top_scores_equal_topk(beams, tokens, count, seed):
    torch.manual_seed(seed)
    scores, totals = torch.randn(30, beams, tokens), torch.randn(30, beams, 1)
    scores[:, :, -1] += 3  # among the tokens that no group takes in
    values, places = map(torch.from_numpy, top_scores(scores.numpy(), count, totals[:, :, 0].numpy()))
    plain = (scores + totals).flatten(1)
    assert torch.equal(values, plain.topk(count).values) and torch.equal(plain.gather(1, places), values)


def test_every_interface_gets_our_search(vae_folder, translator_folder, captioner_folder, scenes, no_stock_loop):
    write = pipeline("text-generation", model=str(vae_folder))
    assert len(write("the soup", num_return_sequences=3)) == 3
    assert len(write(["the soup was", "the"], num_beams=3, do_sample=False, batch_size=2)) == 2
    assert pipeline("textvae-caption", model=str(translator_folder))("1 2")[0]["score"] < 0
    assert pipeline("image-text-to-text", model=str(captioner_folder))(str(scenes / "test" / "000.png"), text="")
    vae = hf_textvae.load(vae_folder)
    assert vae.edit(vae.sample(4, seed=0), to="positive")


def test_edits_are_those_of_the_stock_loop(vae, monkeypatch):
    texts = vae.sample(12, seed=0)
    ours, generate = vae.edit(texts, to="negative"), vae.model.generate
    monkeypatch.setattr(vae.model, "generate", lambda **options: generate(**options, stock_loop=True))
    assert vae.edit(texts, to="negative") == ours != texts


def test_a_subclass_keeps_its_forward():
    class Stubborn(hf_textvae.DecoderForCausalLM):
        def forward(self, input_ids, **options):
            output = super().forward(input_ids, **options)
            output.logits[..., 5] = 99
            return output

    assert Stubborn(Case("lm").model.config).generate(torch.tensor([[BOS]]), max_new_tokens=2).tolist() == [[BOS, 5, 5]]
