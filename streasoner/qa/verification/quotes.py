"""Checks the nodes, edges, peaks and values that a text quotes. Wording that it does not know is not checked."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.parsing.tokens import Clause, Match, Token
from streasoner.qa.results import Check, make_check
from streasoner.qa.time_index import Window
from streasoner.qa.verification.claims import matches_value, read_number

STEP_TOLERANCE = 2
RANGE_TOLERANCE = 0.05  # of the node's range
MAX_TOKENS = 3000
_TIME = "((in|at|comma)* period)?"
_PEAK = "(peak|statistic=max|statistic=min|highest=max|lowest=min|event=drop)"
_QUOTE = (
    f"{_PEAK} measure? ((of|at) node (?=aux|of))? (at|of|aux|with) (number|node)"
    f"(comma (number|node))* (?!fraction) measure? {_TIME}"
    f"| {_PEAK} (in|at) period ((at|with) number)?"
    f"| (reach|verb|change to|event to|measure (of|aux)) number (?!fraction) measure? {_TIME}"
    "| feed by node ((comma|and)+ node)*"
)

IsPeak = Callable[[int, int, int], bool]


def check_quotes(
    context: AnalysisContext,
    tokens: Sequence[Token],
    default_node: int | None = None,
    known_values: Sequence[float] = (),
    is_minor_peak: IsPeak = lambda node, step, sign: False,
) -> list[Check]:
    """Check what `tokens` quote against the series of `context`.

    Args:
        context: The network that the text is about.
        tokens: The text.
        default_node: The subject until the text names one.
        known_values: Values that are correct although no series has them, such as the mean that was asked for.
        is_minor_peak: Accepts a peak, given its node, step and sign, that is too small to be an event.

    Returns:
        One check, or none if nothing is quoted.
    """
    quotes = [(f"there is a node {token.text}", False) for token in tokens if token.value == "name"]
    for node, match in _find_quotes(Clause(tokens[:MAX_TOKENS]), default_node):
        text = " ".join(
            [
                context.names[node] if not context.names[node].isdecimal() else f"Node {context.names[node]}",
                *(token.text for token in match),
            ]
        )
        quotes.append((text, _is_true(context, node, match, known_values, is_minor_peak)))
    if false := list(dict.fromkeys(text for text, holds in quotes if not holds)):
        return [make_check("quotes", False, f"The data do not show that {'; '.join(false[:4])}.")]
    return (
        [make_check("quotes", True, f"The data show all {len(quotes)} quoted edges, peaks and values.")]
        if quotes
        else []
    )


def _find_quotes(clause: Clause, subject: int | None) -> Iterator[tuple[int, Match]]:
    """Yield each quote with the node that was named last before it, unless it names its own."""
    tokens = list(clause.tokens)
    position = 0
    for match in clause.take_all(_QUOTE):
        start = tokens.index(match[0])
        subject = next((token.value for token in tokens[position:start][::-1] if token.tag == "node"), subject)
        position = start + len(match)
        if own := Clause(match).find("(of|at) node (aux|of)"):
            subject = own[1].value
            match.remove(own[1])
        if subject is not None:
            yield subject, match


def _is_true(
    context: AnalysisContext, node: int, match: Match, known_values: Sequence[float], is_minor_peak: IsPeak
) -> bool:
    if match[0].tag == "feed":
        return set(match.get_values("node")) <= set(context.observation.parents(node))
    series = context.observation.values[node]
    period = match.get_value("period")
    window = period.window if period else context.full_window
    numbers = [token for token in match if token.tag == "number" or (token.tag == "node" and token.text.isdecimal())]
    numbers = [token for token in numbers if not any(matches_value(token, value) for value in known_values)]
    if np.isnan(series).all():
        return False
    tolerance = RANGE_TOLERANCE * (np.nanmax(series) - np.nanmin(series))
    nearby = series[max(window[0] - STEP_TOLERANCE, 0) : max(window[1] + STEP_TOLERANCE, 0)]
    if match[0].tag not in ("peak", "statistic", "highest", "lowest") and match[0].text.lower() != "dips":
        return all((np.abs(nearby - read_number(token)) <= tolerance).any() for token in numbers)
    sign = -1 if match[0].value in ("min", "drop") else 1
    peaks = _find_peaks(context, node, window, sign)
    if not numbers:
        return bool(peaks or known_values) or not period or is_minor_peak(node, window[0], sign)
    heights = [series[peak] for peak in peaks] + [sign * np.fmax.reduce(sign * nearby, initial=-np.inf)]

    def is_height_or_step(number: float) -> bool:
        """Without dates, the number in "peaks at 70" may be the value or the step."""
        if any(abs(height - number) <= tolerance for height in heights):
            return True
        step = int(number)
        is_step = not period and not context.time_index.is_dated and number == step
        return is_step and (bool(_find_peaks(context, node, (step, step + 1), sign)) or is_minor_peak(node, step, sign))

    return all(is_height_or_step(read_number(token)) for token in numbers)


def _find_peaks(context: AnalysisContext, node: int, window: Window, sign: int) -> list[int]:
    """Return the steps near `window` at which an event or the whole series has its extreme value."""
    signed = sign * context.observation.values[node]
    peaks = dict.fromkeys(np.flatnonzero(signed == np.nanmax(signed)).tolist(), 0.0)
    peaks |= {event.peak: event.width / 4 for event in context.get_signal(node).get_events(sign)}
    return [
        peak
        for peak, margin in peaks.items()
        if window[0] - STEP_TOLERANCE - margin <= peak < window[1] + STEP_TOLERANCE + margin
    ]
