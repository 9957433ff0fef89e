"""An exported text VAE."""

import warnings
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from ..arguments import generation_kwargs, tokens_to_rewrite
from ..batching import GROUP_TOKENS, chunked_texts, inputs_at_once, length_groups
from ..draws import Mixture
from ..inputs import as_texts
from ..latents import check_part, checked_latents
from ..windows import window_batches
from .generator import Generator
from .language_model import ExportedLanguageModel
from .tokenizer import TextTokenizer

SENTENCES_AT_ONCE = 2048


class ExportedVAE(ExportedLanguageModel):
    """An exported `TextVAE`. Its latents and those of the model in torch are interchangeable."""

    def embed(self, texts: Any, part: Literal["meaning", "wording"] | None = None) -> np.ndarray:
        """The posterior mean of each text, [texts, latent].

        Args:
            texts: A string, or a sequence of strings.
            part: As for a `TextVAE`.

        Example:
            >>> np.allclose(exported.embed("the soup was good ."), vae.embed("the soup was good ."), atol=1e-3)
            True
        """
        check_part(part, self.manifest.meaning_size)
        strings = as_texts(texts)
        if part == "meaning":
            return self._meanings(strings, "unit")
        if self.manifest.warning:
            warnings.warn(self.manifest.warning, stacklevel=2)
        wordings = self._wordings(strings)
        if part == "wording" or not self.manifest.meaning_size:
            return wordings
        return np.concatenate([self._meanings(strings, "meaning"), wordings], 1)

    def decode(
        self,
        latents: Any,
        *,
        num_beams: int = 1,
        temperature: float = 0.0,
        seed: int | None = None,
        max_new_tokens: int | None = None,
    ) -> list[str]:
        """One text for each latent.

        Args:
            latents, num_beams, temperature, seed, max_new_tokens: As for a `TextVAE`.

        Example:
            >>> exported.decode(vae.embed("the soup was very good ."))
            ['the soup was very good .']
        """
        generator = self.generator_for(seed)
        options = generation_kwargs(num_beams, temperature, max_new_tokens=max_new_tokens, generator=generator)
        latents = checked_latents(latents, (self.manifest.latent_size,), partial(np.asarray, dtype=np.float32))
        texts: list[str] = []
        while len(chunk := latents[len(texts) :][: inputs_at_once(num_beams)]):
            texts += self._generate(self.start_tokens(len(chunk)), self.condition(chunk), options)[0]
        return texts

    def reconstruct(self, texts: Any, *, num_beams: int = 1) -> list[str]:
        """Each text, decoded from its own embedding.

        Args:
            texts: As for `embed`.
            num_beams: 1 is greedy search.

        Example:
            >>> exported.reconstruct("the soup was very good .")
            ['the soup was very good .']
        """
        strings = as_texts(texts)
        lengths = self.tokenizer.encode(strings)[1]
        order = np.argsort(lengths, kind="stable")  # like lengths finish together
        room = tokens_to_rewrite(lengths, self.manifest.search["max_new_tokens"])
        written = self.decode(self.embed(strings)[order], num_beams=num_beams, max_new_tokens=room)
        return [written[place] for place in np.argsort(order)]

    def condition(self, latents: np.ndarray) -> dict[str, np.ndarray]:
        return self.folder.run("code", latents=np.ascontiguousarray(latents))

    def _drawn_conditioning(self, rows: int, generator: Generator) -> dict[str, np.ndarray]:
        manifest = self.manifest
        return self.condition(self._prior.sample(rows, manifest.latent_size, manifest.prior_spread, generator))

    def _wordings(self, texts: list[str]) -> np.ndarray:
        tokens, lengths = self.tokenizer.encode(texts)  # a text must fit the decoder too
        if self._encoder_tokenizer is not self.tokenizer:
            tokens, lengths = self._encoder_tokenizer.encode(texts)
        found = np.empty((len(texts), self.manifest.latent_size - self.manifest.meaning_size), np.float32)
        for rows in length_groups(lengths, GROUP_TOKENS):
            input_ids = self._encoder_tokenizer.pad([tokens[row] for row in rows])
            found[rows] = self.folder.run("encoder", input_ids=input_ids)["wording"]
        return found

    def _meanings(self, texts: list[str], output: Literal["meaning", "unit"]) -> np.ndarray:
        found = [np.empty((0, self.manifest.meaning_size), np.float32)]
        for chunk in chunked_texts(texts, SENTENCES_AT_ONCE):
            found.append(self.folder.run("meaning", sums=self._summed_states(chunk))[output])
        return np.concatenate(found)

    def _summed_states(self, texts: list[str]) -> np.ndarray:
        width = self.folder.session("meaning").get_inputs()[0].shape[1]
        sums, tokenizer = np.zeros((len(texts), width), np.float32), self._sentence_tokenizer
        for owners, tokens, mask in window_batches(tokenizer.backend, texts, tokenizer.pad_id):
            np.add.at(sums, owners, self.folder.run("sentence_encoder", input_ids=tokens, attention_mask=mask)["sums"])
        return sums

    @cached_property
    def _prior(self) -> Mixture:
        return Mixture(**self.folder.arrays("prior"))

    @cached_property
    def _encoder_tokenizer(self) -> TextTokenizer:
        has_its_own = "encoder_tokenizer" in self.manifest.tokenizers
        return self.folder.tokenizer("encoder_tokenizer") if has_its_own else self.tokenizer

    @cached_property
    def _sentence_tokenizer(self) -> TextTokenizer:
        return self.folder.tokenizer("sentence_tokenizer")
