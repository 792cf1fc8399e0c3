"""The inference engine behind rollouts, evaluation and question answering."""

from streasoner.inference.engine import Completion, sample

__all__ = ["Completion", "sample"]
