"""Editing and filling, with an editor and without."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModel

import hf_textvae
from hf_textvae import InputError
from hf_textvae.data import synthetic
from hf_textvae.inference.editing import ranking, search
from hf_textvae.inference.editing.blanks import Blanked, Sentence
from hf_textvae.inference.editing.editor import Editor, Request
from hf_textvae.inference.editing.kit import EditingKit
from hf_textvae.inference.editing.ranking import Candidate, Ranker, Rating, Source
from hf_textvae.training import editor_init
from hf_textvae.training.editor_init import default_for
from tests.helpers import TINY, reviews, texts, write_jsonl
from tests.pretrained import SEQ2SEQ

GOOD = [review for review in synthetic.generate(120, seed=7) if review.sentiment == "positive"]


def columns(rows, name):
    return [row["text"] for row in rows], [row[name] for row in rows]


def editor_files(folder):
    return sorted(path.name for path in folder.glob("editor-*"))


def test_edits_change_the_value_and_nothing_else(meaning_vae):
    edits = meaning_vae.edit_in_detail([review.text for review in GOOD], to="negative")
    parsed = [synthetic.parse(edit.text) for edit in edits]
    right = [
        new is not None and (new.sentiment, new.tense, new.topic) == ("negative", old.tense, old.topic)
        for old, new in zip(GOOD, parsed, strict=True)
    ]
    assert np.mean(right) > 0.85 and np.mean([edit.move == 0 for edit in edits]) > 0.9
    assert all(
        edit.changed == (edit.text != old.text) == (not edit.reason) for edit, old in zip(edits, GOOD, strict=True)
    )


@pytest.mark.parametrize("foreign", ["Zoë_Ångström", "$1,234.50", "寿司", "👩🏽‍🍳", "<|end|>", "cafe\u0301"])
def test_words_outside_the_blanks_come_through_whatever_they_are(meaning_vae, foreign):
    [edit] = meaning_vae.edit_in_detail(f"the soup {foreign}  was very good .", to="negative")
    assert edit.changed and edit.text.startswith(f"the soup {foreign}  was very ") and "good" not in edit.text


def test_the_source_without_its_capital_is_no_edit(meaning_vae):
    kit, source = EditingKit.of(meaning_vae.model, None), Source(Sentence.of("The soup was very good ."), 1, 0)
    ranker = Ranker(meaning_vae.model, meaning_vae.processor, kit, [source], least_odds=0)
    assert ranker.rate([Candidate(0, "the soup was very good .")]) == []


def test_a_sentence_keeps_its_capital_when_its_first_word_goes():
    rating = Rating(Candidate(0, "awful food."), odds=5, merit=0, passes=True, is_good=True)
    assert (
        search._assembled(" Great food.", [search._Outcome((1, 12), 5, rating)]).changes == " [-Great-]{+Awful+} food."
    )


def test_a_paragraph_past_the_models_limit_is_edited_sentence_by_sentence(meaning_vae):
    sentences = [review.text for review in GOOD[:40]] * 3
    [edit] = meaning_vae.edit_in_detail(" " + "\r\n\r\n".join(sentences) + "\n", to="negative")
    assert edit.text == " " + "\r\n\r\n".join(meaning_vae.edit(sentences, to="negative")) + "\n"
    assert edit.changed and edit.changes.count("[-") > 100


def test_only_an_edit_to_another_subject_may_lose_a_name_or_number(meaning_vae, monkeypatch):
    kit, source = EditingKit.of(meaning_vae.model, None), Source(Sentence.of("the soup was very good for 12 ."), 1, 0)

    def passing():
        ranker = Ranker(meaning_vae.model, meaning_vae.processor, kit, [source], least_odds=0)
        tries = ["the soup was very bad .", "the soup was very bad for 13 .", "the soup was very bda for 12 ."]
        return [
            rating.candidate.text for rating in ranker.rate([Candidate(0, text) for text in tries]) if rating.passes
        ]

    assert passing() == []
    monkeypatch.setattr(EditingKit, "is_a_subject", True)
    assert passing() == ["the soup was very bad ."]


def test_a_text_that_has_the_value_is_not_called_changed(meaning_vae, vae):
    for model in (meaning_vae, vae):
        [edit] = model.edit_in_detail(GOOD[0].text, to="positive")
        assert (edit.text, edit.changed, edit.reason) == (GOOD[0].text, False, search.HAS_THE_VALUE)


def test_a_text_that_cannot_be_edited_comes_back_with_a_reason(meaning_vae):
    sources = ["Quarterly EBITDA rose 4.7% under Okonkwo, Müller and Ishikawa", "?!"]
    edits = meaning_vae.edit_in_detail(sources, to="positive", confidence=1 - 1e-12)
    assert [(edit.text, edit.changed) for edit in edits] == [(text, False) for text in sources]
    assert [edit.reason for edit in edits] == [search.NOT_REACHED, search.NO_WORDS]


def test_labels_that_mean_nothing_get_a_warning_and_no_success(vae):
    labels = np.random.default_rng(0).choice(["a", "b"], 600)
    with pytest.warns(UserWarning, match="cannot be learnt"):
        report = vae.fit_attribute("noise", list(dict.fromkeys(texts(2000)))[:600], labels, steps=10)
    assert report["edit_success"] < 0.1 and report["declined"] > 0.9 and not report["is_learnt"]


def test_an_attribute_with_only_its_probe_still_edits(vae):
    """As one that was saved before there were editors."""
    del vae.model.config.attributes["sentiment"]["file"]
    parsed = [synthetic.parse(text) for text in vae.edit([review.text for review in GOOD[:20]], to="negative")]
    assert sum(review is not None and review.sentiment == "negative" for review in parsed) >= 16


@pytest.mark.parametrize("model", ["meaning_vae", "vae"], ids=["by the editor", "by the decoder"])
def test_fill(request, model):
    vae = request.getfixturevalue(model)
    one, two = vae.fill(["the ___ was very good .", "Zoë:\nthe soup was very ___ . the room ____ very bad ."], n=3)
    assert len(set(one)) == 3 and all(synthetic.parse(text) for text in one)
    assert len(set(two)) == 3 and all(text.startswith("Zoë:\nthe soup was very ") and "_" not in text for text in two)
    for label in ("positive", "negative"):
        [found] = vae.fill("the soup was very ___ .", 2, label=label)
        assert [synthetic.parse(text).sentiment for text in found] == [label] * 2
    assert vae.fill("my ___ visited this hotel . the soup was very ___ .", label="negative")[0]
    with pytest.raises(InputError, match="position 1 has 0 blanks"):
        vae.fill(["a ___", "none"])


def test_the_scores_of_the_search_are_those_of_teacher_forcing(meaning_vae):
    editor, request = EditingKit.of(meaning_vae.model, None).editor, Request(Blanked(("the ", " was very ", " .")), 0)
    [found] = editor.fill([request], 4)
    forced = editor.nats([request] * len(found), [filling.fills for filling in found])
    np.testing.assert_allclose([filling.nats for filling in found], forced, atol=0.05)  # less its first token


@pytest.mark.parametrize("family", SEQ2SEQ)
@pytest.mark.filterwarnings("ignore:The attribute")
def test_a_pretrained_editor_learns_and_is_stored_whole(vae, family, tiny, tmp_path):
    fresh = editor_init.pretrained_editor(tiny(family))
    asked = [Request(Blanked(("the soup was very ", " .")), None)], [["good"]]
    again = Editor.from_tensors(fresh.tensors(), torch.device("cpu"))
    np.testing.assert_allclose(again.nats(*asked), fresh.nats(*asked), rtol=0.01)
    report = vae.fit_attribute("tense", *columns(reviews(60), "tense"), editor=tiny(family), steps=25)
    vae.save_pretrained(tmp_path)
    loaded = hf_textvae.load(tmp_path)
    assert EditingKit.of(loaded.model, "tense").editor.nats(*asked) < fresh.nats(*asked) - 0.1
    assert report["editor"] == "EDITOR" and not loaded.model.config.provenance["data_was_counted"]
    assert tiny(family) not in (tmp_path / "config.json").read_text()


def test_the_editor_goes_wherever_the_model_does(meaning_folder, meaning_vae, tmp_path, hub):
    some, [file] = [review.text for review in GOOD[:4]], editor_files(meaning_folder)
    model = AutoModel.from_pretrained(copy := shutil.copytree(meaning_folder, tmp_path / "copy"))
    shutil.rmtree(copy)
    model.save_pretrained(tmp_path / "stock")
    assert editor_files(tmp_path / "stock") == [file]
    meaning_vae.push_to_hub("me/edits")
    assert file in meaning_vae.files_to_push()
    assert hf_textvae.load("me/edits").edit(some, to="negative") == meaning_vae.edit(some, to="negative") != some


def test_a_replaced_editor_is_removed_and_its_texts_are_counted(meaning_folder, tmp_path, textvae):
    folder = shutil.copytree(meaning_folder, tmp_path / "m")
    rows = [*reviews(100), {"text": "mail a@example.com", "sentiment": "positive"}]
    textvae("fit-attribute", folder, write_jsonl(tmp_path / "a.jsonl", rows), "--overwrite", "--steps", 2)
    assert len(editor_files(folder)) == 1 and editor_files(folder) != editor_files(meaning_folder)
    assert json.loads((folder / "config.json").read_text())["provenance"]["personal_data"] == {"email": 1}
    textvae("train", tmp_path / "a.jsonl", "--out", folder, "--overwrite", "--steps", 1)
    assert not editor_files(folder)


@pytest.mark.parametrize("content", [None, b"damaged"])
def test_a_lost_editor_costs_only_edits(meaning_folder, tmp_path, content, hub):
    folder, [file] = shutil.copytree(meaning_folder, tmp_path / "m"), editor_files(meaning_folder)
    (folder / file).unlink() if content is None else (folder / file).write_bytes(content)
    vae = hf_textvae.load(folder)
    assert vae.sample(1, label="positive", seed=0) and vae.fill("the ___ was good .")[0]
    assert vae.report(reviews(30, seed=3), tmp_path / "report.html", samples=1)
    with pytest.raises(InputError, match=f"{file}, which is missing or damaged"):
        vae.edit("the soup was good .", to="negative")
    with pytest.raises(InputError, match=f"lacks its {file}"):
        vae.push_to_hub("me/a")


def test_the_commands(meaning_folder, meaning_vae, tmp_path, textvae):
    sources = ["the soup was very good .", "the soup was very bad ."]
    printed = textvae("edit", meaning_folder, *sources, "--to", "negative", "--out", out := tmp_path / "edits.csv")
    first, second = csv.DictReader(out.read_text("utf-8-sig").splitlines())
    assert first["changes"].startswith("the soup was very [-good-]{+") and first["reason"] == ""
    assert (second["edited"], second["changed"], second["reason"]) == (sources[1], "False", search.HAS_THE_VALUE)
    assert "Changed 1 of 2 texts" in printed.err and f"1 unchanged: {search.HAS_THE_VALUE}" in printed.err
    filled = textvae("fill", meaning_folder, "the ___ was good .", "-n", 2).out
    assert filled.splitlines() == meaning_vae.fill("the ___ was good .", 2)[0]


def test_the_report_shows_edits_as_differences(meaning_folder):
    edits = (
        (meaning_folder / "run" / "report.html").read_text("utf-8").partition('id="edits"')[2].partition("</table>")[0]
    )
    assert edits.count("<del>") > 4 and edits.count("<ins>") > 4


def test_an_editor_that_cannot_be_had_stops_the_run_at_once(tmp_path, hub, tiny):
    for options, message in [
        ({"editor": "nobody/nothing", "label_column": "tense"}, "nobody/nothing could not be loaded"),
        ({"editor": tiny("bert"), "label_column": "tense"}, "not a model of the T5"),
        ({"editor": "scratch"}, "no use without a `label_column`"),
    ]:
        with pytest.raises(InputError, match=message):
            hf_textvae.train(reviews(100), tmp_path / "m", steps=10**6, **TINY, **options)
    with pytest.raises(InputError, match="t5-small is not on this machine.*editor='scratch'"):
        default_for(texts(100))


@pytest.mark.filterwarnings("ignore:The attribute", "ignore:The texts are too few")
def test_a_run_on_a_sample_keeps_rare_values_and_knows_its_editor_came_from_a_folder(tiny, tmp_path):
    rows = [{"text": text, "label": "rare" if number < 12 else "usual"} for number, text in enumerate(texts(900))]
    options = {"encoder": tiny("bert"), "max_texts": 40, "label_column": "label", "editor": "none"}
    assert hf_textvae.train(rows, tmp_path / "a", steps=2, **options, **TINY).attributes["label"]["held_out_texts"] > 4
    hf_textvae.train(rows[:60], tmp_path / "b", steps=2, label_column="label", editor=tiny("t5"), **TINY)
    assert not hf_textvae.load(tmp_path / "b").model.config.provenance["data_was_counted"]


def test_too_few_texts_or_seconds_are_named_as_the_cause(vae):
    with pytest.warns(UserWarning, match="too few to tell"), pytest.warns(UserWarning, match="no time to train"):
        report = vae.fit_attribute("few", texts(10), ["a", "b"] * 5, minutes=1e-6)
    assert (report["is_learnt"], report["editor"]) == (None, "none")


def test_the_default_editor_is_pretrained_only_for_few_texts_that_it_can_read(tiny, monkeypatch):
    monkeypatch.setattr(editor_init, "DEFAULT_EDITOR", tiny("t5"))
    assert default_for(texts(100)) == tiny("t5")
    assert default_for(texts(100) * 200) == default_for(["суп был очень вкусный"] * 100) == "scratch"


def test_leaving_beaten_candidates_unread_changes_no_edit(meaning_vae, monkeypatch):
    read, embed = [], ranking.embed_written
    monkeypatch.setattr(ranking, "embed_written", lambda *own: read.extend(own[2]) or embed(*own))
    sources = [review.text for review in GOOD]
    quick, count = meaning_vae.edit(sources, to="negative"), len(read)
    monkeypatch.setattr(ranking, "MOST_FROM_THE_PROBE", 500.0)
    assert meaning_vae.edit(sources, to="negative") == quick != sources
    assert len(read) - count > count
