"""Every kind of model behind one interface."""

import torch
from torch.nn import functional as F

from hf_textvae import (
    CaptionerConfig,
    CaptionerModel,
    DecoderConfig,
    DecoderForCausalLM,
    PixelEncoderConfig,
    PretrainedLanguageModel,
    TextVAEConfig,
    TextVAEForCausalLM,
)
from hf_textvae.modeling.configuration import RECURRENCES, PretrainedLMConfig
from tests.helpers import BOS, padded, random_ngram, randomised, stack, until_end
from tests.pretrained import tiny_config

NATIVE_KINDS = [
    "lm",
    "vae",
    *(f"{source}-{bridge}" for source in ("text", "image") for bridge in ("attention", "vector")),
]
# After a slash comes the decoder's mixer, with its window; a recurrence serves a native text encoder too.
CLASSIC_KINDS = [
    *(f"lm/{mixer}" for mixer in ("elman", "gru+attention", "feedforward/3", "attention/2", "convolution")),
    *(f"vae/{mixer}" for mixer in ("lstm", "elman+attention/3", "convolution/2", "code-only")),
    *(f"text-attention/{mixer}" for mixer in ("gru", "lstm+attention", "attention/3", "code-only")),
    "text-vector/lstm",
    "image-vector/lstm",
    "image-attention/feedforward",
]
# After a colon come the families of the pretrained encoder and decoder.
KINDS = [
    *NATIVE_KINDS,
    *CLASSIC_KINDS,
    "ngram",
    "lm::gpt2",
    "vae::llama",
    "vae:bert:gpt2",
    "vae:distilbert:mistral",
    "text-attention::gpt2",
    "text-attention:roberta:llama",
    "text-attention:bert:mistral",
    "text-attention:distilbert:",
    "text-vector:roberta:gpt2",
    "image-attention::llama",
]
PROMPTS = [[BOS, 3, 4, 3, 4], [BOS, 4], [BOS, 3, 3], [BOS, 4, 4, 3]]


class Case:
    """A model with four inputs of different lengths, behind one interface."""

    def __init__(self, kind, vocab_size=12, seed=0):
        kind, mixer, window = [*kind.split("/"), "", ""][:3]
        self.reads_words = mixer != "code-only"
        self.kind, encoder, decoder = [*kind.split(":"), "", ""][:3]
        self.is_captioner = self.captions(kind)
        self.side = "right" if encoder and self.is_captioner else "left"
        native = {"encoder": stack(vocab_size), "decoder": stack(vocab_size)}
        native["decoder"] |= {"mixer": mixer or "attention", "window": int(window or 0)}
        native["encoder"]["mixer"] = mixer if mixer in RECURRENCES else "attention"
        if kind.startswith("image"):
            native["encoder"] = PixelEncoderConfig(image_size=16, hidden_sizes=[4, 8])
        families = {"encoder": encoder, "decoder": decoder}
        parts = native | {name: tiny_config(family, vocab_size) for name, family in families.items() if family}
        if self.is_captioner:
            model = CaptionerModel(CaptionerConfig(**parts, bridge=self.kind.split("-")[1], grid_size=2))
        elif self.kind == "vae":
            model = TextVAEForCausalLM(TextVAEConfig(**parts, latent_size=4))
        elif self.kind == "ngram":
            model = random_ngram(vocab_size, seed)
        elif decoder:
            model = PretrainedLanguageModel(PretrainedLMConfig(decoder=parts["decoder"]))
        else:
            model = DecoderForCausalLM(DecoderConfig(**parts["decoder"]))
        self.model = model if self.kind == "ngram" else randomised(model, seed)
        self.latents, self.pixels = 2 * torch.randn(4, 4), torch.randn(4, 3, 16, 16)

    @staticmethod
    def captions(kind):
        return "-" in kind.split("/")[0]

    def inputs(self, rows=range(4), side=None):
        rows = list(rows)
        if self.kind.startswith("image"):
            return {"pixel_values": self.pixels[rows]}
        return padded([PROMPTS[row] for row in rows], side or self.side) | (
            {"latents": self.latents[rows]} if self.kind == "vae" else {}
        )

    def generate(self, rows=range(4), side=None, **options):
        inputs = self.inputs(rows, side)
        output = self.model.generate(**inputs, **{"do_sample": False, "max_new_tokens": 8} | options)
        if options.get("return_dict_in_generate"):
            return output
        return [
            until_end(row) for row in output[:, 1 if self.is_captioner else inputs["input_ids"].shape[1] :].tolist()
        ]

    def logits(self, row, written):
        """For each token of `written`, from one plain pass."""
        inputs = self.inputs([row])
        if self.is_captioner:
            return self.model(**inputs, decoder_input_ids=torch.tensor([[BOS, *written[:-1]]])).logits[0]
        ids = torch.tensor([PROMPTS[row] + written[:-1]])
        return self.model(ids, attention_mask=torch.ones_like(ids), latents=inputs.get("latents")).logits[
            0, -len(written) :
        ]

    def log_prob(self, row, written):
        return -F.cross_entropy(self.logits(row, written), torch.tensor(written), reduction="sum").item()
