"""How fluently a VAE continues prompts, by distilgpt2, and its variety. Usage: prompts.py MODEL TEXTS.txt"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline, set_seed

import hf_textvae  # noqa: F401

JUDGE = "distilbert/distilgpt2"
COUNT = 200


@torch.no_grad()
def loss_per_token(judge, tokenizer, texts):
    tokens = tokenizer([tokenizer.bos_token + text for text in texts], padding=True, return_tensors="pt")
    labels = tokens["input_ids"].masked_fill(tokens["attention_mask"] == 0, -100)
    return judge(**tokens, labels=labels).loss.item()


def main(model, path):
    set_seed(0)
    sentences = Path(path).read_text("utf-8").splitlines()[:COUNT]
    write = pipeline("text-generation", model=model, batch_size=50)
    prompts = [" ".join(sentence.split()[:3]) for sentence in sentences]
    continued = [results[0]["generated_text"] for results in write(prompts, do_sample=False)]
    unprompted = [results[0]["generated_text"] for results in write([""] * COUNT)]
    judge, tokenizer = AutoModelForCausalLM.from_pretrained(JUDGE), AutoTokenizer.from_pretrained(JUDGE)
    tokenizer.pad_token = tokenizer.eos_token
    for name, texts in (("real", sentences), ("continued", continued), ("from empty prompts", unprompted)):
        loss = loss_per_token(judge, tokenizer, texts)
        print(f"{name}: {loss:.2f} nats a token, {len(set(texts)) / COUNT:.1%} distinct; {texts[:4]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
