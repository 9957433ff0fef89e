"""A vector for each word: neighbours, analogies, and texts as sums of their words."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from scipy.sparse import csr_array

from ..data.readers.lines import read_lines
from ..data.table import tidy
from ..data.words import split_words
from ..inference.decoding import check_count
from ..inference.inputs import as_texts
from ..inference.loading import WORD_VECTORS, load_model
from ..modeling.configuration import CLASSICS_FORMAT, FORMAT_VERSION
from ..modeling.errors import InputError
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.text_model import TextModel

WORD = regex.compile(r"\w+(?:'\w+)*")
MAX_UNSPACED_WORD_LENGTH = 8  # characters
QUESTION_WORDS = 30_000
QUESTIONS_AT_ONCE = 512


def _folded(text: str) -> str:
    return tidy(text).lower().replace("’", "'")


def words_of(text: str) -> list[str]:
    """A script without spaces goes by characters, unless the text has been cut into words already."""
    words = WORD.findall(_folded(text))
    if text.isascii():
        return words
    runs = [split_words(word) for word in words]
    is_marked_off = all(len(run) <= MAX_UNSPACED_WORD_LENGTH for run in runs) and " " in text
    return words if is_marked_off else [piece for run in runs for piece in run]


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12)


@dataclass
class WordVectors:
    """`words` are in lower case, the commonest first. `weights` say how much each counts in a text."""

    words: list[str]
    vectors: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], **hub: Any) -> Self:
        """Open word vectors.

        Args:
            name: The folder of word2vec or LSA, or any trained model, whose embedding table is then taken.
            hub: As for `load`.

        Example:
            >>> vectors = WordVectors.from_pretrained("runs/reviews")
        """
        path = Path(name, WORD_VECTORS).expanduser()
        if not path.is_file():
            return cls.from_model(*load_model(name, TextModel, "cpu", **hub))
        try:
            with safe_open(path, "np") as file:
                if (version := int(file.metadata()["format_version"])) > FORMAT_VERSION:
                    raise InputError(f"{path} has format_version {version}. Upgrade hf_textvae to open it.")
                words = file.get_tensor("words").tobytes().decode().split("\n")
                return cls(words, file.get_tensor("vectors"), file.get_tensor("weights"))
        except InputError:
            raise
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy or make it again.") from error

    @classmethod
    def from_model(cls, model: TextModel, processor: Processor) -> Self:
        """The decoder's tokens that spell a word after a space. Their common direction is removed."""
        if model.holds_training_text:
            raise InputError("This model has no table of word embeddings. Name a trained text model, word2vec or LSA.")
        tokenizer, rows = tokenizer_of(processor), {}
        # Decoded after a copy of itself, since some tokenizers drop the space that starts a text.
        doubled = tokenizer.backend_tokenizer.decode_batch([[token, token] for token in range(len(tokenizer))])
        for token, pair in enumerate(map(str.split, doubled)):
            if len(pair) == 2 and WORD.fullmatch(word := pair[1]) and (word.islower() or word.lower() not in rows):
                rows[word.lower()] = token
        if len(rows) < 2:
            raise InputError("This model's tokens are not words, so it has no word vectors.")
        table = model.get_input_embeddings().weight.detach()[list(rows.values())].float().cpu().numpy()
        return cls(list(rows), table - table.mean(0), np.ones(len(rows), np.float32))

    def save(self, folder: Path) -> None:
        words = np.frombuffer("\n".join(self.words).encode(), np.uint8)
        tensors = {"words": words, "vectors": np.ascontiguousarray(self.vectors), "weights": self.weights}
        save_file(tensors, folder / WORD_VECTORS, {"format_version": str(CLASSICS_FORMAT)})

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit_rows(self.vectors)

    def _place(self, word: str) -> int:
        if (place := self._places.get(_folded(word))) is None:
            raise InputError(f"{word!r} is not among this model's {len(self.words):,} words. Try a commoner one.")
        return place

    def _nearest(self, direction: np.ndarray, given: list[int], n: int) -> list[tuple[str, float]]:
        check_count("n", n, maximum=sys.maxsize)
        cosines = self._directions @ unit_rows(direction)
        best = [place for place in np.argsort(-cosines)[: n + len(given)] if place not in given]
        return [(self.words[place], float(cosines[place])) for place in best[:n]]

    def neighbours(self, word: str, n: int = 10) -> list[tuple[str, float]]:
        """The nearest other words, with their cosines.

        Args:
            word: In any letter case.
            n: How many.

        Example:
            >>> word, cosine = vectors.neighbours("soup")[0]
        """
        return self._nearest(self._directions[place := self._place(word)], [place], n)

    def analogy(self, a: str, b: str, c: str, n: int = 5) -> list[tuple[str, float]]:
        """The other words nearest to b - a + c, with their cosines.

        Args:
            a, b, c: `a` is to `b` as `c` is to what.
            n: How many.

        Example:
            >>> word, cosine = vectors.analogy("is", "was", "has")[0]
        """
        places = [self._place(word) for word in (a, b, c)]
        first, second, third = self._directions[places]
        return self._nearest(second - first + third, places, n)

    def score_analogies(self, questions: str | os.PathLike[str], most_words: int = QUESTION_WORDS) -> dict[str, Any]:
        """Accuracy on analogies.

        Args:
            questions: A file of four words a line.
            most_words: Questions and answers are held to so many of the commonest.

        Example:
            >>> accuracy = vectors.score_analogies("questions.txt")["accuracy"]
        """
        check_count("most_words", most_words, maximum=sys.maxsize)
        rows = [[self._places.get(word, most_words) for word in row] for row in _read_questions(Path(questions))]
        asked = torch.tensor([row for row in rows if max(row) < most_words], dtype=torch.long).view(-1, 4)
        directions, right = torch.from_numpy(self._directions[:most_words]), 0
        for chunk in asked.split(QUESTIONS_AT_ONCE):
            first, second, third = directions[chunk[:, :3]].unbind(1)
            cosines = ((second - first + third) @ directions.T).scatter_(1, chunk[:, :3], -torch.inf)
            right += int((cosines.argmax(1) == chunk[:, 3]).sum())
        accuracy = right / len(asked) if len(asked) else None
        return {"accuracy": accuracy, "right": right, "asked": len(asked), "questions": len(rows)}

    def embed(self, texts: Any) -> np.ndarray:
        """The weighted sum of each text's known words at unit length; zero if it has none.

        Args:
            texts: A string, or a sequence of them.

        Example:
            >>> len(vectors.embed(["the soup", "the room"]))
            2
        """
        rows = [[self._places[word] for word in words_of(text) if word in self._places] for text in as_texts(texts)]
        places = np.array([place for row in rows for place in row], np.int64)
        starts = np.cumsum([0, *map(len, rows)])
        counts = csr_array((self.weights[places], places, starts), shape=(len(rows), len(self.words)))
        return unit_rows(counts @ self.vectors)


def _read_questions(path: Path) -> list[list[str]]:
    if not path.expanduser().is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    questions = []
    for number, line in enumerate(read_lines(path.expanduser(), "utf-8-sig"), 1):
        if (words := _folded(line).split()) and not words[0].startswith((":", "#")):
            if len(words) != 4:
                raise InputError(f"{path}, line {number}: a question is four words, as in `man king woman queen`.")
            questions.append(words)
    if not questions:
        raise InputError(f"{path} holds no questions. Give it four words a line, as in `man king woman queen`.")
    return questions
