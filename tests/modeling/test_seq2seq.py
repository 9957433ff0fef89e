"""Pretrained encoder-decoders, held to the stock models."""

import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from hf_textvae import InputError, PretrainedSeq2SeqModel, TextVAEModel
from hf_textvae.modeling import generation
from hf_textvae.modeling.steppers import Seq2SeqStepper, Stepper
from tests.helpers import texts
from tests.pretrained import SEQ2SEQ

REAL = [
    pytest.param(name, marks=pytest.mark.download)
    for name in ("google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base")
]


def both(name, tiny):
    name = tiny(name) if name in SEQ2SEQ else name
    batch = AutoTokenizer.from_pretrained(name)(texts(3), text_target=texts(3, 1), padding=True, return_tensors="pt")
    return PretrainedSeq2SeqModel.from_seq2seq_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name), batch


@pytest.mark.parametrize("name", [*SEQ2SEQ, *REAL])
@torch.no_grad()
def test_logits_and_loss_are_the_stock_models_before_and_after_saving(name, tiny, tmp_path):
    ours, stock, batch = both(name, tiny)
    ours.save_pretrained(tmp_path)
    wanted = stock(**batch)
    for model in (ours, AutoModel.from_pretrained(tmp_path)):
        torch.testing.assert_close(model(**batch).logits, wanted.logits, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(model(**batch).loss, wanted.loss)


@pytest.mark.parametrize("family", SEQ2SEQ)
@pytest.mark.parametrize("beams", [1, 3])
def test_our_search_writes_what_the_stock_model_does(family, beams, tiny, monkeypatch):
    ours, stock, batch = both(family, tiny)
    del batch["labels"]
    options = {"num_beams": beams, "num_return_sequences": beams, "max_new_tokens": 6, "bad_words_ids": [[2], [8, 9]]}
    wanted = stock.generate(**batch, **options)
    assert torch.equal(ours.generate(**batch, **options, stock_loop=True), wanted)
    monkeypatch.setattr(generation.GenerationMixin, "generate", None)
    assert torch.equal(ours.generate(**batch, **options), wanted)


@pytest.mark.parametrize("family", SEQ2SEQ)
@torch.no_grad()
def test_the_quick_step_gives_the_plain_ones_logits(family, tiny):
    ours, _, batch = both(family, tiny)
    conditioning = ours.condition(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])
    prompts, mask = torch.tensor([[2, 2, 9], [2, 7, 8], [2, 5, 6]]), torch.tensor([[0, 1, 1], [1, 1, 1], [1, 1, 1]])
    assert ours.backend.stepper() is Seq2SeqStepper
    quick, plain = (kind(ours, prompts, mask.bool(), conditioning) for kind in (Seq2SeqStepper, Stepper))
    moves = [([0, 0, 1, 1, 2, 2], None), ([1, 0, 2, 2, 5, 4], None), ([1, 1, 5, 4], [0, 2]), (None, None)]
    for parents, kept in ([None if part is None else torch.tensor(part) for part in move] for move in moves):
        tokens = torch.randint(5, 50, (4 if parents is None else len(parents),))
        torch.testing.assert_close(*(one.step(tokens, parents, kept) for one in (quick, plain)), atol=1e-4, rtol=1e-4)
    ours(**batch, output_hidden_states=True)  # which leaves hooks that change nothing
    assert ours.backend.stepper() is Seq2SeqStepper
    ours.decoder.get_decoder().register_forward_hook(lambda *_: None)
    assert ours.backend.stepper() is Stepper


def test_a_part_of_the_wrong_kind_is_named(tiny):
    with pytest.raises(InputError, match="gpt2 model, not a model of the T5, BART or Marian family"):
        PretrainedSeq2SeqModel.from_seq2seq_pretrained(tiny("gpt2"))
    with pytest.raises(InputError, match="t5 model, not a causal language model"):
        TextVAEModel.from_encoder_decoder_pretrained(decoder=tiny("t5"))
