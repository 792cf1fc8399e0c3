"""Settings for data generation. This module imports nothing heavy.

A dataset's card stores its settings, and a run continues only if they still match. A field that format-1 cards may
lack is therefore omitted from the dump while it has its default value.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    field_validator,
    model_validator,
)

from synth.common.schema import Schema, merge_settings, read_preset
from synth.generators.domain import Network, require_ordered_range

SUITE_DIRECTORY = Path(__file__).parent / "suites"
STEP_LIMITS, LONG_STEP_LIMITS = (48, 4096), (1000, 65_536)
MIN_HISTORY_PER_HORIZON = 12

StepCount = Annotated[int, Field(ge=48)]
Fraction = Annotated[float, Field(ge=0, le=1)]
SplitName = Literal["align", "sft", "rl", "validation", "test"]
QuestionCounts = dict[str, NonNegativeInt]


def _optional_field(default: Any, description: str) -> Any:
    """Declare a field that is omitted from the dump while it equals `default`."""
    return Field(default, description=description, exclude_if=lambda value: value == default)


class DifficultySettings(Schema):
    """The ranges [low, high] from which a scenario's difficulty is drawn. A single number fixes the value."""

    snr: tuple[PositiveFloat, PositiveFloat] = Field(
        (1, 4.5), description="a typical event's height over a node's noise; drawn log-uniformly"
    )
    overlap: tuple[Fraction, Fraction] = Field(
        (0, 0.8), description="the probability that a local event coincides with one at another node"
    )
    width: tuple[Annotated[float, Field(ge=1, le=24)], Annotated[float, Field(ge=1, le=24)]] = Field(
        (4, 11), description="a typical event's width at half its height, in steps"
    )
    confounding: tuple[Annotated[float, Field(ge=0, le=4)], Annotated[float, Field(ge=0, le=4)]] = Field(
        (1.5, 3.5), description="the height of the hidden common cause's events, relative to a local event"
    )
    hops: tuple[PositiveInt, PositiveInt] = Field(
        (1, 4), description="edges between the node that a question names and the origin or the cut"
    )
    visibility: NonNegativeFloat = Field(0, description="events under this many times the noise are not asked about")

    @field_validator("snr", "overlap", "width", "confounding", "hops", mode="before")
    @classmethod
    def _expand_number(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, int | float) else value

    _check_order = field_validator("snr", "overlap", "width", "confounding", "hops")(require_ordered_range)


class Suite(Schema):
    """A distribution of scenarios to ask questions about."""

    format_version: Literal[1] = 1
    domains: tuple[str, ...] = Field((), description="names, or paths of YAML files")
    networks: tuple[Network, ...] = Field((), description="kinds of field scenario, used in place of domains")
    long: bool = Field(False, description="long series with brief events, used in place of domains")
    nodes: tuple[Annotated[int, Field(ge=3, le=50)], ...] = Field(min_length=1, description="drawn equally often")
    steps: tuple[StepCount, StepCount] = Field(description="the minimum and maximum series length")
    messy: Fraction = Field(description="fraction of scenarios with corrupted sensors or a hidden common cause")
    unseen_wordings: bool = Field(description="test questions use templates that no training question uses")
    difficulty: DifficultySettings | None = _optional_field(None, "if set, scenarios follow the domains' own dynamics")

    _check_order = field_validator("steps")(require_ordered_range)

    @model_validator(mode="after")
    def _check_generator(self) -> Self:
        if not (self.domains or self.networks or self.long):
            raise ValueError("give domains or networks")
        if self.difficulty and (self.networks or self.long):
            raise ValueError("difficulty: applies to domains, and cannot be combined with networks or long")
        low, high = LONG_STEP_LIMITS if self.long else STEP_LIMITS
        if not low <= self.steps[0] <= self.steps[1] <= high:
            raise ValueError(f"steps: a series of this suite has {low:,} to {high:,} steps, got {list(self.steps)}")
        return self


def _resolve_suite(suite: Any) -> Any:
    """Load a suite given by name or path, or apply a mapping of overrides to the suite that it `extends`."""
    if isinstance(suite, str):
        return read_preset(suite, SUITE_DIRECTORY)
    if isinstance(suite, dict):
        overrides = dict(suite)
        base = read_preset(str(overrides.pop("extends", "standard")), SUITE_DIRECTORY)
        return merge_settings(base, overrides)
    return suite


ResolvedSuite = Annotated[Suite, BeforeValidator(_resolve_suite)]


class SplitFractions(Schema):
    """Relative numbers of scenarios in the splits."""

    align: NonNegativeFloat = 0.35
    sft: NonNegativeFloat = 0.32
    rl: NonNegativeFloat = 0.1
    validation: NonNegativeFloat = 0.03
    test: NonNegativeFloat = 0.2


class PeriodFractions(Schema):
    """Relative lengths of the consecutive periods into which a measured series is split."""

    train: NonNegativeFloat = 0.5
    validation: NonNegativeFloat = 0.1
    test: NonNegativeFloat = 0.4

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.train or self.validation or self.test):
            raise ValueError("at least one must be above zero")
        return self


class RealSettings(Schema):
    """Questions about a measured network. All but `shares` and the counts also apply to field scenarios."""

    resolution: PositiveInt | None = Field(None, description="samples averaged into a step; by default, from the data")
    history: int = Field(96, ge=8, le=4096, description="maximum steps shown for a forecast or a value question")
    horizons: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field((3, 6, 12), min_length=1)
    neighbours: int = Field(2, ge=0, le=49, description="maximum series shown beside the target")
    window: int = Field(768, ge=8, le=4096, description="maximum steps shown for a direction question")
    shares: PeriodFractions = PeriodFractions()
    forecasts: int = Field(1000, ge=0, le=1_000_000, description="maximum in each split")
    readings: int = Field(300, ge=0, le=1_000_000, description="maximum in each split")
    directions: int = Field(900, ge=0, le=100_000, description="maximum in each split")

    def select_horizons(self, steps: int) -> list[int]:
        """Return the horizons of at most a twelfth of `steps`, or the shortest horizon if there is none."""
        fitting = [horizon for horizon in self.horizons if MIN_HISTORY_PER_HORIZON * horizon <= steps]
        return fitting or [min(self.horizons)]


class Columns(Schema):
    """The keys of an external multiple-choice set. By default, the first of the usual names that a row has."""

    question: str = "question"
    options: str = "options"
    answer: str | None = None
    series: tuple[str, ...] | None = Field(None, min_length=1)


class Selection(Schema):
    """How a model that selects segments reads a series. Its checkpoint stores these settings."""

    cells: int | None = Field(100, ge=2, description="of the overview, for each node; None shows every step")
    rounds: int = Field(5, ge=1, le=100)
    longest_segment: int | None = Field(256, ge=8, description="in steps; None for no limit")


class SuiteSource(Schema):
    """A suite, and the number of questions that each of its training scenarios gets."""

    suite: ResolvedSuite = Field("standard", validate_default=True)
    train_questions: QuestionCounts = Field(
        default_factory=dict, description="for each question type, the maximum per training scenario"
    )


class PeriodicBlend(SuiteSource):
    """A second suite for every n-th scenario of the SFT split."""

    every: int = Field(ge=2, description="one SFT scenario in this many is of this suite")


class BlendedSuite(SuiteSource):
    """A suite that supplies a fraction of a split's scenarios."""

    fraction: Fraction


class BlendedNetwork(Schema):
    """A measured network that supplies a fraction of a training split, with one random sample per scenario."""

    series: str = Field(description="path of the series, as `streasoner.read` takes it")
    graph: str | None = Field(None, description="path of the graph; without it there are no direction questions")
    fraction: Fraction
    train_questions: QuestionCounts = Field(default_factory=dict, description="`direction` and `forecast` per sample")


def _tag_blend_entry(entry: Any) -> str:
    is_network = isinstance(entry, BlendedNetwork) or (isinstance(entry, dict) and "series" in entry)
    return "network" if is_network else "suite"


def _tag_blend(blend: Any) -> str:
    return "list" if isinstance(blend, list | tuple) else "periodic"


BlendEntry = Annotated[
    Annotated[BlendedSuite, Tag("suite")] | Annotated[BlendedNetwork, Tag("network")], Discriminator(_tag_blend_entry)
]
Blend = Annotated[
    Annotated[PeriodicBlend, Tag("periodic")] | Annotated[tuple[BlendEntry, ...], Tag("list")],
    Discriminator(_tag_blend),
]
ScenarioSource = SuiteSource | BlendedNetwork


class SplitSettings(Schema):
    """Overrides for one split. None inherits the value from `DataSettings`."""

    suite: ResolvedSuite | None = None
    train_questions: QuestionCounts | None = None
    blend: tuple[BlendEntry, ...] | None = None
    traces: bool = Field(True, description="false stores the same items with answers only")
    unsolved_only: bool = Field(False, description="keep only forecasts and the questions that the trace writer fails")


class DataSettings(SuiteSource):
    """The `data` section of a config."""

    scenarios: int = Field(1064, ge=1, le=10_000_000)
    shares: SplitFractions = SplitFractions()
    align_pairs: int = Field(430, ge=1, description="maximum for each scenario of the align split")
    align_forms: tuple[str, ...] | None = Field(None, description="by default, all")
    blend: Blend | None = None
    no_graph_share: Fraction = Field(0.05, description="of SFT questions, so that S-GRPO's contrast is fair")
    real: RealSettings = RealSettings()
    columns: Columns = Columns()
    splits: dict[SplitName, SplitSettings] = _optional_field({}, "overrides for single splits")
    trace_style: Literal["compact", "prose"] = _optional_field("compact", "how reference traces are rendered")

    @model_validator(mode="after")
    def _check_splits(self) -> Self:
        if not any(self.shares.model_dump().values()):
            raise ValueError("shares: at least one must be above zero")
        for split in SplitFractions.model_fields:
            entries, overrides = self.get_blend(split), self.get_split_settings(split)
            if (total := sum(entry.fraction for entry in entries)) > 1 + 1e-9:
                raise ValueError(f"blend: the fractions of the {split} split sum to {total:g}, which is above 1")
            if split in ("validation", "test") and any(isinstance(entry, BlendedNetwork) for entry in entries):
                raise ValueError(f"splits.{split}.blend: a measured network is blended into training splits only")
            if overrides.unsolved_only and split != "rl":
                raise ValueError(f"splits.{split}.unsolved_only: applies to the rl split only")
        return self

    def get_split_settings(self, split: str) -> SplitSettings:
        """Return the overrides of `split`, which are all defaults if it has none."""
        return next((overrides for name, overrides in self.splits.items() if name == split), _NO_OVERRIDES)

    def get_blend(self, split: str) -> tuple[BlendEntry, ...]:
        """Return the sources that each supply a fraction of `split`."""
        if (blend := self.get_split_settings(split).blend) is not None:
            return blend
        if isinstance(self.blend, tuple) and split in ("align", "sft", "rl"):
            return self.blend
        return ()

    def get_main_source(self, split: str) -> SuiteSource:
        """Return the source of the scenarios of `split` that no blend supplies."""
        overrides = self.get_split_settings(split)
        counts = self.train_questions if overrides.train_questions is None else overrides.train_questions
        return SuiteSource.model_construct(suite=overrides.suite or self.suite, train_questions=counts)

    def list_sources(self) -> list[ScenarioSource]:
        """Return every source that some split may draw from, with repeats."""
        sources: list[ScenarioSource] = [self]
        if isinstance(self.blend, PeriodicBlend):
            sources.append(self.blend)
        for split in SplitFractions.model_fields:
            sources += [self.get_main_source(split), *self.get_blend(split)]
        return sources

    def select_source(self, split: str, scenario_index: int) -> ScenarioSource:
        """Return the source of one scenario. Any run of consecutive scenarios has about the configured fractions."""
        if isinstance(self.blend, PeriodicBlend) and split == "sft" and (scenario_index + 1) % self.blend.every == 0:
            return self.blend
        position = (scenario_index + 1) * _GOLDEN_RATIO % 1  # a low-discrepancy sequence on [0, 1)
        for entry in self.get_blend(split):
            position -= entry.fraction
            if position < 0:
                return entry
        return self.get_main_source(split)

    def split_sizes(self, scenarios: int | None = None) -> dict[str, int]:
        """Return the number of scenarios in each split that has a share.

        Scenarios left over by rounding go first to empty splits, starting from the test split, and then to the splits
        with the largest remainders.

        Args:
            scenarios: The total, by default `self.scenarios`.
        """
        total = scenarios or self.scenarios
        shares = {split: share for split, share in reversed(self.shares.model_dump().items()) if share}
        exact = {split: total * share / sum(shares.values()) for split, share in shares.items()}
        sizes = dict.fromkeys(exact, 0)
        if min(exact.values()) >= 1:
            sizes = {split: int(size) for split, size in exact.items()}
        while sum(sizes.values()) < total:
            empty = [split for split, size in sizes.items() if not size]
            sizes[empty[0] if empty else max(sizes, key=lambda split: exact[split] - sizes[split])] += 1
        return dict(reversed(sizes.items()))


_NO_OVERRIDES = SplitSettings()
_GOLDEN_RATIO = (1 + 5**0.5) / 2
