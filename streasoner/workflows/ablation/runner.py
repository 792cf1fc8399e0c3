"""Runs the jobs of an ablation in parallel processes and writes its table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from streasoner.config.loading import DEFAULT_PRESET, Config, get_section_name, resolve_config
from streasoner.evaluation.ablation_table import AblationTable, compute_variant_results
from streasoner.workflows.ablation.study import Study
from streasoner.workflows.ablation.variants import apply_changes, select_variants
from synth.common.errors import InputError
from synth.common.files import lock_directory, read_json_model, write_json

TABLE_FILENAME = "ablation.json"


class _Job(NamedTuple):
    """Jobs sort with training first, because other jobs depend on it."""

    is_evaluation: bool
    variant: str
    seed: int
    test_index: int = 0


def ablate(
    config: Config | str | Path = DEFAULT_PRESET,
    out: str | Path = "runs/ablation",
    *,
    test_data: str | Path | Sequence[str | Path] | None = None,
    only: Sequence[str] = (),
    sweep: Mapping[str, Sequence[object]] | None = None,
    seeds: int = 3,
    jobs: int = 1,
) -> dict[str, Any]:
    """Train and evaluate variants of a config, and compare them on the same items.

    Args:
        config: The base config: a preset's name, a YAML file or a `Config`.
        out: The output directory. A second call with the same directory runs only the missing jobs.
        test_data: One or more test sets; by default the generated dataset.
        only: Names of ablation rows. The rows that they depend on are included. By default all, or none with `sweep`.
        sweep: Values to try for config keys, such as `{"sgrpo.alpha": [0, 0.1, 0.5]}`. Each key is varied alone, and
            each value is compared with the first.
        seeds: The number of training seeds. A seed sets the initial weights, the batch order and the rollouts.
        jobs: The number of processes that train or evaluate at the same time.

    Returns:
        The contents of `ablation.json`.

    Raises:
        InputError: If an argument is invalid, a selected stage has 0 steps, or `out` is locked or holds other results.
    """
    config, directory = resolve_config(config), Path(out)
    if seeds < 1 or jobs < 1:
        raise InputError(f"`seeds` and `jobs` must be at least 1; got {seeds=}, {jobs=}")
    variants = select_variants(config, only, sweep or {})
    for name, variant in variants.items():
        if variant.stage and apply_changes(config, variant.changes, name).stage(variant.stage).steps == 0:
            section = get_section_name(variant.stage)
            raise InputError(
                f"{section}.steps is 0, but row {name} trains that stage; set it, or select rows in `only`"
            )
    test_sets = [test_data] if isinstance(test_data, str | Path) else list(test_data or [directory / "data"])

    with lock_directory(directory):
        if (directory / TABLE_FILENAME).exists():
            read_json_model(directory / TABLE_FILENAME, AblationTable)  # raises for a file that `ablate` did not write
        study = Study(config, directory, variants, test_sets)
        study.prepare_data()
        _run_job_graph(study, _build_job_graph(study, seeds), jobs)
        results = [compute_variant_results(study.collect_runs(seeds, index)) for index in range(len(test_sets))]
        table = AblationTable(
            seeds=seeds,
            test_data=str(test_sets[0]),
            variants=results[0],
            other_test_sets=dict(zip(map(str, test_sets[1:]), results[1:], strict=True)),
        ).to_dict()
        write_json(directory / TABLE_FILENAME, table)
    return table


def _build_job_graph(study: Study, seed_count: int) -> TopologicalSorter[_Job]:
    graph: TopologicalSorter[_Job] = TopologicalSorter()
    for seed in range(seed_count):
        for name, variant in study.variants.items():
            training_job = _Job(False, name, seed)
            dependencies = filter(None, (variant.start, variant.equal_time_to))
            graph.add(training_job, *(_Job(False, dependency, seed) for dependency in dependencies))
            if variant.is_scored:
                for test_index in range(len(study.test_sets)):
                    graph.add(_Job(True, name, seed, test_index), training_job)
    return graph


def _run_job_graph(study: Study, graph: TopologicalSorter[_Job], process_count: int) -> None:
    graph.prepare()
    executor = ProcessPoolExecutor(process_count, env={"OMP_NUM_THREADS": str(max(1, cpu_count() // process_count))})
    ready: list[_Job] = []
    running: dict[Future[None], _Job] = {}
    try:
        while graph.is_active():
            ready = sorted([*ready, *graph.get_ready()])
            while ready and len(running) < process_count:
                job = ready.pop(0)
                running[executor.submit(_run_job, study, job)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                future.result()
                graph.done(running.pop(future))
    finally:
        executor.shutdown(kill_workers=True)


def _run_job(study: Study, job: _Job) -> None:
    if job.is_evaluation:
        study.evaluate_variant(job.variant, job.seed, job.test_index)
    else:
        study.train_variant(job.variant, job.seed)
