"""Writes the HTML report of a run or of one evaluation."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bench.formats.json_rows import read_rows
from bench.scoring.aggregation import fit_length
from streasoner.evaluation.directory import find_evaluation_directory
from streasoner.evaluation.schemas import Example
from streasoner.reporting import formatting
from streasoner.reporting.drawing import GraphLayout, PlotRange, layout_graph
from streasoner.reporting.templating import load_templates
from streasoner.runs.manifest import LOG_FILENAME
from streasoner.runs.stages import STAGE_SPECS
from synth.common.files import write_generated_file

_PLOTTED_METRICS = (
    *("reward", "reward_with_graph", "reward_without_graph", "format_rate", "bonus_rate", "tied_groups"),
    *("reasoner_reward", "reliability", "violation_rate", "rounds", "gtc"),
    *("reply_tokens", "kl", "entropy", "loss", "grad_norm", "learning_rate"),
)


class _Curve(NamedTuple):
    name: str
    bounds: PlotRange
    path: str
    is_logarithmic: bool


class _StageLog(NamedTuple):
    curves: list[_Curve]
    last_values: dict[str, float]


class _SeriesPlot(NamedTuple):
    name: str
    bounds: PlotRange
    path: str
    future_paths: dict[str, str]  # by CSS class
    evidence: list[tuple[float, float]]  # left and right x coordinates
    segments: list[tuple[int, float, float]]  # round, left and right


class _ExampleFigure(NamedTuple):
    example: Example
    plots: list[_SeriesPlot]
    graph: GraphLayout | None


def write_report(folder: str | Path, out: str | Path) -> Path:
    """Write a self-contained HTML page with scores, controls, examples and, for a run, training curves.

    Args:
        folder: An evaluation directory, or a run directory that holds one.
        out: The file to write.

    Returns:
        The path of the page.

    Raises:
        InputError: If `folder` has no finished evaluation, or `out` exists and is not a report.
    """
    evaluation = find_evaluation_directory(folder)
    log_paths = {stage.title: Path(folder, stage.name, LOG_FILENAME) for stage in STAGE_SPECS}
    template = load_templates().get_template("report.html.j2")
    page = template.render(
        fmt=formatting,
        metrics=evaluation.read_metrics(),
        stages={title: _read_stage_log(path) for title, path in log_paths.items() if path.exists()},
        figures=[_build_example_figure(example) for example in evaluation.read_examples()],
    )
    write_generated_file(out, page)
    return Path(out)


def _read_stage_log(path: Path) -> _StageLog:
    values_by_step: dict[str, dict[float, float]] = defaultdict(dict)
    for _, row in read_rows(path):
        for name, value in row.items():
            if isinstance(value, int | float) and "step" in row:
                values_by_step[name][row["step"]] = value
    return _StageLog(
        curves=[_build_curve(name, values_by_step[name]) for name in _PLOTTED_METRICS if name in values_by_step],
        last_values={name: values[max(values)] for name, values in values_by_step.items()},
    )


def _build_curve(name: str, values_by_step: dict[float, float]) -> _Curve:
    steps, values = np.array(sorted(values_by_step.items()), float).T
    bounds = PlotRange.from_series(steps[0], steps[-1], values)
    # On a linear axis, the first steps of a loss would compress the rest of the curve.
    is_logarithmic = name in ("loss", "grad_norm") and 0 < 10 * bounds.low < bounds.high
    heights = np.log(values) if is_logarithmic else values
    return _Curve(
        name, bounds, PlotRange.from_series(steps[0], steps[-1], heights).build_path(steps, heights), is_logarithmic
    )


def _build_example_figure(example: Example) -> _ExampleFigure:
    graph = None if example.edges is None else layout_graph(len(example.names), example.edges)
    return _ExampleFigure(example, [_build_series_plot(example, node) for node in example.series], graph)


def _build_series_plot(example: Example, node: int) -> _SeriesPlot:
    values = np.array(example.series[node], float)
    step_count, horizon = len(values), len(example.future or ())
    futures: dict[str, ArrayLike] = {}
    if example.future and node == example.marked[0]:
        futures["truth"] = example.future
        if isinstance(example.answer, list):
            futures["forecast"] = fit_length(example.answer, horizon)
        if example.prediction_interval:
            futures["bound lower"], futures["bound upper"] = example.prediction_interval
    bounds = PlotRange.from_series(0, step_count + horizon - 1, values, *futures.values())
    future_steps = np.arange(step_count - 1, step_count + horizon)
    name = example.names[node]
    return _SeriesPlot(
        name=f"Node {node}" if name == str(node) else f"{node}: {name}",
        bounds=bounds,
        path=bounds.build_path(np.arange(step_count), values),
        future_paths={
            kind: bounds.build_path(future_steps, np.append(values[-1], future)) for kind, future in futures.items()
        },
        evidence=[
            (bounds.scale_x(span.start - 0.5), bounds.scale_x(span.stop - 0.5))
            for span in example.evidence
            if span.node == node
        ],
        segments=[
            (number, bounds.scale_x(span.start - 0.5), bounds.scale_x(span.stop - 0.5))
            for number, span in enumerate(example.segments, 1)
            if span.node == node
        ],
    )
