"""Converts a prompt to the embeddings that a vLLM server receives."""

import base64
from io import BytesIO
from pathlib import Path

import torch
from pydantic import JsonValue
from torch import Tensor

from streasoner.model import Prompt, Reasoner, load_reasoner
from streasoner.model.backbone import merge_series
from streasoner.model.checkpoint import EMBEDDER_SUBDIRECTORY
from synth.common.errors import InputError

# Without these, the server would take its defaults from the backbone's generation config.
NEUTRAL_SAMPLING: dict[str, JsonValue] = {"top_p": 1.0, "top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}


def load_embedder(export: str | Path) -> Reasoner:
    """Load the tokenizer, token embeddings and encoder of a plain export, on the CPU.

    Raises:
        InputError: If `export` is not the directory of a plain export.
    """
    if not Path(export, EMBEDDER_SUBDIRECTORY).is_dir():
        raise InputError(f"{export}: not a plain export; write one with `streasoner export --plain`")
    return load_reasoner(Path(export, EMBEDDER_SUBDIRECTORY), device="cpu")


@torch.no_grad()
def compute_prompt_embeddings(embedder: Reasoner, prompt: Prompt) -> Tensor:
    """Return the input embeddings of `prompt`, with its series encoded, as [tokens, width]."""
    input_ids = torch.tensor(prompt.ids, device=embedder.model.device)
    return merge_series(embedder.backbone, input_ids, embedder.collate([prompt.prefix]).get("series"))


def serialize_embeddings(embeddings: Tensor) -> str:
    """Return `embeddings` in the format of vLLM's `prompt_embeds` field."""
    file = BytesIO()
    torch.save(embeddings.cpu(), file)
    return base64.b64encode(file.getvalue()).decode()


def build_embeddings_request(
    embedder: Reasoner, prompt: Prompt, dtype: torch.dtype | None = None
) -> dict[str, JsonValue]:
    """Build the fields of a `/v1/completions` request that make the server sample as `inference.sample` does.

    Args:
        embedder: A model, or the result of `load_embedder`.
        prompt: A result of `embedder.encode`.
        dtype: Of the embeddings that are sent; by default that of `embedder`.
    """
    embeddings = compute_prompt_embeddings(embedder, prompt)
    return {
        "prompt_embeds": serialize_embeddings(embeddings.to(dtype or embeddings.dtype)),
        "logit_bias": {str(token): -100 for token in embedder.banned_ids},
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        **NEUTRAL_SAMPLING,
    }
