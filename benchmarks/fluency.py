"""distilgpt2's loss, as a judge of fluency that the product never uses."""

from functools import cache

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from hf_textvae.modeling.kernels import packed_linears

JUDGE = "distilbert/distilgpt2"


@cache
def _judge():
    tokenizer = AutoTokenizer.from_pretrained(JUDGE)
    tokenizer.pad_token = tokenizer.eos_token
    return AutoModelForCausalLM.from_pretrained(JUDGE), tokenizer


@torch.no_grad()
def gpt2_loss(texts):
    """Nats a token, over all the texts. Each follows a start token."""
    (model, tokenizer), texts = _judge(), sorted(texts, key=len)
    nats = tokens = 0
    for start in range(0, len(texts), 32):
        batch = tokenizer(
            [tokenizer.bos_token + text for text in texts[start : start + 32]], padding=True, return_tensors="pt"
        )
        real = batch.attention_mask[:, 1:].bool()
        hidden = model.transformer(**batch).last_hidden_state[:, :-1][real]
        with packed_linears(len(hidden), hidden.device):
            logits = model.lm_head(hidden)
        nats += float(torch.nn.functional.cross_entropy(logits, batch.input_ids[:, 1:][real], reduction="sum"))
        tokens += len(logits)
    return nats / tokens
