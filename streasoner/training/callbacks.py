"""A stage's progress bar, `log.jsonl` and `transcripts.jsonl`."""

import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from streasoner.runs.manifest import LOG_FILENAME

TRANSCRIPTS_FILENAME = "transcripts.jsonl"
# The trainer counts a whole step as one sample, so these figures are meaningless.
IGNORED_LOG_KEYS = {"epoch", "total_flos", "train_samples_per_second", "train_steps_per_second", "train_runtime"}
STATUS_LINE_INTERVAL = 30  # seconds between progress lines, where stderr is no terminal


def append_rows(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Append `rows` to a JSON Lines file."""
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _truncate_after_step(path: Path, step: int) -> list[bytes]:
    """Drop the rows that a killed run wrote after its last checkpoint, and any partial line. Return the rest."""
    if not path.exists():
        return []
    with path.open("rb+") as file:
        lines = [line for line in file if line.endswith(b"\n") and json.loads(line)["step"] <= step]
        file.truncate(sum(map(len, lines)))
    return lines


class JsonlLoggingCallback(TrainerCallback):
    """Appends each logged step to `log.jsonl` in `output_directory`. Add it on the main process only."""

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        _truncate_after_step(self.output_directory / TRANSCRIPTS_FILENAME, state.global_step)
        lines = _truncate_after_step(self.output_directory / LOG_FILENAME, state.global_step)
        previous_seconds = json.loads(lines[-1])["seconds"] if lines else 0
        self.start_time = time.monotonic() - previous_seconds

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: Any
    ) -> None:
        row = {"step": state.global_step, "seconds": round(time.monotonic() - self.start_time, 2)}
        row |= {key: value for key, value in logs.items() if key not in IGNORED_LOG_KEYS}
        append_rows(self.output_directory / LOG_FILENAME, [row])


class ProgressBarCallback(TrainerCallback):
    """Shows the progress of `stage` on stderr: a bar in a terminal, and periodic lines in a log file."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.progress = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            "{task.fields[status]}",
            console=Console(stderr=True),
            refresh_per_second=1,
            redirect_stdout=False,
        )

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.task_id = self.progress.add_task(self.stage, total=state.max_steps, completed=state.global_step, status="")
        self.last_line_time = time.monotonic()
        self.progress.start()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.progress.advance(self.task_id)

    def on_log(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, logs: dict[str, float], **_: Any
    ) -> None:
        status = ", ".join(f"{key} {logs[key]:.3f}" for key in ("reward", "loss") if key in logs)
        if not status:
            return
        self.progress.update(self.task_id, status=status)
        if not self.progress.console.is_terminal and time.monotonic() - self.last_line_time > STATUS_LINE_INTERVAL:
            self.last_line_time = time.monotonic()
            self.progress.console.print(f"{self.stage}: step {state.global_step}/{state.max_steps}, {status}")
