"""A latent with a meaning, as a Transformers model."""

import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, pipeline

import hf_textvae
from hf_textvae import InputError, TextVAECollator, encoder_tokenizer
from hf_textvae.modeling.meaning import MeaningSpace
from hf_textvae.modeling.posterior import Posterior
from hf_textvae.modeling.prior import MIN_GROUP_TEXTS, GroupPrior, MixturePrior
from hf_textvae.modeling.sentence_encoder import in_windows, sentence_vectors
from tests.helpers import texts

FRESH = texts(40, seed=4)


def plain_sum(encoder, ids):
    return encoder(torch.tensor([ids])).last_hidden_state[0].sum(0)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
@torch.no_grad()
def test_batches_on_packed_weights_give_what_the_stock_model_gives_each_text(family, tiny):
    encoder, tokenizer = AutoModel.from_pretrained(tiny(family)), encoder_tokenizer(tiny(family)).backend_tokenizer
    expected = F.normalize(torch.stack([plain_sum(encoder, tokenizer.encode(text).ids) for text in FRESH]))
    torch.testing.assert_close(sentence_vectors(encoder, in_windows(tokenizer, 90), FRESH), expected)


@torch.no_grad()
def test_a_text_longer_than_the_encoder_is_read_whole(tiny):
    encoder, tokenizer = AutoModel.from_pretrained(tiny("bert")), encoder_tokenizer(tiny("bert")).backend_tokenizer
    start, *ids, end = tokenizer.encode(text := " ".join(FRESH)).ids
    expected = sum(plain_sum(encoder, [start, *ids[first : first + 48], end]) for first in range(0, len(ids), 48))
    assert len(ids) > 200
    torch.testing.assert_close(
        sentence_vectors(encoder, in_windows(tokenizer, 50), [text])[0], F.normalize(expected, dim=0)
    )


def test_tokens_alone_give_the_latent_in_every_stock_interface(meaning_folder, meaning_vae, tmp_path):
    expected = meaning_vae.embed(FRESH)
    model, tokenizer = AutoModel.from_pretrained(meaning_folder), AutoTokenizer.from_pretrained(meaning_folder)
    model.save_pretrained(tmp_path)
    for one in (model, copy.deepcopy(model), AutoModel.from_pretrained(tmp_path)):
        for side in ("left", "right"):
            mean = one(**tokenizer(FRESH, padding=True, padding_side=side, return_tensors="pt"))[0]
            np.testing.assert_allclose(mean.detach(), expected, atol=2e-3)
    for size in (1, 8):
        found = pipeline("feature-extraction", model=str(meaning_folder))(FRESH, batch_size=size)
        np.testing.assert_allclose(np.concatenate(found), expected, atol=2e-3)
    written = pipeline("text-generation", model=str(meaning_folder))(["", "the soup"], do_sample=False)
    assert written[0][0]["generated_text"] and written[1][0]["generated_text"].startswith("the soup ")


def test_it_runs_in_half_precision(meaning_folder, meaning_vae):
    model = AutoModel.from_pretrained(meaning_folder, dtype=torch.bfloat16)
    halved = hf_textvae.TextVAE(model, meaning_vae.processor)
    assert (halved.embed(FRESH, "meaning") * meaning_vae.embed(FRESH, "meaning")).sum(1).min() > 0.95
    assert len(halved.sample(2)) == 2


def test_the_loss_counts_both_parts_in_eval_mode_and_embeddings_alone_are_refused(meaning_vae):
    model, batch = meaning_vae.model, TextVAECollator(meaning_vae.tokenizer)(FRESH)
    output = model(**batch)
    assert (output.kl > model.bottleneck.learnt(Posterior(output.mean, output.logvar)).kl() + 5).all()
    tokens = (batch["labels"][:, 1:] >= 0).sum()
    torch.testing.assert_close(output.loss, (output.kl + output.reconstruction_loss).sum() / tokens)
    with pytest.raises(InputError, match="reads the text itself"):
        model(inputs_embeds=model.get_input_embeddings()(batch["input_ids"]))


def test_the_stock_trainer_leaves_the_meaning_as_it_was(meaning_folder, meaning_vae, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(meaning_folder)
    settings = TrainingArguments(
        tmp_path, max_steps=3, learning_rate=0.01, report_to=[], use_cpu=True, save_strategy="no"
    )
    Trainer(model, settings, TextVAECollator(meaning_vae.tokenizer), FRESH).train()
    tuned = hf_textvae.TextVAE(model, meaning_vae.processor)
    np.testing.assert_allclose(tuned.embed(FRESH, "meaning"), meaning_vae.embed(FRESH, "meaning"), atol=1e-6)
    assert abs(tuned.embed(FRESH, "wording") - meaning_vae.embed(FRESH, "wording")).max() > 0.01


def test_the_components_are_the_principal_ones_at_unit_spread():
    vectors, space = torch.randn(5000, 6) * torch.tensor([0.5, 3, 0.1, 2, 0.2, 1]) + 7, MeaningSpace(6, 3)
    space.fit(vectors)
    assert space.axes.abs().argmax(0).tolist() == [1, 3, 5]
    torch.testing.assert_close(space(vectors).T.cov(), torch.eye(3), atol=0.02, rtol=0)


def test_few_texts_keep_the_encoders_own_geometry_and_leave_no_trace_in_the_axes():
    vectors, space = torch.randn(30, 50), MeaningSpace(50, 50)
    space.fit(vectors)
    torch.testing.assert_close(space.unit(space(vectors)), F.normalize(vectors - vectors.mean(0)))
    torch.testing.assert_close(space.axes, space.axes[0, 0] * torch.eye(50))


@pytest.mark.parametrize("count", [18, 60, 400])
def test_no_prior_holds_the_vector_of_a_single_text(count):
    means = torch.randn(count, 8)
    means[:3] += 30 * torch.eye(3, 8)  # each would be a group of its own
    posterior, groups, mixture = (
        Posterior(means, torch.zeros(count, 8)),
        GroupPrior(count // 2, 8, 8),
        MixturePrior(count // 2, 8),
    )
    groups.fit(posterior, torch.Generator().manual_seed(0), F.normalize)
    mixture.fit(posterior, torch.Generator().manual_seed(0))
    assert (groups.shares[groups.shares > 0] * count).round().min() >= MIN_GROUP_TEXTS
    assert min(torch.cdist(centres, means).min() for centres in (groups.centres, mixture.means)) > 0.3
