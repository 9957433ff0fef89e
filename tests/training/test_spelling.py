import torch
from safetensors.torch import load_file
from torch.nn import functional as F

import hf_textvae
from hf_textvae.training.defaults import DataSize
from hf_textvae.training.spelling import DAMPING, PIECES_PER_TOKEN, SpellingAdam, shared_pieces
from tests.helpers import TINY, texts
from tests.training.choosing import hyperparameters

TOKENS = ["zq", "walked", "walking", "talked", "a", "talking", "walk", "x"]


def test_only_pieces_that_tokens_have_in_common_are_kept():
    pieces = dict(zip(TOKENS, map(set, shared_pieces(TOKENS)), strict=True))
    assert not pieces["zq"] and not pieces["a"]
    assert len(pieces["walked"] & pieces["talked"]) > len(pieces["walked"] & pieces["talking"]) > 0
    assert shared_pieces(["ab", "cabd"]) == [[], []], "the ends of a token are part of its pieces"


def test_the_steps_equal_those_of_a_table_built_from_pieces():
    torch.manual_seed(0)
    pieces, start = shared_pieces(TOKENS), torch.randn(len(TOKENS), 6, dtype=torch.float64)
    shares = torch.zeros(len(TOKENS), 1 + max(map(max, filter(None, pieces))), dtype=torch.float64)
    for row, own in zip(shares, pieces, strict=True):
        row[own] = max(len(own), 1) ** -DAMPING
    table, own_rows = start.clone().requires_grad_(), start.clone().requires_grad_()
    vectors = torch.zeros(shares.shape[1], 6, dtype=torch.float64, requires_grad=True)
    folded = [torch.optim.Adam([table], 0.05), SpellingAdam(table, pieces, 0.1, (0.9, 0.99))]
    plain = [torch.optim.Adam([own_rows], 0.05), torch.optim.Adam([vectors], 0.1, (0.9, 0.99))]
    for _ in range(5):
        hidden, targets = torch.randn(9, 6, dtype=torch.float64), torch.randint(len(TOKENS), (9,))
        table.grad = own_rows.grad = vectors.grad = None
        for weight in (table, own_rows + shares @ vectors):
            F.cross_entropy(hidden @ weight.T, targets).backward()
        for optimizer in folded + plain:
            optimizer.step()
    torch.testing.assert_close(table, own_rows + shares @ vectors)
    assert (table - own_rows).abs().max() > 0.1


def test_long_tokens_and_endless_variety_are_bounded():
    assert shared_pieces(["ab" * 17, "ab" * 17 + "c"]) == [[], []]
    line = "".join(map(chr, range(0x4E00, 0x4E00 + 600)))
    pieces = shared_pieces([line[start : start + 30] for start in range(0, 570, 10)])
    assert len(set().union(*pieces)) == PIECES_PER_TOKEN * len(pieces)


def test_a_table_with_no_shared_piece_is_left_alone():
    table = torch.ones(2, 4, requires_grad=True)
    table.grad = torch.ones(2, 4)
    SpellingAdam(table, shared_pieces(["a", "b"]), 0.1, (0.9, 0.99)).step()
    assert (table == 1).all()


def test_spelling_changes_the_weights_and_adds_none(tmp_path):
    options = {"task": "lm", "steps": 3, "tokenizer": "words", "hidden_size": TINY["hidden_size"]}
    hf_textvae.train(texts(60), tmp_path / "with", **options)
    hf_textvae.train(texts(60), tmp_path / "without", spelling_learning_rate=0, **options)
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("with", "without"))
    assert first.keys() == second.keys()
    assert not torch.equal(first["embed_tokens.weight"], second["embed_tokens.weight"])


def test_spelling_is_a_default_for_the_likelihood():
    def rate(task, tokenizer, **options):
        data = DataSize(40_000, 10**6, 10**6, 80)
        return hyperparameters(data, {"task": task, "tokenizer": tokenizer} | options).spelling_learning_rate

    assert rate("lm", "bpe") == rate("lm", "words") == rate("vae", "words", rate=6) > 0
    assert rate("lm", "words", learning_rate=1e-4) < 1e-3, "a gentle continuation stays gentle"
    assert rate("vae", "words") == rate("caption", "words") == rate("lm", "characters") == 0
