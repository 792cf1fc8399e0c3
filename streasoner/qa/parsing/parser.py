"""Translates a question to queries, or rejects it and names the words that it cannot account for."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pydantic import ValidationError

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.parsing.analyses import parse_analysis
from streasoner.qa.parsing.question import BadDirection, Question
from streasoner.qa.parsing.sensitivity import require_effective_tokens
from streasoner.qa.parsing.statistics.grammar import parse_statistic
from streasoner.qa.parsing.times import COMPARATIVE_PATTERN, TimeScope, make_time_filter, parse_times
from streasoner.qa.parsing.tokenizer import Tokenizer
from streasoner.qa.parsing.tokens import OPTIONAL_TAGS, Clause, Token, UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import NodeSelection, Query, TimeFilter
from streasoner.qa.time_index import SECONDS
from streasoner.readers.options import format_option
from streasoner.readers.table import suggest_names
from synth.common.errors import InputError
from synth.common.schema import format_validation_error

MAX_QUESTION_LENGTH = 2000
MAX_TOKENS = 150
MAX_QUERIES = 12
# The units of each quantity. The quantities in GENERIC_QUANTITIES are also accepted if the unit is not known.
QUANTITY_UNITS = {
    "flow": r"(m[3³]|l|ft[3³]|veh\w*)/|cfs|cumecs",
    "speed": r"km/h|kph|mph|m/s|kn(ots)?$",
    "temperature": r"°|deg|[cfk]$",
    "precipitation": r"mm|in$",
    "power": r"[kmg]?wh?$",
    "concentration": r"[µμunm]?g/|pp[mb]",
    "stage": r"c?m$|ft$",
}
GENERIC_QUANTITIES = ("flow", "speed", "power", "stage")
_OPENING = "(which|what|when|where|how|how_many|how_much|how_large|how_long|how_often|whether)"
_STATISTIC = "(statistic|peak|highest|lowest|ordinal percentile)"
_TOPICS = "statistic|peak|highest|lowest|compare|change|event|cause|influence|lag|forecast|relation|how_many|worst|plot"


class ParsedQuestion(NamedTuple):
    """The queries of a question; none if it is not about the data.

    Attributes:
        corrections: Each misspelled word with its correction.
        unknown_words: If there are no queries, the words that were not understood.
    """

    queries: tuple[Query, ...]
    corrections: dict[str, str]
    unknown_words: tuple[str, ...] = ()


def validate_question_text(text: str) -> None:
    """Raise `InputError` if `text` is empty or longer than MAX_QUESTION_LENGTH."""
    if not text.strip():
        raise InputError("the question is empty")
    if len(text) > MAX_QUESTION_LENGTH:
        raise InputError(f"the question has {len(text):,} characters, past the limit of {MAX_QUESTION_LENGTH:,}")


def parse_question(
    text: str,
    context: AnalysisContext,
    *,
    bad: BadDirection | None = None,
    last_node: str | None = None,
    day_first: bool | None = None,
) -> ParsedQuestion:
    """Translate an English question to one query for each of its parts.

    Args:
        text: The question.
        context: The network that it is about.
        bad: Whether high or low values are bad.
        last_node: The name that "it" stands for.
        day_first: How to read 01/02/2024.

    Raises:
        InputError: If the question is about the data but has a word, name or time that cannot be accounted for.
    """
    validate_question_text(text)
    tokenizer = Tokenizer(context.observation, day_first)
    clause = Clause(tokenizer.tokenize(text))
    if len(clause.tokens) > MAX_TOKENS:
        raise InputError(f"the question has {len(clause.tokens)} phrases, past the limit of {MAX_TOKENS}")
    if unknown := [token for token in clause.tokens if token.tag == "unknown"]:
        _reject_unknown_words(unknown, clause, context)
        return ParsedQuestion((), {}, tuple(token.text for token in unknown))
    _require_matching_quantity(clause, context.observation.unit)
    _drop_prepositions(clause)
    default_nodes = NodeSelection(names=context.names) if len(context.names) == 1 else None
    if last_node is not None and clause.has("it") and not clause.has("node|which|where|all|each"):
        default_nodes = NodeSelection(names=(last_node,))
    parse = partial(_parse_tokens, template=Question(clause, TimeScope(), context, bad, default_nodes))
    queries = parse(clause)
    if len(queries) > MAX_QUERIES:
        raise InputError(f"the question has {len(queries)} parts, past the limit of {MAX_QUERIES}")
    note_count, time_index = len(context.notes), context.time_index
    step_unit = (time_index.step_unit or "step") if time_index.is_dated else None
    require_effective_tokens(clause.tokens, queries, parse, step_unit)
    del context.notes[note_count:]  # the notes on the contrasting questions
    return ParsedQuestion(tuple(queries), tokenizer.corrections)


def _parse_tokens(clause: Clause, template: Question) -> list[Query]:
    parts = _split_parts(clause)
    try:
        return _parse_parts(parts, template)
    except UnsupportedQuestionError as error:
        # "Which way does it point, and how long is its delay?" is one analysis.
        whole = _parse_times(replace(template, clause=Clause(clause.tokens))) if len(parts) > 1 else None
        query = whole and parse_analysis(whole)
        if not isinstance(query, Query):
            raise error from None
        return [query]
    except ValidationError as error:
        raise UnsupportedQuestionError(f"cannot interpret the question: {format_validation_error(error)}") from None


def _reject_unknown_words(unknown: list[Token], clause: Clause, context: AnalysisContext) -> None:
    """Raise `InputError` unless the question is not about the data at all."""
    in_name_position = clause.find("(at|node_word|from|to|between|and|aux|influence) unknown (?!unknown|measure)")
    name = [token for token in unknown if token.value == "name"][:1] or in_name_position
    if name and (name[-1].value == "name" or clause.has(_TOPICS)):
        word = name[-1].text
        if name[-1].value == "name" or not word.islower() or name[0].tag in ("at", "node_word", "influence"):
            raise InputError(f"no node is named '{word}' ({suggest_names(word, context.names)})")
    if clause.has(f"{_TOPICS}|node ... (period|calendar)"):
        words = ", ".join(f"'{word}'" for word in list(dict.fromkeys(token.text for token in unknown))[:5])
        raise UnsupportedQuestionError(
            f"cannot interpret {words}: not a node name, and not in the parser's vocabulary; reword the question, or "
            f"set {format_option('endpoint')} and {format_option('llm')} to have a language model read it"
        )


def _require_matching_quantity(clause: Clause, unit: str) -> None:
    """Raise `InputError` if the question asks for a quantity that the series may not measure."""
    measured = {name for name, pattern in QUANTITY_UNITS.items() if re.match(pattern, unit.lower())}
    for token in clause.tokens:
        if token.tag != "measure" or token.value not in QUANTITY_UNITS or token.value in measured:
            continue
        if measured or token.value not in GENERIC_QUANTITIES:
            known = f"their unit is {unit}" if unit else "they have no unit"
            raise InputError(f"cannot confirm that the series measure '{token.text}': {known}; if they do, say 'value'")


def _drop_prepositions(clause: Clause) -> None:
    """Retag "over" where it is no comparison, as in "over the last week"."""
    for index, token in enumerate(clause.tokens):
        if token.text.lower() == "over" and not Clause(clause.tokens[index + 1 :]).has("^ (number|node)"):
            clause.tokens[index] = token._replace(tag="in", value=None)


def _split_parts(clause: Clause) -> list[Clause]:
    """Split at the start of each further question. A statement stays with the question that follows it."""
    parts, start = [], 0
    for index, token in enumerate(clause.tokens):
        rest, current = Clause(clause.tokens[index + 1 :]), Clause(clause.tokens[start:index])
        follows_question = current.has(f"{_OPENING}|^ aux|statistic|peak|highest|lowest")
        if token.tag == "stop":
            is_boundary = token.value == "?" and bool(rest.tokens)
        else:
            is_boundary = (
                token.tag == "and" and rest.has(f"^ ((in|at|by)? {_OPENING}|aux (node|it))") and follows_question
            )
        if token.tag == "and" and not clause.has(f"{COMPARATIVE_PATTERN}|correlate|which|event|cause|move|lag"):
            # "The mean at A and the maximum at B"
            is_boundary |= current.has(f"{_STATISTIC} ... node") and rest.has(f"^ it? {_STATISTIC} ... (node|period)")
        if is_boundary and current.tokens:
            parts.append(current)
            start = index + 1
    return [*parts, Clause(clause.tokens[start:])]


def _expand_statistics(clause: Clause) -> list[Clause]:
    """Return one clause for each statistic of "the mean and the median"."""
    for ordinals in clause.iterate("ordinal (comma|and)+ ordinal percentile"):  # "the 5th and 95th percentiles"
        clause.tokens.insert(clause.tokens.index(ordinals[1]), ordinals[-1]._replace(start=ordinals[0].stop))
    if match := clause.find("summary"):
        alternatives = [[match[0]._replace(tag="statistic", value=name)] for name in ("mean", "median", "std", "range")]
    elif not clause.has("difference") and (match := clause.find(f"{_STATISTIC} (measure? (comma|and)+ {_STATISTIC})+")):
        alternatives = [list(one) for one in Clause(match).take_all(_STATISTIC)]
    else:
        return [clause]
    start = clause.tokens.index(match[0])
    return [Clause([*clause.tokens[:start], *one, *clause.tokens[start + len(match) :]]) for one in alternatives]


def _parse_times(question: Question) -> Question:
    return replace(question, times=parse_times(question.clause, question.context))


def _parse_parts(parts: list[Clause], template: Question) -> list[Query]:
    queries: list[Query] = []
    previous = None
    for part in parts:
        part = Clause(part.tokens)
        if previous and _is_answered(part, queries[-1]):
            continue
        if previous:
            part = _complete_ellipsis(part, previous[0])
        source = Clause(part.tokens)
        question = _parse_times(replace(template, clause=part))
        if previous:
            question = _inherit(question, previous[1], queries[-1])
        for clause in _expand_statistics(question.clause):
            queries += _parse_clause(replace(question, clause=clause))
        previous = source, question
    return list(dict.fromkeys(queries))


def _is_answered(part: Clause, query: Query) -> bool:
    """Return whether `part` is a tail such as "and when?", which the answer to `query` covers."""
    if not (query.ranking or query.comparison or query.aggregate in ("max", "min", "largest_rise", "largest_fall")):
        return False
    remainder = Clause(part.tokens)
    remainder.take_all("how_large|how_much|how_many|happen|(which|what) node_word|where|reach")
    if query.aggregate not in ("mean", "median", "sum", "std"):
        remainder.take_all("when|(which|what) (unit=day|time_word)")
    return all(token.tag in OPTIONAL_TAGS for token in remainder.tokens)


def _complete_ellipsis(part: Clause, previous: Clause) -> Clause:
    """Complete "and when did B?" or "and what about 2005?" from the question before."""
    superlative = part.find("^ and? (which|what|when|where) _ it? _ (highest|lowest) stop? $")
    if superlative and (original := previous.find("highest|lowest")):  # "and which the lowest?"
        other = next(token for token in superlative if token.tag in ("highest", "lowest"))
        return Clause(other._replace(start=token.start) if token in original else token for token in previous.tokens)
    if previous.has("^ when") and (value := part.find("^ what aux measure _ node")):  # "and what was the flow at B?"
        return Clause([*part.tokens, value[0]._replace(tag="then", text="then")])
    for tag in ("node", "period"):
        replacement = part.find(f"^ and? (in|at)? (when|what|how)? _ {tag} stop? $")
        if replacement and (original := previous.find(tag)):
            value = replacement.get_value(tag)
            return Clause(token._replace(value=value) if token in original else token for token in previous.tokens)
    return part


def _inherit(question: Question, previous: Question, query: Query) -> Question:
    """Give a further part the nodes and the times of the one before, unless it has its own."""
    clause, times = question.clause, question.times
    if (reference := clause.find("then")) and _refer_to_extremum(question, reference[0], query):
        reference = None
    clause.take("then")
    if not clause.has("measure") and all(token.tag in (*OPTIONAL_TAGS, "node") for token in clause.tokens):
        raise UnsupportedQuestionError("cannot tell what the second part asks; ask in two questions")
    if query.ranking and not (query.aggregate or times.is_set or clause.has("node|which|overall|ever|all")):
        raise UnsupportedQuestionError("the second part may refer to the time that the first asks for; name its time")
    if not times.is_set and (reference or not clause.has("overall|ever|all")):
        times = previous.times
    if reference:
        times = _widen_times(times, reference[0], question.context)
    names = query.nodes.names + (query.comparison.nodes.names if query.comparison and query.comparison.nodes else ())
    nodes = query.nodes.model_copy(update={"names": names})
    if query.analysis in ("upstream", "downstream", "neighbours") and clause.has("them|which"):
        relation = {"upstream": "parents", "downstream": "children"}.get(query.analysis, query.analysis)
        is_direct = query.is_direct or not previous.clause.has("relation=upstream|relation=downstream")
        nodes = NodeSelection(relation=relation if is_direct else query.analysis, anchor=names[0])
    elif len(names) == 1 and clause.has("which node_word|where"):
        nodes = NodeSelection()
    elif not names and clause.has("it|them") and not clause.has("node"):
        raise UnsupportedQuestionError("the second part refers to the answer of the first; ask in two questions")
    return replace(question, times=times, default_nodes=nodes)


def _refer_to_extremum(question: Question, reference: Token, query: Query) -> bool:
    """Rewrite "then" as "when X peaked" if `query` asks for that peak. Return whether it did.

    Raises:
        UnsupportedQuestionError: If `reference` stands for another time that only the answer to `query` gives.
    """
    clause, unit = question.clause, reference.text.lower().split()[-1]
    if query.aggregate not in ("max", "min"):
        if query.predicate or (query.ranking and not query.aggregate):
            raise reject_tokens([reference])
        return False
    if unit == "period" or (unit in SECONDS and unit != question.step_unit):
        return False
    if len(query.nodes.names) != 1 or query.steps != tuple(query.get_steps(TimeFilter)) or query.comparison:
        raise reject_tokens([reference])
    node = question.context.names.index(query.nodes.names[0])
    index = clause.tokens.index(reference)
    meaning = (("while", None), ("node", node), ("peak", query.aggregate))
    clause.tokens[index : index + 1] = [reference._replace(tag=tag, value=value) for tag, value in meaning]
    return True


def _widen_times(times: TimeScope, reference: Token, context: AnalysisContext) -> TimeScope:
    """Return the calendar period that "that year" or "that month" refers to."""
    unit = reference.text.lower().split()[-1]
    if times.window is None or len(times.sides) > 1:
        raise reject_tokens([reference])
    if unit not in ("year", "month", "week", "day") or not context.time_index.is_dated:
        return times
    first, last = (context.time_index.get_timestamp(step) for step in (times.window[0], times.window[1] - 1))
    period = first.to_period(unit[0].upper())
    if period != last.to_period(unit[0].upper()):
        raise reject_tokens([reference])
    bounds = (period.start_time, (period + 1).start_time)
    window = context.time_index.find_window(*map(context.time_index.convert_to_tick, bounds))
    return TimeScope(((make_time_filter(context.time_index, *window),),), window)


def _parse_clause(question: Question) -> list[Query]:
    clause = question.clause
    if clause.has("it") and not (clause.has("node|which|where|event|all|each") or question.default_nodes):
        raise UnsupportedQuestionError("cannot tell which node 'it' is; name the node")
    unnamed = clause.find("^ (?!... (node|which)) ... (at|in) node_word")  # "in the city"
    if unnamed and unnamed[-1].value != "plural" and not question.default_nodes:
        raise UnsupportedQuestionError(f"cannot tell which node '{unnamed[-1].text}' is; name the node")
    analysis = parse_analysis(question)
    if isinstance(analysis, Query):
        return [analysis]
    try:
        return parse_statistic(replace(question, clause=Clause(clause.tokens)))
    except UnsupportedQuestionError:
        if analysis and clause.has("cause|influence|influenced|lag|forecast|trend|plot|if|remove|path"):
            raise reject_tokens(analysis) from None
        raise
