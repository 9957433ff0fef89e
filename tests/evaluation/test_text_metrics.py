import evaluate
import pytest
import sacrebleu

from hf_textvae.evaluation.text_metrics import Bleu, Chrf, Cider, RougeL, caption_metrics

WRITTEN = ["a dog runs on the grass", "two men ride bikes down a hill", "a girl a girl a girl", "water"]
REFERENCES = [
    ["a dog runs on green grass", "the dog is running", "a brown dog runs on the grass outside"],
    ["two men ride their bikes down a steep hill", "cyclists on a hill"],
    ["a girl jumps into the pool", "a little girl in a pink suit is jumping", "a child and a girl play"],
    ["a boat on the water"],
]


def test_cider_equals_pycocoevalcap():
    """The value is that of pycocoevalcap 1.2's `Cider().compute_score` on these texts, times 100."""
    assert Cider().compute(predictions=WRITTEN, references=REFERENCES)["cider"] == pytest.approx(222.85165035, abs=1e-6)


def test_bleu_and_chrf_are_sacrebleus_and_combine():
    two = [[texts[0], texts[-1]] for texts in REFERENCES]
    scores = evaluate.combine([Bleu(), Chrf()]).compute(predictions=WRITTEN, references=two)
    streams = list(zip(*two, strict=True))
    assert scores == {
        "bleu": sacrebleu.corpus_bleu(WRITTEN, streams).score,
        "chrf": sacrebleu.corpus_chrf(WRITTEN, streams).score,
    }


def test_missing_references_do_not_count_as_empty_ones():
    filled = [[*texts, *texts[:1] * (3 - len(texts))] for texts in REFERENCES]
    assert Bleu().compute(predictions=WRITTEN, references=REFERENCES) == Bleu().compute(
        predictions=WRITTEN, references=filled
    )


def test_rouge_l_by_hand_in_any_script():
    score = RougeL().compute(predictions=["Кот спит дома."], references=[["пёс", "кот сейчас спит у окна"]])["rouge_l"]
    assert score == pytest.approx(100 * 2 * 2 / (3 + 5))


def test_captions_are_scored_without_case_or_punctuation():
    scores = caption_metrics(["A dog runs on grass."], [["a dog , runs on grass"]], drop_punctuation=True)
    assert (scores["bleu"], scores["chrf"], scores["rouge_l"]) == pytest.approx((100, 100, 100))
