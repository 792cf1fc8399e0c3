"""Distills reasoning traces from a teacher model that reads the series as text."""

from pathlib import Path
from typing import Any

from bench.formats.stbench import split_stbench_prompt
from bench.generation.distillation import write_distilled_dataset
from bench.item import Item
from encoders.text import format_number_lists
from synth.llm_client import Endpoint


def teach(
    endpoint: Endpoint,
    data: str | Path,
    out: str | Path,
    *,
    samples: int = 4,
    limit: int | None = None,
    max_tokens: int = 4096,
) -> dict[str, Any]:
    """Copy a dataset, with a teacher's reasoning for the SFT questions that it answers correctly.

    Args:
        endpoint: The teacher.
        data: A generated dataset in Parquet format.
        out: A new or empty directory.
        samples: The maximum number of samples per question.
        limit: If set, only a random subset of this many questions is used.
        max_tokens: The token limit of each completion.

    Returns:
        The token usage, the counts of kept questions per task, and the reasons for rejection.

    Raises:
        InputError: If an argument is invalid, `out` is not empty, the endpoint is unusable, or no trace is kept.
    """
    summary = write_distilled_dataset(
        endpoint, data, out, _build_teacher_prompt, samples=samples, limit=limit, max_tokens=max_tokens
    )
    return summary.model_dump()


def _build_teacher_prompt(item: Item) -> str:
    """Return the ST-Bench prompt with the series as text, and without its output format instruction."""
    *labels, suffix = split_stbench_prompt(item)
    series = format_number_lists(item.observation.values)
    return "".join(label + values for label, values in zip(labels, series, strict=True)) + suffix
