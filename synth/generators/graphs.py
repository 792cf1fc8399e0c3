"""Random directed graphs of the shapes that sensor networks take."""

import networkx as nx
import numpy as np

from synth.generators.domain import Topology


def sample_graph(topology: Topology, node_count: int, rng: np.random.Generator) -> nx.DiGraph:
    """Draw a connected graph on 0 to `node_count` - 1. Labels are shuffled, so they say nothing about position."""
    if topology == "chain":
        edges = [(node - 1, node) for node in range(1, node_count)]
    elif topology == "cycle":
        ring_size = int(rng.integers(3, max(node_count, 4)))
        edges = [(node, (node + 1) % ring_size) for node in range(ring_size)]
        edges += [(node, int(rng.integers(node))) for node in range(ring_size, node_count)]  # nodes that feed the ring
    else:
        edges = [(int(rng.integers(node // 3, node)), node) for node in range(1, node_count)]
        if topology == "confluence":
            edges = [(child, parent) for parent, child in edges]
        if topology == "random":
            edges += [tuple(rng.choice(node_count, 2, replace=False).tolist()) for _ in range(node_count // 3)]
            rank = rng.permutation(node_count)  # edges follow one order, so there is no cycle
            edges = [(a, b) if rank[a] < rank[b] else (b, a) for a, b in edges]
    labels = rng.permutation(node_count).tolist()
    graph = nx.DiGraph()
    graph.add_nodes_from(range(node_count))
    graph.add_edges_from(sorted({(labels[a], labels[b]) for a, b in edges}))
    return graph
