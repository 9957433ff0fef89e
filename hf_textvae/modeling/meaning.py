"""A latent in two parts: what a text means to a frozen sentence encoder, and then how it is worded."""

import math
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers import initialization as init

from .errors import InputError
from .latent import VectorBottleneck
from .posterior import Posterior
from .pretrained import position_count
from .prior import GroupPrior
from .sentence_encoder import StoredTokenizer, in_windows, sentence_vectors

MIN_TEXTS_FOR_COMPONENTS = 1000  # fewer cannot tell which directions matter, and could be read back from them
DAMPING = 1.5  # in cosines, a component with this many times the mean variance counts half
DAMPING_TEXTS = 2000  # and with this many texts, half as much damping is trusted


class MeaningSpace(nn.Module):
    """The principal components of the training texts' sentence vectors, each scaled to unit spread."""

    centre: Tensor  # [width]
    axes: Tensor  # [width, meaning]
    weights: Tensor  # [meaning]; of each component in a cosine

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.empty(width))
        self.register_buffer("axes", torch.empty(width, size))
        self.register_buffer("weights", torch.empty(size))

    def reset(self) -> None:
        init.zeros_(self.centre)
        init.copy_(self.axes, torch.eye(*self.axes.shape) * len(self.axes) ** 0.5)
        init.ones_(self.weights)

    def fit(self, vectors: Tensor) -> None:
        (count, width), size = vectors.shape, len(self.weights)
        centred = vectors.cpu().double() - vectors.cpu().mean(0)
        mean_variance = centred.square().mean().clamp(min=1e-12)
        if count < MIN_TEXTS_FOR_COMPONENTS and size == width:
            variances, axes = mean_variance.expand(width), torch.eye(width)
        else:
            variances, axes = (part.flip(-1)[..., :size] for part in torch.linalg.eigh(centred.T @ centred / count))
            axes = axes * axes.sum(0).sgn()  # or a run that is resumed on another machine could find them reversed
        variances = variances.clamp(min=0) + mean_variance * width / (count + width)  # a sample understates the least
        # The weak components hold mostly rare words and noise. Damping them brings texts of one subject together.
        damping = DAMPING * mean_variance * count / (count + DAMPING_TEXTS)
        self.centre.copy_(vectors.mean(0))
        self.axes.copy_(axes * variances.rsqrt())
        self.weights.copy_((variances / mean_variance).sqrt() * variances / (variances + damping))

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors.float() - self.centre.float()) @ self.axes.float()

    def unit(self, latents: Tensor) -> Tensor:
        """Vectors for cosines, from latents or from their meanings alone."""
        return F.normalize(latents[:, : len(self.weights)] * self.weights.to(latents), dim=1)


class MeaningBottleneck(VectorBottleneck):
    """The meaning has a fixed noise, and the wording is held at a rate. A wording of zeros is one left out."""

    @property
    def wording_size(self) -> int:
        return self.config.latent_size - self.config.meaning_size

    @staticmethod
    def parts(
        encoder: PreTrainedModel, decoder_tokenizer: Tokenizer, tokenizer: Tokenizer
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """For a fresh model with that sentence encoder: its config's fields, and the state to load."""
        tokenizers = {
            "decoder_tokenizer": decoder_tokenizer,
            "sentence_tokenizer": in_windows(tokenizer, position_count(encoder)),
        }
        packed = {name: StoredTokenizer.pack(tokenizer) for name, tokenizer in tokenizers.items()}
        settings = {
            name: value
            for name, value in encoder.config.to_diff_dict().items()
            if name not in ("_name_or_path", "dtype")
        }
        fields = {
            "sentence_encoder": settings,
            "tokenizer_bytes": {name: len(content) for name, content in packed.items()},
        }
        state = {f"{name}.content": content for name, content in packed.items()}
        return fields, state | encoder.state_dict(prefix="sentence_encoder.")

    def build(self) -> None:
        model, config = self.model, self.config
        assert config.sentence_encoder and config.tokenizer_bytes
        model.standardise = None
        model.to_posterior = nn.Linear(config.encoder.hidden_size, 2 * self.wording_size)
        model.to_code = model.backend.code_projection(config.latent_size)
        model.prior = GroupPrior(config.prior_components, config.meaning_size, config.latent_size)
        model.sentence_encoder = AutoModel.from_config(AutoConfig.for_model(**config.sentence_encoder))
        model.sentence_encoder.requires_grad_(False)
        model.meaning_space = MeaningSpace(model.sentence_encoder.config.hidden_size, config.meaning_size)
        for name, size in config.tokenizer_bytes.items():
            model.add_module(name, StoredTokenizer(size))

    def sentence_vectors(self, texts: list[str]) -> Tensor:
        return sentence_vectors(self.model.sentence_encoder, self.model.sentence_tokenizer.backend, texts)

    def encode(
        self, inputs: Tensor | None, attention_mask: Tensor | None, features: Tensor | None, **_: Any
    ) -> Posterior:
        wording = self.posterior(self.model.text_features(inputs, attention_mask))
        if features is None:
            assert inputs is not None
            features = self.sentence_vectors(self._spelt(inputs, attention_mask))
        meaning = self.model.meaning_space(features)
        noise = torch.full_like(meaning, 2 * math.log(self.config.meaning_noise))
        return Posterior(torch.cat([meaning, wording.mean], 1), torch.cat([noise, wording.logvar], 1))

    def _spelt(self, inputs: Tensor, attention_mask: Tensor | None) -> list[str]:
        if inputs.is_floating_point():
            raise InputError("This model's sentence encoder reads the text itself. Give `input_ids`, or `latents`.")
        if torch.compiler.is_exporting():
            raise InputError("A graph cannot hold the sentence encoder's tokenizer. Give `latents`, or use `export`.")
        shown = inputs.masked_fill(~self.model.readable(inputs, attention_mask), self.config.decoder.eos_token_id)
        return [text.strip() for text in self.model.decoder_tokenizer.backend.decode_batch(shown.tolist())]

    def learnt(self, posterior: Posterior) -> Posterior:
        return Posterior(posterior.mean[:, -self.wording_size :], posterior.logvar[:, -self.wording_size :])

    def for_training(self, posterior: Posterior, latents: Tensor) -> tuple[Tensor, Tensor]:
        has_wording = torch.rand(len(latents), device=latents.device) >= self.config.no_wording_share
        # Always a draw: the decoder would take an exact meaning for the name of a text, and learn that by heart.
        meaning = posterior.sample()[:, : self.config.meaning_size]
        return torch.cat([meaning, latents[:, -self.wording_size :] * has_wording[:, None]], 1), has_wording

    def without_wording(self, latents: Tensor) -> Tensor:
        return F.pad(latents[:, : self.config.meaning_size], (0, self.wording_size))

    def unit(self, latents: Tensor) -> Tensor:
        return self.model.meaning_space.unit(latents)

    def fit_prior(self, posterior: Posterior, generator: torch.Generator) -> None:
        self.prior.fit(posterior, generator, self.unit)

    @property
    def prior(self) -> GroupPrior:
        assert isinstance(self.model.prior, GroupPrior)
        return self.model.prior
