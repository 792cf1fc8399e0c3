"""Generates scenario files with the LLM agents."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from rich.console import Console
from rich.progress import track

from synth.agents.loops import JudgeFeedback, ScenarioGenerationResult, generate_scenario
from synth.agents.prompts import ScenarioSpec
from synth.common.errors import InputError
from synth.common.files import create_directory_atomically, read_json, write_json
from synth.common.yaml_io import format_yaml
from synth.llm_client import Endpoint, Usage

SUMMARY_FILENAME = "summary.json"
DOMAINS = (
    "road traffic",
    "rivers and reservoirs",
    "power distribution",
    "the spread of a disease",
    "air quality",
    "district heating",
    "computer networks",
    "supply chains",
    "public transport",
    "sewers and storm drains",
)
LAYOUTS = ("a chain", "a branching tree", "branches that merge", "a loop fed from outside", "an irregular mesh")
DEFAULT_NODE_COUNTS = (3, 5, 10)
DEFAULT_STEP_COUNTS = (96, 168, 240, 360)
NODE_COUNT_RANGE = (2, 50)
STEP_COUNT_RANGE = (48, 720)


class AttemptSummary(BaseModel):
    """One attempt at a scenario. `file` is None if it was rejected."""

    file: str | None
    brief: ScenarioSpec
    story: str
    objections: list[JudgeFeedback]


class GenerationSummary(BaseModel):
    """`summary.json`."""

    endpoint: str
    llm: str
    usage: Usage
    seed: int
    rounds: int
    accepted: int
    rejected: int
    scenarios: list[AttemptSummary]


def write_scenarios(
    endpoint: Endpoint,
    out: str | Path,
    count: int,
    *,
    domains: Sequence[str] | None = None,
    nodes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
    seed: int = 0,
    rounds: int = 3,
    max_tokens: int = 8192,
) -> dict[str, Any]:
    """Have the agents attempt `count` scenarios, and write a YAML file for each one that the judges accept.

    Args:
        endpoint: The model that plays every agent.
        out: A new or empty directory.
        count: The number of attempts.
        domains: Application domains in free text, used in turn.
        nodes: Node counts to sample from.
        steps: Series lengths to sample from.
        seed: Seed of the specifications and the requests.
        rounds: The maximum number of rounds of each judged loop.
        max_tokens: The token limit of each completion.

    Returns:
        The contents of `summary.json`.

    Raises:
        InputError: If an argument is out of range, `out` is not empty, or the endpoint is unusable.
    """
    node_counts, step_counts = nodes or DEFAULT_NODE_COUNTS, steps or DEFAULT_STEP_COUNTS
    if min(count, rounds, max_tokens) < 1 or seed < 0:
        raise InputError(f"expected positive {count=}, {rounds=} and {max_tokens=}, and non-negative {seed=}")
    for name, sizes, (low, high) in (
        ("nodes", node_counts, NODE_COUNT_RANGE),
        ("steps", step_counts, STEP_COUNT_RANGE),
    ):
        if not all(low <= size <= high for size in sizes):
            raise InputError(f"`{name}` must be from {low} to {high}; got {list(sizes)}")

    specs = (_sample_spec(seed, index, domains or DOMAINS, node_counts, step_counts) for index in range(count))
    with create_directory_atomically(out) as directory:
        results = endpoint.map(lambda spec: generate_scenario(endpoint, spec, rounds, max_tokens), specs)
        progress = track(results, "Writing scenarios", count, console=Console(stderr=True), transient=True)
        attempts = [
            _save_result(result, directory / f"scenario-{index:05}.yaml") for index, result in enumerate(progress)
        ]
        accepted_count = sum(attempt.file is not None for attempt in attempts)
        summary = GenerationSummary(
            endpoint=endpoint.url,
            llm=endpoint.model,
            usage=endpoint.usage,
            seed=seed,
            rounds=rounds,
            accepted=accepted_count,
            rejected=count - accepted_count,
            scenarios=attempts,
        )
        write_json(directory / SUMMARY_FILENAME, summary)
    return read_json(Path(out, SUMMARY_FILENAME))


def _sample_spec(
    seed: int, index: int, domains: Sequence[str], node_counts: Sequence[int], step_counts: Sequence[int]
) -> ScenarioSpec:
    rng = np.random.default_rng([seed, index])
    return ScenarioSpec(
        domain=domains[index % len(domains)],
        layout=str(rng.choice(LAYOUTS)),
        nodes=int(rng.choice(node_counts)),
        steps=int(rng.choice(step_counts)),
        seed=int(rng.integers(2**63)),
    )


def _save_result(result: ScenarioGenerationResult, path: Path) -> AttemptSummary:
    if result.scenario:
        fields = result.scenario.model_dump(mode="json", exclude_defaults=True)
        # A story numbers its nodes in causal order, which would leak the answers to questions about causes.
        np.random.default_rng(result.spec.seed).shuffle(fields["nodes"])
        path.write_text(format_yaml({"format_version": 1, **fields}), encoding="utf-8")
    filename = path.name if result.scenario else None
    return AttemptSummary(file=filename, brief=result.spec, story=result.story, objections=result.rejections)
