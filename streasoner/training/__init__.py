"""The training stages."""

from streasoner.training.stage import train_stage

__all__ = ["train_stage"]
