"""The steps of a reference chain of thought. A step holds data only; `compact` and `prose` render it as text."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, Literal

from synth.generators.domain import Regime

Window = tuple[int, int]  # steps [start, stop)
TraceStyle = Literal["compact", "prose"]


@dataclass(frozen=True)
class TraceStep:
    """Base class of all steps. A step with `uses_graph` cannot be derived from a prompt that omits the graph."""

    uses_graph: ClassVar[bool] = False


@dataclass(frozen=True)
class TextStep(TraceStep):
    """A sentence that both renderers copy unchanged, for tasks that no other step type fits."""

    text: str


@dataclass(frozen=True)
class WindowStep(TraceStep):
    """The following steps refer to `window`."""

    window: Window


@dataclass(frozen=True)
class PeakStep(TraceStep):
    """`node` has an event in `window` with its extremum at `step`, or has no event there if `step` is None.

    `sign` is 1 for a surge and -1 for a drop. `role` marks the node's first event, or a candidate response to the
    event of the preceding step.
    """

    node: int
    window: Window
    step: int | None
    sign: int
    role: Literal["event", "first", "response"] = "event"


@dataclass(frozen=True)
class ParentsStep(TraceStep):
    """`parents` are the nodes with an edge into `node` during `window`."""

    uses_graph = True
    node: int
    window: Window
    parents: tuple[int, ...]


@dataclass(frozen=True)
class OrderStep(TraceStep):
    """The event at `leader` precedes the event at `follower` by `lag` steps."""

    leader: int
    follower: int
    lag: int


@dataclass(frozen=True)
class LagStep(TraceStep):
    """The peak of `target` follows that of `source` by `lag` steps. None: one cannot have caused the other."""

    source: int
    target: int
    lag: int | None


@dataclass(frozen=True)
class SteadyLagStep(TraceStep):
    """Most events of `source` recur at `target` after `lag` steps. None: there is no such lag."""

    source: int
    target: int
    lag: int | None


@dataclass(frozen=True)
class NearestLagStep(TraceStep):
    """`edge_lag` is the option closest to `peak_lag` less the response time. Prose only."""

    peak_lag: int
    edge_lag: int


@dataclass(frozen=True)
class HopStep(TraceStep):
    """The event that peaks at `target` at `target_step` came from the peak of `source` at `source_step`. Prose only."""

    uses_graph = True
    source: int
    target: int
    source_step: int
    target_step: int


@dataclass(frozen=True)
class MismatchStep(TraceStep):
    """The event of `source`, `lag` steps before that of `target`, cannot be its cause, by its sign, lag or size."""

    source: int
    target: int
    reason: Literal["sign", "lag", "size"]
    lag: int
    usual_lag: int


@dataclass(frozen=True)
class CommonCauseStep(TraceStep):
    """`coincident_nodes`, which `node` cannot reach, have events of the same `sign` near `step`."""

    uses_graph = True
    node: int
    step: int
    sign: int
    coincident_nodes: tuple[int, ...]


@dataclass(frozen=True)
class DominanceStep(TraceStep):
    """The matching event of `node` is larger than those of `rivals`."""

    node: int
    rivals: tuple[int, ...]


@dataclass(frozen=True)
class EdgeDependenceStep(TraceStep):
    """Whether the event that was just traced crosses the edge from `source` to `target`. Prose only."""

    source: int
    target: int
    crosses_edge: bool


@dataclass(frozen=True)
class TransferStep(TraceStep):
    """Over the whole series, `source` explains `target` best when it is delayed by `lag` steps (0: under one step)."""

    source: int
    target: int
    lag: int


@dataclass(frozen=True)
class OwnEventStep(TraceStep):
    """`node` has an event of `sign` at `step` that neither its parents nor the common cause explain."""

    uses_graph = True
    node: int
    step: int
    sign: int


@dataclass(frozen=True)
class SlowResponseStep(TraceStep):
    """`node` responds to its parents over several steps, which delays its peaks."""

    node: int


@dataclass(frozen=True)
class RegimeStep(TraceStep):
    """The value type and the periodic profile indicate `regime`."""

    regime: Regime


@dataclass(frozen=True)
class RoleStep(TraceStep):
    """`node` behaves as `role`, one of `synth.generators.domain.ROLES`."""

    node: int
    role: str


@dataclass(frozen=True)
class OriginStep(TraceStep):
    """No parent of `node` explains its event, so the event starts there. Prose only."""

    uses_graph = True
    node: int
    has_parents: bool


@dataclass(frozen=True)
class TrendStep(TraceStep):
    """The baseline of `node` follows `trend`, one of `synth.generators.domain.TRENDS`."""

    node: int
    trend: str


@dataclass(frozen=True)
class CandidateStep(TraceStep):
    """The following steps examine the event of `node` in `window`, which may be one step."""

    node: int
    window: Window


@dataclass(frozen=True)
class RejectionStep(TraceStep):
    """The preceding steps rule out the option at `option_index`."""

    option_index: int


class Reason(Enum):
    """Why an option is wrong. Each comment gives the meaning of `EliminationStep.nodes`."""

    NO_EVENT = auto()  # (node,): it has no event in the window
    NO_EDGE = auto()  # (source, target)
    NO_PATH = auto()  # (source, target)
    WRONG_ORDER = auto()  # (supposed cause, supposed effect): the effect does not peak later
    RELAY = auto()  # (node,): it is on the route, but is not its origin
    OFF_ROUTE = auto()  # (node,): it is upstream, but not on the route
    WRONG_SIGN = auto()  # ()
    WRONG_ROLE = auto()  # (node,)
    WRONG_TREND = auto()  # (node,); `value` is the index in TRENDS of the option's trend
    SMALLER_OWN_EVENT = auto()  # (node, the correct node)
    EDGE_INACTIVE = auto()  # (source, target) of the edge, which does not carry the option's event
    EDGE_ACTIVE = auto()  # (source, target) of the edge, which carries the option's event
    WRONG_REGIME = auto()  # (); `value` is the index in REGIMES of the option's regime
    WRONG_BEHAVIOUR = auto()  # (node,); `value` is the index in ROLES of the option's role
    LAG_TOO_SHORT = auto()  # (source, target); `value` is the option's lag
    LAG_TOO_LONG = auto()  # (source, target); `value` is the option's lag


@dataclass(frozen=True)
class EliminationStep(TraceStep):
    """The option at `option_index` is wrong for `reason`. Prose only."""

    option_index: int
    reason: Reason
    nodes: tuple[int, ...] = ()
    window: Window | None = None
    value: int = 0


@dataclass(frozen=True)
class StateStep(TraceStep):
    """The direction of the last change of `node`, and its offset from its median in percent of its range."""

    node: int
    direction: Literal["steady", "rising", "falling"]
    offset_percent: int


@dataclass(frozen=True)
class AnnouncementStep(TraceStep):
    """The question announces an event of `sign` at `source` in `steps_ahead` steps. `node` trails `source` by `lag`."""

    node: int
    source: int
    sign: int
    steps_ahead: int
    lag: int


@dataclass(frozen=True)
class OutlookStep(TraceStep):
    """What the history of `node` suggests for the next `horizon` steps. Prose only."""

    node: int
    horizon: int


@dataclass(frozen=True)
class MissingGraphStep(TraceStep):
    """The question needs the graph, and the prompt omits it."""


@dataclass(frozen=True)
class ConclusionStep(TraceStep):
    """The answer. `summary` holds the words that distinguish the chosen option, in the option's order."""

    summary: str
