"""The pairs that both sides train on, and the one loss that both are judged by."""

import json
from pathlib import Path

import torch

NAME = "google/flan-t5-small"
MAX_TOKENS = 512
JUDGED = 400


def read_rows(folder, split):
    """A document, and its summaries."""
    rows = map(json.loads, Path(folder, f"{split}.jsonl").read_text("utf-8").splitlines())
    return [(row["document"], row.get("summaries") or [row["summary"]]) for row in rows]


def read_pairs(folder, split):
    return [(document, summaries[0]) for document, summaries in read_rows(folder, split)]


@torch.no_grad()
def validation_loss(model, tokenizer, folder):
    """Nats a token."""
    pairs = sorted(read_pairs(folder, "validation")[:JUDGED], key=lambda pair: len(pair[0]))
    nats = tokens = 0
    for start in range(0, len(pairs), 8):
        sources, texts = map(list, zip(*pairs[start : start + 8], strict=True))
        batch = tokenizer(sources, text_target=texts, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        count = int((batch["labels"] != -100).sum())
        nats, tokens = nats + count * float(model.eval()(**batch).loss), tokens + count
    return nats / tokens
