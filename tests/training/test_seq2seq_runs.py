"""A captioner of text that starts from a pretrained encoder-decoder."""

import io
import json
import shlex
import signal

import pytest
import sentencepiece
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer, MarianTokenizer, pipeline

import hf_textvae
from hf_textvae import CaptionerModel, InputError, PretrainedSeq2SeqModel
from hf_textvae.modeling.pretrained import seq2seq_tokenizers
from hf_textvae.modeling.summary import TrainingSummary
from hf_textvae.publishing.model_card import training_command
from hf_textvae.training import seq2seq_init
from hf_textvae.training.seq2seq_init import default_for
from hf_textvae.training.trainer import Stopped, Trainer
from tests.helpers import texts, write_jsonl
from tests.pretrained import SEQ2SEQ

PAIRS = [(text, " ".join(text.split()[:2])) for text in texts(120)]
QUICK = {"task": "caption", "steps": 4, "quiet": True}


def changed_weights(model, name):
    before = PretrainedSeq2SeqModel.from_seq2seq_pretrained(name).state_dict()
    return {key for key, weight in model.state_dict().items() if not torch.equal(weight, before[key])}


@pytest.mark.parametrize("family", SEQ2SEQ)
def test_each_family_learns_and_keeps_the_stock_tokens(family, tiny, tmp_path):
    options = QUICK | {"steps": 40, "tuning_learning_rate": 0.003}
    result = hf_textvae.train(PAIRS, tmp_path, init=tiny(family), **options)
    assert not result.failed_steps and result.report.exists()
    captioner, (source, text) = hf_textvae.load(tmp_path), PAIRS[0]
    batch = AutoTokenizer.from_pretrained(tiny(family))([source], text_target=[text], return_tensors="pt")
    own = captioner.processor([source], text_target=[text])
    assert all(torch.equal(own[name], batch[name]) for name in ("input_ids", "labels"))
    loss = captioner.model(**own).loss.item()
    assert loss < AutoModelForSeq2SeqLM.from_pretrained(tiny(family))(**batch).loss.item() - 0.5
    assert captioner.score(source, text)[0] == pytest.approx(-loss * own["labels"].numel(), rel=1e-4)
    assert captioner.caption(source, prefix="the soup")[0].startswith("the soup")
    sources = [source for source, _ in PAIRS[:3]]
    piped = pipeline("textvae-caption", model=str(tmp_path))(sources, batch_size=3)
    assert [own[0]["generated_text"] for own in piped] == captioner.caption(sources)
    assert not any(tiny(family) in (tmp_path / file).read_text() for file in ("config.json", "README.md"))


@pytest.mark.parametrize("tuning", ["attention", "lora", "whole"])
def test_only_the_weights_that_were_asked_for_learn(tuning, tiny, tmp_path):
    hf_textvae.train(PAIRS, tmp_path, init=tiny("flan-t5"), decoder_tuning=tuning, frozen_layers=1, **QUICK)
    changed = " ".join(changed_weights(hf_textvae.load(tmp_path).model, tiny("flan-t5")))
    assert "encoder.block.1" in changed and "decoder.block.0" in changed and "encoder.block.0" not in changed
    assert ("DenseReluDense" in changed) == (tuning != "attention")


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_tokenizer_adds_the_instruction_and_a_continued_model_keeps_it(family, tiny, tmp_path):
    hf_textvae.train(PAIRS, tmp_path / "first", init=tiny(family), instruction="the soup", **QUICK)
    hf_textvae.train(PAIRS, tmp_path / "next", init=tmp_path / "first", **QUICK)
    wanted = AutoTokenizer.from_pretrained(tiny(family))("the soup was good")["input_ids"]
    assert AutoTokenizer.from_pretrained(tmp_path / "next")("was good")["input_ids"] == wanted


def test_the_cards_command_makes_the_same_model(tiny, tmp_path, textvae):
    data = write_jsonl(tmp_path / "pairs.jsonl", [{"source": source, "target": text} for source, text in PAIRS])
    first = hf_textvae.train(data, tmp_path / "first", init=tiny("t5"), **QUICK).out
    command = training_command(TrainingSummary.of(hf_textvae.load(first).model.config)).replace("\\\n", "")
    names = {"DATA": data, "DIR": tmp_path / "again", "--init=MODEL": f"--init={tiny('t5')}"}
    textvae(*(names.get(word, word) for word in shlex.split(command)[1:]))
    weights = [load_file(tmp_path / run / "model.safetensors") for run in ("first", "again")]
    assert all(torch.equal(weight, weights[1][name]) for name, weight in weights[0].items())


def test_a_resumed_run_equals_an_unbroken_one(tiny, tmp_path, monkeypatch):
    options, step = QUICK | {"steps": 8, "init": tiny("marian")}, Trainer.training_step
    hf_textvae.train(PAIRS, tmp_path / "whole", **options)

    def interrupted(self):
        step(self)
        if self.state.step == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Trainer, "training_step", interrupted)
    with pytest.raises(Stopped):
        hf_textvae.train(PAIRS, tmp_path / "broken", **options)
    hf_textvae.train(PAIRS, tmp_path / "broken", resume=True, **options)
    weights = [load_file(tmp_path / run / "model.safetensors") for run in ("whole", "broken")]
    assert all(torch.equal(weight, weights[1][name]) for name, weight in weights[0].items())


@pytest.mark.parametrize(
    ("rows", "options", "few", "is_pretrained"),
    [
        (PAIRS, {}, 1000, True),
        (PAIRS, {}, 50, False),
        (PAIRS, {"encoder": "scratch"}, 1000, False),
        (PAIRS, {"hidden_size": 32}, 1000, False),
        ([(source, text + " 很好吃") for source, text in PAIRS], {}, 1000, False),
        ([(source, text + "\n" + text) for source, text in PAIRS], {}, 1000, False),
        ([(source + " ß", text) for source, text in PAIRS], {}, 1000, False),
    ],
    ids=["few", "many", "opted out", "a native option", "cannot write them", "line breaks", "cannot read them"],
)
def test_few_pairs_that_it_covers_start_from_the_default(
    rows, options, few, is_pretrained, tiny, tmp_path, monkeypatch, capsys
):
    for name, value in {"default_for": default_for, "DEFAULT_SEQ2SEQ": tiny("t5"), "FEW_PAIRS": few}.items():
        monkeypatch.setattr(seq2seq_init, name, value)
    hf_textvae.train(rows, tmp_path, **QUICK | {"quiet": False}, **options)
    assert type(hf_textvae.load(tmp_path).model) is (PretrainedSeq2SeqModel if is_pretrained else CaptionerModel)
    assert ("310 MB" in capsys.readouterr().err) == is_pretrained


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_size": 32}, "`hidden_size` has no use with a pretrained encoder-decoder"),
        ({"decoder_tuning": "frozen"}, "would learn nothing"),
        ({"encoder": "scratch"}, "`encoder` is fixed"),
        ({"init": None, "encoder": "scratch", "frozen_layers": 1}, "`frozen_layers` has no use unless `init`"),
        ({"task": "vae"}, "t5 model"),
    ],
)
def test_what_has_no_use_is_refused(options, message, tiny, tmp_path):
    data = PAIRS if "task" not in options else texts(50)
    with pytest.raises(InputError, match=message):
        hf_textvae.train(data, tmp_path, **QUICK | {"init": tiny("t5")} | options)


def test_data_that_it_cannot_read_is_refused(tiny, scenes, tmp_path):
    with pytest.raises(InputError, match="reads text"):
        hf_textvae.train(scenes, tmp_path, init=tiny("t5"), **QUICK)
    with pytest.raises(InputError, match="no tokens for .* of the characters in the texts"):
        hf_textvae.train([(source, "很好吃") for source, _ in PAIRS], tmp_path, init=tiny("t5"), **QUICK)


def test_a_published_marian_tokenizer_gives_its_own_tokens(tmp_path):
    sides, pieces = {"source": texts(300), "target": [text[::-1] for text in texts(300)]}, ["</s>", "<unk>", ">>fr<<"]
    for side, own in sides.items():
        proto = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(own), model_writer=proto, vocab_size=90, minloglevel=2, num_threads=1
        )
        (tmp_path / f"{side}.spm").write_bytes(proto.getvalue())
        pieces += sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue()).id_to_piece(list(range(3, 90)))
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys([*pieces, "<pad>"]))}
    (tmp_path / "pieces.json").write_text(json.dumps(vocabulary))
    with pytest.warns(match="sacremoses"):
        stock = MarianTokenizer(*(str(tmp_path / file) for file in ("source.spm", "target.spm", "pieces.json")))
    config = AutoConfig.for_model("marian", decoder_start_token_id=vocabulary["<pad>"])
    for part in (stock, config):
        part.save_pretrained(tmp_path / "model")
    written, read = seq2seq_tokenizers(tmp_path / "model", config)
    sources, targets = [*sides["source"][:50], ">>fr<< the  ｓoup "], sides["target"][:50]
    assert read(sources)["input_ids"] == stock(sources)["input_ids"]
    labels = stock(text_target=targets)["input_ids"]
    assert written(targets)["input_ids"] == [[vocabulary["<pad>"], *row[:-1]] for row in labels]
    assert written.batch_decode(labels, skip_special_tokens=True) == targets


@pytest.mark.download
def test_the_real_default_reads_english_and_german_but_not_chinese(tmp_path, monkeypatch):
    monkeypatch.setattr(seq2seq_init, "default_for", default_for)
    rows = [(f"Die Tür ist {number} Meter hoch.", f"The door is {number} metres high.") for number in range(24)]
    result = hf_textvae.train(rows, tmp_path / "german", **QUICK | {"steps": 1})
    assert "--init=google/flan-t5-small" in (result.out / "README.md").read_text()
    assert "77" in hf_textvae.load(result.out).caption("Die Tür ist 77 Meter hoch.")[0]
    result = hf_textvae.train([(f"门高{source}", text) for source, text in rows], tmp_path / "chinese", **QUICK)
    assert type(hf_textvae.load(result.out).model) is CaptionerModel
