"""`generate` against the stock loop on the same model, and the translator against BART and CTranslate2."""

from functools import partial

import numpy as np
import sacrebleu
import torch

from hf_textvae.data.dataset import chunked
from hf_textvae.inference.decoding import to_texts
from hf_textvae.inference.features import prepare_images

from .peers import in_ctranslate2, trained_bart
from .timing import compare, print_header, same_share

# inputs, batch size, beams
SHAPES = {"5 beams, batches of 32": (256, 32, 5), "one input, 5 beams": (32, 1, 5), "one input, greedy": (32, 1, 1)}


def write(model, tokenizer, batches, **options):
    return [text for batch in batches for text in to_texts(tokenizer, model.generate(**batch, **options))]


def tokenized(tokenizer, sources, size):
    return [tokenizer(own, padding=True, padding_side="right", return_tensors="pt") for own in chunked(sources, size)]


def against_the_stock_loop(material, peak):
    print_header("`generate`, for each input")
    translator, captioner, vae = map(material.model, ("multi30k", "flickr8k", "yelp"))
    sources = material.pairs("test")[0]
    features = torch.tensor(prepare_images(captioner.model, captioner.processor, material.photographs(128)).array)
    latents = torch.from_numpy(vae.embed(material.reviews(256)))
    makers = {
        "Translator": (translator, lambda count, size: tokenized(translator.tokenizer, sources[:count], size)),
        "Captioner": (captioner, lambda count, size: [{"features": part} for part in features[:count].split(size)]),
        "VAE": (vae, lambda count, size: [{"latents": part} for part in latents[:count].split(size)]),
    }
    for shape, (count, size, beams) in SHAPES.items():
        for name, (own, batches) in makers.items():
            batches = batches(count, size)
            ours = partial(write, own.model, own.tokenizer, batches, num_beams=beams, do_sample=False)
            peers = {"stock loop": (partial(ours, stock_loop=True), same_share)}
            compare(f"{name}, {shape}", ours, peers, peak, each=len(batches) * size)


def against_other_translators(material, peak):
    print_header("Translation, for each input")
    translator = material.model("multi30k")
    tokenizer, bart = translator.tokenizer, trained_bart(translator, material)
    engine = in_ctranslate2(bart, tokenizer)
    sources, references = material.pairs("test")

    def by_engine(batches, beams, fewest, most):
        found = [
            result.hypotheses[0]
            for batch in batches
            for result in engine.translate_batch(
                batch, beam_size=beams, min_decoding_length=fewest, max_decoding_length=most
            )
        ]
        return [tokenizer.convert_tokens_to_string(tokens).strip() for tokens in found]

    def likeness(ours, theirs):
        def described(texts):
            bleu = sacrebleu.corpus_bleu(texts, [references[: len(texts)]], lowercase=True).score
            return f"{np.mean([len(row) for row in tokenizer(texts)['input_ids']]):.1f} tokens, BLEU {bleu:.0f}"

        return f"{described(ours)} against {described(theirs)}"

    shapes = {name: (*shape, 0, 60) for name, shape in SHAPES.items()}
    for shape, (count, size, beams, fewest, most) in (
        shapes | {"32 x 5, 16 tokens forced": (128, 32, 5, 16, 16)}
    ).items():
        batches = tokenized(tokenizer, sources[:count], size)
        pieces = list(chunked(map(tokenizer.convert_ids_to_tokens, tokenizer(sources[:count])["input_ids"]), size))
        # CTranslate2 stops once as many texts have ended as there are beams.
        options = {
            "num_beams": beams,
            "max_new_tokens": most,
            "min_new_tokens": fewest or None,
            "early_stopping": beams > 1,
        }
        by_bart = partial(write, bart, tokenizer, batches, **options)
        barts = by_bart()
        peers = {
            "BART": (by_bart, likeness),
            "CTranslate2": (
                partial(by_engine, pieces, beams, fewest, most),
                lambda _, theirs, barts=barts: f"{same_share(theirs, barts)} as BART",
            ),
        }
        ours = partial(write, translator.model, tokenizer, batches, **options)
        compare(shape[0].upper() + shape[1:], ours, peers, peak, each=count)
