"""The stability of additive feedback."""

import numpy as np
lazy import networkx as nx

MAX_ITERATIONS = 500


def compute_loop_gain_bound(node_count: int, edges: list[tuple[int, int]], gains: list[float]) -> float:
    """Return an upper bound on the spectral radius of the gain matrix, which is tight unless it is under 1.

    With non-negative gains, a delayed system is stable for every lag exactly when that radius is under 1.

    Args:
        node_count: The number of nodes.
        edges: (source, target) indices.
        gains: The non-negative gain of each edge.
    """
    components = nx.strongly_connected_components(nx.DiGraph(edges))
    component_of = {node: index for index, component in enumerate(components) for node in component}
    cycle_edges = [
        index for index, (source, target) in enumerate(edges) if component_of[source] == component_of[target]
    ]
    if not cycle_edges:
        return 0.0
    source, target = np.array(edges)[cycle_edges].T
    gain = np.array(gains)[cycle_edges]
    vector = np.ones(node_count)
    for _ in range(MAX_ITERATIONS):
        product = np.bincount(target, gain * vector[source], node_count)
        bound = float((product / vector).max())  # Collatz–Wielandt
        if bound < 1:
            break
        vector += product  # iterating on I + G converges on periodic graphs too
        vector = np.maximum(vector / vector.max(), 1e-100)
    return bound
