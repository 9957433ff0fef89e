"""What works on a stock model works on ours, or is refused."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from transformers import (
    AutoModel,
    AutoProcessor,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    GenerationConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)

import hf_textvae
from hf_textvae import InputError
from hf_textvae.modeling.checkpoint_code import checkpoint_code
from hf_textvae.modeling.search_options import _STOCK_DEFAULTS
from tests.cases import KINDS, Case
from tests.helpers import BOS, EOS, pairs, texts

ROWS = pairs(6, seed=3)
SOURCES, TARGETS = ([row[name] for row in ROWS] for name in ("source", "target"))
PARTS = {
    "native": {},
    "encoder": {"encoder": "bert"},
    "both": {"encoder": "bert", "decoder": "gpt2"},
    "decoder": {"decoder": "gpt2"},
}


@pytest.fixture(scope="module", params=PARTS)
def translator(request, tmp_path_factory, tiny, translator_folder):
    parts = {name: tiny(family) for name, family in PARTS[request.param].items()}
    folder = tmp_path_factory.mktemp("translator")
    cache = {"cache_dir": tmp_path_factory.mktemp("cache")}
    return (
        hf_textvae.train(pairs(99), folder, task="caption", steps=2, quiet=True, **parts, **cache).out
        if parts
        else translator_folder
    )


def seq2seq_trainer(model, preparer, rows, folder):
    options = {"use_cpu": True, "disable_tqdm": True, "report_to": [], "max_steps": 1, "save_strategy": "no"}
    settings = Seq2SeqTrainingArguments(folder, predict_with_generate=True, **options)
    return Seq2SeqTrainer(model, settings, DataCollatorForSeq2Seq(preparer, model), rows, processing_class=preparer)


@pytest.mark.filterwarnings("ignore:The weights have changed")
@pytest.mark.parametrize("auto_class", [AutoTokenizer, AutoProcessor])
def test_the_stock_seq2seq_recipe(translator, auto_class, tmp_path):
    ours, prepare = hf_textvae.load(translator), auto_class.from_pretrained(translator)
    expected = ours.processor(SOURCES, text_target=TARGETS)
    end = ours.tokenizer.eos_token_id
    assert [ours.tokenizer.decode(row[row >= 0][:-1]) for row in expected["labels"]] == TARGETS
    assert all(row[0] >= 0 and row[row >= 0][-1] == end for row in expected["labels"])
    loss = ours.model(**expected).loss.item()
    assert loss == pytest.approx(-ours.score(SOURCES, TARGETS).sum() / int((expected["labels"] >= 0).sum()), rel=1e-4)

    rows = Dataset.from_list(ROWS).map(
        lambda rows: prepare(rows["source"], text_target=rows["target"], max_length=40, truncation=True),
        batched=True,
        remove_columns=["source", "target"],
    )
    trainer = seq2seq_trainer(AutoModel.from_pretrained(translator), prepare, rows, tmp_path)
    one_by_one = [prepare(row["source"], text_target=row["target"], return_tensors=None) for row in ROWS]
    for batch in (trainer.data_collator(list(rows)), trainer.data_collator(one_by_one)):
        assert all(torch.equal(batch[name], expected[name]) for name in expected)
    found = trainer.predict(rows)
    assert found.metrics["test_loss"] == pytest.approx(loss, rel=1e-4)
    written = ours.tokenizer.batch_decode(found.predictions, skip_special_tokens=True)
    assert [text.strip() for text in written] == ours.caption(SOURCES)
    trainer.train()
    trainer.save_model()
    again = hf_textvae.load(tmp_path).processor(SOURCES, text_target=TARGETS)
    assert all(torch.equal(again[name], expected[name]) for name in expected)


def test_targets_are_cut_and_padded_as_stock_ones_are(translator_folder):
    tokenizer = AutoTokenizer.from_pretrained(translator_folder)
    cut = tokenizer(text_target="eins zwei drei vier", max_length=3, truncation=True)["input_ids"]
    assert len(cut) == 3 and cut[0] != BOS and cut[-1] == EOS
    padded = tokenizer(text_target=["eins"], max_length=5, padding="max_length")
    assert padded["attention_mask"] == [[1, 1, 0, 0, 0]] and padded["input_ids"][0][-1] == tokenizer.pad_token_id


def test_the_plain_tokenizer_of_an_old_checkpoint_gives_the_processors_loss():
    folder = Path(__file__).parents[1] / "fixtures" / "format_1" / "translator"
    ours, tokenizer = hf_textvae.load(folder), AutoTokenizer.from_pretrained(folder)
    rows = [tokenizer(row["source"], text_target=row["target"]) for row in ROWS]
    loss = ours.model(**DataCollatorForSeq2Seq(tokenizer, ours.model)(rows)).loss
    torch.testing.assert_close(loss, ours.model(**ours.processor(SOURCES, text_target=TARGETS)).loss)


def test_the_stock_recipe_with_pictures(captioner_folder, scenes, tmp_path):
    ours, images = hf_textvae.load(captioner_folder), [str(scenes / "test" / f"00{number}.png") for number in (0, 7)]
    batch = ours.processor(images, text_target=["a red bar", "a green ball on the right"])
    rows = Dataset.from_dict(dict(batch))
    found = seq2seq_trainer(ours.model, ours.processor, rows, tmp_path).predict(rows)
    assert found.metrics["test_loss"] == pytest.approx(ours.model(**batch).loss.item(), rel=1e-4)
    assert ours.tokenizer.batch_decode(found.predictions, skip_special_tokens=True) == ours.caption(images)


@pytest.mark.parametrize("kind", ["vae", "lm", "translator", "captioner", "gpt2", "bert"])
@pytest.mark.parametrize("multiple", [None, 64])
def test_added_tokens_survive_a_save_and_load(request, kind, multiple, tmp_path, tiny):
    if kind in ("gpt2", "bert"):
        part = {"decoder": tiny(kind)} if kind == "gpt2" else {"encoder": tiny(kind), "meaning_size": 0}
        folder = hf_textvae.train(texts(60), tmp_path / "first", steps=1, quiet=True, **part).out
    else:
        folder = request.getfixturevalue(f"{kind}_folder")
    loaded = hf_textvae.load(folder)
    loaded.tokenizer.add_tokens(["zebra"])
    loaded.tokenizer.add_special_tokens({"extra_special_tokens": ["<sep>"]})
    with pytest.raises(InputError, match="resize_token_embeddings"):
        loaded.save_pretrained(tmp_path / "saved")
    loaded.model.resize_token_embeddings(len(loaded.tokenizer), multiple)
    loaded.save_pretrained(tmp_path / "saved")
    again = hf_textvae.load(tmp_path / "saved")
    torch.testing.assert_close(again.model.state_dict(), loaded.model.state_dict(), rtol=0, atol=0)
    size = len(again.tokenizer)
    assert again.tokenizer("zebra<sep>", split_special_tokens=False)["input_ids"][1:] == [size - 2, size - 1]
    assert again.tokenizer("zebra<sep>")["input_ids"] == loaded.tokenizer("zebra<sep>")["input_ids"]
    assert "<sep>" in again.tokenizer.all_special_tokens and "held_out" in again.model.config.training_summary
    if kind in ("vae", "gpt2", "translator"):
        assert again.model.encoder.embed_tokens.weight is again.model.get_input_embeddings().weight
        assert loaded.model.encoder.embed_tokens.weight is loaded.model.get_input_embeddings().weight
    if kind != "captioner":
        data = (
            [{"source": f"zebra {n}", "target": "zebra"} for n in range(30)]
            if kind == "translator"
            else [f"zebra {n}" for n in range(30)]
        )
        assert again.evaluate(data, samples=1)["nll"] > 0
        hf_textvae.train(data, tmp_path / "continued", init=tmp_path / "saved", task=again.task, steps=1, quiet=True)


def forward_inputs(case):
    return case.inputs() | ({"decoder_input_ids": torch.tensor([[BOS, 3, 4]] * 4)} if case.is_captioner else {})


@pytest.mark.parametrize("kind", KINDS)
def test_forward_refuses_what_it_does_not_know_and_takes_both_names_of_the_cache(kind):
    case = Case(kind)
    with pytest.raises(InputError, match="no argument `token_type_ids`"):
        case.model(**forward_inputs(case), token_type_ids=torch.zeros(1))
    cache = case.model.new_cache()
    case.model(**forward_inputs(case), past_key_values=cache)
    assert cache.get_seq_length() > 0


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ngram"])
def test_embeddings_stand_for_tokens_and_hidden_states_are_given(kind):
    case = Case(kind)
    model, inputs = case.model, forward_inputs(case)
    plain = model(**inputs, output_hidden_states=True, output_attentions=True)
    states = plain.decoder_hidden_states if case.is_captioner else plain.hidden_states
    assert [layer.shape for layer in states] == [(*plain.logits.shape[:2], 16)] * 3
    assert not case.is_captioner or len(plain.encoder_hidden_states) >= 2
    for name in {"input_ids", "decoder_input_ids"} & set(inputs):
        has_own = name == "input_ids" and case.is_captioner and model.config.encoder_has_tokenizer
        table = (model.encoder if has_own else model).get_input_embeddings()
        inputs[name.replace("input_ids", "inputs_embeds")] = table(inputs.pop(name))
    if "roberta" not in kind:  # which numbers its positions by the padding that it finds among the tokens
        torch.testing.assert_close(model(**inputs).logits, plain.logits, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["vae", "vae::llama"])
def test_a_vae_encodes_and_continues_embeddings(kind):
    case, tokens = Case(kind), torch.tensor([[BOS, 3, 4, EOS]])
    embeds = case.model.get_input_embeddings()(tokens)
    means = [case.model(**given, labels=tokens).mean for given in ({"input_ids": tokens}, {"inputs_embeds": embeds})]
    torch.testing.assert_close(*means)
    options = {"attention_mask": torch.ones(1, 3), "max_new_tokens": 4, "do_sample": False, "latents": case.latents[0]}
    written = case.model.generate(inputs_embeds=embeds[:, :3], **options)
    assert torch.equal(written, case.model.generate(tokens[:, :3], **options)[:, 3:])


def test_attention_weights_are_those_of_a_causal_model_and_an_ngram_model_has_none():
    weights = Case("lm").model(torch.tensor([[BOS, 3, 4]]), output_attentions=True).attentions
    assert len(weights) == 2 and not weights[0].triu(1).any()
    torch.testing.assert_close(weights[0].sum(-1), torch.ones(1, 2, 3))
    with pytest.raises(InputError, match="output_hidden_states"):
        Case("ngram").model(torch.tensor([[BOS]]), output_hidden_states=True)


def test_the_log_variance_is_bounded():
    model, tokens = Case("vae").model, torch.tensor([[BOS, 3, 4, EOS]])
    with torch.no_grad():
        model.to_posterior.bias[4:] = torch.tensor([1e4, -1e4, 0, 0])
    output = model(tokens, labels=tokens)
    assert output.loss.isfinite() and output.logvar[0, :2].tolist() == [20, -30]


def test_a_seed_gives_the_same_texts_in_four_threads(vae, lm_folder, translator_folder):
    lm, translator, latents = hf_textvae.load(lm_folder), hf_textvae.load(translator_folder), vae.embed(texts(4))
    jobs = [
        lambda: vae.sample(20, seed=1),
        lambda: vae.sample(3, seed=2, label="positive"),
        lambda: vae.augment(texts(2), 2, seed=3),
        lambda: vae.decode(latents, num_beams=2, temperature=3.0, seed=4),  # in the stock loop
        lambda: lm.sample(20, seed=5),
        lambda: translator.caption(SOURCES, temperature=5.0, seed=6),
        lambda: len(vae.sample(20)),  # draws from the global state meanwhile
    ]
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: job(), jobs * 4)) == expected * 4
    before = torch.get_rng_state()
    assert [job() for job in jobs[:-1]] == expected[:-1] and torch.equal(torch.get_rng_state(), before)


def test_our_table_of_defaults_is_that_of_transformers():
    assert GenerationConfig._get_default_generation_params() == _STOCK_DEFAULTS


@pytest.mark.parametrize("version", ["4.57.1", "5.21.1", "6.0.0.dev0"])
def test_a_checkpoints_code_refuses_other_releases_before_it_imports_from_them(version, lm_folder):
    bare = f"types.SimpleNamespace(__version__={version!r})"
    code = f"import sys, types; sys.modules['transformers'] = {bare}; exec(sys.stdin.read())"
    child = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", code], input=checkpoint_code("textvae").encode(), capture_output=True
    )
    assert f"needs transformers>=5.27,<6, and {version} is installed" in child.stderr.decode()
    assert "`transformers>=5.27,<6`" in (lm_folder / "README.md").read_text("utf-8")
