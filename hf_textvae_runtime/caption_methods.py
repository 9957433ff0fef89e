"""The methods that a captioner has both in torch and when exported."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from .arguments import MAX_BEAMS, check_count, generation_kwargs
from .errors import BadItem, InputError
from .inputs import as_texts
from .texts import Candidate


class CaptionMethods(ABC):
    @abstractmethod
    def generator_for(self, seed: Any) -> Any: ...

    @abstractmethod
    def _usual_beams(self) -> int: ...

    @abstractmethod
    def _candidates(
        self,
        inputs: Any,
        options: dict[str, Any],
        prefix: str,
        banned_words: list[str],
        confidence: bool,
        by_sentence: bool | None,
    ) -> list[list[Candidate]]:
        """For each input. `options` are those of `generate`."""

    def caption(
        self,
        inputs: Any,
        *,
        num_beams: int | None = None,
        length_penalty: float | None = None,
        temperature: float = 0.0,
        seed: Any = None,
        max_new_tokens: int | None = None,
        prefix: str = "",
        banned_words: str | Sequence[str] = (),
        no_repeat_ngram_size: int | None = None,
        by_sentence: bool | None = None,
    ) -> list[str]:
        """One text for each input.

        Args:
            inputs: Image paths or PIL images, or strings for a model that reads text.
            num_beams: Five by default, or 48 where they are ranked by consensus.
            length_penalty: A higher one favours longer texts. By default, the one that did best on held-out data.
            temperature: Above 0, sample.
            seed: For sampling: a number, or a generator.
            max_new_tokens: By default, a few more than in the longest training text.
            prefix: The words with which every text starts.
            banned_words: Words or phrases that are never written, in any letter case.
            no_repeat_ngram_size: No run of this many tokens comes twice; 0 allows any. By default, as for
                `length_penalty`.
            by_sentence: Split a text into sentences. By default, if the model was trained to translate single ones.

        Example:
            >>> translator.caption("1 2")
            ['eins zwei']
            >>> "zwei" in translator.caption("1 2", banned_words=["zwei"])[0]
            False
        """
        search: dict[str, Any] = {"length_penalty": length_penalty, "no_repeat_ngram_size": no_repeat_ngram_size}
        sampling: dict[str, Any] = {"temperature": temperature, "seed": seed, "max_new_tokens": max_new_tokens}
        steering: dict[str, Any] = {"prefix": prefix, "banned_words": banned_words, "by_sentence": by_sentence}
        found = self._write(inputs, num_beams=num_beams, **search, **sampling, **steering)
        return [candidates[0].text for candidates in found]

    def caption_in_detail(self, inputs: Any, **options: Any) -> list[Candidate]:
        """Each input's `text`, with its `score`, its `confidence` and whether the input is `unfamiliar`.

        A confidence is the ROUGE-L, from 0 to 1, that such texts had against people's own on held-out data. It is 0
        for an unfamiliar input, which is one unlike those of training.

        Args:
            inputs, options: As for `caption`.

        Example:
            >>> usual, strange = translator.caption_in_detail(["1 2", "what is this?"])
            >>> usual.confidence > 0.8, strange.unfamiliar
            (True, True)
        """
        return [candidates[0] for candidates in self._write(inputs, confidence=True, **options)]

    def n_best(self, inputs: Any, n: int = 5, *, num_beams: int | None = None, **options: Any) -> list[list[Candidate]]:
        """For each input, the best texts that beam search finds, with their scores.

        Args:
            inputs: As for `caption`.
            n: For each input.
            num_beams: `n` or more.
            options: Those of `caption` but for sampling. `confidence=True` adds what `caption_in_detail` does.

        Example:
            >>> translator.n_best("1 2", n=3)[0][0].text
            'eins zwei'
        """
        check_count("n", n, maximum=MAX_BEAMS)
        beams = max(n, 5, self._usual_beams()) if num_beams is None else num_beams
        check_count("num_beams", beams, minimum=max(n, 2))
        return self._write(inputs, n, num_beams=beams, temperature=0.0, **options)

    def _write(
        self,
        inputs: Any,
        n: int = 1,
        /,
        *,
        num_beams: int | None = None,
        length_penalty: float | None = None,
        temperature: float = 0.0,
        seed: Any = None,
        max_new_tokens: int | None = None,
        prefix: str = "",
        banned_words: str | Sequence[str] = (),
        no_repeat_ngram_size: int | None = None,
        by_sentence: bool | None = None,
        confidence: bool = False,
    ) -> list[list[Candidate]]:
        if num_beams is None:
            num_beams = 1 if temperature else self._usual_beams()
        options = generation_kwargs(
            num_beams,
            temperature,
            num_return_sequences=n,
            length_penalty=length_penalty,
            no_repeat_ngram_size=no_repeat_ngram_size,
            max_new_tokens=max_new_tokens,
            generator=self.generator_for(seed),
        )
        start = "".join(_checked_words("prefix", [prefix] if prefix else []))
        banned = _checked_words("banned_words", banned_words)
        return self._candidates(inputs, options, start, banned, confidence, by_sentence)


def _checked_words(option: str, words: Any) -> list[str]:
    try:
        return as_texts(words)
    except BadItem as error:
        raise InputError(f"An item of `{option}` {error.problem}") from error
