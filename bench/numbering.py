"""Finds and rewrites the node numbers, steps and durations in a question or a completion."""

import re
from collections.abc import Callable
from typing import NamedTuple

_NUMBER = r"\d{1,6}"
# Format-1 checkpoints write "gap" for a lag.
_NUMBERED_PHRASE = re.compile(
    rf"\b(?:[Nn]ode (?P<node>{_NUMBER})|fed by (?P<parents>{_NUMBER}(?:, {_NUMBER})*)"
    rf"|(?:time )?steps (?P<first>{_NUMBER}) ?(?:to|-) ?(?P<last>{_NUMBER})"
    rf"|(?:(?P<verb>(?:peaks|dips) at )|(?:time )?step )(?P<times>{_NUMBER}(?:, {_NUMBER})*)"
    rf"|(?P<count>{_NUMBER}) (?:time )?steps?"
    rf"|(?P<lag>(?:gap|lag) (?:is|of) )(?P<length>{_NUMBER}))\b(?!\.\d)"
)


class NumberFormatter(NamedTuple):
    """The replacement text for each kind of number."""

    node: Callable[[int], str]
    step: Callable[[int], str]
    window: Callable[[int, int], str]  # from its first and last step
    duration: Callable[[int], str] | None = None  # None leaves durations unchanged
    labelled: bool = False  # whether "Node" and "step" stay before a number


def rewrite_numbers(text: str, formatter: NumberFormatter) -> str:
    """Rewrite the numbers in `text` with `formatter`, in one pass, so that no replacement is rewritten again."""

    def format_list(numbers: str, format_number: Callable[[int], str]) -> str:
        return ", ".join(format_number(int(number)) for number in numbers.split(", "))

    def rewrite_match(match: re.Match[str]) -> str:
        if match["node"]:
            return "Node " * formatter.labelled + formatter.node(int(match["node"]))
        if match["parents"]:
            return "fed by " + format_list(match["parents"], formatter.node)
        if match["first"]:
            return "steps " * formatter.labelled + formatter.window(int(match["first"]), int(match["last"]))
        if match["times"]:
            return (match["verb"] or "step " * formatter.labelled) + format_list(match["times"], formatter.step)
        if formatter.duration is None:
            return match[0]
        return (match["lag"] or "") + formatter.duration(int(match["count"] or match["length"]))

    return _NUMBERED_PHRASE.sub(rewrite_match, text)


class Numbering(NamedTuple):
    """A renumbering for data augmentation: node `i` becomes `nodes[i]`, and steps are shifted by `first_step`."""

    nodes: tuple[int, ...]
    first_step: int

    def apply(self, text: str) -> str:
        """Return `text` with its node numbers and steps renumbered."""
        nodes, shift = self
        formatter = NumberFormatter(
            node=lambda node: str(nodes[node] if node < len(nodes) else node),
            step=lambda step: str(step + shift),
            window=lambda first, last: f"{first + shift} to {last + shift}",
            labelled=True,
        )
        return rewrite_numbers(text, formatter)
