"""The schema of a domain: a kind of sensor network, with its vocabulary, units, time scales and dynamics."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from synth.common.errors import InputError
from synth.common.schema import Schema, merge_settings, read_preset

DOMAIN_DIRECTORY = Path(__file__).parent / "domains"
REGIME_DIRECTORY = Path(__file__).parent / "regimes"
_BUNDLED_DOMAIN_NAMES = frozenset(path.stem for path in DOMAIN_DIRECTORY.glob("*.yaml"))

Topology = Literal["chain", "tree", "confluence", "cycle", "random"]
Network = Literal["runoff", "contagion", "demand", "ambient"]  # the kinds of scenario in `generators.field`
Regime = Literal["runoff", "rush_hour", "outbreak", "load"]
Role = Literal["relay", "storage", "cycler", "bottleneck"]
REGIMES: tuple[Regime, ...] = get_args(Regime)
ROLES: tuple[Role, ...] = get_args(Role)
TRENDS = ("cycle", "rise", "fall", "swell")


def require_ordered_range(bounds: tuple[float, float]) -> tuple[float, float]:
    """Return `bounds`, or raise ValueError if they are not in ascending order."""
    if bounds[0] > bounds[1]:
        raise ValueError(f"a range is [low, high], got {list(bounds)}")
    return bounds


Range = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(require_ordered_range)]


class TrendNames(Schema):
    """A node's name for each trend of its baseline."""

    cycle: str
    rise: str
    fall: str
    swell: str


class TimeScale(Schema):
    """A step duration, and the domain's natural period at that duration."""

    step: str = Field(description="the duration of a step")
    period: float = Field(ge=20, description="steps in the domain's natural cycle")


class Vocabulary(Schema):
    """The words that questions use. The defaults serve a scenario of no known domain."""

    system: str = "a sensor network"
    surge: str = Field("outside shocks", description="what raises a source, in the plural")
    drop: str = Field("outside losses", description="what lowers a source, in the plural")
    roots: TrendNames = TrendNames(
        cycle="Periodic source", rise="Growing source", fall="Fading source", swell="Passing source"
    )
    fed: TrendNames = TrendNames(
        cycle="Periodic relay", rise="Growing relay", fall="Fading relay", swell="Passing relay"
    )


class RoleWords(Schema):
    """What a domain calls a node of one role. The description says what the node is, not how its series looks."""

    name: str
    description: str


class DynamicsVocabulary(Schema):
    """The words that questions and prose traces use for a domain's own dynamics."""

    quantity: str = Field(description="what is measured, such as 'discharge'")
    site: str = Field(description="what a node is, such as 'gauge'")
    link: str = Field(description="the verb phrase of an edge, such as 'drains into'")
    common_cause: str = Field(description="one event of the hidden common cause, with its article")
    rise: str = Field(description="one local event that raises a node, with its article")
    fall: str = Field(description="one local event that lowers a node, with its article")
    summary: str = Field(description="a clause that describes the system")
    edge: str = Field("edge", description="what an edge is, such as 'channel'")
    delay: str = Field("the travel time", description="what the lag of an edge is, with its article")
    high_event: str = Field("surge", description="what a peak is while it propagates, such as 'flood wave'")
    low_event: str = Field("drop", description="what a dip is while it propagates, such as 'low-flow spell'")
    roles: dict[Role, RoleWords] = Field(min_length=len(ROLES))


class ProfilePeak(Schema):
    """A Gaussian bump in a periodic profile."""

    center: float = Field(description="in steps from the start of the period")
    width: PositiveFloat = Field(description="the standard deviation, in steps")
    height: float = Field(ge=-4, le=4, description="relative to a typical event")


class Profile(Schema):
    """A periodic pattern that every node shows in phase, such as a day or a year."""

    period: int = Field(ge=2, le=4096, description="in steps")
    peaks: tuple[ProfilePeak, ...] = Field(min_length=1)
    weekend_scale: float = Field(1, ge=0, le=2, description="multiplies the peaks in two of every seven periods")


class Dynamics(Schema):
    """How a domain behaves in suites that have difficulty settings. `regime` names the file of its defaults."""

    regime: Regime
    words: DynamicsVocabulary
    step: str = Field(description="the duration of a step")
    unit: str = Field("", description="by default, the domain's")
    topologies: tuple[Literal["chain", "tree", "confluence", "random"], ...] = Field(min_length=1)
    shape: Literal["pulse", "recession", "hydrograph"]
    rise_fraction: float = Field(ge=0, le=1, description="of events; the others are negative")
    contrast: float = Field(gt=0, le=2, description="the change of a value's logarithm in a typical event")
    counts: bool = Field(False, description="values are Poisson counts")
    profile: Profile | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_regime_defaults(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("regime") in REGIMES:
            return merge_settings(read_preset(data["regime"], REGIME_DIRECTORY), data)
        return data


class Domain(Schema):
    """A domain file. The fields from `clocks` to `reversal` drive `generators.procedural`."""

    format_version: Literal[1] = 1
    name: str
    words: Vocabulary
    unit: str
    level: Range = Field(description="a source's baseline, drawn log-uniformly")
    clocks: tuple[TimeScale, ...] = Field(min_length=1)
    topologies: tuple[Topology, ...] = Field(min_length=1)
    coupling: Literal["diffusive", "additive"]
    diffusion: Literal["constant", "sqrt", "proportional"] = "constant"
    noise: Range = Field((0.003, 0.008), description="σ as a fraction of the level")
    response: Range = Field((0.9, 1.5), description="the rate per step at which a node follows its parents")
    shapes: tuple[Literal["pulse", "recession"], ...] = Field(("pulse",), min_length=1)
    saturating: bool = Field(False, description="steady sources are logistic, not mean-reverting")
    reversal: float = Field(0.0, ge=0, le=1, description="probability that one edge reverses during a scenario")
    dynamics: Dynamics | None = Field(None, description="drives `generators.dynamic`")

    def get_dynamics(self) -> Dynamics:
        """Return `dynamics`, or raise InputError if the domain file has no such section."""
        if self.dynamics is None:
            raise InputError(f"domain '{self.name}' has no `dynamics` section, which a suite with `difficulty` needs")
        return self.dynamics


def load_domain(name_or_path: str) -> Domain:
    """Load a bundled domain by name, or a domain file by path.

    Raises:
        InputError: If there is no such domain or the file is invalid.
    """
    if name_or_path in _BUNDLED_DOMAIN_NAMES:
        return _load_bundled_domain(name_or_path)
    return _parse_domain(name_or_path)


def _parse_domain(name_or_path: str) -> Domain:
    return Domain.parse(read_preset(name_or_path, DOMAIN_DIRECTORY), name_or_path)


_load_bundled_domain = cache(_parse_domain)  # a user's file is not cached, because it may be edited between calls
