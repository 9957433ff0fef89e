"""`generate`, through our own search where that covers the options and through the stock loop where it does not."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import GenerationConfig, GenerationMixin
from transformers.generation import utils as outputs

from hf_textvae_runtime.search import Hypothesis, search

from .base import is_our_own
from .conditioning import Conditioning
from .search_options import MISPLACED_OPTIONS, GenerateOptions, changed_options, supported_options
from .steppers import is_hooked
from .torch_search import TorchScorer, TorchSource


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
    """For a `TextModel`."""

    def take_prompts(self, options: dict[str, Any]) -> tuple[Tensor | None, Tensor | None, Conditioning]:
        """Remove from `options` the prompts, their mask and the conditioning. No prompts means the stock loop."""
        prompts, mask = options.pop("input_ids", None), options.pop("attention_mask", None)
        pad = options.get("pad_token_id")
        if prompts is not None and mask is None and (pad is None or (prompts == pad).any()):
            prompts = None  # which of them is padding is for the stock loop to guess
        return prompts, mask, Conditioning(options.pop("code", None))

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
            options = changed_options(self.generation_config, generation_config) | kwargs
            if inputs is not None:
                options["input_ids"] = inputs
            prompts, mask, conditioning = self.take_prompts(options)
            ours = supported_options(options, self.config.get_text_config(decoder=True).vocab_size)
            if ours is not None and prompts is not None and _are_plain_prompts(prompts, mask):
                return self._search(prompts.to(self.device), mask, conditioning, ours, TorchSource(generator))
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

    def _search(
        self,
        prompts: Tensor,
        mask: Tensor | None,
        conditioning: Conditioning,
        ours: GenerateOptions,
        source: TorchSource,
    ) -> Any:
        with torch.inference_mode():
            mask = None if mask is None or mask.all() else mask.to(prompts.device, torch.bool)
            scorer = TorchScorer(self.backend.stepper()(self, prompts, mask, conditioning), ours)
            found = search(scorer, prompts.long().cpu().numpy(), ours, source)
        # The stock beam search takes a padding id of 0 for none.
        filler = ours.pad_token_id if ours.pad_token_id or ours.num_beams == 1 else ours.eos_token_ids[0]
        sequences = _stacked([one.tokens for one in found], filler).to(prompts.device)
        return self._as_output(sequences, found, ours) if ours.return_dict else sequences

    def _as_output(self, sequences: Tensor, found: list[Hypothesis], ours: GenerateOptions) -> Any:
        paired = self.config.is_encoder_decoder
        if ours.num_beams == 1:
            return (outputs.GenerateEncoderDecoderOutput if paired else outputs.GenerateDecoderOnlyOutput)(sequences)
        return (outputs.GenerateBeamEncoderDecoderOutput if paired else outputs.GenerateBeamDecoderOnlyOutput)(
            sequences=sequences,
            sequences_scores=torch.tensor([one.score for one in found], device=sequences.device),
            beam_indices=_stacked([one.beam_indices for one in found], -1).to(sequences.device, torch.int32),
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
