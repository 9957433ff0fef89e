"""An interpolated n-gram model behind the interface of the decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import Cache

from .conditioning import UNCONDITIONED, Conditioning
from .configuration import CLASSICS_FORMAT, DEFAULT_MAX_LENGTH, VersionedConfig
from .errors import refuse_arguments
from .layers import Trace, one_of
from .text_model import CausalLM

UNSEEN = -1  # in place of a node, or of a token that is padding
MIN_PROBABILITY = 1e-30  # of a start or padding token, so that every logit is finite


class NgramConfig(VersionedConfig):
    """The sizes of an n-gram model's tables."""

    model_type = "textvae_ngram"
    keys_to_ignore_at_inference = ["cache"]

    format_version: int = CLASSICS_FORMAT
    order: int = 5
    ngrams: int = 1  # of all lengths
    vocab_size: int = 1000
    max_position_embeddings: int = DEFAULT_MAX_LENGTH
    num_hidden_layers: int = 1  # for the cache, which holds the tokens
    tie_word_embeddings: bool = False
    bos_token_id: int = 0
    eos_token_id: int = 1
    pad_token_id: int = 2


class NgramTable(nn.Module):
    """A tree of n-grams. Node 0 is the empty one, and node i + 1 has `keys[i]` = its parent * vocabulary + its token.

    p(token | context) = share of the n-gram + backoff of the context * p(token | the context less its first token).
    """

    keys: Tensor

    def __init__(self, config: NgramConfig) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(config.ngrams, dtype=torch.int64))  # rising
        self.shares = nn.Parameter(torch.zeros(config.ngrams + 1), requires_grad=False)
        self.backoffs = nn.Parameter(torch.ones(config.ngrams + 1), requires_grad=False)
        self.unigram = nn.Parameter(torch.full((config.vocab_size,), 1 / config.vocab_size), requires_grad=False)

    def child(self, nodes: Tensor, tokens: Tensor) -> Tensor:
        wanted = nodes * len(self.unigram) + tokens
        places = torch.searchsorted(self.keys, wanted.contiguous()).clamp(max=len(self.keys) - 1)
        return torch.where((self.keys[places] == wanted) & (tokens >= 0), places + 1, UNSEEN)

    def _weights(self, contexts: Tensor) -> Tensor:
        """For the unigram and then each context, the product of the backoffs of all longer contexts."""
        backoffs = torch.where(contexts == UNSEEN, 1.0, self.backoffs[contexts].float())
        return F.pad(backoffs, (0, 1), value=1.0).flip(-1).cumprod(-1).flip(-1)

    def forward(self, contexts: Tensor) -> Tensor:
        """From the nodes of [..., order - 1] contexts, shortest first, to log-probabilities [..., vocabulary]."""
        size, flat = len(self.unigram), contexts.flatten(0, -2)
        weights = self._weights(flat)
        probabilities = weights[:, :1] * self.unigram
        # A node's children lie side by side; an unseen context has none.
        first, last = (torch.searchsorted(self.keys, (flat.flatten() + step) * size) for step in (0, 1))
        counts = last - first
        owners = torch.repeat_interleave(counts)
        places = torch.arange(owners.shape[0], device=flat.device) + (last - counts.cumsum(0))[owners]
        cells = owners // max(flat.shape[1], 1) * size + self.keys[places] % size
        probabilities.view(-1).index_add_(0, cells, weights[:, 1:].flatten()[owners] * self.shares[places + 1])
        return probabilities.clamp(min=MIN_PROBABILITY).log().view(*contexts.shape[:-1], size)

    def losses(self, contexts: Tensor, targets: Tensor) -> Tensor:
        """Nats for each target, without the rest of the vocabulary; zero where a target is negative."""
        nodes, weights = self.child(contexts, targets[..., None]), self._weights(contexts)
        seen = (weights[..., 1:] * self.shares[nodes] * (nodes != UNSEEN)).sum(-1)
        probabilities = seen + weights[..., 0] * self.unigram[targets.clamp(min=0)]
        return -probabilities.clamp(min=MIN_PROBABILITY).log() * (targets >= 0)


class NgramForCausalLM(CausalLM):
    """Its logits are log-probabilities."""

    config: NgramConfig
    _no_split_modules = ["NgramTable"]
    holds_training_text = True

    def __init__(self, config: NgramConfig) -> None:
        super().__init__(config)
        self.table = NgramTable(config)
        self.post_init()

    def get_decoder(self) -> "NgramForCausalLM":
        return self

    def get_output_embeddings(self) -> NgramTable:
        return self.table

    def describe_size(self) -> str:
        return f"It is a Kneser-Ney model of order {self.config.order} with {self.config.ngrams:,} n-grams"

    def token_losses(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return self.table.losses(hidden, targets)

    def hidden_states(
        self,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        *,
        inputs_embeds: Tensor | None = None,
        conditioning: Conditioning = UNCONDITIONED,
        trace: Trace | None = None,
    ) -> Tensor:
        """The nodes of the contexts that end at each position, [batch, length, order - 1]."""
        refuse_arguments(self, {"inputs_embeds": inputs_embeds, **(trace.arguments() if trace else {})})
        input_ids = one_of(input_ids, None)
        length = input_ids.shape[1]
        past = 0 if cache is None else int(cache.get_seq_length())
        tokens = input_ids.long()
        if attention_mask is not None:
            tokens = tokens.masked_fill(attention_mask[:, past : past + length] == 0, UNSEEN)
        if cache is not None:
            history = cache.update(tokens[:, None, :, None], tokens[:, None, :, None], 0)[0]
            tokens = history[:, 0, max(past - self.config.order, 0) : past + length, 0]
        contexts = tokens.new_empty(tokens.shape[0], length, self.config.order - 1)
        before = torch.zeros_like(tokens)
        for shorter in range(self.config.order - 1):
            nodes = self.table.child(before, tokens)
            contexts[:, :, shorter] = nodes[:, -length:]
            before = F.pad(nodes[:, :-1], (1, 0), value=UNSEEN)
        return contexts
