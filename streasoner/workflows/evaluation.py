"""Evaluates a model and writes its report."""

from pathlib import Path
from typing import Any

from bench.config import Columns
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.backends import ModelSource
from streasoner.evaluation.plan import DataSource
from streasoner.evaluation.runner import EvaluationRunner
from streasoner.reporting import write_report
from streasoner.runs.distributed import DistributedContext
from synth.common.files import require_replaceable_file
lazy from synth.llm_client import Endpoint

REPORT_FILENAME = "report.html"


def evaluate(
    data: DataSource,
    out: str | Path,
    *,
    model: ModelSource | None = None,
    predictions: str | Path | None = None,
    endpoint: Endpoint | None = None,
    settings: EvalSettings | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Score a model, an endpoint or a file of completions, and write the metrics and a report.

    With none of `model`, `predictions` and `endpoint`, the bundled model is scored.

    Args:
        data: A generated dataset, ST-Bench data, an external multiple-choice file, or a sequence of items.
        out: The output directory. A second call with the same directory generates only the missing completions.
        model: A model directory, a run directory, a hub id, or a loaded `Reasoner`.
        predictions: A file of `{idx, response}` objects to score.
        endpoint: An OpenAI-compatible server. With `model`, it is a vLLM server that serves that plain export.
        settings: The evaluation settings; by default `EvalSettings()`.
        columns: The keys of an external multiple-choice file.

    Returns:
        The contents of `metrics.json`.

    Raises:
        InputError: If an input is invalid, or `out` is locked or holds another evaluation or the user's own files.
    """
    context, report_path = DistributedContext(), Path(out, REPORT_FILENAME)
    with context.lock_directory(out):
        require_replaceable_file(report_path)
        runner = EvaluationRunner(
            data,
            out,
            model=model,
            predictions=predictions,
            endpoint=endpoint,
            settings=settings or EvalSettings(),
            columns=columns,
        )
        runner.run(context)
        context.run_on_main_process(lambda: write_report(out, report_path))
        return runner.directory.read_metrics().to_dict()
