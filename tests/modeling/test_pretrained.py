"""Joining pretrained parts."""

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

from hf_textvae import (
    CaptionerModel,
    InputError,
    PretrainedLanguageModel,
    TextVAECollator,
    TextVAEForCausalLM,
    TextVAEModel,
    TextVAEProcessor,
    decoder_tokenizer,
    encoder_tokenizer,
)
from tests.helpers import randomised, stack, texts
from tests.pretrained import DECODERS, ENCODERS, save_family

SENTENCES = ["the soup was good .", "the"]


def assert_parts_are_the_originals(model, encoder, decoder):
    inputs = dict(encoder_tokenizer(encoder)(SENTENCES, padding=True, return_tensors="pt"))
    assert inputs["input_ids"][0].tolist() == AutoTokenizer.from_pretrained(encoder)(SENTENCES[0])["input_ids"]
    assert torch.equal(model.encoder(**inputs)[0], AutoModel.from_pretrained(encoder)(**inputs)[0])
    inputs = dict(decoder_tokenizer(decoder)(SENTENCES[:1], return_tensors="pt"))
    original = AutoModelForCausalLM.from_pretrained(decoder, dtype=torch.float32)(**inputs).logits
    assert torch.equal(model.decoder(**inputs).logits, original)
    if isinstance(model, TextVAEModel):  # and told a code, it has not yet learnt to hear it
        assert torch.equal(model(**inputs, latents=torch.randn(model.config.latent_size)).logits, original)


@pytest.mark.parametrize("kind", [TextVAEModel, CaptionerModel])
@pytest.mark.parametrize(("encoder", "decoder"), list(zip(ENCODERS, DECODERS, strict=True)))
@torch.no_grad()
def test_a_fresh_models_parts_give_exactly_their_own_outputs(kind, encoder, decoder, tiny, tmp_path):
    model = kind.from_encoder_decoder_pretrained(tiny(encoder), tiny(decoder))
    assert_parts_are_the_originals(model, tiny(encoder), tiny(decoder))
    model.save_pretrained(tmp_path)
    assert_parts_are_the_originals(AutoModel.from_pretrained(tmp_path), tiny(encoder), tiny(decoder))
    assert tiny(encoder) not in (config := (tmp_path / "config.json").read_text()) and tiny(decoder) not in config


@pytest.mark.download
@pytest.mark.parametrize("decoder", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"])
@torch.no_grad()
def test_real_parts_give_their_own_outputs_and_search_as_the_stock_loop(decoder):
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextVAEForCausalLM.from_encoder_decoder_pretrained(encoder, decoder)
    assert_parts_are_the_originals(model, encoder, decoder)
    model.to_code.weight.normal_(std=0.1)
    tokenizer, latents = decoder_tokenizer(decoder), torch.randn(2, 32)
    options = {"num_beams": 2, "do_sample": False, "max_new_tokens": 4}
    inputs = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    found = model.generate(**inputs, latents=latents, **options)
    assert torch.equal(found, model.generate(**inputs, latents=latents, use_cache=False, **options))


@torch.no_grad()
def test_one_token_can_start_end_and_pad(tiny):
    model = randomised(TextVAEModel.from_encoder_decoder_pretrained(stack(), tiny("gpt2")))
    tokenizer = decoder_tokenizer(tiny("gpt2"))
    assert tokenizer.bos_token_id == tokenizer.pad_token_id == tokenizer("")["input_ids"][0]
    assert tokenizer("<|endoftext|>")["input_ids"].count(tokenizer.eos_token_id) == 1
    alone = [tokenizer(text, return_tensors="pt") for text in SENTENCES]
    means = torch.cat([model.encode(**inputs).mean for inputs in alone])
    left, right = tokenizer(SENTENCES, padding=True, return_tensors="pt"), TextVAECollator(tokenizer)(SENTENCES)
    assert right["attention_mask"].sum(1).tolist() == [inputs["input_ids"].shape[1] + 1 for inputs in alone]
    for batch in (left, right):
        torch.testing.assert_close(model.encode(batch["input_ids"]).mean, means, atol=1e-4, rtol=1e-4)
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "do_sample": False}
    assert torch.equal(
        model.generate(left["input_ids"], **options)[1, -4:], model.generate(**alone[1], **options)[0, -4:]
    )


def test_encoding_without_the_encoders_tokens_names_the_way(tiny):
    model = TextVAEModel.from_encoder_decoder_pretrained(tiny("bert"), stack())
    for call in (model.encode, model):
        with pytest.raises(InputError, match="TextVAE.embed"):
            call(torch.tensor([[0, 5]]))


def test_trainer_tunes_a_joined_model(tiny, tmp_path):
    model = TextVAEModel.from_encoder_decoder_pretrained(tiny("bert"), tiny("gpt2"), frozen_encoder=False)
    processor = TextVAEProcessor(decoder_tokenizer(tiny("gpt2")), encoder_tokenizer(tiny("bert")))
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    settings = TrainingArguments(tmp_path, max_steps=3, save_strategy="no", use_cpu=True, disable_tqdm=True)
    Trainer(model, settings, TextVAECollator(processor), texts(24)).train()
    moved = {name.split(".")[0] for name, weight in model.named_parameters() if not torch.equal(weight, before[name])}
    assert moved >= {"encoder", "decoder", "to_code", "to_posterior"}


@torch.no_grad()
def test_texts_past_the_positions_are_refused(tiny):
    model = CaptionerModel.from_encoder_decoder_pretrained(tiny("roberta"), tiny("gpt2"), bridge="vector")
    assert model.max_source_length == 94
    model.encode(torch.full((1, 94), 5))
    with pytest.raises(InputError, match="95 tokens.*up to 94"):
        model.encode(torch.full((1, 95), 5))
    with pytest.raises(InputError, match="97 tokens.*96 positions"):
        model(torch.full((1, 9), 5), decoder_input_ids=torch.full((1, 97), 5))


def test_models_that_cannot_serve_are_refused(tiny, tmp_path, lm_folder):
    join = TextVAEModel.from_encoder_decoder_pretrained
    with pytest.raises(InputError, match="gpt2 model, not a text encoder"):
        join(tiny("gpt2"), stack())
    with pytest.raises(InputError, match="bert model, not a causal language model"):
        join(stack(), tiny("bert"))
    with pytest.raises(InputError, match="`init`"):
        join(stack(), lm_folder)
    # Gemma 2 bends its logits after the head, which our loss and search would leave out.
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "head_dim": 4, "vocab_size": 50}
    config = AutoConfig.for_model("gemma2", **shape, final_logit_softcapping=0.1)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "gemma")
    with pytest.raises(InputError, match="cannot steer"):
        PretrainedLanguageModel.from_decoder_pretrained(tmp_path / "gemma")
    with pytest.raises(InputError, match="tokenizer|could not be loaded"):
        decoder_tokenizer(tmp_path / "gemma")
    save_family("llama", tmp_path / "headless")
    AutoModel.from_pretrained(tmp_path / "headless").save_pretrained(tmp_path / "headless")
    with pytest.raises(InputError, match="lacks weights.*lm_head"):
        join(stack(), tmp_path / "headless")


def test_options_of_the_hub_are_not_saved_and_unknown_ones_are_refused(tiny, tmp_path):
    join = TextVAEModel.from_encoder_decoder_pretrained
    join(tiny("bert"), tiny("gpt2"), token="hf_secret", cache_dir=tmp_path, latent_size=4).save_pretrained(tmp_path)
    assert "hf_secret" not in (config := (tmp_path / "config.json").read_text()) and str(tmp_path) not in config
    loaded = AutoModel.from_pretrained(tmp_path)
    assert (loaded.config.format_version, loaded.config.latent_size) == (2, 4)
    assert not any(weight.requires_grad for weight in loaded.encoder.parameters())
    with pytest.raises(InputError, match="no option latent_dim"):
        join(tiny("bert"), tiny("gpt2"), latent_dim=4)
    with pytest.raises(InputError, match="to a folder first"):
        join(loaded.encoder, tiny("gpt2"))
