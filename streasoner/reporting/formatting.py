"""Formats names and scores for the report and the terminal."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench.scoring.summaries import Accuracy, PairedComparison, Score, ScoreSummary
from streasoner.evaluation.schemas import EvaluationMetrics, Usage

_TASK_NAMES = {
    "T1": "Cause",
    "T2": "Entity",
    "T3": "Influence",
    "T4": "Forecast",
    "T5": "What if",
    "T6": "Structure",
    "long": "series",
    "salient": "regions",
}
_ACRONYMS = {"var": "VAR", "tfidf": "TF-IDF", "kl": "KL", "snr": "SNR"}
_SELECTION_METRIC_NAMES = {"share_read": "read", "shr": "SHR", "gtc": "GTC", "redundancy": "redundancy", "ser": "SER"}
_EXACT_BASELINES = ("chance", "persistence")  # persistence is 1 in relative MAE


class FormattedEstimate(NamedTuple):
    """A formatted value and its confidence interval, which may be empty."""

    value: str
    interval: str

    def __str__(self) -> str:
        return f"{self.value} ({self.interval.replace('%', '')})" if self.interval else self.value


class BaselineRow(NamedTuple):
    """A baseline's score, and the model's paired difference from it."""

    name: str
    score: FormattedEstimate
    difference: FormattedEstimate


def format_task_name(task: str) -> str:
    """Return a task's id with its name, such as `T1 Cause`."""
    return f"{task} {_TASK_NAMES.get(task, '')}".strip()


def format_label(key: str) -> str:
    """Return a snake_case key as words."""
    return _ACRONYMS.get(key, key.replace("_", " "))


def format_percent(fraction: float | None) -> str:
    """Return a fraction as a percentage."""
    return "n/a" if fraction is None else f"{100 * fraction:.1f}%"


def format_points(difference: float | None) -> str:
    """Return a difference of fractions in signed percentage points."""
    return "n/a" if difference is None else f"{100 * difference:+.1f}"


def format_number(value: float | None) -> str:
    """Return a number with three significant digits, or as an integer from 1,000."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def format_ratio(value: float | None) -> str:
    """Return a relative MAE with two decimals."""
    return f"{value:.2f}" if value is not None and abs(value) < 100 else format_number(value)


def format_estimate(
    value: float | None, interval: Sequence[float] | None, format_value: Callable[[float | None], str]
) -> FormattedEstimate:
    """Format a value and the bounds of its interval with `format_value`."""
    return FormattedEstimate(format_value(value), " to ".join(map(format_value, interval or ())))


def format_score(score: Score | Accuracy) -> FormattedEstimate:
    """Format the accuracy, or for forecasts the relative MAE."""
    if isinstance(score, Score) and score.is_forecast:
        return format_estimate(score.relative_mae, score.relative_mae_ci95, format_ratio)
    return format_estimate(score.accuracy, score.ci95, format_percent)


def format_change(comparison: PairedComparison) -> FormattedEstimate:
    """Format a paired difference in points of accuracy, or for forecasts in relative MAE."""
    if comparison.is_forecast:
        return format_estimate(comparison.relative_change, comparison.relative_change_ci95, _format_signed_ratio)
    return format_estimate(comparison.change, comparison.change_ci95, format_points)


def format_baselines(summary: ScoreSummary) -> list[BaselineRow]:
    """Format each baseline in the unit of `format_score`. A baseline that covers only some items says how many."""
    format_value = format_ratio if summary.is_forecast else format_percent
    format_difference = _format_signed_ratio if summary.is_forecast else format_points
    rows = []
    for name, value in (summary.relative_baselines if summary.is_forecast else summary.baselines).items():
        label, count = format_label(name), summary.baseline_counts.get(name, summary.n)
        if count < summary.n:
            label += f" ({count} of {summary.n} items)"
        interval = None if name in _EXACT_BASELINES else summary.baselines_ci95.get(name)
        difference = FormattedEstimate("", "")
        if lead := summary.lead_over_baselines.get(name):
            difference = format_estimate(lead.change, lead.ci95, format_difference)
        rows.append(BaselineRow(label, format_estimate(value, interval, format_value), difference))
    return rows


def format_secondary_metrics(summary: ScoreSummary) -> list[str]:
    """Format the metrics that apply beside the main score, one per line."""
    lines = []
    if summary.is_forecast:
        lines.append(f"MAE {format_estimate(summary.mae, summary.ci95, format_number)}")
    if summary.interval_coverage is not None:
        lines.append(f"80% intervals cover {format_percent(summary.interval_coverage)}")
    if summary.pairs:
        lines.append(f"counterfactual pairs {format_percent(summary.pairs.accuracy)} of {summary.pairs.n}")
    lines += [f"pass@{k} {format_score(estimate)}" for k, estimate in summary.pass_at_k.items()]
    if summary.majority_vote:
        lines.append(f"majority vote {format_score(summary.majority_vote)}")
    return lines


def format_selection_metrics(summary: ScoreSummary) -> str:
    """Format the segment selection metrics, or return an empty string for a model that selects no segments."""
    values = summary.model_extra or {}
    if "rounds" not in values:
        return ""
    parts = [f"{name} {format_percent(values[key])}" for key, name in _SELECTION_METRIC_NAMES.items() if key in values]
    return ", ".join([f"{values['rounds']:.1f} rounds", *parts])


def format_usage(usage: Usage) -> str:
    """Format the token counts and the cost, or return an empty string if they are unknown."""
    if not (tokens := usage.tokens_per_item):
        return ""
    text = f"An item takes {tokens.prompt:,.0f} prompt and {tokens.reply:,.0f} completion tokens"
    if cost := usage.cost:
        text += f" and costs {format_number(cost.per_item)}; the whole evaluation cost {format_number(cost.total)}"
    return text + "."


def format_warnings(metrics: EvaluationMetrics) -> list[str]:
    """Describe whatever makes the scores differ from what the settings asked for."""
    warnings = []
    if metrics.missing:
        warnings.append(f"{metrics.missing} items have no completion and count as unanswered.")
    if any(task.truncated for task in metrics.tasks.values()):
        warnings.append("Some completions were truncated at the token limit; a higher eval.max_new_tokens may help.")
    if metrics.dropped_parameters:
        warnings.append(f"The endpoint rejected {', '.join(metrics.dropped_parameters)} and used its default.")
    return warnings


def list_controls(metrics: EvaluationMetrics) -> list[str]:
    """Return the controls that were run on any task."""
    return sorted({name for task in metrics.tasks.values() for name in task.controls})


def _format_signed_ratio(value: float | None) -> str:
    return ("+" if value is not None and value >= 0 else "") + format_ratio(value)
