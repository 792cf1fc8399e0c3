"""Writes a model for use elsewhere: with its adapter merged, or as a plain backbone for a stock server."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from transformers import CONFIG_MAPPING, AutoModelForCausalLM

from streasoner.model import checkpoint, lora
from streasoner.model.backbone import get_family
from streasoner.model.reasoner import Reasoner, load_reasoner
from synth.common.errors import InputError
from synth.common.files import create_directory_atomically


def export(model: str | Path, out: str | Path, *, plain: bool = False) -> Path:
    """Write `model` to `out` as one set of float32 weights, with its LoRA adapter merged.

    Args:
        model: A model directory, a run directory or a hub id.
        out: The output directory, which must be new or empty.
        plain: Write a stock language model for vLLM, and in `out/embedder` the token embeddings and the encoder.

    Returns:
        The output directory.

    Raises:
        InputError: If `plain` is set for a model that has no encoder, or that has token shift.
    """
    with create_directory_atomically(Path(out)) as directory:
        reasoner = load_reasoner(model, device="cpu")
        if lora.has_adapter(reasoner.model):
            reasoner.model = reasoner.model.merge_and_unload()
        if not plain:
            reasoner.save_pretrained(directory)
        elif reasoner.token_shift:
            raise InputError(
                f"{model} has model.token_shift={reasoner.token_shift}, which a stock server cannot compute"
            )
        elif reasoner.input_mode == "encoder":
            _save_backbone_and_embedder(reasoner, directory)
        else:
            raise InputError(f"{model} reads in {reasoner.input_mode} mode, so it is a stock model without plain=True")
    return Path(out)


def _save_backbone_and_embedder(reasoner: Reasoner, directory: Path) -> None:
    full_model = reasoner.model
    fields = full_model.config.to_dict()
    for name in ("model_type", "streasoner", "ts"):
        fields.pop(name, None)
    stock_config = CONFIG_MAPPING[get_family(full_model.config)].from_dict(fields | {checkpoint.PLAIN_EXPORT_KEY: True})
    backbone = _build_with_shared_weights(stock_config, full_model)
    backbone.generation_config = deepcopy(full_model.generation_config)
    backbone.generation_config.suppress_tokens = None
    with checkpoint.suppress_transformers_logging():
        backbone.save_pretrained(directory)
    reasoner.tokenizer.save_pretrained(directory)

    # The same model with no layers holds just the token embeddings and the encoder.
    embedder_config = deepcopy(full_model.config)
    embedder_config.update({"num_hidden_layers": 0, "layer_types": [], "tie_word_embeddings": True})
    embedder = _build_with_shared_weights(embedder_config, full_model)
    embedder.generation_config = full_model.generation_config
    Reasoner(embedder, reasoner.tokenizer).save_pretrained(directory / checkpoint.EMBEDDER_SUBDIRECTORY)


def _build_with_shared_weights(config: Any, full_model: Any) -> Any:
    """A model of this config that shares, without a copy, the weights it has in common with `full_model`."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    weights = full_model.state_dict()
    model.load_state_dict({name: weights[name] for name in model.state_dict()}, assign=True)
    model.tie_weights()
    return model
