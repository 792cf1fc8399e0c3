"""Audits a dataset for shortcuts."""

from typing import Any

from pydantic import BaseModel

from bench.scoring.summaries import Accuracy
from streasoner.evaluation.plan import DataSource, get_data_name, load_split_items
from streasoner.evaluation.schemas import Document
from synth.common.errors import InputError
lazy from bench.scoring.audit import audit_items


class TaskAudit(BaseModel):
    """The accuracy of each text-only heuristic on one task or question type."""

    n: int
    chance: float
    guessers: dict[str, Accuracy]
    shortcuts: list[str]  # the heuristics that are significantly above chance
    graph_only: Accuracy | None = None  # of a classifier that also sees the graph; never counted as a shortcut
    forms: dict[str, TaskAudit] = {}


class Audit(Document):
    """The result of `audit`."""

    data: str
    split: str
    tasks: dict[str, TaskAudit]


def audit(data: DataSource, split: str = "test", seed: int = 0) -> dict[str, Any]:
    """Score heuristics that see only the text of each question and its options.

    Args:
        data: A dataset, as for `evaluate`.
        split: The split to audit.
        seed: Seed of the cross-validation and the bootstrap.

    Returns:
        An `Audit` as plain data.

    Raises:
        InputError: If the split has no multiple-choice items.
    """
    items = [item for item in load_split_items(data, split) if item.kind == "choice"]
    if not items:
        raise InputError(f"{get_data_name(data)}: no multiple-choice items in the {split} split")
    return Audit(data=get_data_name(data), split=split, tasks=audit_items(items, seed)).to_dict()
