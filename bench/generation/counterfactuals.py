"""Counterfactual scenarios, which allow the same questions as the original but differ in series or graph."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bench.simulation import SimulationResult
from synth.common.errors import InputError
from synth.scenario import Scenario


def generate_counterfactual_scenarios(
    simulation: SimulationResult, rng: np.random.Generator
) -> Iterator[tuple[str, SimulationResult]]:
    """Yield ("series" or "graph", simulation) in random order. Each is simulated in full, on the same noise."""
    if len(simulation.sources) < 2:
        return
    pair = [simulation.nodes[source].name for source in rng.choice(simulation.sources, 2, replace=False)]
    changes = {
        "series": _rotate_source_events(simulation.scenario, rng),
        "graph": _swap_nodes(simulation.scenario, *pair),
    }
    for kind in rng.permutation(list(changes)).tolist():
        with suppress(InputError):  # a change can make a scenario unstable
            yield (
                kind,
                SimulationResult(Scenario.parse(dict(simulation.scenario) | changes[kind], kind), simulation.words),
            )


def _rotate_source_events(scenario: Scenario, rng: np.random.Generator) -> dict[str, object]:
    """Keep the graph. Each source takes the next one's drift and events, and their edges' lags are permuted."""
    sources = [node for node in scenario.nodes if node.kind == "source" and not node.hidden]
    donors = {node.name: donor for node, donor in zip(sources, [*sources[1:], sources[0]], strict=True)}
    nodes = [
        node.model_copy(update={key: getattr(donors[node.name], key) for key in ("drifts", "events", "initial")})
        if node.name in donors
        else node
        for node in scenario.nodes
    ]
    lags = iter(rng.permutation([edge.lag for edge in scenario.edges if edge.source in donors]).tolist())
    edges = [edge.model_copy(update={"lag": next(lags)}) if edge.source in donors else edge for edge in scenario.edges]
    return {"nodes": nodes, "edges": edges}


def _swap_nodes(scenario: Scenario, first: str, second: str) -> dict[str, object]:
    """Keep the events at their sources, and exchange the edges of `first` and `second`."""
    other = {first: second, second: first}
    edges = [
        edge.model_copy(
            update={end: other.get(name, name) for end, name in (("source", edge.source), ("target", edge.target))}
        )
        for edge in scenario.edges
    ]
    return {"edges": sorted(edges, key=lambda edge: (scenario.index[edge.source], scenario.index[edge.target]))}
