"""`ask`: translate the question to queries, run them, ask the model, and verify its answer and the user's."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.answer import Answer, VerificationResult
from streasoner.qa.execution.selection import find_node, find_window
from streasoner.qa.executor import execute_query, needs_even_steps
from streasoner.qa.formatting.interpretation import describe_query
from streasoner.qa.llm.model_loader import LazyModelLoader
from streasoner.qa.llm.templates import select_template
from streasoner.qa.parsing.parser import MAX_QUESTION_LENGTH, ParsedQuestion, parse_question, validate_question_text
from streasoner.qa.parsing.question import BadDirection
from streasoner.qa.query import Query, TimeFilter
from streasoner.qa.results import AnalysisResult, UnanswerableQuestionError, compute_verdict, make_check, merge_results
from streasoner.qa.time_index import Window, resample_evenly
from streasoner.readers import read
from streasoner.readers.options import format_option
from streasoner.runs.manifest import BUNDLED_MODEL_NAME
from synth.common.errors import InputError
from synth.common.observation import Observation
lazy from streasoner.model import Reasoner
lazy from streasoner.qa.llm.inference import ModelPrediction, predict_answer
lazy from streasoner.qa.llm.query_writer import write_queries
lazy from streasoner.qa.verification.claims import check_claim, read_claim
lazy from streasoner.qa.verification.quotes import check_quotes
lazy from synth.llm_client import Endpoint

NO_MODEL = "No model was used, so the estimators answered alone."
TOPICS = (
    "statistics of the values, with filters by time or by another node",
    "rankings and comparisons",
    "thresholds and missing values",
    "trends and events",
    "where an event came from and where it went",
    "the lag between two nodes and whether one drives the other",
    "what is lost without an edge or a node",
    "forecasts",
    "plots",
    "what lies upstream or downstream",
)


def ask(
    series: Any,
    question: str | Query,
    graph: Any = None,
    *,
    model: str | Path | Reasoner | None = BUNDLED_MODEL_NAME,
    proposed: str | None = None,
    max_new_tokens: int | None = None,
    bad: BadDirection | None = None,
    last_node: str | None = None,
    endpoint: str | None = None,
    llm: str | None = None,
    on_progress: Callable[[str], None] | None = None,
    **reading: Any,
) -> Answer:
    """Answer a question about a sensor network, and check the answer against the data.

    Args:
        series: As for `read`, or the `Observation` that it returned.
        question: The question in English (in any language with `endpoint`), or a `Query`.
        graph: As for `read`.
        model: The model that also reads the series: a directory, a hub id or a loaded `Reasoner`. By default the
            bundled one; with None, the estimators answer alone.
        proposed: An answer of your own, to be checked in the same way.
        max_new_tokens: The limit of the model's completion.
        bad: "high" or "low": which values "worst" and "jam" refer to.
        last_node: The name that "it" stands for, usually `last_node` of the previous answer.
        endpoint: The URL of an OpenAI-compatible server whose model writes the query. It is sent no values.
        llm: The name of that model.
        on_progress: Called with the name of each stage as it starts.
        **reading: The options of `read`.

    Returns:
        The answer, which also says how the question was read.

    Raises:
        InputError: If the files cannot be read, or the question has a word, name or time that cannot be accounted for.
    """
    _validate_arguments(series, question, graph, bad, (endpoint, llm), reading)
    report_progress = on_progress or (lambda stage: None)
    report_progress("Reading the question")
    observation = series if isinstance(series, Observation) else read(series, graph, **reading)
    context, day_first = AnalysisContext(observation), reading.get("day_first")
    if last_node is not None:
        find_node(context, last_node)
    if isinstance(question, Query):
        parsed = ParsedQuestion((question,), {})
    elif endpoint and llm:
        parsed = ParsedQuestion(write_queries(Endpoint(endpoint, llm), question, context, bad, last_node), {})
    else:
        parsed = parse_question(question, context, bad=bad, last_node=last_node, day_first=day_first)
    queries = parsed.queries
    description = "; and ".join(describe_query(context, query) for query in queries)
    text = question if isinstance(question, str) else description

    report_progress("Measuring")
    if any(map(needs_even_steps, queries)):
        context = _resample_context(context)
    results = [execute_query(context, query) for query in queries]
    result = merge_results(results) if results else _reject_question(parsed.unknown_words)

    prediction = None
    if model is None:
        context.notes.append(NO_MODEL)
    elif len(queries) <= 1:
        loader, query = LazyModelLoader(model), next(iter(queries), None)
        if _is_model_question(loader, context, query, result):
            report_progress("Asking the model")
            prediction = predict_answer(loader.reasoner, context, text, query, result, max_new_tokens)
    verified = _verify_prediction(context, queries, result, prediction) if prediction else None
    credited = verified if verified and _is_credited(verified, queries, result) else None

    nodes = _collect_nodes(context, queries, result)
    return Answer(
        question=text,
        interpretation=_format_interpretation(description, parsed.corrections),
        queries=queries,
        kind=queries[0].kind if queries else "other",
        answer=credited.answer if credited and not queries else result.answer,
        answered_by="model" if credited else "estimator",
        verdict=credited.verdict if credited else result.verdict,
        reasoning=credited.reasoning if credited else "\n".join(result.reasoning) or result.answer,
        checks=tuple(credited.checks if credited else result.checks),
        model=verified,
        proposed=None if proposed is None else _verify_proposed(context, queries, results, proposed, day_first),
        notes=tuple(dict.fromkeys(context.notes)),
        prompt=prediction.prompt if prediction else None,
        forecast=result.forecast,
        table=result.table,
        nodes=nodes,
        window=_find_question_window(context, queries),
        last_node=_find_last_node(context, queries, result) or last_node,
        spans=tuple(result.evidence),
        read_spans=prediction.segments if prediction else (),
        context=context,
    )


def _validate_arguments(
    series: Any, question: Any, graph: Any, bad: Any, server: tuple[str | None, str | None], reading: dict[str, Any]
) -> None:
    if not isinstance(question, str | Query):
        raise InputError(
            f"`question` must be text or a Query, as in ask(series, question, graph); got {type(question).__name__}"
        )
    if isinstance(question, str):
        validate_question_text(question)
    if isinstance(series, Observation) and (graph is not None or reading.keys() - {"day_first"}):
        raise InputError(
            "`series` is an Observation, which has been read already; give the graph and the options to `read`"
        )
    if bad not in (None, "high", "low"):
        raise InputError(f"{format_option('bad')} must be 'high' or 'low'; got {bad!r}")
    if any(server) and not all(server):
        raise InputError(f"{format_option('endpoint')} and {format_option('llm')} must be given together")


def _resample_context(context: AnalysisContext) -> AnalysisContext:
    observation = resample_evenly(context.observation)
    if observation is context.observation:
        return context
    resampled = AnalysisContext(observation)
    interval = resampled.time_index.format_duration(1)
    resampled.notes += [
        *context.notes,
        f"The times are uneven, so the values were averaged over intervals of {interval}.",
    ]
    return resampled


def _reject_question(unknown_words: Sequence[str]) -> AnalysisResult:
    words = join_words([f"'{word}'" for word in dict.fromkeys(unknown_words)], max_count=5)
    detail = f"Not understood: {words}." if unknown_words else "It names no statistic or analysis."
    answer = (
        f"Cannot tell: that was not read as a question about the data. {detail} You can ask about: {'; '.join(TOPICS)}."
    )
    return AnalysisResult(answer, [make_check("question", None, detail)])


def _format_interpretation(description: str, corrections: dict[str, str]) -> str:
    if not description:
        return ""
    corrected = join_words([f"'{word}' as '{correction}'" for word, correction in corrections.items()])
    return f"Read as: {description}{f' (taking {corrected})' if corrections else ''}."


def _is_model_question(
    loader: LazyModelLoader, context: AnalysisContext, query: Query | None, result: AnalysisResult
) -> bool:
    """Return whether the model knows the question's type, and the data leave it something to decide."""
    distribution = loader.distribution
    if query is None:
        return distribution is None
    if result.verdict == "contradicted" or not result.evidence or query.analysis == "plot":
        return False
    if query.analysis == "forecast" and (loader.is_bundled or result.forecast is None):
        return False  # the answer is always the calibrated forecast, so only a user's own model is compared with it
    return distribution is None or select_template(query, distribution.forms, context.has_graph) is not None


def _verify_prediction(
    context: AnalysisContext, queries: Sequence[Query], result: AnalysisResult, prediction: ModelPrediction
) -> VerificationResult:
    claim_checks = check_claim(context, queries[0], result, prediction.claim) if queries and prediction.claim else []
    checks = [*claim_checks, *prediction.checks]
    verdict = compute_verdict(checks)
    if verdict == "supported" and not claim_checks:  # correct quotes do not make an answer correct
        verdict = "unchecked"
    return VerificationResult(prediction.answer, prediction.reasoning, checks, verdict)


def _is_credited(verified: VerificationResult, queries: Sequence[Query], result: AnalysisResult) -> bool:
    """Return whether the model's answer counts: it agrees with a measurement, or there is none to be had."""
    if queries:
        return verified.verdict == result.verdict == "supported"
    return verified.verdict == "unchecked" and bool(verified.answer)


def _verify_proposed(
    context: AnalysisContext,
    queries: Sequence[Query],
    results: Sequence[AnalysisResult],
    text: str,
    day_first: bool | None,
) -> VerificationResult:
    if len(text) > MAX_QUESTION_LENGTH:
        raise InputError(
            f"{format_option('proposed')} has {len(text):,} characters, past the limit of {MAX_QUESTION_LENGTH:,}"
        )
    claim = read_claim(context, text, day_first)
    values = tuple(value for result in results for value in result.facts.values)
    checks = [
        check
        for query, result in zip(queries, results, strict=True)
        for check in check_claim(context, query, result, claim, values)
    ]
    names = queries[0].nodes.names if queries else ()
    subject = context.names.index(names[0]) if len(names) == 1 else None
    is_forecast = any(query.analysis == "forecast" for query in queries)
    quotes = [] if is_forecast else check_quotes(context, claim.clause.tokens, subject, values)
    verdict = compute_verdict([*checks, *quotes])
    return VerificationResult(
        text, "", [*checks, *quotes], verdict if checks or verdict != "supported" else "unchecked"
    )


def _collect_nodes(context: AnalysisContext, queries: Sequence[Query], result: AnalysisResult) -> tuple[int, ...]:
    named = [context.names.index(name) for query in queries for name in query.nodes.names if name in context.names]
    return tuple(dict.fromkeys([*(span.node for span in result.evidence), *named]))


def _find_last_node(context: AnalysisContext, queries: Sequence[Query], result: AnalysisResult) -> str | None:
    """Return the one node that the answer picks, or else the last that the question names."""
    if result.facts.nodes and len(result.facts.nodes) == 1 and queries[-1].analysis == "statistic":
        return context.names[result.facts.nodes[0]] if result.facts.nodes[0] >= 0 else None
    if not queries or not queries[-1].nodes.names:
        return None
    return queries[-1].nodes.names[-1 if queries[-1].analysis in ("lag", "drive", "connected", "plot") else 0]


def _find_question_window(context: AnalysisContext, queries: Sequence[Query]) -> Window | None:
    sides = [*queries, *(query.get_other_side() for query in queries if query.comparison)]
    with suppress(UnanswerableQuestionError):
        windows = [find_window(context.time_index, side.get_steps(TimeFilter)) for side in sides]
        bounds = [bound for window in windows if window for bound in window]
        if bounds and all(windows):
            return min(bounds), max(bounds)
    return None
