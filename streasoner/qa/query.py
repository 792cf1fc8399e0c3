"""The typed query that a question is translated to, and that the executor runs.

A query selects nodes, applies its steps in order, aggregates each series over time, and then filters, ranks or compares
the aggregates. The field descriptions are part of the JSON schema that a language model is given.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from synth.common.schema import Schema

Analysis = Literal[
    "statistic", "plot", "source", "path", "effects", "what_if", "lag", "drive", "drivers", "forecast", "trend",
    "events", "role", "overview", "upstream", "downstream", "neighbours", "connected", "layout",
]  # fmt: skip
Statistic = Literal["mean", "median", "sum", "max", "min", "std", "variance", "cv", "iqr", "range", "count"]
SeriesAggregate = Literal[
    "percentile", "first", "last", "change", "largest_rise", "largest_fall", "time_of_max", "time_of_min", "missing",
    "share", "correlation", "time_since_max", "time_since_min",
]  # fmt: skip
PredicateAggregate = Literal["occurrences", "fraction", "longest_run", "first_time", "last_time"]
Aggregate = Statistic | SeriesAggregate | PredicateAggregate
Unit = Literal["step", "second", "minute", "hour", "day", "week", "month", "year"]
Operator = Literal[">", ">=", "<", "<=", "==", "!="]
Relation = Literal["upstream", "downstream", "parents", "children", "neighbours"]

PREDICATE_AGGREGATES = ("occurrences", "fraction", "longest_run", "first_time", "last_time")
# The minimum and maximum number of node names that an analysis takes.
NODE_COUNTS: dict[str, tuple[int, int | None]] = {
    "source": (0, None), "path": (1, None), "effects": (1, 1), "what_if": (2, None), "lag": (2, None),
    "drive": (2, 2), "drivers": (1, None), "forecast": (1, 1), "role": (1, 1), "overview": (0, 0), "upstream": (1, 1),
    "downstream": (1, 1), "neighbours": (1, 1), "connected": (2, 2), "layout": (0, 0),
}  # fmt: skip


class Duration(Schema):
    """A length of time. Without dates, any unit is one step."""

    length: float = Field(1, gt=0, le=1e9)
    unit: Unit = "step"


class NodeSelection(Schema):
    """The nodes that satisfy every field; all nodes if none is set."""

    names: tuple[str, ...] = ()
    relation: Relation | None = Field(None, description="Keeps the nodes with this relation to `anchor`.")
    anchor: str | None = None
    exclude: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _validate_anchor(self) -> Self:
        if (self.relation is None) != (self.anchor is None):
            raise ValueError("`relation` and `anchor` must be set together")
        return self


class TimeFilter(Schema):
    """Keeps the times that satisfy every field, or with `exclude` all other times."""

    op: Literal["time"] = "time"
    start: float | str | None = Field(None, description="ISO 8601, as '2005-08' or '2005-08-23T06:00', or a number.")
    end: float | str | None = Field(None, description="Inclusive: '2005-08' ends with August.")
    months: tuple[Annotated[int, Field(ge=1, le=12)], ...] = ()
    weekdays: tuple[Annotated[int, Field(ge=0, le=6)], ...] = Field((), description="Monday is 0.")
    hours: tuple[Annotated[int, Field(ge=0, le=23)], ...] = ()
    exclude: bool = False

    @property
    def is_calendar(self) -> bool:
        """Whether the filter selects recurring times."""
        return bool(self.months or self.weekdays or self.hours)


class Baseline(Schema):
    """A statistic of the tested series over its whole record."""

    percentile: float | None = Field(None, ge=0, le=100, description="Null for the mean.")


class Condition(Schema):
    """Keeps the times at which `node` compares so with `value`."""

    op: Literal["condition"] = "condition"
    node: str | None = Field(None, description="Null for each selected series itself.")
    operator: Operator
    value: float | str | Baseline = Field(description="A number, the name of a node, or a baseline.")


class Disjunction(Schema):
    """Keeps the times at which at least one of `conditions` holds."""

    op: Literal["any"] = "any"
    conditions: tuple[Condition, ...] = Field(min_length=2)


class ExtremumFilter(Schema):
    """Keeps the time of a node's first maximum or minimum, or the times before or after it."""

    op: Literal["extremum"] = "extremum"
    node: str | None = Field(None, description="Null for each selected series itself.")
    extremum: Literal["max", "min"] = "max"
    keep: Literal["at", "before", "after"] = "at"
    offset: Duration | None = Field(None, description="Keeps only the time that is this long before or after.")
    is_range: bool = Field(False, description="Also keeps the times between the extremum and `offset`.")

    @model_validator(mode="after")
    def _validate_offset(self) -> Self:
        if self.offset and self.keep == "at":
            raise ValueError("`offset` needs `keep` to be 'before' or 'after'")
        if self.is_range and not self.offset:
            raise ValueError("`is_range` needs `offset`")
        return self


class Difference(Schema):
    """Replaces each value by its change over `duration`. After `group`, a step is one period."""

    op: Literal["difference"] = "difference"
    duration: Duration = Duration()
    part: Literal["signed", "rise", "fall", "absolute"] = Field("signed", description="A fall is counted as positive.")


class Rolling(Schema):
    """Replaces each value by a statistic of the complete trailing window of `duration`."""

    op: Literal["rolling"] = "rolling"
    duration: Duration
    statistic: Literal["mean", "median", "sum"] = "mean"


class Cumulative(Schema):
    """Replaces each value by the running total."""

    op: Literal["cumulative"] = "cumulative"


class EventPeaks(Schema):
    """Keeps only the extreme value of each detected event."""

    op: Literal["peaks"] = "peaks"
    event: Literal["surge", "drop"] = "surge"


class Group(Schema):
    """Reduces each calendar period to one value."""

    op: Literal["group"] = "group"
    unit: Literal["hour", "day", "week", "month", "season", "year", "decade"]
    statistic: Statistic = "mean"
    cyclic: bool = Field(False, description="Groups by hour of the day, day of the week, month or season.")

    @model_validator(mode="after")
    def _validate_cycle(self) -> Self:
        if self.cyclic and self.unit in ("week", "year", "decade"):
            raise ValueError(f"`cyclic` needs the unit hour, day, month or season; got {self.unit}")
        if self.unit == "season" and not self.cyclic:
            raise ValueError("the unit season needs `cyclic`")
        return self


class AcrossNodes(Schema):
    """Combines the selected series into one, time by time. `pool` treats all their values as one sample."""

    op: Literal["across_nodes"] = "across_nodes"
    statistic: Literal["pool", "sum", "mean", "median", "difference", "ratio"] = "sum"


Test = Condition | Disjunction
Step = TimeFilter | Test | ExtremumFilter | Difference | Rolling | Cumulative | EventPeaks | Group | AcrossNodes


def flatten_tests(steps: Iterable[Step]) -> list[Condition]:
    """Return the conditions among `steps`, with those of each disjunction."""
    groups = (step.conditions if isinstance(step, Disjunction) else [step] for step in steps)
    return [step for group in groups for step in group if isinstance(step, Condition)]


class Threshold(Schema):
    """Keeps the nodes whose aggregate passes this test."""

    operator: Operator
    value: float | str = Field(description="A number, or the name of the node whose aggregate is compared with.")


class Ranking(Schema):
    """Sorts the nodes by their aggregate or, if there is no aggregate, the times or periods by their value."""

    descending: bool = True
    count: int | None = Field(1, ge=1, description="Null for all.")
    skip: int = Field(0, ge=0, description="1 for the second highest.")


class Comparison(Schema):
    """Compares the aggregate with that of the same query on other nodes or at other times."""

    nodes: NodeSelection | None = None
    times: tuple[TimeFilter, ...] | None = Field(None, description="Replaces the time filters among `steps`.")
    operator: Operator | None = Field(
        None, description="First side, operator, second. Gives yes or no, or the nodes for which it holds."
    )
    factor: float = Field(1, gt=0, description="Multiplies the second side before `operator` is applied.")


class Query(Schema):
    """One question about a network. `streasoner.ask` takes it in place of the question's text."""

    analysis: Analysis = Field(
        "statistic",
        description="statistic: computed from the values by the other fields. The rest take `nodes.names` and one time "
        "range. source, path: where an event at the first node came from; further nodes are candidates; with no node, "
        "the event in the whole network. effects: where the node's event went. what_if: an edge's source and target "
        "(one node twice to remove it), then the nodes asked about. lag, drive, connected: from the first node to the "
        "last. drivers: what drives the first node. forecast: the time range is the one to predict.",
    )
    nodes: NodeSelection = NodeSelection()
    steps: tuple[Step, ...] = Field((), max_length=16, description="Filters and transforms, applied in order.")
    aggregate: Aggregate | None = Field(
        None,
        description="Of each series over time; null lists the values. change: last minus first. share: percentage of "
        "the total of all nodes. occurrences, fraction, longest_run, first_time, last_time: of the times that satisfy "
        "`predicate`.",
    )
    percentile: float | None = Field(None, ge=0, le=100)
    reference: str | None = Field(None, description="The node that `correlation` is computed with.")
    predicate: tuple[Test, ...] = Field((), description="All must hold.")
    min_duration: Duration | None = Field(None, description="`predicate` counts only in runs at least this long.")
    is_crossing: bool = Field(False, description="`predicate` counts only in runs that follow a value that fails it.")
    count_unit: Unit | None = Field(None, description="The unit of `occurrences` or of the time since an extremum.")
    having: Threshold | None = None
    ranking: Ranking | None = None
    comparison: Comparison | None = None
    event: Literal["surge", "drop"] | None = Field(None, description="With `lag`, times the peak of one event.")
    duration: Duration | None = Field(None, description="A forecast's horizon, or the lag that a question suggests.")
    is_yes_no: bool = False
    is_directed: bool = Field(True, description="False if the question leaves open which of two nodes comes first.")
    is_direct: bool = Field(False, description="Whether `connected` asks for a single edge.")

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        """Reject a field that the executor would ignore, since the answer would be to another question."""
        if (self.min_duration or self.is_crossing) and not self.predicate:
            raise ValueError("`min_duration` and `is_crossing` need a `predicate`")
        if self.analysis == "statistic":
            self._validate_statistic()
            return self
        for name in ("aggregate", "percentile", "reference", "predicate", "having", "ranking", "comparison"):
            if getattr(self, name) not in (None, ()):
                raise ValueError(f"`{name}` does not apply to the analysis '{self.analysis}'")
        if any(not isinstance(step, TimeFilter) for step in self.steps):
            raise ValueError(f"the analysis '{self.analysis}' takes no step but time filters")
        minimum, maximum = NODE_COUNTS.get(self.analysis, (0, None))
        count = len(self.nodes.names)
        if count < minimum or (maximum is not None and count > maximum):
            expected = minimum if minimum == maximum else f"at least {minimum}"
            raise ValueError(f"the analysis '{self.analysis}' takes {expected} node name(s); got {count}")
        if self.analysis in NODE_COUNTS and (self.nodes.relation or self.nodes.exclude):
            raise ValueError(f"the analysis '{self.analysis}' takes nodes by name only")
        return self

    def _validate_statistic(self) -> None:
        for name, is_required in (
            ("predicate", self.aggregate in PREDICATE_AGGREGATES),
            ("percentile", self.aggregate == "percentile"),
            ("reference", self.aggregate == "correlation"),
        ):
            if is_required != (getattr(self, name) not in (None, ())):
                problem = "is required for" if is_required else "does not apply to"
                raise ValueError(f"`{name}` {problem} the aggregate '{self.aggregate}'")
        if self.aggregate is None and (self.having or self.comparison):
            raise ValueError("`having` and `comparison` need an `aggregate`")
        if self.comparison and (self.having or self.ranking):
            raise ValueError("`comparison` cannot be combined with `having` or `ranking`")
        conditions = flatten_tests((*self.steps, *self.predicate))
        has_baseline = any(isinstance(one.value, Baseline) and one.node is None for one in conditions)
        if has_baseline and (self.has_transforms or self.get_steps(AcrossNodes)):
            raise ValueError("a baseline applies to measured values, not to transformed or combined ones")
        if self.has_transforms and any(condition.node for condition in flatten_tests(self.predicate)):
            raise ValueError("with a transform, `predicate` can test the selected series only")
        if self.is_crossing and (self.has_transforms or self.get_steps(AcrossNodes)):
            raise ValueError("`is_crossing` applies to measured values, not to transformed or combined ones")
        if self.get_steps(Group) and (self.min_duration or (self.aggregate or "").startswith("time_since")):
            raise ValueError("`min_duration` and the time since an extremum cannot follow the step 'group'")
        if self.duration:
            raise ValueError("`duration` does not apply to the analysis 'statistic'")

    def get_steps[Kind](self, step_type: type[Kind]) -> list[Kind]:
        """Return the steps of `step_type`."""
        return [step for step in self.steps if isinstance(step, step_type)]

    def get_other_side(self) -> Query:
        """Return the query that `comparison` compares this one with.

        Raises:
            ValueError: If there is no `comparison`.
        """
        if self.comparison is None:
            raise ValueError("the query has no `comparison`")
        steps = list(self.steps)
        if self.comparison.times is not None:
            index = next((index for index, step in enumerate(steps) if isinstance(step, TimeFilter)), 0)
            steps = [step for step in steps if not isinstance(step, TimeFilter)]
            steps[index:index] = self.comparison.times
        nodes = self.comparison.nodes or self.nodes
        return self.model_copy(update={"nodes": nodes, "steps": tuple(steps), "comparison": None})

    @property
    def has_transforms(self) -> bool:
        """Whether a step replaces the measured values by computed ones."""
        return any(isinstance(step, Difference | Rolling | Cumulative | Group) for step in self.steps)

    @property
    def is_pooled_by_period(self) -> bool:
        """Whether each node is grouped by itself, and the nodes' periods are then pooled."""
        return bool(self.get_steps(Group)) and self.steps[-1] == AcrossNodes(statistic="pool")

    @property
    def sign(self) -> int:
        """1 for a surge, -1 for a drop, and 0 for either."""
        return {"surge": 1, "drop": -1, None: 0}[self.event]

    @property
    def kind(self) -> str:
        """The question type that `Answer.kind` reports."""
        if self.analysis != "statistic":
            return self.analysis
        aggregate = self.aggregate or ""
        if aggregate == "correlation":
            return "similar"
        if aggregate == "missing":
            return "gaps"
        if aggregate.startswith("time_of"):
            return "order"
        if self.predicate or self.having:
            return "threshold"
        if aggregate in ("change", "largest_rise", "largest_fall") or self.get_steps(Difference):
            return "change"
        if self.comparison:
            return "rank" if self.comparison.times is None else "two_periods"
        if self.ranking and self.aggregate:
            return "rank"
        if self.get_steps(Group):
            return "by_period"
        if self.ranking:
            return "peak" if self.ranking.descending else "lowest"
        return {"max": "peak", "min": "lowest", "": "value", "first": "value", "last": "value"}.get(
            aggregate.removeprefix("time_since_"), "average"
        )
