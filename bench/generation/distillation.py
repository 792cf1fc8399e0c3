"""Distills reasoning traces from a teacher model by rejection sampling. The teacher never sees the answer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, FiniteFloat, conlist, create_model
from rich.console import Console
from rich.progress import track

from bench.formats.parquet import load_items, read_card, write_dataset
from bench.item import SPLITS, Item
from bench.scoring.metrics import compute_forecast_error, group_by
from bench.scoring.parsing import format_completion, get_forecast_target, is_well_formed, matches_short_answer
from synth.agents.prompts import format_schema_instruction
from synth.common.errors import InputError
from synth.common.files import create_directory_atomically
from synth.common.schema import Schema
from synth.llm_client import MAX_JSON_ATTEMPTS, Endpoint, InvalidResponseError, Usage

MIN_TRACE_WORDS = 3  # a weak teacher repeats its letter as the reasoning
_INSTRUCTION = (
    "\n\nReply as JSON. reasoning: work it out step by step, from the series and the graph alone. "
    "answer: the letter of the right option or, for a forecast, the list of values."
)


class RejectionSamplingResult(NamedTuple):
    """The accepted trace, which is empty if all samples were rejected, and the reason for each rejection."""

    trace: str
    rejections: list[str]


class TaskCounts(BaseModel):
    """The numbers of questions sent, kept, and kept on the first sample."""

    asked: int
    kept: int
    first_try: int


class DistillationSummary(BaseModel):
    """The `teacher` entry of a distilled dataset's card."""

    endpoint: str
    llm: str
    usage: Usage
    samples: int
    asked: int
    kept: int
    tasks: dict[str, TaskCounts]
    rejected_samples: dict[str, int]  # by reason


def write_distilled_dataset(
    endpoint: Endpoint,
    data: str | Path,
    out: str | Path,
    build_prompt: Callable[[Item], str],
    *,
    samples: int = 4,
    limit: int | None = None,
    max_tokens: int = 4096,
) -> DistillationSummary:
    """Copy a dataset, with an SFT split of the questions that the teacher answers correctly and its traces for them.

    `build_prompt` formats an item as text. The other arguments and the errors are those of `streasoner.teach`.
    """
    if min(samples, max_tokens) < 1 or (limit is not None and limit < 1):
        raise InputError(f"expected positive values; got {samples=}, {limit=}, {max_tokens=}")
    card = read_card(data)
    if card.get("format") == "stbench":
        raise InputError(f"{data}: distillation needs a dataset generated with format='parquet'")
    splits = {split: load_items(data, split) for split in SPLITS}
    if not len(splits["sft"]):
        raise InputError(f"{data}: the sft split is empty")
    indices = sorted(np.random.default_rng(0).permutation(len(splits["sft"]))[:limit].tolist())

    def distill_item(item: Item) -> tuple[str, RejectionSamplingResult]:
        return item.task, sample_teacher_trace(endpoint, item, build_prompt(item), samples, max_tokens)

    with create_directory_atomically(out) as directory:  # raises for a non-empty directory before any request
        jobs = endpoint.map(distill_item, (splits["sft"][index] for index in indices))
        results = list(track(jobs, "Sampling the teacher", len(indices), console=Console(stderr=True), transient=True))
        summary = _summarize_results(endpoint, samples, results)
        if not summary.kept:
            reasons = ", ".join(f"{reason} ({count})" for reason, count in summary.rejected_samples.items())
            raise InputError(f"{endpoint.model} gave no usable reasoning, so nothing was written: {reasons}")
        distilled_items = (
            replace(splits["sft"][index], trace=result.trace)
            for index, (_, result) in zip(indices, results, strict=True)
            if result.trace
        )
        write_dataset(directory, {**splits, "sft": distilled_items}, card | {"teacher": summary.model_dump()})
    return summary


def sample_teacher_trace(
    endpoint: Endpoint, item: Item, prompt: str, max_samples: int, max_tokens: int
) -> RejectionSamplingResult:
    """Sample the teacher on `prompt` until a completion is correct and has a usable trace, up to `max_samples`."""
    schema = _build_solution_schema(item)
    full_prompt = prompt + _INSTRUCTION + format_schema_instruction(schema)
    rejections: list[str] = []
    for sample_index in range(max_samples):
        try:
            seed = sample_index * MAX_JSON_ATTEMPTS
            solution = endpoint.complete_structured(full_prompt, schema, max_tokens=max_tokens, seed=seed).model_dump()
        except InvalidResponseError as error:
            return RejectionSamplingResult("", [*rejections, str(error)])
        trace = solution["reasoning"].strip()
        reason = _find_rejection_reason(item, solution["answer"], trace)
        if reason is None:
            return RejectionSamplingResult(trace, rejections)
        rejections.append(reason)
    return RejectionSamplingResult("", rejections)


def _build_solution_schema(item: Item) -> type[Schema]:
    """Put `reasoning` before `answer`, so that the answer is conditioned on it and not rationalized by it."""
    answer_type: Any = str
    if item.kind == "choice":
        answer_type = Literal[tuple(item.letters)]
    elif item.kind == "forecast":
        horizon = len(get_forecast_target(item))
        answer_type = conlist(FiniteFloat, min_length=horizon, max_length=horizon)
    return create_model("Solution", __base__=Schema, reasoning=str, answer=answer_type)


def _find_rejection_reason(item: Item, answer: str | list[float], trace: str) -> str | None:
    if isinstance(answer, list):
        error = compute_forecast_error(item, answer)
        if error > 0 and error >= compute_forecast_error(item, None):
            return "forecast no better than the last value"
    elif not matches_short_answer(answer, item.answer):
        return "wrong answer"
    if len(trace.split()) < MIN_TRACE_WORDS or not is_well_formed(format_completion(replace(item, trace=trace))):
        return "no usable reasoning"
    return None


def _summarize_results(
    endpoint: Endpoint, samples: int, results: Sequence[tuple[str, RejectionSamplingResult]]
) -> DistillationSummary:
    tasks = {
        task: TaskCounts(
            asked=len(group),
            kept=sum(bool(result.trace) for _, result in group),
            first_try=sum(not result.rejections for _, result in group),
        )
        for task, group in group_by(results, lambda entry: entry[0]).items()
    }
    return DistillationSummary(
        endpoint=endpoint.url,
        llm=endpoint.model,
        usage=endpoint.usage,
        samples=samples,
        asked=len(results),
        kept=sum(counts.kept for counts in tasks.values()),
        tasks=tasks,
        rejected_samples=dict(Counter(reason for _, result in results for reason in result.rejections).most_common()),
    )
