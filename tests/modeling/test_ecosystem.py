"""The stock pipelines, streamer and Trainer."""

import pytest
import torch
from transformers import (
    AutoModel,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
    AutoTokenizer,
    TextIteratorStreamer,
    Trainer,
    TrainingArguments,
    pipeline,
)

import hf_textvae
from hf_textvae import Captioner, CaptionerModel, InputError, Posterior, TextVAECollator, TextVAEModel
from hf_textvae.data import synthetic
from tests.helpers import EOS, PAD, TINY, random_lm, random_vae, texts


def written(results):
    return [result["generated_text"] for result in results]


def test_text_generation_continues_prompts_within_the_grammar(vae_folder):
    write = pipeline("text-generation", model=str(vae_folder))
    prompts = [" ".join(text.split()[: 2 + number % 3]) for number, text in enumerate(texts(20, seed=5))]
    batched = [written(results)[0] for results in write(prompts, do_sample=False, batch_size=8)]
    assert batched[:4] == [written(write(prompt, do_sample=False))[0] for prompt in prompts[:4]]
    assert all(text.startswith(prompt) for text, prompt in zip(batched, prompts, strict=True))
    assert sum(synthetic.parse(text) is not None for text in batched) >= 17


def test_empty_prompts_give_varied_texts_and_lose_none(vae_folder):
    write = pipeline("text-generation", model=str(vae_folder))
    assert len({written(results)[0] for results in write([""] * 20, batch_size=8)}) >= 18
    assert len(set(written(write("", num_return_sequences=10, do_sample=False)))) >= 9
    assert len(set(written(write("the", num_beams=4, num_return_sequences=3, do_sample=False)))) == 3


def test_the_pipeline_takes_latents(vae, vae_folder):
    latents = vae.embed(texts(3, seed=5))
    write = pipeline("text-generation", model=str(vae_folder))
    assert written(write("", latents=torch.tensor(latents), do_sample=False)) == vae.decode(latents)


def test_feature_extraction_gives_the_posterior_mean(vae, vae_folder):
    sentences = texts(5, seed=5)
    embed = pipeline("feature-extraction", model=str(vae_folder))
    for size in (1, 3):
        torch.testing.assert_close(
            torch.tensor(embed(sentences, batch_size=size))[:, 0],
            torch.tensor(vae.embed(sentences)),
            atol=1e-4,
            rtol=1e-4,
        )


@pytest.mark.parametrize("kind", ["bpe", "words", "characters"])
def test_each_tokenizer_keeps_the_space_after_a_prompt(kind, tmp_path):
    hf_textvae.train(
        [f"the cat sat {number}" for number in range(100)], tmp_path, task="lm", tokenizer=kind, epochs=25, **TINY
    )
    assert written(pipeline("text-generation", model=str(tmp_path))("the cat", do_sample=False))[0].startswith(
        "the cat sat"
    )


def test_a_streamer_gets_the_same_text(vae):
    streamer, latents = TextIteratorStreamer(vae.tokenizer, skip_special_tokens=True), vae.embed(texts(1))
    vae.model.generate(latents=latents, streamer=streamer, do_sample=False)
    assert ["".join(streamer)] == vae.decode(latents)


def test_the_collator_appends_one_end_token(vae):
    tokens = vae.tokenizer("the soup was good .")["input_ids"]
    batch = TextVAECollator(vae.tokenizer)(
        [{"input_ids": [PAD, *tokens]}, {"input_ids": [*tokens[:2], EOS]}, "the soup was good ."]
    )
    gap = len(tokens) - 2
    assert batch["input_ids"].tolist() == [[*tokens, EOS], [*tokens[:2], EOS] + [PAD] * gap, [*tokens, EOS]]
    assert batch["labels"][1].tolist() == [*tokens[:2], EOS] + [-100] * gap
    assert batch["attention_mask"].sum(1).tolist() == [len(tokens) + 1, 3, len(tokens) + 1]


def trainer_for(model, tokenizer, sentences, folder, **arguments):
    rows = [tokenizer(text) for text in sentences]
    settings = TrainingArguments(folder, use_cpu=True, save_strategy="no", disable_tqdm=True, report_to=[], **arguments)
    return Trainer(model, settings, TextVAECollator(tokenizer), rows, rows)


@pytest.mark.parametrize("kind", ["vae", "lm"])
def test_trainer_accumulation_equals_one_large_batch(vae, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(Posterior, "sample", lambda self, generator=None: self.mean)  # noise differs with batch shape
    sentences = ["the", "it", *texts(6)]
    results = []
    for size in (8, 2):
        model = (
            random_lm(len(vae.tokenizer))
            if kind == "lm"
            else random_vae(len(vae.tokenizer), TextVAEModel, no_code_share=0.0)
        )
        options = {"per_device_train_batch_size": size, "gradient_accumulation_steps": 8 // size, "max_grad_norm": 0}
        trainer = trainer_for(
            model, vae.tokenizer, sentences, tmp_path, max_steps=1, optim="sgd", learning_rate=1.0, **options
        )
        batch = trainer.data_collator(trainer.train_dataset)
        expected = model.train()(**batch).loss.item()
        assert trainer.train().training_loss == pytest.approx(expected, rel=1e-4)
        results.append(model.state_dict())
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_trainer_lowers_the_loss_of_a_fresh_model(vae, tmp_path):
    model = TextVAEModel(random_vae(len(vae.tokenizer)).config)
    trainer = trainer_for(model, vae.tokenizer, texts(64), tmp_path, max_steps=40, learning_rate=0.02)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < 0.7 * before
    trainer.save_model()
    assert AutoTokenizer.from_pretrained(tmp_path)("a")["input_ids"] == vae.tokenizer("a")["input_ids"]


def test_a_captioner_loads_through_each_auto_class(captioner_folder, translator_folder):
    for auto_class in (AutoModel, AutoModelForSeq2SeqLM, AutoModelForImageTextToText):
        assert type(auto_class.from_pretrained(captioner_folder)) is CaptionerModel
    assert type(AutoProcessor.from_pretrained(captioner_folder)) is hf_textvae.CaptionerProcessor
    assert type(AutoProcessor.from_pretrained(translator_folder)) is hf_textvae.TextCaptionerProcessor


def test_image_text_to_text(captioner_folder, scenes):
    images = [str(scenes / "test" / f"{number:03}.png") for number in (0, 7)]
    expected = Captioner.from_pretrained(captioner_folder).caption(images)
    describe = pipeline("image-text-to-text", model=str(captioner_folder))
    assert written(describe(images[0], text="")) == expected[:1]
    assert written(describe(images, text=["", ""])) == expected
    assert written(describe(images[0], text="a red"))[0] == expected[0]
    with pytest.raises(InputError, match="generate_kwargs"):
        describe(images[0], text="", num_beams=2)


@pytest.mark.parametrize("batch_size", [1, 2])
def test_our_caption_pipeline_reads_images_and_text(captioner_folder, translator_folder, scenes, batch_size):
    images = [str(scenes / "test" / f"{number:03}.png") for number in (0, 7, 9)]
    for folder, inputs, wrong in (
        (captioner_folder, images, "1 2"),
        (translator_folder, ["1 2", "3 4 5 6", "7 0 1"], images[0]),
    ):
        write, captioner = pipeline("textvae-caption", model=str(folder)), Captioner.from_pretrained(folder)
        results = write(inputs, batch_size=batch_size, num_return_sequences=2)
        for own, expected in zip(results, captioner.n_best(inputs, 2), strict=True):
            assert written(own) == [candidate.text for candidate in expected]
            assert own[1]["score"] == pytest.approx(expected[1].score, abs=1e-4)
        assert written(write(inputs[0], num_beams=1)) == captioner.caption(inputs[0], num_beams=1)
        with pytest.raises(InputError, match="This model reads"):
            write(wrong)
