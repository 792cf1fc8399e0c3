"""Generates a dataset in parallel and writes it to a directory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from rich.console import Console
from rich.progress import track

from bench.config import BlendedNetwork, DataSettings, SuiteSource
from bench.formats.card import DatasetCard, DatasetFormat, ItemCounts, write_card
from bench.formats.parquet import read_card, write_tables
from bench.generation import long_series
from bench.generation.batch import NetworkPaths, ScenarioBatch
from bench.generation.excerpts import ExcerptSource
from bench.generation.hard_questions import CHOICE_COUNTS
from bench.generation.questions import QUESTIONS, CandidateCounts
from bench.generation.real import describe_real_inputs, resample_network
from bench.item import Item
from bench.tasks.alignment import ALIGN_TEMPLATES
from bench.tasks.registry import get_registered_tasks
from synth.common.errors import InputError
from synth.common.files import create_directory_atomically
from synth.common.observation import Observation
from synth.generators.domain import Domain, load_domain
from synth.scenario import Scenario
lazy from bench.formats.stbench import CATEGORIES, write_stbench

Format = DatasetFormat
NetworkReader = Callable[[str, str | None], Observation]  # from the paths of the series and the graph
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 32, 256  # scenarios in one job for a worker
TARGET_BATCH_COUNT = 256
MIN_PARALLEL_VALUES = 200_000  # nodes × steps over all scenarios; below this, starting workers costs more than it saves


def sample_items(
    split: str,
    scenarios: int,
    seed: int = 0,
    settings: DataSettings | None = None,
    read_network: NetworkReader | None = None,
) -> list[Item]:
    """Generate the items of a split's first scenarios in memory.

    Args:
        split: The name of the split.
        scenarios: The number of scenarios.
        seed: The dataset's seed.
        settings: By default, the `basic` suite.
        read_network: Reads the measured networks that `settings` blends in, if any.
    """
    settings = settings or DataSettings.parse({"suite": "basic", "align_pairs": 20}, "settings")
    networks = _load_networks(settings, read_network)
    batch = ScenarioBatch(settings, load_domains(settings), seed, split, range(scenarios), networks=networks)
    return [item for items in batch.generate_items()[0] for item in items]


def generate_dataset(
    output_directory: Path,
    settings: DataSettings,
    seed: int,
    format: Format = "parquet",
    workers: int | None = None,
    scenarios: Sequence[Scenario] = (),
    read_network: NetworkReader | None = None,
) -> dict[str, Any]:
    """Generate a dataset and write it atomically.

    Args:
        output_directory: A new or empty directory.
        settings: What to generate.
        seed: The dataset's seed.
        format: The file layout.
        workers: The number of processes, which does not affect the result. By default, one per core if that is faster.
        scenarios: If not empty, these are divided between the splits in place of sampled scenarios.
        read_network: Reads the measured networks that `settings` blends in, if any.

    Returns:
        The dataset's card.

    Raises:
        InputError: If the settings name an unknown question type or domain, or `output_directory` is not empty.
    """
    _check_question_types(settings)
    networks = _load_networks(settings, read_network)
    batches = _plan_batches(settings, seed, scenarios, networks)
    scenario_count = sum(len(batch.indices) for batch in batches)
    if workers is None:
        value_count = scenario_count * np.mean(settings.suite.nodes) * np.mean(settings.suite.steps)
        workers = min(cpu_count(), len(batches)) if value_count > MIN_PARALLEL_VALUES else 1
    candidate_counts: CandidateCounts = Counter()

    def run_batches[T](job: Callable[[ScenarioBatch], tuple[T, CandidateCounts]]) -> Iterator[tuple[str, T]]:
        results = Parallel(workers, return_as="generator", batch_size=1)(delayed(job)(batch) for batch in batches)
        progress = track(
            results, f"Generating {scenario_count:,} scenarios", len(batches), console=Console(stderr=True)
        )
        for (result, counts), batch in zip(progress, batches, strict=True):
            candidate_counts.update(counts)
            yield batch.split, result

    with create_directory_atomically(output_directory) as directory:
        if format == "parquet":
            item_counts = write_tables(directory, run_batches(ScenarioBatch.generate_tables))
        else:
            splits = [batch.split for batch in batches]
            item_counts = _write_stbench(directory, splits, run_batches(ScenarioBatch.generate_items))
        card = DatasetCard(
            format=format,
            seed=seed,
            settings=settings.model_dump(mode="json"),
            worlds=compute_fingerprint(settings, scenarios, read_network),
            scenarios=settings.split_sizes(scenario_count),
            dropped_as_not_visible={
                task: round(candidate_counts[task, "dropped"] / count, 4)
                for (task, status), count in sorted(candidate_counts.items())
                if status == "proposed"
            },
            items=item_counts,
        )
        if tasks := get_registered_tasks():
            card.registered_tasks = [task.describe() for task in tasks]
        if networks:
            card.blended_networks = [series_path for series_path, _ in networks]
        write_card(directory, card)
    return read_card(output_directory)


def compute_fingerprint(
    settings: DataSettings, scenarios: Sequence[Scenario] = (), read_network: NetworkReader | None = None
) -> str:
    """Return a digest of the inputs outside `settings`: domains, scenarios, networks and registered tasks."""
    uses_dynamics = any(
        isinstance(source, SuiteSource) and source.suite.difficulty for source in settings.list_sources()
    )
    unused_fields = set() if uses_dynamics else {"dynamics"}
    parts = [domain.model_dump_json(exclude=unused_fields) for domain in load_domains(settings).values()]
    parts += [scenario.model_dump_json() for scenario in scenarios]
    for network in _load_networks(settings, read_network).values():
        parts.append(describe_real_inputs(network.observation, settings.real, 0)["series"])
    parts += [str(task.describe()) for task in get_registered_tasks()]
    return sha256("".join(parts).encode()).hexdigest()[:16]


def load_domains(settings: DataSettings) -> dict[str, Domain]:
    """Load the domains of every suite in `settings`, by the name or path that the suites use."""
    suites = [source.suite for source in settings.list_sources() if isinstance(source, SuiteSource)]
    names = dict.fromkeys(name for suite in suites for name in suite.domains)
    return {name: load_domain(name) for name in names}


def _load_networks(settings: DataSettings, read_network: NetworkReader | None) -> dict[NetworkPaths, ExcerptSource]:
    networks: dict[NetworkPaths, ExcerptSource] = {}
    for source in settings.list_sources():
        if isinstance(source, BlendedNetwork) and (paths := (source.series, source.graph)) not in networks:
            if read_network is None:
                raise InputError(f"data.blend names the measured network '{source.series}', but read_network is None")
            networks[paths] = resample_network(read_network(*paths), settings.real)
    return networks


def _check_question_types(settings: DataSettings) -> None:
    registered_names = [task.template.name for task in get_registered_tasks()]
    counted_types = [name for source in settings.list_sources() for name in source.train_questions]
    for key, names, known in (
        ("train_questions", counted_types, [*QUESTIONS, *CHOICE_COUNTS, *long_series.QUESTIONS, *registered_names]),
        ("align_forms", settings.align_forms or (), ALIGN_TEMPLATES),
    ):
        for name in names:
            if name not in known:
                raise InputError(f"data.{key}: unknown question type '{name}'; choose from {', '.join(known)}")


def _plan_batches(
    settings: DataSettings, seed: int, scenarios: Sequence[Scenario], networks: dict[NetworkPaths, ExcerptSource]
) -> list[ScenarioBatch]:
    domains = load_domains(settings)
    distinct = list(dict.fromkeys(scenarios))  # otherwise a copy of a training scenario could be in the test split
    shuffled = (distinct[index] for index in np.random.default_rng(seed).permutation(len(distinct)))
    sizes = settings.split_sizes(len(distinct))
    batch_size = min(max(sum(sizes.values()) // TARGET_BATCH_COUNT, MIN_BATCH_SIZE), MAX_BATCH_SIZE)
    batches = []
    for split, size in sizes.items():
        for start in range(0, size, batch_size):
            indices = range(start, min(start + batch_size, size))
            given = tuple(islice(shuffled, len(indices)))
            batches.append(ScenarioBatch(settings, domains, seed, split, indices, given, networks))
    return batches


def _write_stbench(
    directory: Path, splits: Iterable[str], results: Iterator[tuple[str, list[list[Item]]]]
) -> ItemCounts:
    """Write the tasks that ST-Bench has, and return the number of items of each task in each split."""
    counts: dict[str, Counter[str]] = {split: Counter() for split in splits}
    groups = groupby(results, lambda result: result[0])

    def iterate_next_split() -> Iterator[Item]:
        split, group = next(groups)
        for _, items_by_scenario in group:
            for item in (item for items in items_by_scenario for item in items):
                if item.task == "align" or item.task in CATEGORIES:
                    counts[split][item.task] += 1
                    yield item

    write_stbench({split: iterate_next_split() for split in counts}, directory)
    return {split: dict(sorted(tasks.items())) for split, tasks in counts.items()}
