"""Detects the words that the grammar consumed without effect.

Each token that has a contrasting meaning is replaced by it, and the question is parsed again. If the queries stay the
same, they answer a question without that word.
"""

from collections.abc import Callable, Iterator, Sequence

from streasoner.qa.parsing.tokens import Clause, Token, reject_tokens
from streasoner.qa.query import Query
from synth.common.errors import InputError

_OPPOSITES = (
    ("highest", "lowest"), ("higher", "lower"), ("high", "low"), ("worst", "best"), ("first", "last"),
    ("earlier", "later"), ("before", "after"), ("since", "until"), ("begin", "end"),
)  # fmt: skip
OPPOSITE_TAGS = dict(_OPPOSITES) | {second: first for first, second in _OPPOSITES}
# A token is contrasted with each of these values but its own.
CONTRASTING_VALUES = {
    "statistic": ("median", "std"),
    "peak": ("max", "min"),
    "top": ("max", "min"),
    "change": ("fall", "rise"),
    "event": ("drop", "surge"),
    "compare": ("<", ">"),
    "relation": ("downstream", "upstream"),
    "sort": ("ascending", "descending"),
    "unit": ("year", "day"),
    "periodic": ("year", "day"),
}
SYNONYMOUS_VALUES = {"jump": "rise", "parents": "upstream", "children": "downstream"}
# These have no opposite, so they are contrasted with their absence.
DELETED_TAGS = ("not", "no", "except", "without", "always", "absolute", "multiple")
# Words that repeat what another word says, as in "fell below 5", "the summer months" and "the top 3 wettest".
_REDUNDANT = (
    "change (?=compare|to number) | calendar (unit=month|unit=day) | unit (?=(of|from|between)? (period|calendar))"
    "| top=max (?=number? (highest|lowest)) | (when|which|what) unit=day"
    "| highest peak=max | lowest peak=min | worst (?=_ event)"
)
# For each analysis, the words whose opposite its answer also covers, or that only say what it assumes.
_TRAVEL = "event=surge|peak=max|change=rise|change=jump|high|relation=upstream|relation=parents|begin"
_COVERED = {
    "statistic": "highest (?=... and lowest) | lowest (?=... and highest)",
    "lag": f"{_TRAVEL}|unit|before|after|earlier|later|until|statistic=mean|relation",
    "drive": f"{_TRAVEL}|first|best|relation|not (?=stop|$)",
    "drivers": f"{_TRAVEL}|highest",
    "source": f"{_TRAVEL}|before|highest|worst|statistic=max",
    "path": f"{_TRAVEL}|before|highest|worst|statistic=max|number",
    "effects": "relation=downstream|begin",
    "what_if": f"{_TRAVEL}|not (?!_ (remove|influenced))|no|without|change=fall",
    "forecast": "change",
    "trend": "change|worst|best|periodic",
    "events": "begin|end|last",
    "layout": "relation|no|without|highest",
    "overview": "best|statistic=range",
    "role": "relation|event",
}


def require_effective_tokens(
    tokens: Sequence[Token], queries: Sequence[Query], parse: Callable[[Clause], list[Query]], step_unit: str | None
) -> None:
    """Check that `queries` depend on each of `tokens` that has a contrasting meaning.

    Args:
        tokens: The tokens of the question.
        queries: The result of `parse` for `tokens`.
        parse: Translates tokens to queries, or raises `InputError`.
        step_unit: The unit that equals one step, and so needs no part in a query. If None, every unit does.

    Raises:
        UnsupportedQuestionError: Naming the tokens that have no effect.
    """
    exempt = {token for pattern in _list_exemptions(queries, step_unit) for token in _match_all(tokens, pattern)}

    def is_unchanged(index: int, replacement: list[Token]) -> bool:
        try:
            return parse(Clause([*tokens[:index], *replacement, *tokens[index + 1 :]])) == queries
        except InputError:
            return False

    ineffective = [
        token
        for index, token in enumerate(tokens)
        if token not in exempt and any(is_unchanged(index, contrast) for contrast in _list_contrasts(token))
    ]
    if ineffective:
        raise reject_tokens(ineffective)


def _list_exemptions(queries: Sequence[Query], step_unit: str | None) -> Iterator[str]:
    """Yield the patterns of the tokens that need not change `queries`."""
    yield _REDUNDANT
    yield f"unit=step|unit={step_unit}|periodic={step_unit}" if step_unit else "unit|periodic"
    for query in queries:
        if query.analysis in _COVERED:
            yield _COVERED[query.analysis]
        if query.comparison or query.aggregate == "change":  # the answer gives the sign of the difference
            yield "higher|lower|change|earlier|later|worst=higher|best=higher"
        if query.count_unit:  # "how many years had an annual mean above 5"
            yield f"periodic={query.count_unit}"
        if query.aggregate in ("max", "time_of_max"):
            yield "event=surge|unit=day"
        if query.aggregate in ("min", "time_of_min"):
            yield "event=drop|unit=day"
        if query.aggregate in ("longest_run", "time_of_max"):
            yield "unit=minute|unit=hour|unit=day"  # the answer is a duration with its unit


def _match_all(tokens: Sequence[Token], pattern: str) -> list[Token]:
    return [token for match in Clause(tokens).take_all(pattern) for token in match]


def _list_contrasts(token: Token) -> list[list[Token]]:
    """Return the replacements of `token` that mean something else. An empty replacement deletes it."""
    if token.tag in OPPOSITE_TAGS:
        value = {"max": "min", "min": "max"}.get(token.value, token.value)
        return [[token._replace(tag=OPPOSITE_TAGS[token.tag], value=value)]]
    if token.tag in ("number", "ordinal"):
        return [[token._replace(value=token.value + 1)]]
    if token.tag == "duration":
        return [[token._replace(value=token.value.model_copy(update={"length": 2 * token.value.length + 1}))]]
    if token.tag in CONTRASTING_VALUES and token.value not in (None, "any", "bad"):
        own = SYNONYMOUS_VALUES.get(token.value, token.value)
        return [[token._replace(value=value)] for value in CONTRASTING_VALUES[token.tag] if value != own]
    return [[]] if token.tag in DELETED_TAGS else []
