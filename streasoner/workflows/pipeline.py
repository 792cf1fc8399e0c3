"""Runs the steps of a run directory in order: data, training stages, evaluation. Finished steps are skipped."""

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from bench.item import Item
from streasoner.config.loading import DEFAULT_PRESET, Config, get_section_name, resolve_config
from streasoner.runs.distributed import DistributedContext
from streasoner.runs.fingerprints import compute_data_fingerprint
from streasoner.runs.manifest import (
    Extensions,
    StepManifest,
    is_finished_step,
    read_manifest,
    resolve_model_path,
    write_manifest,
)
from streasoner.runs.stages import READ_EVERYTHING, DataSource, get_method_stages, get_stage_spec, select_split_items
from streasoner.workflows.data import generate
from streasoner.workflows.stage_step import StageStep, describe_dataset_tasks
from synth.common.errors import DivergenceError, InputError
from synth.common.files import require_replaceable_file
lazy from streasoner.reporting import write_report
lazy from streasoner.training import train_stage
lazy from streasoner.training.dry_run import StageEstimate, estimate_stages
lazy from streasoner.training.reward_functions import load_reward_function
lazy from streasoner.workflows.evaluation import evaluate

REPORT_FILENAME = "report.html"


def run(
    config: Config | str | Path = DEFAULT_PRESET,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    model: str | Path | None = None,
) -> dict[str, Any]:
    """Generate data, train every stage, evaluate, and write `report.html`. A second call continues the run.

    Args:
        config: A `Config`, a preset's name or a YAML file.
        out: The run directory. By default `runs/<config name>`.
        data: A dataset's path or hub id. By default it is generated in the run directory.
        model: The starting model's path or hub id. By default, the one that `config.model` describes.

    Returns:
        The metrics, as `evaluate` returns them.

    Raises:
        InputError: If an input is invalid, the directory is in use, or one of its steps was made from other inputs.
    """
    if not isinstance(data, str | Path | None):
        raise InputError(f"`data` must be a path or a hub id, because `run` needs a test split; got {type(data)}")
    pipeline = Pipeline(resolve_config(config), resolve_run_directory(config, out), data)
    with pipeline.context.lock_directory(pipeline.directory):
        require_replaceable_file(pipeline.directory / REPORT_FILENAME)
        trained_model = pipeline.train_stages(pipeline.select_stages(None, model), model)
        if pipeline.config.method == "artist":
            pipeline.train_stages([READ_EVERYTHING], model)
        return pipeline.evaluate_model(trained_model)


def train(
    stage: str,
    config: Config | str | Path = DEFAULT_PRESET,
    out: str | Path | None = None,
    *,
    data: DataSource | None = None,
    model: str | Path | None = None,
) -> Path:
    """Train one stage, after the earlier steps that are missing. A second call resumes from the last checkpoint.

    Args:
        stage: `align`, `sft`, `sgrpo`, `artist-sft` or `artist-rl`.
        config: A `Config`, a preset's name or a YAML file.
        out: The run directory. By default `runs/<config name>`.
        data: A dataset's path or hub id, or a list of items. Align trains on the items of task `align` and every
            other stage on the rest; an earlier stage with no items is skipped. By default the data is generated.
        model: The starting model's path or hub id. If given, no earlier stage is trained.

    Returns:
        The directory of the trained model.

    Raises:
        InputError: If an input is invalid, the directory is in use, or one of its steps was made from other inputs.
    """
    pipeline = Pipeline(resolve_config(config), resolve_run_directory(config, out), data)
    stages = pipeline.select_stages(stage, model)
    if stage not in stages:
        raise InputError(f"{get_section_name(stage)}.steps is 0, so there is nothing to train")
    with pipeline.context.lock_directory(pipeline.directory):
        pipeline.train_stages(stages, model)
    return pipeline.directory / stage


def plan(
    config: Config | str | Path = DEFAULT_PRESET,
    out: str | Path | None = None,
    *,
    data: DataSource | None = None,
    model: str | Path | None = None,
    stage: str | None = None,
) -> list[StageEstimate]:
    """Check the config and the data, and estimate what training needs. No weights are read.

    The arguments are those of `train`. Without `stage`, every stage of `config.method` is estimated.

    Returns:
        For each stage, a dict of its steps, tokens, device memory, host memory and disk space.

    Raises:
        InputError: For inputs that training would reject.
    """
    pipeline = Pipeline(resolve_config(config), resolve_run_directory(config, out), data)
    stages = pipeline.select_stages(stage, model)
    pipeline.check_reward(stages)
    return estimate_stages(pipeline.config, pipeline.data, resolve_model_path(model) if model else None, stages)


def resolve_run_directory(config: Config | str | Path, out: str | Path | None) -> Path:
    """Return `out`, or by default `runs/<config name>`.

    Raises:
        InputError: If `out` is None and `config` has no name.
    """
    if out is not None:
        return Path(out)
    if isinstance(config, Config):
        raise InputError("`out` is required when `config` is a Config instance; got out=None")
    return Path("runs", Path(config).stem)


@dataclass
class Pipeline:
    """The steps of one run directory. Under a launcher every process runs it, and rank 0 writes the manifests."""

    config: Config
    directory: Path
    given_data: DataSource | None
    context: DistributedContext = field(default_factory=DistributedContext)

    def __post_init__(self) -> None:
        data = self.given_data
        if not isinstance(data, str | Path | None) and not (
            isinstance(data, Sequence) and all(isinstance(item, Item) for item in data)
        ):
            raise InputError(f"`data` must be a path, a hub id or a list of Item; got {data!r:.80}")

    @cached_property
    def data(self) -> DataSource:
        """The given data, or else the run's own dataset, which is generated on first use."""
        if self.given_data is not None:
            return self.given_data
        return self.context.run_on_main_process(self._generate_data)

    @cached_property
    def data_fingerprint(self) -> str:
        """The hash of the data's content."""
        return self.context.run_on_main_process(partial(compute_data_fingerprint, self.data, self.config.data.columns))

    def select_stages(self, last_stage: str | None, model: str | Path | None) -> list[str]:
        """Return the stages that have steps, up to `last_stage`. With a `model`, that stage is the only one."""
        if last_stage is None:
            stages = get_method_stages(self.config.method)
        else:
            stages = get_method_stages(get_stage_spec(last_stage).method)
            earlier_stages = () if model else stages[: stages.index(last_stage)]
            stages = (*filter(self._has_items, earlier_stages), last_stage)
        return [stage for stage in stages if self.config.stage(stage).steps != 0]

    def check_reward(self, stages: Sequence[str]) -> None:
        """Import a custom reward that `stages` will need, so that a mistake in it stops the run before any work."""
        if "sgrpo" in stages and self.config.sgrpo.reward and not is_finished_step(self.directory / "sgrpo"):
            load_reward_function(self.config.sgrpo)

    def train_stages(self, stages: Sequence[str], model: str | Path | None) -> str | Path | None:
        """Train each of `stages` that has steps from the one before it, and return the last model."""
        self.check_reward(stages)
        model = resolve_model_path(model) if model else None
        for stage in stages:
            if self.config.stage(stage).steps != 0:
                self._train_stage(stage, model)
                model = self.directory / stage
        return model or self.config.model.backbone

    def evaluate_model(self, model: str | Path | None) -> dict[str, Any]:
        """Evaluate `model` in `eval/`, write the run's report, and return the metrics."""
        if model is None:
            raise InputError("every stage has 0 steps and model.backbone is None, so there is no model to evaluate")
        directory, config = self.directory / "eval", self.config
        metrics = evaluate(self.data, directory, model=model, settings=config.eval, columns=config.data.columns)
        inputs: dict[str, JsonValue] = {"eval": config.eval.model_dump(mode="json"), "data": self.data_fingerprint}
        self.context.run_on_main_process(lambda: self._write_finished_manifest(directory, inputs, self.data, model))
        self.context.run_on_main_process(lambda: write_report(self.directory, self.directory / REPORT_FILENAME))
        return metrics

    def _has_items(self, stage: str) -> bool:
        if isinstance(self.given_data, str | Path | None):
            return True
        return bool(select_split_items(self.given_data, get_stage_spec(stage).split))

    def _generate_data(self) -> Path:
        directory = self.directory / "data"
        generate(directory, self.config)
        if read_manifest(directory) is None:
            self._write_finished_manifest(directory, {"data": self.config.data.model_dump(mode="json")}, directory)
        return directory

    def _train_stage(self, stage: str, model: str | Path | None) -> None:
        step = StageStep(self.directory / stage, stage, self.config, self.data, self.data_fingerprint, model)
        manifest = self.context.run_on_main_process(step.open_manifest)
        if manifest.finished:
            self._print_status(f"{stage}: already done")
            return
        start_time = time.monotonic()
        try:
            train_stage(stage, step.resolve_config(manifest), self.data, model, step.directory)
        except DivergenceError:
            manifest.diverged = True
            self.context.run_on_main_process(lambda: write_manifest(step.directory, manifest))
            raise
        manifest.finished = True
        self.context.run_on_main_process(lambda: write_manifest(step.directory, manifest))
        self._print_status(f"{stage}: done in {time.monotonic() - start_time:.0f} s")

    def _write_finished_manifest(
        self, directory: Path, inputs: dict[str, JsonValue], data: DataSource, parent: str | Path | None = None
    ) -> None:
        manifest = StepManifest(
            finished=True,
            seed=self.config.seed,
            parent=str(parent) if parent else None,
            inputs=inputs,
            extensions=Extensions(tasks=describe_dataset_tasks(data)),
            config=self.config.model_dump(mode="json"),
        )
        write_manifest(directory, manifest)

    def _print_status(self, message: str) -> None:
        if self.context.rank == 0:
            print(message, file=sys.stderr)
