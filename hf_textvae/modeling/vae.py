"""The text VAE."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, GenerationConfig, PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput, can_return_tuple

from .composite import EncoderDecoderBase
from .conditioning import Conditioning
from .configuration import TextVAEConfig
from .errors import InputError
from .latent import Bottleneck, Standardiser, VectorBottleneck
from .layers import Trace, all_given, one_of, other_than
from .losses import TeacherForced, next_token_targets, per_token, token_cross_entropy
from .meaning import MeaningBottleneck, MeaningSpace
from .posterior import Posterior
from .prior import Prior
from .sentence_encoder import StoredTokenizer


@dataclass
class TextVAEOutput(ModelOutput):
    """`loss` is per token. `kl` and `reconstruction_loss` are nats per text, [batch]."""

    loss: Tensor | None = None
    mean: Tensor | None = None
    logits: Tensor | None = None
    logvar: Tensor | None = None
    kl: Tensor | None = None
    reconstruction_loss: Tensor | None = None
    cache: Cache | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


@dataclass
class TextVAECausalLMOutput(ModelOutput):
    """The fields of `TextVAEOutput`, with `logits` first."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    mean: Tensor | None = None
    logvar: Tensor | None = None
    kl: Tensor | None = None
    reconstruction_loss: Tensor | None = None
    cache: Cache | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class TextVAEModel(EncoderDecoderBase):
    """A decoder conditioned on a noisy latent of its own text. Without labels, output 0 is the posterior mean."""

    config: TextVAEConfig
    task = "vae"
    description = "a text VAE"
    pools_text = True
    mean_comes_first = True
    # The bottleneck's
    standardise: Standardiser | None
    to_posterior: nn.Linear
    to_code: nn.Linear
    prior: Prior
    # And if the latent has a meaning
    sentence_encoder: PreTrainedModel
    meaning_space: MeaningSpace
    decoder_tokenizer: StoredTokenizer
    sentence_tokenizer: StoredTokenizer

    def __init__(
        self, config: TextVAEConfig, encoder: PreTrainedModel | None = None, decoder: PreTrainedModel | None = None
    ) -> None:
        super().__init__(config, encoder, decoder)
        self.bottleneck.build()
        self.no_code = nn.Parameter(torch.empty(config.code_size))
        self.loss_type = "ForCausalLM"  # tells Trainer that labels are shifted, when it counts them
        self.post_init()

    @property
    def bottleneck(self) -> Bottleneck:
        return (MeaningBottleneck if self.config.meaning_size else VectorBottleneck)(self)

    @property
    def meaning(self) -> MeaningBottleneck:
        """Its bottleneck, for the jobs that need one with a meaning."""
        assert self.config.meaning_size
        return MeaningBottleneck(self)

    @property
    def frozen_encoder(self) -> PreTrainedModel | None:
        return self.sentence_encoder if self.config.meaning_size else super().frozen_encoder

    @property
    def max_length(self) -> int:
        """A native encoder reads the decoder's own tokens."""
        return min(super().max_length, sys.maxsize if self.config.encoder_has_tokenizer else self.max_source_length)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, TextVAEModel):
            init.normal_(module.no_code, std=self.backend.no_code_std)
        elif isinstance(module, Prior | Standardiser | MeaningSpace):
            module.reset()
        else:
            super()._init_weights(module)

    def forget_fitted_parts(self) -> None:
        self.config.attributes = self.config.outlier_calibration = None
        self.prior.forget()

    def encode(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Posterior:
        """An encoder with its own tokenizer reads `encoder_input_ids`. `features` are stored ones of a frozen one."""
        return self.bottleneck.encode(
            input_ids, attention_mask, features, input_ids=encoder_input_ids, mask=encoder_attention_mask
        )

    def text_features(self, input_ids: Tensor | None, attention_mask: Tensor | None = None) -> Tensor:
        if input_ids is None:
            raise InputError(
                "This model's encoder has a tokenizer of its own, and reads `encoder_input_ids`. Use `TextVAE.embed`, "
                "or the model's `AutoProcessor`, which a pipeline takes as `tokenizer=`."
                if self.config.encoder_has_tokenizer
                else "Give `input_ids` from the model's tokenizer."
            )
        mask = self.readable(input_ids, attention_mask)
        if self.training and self.config.input_noise:
            kept = torch.rand(mask.shape, device=mask.device) >= self.config.input_noise
            mask = mask & (kept | (mask.cumsum(1) == 1))
        return self.bottleneck.pool(input_ids, mask)

    def condition(self, latents: Tensor | None = None, **source: Any) -> Conditioning:
        """On those latents, or on no code."""
        return Conditioning(self.no_code[None] if latents is None else self.bottleneck.code(latents))

    def _own_code(
        self, inputs: Tensor, attention_mask: Tensor | None, **source: Any
    ) -> tuple[Tensor, Posterior, Tensor]:
        """The code of a draw from each text's posterior, that posterior, and whether its learnt part was used."""
        posterior = self.encode(inputs, attention_mask, **source)
        latents = posterior.sample()
        has_code = has_learnt = torch.ones(len(latents), dtype=torch.bool, device=latents.device)
        if self.training:
            draws = torch.rand(2, len(latents), device=latents.device)
            has_code = draws[0] >= self.config.no_code_share
            # Reconstruction and editing decode the mean, which a decoder that only ever met noisy draws reads poorly.
            latents = torch.where(draws[1, :, None] < self.config.mean_code_share, posterior.mean, latents)
            latents, has_learnt = self.bottleneck.for_training(posterior, latents)
        code = torch.where(has_code[:, None], self.bottleneck.code(latents), self.no_code)
        return code, posterior, has_code & has_learnt

    def teacher_force(self, input_ids: Tensor, /, **source: Any) -> TeacherForced:
        code, posterior, has_code = self._own_code(input_ids, None, **source)
        return TeacherForced(self.hidden_states(input_ids, conditioning=Conditioning(code)), posterior, has_code)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        latents: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        code: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        encoder_input_ids: Tensor | None = None,
        encoder_attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        **unknown: Any,
    ) -> TextVAEOutput | TextVAECausalLMOutput:
        """Decode from `latents` if given; else, with `labels`, from the text's own code; else from no code.

        In eval mode with `labels` alone, `loss` is a one-sample estimate of the negative ELBO per token.
        `code` is a latent already projected, which `generate` passes so that it projects only once.
        """
        cache = self.cache_for(cache, use_cache, unknown)
        inputs, read_mask = one_of(input_ids, inputs_embeds), attention_mask
        if inputs_embeds is not None and labels is not None:  # only they show the end tokens, which are not encoded
            end, start = self.config.decoder.eos_token_id, self.config.decoder.bos_token_id
            read_mask = all_given(inputs, attention_mask) & other_than(labels, (end,), start)
        posterior, penalty = None, None
        source = {"encoder_input_ids": encoder_input_ids, "encoder_attention_mask": encoder_attention_mask}
        if latents is not None:
            code = self.bottleneck.code(_match_rows(self.bottleneck.checked(latents), inputs.shape[0]))
        elif code is None and labels is not None:
            code, posterior, has_code = self._own_code(inputs, read_mask, **source)
            penalty = self.bottleneck.kl_penalty(posterior, has_code, self.config.kl_weight)
        elif code is None:
            code = self.no_code[None]
            if self.mean_comes_first and (cache is None or cache.get_seq_length() == 0):
                posterior = self.encode(inputs, read_mask, **source)
        trace = Trace.asked(self.config, output_hidden_states, output_attentions)
        hidden = self.hidden_states(
            input_ids,
            attention_mask,
            position_ids,
            cache,
            conditioning=Conditioning(code),
            inputs_embeds=inputs_embeds,
            trace=trace,
        )

        fields: dict[str, Any] = {"logits": self.logits(hidden, logits_to_keep), "cache": cache, **trace.outputs()}
        if posterior is not None:
            fields |= {"mean": posterior.mean, "logvar": posterior.logvar, "kl": posterior.kl()}
        if labels is not None:
            targets = next_token_targets(labels, attention_mask)
            losses = token_cross_entropy(fields["logits"], targets).sum(1)
            total = losses.sum() if penalty is None else losses.sum() + penalty
            fields |= {"reconstruction_loss": losses, "loss": per_token(total, targets, num_items_in_batch)}
        return TextVAEOutput(**fields) if self.mean_comes_first else TextVAECausalLMOutput(**fields)

    @torch.no_grad()
    def generate(  # type: ignore[override]
        self,
        input_ids: Tensor | None = None,
        latents: Any = None,
        generation_config: GenerationConfig | None = None,
        attention_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        """As in Transformers, with a code chosen for each row.

        Given `latents` steer; one latent or one prompt is shared by all rows of the other. Otherwise an empty prompt
        draws a latent from the fitted prior for each returned sequence, and any other prompt is continued with no code.
        """
        input_ids = kwargs.pop("inputs", input_ids)
        for name in ("encoder_input_ids", "encoder_attention_mask"):  # from a processor; a prompt is not encoded
            kwargs.pop(name, None)
        if (embeds := kwargs.get("inputs_embeds")) is not None:  # a prompt, though never an empty one
            code = self.no_code[None] if latents is None else self.bottleneck.code(self.bottleneck.checked(latents))
            return super().generate(
                input_ids,
                generation_config,
                attention_mask=attention_mask,
                code=_match_rows(code, len(embeds)),
                **kwargs,
            )
        if input_ids is None:
            input_ids, attention_mask = torch.tensor([[self.config.decoder.bos_token_id]], device=self.device), None
        if attention_mask is None:
            attention_mask = other_than(
                input_ids, (self.config.decoder.pad_token_id,), self.config.decoder.bos_token_id
            ).long()

        def run(rows: Tensor, code: Tensor) -> Any:
            return super(TextVAEModel, self).generate(
                input_ids[rows], generation_config, attention_mask=attention_mask[rows], code=code, **kwargs
            )

        prompts = torch.arange(len(input_ids), device=input_ids.device)
        if latents is not None:
            latents = self.bottleneck.checked(latents)
            rows = prompts.expand(len(latents)) if len(prompts) == 1 else prompts
            return run(rows, self.bottleneck.code(_match_rows(latents, len(rows))))

        def option(name: str) -> int:
            given = kwargs.get(name) or getattr(generation_config, name, None)
            return int(given or getattr(self.generation_config, name) or 1)

        returned = option("num_return_sequences")
        empty = ((input_ids == self.config.decoder.bos_token_id) | (attention_mask == 0)).all(1)
        # Beams over a real prompt return its n best from one row. Any other returned sequence is a row of its own.
        n_best = ~empty & (option("num_beams") > 1)
        rows = prompts.repeat_interleave(torch.where(n_best, 1, returned))
        code = self.no_code.repeat(len(rows), 1)
        if empty.any():
            self.drop_stale_results()
            drawn = self.prior.sample(int(empty[rows].sum()), self.config.prior_spread, kwargs.get("generator"))
            code[empty[rows]] = self.bottleneck.code(drawn)
        if not n_best.any():
            if generation_config is None or "num_return_sequences" in kwargs:
                kwargs["num_return_sequences"] = 1
            else:
                generation_config = copy.deepcopy(generation_config)
                generation_config.num_return_sequences = 1
            return run(rows, code)
        is_best = torch.arange(returned, device=rows.device) == 0
        return _select_sequences(run(rows, code), (n_best[rows, None] | is_best).flatten())


class TextVAEForCausalLM(TextVAEModel):
    """The same model and checkpoint, with `logits` as the first output."""

    mean_comes_first = False


def _match_rows(latents: Tensor, rows: int) -> Tensor:
    if latents.shape[0] not in (1, rows):
        raise InputError(f"Got {len(latents)} latents for {rows} texts; give one for each text, or one for all.")
    return latents.expand(rows, -1)


def _select_sequences(output: Any, wanted: Tensor) -> Any:
    if isinstance(output, Tensor):
        return output[wanted]
    for name in ("sequences", "sequences_scores", "beam_indices"):
        if output.get(name) is not None:
            output[name] = output[name][wanted]
    return output
