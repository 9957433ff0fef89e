"""Languages other than English."""

import math

import pytest
import sacrebleu
import torch

import hf_textvae
from hf_textvae.baselines import fit_lsa
from hf_textvae.data.holdout import loose_hashes
from hf_textvae.data.tokenizer import train_tokenizer
from hf_textvae.data.words import plain_words, split_words
from hf_textvae.evaluation.text_metrics import bleu, caption_metrics
from hf_textvae.inference.editing.differences import wording_kept
from tests.helpers import TINY

# sacreBLEU's tokenizer, a text, the same with one word changed, and the first one's words without punctuation
LANGUAGES = {
    "Chinese": ("zh", "左边的方块是红色的，很好看。", "左边的方块是蓝色的，很好看。", 12),
    "Japanese": ("char", "この「ボール」は赤いですか？", "この「ボール」は青いですか？", 11),
    "Thai": ("char", "ลูกบอลนี้สีแดง", "ลูกบอลนี้สีขาว", 10),
    "Hindi": ("intl", "यह गेंद बहुत ही लाल है।", "यह गेंद बहुत ही नीली है।", 6),
    "Arabic": ("intl", "هل هذه الكرة، يا صديقي، حمراء؟", "هل هذه الكرة، يا صديقي، زرقاء؟", 6),
    "German": ("13a", "Der „Ball“ ist wirklich sehr rot.", "Der „Ball“ ist wirklich sehr blau.", 6),
}
CHINESE = [
    f"{a}的{b}是{c}色的，{d}。"
    for a in ("左边", "右边")
    for b in ("方块", "圆形", "横条")
    for c in "红蓝绿黄黑"
    for d in ("很好看", "有点小", "我很喜欢", "不太清楚", "非常大", "很常见", "真漂亮", "太亮了")
]


@pytest.mark.parametrize("language", LANGUAGES)
def test_metrics_words_and_punctuation(language):
    tokenizer, text, other, words = LANGUAGES[language]
    assert bleu([other], [[text]]) == pytest.approx(sacrebleu.corpus_bleu([other], [[text]], tokenize=tokenizer).score)
    assert len(plain_words(text)) == words and 0.6 < wording_kept(text, other) < 1
    for drop_punctuation in (False, True):
        perfect = caption_metrics([text, other], [[text], [other]], drop_punctuation)
        assert [perfect[name] for name in ("bleu", "chrf", "rouge_l")] == pytest.approx([100] * 3)
        assert 60 < caption_metrics([other], [[text]], drop_punctuation)["rouge_l"] < 100


def test_a_perfect_copy_of_very_short_texts_scores_100():
    assert bleu(["red ball", "bar"], [["red ball"], ["bar"]]) == pytest.approx(100)


def test_words_of_mixed_scripts():
    assert split_words("我爱 New York的pizza！") == ["我", "爱", "New", "York", "的", "pizza！"]


def test_vowel_signs_and_tone_marks_are_not_punctuation():
    assert len(set(loose_hashes(["कल", "काल", "कील", "ไม่", "ไม้"]))) == 5
    assert len(set(loose_hashes(["वह काल है।", "वह काल, है", "वह काल है ❤️"]))) == 1


@pytest.mark.parametrize("kind", ["bpe", "characters"])
def test_half_a_character_decodes_to_nothing(kind):
    tokenizer = train_tokenizer(["a b"] * 9, kind, 300, 512)
    tokens = tokenizer("a 红")["input_ids"]
    assert [tokenizer.decode(row, skip_special_tokens=True) for row in (tokens, tokens[:-1])] == ["a 红", "a "]


def test_a_chinese_model_is_measured_in_characters(tmp_path):
    result = hf_textvae.train(CHINESE, tmp_path / "m", steps=10, **TINY)
    vae, fresh = hf_textvae.load(result.out), ["中间的方块是红色的。", "左边的小狗是黑色的。"]
    figures = vae.evaluate(fresh, samples=1)
    assert figures["perplexity_per_word"] == pytest.approx(math.exp(figures["nll"] / 11))
    assert "sacreBLEU zh" in figures["protocol"]
    assert set(vae.outliers(["左边的小狗是黑色的。"], 0.5)[0].surprising_words) <= set("左边的小狗是黑色的。")
    assert "\ufffd" not in "".join([*vae.sample(50, temperature=2.0, seed=0), result.report.read_text("utf-8")])
    vectors = torch.from_numpy(fit_lsa(CHINESE, tmp_path / "words", size=8).embed(fresh))
    assert vectors.norm(dim=1).tolist() == pytest.approx([1, 1])
