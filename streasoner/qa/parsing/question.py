"""One question during parsing: its tokens, its times, and what it inherits."""

from dataclasses import dataclass
from typing import Literal

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.parsing.times import TimeScope
from streasoner.qa.parsing.tokens import Clause
from streasoner.qa.query import NodeSelection
from streasoner.readers.options import format_option
from synth.common.errors import InputError

BadDirection = Literal["high", "low"]


@dataclass
class Question:
    """The input of a grammar.

    Attributes:
        clause: The tokens, with the times consumed.
        times: The times that were named.
        bad: Whether high or low values are bad, if known.
        default_nodes: The nodes that are meant if the question names none.
    """

    clause: Clause
    times: TimeScope
    context: AnalysisContext
    bad: BadDirection | None = None
    default_nodes: NodeSelection | None = None

    @property
    def is_yes_no(self) -> bool:
        """Whether the question expects "yes" or "no"."""
        return self.clause.has("(^ used* | comma | stop) aux | whether") and not self.clause.has("or|which|what")

    @property
    def step_unit(self) -> str | None:
        """The calendar unit that equals one step, if any."""
        return self.context.time_index.step_unit

    def get_bad_sign(self, word: str) -> int:
        """Return 1 if high values are bad and -1 if low ones are.

        Raises:
            InputError: If that is not set and the question's nouns do not imply it. The message names `word`.
        """
        if self.bad:
            return 1 if self.bad == "high" else -1
        if self.clause.has("event=surge|measure=cases"):
            return 1
        if self.clause.has("event=drop"):
            return -1
        high, low = format_option("bad", "high"), format_option("bad", "low")
        raise InputError(
            f"'{word}' depends on whether high or low values are bad (a jam is a drop in speed); set {high} or {low}"
        )
