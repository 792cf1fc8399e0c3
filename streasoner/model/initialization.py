"""The architecture and initial weights of a language model built from scratch. Nothing here depends on a task."""

from typing import Any, NamedTuple

import torch
from transformers import Qwen3Config

from encoders.base import STEP_EMBEDDING_OFFSET
from streasoner.config.model import ModelSettings
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT, build_number_embeddings
from streasoner.model.token_shift import SLOT_SIZE, allocate_dimensions

EMBEDDING_SCALE = 0.4  # RMS of the slot that identifies a token
ROTARY_FRACTION = 0.375  # of a head's dimensions; the others match content at any distance
QK_NORM_GAIN = 2.0
MATCH_SCALE, VALUE_SCALE, OUTPUT_SCALE = 1.0, 0.6, 0.1
MAX_MATCHED_SIZE = 10  # leading dimensions of a token that a head compares: for a number, those of the short periods


class MatchingPattern(NamedTuple):
    """A head compares the tokens at `distances` before the query with those `offset` further back from the key."""

    distances: range
    offset: int


# Two heads that find the same token, then induction heads for phrases of one, two and five tokens.
_COMMON_PATTERNS = (
    MatchingPattern(range(1), 0),
    MatchingPattern(range(1, 2), -1),
    MatchingPattern(range(1), 1),
    MatchingPattern(range(2), 1),
)
_LONG_PATTERNS = (MatchingPattern(range(5), 1), MatchingPattern(range(4, 9), 1))  # they alternate between layers


def build_qwen3_config(settings: ModelSettings, tokenizer: Any) -> Qwen3Config:
    """Return the config of a Qwen3 with the shape that `settings` gives."""
    return Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=settings.width,
        intermediate_size=settings.mlp_width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        num_key_value_heads=settings.kv_heads,
        head_dim=settings.width // settings.heads,
        max_position_embeddings=settings.context,
        tie_word_embeddings=True,
        attention_bias=True,
        rope_parameters={"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": ROTARY_FRACTION},
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )


@torch.no_grad()
def initialize_backbone(backbone: Any) -> None:
    """Initialize the embeddings and, with token shift, start the attention heads as token-matching heads."""
    _initialize_embeddings(backbone)
    if backbone.config.streasoner["token_shift"] and backbone.config.head_dim == SLOT_SIZE:
        for index, layer in enumerate(backbone.layers):
            patterns = [*_COMMON_PATTERNS, _LONG_PATTERNS[index % 2], _LONG_PATTERNS[1 - index % 2]]
            _initialize_matching_heads(layer.self_attn, backbone.config, patterns)


def _initialize_embeddings(backbone: Any) -> None:
    """Concentrate each token's embedding in the first slot, and give number tokens their Fourier embeddings."""
    embeddings = backbone.embed_tokens.weight
    embeddings.normal_(std=EMBEDDING_SCALE / 8)
    embeddings[:, :SLOT_SIZE].normal_(std=EMBEDDING_SCALE)
    numbers = build_number_embeddings()[:, : embeddings.shape[1]]
    numbers *= EMBEDDING_SCALE * SLOT_SIZE**0.5 / numbers[0].norm()
    embeddings[:NUMBER_TOKEN_COUNT] = 0
    embeddings[:NUMBER_TOKEN_COUNT, : numbers.shape[1]] = numbers
    backbone.norm.weight.fill_(0.6)  # the output head is tied to these large embeddings


def _initialize_matching_heads(attention: Any, config: Any, patterns: list[MatchingPattern]) -> None:
    """Bias each head toward earlier occurrences of a recent token, or toward what followed them.

    A lookup needs a query, a key and a value projection that are useless until all three work, so from random weights
    it takes thousands of steps to form. Training changes all of these weights.
    """
    attention.q_norm.weight.fill_(QK_NORM_GAIN)
    attention.k_norm.weight.fill_(QK_NORM_GAIN)
    hidden_size, kv_head_count = config.hidden_size, config.num_key_value_heads
    identity = torch.eye(hidden_size)
    previous_dimensions = allocate_dimensions(config.streasoner["token_shift"], hidden_size)
    slots = [identity[dimensions] for dimensions in (range(SLOT_SIZE), *previous_dimensions)]  # by distance
    queries = attention.q_proj.weight.view(kv_head_count, -1, SLOT_SIZE, hidden_size)
    keys = attention.k_proj.weight.view(kv_head_count, SLOT_SIZE, hidden_size)
    values = attention.v_proj.weight.view(kv_head_count, SLOT_SIZE, hidden_size)
    outputs = attention.o_proj.weight.view(hidden_size, kv_head_count, -1, SLOT_SIZE)
    # Rotary embeddings rotate the first dimensions of each half of a head.
    half_size = SLOT_SIZE // 2
    unrotated = [index for index in range(SLOT_SIZE) if index % half_size >= ROTARY_FRACTION * half_size]
    for head, (distances, offset) in enumerate(patterns[:kv_head_count]):
        if max(distances) + max(offset, 0) >= len(slots):
            continue
        free_rows = unrotated
        for distance in distances:
            query_slot, key_slot = slots[distance], slots[distance + offset]
            size = min(MAX_MATCHED_SIZE, len(unrotated) // len(distances), len(query_slot), len(key_slot))
            rows, free_rows = free_rows[:size], free_rows[size:]
            queries[head, :, rows] += MATCH_SCALE * query_slot[:size]
            keys[head, rows] += MATCH_SCALE * key_slot[:size]
        # A head that attends to what followed copies that token. Any other would copy what it already has, so it
        # copies the slot that a patch uses for its step.
        source_offset = 0 if offset > 0 else STEP_EMBEDDING_OFFSET
        if source_offset + SLOT_SIZE <= hidden_size:
            values[head] += VALUE_SCALE * identity[source_offset : source_offset + SLOT_SIZE]
            outputs[:, head] += OUTPUT_SCALE * slots[0].T[:, None]
