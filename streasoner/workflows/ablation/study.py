"""Prepares the data of an ablation, and trains and evaluates one variant and seed at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.formats.card import CARD_FILENAME
from bench.formats.json_rows import read_rows
from bench.formats.parquet import load_items, read_card, write_dataset
from bench.item import SPLITS
from streasoner.config.evaluation import EvalSettings
from streasoner.config.loading import Config, get_section_name
from streasoner.evaluation.ablation_table import RELIANCE_CONTROL, VariantRuns
from streasoner.evaluation.directory import EvaluationDirectory
from streasoner.evaluation.plan import load_split_items, plan_requests
from streasoner.runs.manifest import LOG_FILENAME
from streasoner.runs.stages import ARTIST_STAGES, STAGES
from streasoner.workflows.ablation.variants import ConfigChanges, Variant, apply_changes, get_directory_name
from streasoner.workflows.data import generate
from streasoner.workflows.evaluation import evaluate
from streasoner.workflows.pipeline import train
from synth.common.errors import InputError

CALIBRATION_STEPS = 30  # at most; the second half of them measures the time per step of an equal-time row
_REPEATED_STAGE_SEED_OFFSET = 2**16  # a second SFT stage must not repeat the batch order of the first


class TrainingTime(NamedTuple):
    """The step count and duration of a finished stage."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class Study:
    """The directories and jobs of one ablation. It is picklable, and its jobs are idempotent.

    Attributes:
        config: The base config.
        directory: The output directory.
        variants: The rows, in topological order.
        test_sets: The datasets on which every scored row is evaluated.
    """

    config: Config
    directory: Path
    variants: dict[str, Variant]
    test_sets: Sequence[str | Path]

    def prepare_data(self) -> None:
        """Generate every training set, and check the test sets before any training.

        Raises:
            InputError: If a test set has no multiple-choice item with a graph, or the RL split has no traces.
        """
        generate(self.directory / "data", self.config)
        for test_set in self.test_sets:
            items = load_split_items(test_set, self.config.eval.split, self.config.data.columns)
            requests = plan_requests(items, self.config.eval, [RELIANCE_CONTROL])
            if not any(request.control == RELIANCE_CONTROL and request.prompt_item.options for request in requests):
                raise InputError(
                    f"{test_set}: variants are compared on multiple-choice items with a graph; it has none"
                )
        for name, variant in self.variants.items():
            if variant.sft_source != "sft":
                self._write_rl_split_as_sft(name)
            elif self._get_data_directory(name) != self.directory / "data":
                generate(self._get_data_directory(name), self._get_config(name))

    def train_variant(self, name: str, seed: int) -> None:
        """Train the stage of row `name`. The rows that it depends on must have been trained."""
        variant, directory = self.variants[name], self._get_run_directory(name, seed)
        if variant.stage is None:
            return
        if variant.equal_time_to is None:
            self._train_stage(name, seed, directory, {})
        else:
            self._train_stage(name, seed, directory, {"steps": self._compute_equal_time_steps(name, seed)})

    def evaluate_variant(self, name: str, seed: int, test_index: int) -> None:
        """Evaluate the model of row `name` on `test_sets[test_index]`."""
        config = self._get_config(name)
        controls = dict.fromkeys([RELIANCE_CONTROL, *(config.eval.controls or ())])
        # The table shows no baselines, and they would be the same for every row.
        changes = {"controls": tuple(controls), "baselines": False, "chronos": None, "selection_baselines": False}
        evaluate(
            self.test_sets[test_index],
            self._get_evaluation_directory(name, seed, test_index),
            model=self._get_model_directory(name, seed),
            settings=EvalSettings(**config.eval.model_dump() | changes),
            columns=config.data.columns,
        )

    def collect_runs(self, seed_count: int, test_index: int) -> dict[str, VariantRuns]:
        """Return the evaluations and training times of every scored row on one test set."""
        runs = {}
        for name, variant in self.variants.items():
            if not variant.is_scored:
                continue
            seeds = range(seed_count)
            steps, seconds = np.mean([read_training_time(self._get_model_directory(name, s)) for s in seeds], axis=0)
            evaluations = [EvaluationDirectory(self._get_evaluation_directory(name, s, test_index)) for s in seeds]
            runs[name] = VariantRuns(evaluations, seconds, steps, variant.references)
        return runs

    def _get_config(self, name: str) -> Config:
        return apply_changes(self.config, self.variants[name].changes, name)

    def _get_run_directory(self, name: str, seed: int) -> Path:
        return self.directory / f"seed-{seed}" / get_directory_name(name)

    def _get_model_directory(self, name: str, seed: int) -> Path:
        variant = self.variants[name]
        if variant.stage is None:
            return self._get_model_directory(str(variant.start), seed)
        return self._get_run_directory(name, seed) / variant.stage

    def _get_evaluation_directory(self, name: str, seed: int, test_index: int) -> Path:
        return self._get_run_directory(name, seed) / (f"eval-{test_index + 1}" if test_index else "eval")

    def _get_data_directory(self, name: str) -> Path:
        variant = self.variants[name]
        if variant.sft_source != "sft":
            return self.directory / f"data-{variant.sft_source}"
        if variant.changes.keys() & {"data", "seed"}:
            # All stages of a swept value share the dataset, which is named after the first of them.
            first_name = next(other for other, row in self.variants.items() if row.changes == variant.changes)
            return self.directory / f"data-{get_directory_name(first_name)}"
        return self.directory / "data"

    def _write_rl_split_as_sft(self, name: str) -> None:
        """Write a copy of the dataset whose SFT split holds the RL items, with only answers or with traces."""
        destination, source = self._get_data_directory(name), self.directory / "data"
        if (destination / CARD_FILENAME).exists():
            return
        if self.variants[name].sft_source == "rl-answers":
            items = [replace(item, trace="") for item in load_items(source, "rl")]
        else:
            config = apply_changes(self.config, {"data": {"splits": {"rl": {"traces": True}}}}, name)
            if not any(item.trace for item in load_items(source, "rl")):
                source = self.directory / "data-with-rl-traces"
                generate(source, config)
            items = [item for item in load_items(source, "rl") if item.trace or item.kind == "forecast"]
        if not items:
            raise InputError(f"{name}: the rl split has no items to train on")
        splits = {split: load_items(source, split) for split in SPLITS}
        write_dataset(destination, splits | {"sft": items}, read_card(source) | {"sft_source": destination.name})

    def _compute_equal_time_steps(self, name: str, seed: int) -> int:
        """Time a short run on the row's own data, whose steps may be slower or faster than those of the SFT split."""
        variant = self.variants[name]
        budget = read_training_time(self._get_model_directory(str(variant.equal_time_to), seed))
        step_count = max(2, min(CALIBRATION_STEPS, budget.steps))
        changes = {"steps": step_count, "log_every": 1, "validation_items": 0}
        model_directory = self._train_stage(name, seed, self._get_run_directory(name, seed) / "calibration", changes)
        elapsed = {row["step"]: row["seconds"] for _, row in read_rows(model_directory / LOG_FILENAME) if "loss" in row}
        warmup_steps = step_count // 2
        seconds_per_step = max(elapsed[step_count] - elapsed[warmup_steps], 0.01) / (step_count - warmup_steps)
        return max(1, round(budget.seconds / seconds_per_step))

    def _train_stage(self, name: str, seed: int, directory: Path, stage_changes: ConfigChanges) -> Path:
        variant, config = self.variants[name], self._get_config(name)
        stage = str(variant.stage)
        pipeline_stages = STAGES if stage in STAGES else ARTIST_STAGES
        changes: ConfigChanges = {get_section_name(other): {"steps": 0} for other in pipeline_stages}
        # Parallelism comes from running several jobs. One process per stage also keeps their durations comparable.
        changes[get_section_name(stage)] = {"cpu_processes": 1, **stage_changes}
        changes["seed"] = config.seed + seed + (_REPEATED_STAGE_SEED_OFFSET if variant.equal_time_to else 0)
        start = variant.start and self._get_model_directory(variant.start, seed)
        data_directory = self._get_data_directory(name)
        return train(stage, apply_changes(config, changes, name), directory, data=data_directory, model=start)


def read_training_time(model_directory: Path) -> TrainingTime:
    """Read the step count and duration of a finished stage from its log."""
    final_row = [row for _, row in read_rows(model_directory / LOG_FILENAME) if "train_loss" in row][-1]
    return TrainingTime(final_row["step"], final_row["seconds"])
