"""The JSON schemas of the agents' completions.

A schema is built for each scenario, so that a server that enforces it cannot omit a node, add one, or refer to a step
outside the series. Rates are integer percentages, because llama.cpp enforces bounds only on integers. No field has a
default, because strict schemas allow none.
"""

from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import Field, create_model

from synth.common.schema import Schema

STEPS_PER_EVENT = 40
EVENT_DURATION_RANGE = (6, 9)
LAG_RANGE = (1, 12)
MIN_EVENT_START = 8  # an event is measured against the steps before it
MAX_PARENTS = 4
_MAX_NAME_LENGTH = 40

Name = Annotated[str, Field(min_length=1, max_length=_MAX_NAME_LENGTH)]
Sentence = Annotated[str, Field(min_length=1, max_length=300)]
Kappa = Annotated[int, Field(ge=10, le=50)]
Level = Annotated[float, Field(gt=0)]


class NodeSpec(Schema):
    """A node of the network."""

    name: Name
    kind: Literal["source", "propagation"]
    description: Sentence


class EdgeSpec(Schema):
    """A directed edge between node indices."""

    source: int
    target: int


class NetworkSpec(Schema):
    """The properties of the whole network."""

    description: Sentence
    unit: Name
    step: Name
    coupling: Literal["diffusive", "additive"]
    events: Literal["surges", "drops"]


class Structure(NetworkSpec):
    """The network with its nodes and edges."""

    nodes: list[NodeSpec]
    edges: list[EdgeSpec]

    @classmethod
    def from_completion(cls, completion: Schema) -> Self:
        """Convert the parser's completion, repairing what a schema cannot forbid: duplicates and self-loops."""
        fields = completion.model_dump()
        nodes = [fields.pop(key) for key in list(fields) if key.startswith("node_")]
        edges = [
            {"source": source, "target": target}
            for target, node in enumerate(nodes)
            for source in sorted(set(node.pop("fed_by")) - {target})
        ]
        if len({node["name"] for node in nodes}) < len(nodes):
            for index, node in enumerate(nodes):
                node["name"] = f"{node['name'][: _MAX_NAME_LENGTH - 3]} {_format_letter_suffix(index)}"
        return cls(**fields, nodes=nodes, edges=edges)

    def find_error(self) -> str | None:
        """Return why the graph is invalid, or None. This check precedes the judge, to save a request."""
        graph = nx.empty_graph(len(self.nodes), nx.DiGraph)
        graph.add_edges_from((edge.source, edge.target) for edge in self.edges)
        sources = [index for index, node in enumerate(self.nodes) if node.kind == "source"]
        if unreached := set(graph).difference(*nx.bfs_layers(graph, sources)):
            return f"no path leads from a source to node {min(unreached)}"
        return None


class Verdict(Schema):
    """A judge's feedback and decision."""

    feedback: Annotated[str, Field(max_length=800)]  # first, so that a judge reasons before it decides
    approved: bool

    @property
    def reason(self) -> str:
        return self.feedback.strip() or "the judge gave no reason"


class ScenarioVerdict(Verdict):
    """A verdict that names the agent that must revise."""

    at_fault: Literal["writer", "parser", "nobody"]


class Pattern(Schema):
    """The drift of a source node."""

    kind: Literal["mean_reverting", "sinusoidal", "logistic"]
    baseline: Level
    kappa_percent: Kappa
    amplitude_percent: Annotated[int, Field(ge=0, le=20)]
    period_steps: Annotated[int, Field(ge=12, le=720)]
    peak_step: Annotated[int, Field(ge=0, le=720)]


class NodeBehavior(Schema):
    """The coupling and noise of any node."""

    coupling_percent: Annotated[int, Field(ge=80, le=150)]
    diffusion: Literal["constant", "sqrt", "proportional"]
    noise_permille: Annotated[int, Field(ge=1, le=10)]


class PropagationNode(NodeBehavior):
    """The parameters of a node that only follows its parents."""

    baseline: Level
    kappa_percent: Kappa


def build_structure_schema(node_count: int) -> type[Schema]:
    """Build the parser's schema: a key per node. The first node is a source, and the last has a parent."""
    parents = _build_list_type(_build_int_type(0, node_count - 1), 0, MAX_PARENTS)
    required_parents = _build_list_type(_build_int_type(0, node_count - 2), 1, MAX_PARENTS)
    first = create_model("First", __base__=NodeSpec, kind=Literal["source"], fed_by=parents)
    middle = create_model("Middle", __base__=NodeSpec, fed_by=parents)
    last = create_model("Last", __base__=NodeSpec, kind=Literal["propagation"], fed_by=required_parents)
    node_schemas = [first, *[middle] * (node_count - 2), last]
    node_fields: dict[str, Any] = {f"node_{index}": schema for index, schema in enumerate(node_schemas)}
    return create_model("Structure", __base__=NetworkSpec, **node_fields)


def build_dynamics_schema(structure: Structure, step_count: int) -> type[Schema]:
    """Build the dynamics agent's schema, with the keys `node_0`, `node_1` and so on."""
    event = _build_schema(
        "Event",
        start=_build_int_type(MIN_EVENT_START, step_count - 2 * EVENT_DURATION_RANGE[1]),
        duration=_build_int_type(*EVENT_DURATION_RANGE),
        height_percent=_build_int_type(40, 300 if structure.events == "surges" else 80),
        shape=Literal["pulse", "plateau", "recession"],
    )
    change = create_model("Change", __base__=Pattern, start=_build_int_type(1, step_count - 1))
    event_count = compute_events_per_source(step_count)
    events = _build_list_type(event, max(1, event_count - 1), event_count + 1)
    source = create_model(
        "Source", __base__=NodeBehavior, pattern=Pattern, changes=_build_list_type(change, 0, 2), events=events
    )
    schema_by_kind = {"source": source, "propagation": PropagationNode}
    return _build_schema(
        "Dynamics", **{f"node_{index}": schema_by_kind[node.kind] for index, node in enumerate(structure.nodes)}
    )


def build_adjacency_schema(structure: Structure, step_count: int) -> type[Schema]:
    """Build the adjacency agent's schema, with a key per edge."""
    span = {"start": _build_int_type(0, step_count - 1), "duration": _build_int_type(1, step_count)}
    window = _build_schema("Window", **span, multiplier_percent=_build_int_type(0, 300))
    link = _build_schema(
        "Link",
        weight_percent=_build_int_type(5, 150),
        lag=_build_int_type(*LAG_RANGE),
        schedule=_build_list_type(window, 0, 4),
    )
    return _build_schema("Adjacency", **{format_edge_key(edge): link for edge in structure.edges})


def format_edge_key(edge: EdgeSpec) -> str:
    """Return the edge's schema key: `edge_0_1` leads from node 0 to node 1."""
    return f"edge_{edge.source}_{edge.target}"


def compute_events_per_source(step_count: int) -> int:
    """Return the typical number of events of a source in a series of `step_count` steps."""
    return max(1, round(step_count / STEPS_PER_EVENT))


def _format_letter_suffix(index: int) -> str:
    """Return A to Z, then AA to ZZ. A digit in a name could be mistaken for the node index."""
    return chr(ord("A") + index % 26) * (1 + index // 26)


def _build_schema(name: str, **fields: Any) -> type[Schema]:
    return create_model(name, __base__=Schema, **fields)


def _build_int_type(low: int, high: int) -> Any:
    return Annotated[int, Field(ge=low, le=high)]


def _build_list_type(element: Any, min_length: int, max_length: int) -> Any:
    return Annotated[list[element], Field(min_length=min_length, max_length=max_length)]
