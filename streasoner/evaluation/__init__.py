"""Scores a model, an endpoint or a file of completions, compares evaluations, and audits datasets for shortcuts."""

from streasoner.evaluation.auditing import audit
from streasoner.evaluation.comparison import compare

__all__ = ["audit", "compare"]
