"""What kind of word each word is, and so whether a paraphrase may change it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

import regex
import torch
from torch import Tensor

from ...data.dataset import chunked
from ...data.words import UNSPACED
from ...modeling.vae import TextVAEModel

# A word is of the kind whose examples the sentence encoder finds it most like. A multilingual one carries that over.
NAMES = (
    "london texas brazil china chicago denver john maria smith david sarah mike french spanish english chinese monday "
    "friday sunday january march july october december amazon walmart toyota visa google netflix beatles yankees euros"
)
NUMBERS = "two three four five six seven eight nine ten twelve fifteen twenty thirty fifty hundred thousand third fifth"
ORDINARY = (
    "the what is can my please tell want make find change check know need help money time food car phone music weather "
    "bank card flight order work good new long today city country language name company store song day week month date "
    "schedule holiday translate number many for to some a"
)
KEY_WORD = 0.35  # the cosine with its text from which a word is part of what that means
NAME_MARGINS = (0.03, -0.06)  # for a word that is common in the training texts, and for one that is not
NUMBER_MARGIN = 0.15
NEGATIONS = frozenset(
    [
        "no",
        "not",
        "never",
        "none",
        "nothing",
        "nobody",
        "nowhere",
        "neither",
        "nor",
        "without",
        "cannot",
        "cant",
        "dont",
        "doesnt",
        "didnt",
        "isnt",
        "arent",
        "wasnt",
        "werent",
        "wont",
        "wouldnt",
        "couldnt",
        "shouldnt",
        "hasnt",
        "havent",
        "hadnt",
        "aint",
        "nicht",
        "kein",
        "keine",
        "keinen",
        "keinem",
        "keiner",
        "keines",
        "nie",
        "niemals",
        "nichts",
        "ohne",
        "niet",
        "geen",
        "nooit",
        "zonder",
        "inte",
        "ikke",
        "aldrig",
        "ej",
        "ne",
        "pas",
        "jamais",
        "rien",
        "sans",
        "aucun",
        "aucune",
        "non",
        "mai",
        "senza",
        "nessun",
        "nessuno",
        "niente",
        "nunca",
        "nada",
        "nadie",
        "sin",
        "ningún",
        "ninguna",
        "tampoco",
        "não",
        "nem",
        "sem",
        "nenhum",
        "nenhuma",
        "bez",
        "нет",
        "не",
        "ни",
        "без",
        "никогда",
        "ничего",
        "değil",
        "yok",
        "hiç",
        "tidak",
        "bukan",
        "không",
        "لا",
        "لم",
        "لن",
        "ليس",
        "नहीं",
        "न",
        "मत",
        "不",
        "没",
        "沒",
        "无",
        "無",
        "未",
        "别",
        "別",
    ]
)
_NEGATIVE_PIECE = regex.compile(r"n['’]t\b|\bn['’]|ない|なかっ|ません|않|없|못|ไม่")
FRAGMENT_LETTERS = 4
MAX_EXAMINED_TOKENS = 8000  # later ones, in a pretrained decoder's vocabulary, count as rare

_LETTER = rf"[[\w\p{{M}}]--[{UNSPACED}]]"
# With what an address, an amount or a time has inside it.
TERM = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|<\w+>|[\p{{Sc}}#@]?{_LETTER}+(?:(?:['’@_/&-]|[.:](?=\w)|,(?=\d)){_LETTER}*)*(?<![-'’/])%?",
    regex.V1,
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_CLITIC = regex.compile(r"['’](?:s|m|d|re|ve|ll)$")


class Kind(IntEnum):
    ORDINARY = 0
    NUMBER = 1
    NAME = 2  # or any word that is too rare to have a synonym


@dataclass(frozen=True)
class Word:
    form: str  # in lower case, less an ending such as 's
    kind: Kind
    start: int
    end: int


@dataclass(frozen=True)
class Source:
    """A text to paraphrase."""

    text: str
    words: list[Word]
    key_words: list[Word]  # those that it is about
    vector: Tensor  # from the sentence encoder


def negations(text: str) -> int:
    return sum(word in NEGATIONS for word in TERM.findall(text.lower())) + len(_NEGATIVE_PIECE.findall(text.lower()))


def stutters(source: list[str], written: list[str]) -> bool:
    """Whether it repeats a long word, or a pair of words, that the source does not."""
    had, has = (Counter([*(word for word in words if len(word) > 3), *pairwise(words)]) for words in (source, written))
    doubled = any(first == second and (first, second) not in had for first, second in pairwise(written))
    return doubled or any(count > max(had[item], 1) for item, count in has.items())


class Lexicon:
    """It remembers each word that it has met."""

    def __init__(self, model: TextVAEModel) -> None:
        self.model, self.tokenizer = model, model.decoder_tokenizer.backend
        self._vectors: dict[str, Tensor] = {}
        self._kinds: dict[str, Kind] = {}
        self._examples = [self.embed(words.split()) for words in (ORDINARY, NUMBERS, NAMES)]

    def embed(self, words: list[str]) -> Tensor:
        return self.model.meaning.sentence_vectors(words).cpu()

    def vectors(self, words: Iterable[Word]) -> Tensor:
        return torch.stack([self._vectors[word.form] for word in words])

    def words(self, texts: list[str]) -> list[list[Word]]:
        matches = [list(TERM.finditer(text)) for text in texts]
        forms = [[_CLITIC.sub("", match[0].lower()) for match in own] for own in matches]
        self._learn(form for own in forms for form in own)

        def kind(text: str, match: regex.Match, form: str) -> Kind:
            """A capital marks a name, unless it starts a sentence or the text is all in capitals or title case."""
            before = text[: match.start()].rstrip(" \"'“‘(")
            is_marked = len(form) > 1 and not match[0].islower() and match[0] != match[0].lower()
            is_marked = is_marked and before[-1:] not in ".!?:" and not (text.isupper() or text.istitle())
            return self._kinds[form] or (Kind.NAME if is_marked else Kind.ORDINARY)

        return [
            [Word(form, kind(text, match, form), *match.span()) for match, form in zip(own, own_forms, strict=True)]
            for text, own, own_forms in zip(texts, matches, forms, strict=True)
        ]

    def sources(self, texts: list[str], vectors: Tensor) -> list[Source]:
        return [
            Source(text, words, [word for word in words if self._vectors[word.form] @ vector >= KEY_WORD], vector)
            for text, words, vector in zip(texts, self.words(texts), vectors, strict=True)
        ]

    def is_rare(self, form: str) -> bool:
        """A word that the decoder makes up is one of these."""
        pieces = self.model.sentence_tokenizer.backend.encode(form, add_special_tokens=False)
        return len(pieces) > 1 and not negations(form)

    def _is_split(self, form: str) -> bool:
        return len(self.tokenizer.encode(" " + form, add_special_tokens=False)) > 1

    def _learn(self, forms: Iterable[str]) -> None:
        if not (new := [form for form in dict.fromkeys(forms) if form not in self._kinds]):
            return
        vectors = self.embed(new)
        ordinary, number, name = ((vectors @ examples.T).topk(2).values.mean(1) for examples in self._examples)
        for row, form in enumerate(new):
            if any(map(str.isdigit, form)) or number[row] > max(ordinary[row] + NUMBER_MARGIN, name[row]):
                self._kinds[form] = Kind.NUMBER
            elif self.is_rare(form) or name[row] > ordinary[row] + NAME_MARGINS[self._is_split(form)]:
                self._kinds[form] = Kind.NAME
            else:
                self._kinds[form] = Kind.ORDINARY
            self._vectors[form] = vectors[row]

    @cached_property
    def _tokens(self) -> list[str]:
        return self.tokenizer.decode_batch([[token] for token in range(self.model.config.decoder.vocab_size)])

    @cached_property
    def is_suffix(self) -> Tensor:
        """For each of the decoder's tokens, whether it would make the word before it longer."""
        return torch.tensor([text[:1].isalnum() and not _UNSPACED.match(text) for text in self._tokens])

    @cached_property
    def token_kinds(self) -> Tensor:
        """For each of the decoder's tokens, the kind of word that it starts. One that starts none is ordinary."""
        tokens = self._tokens
        starts = {token: text[1:] for token, text in enumerate(tokens) if text[:1] == " " and TERM.match(text[1:])}
        examined = [token for token in starts if token < MAX_EXAMINED_TOKENS]
        kinds = torch.tensor([Kind.NAME if text == " " else Kind.ORDINARY for text in tokens])
        kinds[list(starts)] = Kind.NAME
        kinds[examined] = torch.tensor(
            [words[0].kind for words in self.words([starts[token] for token in examined])], dtype=torch.long
        )
        short = [
            token for token in examined if kinds[token] == Kind.ORDINARY and len(starts[token]) <= FRAGMENT_LETTERS
        ]
        kinds[short] = torch.where(self._chances_after(short, self.is_suffix) > 0.5, Kind.NAME, Kind.ORDINARY)
        return kinds

    @torch.no_grad()
    def _chances_after(self, tokens: list[int], wanted: Tensor) -> Tensor:
        """That the decoder follows each token with a `wanted` one. It shows that " co" mostly starts a longer word."""
        model, chances = self.model, [torch.zeros(0)]
        for chunk in chunked(tokens, 256):
            texts = torch.tensor([[model.config.decoder.bos_token_id, token] for token in chunk], device=model.device)
            logits = model.logits(model.hidden_states(texts, conditioning=model.condition()), 1)[:, 0]
            chances.append(logits.float().softmax(1).cpu() @ wanted.float())
        return torch.cat(chances)
