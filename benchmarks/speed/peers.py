"""Stock models of the same shape as ours."""

import tempfile

import torch
from transformers import BartConfig, BartForConditionalGeneration, BertConfig, BertModel

from hf_textvae.data.batching import plan_epoch
from hf_textvae.data.dataset import Examples, TokenRows
from hf_textvae.modeling.losses import IGNORED
from hf_textvae.training.losses import head_loss
from hf_textvae.training.optimizers import Muon, learning_rate_share

PEER_EPOCHS = 3


def bart_like(config, dropout=0.0):
    encoder, decoder = config.encoder, config.decoder
    return BartForConditionalGeneration(
        BartConfig(
            vocab_size=decoder.vocab_size,
            d_model=decoder.hidden_size,
            encoder_layers=encoder.num_hidden_layers,
            decoder_layers=decoder.num_hidden_layers,
            encoder_attention_heads=encoder.num_attention_heads,
            decoder_attention_heads=decoder.num_attention_heads,
            encoder_ffn_dim=encoder.intermediate_size,
            decoder_ffn_dim=decoder.intermediate_size,
            activation_function="relu",
            max_position_embeddings=256,
            dropout=dropout,
            bos_token_id=decoder.bos_token_id,
            eos_token_id=decoder.eos_token_id,
            pad_token_id=decoder.pad_token_id,
            decoder_start_token_id=decoder.bos_token_id,
            forced_eos_token_id=None,
        )
    )


def trained_bart(translator, material):
    """BART cannot take our weights, so it is trained on the same pairs until it writes texts of a natural length."""
    folder, tokenizer = material.runs / "multi30k-bart", translator.tokenizer
    if not (folder / "config.json").exists():
        torch.manual_seed(0)
        model = bart_like(translator.model.config).train()
        sources, texts = material.pairs("train")
        _fit(model, Examples(TokenRows.encode(texts, tokenizer), TokenRows.encode(sources, tokenizer)))
        model.save_pretrained(folder)
    return BartForConditionalGeneration.from_pretrained(folder)


def _fit(model, examples):
    inner = {name: weight for name, weight in model.named_parameters() if ".layers." in name and weight.ndim == 2}
    rest = [weight for name, weight in model.named_parameters() if name not in inner]
    optimizers = {Muon(inner.values(), 0, 0.1): 0.01, torch.optim.AdamW(rest, fused=True): 0.005}
    steps = [groups[0] for epoch in range(PEER_EPOCHS) for groups in plan_epoch(examples, 1200, 1, 0, epoch)]
    for step, rows in enumerate(steps):
        batch = examples.batch(rows, "cpu")
        source, real = batch.source["input_ids"], batch.targets != IGNORED
        hidden = model.model(source, source != examples.texts.pad_id, batch.input_ids, use_cache=False)[0]
        (head_loss(model.lm_head, hidden[real], batch.targets[real], 0.1)[0] / real.sum()).backward()
        for optimizer, peak in optimizers.items():
            optimizer.param_groups[0]["lr"] = peak * learning_rate_share(step, step / len(steps), 100)
            optimizer.step()
        model.zero_grad()


def in_ctranslate2(bart, tokenizer, precision="float32"):
    """The same weights."""
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        bart.config.normalize_before = False  # the converter still asks for it
        bart.save_pretrained(folder)
        type(tokenizer).from_pretrained(tokenizer.name_or_path, unk_token=tokenizer.pad_token).save_pretrained(folder)
        ctranslate2.converters.TransformersConverter(folder).convert(f"{folder}/converted")
        return ctranslate2.Translator(
            f"{folder}/converted", compute_type=precision, intra_threads=torch.get_num_threads()
        )


def save_bert_like(vae, folder):
    """With random weights: the time of an embedding does not depend on them."""
    shape = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    config = BertConfig(**{name: getattr(vae.model.config.encoder, name) for name in shape}, hidden_act="relu")
    BertModel(config).save_pretrained(folder)
    type(vae.tokenizer).from_pretrained(vae.tokenizer.name_or_path, padding_side="right").save_pretrained(folder)
