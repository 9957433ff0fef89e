"""The parts of a grade: its sampling error, the flaws of outputs, and the baselines' tools."""

import numpy as np
import pytest

from hf_textvae.evaluation.expectation import is_english
from hf_textvae.evaluation.jobs import flaws
from hf_textvae.evaluation.jobs.edit import edit_job
from hf_textvae.evaluation.jobs.grading import Grade, Job, Scale, gain
from hf_textvae.evaluation.text_metrics import BleuCounts, bleu
from hf_textvae.evaluation.word_index import WordIndex
from tests.helpers import pairs, texts


def grade_of_share(share, count):
    hits = np.arange(count) < share * count
    return Job("", count=count).graded(lambda rows: Scale(poor=0.45, good=0.55)(hits[rows].mean()))


@pytest.mark.parametrize(
    ("share", "count", "grade"),
    [(0.5, 20, None), (0.5, 2000, Grade.FAIR), (0.1, 20, Grade.POOR), (0.9, 20, Grade.GOOD), (1.0, 3, None)],
)
def test_a_grade_is_given_only_where_the_data_can_tell(share, count, grade):
    job = grade_of_share(share, count)
    assert (job.grade, job.too_few) == (grade, grade is None)


def test_a_scale_may_fall():
    assert [Scale(poor=0.3, good=0.1)(value) for value in (0.4, 0.2, 0.0)] == [Grade.POOR, Grade.FAIR, Grade.GOOD]


def test_a_gain_near_the_best_score_counts_for_more():
    assert (gain(22, 20), gain(92, 90), gain(100, 100)) == pytest.approx((0.1, 0.2, 0))


def test_loops_are_told_from_ordinary_repeats():
    looping = ["A kitchen with a kitchen with a kitchen", "out out out", "很好很好很好很好"]
    ordinary = ["A man in a red hat waves to a man on a horse .", "no", "", "今天的汤很好喝"]
    assert flaws.loops(looping + ordinary).tolist() == [True] * 3 + [False] * 4


def test_a_word_is_strange_unless_the_data_or_its_source_has_it():
    written = ["takes the throwment", "the zebra", "takes 99"]
    assert flaws.strange_words(written, {"takes", "the"}, ["a", "Zebra!", "c"]).tolist() == [True, False, False]
    assert not flaws.strange_words(written, None).any()


def test_a_flaw_counts_only_beyond_that_of_real_texts():
    found = {"sameness": flaws.repeats(["Yes.", "yes", "YES", "yes!", "no"])}
    every = np.arange(5)
    assert flaws.Flaws(found, {}).in_words() == "; 60 in 100 repeat another output"
    assert flaws.Flaws(found, {}).grade(every) < flaws.Flaws(found, found).grade(every) == Grade.GOOD


@pytest.mark.parametrize(
    "wanted", [texts(60), ["汤很好喝", "服务很差很慢"] * 30, ["a b", "c"] * 30], ids=["words", "han", "short"]
)
def test_bleu_from_counts_is_corpus_bleu(wanted):
    written = [text if number % 3 else wanted[number - 1] for number, text in enumerate(wanted)]
    counts, rows = BleuCounts(written, wanted), np.arange(5, 40)
    assert counts.score() == pytest.approx(bleu(written, [[text] for text in wanted]))
    assert counts.score(rows) == pytest.approx(bleu(written[5:40], [[text] for text in wanted[5:40]]))


def test_the_word_index_finds_the_nearest_and_the_commonest():
    index = WordIndex(["red soup", "?!", "no", "yes", "Yes.", "green tea please"])
    assert (index.nearest(["some GREEN tea", "soup", "?!"]).tolist(), index.most_typical()) == ([5, 0, 1], 3)


def test_english_is_known():
    assert is_english(texts(50)) and not is_english([pair["target"] for pair in pairs(50)])
    assert is_english(["bank cuts rates"], ["The bank said that it cuts its rates."])
    assert not is_english(["Bank senkt Zinsen"], ["The bank said that it cuts its rates."])


@pytest.mark.parametrize(
    ("changes", "grade"),
    [({}, "good"), ({"edit_success": 0.2}, "poor"), ({"is_learnt": False}, "poor"), ({"edited_texts": 2}, None)],
)
def test_edits_are_graded_by_their_trial(changes, grade):
    report = {"edited_texts": 200, "edit_success": 0.95, "judge_accuracy": 0.9, "wording_kept": 0.8, "is_learnt": True}
    assert edit_job({"values": ["a", "b"], "report": report | changes}).record()["grade"] == grade
    assert edit_job({"values": ["a", "b"], "report": {"edit_success": 0.99}}).grade is None
