"""A statistic query under construction, which the grammar's rules fill in as they consume tokens."""

from typing import Any

from streasoner.qa.parsing.question import Question
from streasoner.qa.parsing.statistics.operators import Operator, collect_operators
from streasoner.qa.parsing.times import require_known_unit
from streasoner.qa.parsing.tokens import Token, reject_tokens
from streasoner.qa.query import AcrossNodes, Condition, Disjunction, Group, NodeSelection, Query, Ranking, Step, Test


class Draft:
    """The parts of a query that have been parsed so far.

    The steps always run in this order: `leading_steps`, the time filters, `filters`, `reductions`.

    Attributes:
        sides: The time filters of each time that is asked about.
        leading_steps: The steps that need the whole series, such as a moving mean.
        filters: The steps that drop values.
        reductions: The steps that combine values across nodes or over periods.
        conditions: The tests that the question asks about, as opposed to those that filter.
        is_disjunction: Whether one of `conditions` suffices.
        fields: The other fields of the query.
        asks_node: Whether the answer is a node or a set of nodes.
        is_each: Whether all nodes are asked about one by one.
        is_never: Whether the nodes that never pass `conditions` are asked for.
        is_count: Whether the question calls the values counts, which add up over time.
        is_per_value: Whether it speaks of single values, as "weekly count" and "ever" do.
        is_crossing: Whether a threshold is to be crossed, as in "fell below 5".
        extremum: "max" or "min" if an event such as "the flood" stands for that statistic.
    """

    def __init__(self, question: Question) -> None:
        self.question = question
        self.clause = clause = question.clause
        self.names = question.context.names
        self.sides = question.times.sides
        self.selection = NodeSelection()
        self.leading_steps: list[Step] = []
        self.filters: list[Step] = []
        self.reductions: list[Step] = []
        self.conditions: list[Condition] = []
        self.fields: dict[str, Any] = {}
        self.is_disjunction = False
        self.asks_node = False
        self.is_each = False
        self.is_never = False
        self.is_per_value = False
        self.extremum: str | None = None
        self.is_yes_no = question.is_yes_no
        self.is_count = clause.has("measure=count|measure=cases")
        self.is_crossing = clause.has("(change=rise|change=fall|change=jump|return) (compare|to) number (?!fraction)")
        self.is_past = clause.has("aux=past")
        self.has_measure = clause.has("measure")
        self.has_value_noun = self.has_measure and not clause.has("measure=flow|measure=speed|measure=cases")

    @property
    def step_count(self) -> int | None:
        """The length of the question's window, or None if it has none."""
        window = self.question.times.window
        return None if window is None else window[1] - window[0]

    @property
    def default_statistic(self) -> str:
        """The statistic of a period if the question names none."""
        return "sum" if self.is_count else "mean"

    @property
    def tests(self) -> tuple[Test, ...]:
        """`conditions` as tests that must all hold."""
        return (Disjunction(conditions=self.conditions),) if self.is_disjunction else tuple(self.conditions)

    @property
    def has_unnamed_nodes(self) -> bool:
        """Whether several series are selected, and the question does not say how to treat them."""
        is_combined = any(isinstance(step, AcrossNodes) for step in self.reductions)
        return len(self.names) > 1 and not (self.selection.names or self.is_each or is_combined)

    def select_names(self, *names: str) -> None:
        """Set the names of the selection."""
        self.selection = self.selection.model_copy(update={"names": names})

    def pool_unnamed_nodes(self) -> None:
        """Treat the values of all selected nodes as one sample, if `has_unnamed_nodes`."""
        if self.has_unnamed_nodes:
            # The yearly total of "a county" is computed for each node, and that of "the counties" for all together.
            is_per_node = self.clause.has("(aux|of) (?!node_word=plural) node_word")
            self.reductions.insert(len(self.reductions) if is_per_node else 0, AcrossNodes(statistic="pool"))

    def add_group(self, unit: str, statistic: str, tokens: list[Token], cyclic: bool = False) -> None:
        """Append a group step, or raise `UnsupportedQuestionError` for `tokens` if there is no such group."""
        if unit in ("step", "second", "minute") or statistic == "percentile":
            raise reject_tokens(tokens)
        self.reductions.append(Group(unit=unit, statistic=statistic, cyclic=cyclic and unit != "decade"))

    def is_single_step(self, unit: str) -> bool:
        """Return whether one `unit` is one step of the series."""
        require_known_unit(self.question.context, unit)
        return unit in ("step", self.question.step_unit) or not self.question.context.time_index.is_dated

    def take_direction(self) -> Operator | None:
        """Consume the outermost operator if it says which end of a ranking is asked for."""
        operator = next(iter(collect_operators(self.clause)), None)
        if operator is None or not operator.direction or (operator.is_explicit and self.clause.has("rank")):
            return None
        self.clause.replace([operator.token], "used")
        return operator

    def take_statistic(self, operator: Operator) -> str:
        """Consume `operator` and its repetitions, as in "highest peak" or "the mean at A and the mean at B"."""
        is_percentile = operator.statistic == "percentile"
        for other in collect_operators(self.clause):
            if other.statistic == operator.statistic and (
                not is_percentile or other.token.value == operator.token.value
            ):
                self.clause.replace([other.token], "used")
        if is_percentile:
            self.fields["percentile"] = operator.token.value
        return operator.statistic

    def take_ranking(self, direction: int) -> None:
        """Set the ranking, with the highest first if `direction` is 1, and consume "top 3" or "second"."""
        clause = self.clause
        order, position, limit = clause.take("sort"), clause.take("position"), clause.take("limit")
        is_complete = bool(clause.take("rank")) or len(self.selection.names) > 1
        count = None if is_complete and not position else 1
        self.fields["ranking"] = Ranking(
            descending=order[0].value == "descending" if order else direction > 0,
            count=int(limit[0].value) if limit else count,
            skip=int(position[0].value) - 1 if position else 0,
        )

    def imply_statistic(self, operator: Operator | None) -> str:
        """Return the statistic that "largest", "busiest" or "higher" stands for when nodes or times are compared."""
        if self.clause.take("usual"):
            return "mean"
        if self.extremum:
            return self.extremum
        hint = operator.token.value if operator else "size"
        is_superlative = operator is not None and operator.token.tag not in ("higher", "lower")
        if operator and is_superlative:
            means_extreme = hint in ("max", "min") and operator.token.tag != "top"
            if means_extreme or self.is_per_value or (hint == "size" and self.has_value_noun):
                return operator.statistic
        # Recurring times, such as weekdays and weekends, differ in length, so their totals cannot be compared.
        is_recurring = len(self.sides) > 1 and any(time_filter.is_calendar for time_filter in self.sides[0])
        is_total = self.is_count or (hint == "sum" and is_superlative and not self.has_measure)
        return "sum" if is_total and hint != "mean" and not is_recurring else "mean"

    def build_queries(self) -> list[Query]:
        """Return the query for each of `sides`."""
        return [
            Query(
                nodes=self.selection,
                steps=(*self.leading_steps, *side, *self.filters, *self.reductions),
                is_yes_no=self.is_yes_no,
                **self.fields,
            )
            for side in self.sides
        ]
