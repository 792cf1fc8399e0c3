"""Ablations and sweeps: variants of one config, trained with several seeds and compared item by item."""

from streasoner.workflows.ablation.runner import ablate

__all__ = ["ablate"]
