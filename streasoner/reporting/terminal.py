"""Prints results as tables on stdout."""

from collections.abc import Iterator, Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.scoring.summaries import PairedComparison, Score
from streasoner.evaluation.ablation_table import AblationTable, SeedDifference, VariantResult
from streasoner.evaluation.auditing import Audit, TaskAudit
from streasoner.evaluation.comparison import Comparison
from streasoner.evaluation.schemas import EvaluationMetrics
from streasoner.reporting.formatting import (
    format_baselines,
    format_change,
    format_estimate,
    format_label,
    format_percent,
    format_points,
    format_ratio,
    format_score,
    format_secondary_metrics,
    format_selection_metrics,
    format_task_name,
    format_usage,
    format_warnings,
    list_controls,
)

_NON_TERMINAL_WIDTH = 160
_MAX_PARSE_RATE_DIFFERENCE = 0.02
_COUNT_HEADERS = ("Items", "Parsed", "Truncated")


def print_scores(result: Mapping[str, object]) -> None:
    """Print the result of `evaluate`: scores, baselines and controls."""
    metrics = EvaluationMetrics.model_validate(result)
    table = _create_table("Task and baselines", *_COUNT_HEADERS, "Score (95% interval)", "Model minus baseline")
    no_counts = [""] * len(_COUNT_HEADERS)
    notes = []
    for task, summary in metrics.tasks.items():
        table.add_row(
            _format_score_name(task, summary), *_format_counts(summary), str(format_score(summary)), style="bold"
        )
        for line in format_secondary_metrics(summary):
            table.add_row("", *no_counts, line)
        for baseline in format_baselines(summary):
            table.add_row(f" {baseline.name}", *no_counts, str(baseline.score), str(baseline.difference))
        if selection_metrics := format_selection_metrics(summary):
            notes.append(f"{format_task_name(task)}: {selection_metrics}")
    _print_blocks(table, _build_control_table(metrics), *notes, format_usage(metrics), *format_warnings(metrics))


def print_comparison(result: Mapping[str, object]) -> None:
    """Print the result of `compare`."""
    comparison = Comparison.model_validate(result)
    table = _create_table("Task", "Run", *_COUNT_HEADERS, "Score (95% interval)", "Paired change from the first")
    for task, scores in comparison.tasks.items():
        for index, (run, score) in enumerate(zip(comparison.runs, scores, strict=True)):
            cells = run.run, *_format_counts(score), str(format_score(score))
            if index == 0:
                table.add_row(_format_score_name(task, score), *cells)
            else:
                table.add_row("", *cells, str(format_change(score)))
        table.add_section()
    notes = [f"{run.run}: {format_usage(run)}" for run in comparison.runs if run.tokens_per_item]
    if any(run.items != comparison.shared_items for run in comparison.runs):
        notes.append(f"Only the {comparison.shared_items} items that all runs share are compared.")
    _print_blocks(table, *notes)


def print_audit(result: Mapping[str, object]) -> None:
    """Print the result of `audit`."""
    table = _create_table(
        "Task and question type", "Items", "Chance", "Best heuristic (95% interval)", "Above chance", "With the graph"
    )
    for name, audit in _iterate_audit_rows(Audit.model_validate(result)):
        best_name, best_score = max(audit.guessers.items(), key=lambda entry: entry[1].accuracy)
        shortcuts = [f"{format_label(key)} {format_percent(audit.guessers[key].accuracy)}" for key in audit.shortcuts]
        best = f"{format_label(best_name)} {format_score(best_score)}"
        graph_only = str(format_score(audit.graph_only)) if audit.graph_only else ""
        table.add_row(
            name, str(audit.n), format_percent(audit.chance), best, ", ".join(shortcuts) or "none", graph_only
        )
    _print_blocks(table, "The best of many heuristics is expected to exceed chance slightly. --json lists them all.")


def print_ablation(result: Mapping[str, object]) -> None:
    """Print the result of `ablate`: for each test set, the scores and the paired differences."""
    table = AblationTable.model_validate(result)
    for test_set, variants in {table.test_data: table.variants, **table.other_test_sets}.items():
        _print_blocks(test_set, _build_variant_table(variants), _build_difference_table(variants))
    if table.seeds > 1:
        _print_blocks(f"Means of {table.seeds} seeds; the intervals cover seeds and scenarios.")
    else:
        _print_blocks("One seed: the intervals cover only the scenarios.")


def _create_table(*headers: str) -> Table:
    """Return an empty table in the style of all commands."""
    return Table(
        *(Column(header, overflow="fold") for header in headers),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )


def _print_blocks(*blocks: Table | str | None) -> None:
    """Print tables and lines of text, skipping empty ones. Text from the data is not interpreted as markup."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _NON_TERMINAL_WIDTH
    for block in filter(None, blocks):
        console.print(block)
        if isinstance(block, Table):
            console.print()


def _format_score_name(task: str, score: Score) -> str:
    return format_task_name(task) + (", relative MAE" if score.is_forecast else "")


def _format_counts(score: Score) -> tuple[str, str, str]:
    return str(score.n), format_percent(score.parsed), format_percent(score.truncated)


def _build_control_table(metrics: EvaluationMetrics) -> Table | None:
    if not (controls := list_controls(metrics)):
        return None
    table = _create_table("Change in score", *map(format_label, controls))
    for task, summary in metrics.tasks.items():
        cells = [_format_control_cell(summary.control_details.get(control)) for control in controls]
        table.add_row(format_task_name(task), *cells)
    return table


def _format_control_cell(comparison: PairedComparison | None) -> str:
    """Show the parse rate if it differs, since a loss from unparsed completions shows no reliance on the input."""
    if comparison is None:
        return ""
    text = format_change(comparison).value
    if abs(comparison.parsed - comparison.reference.parsed) > _MAX_PARSE_RATE_DIFFERENCE:
        text += f"\n{format_percent(comparison.parsed)} parsed"
    return text


def _build_variant_table(variants: Mapping[str, VariantResult]) -> Table:
    tasks = next(iter(variants.values())).tasks
    table = _create_table("Variant", *tasks, "Mean accuracy", "Lost to a rewired graph", "Steps", "Seconds")
    for name, variant in variants.items():
        scores = [
            format_percent(metrics["accuracy"]) if "accuracy" in metrics else format_ratio(metrics.get("relative_mae"))
            for metrics in variant.tasks.values()
        ]
        means = format_percent(variant.accuracy), f"{100 * variant.reliance:.1f}"
        table.add_row(name, *scores, *means, f"{variant.steps:.0f}", f"{variant.seconds:.0f}")
    return table


def _build_difference_table(variants: Mapping[str, VariantResult]) -> Table:
    def format_difference(difference: SeedDifference) -> str:
        return str(format_estimate(difference.change, difference.ci95, format_points))

    table = _create_table("Variant", "Against", "Mean accuracy (95% interval)", "Per seed", "Lost to a rewired graph")
    for name, variant in variants.items():
        for reference, differences in variant.against.items():
            accuracy, reliance = differences["accuracy"], differences["reliance"]
            per_seed = " ".join(map(format_points, accuracy.seeds))
            table.add_row(name, reference, format_difference(accuracy), per_seed, format_difference(reliance))
    return table


def _iterate_audit_rows(audit: Audit) -> Iterator[tuple[str, TaskAudit]]:
    for task, task_audit in audit.tasks.items():
        yield format_task_name(task), task_audit
        if len(task_audit.forms) > 1:
            for form, form_audit in task_audit.forms.items():
                yield f"  {format_label(form)}", form_audit
