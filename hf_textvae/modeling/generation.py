"""`generate`, through our own search where that covers the options and through the stock loop where it does not."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import Cache, DynamicCache, EncoderDecoderCache, GenerationConfig, GenerationMixin
from transformers.generation import utils as outputs

from .errors import refuse_arguments
from .search import Found, beam_search, single_search
from .search_plan import MISPLACED_OPTIONS, SearchPlan, given_options, plan_search
from .stepping import is_hooked, is_our_own, start_stepping


class _DrawingWith(TorchFunctionMode):
    """Gives the stock loop a generator, which it has no argument for. A mode acts only in its own thread."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.multinomial:
            return func(*args, **kwargs or {})
        return func(args[0].cpu(), *args[1:], **kwargs or {}, generator=self.generator).to(args[0].device)


class SearchingGenerationMixin(GenerationMixin):
    """For a model with `hidden_states`, which reads tokens up to the head."""

    def logits(self, hidden: Tensor, logits_to_keep: int | Tensor = 0) -> Tensor:
        kept = hidden[:, -logits_to_keep:] if isinstance(logits_to_keep, int) else hidden[:, logits_to_keep]
        return self.get_output_embeddings()(kept)

    def new_cache(self) -> Cache:
        if self.config.is_encoder_decoder:
            return EncoderDecoderCache(DynamicCache(config=self.config), DynamicCache(config=self.config))
        return DynamicCache(config=self.config)

    def cache_for(self, cache: Cache | None, use_cache: bool | None, unknown: dict[str, Any]) -> Cache | None:
        """The cache of a call of `forward`, by either of its names. Any other `unknown` argument is refused."""
        if cache is None:
            cache = unknown.pop("past_key_values", None)
        refuse_arguments(self, unknown)
        return self.new_cache() if use_cache and cache is None else cache

    def take_prompts(self, options: dict[str, Any]) -> tuple[Tensor | None, Tensor | None, dict[str, Tensor]]:
        """Remove from `options` the prompts, their mask, and what the decoder is told."""
        prompts, mask = options.pop("input_ids", None), options.pop("attention_mask", None)
        pad = options.get("pad_token_id")
        if prompts is not None and mask is None and (pad is None or (prompts == pad).any()):
            return None, None, {}  # which of them is padding is for the stock loop to guess
        return prompts, mask, {"code": options.pop("code")} if "code" in options else {}

    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *more: Any,
        stock_loop: bool = False,
        with_scores: bool = False,
        generator: torch.Generator | None = None,
        **kwargs: Any,
    ) -> Any:
        """As in Transformers. `stock_loop` asks for its loop whatever the options.

        `with_scores` asks beam search for `sequences_scores`. `output_scores` does too, but adds the scores of every
        token at every step, which only the stock loop computes. Samples are drawn with `generator`, one for the CPU,
        if it is given.
        """
        if with_scores:
            kwargs["return_dict_in_generate"] = True
        if not (stock_loop or more) and self._runs_as_written():
            options = given_options(self.generation_config, generation_config) | kwargs
            if inputs is not None:
                options["input_ids"] = inputs
            prompts, mask, told = self.take_prompts(options)
            plan = plan_search(options, self.config.get_text_config(decoder=True).vocab_size, generator)
            if plan is not None and prompts is not None and _are_plain_prompts(prompts, mask):
                return self._search(prompts.to(self.device), mask, told, plan)
        if with_scores:
            kwargs["output_scores"] = True
        with nullcontext() if generator is None else _DrawingWith(generator):
            return super().generate(inputs, generation_config, *more, **kwargs)

    def _runs_as_written(self) -> bool:
        """Our search never calls `forward`, so it would miss a subclass, a hook, or a patch by peft or Accelerate."""
        return (
            not {"forward", "prepare_inputs_for_generation"} & vars(self).keys()
            and type(self).prepare_inputs_for_generation is GenerationMixin.prepare_inputs_for_generation
            and is_our_own(type(self).forward)
            and not is_hooked(self)
            and not vars(self.config).keys() & MISPLACED_OPTIONS
        )

    def _search(self, prompts: Tensor, mask: Tensor | None, told: dict[str, Tensor], plan: SearchPlan) -> Any:
        with torch.inference_mode():
            mask = None if mask is None or mask.all() else mask.to(prompts.device, torch.bool)
            search = beam_search if plan.beams > 1 else single_search
            found = search(start_stepping(self, prompts, mask, told), prompts.long().cpu().numpy(), plan)
        # The stock beam search takes a padding id of 0 for none.
        filler = plan.pad_id if plan.pad_id or plan.beams == 1 else plan.end_ids[0]
        sequences = _stacked([one.tokens for one in found], filler).to(prompts.device)
        return self._as_output(sequences, found, plan) if plan.as_dict else sequences

    def _as_output(self, sequences: Tensor, found: list[Found], plan: SearchPlan) -> Any:
        paired = self.config.is_encoder_decoder
        if plan.beams == 1:
            return (outputs.GenerateEncoderDecoderOutput if paired else outputs.GenerateDecoderOnlyOutput)(sequences)
        return (outputs.GenerateBeamEncoderDecoderOutput if paired else outputs.GenerateBeamDecoderOnlyOutput)(
            sequences=sequences,
            sequences_scores=torch.tensor([one.score for one in found], device=sequences.device),
            beam_indices=_stacked([one.beams for one in found], -1).to(sequences.device, torch.int32),
        )


def _are_plain_prompts(prompts: Tensor, mask: Tensor | None) -> bool:
    """A batch with something in it, padded on the left if at all."""
    if prompts.ndim != 2 or not prompts.numel():
        return False
    return mask is None or (
        mask.shape == prompts.shape and bool((mask[:, 1:] >= mask[:, :-1]).all() & mask[:, -1].all())
    )


def _stacked(rows: list[Any], filler: int) -> Tensor:
    stacked = np.full((len(rows), max(map(len, rows))), filler)
    for place, row in zip(stacked, rows, strict=True):
        place[: len(row)] = row
    return torch.from_numpy(stacked)
