"""The validated description of a simulated network. Time is in steps, and rates are per step."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from synth.common.schema import Schema
from synth.stability import compute_loop_gain_bound

MAX_NODES = 100_000
MAX_VALUES = 50_000_000  # nodes × steps, and nodes × sub-steps in the longest lag
MAX_UPDATES = 2_000_000_000  # (nodes + edges) × steps × substeps


class Drift(Schema):
    """The drift f(X, t), from step `start` until the next drift begins."""

    kind: Literal["mean_reverting", "sinusoidal", "logistic", "constant"] = "mean_reverting"
    start: int = Field(0, ge=0)
    baseline: float = Field(0.0, description="μ; the capacity K if logistic; the starting level if constant")
    kappa: float = Field(0.2, ge=0, description="κ, the rate of reversion to the baseline")
    amplitude: float = Field(0.0, description="A, if sinusoidal")
    omega: float = Field(0.0, description="ω in radians per step, if sinusoidal")
    phase: float = Field(0.0, description="φ, if sinusoidal")
    rate: float = Field(0.0, description="r if logistic; the change per step if constant")

    @model_validator(mode="after")
    def _check_logistic(self) -> Self:
        if self.kind == "logistic" and (self.baseline <= 0 or self.rate < 0):
            raise ValueError("a logistic drift needs baseline > 0 and rate >= 0")
        return self

    @property
    def relaxation_rate(self) -> float:
        """The rate at which a small displacement decays under this drift."""
        return {"logistic": self.rate, "constant": 0.0}.get(self.kind, self.kappa)


class Diffusion(Schema):
    """The diffusion g(X): σ, σ√|X| or σ(1 + α|X|)."""

    kind: Literal["constant", "sqrt", "proportional"] = "constant"
    sigma: float = Field(0.0, ge=0)
    alpha: float = Field(0.0, ge=0)


class Event(Schema):
    """An external input, added to the drift in steps [start, start + duration)."""

    start: float = Field(ge=0)
    duration: float = Field(gt=0)
    size: float = Field(description="the input per step at its peak; negative for a drop")
    shape: Literal["pulse", "plateau", "recession", "hydrograph"] = "pulse"


class Sensor(Schema):
    """The measurement model of a node. The fields apply to the state in the order listed."""

    exponential: bool = Field(False, description="the state is the logarithm of the quantity")
    power: float = Field(1.0, gt=0, le=4, description="as in a rating curve; unless it is 1, a negative state reads 0")
    gain: float = Field(1.0, gt=0, le=1e15)
    profile: tuple[NonNegativeFloat, ...] = Field(
        (), description="factors for steps 0, 1, ..., repeated: a day or a week"
    )
    ceiling: float | None = None
    overflow: float = Field(0.0, ge=0, le=1, description="the fraction of the excess over the ceiling that is reported")
    floor: float | None = None
    noise: float = Field(0.0, ge=0, le=3, description="the standard deviation of a value's logarithm")
    counts: bool = Field(False, description="a value is a Poisson count at that rate")
    resolution: float = Field(0.0, ge=0, description="values are rounded to multiples of this")


class Node(Schema):
    """One node with its dynamics and its sensor."""

    name: str = Field(min_length=1)
    kind: Literal["source", "propagation"] = "propagation"
    description: str = ""
    drifts: tuple[Drift, ...] = Field((Drift(),), min_length=1)
    diffusion: Diffusion = Diffusion()
    coupling: float = Field(1.0, ge=0, description="λ, how strongly the node follows its parents")
    events: tuple[Event, ...] = ()
    initial: float | None = Field(None, description="the value up to step 0; by default the equilibrium")
    hidden: bool = Field(False, description="acts on the others but has no sensor")
    sensor: Sensor | None = Field(None, description="by default the state is observed directly")

    @model_validator(mode="after")
    def _check_drifts(self) -> Self:
        starts = [drift.start for drift in self.drifts]
        if starts[0] != 0 or starts != sorted(set(starts)):
            raise ValueError("drifts: the first must start at 0, and each later than the one before")
        if self.kind == "propagation" and (self.events or any(d.kind != "mean_reverting" for d in self.drifts)):
            raise ValueError("kind: only a source has events or a drift other than mean_reverting")
        return self


class Modulation(Schema):
    """Multiplies an edge's weight in steps [start, stop)."""

    start: int = Field(ge=0)
    stop: int
    multiplier: float = Field(ge=0)


class Edge(Schema):
    """A directed edge between node names. It carries the source's value after `lag` steps."""

    source: str
    target: str
    weight: float = Field(1.0, gt=0)
    lag: float = Field(0.0, ge=0, description="τ in steps, rounded to a sub-step")
    schedule: tuple[Modulation, ...] = ()

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        end = 0
        for index, modulation in enumerate(self.schedule):
            if not end <= modulation.start < modulation.stop:
                raise ValueError(f"schedule.{index}: ranges must be in order, not empty and not overlapping")
            end = modulation.stop
        return self

    @property
    def peak_weight(self) -> float:
        """The largest weight over the schedule."""
        return self.weight * max([1.0, *(modulation.multiplier for modulation in self.schedule)])


class SensorCorruption(Schema):
    """Measurement faults that apply to all nodes."""

    gaps: float = Field(0.0, ge=0, le=0.5, description="fraction of values that are missing, in short runs")
    jitter: float = Field(0.0, ge=0, lt=0.5, description="the maximum offset of a sample from its step, in steps")
    resolution: float = Field(0.0, ge=0, description="values are rounded to multiples of this")
    outliers: float = Field(0.0, ge=0, le=0.2, description="fraction of values that are outliers")
    heavy_tails: float = Field(0.0, ge=0, description="scale of Student-t(3) sensor noise, as a fraction of the range")


class Scenario(Schema):
    """A network of stochastic differential equations. Validation rejects one that is unstable or too large."""

    format_version: Literal[1] = 1
    description: str = ""
    domain: str = ""
    unit: str = ""
    step: str = Field("", description="how long a step is, such as '1 hour'")
    steps: int = Field(ge=2)
    substeps: int = Field(4, ge=1, le=4096)
    coupling: Literal["diffusive", "additive"] = "diffusive"
    seed: int = Field(0, ge=0, lt=2**63)
    nodes: tuple[Node, ...] = Field(min_length=1, max_length=MAX_NODES)
    edges: tuple[Edge, ...] = ()
    mess: SensorCorruption = SensorCorruption()

    @property
    def index(self) -> dict[str, int]:
        """The index of each node, by name."""
        return {node.name: index for index, node in enumerate(self.nodes)}

    @model_validator(mode="after")
    def _check_feasible(self) -> Self:
        self._check_names()
        self._check_size()
        self._check_stability()
        return self

    def _check_names(self) -> None:
        indices = self.index
        for index, node in enumerate(self.nodes):
            if indices[node.name] != index:
                raise ValueError(f"nodes.{index}.name: '{node.name}' is used twice")
        if all(node.hidden for node in self.nodes):
            raise ValueError("nodes: every node is hidden")
        seen_edges = set()
        for index, edge in enumerate(self.edges):
            for field, name in (("source", edge.source), ("target", edge.target)):
                if name not in indices:
                    raise ValueError(f"edges.{index}.{field}: unknown node '{name}'")
            if edge.source == edge.target or (edge.source, edge.target) in seen_edges:
                raise ValueError(f"edges.{index}: {edge.source}->{edge.target} is a self-loop or a duplicate")
            seen_edges.add((edge.source, edge.target))

    def _check_size(self) -> None:
        if len(self.nodes) * self.steps > MAX_VALUES:
            raise ValueError(f"steps: nodes × steps exceeds the limit of {MAX_VALUES:,}")
        if (len(self.nodes) + len(self.edges)) * self.steps * self.substeps > MAX_UPDATES:
            raise ValueError(f"substeps: (nodes + edges) × steps × substeps exceeds the limit of {MAX_UPDATES:,}")
        for index, edge in enumerate(self.edges):
            if len(self.nodes) * edge.lag * self.substeps > MAX_VALUES:
                raise ValueError(f"edges.{index}.lag: nodes × lag × substeps exceeds the limit of {MAX_VALUES:,}")

    def _check_stability(self) -> None:
        indices = self.index
        inflow = [0.0] * len(self.nodes)
        if self.coupling == "diffusive":
            for edge in self.edges:
                inflow[indices[edge.target]] += edge.peak_weight
        for index, node in enumerate(self.nodes):
            rate = max(drift.relaxation_rate for drift in node.drifts) + node.coupling * inflow[index]
            if rate > self.substeps:
                raise ValueError(
                    f"substeps: node '{node.name}' relaxes at {rate:.3g} per step, which is unstable "
                    f"with {self.substeps} sub-steps; raise substeps to {int(rate) + 1} or more"
                )
        if self.coupling == "additive":
            min_rates = [max(min(drift.relaxation_rate for drift in node.drifts), 1e-12) for node in self.nodes]
            endpoints = [(indices[edge.source], indices[edge.target]) for edge in self.edges]
            gains = [
                self.nodes[target].coupling * edge.peak_weight / min_rates[target]
                for edge, (_, target) in zip(self.edges, endpoints, strict=True)
            ]
            if (gain := compute_loop_gain_bound(len(self.nodes), endpoints, gains)) >= 1:
                raise ValueError(
                    f"edges: unstable dynamics: a cycle multiplies a flow by {gain:.3g} per edge; "
                    "lower weight or coupling, or raise kappa, until coupling × weight / kappa is under 1"
                )
