"""Converts the agents' completions into a scenario, in the units of the simulator."""

import math
from itertools import pairwise
from typing import Any

from synth.agents.prompts import ScenarioSpec
from synth.agents.schemas import Structure, format_edge_key
from synth.common.schema import Schema
from synth.scenario import Scenario

# The schemas are created at run time, and `Scenario.parse` validates the result, so both are plain data here.
type Fields = dict[str, Any]


def build_scenario(spec: ScenarioSpec, structure: Structure, dynamics: Schema, adjacency: Schema) -> Scenario:
    """Build the scenario that the agents describe.

    Args:
        spec: The requested domain, length and seed.
        structure: The nodes and edges.
        dynamics: An instance of `build_dynamics_schema(structure, ...)`.
        adjacency: An instance of `build_adjacency_schema(structure, ...)`.

    Raises:
        InputError: If a parameter is invalid. The message names the field.
    """
    sign = 1 if structure.events == "surges" else -1
    nodes = [
        node.model_dump() | _build_node(parameters, sign)
        for node, parameters in zip(structure.nodes, dynamics.model_dump().values(), strict=True)
    ]
    links = adjacency.model_dump()
    edges = [
        {"source": nodes[edge.source]["name"], "target": nodes[edge.target]["name"]}
        | _build_edge(links[format_edge_key(edge)])
        for edge in structure.edges
    ]
    fields = structure.model_dump(include={"description", "unit", "step", "coupling"})
    fields |= {"domain": spec.domain, "steps": spec.steps, "seed": spec.seed, "nodes": nodes, "edges": edges}
    return Scenario.parse(fields | {"substeps": _compute_substeps(nodes, edges)}, "the scenario")


def _build_node(parameters: Fields, sign: int) -> Fields:
    patterns = [
        parameters.get("pattern", parameters),
        *sorted(parameters.get("changes", ()), key=lambda change: change["start"]),
    ]
    return {
        "drifts": [_build_drift(pattern) for pattern in patterns],
        "diffusion": _build_diffusion(parameters, patterns[0]["baseline"]),
        "coupling": parameters["coupling_percent"] / 100,
        "events": [_build_event(event, patterns, sign) for event in parameters.get("events", ())],
    }


def _build_drift(pattern: Fields) -> Fields:
    kind = pattern.get("kind", "mean_reverting")
    drift = {"kind": kind, "start": pattern.get("start", 0), "baseline": pattern["baseline"]}
    drift["rate" if kind == "logistic" else "kappa"] = pattern["kappa_percent"] / 100
    if kind == "sinusoidal":
        drift["amplitude"] = pattern["baseline"] * pattern["amplitude_percent"] / 100
        drift["omega"] = math.tau / pattern["period_steps"]
        drift["phase"] = (math.pi / 2 - drift["omega"] * pattern["peak_step"]) % math.tau
    return drift


def _build_diffusion(parameters: Fields, baseline: float) -> Fields:
    """Scale each kind of diffusion so that it gives the stated noise at the node's baseline."""
    noise = baseline * parameters["noise_permille"] / 1000
    parameters_by_kind = {
        "constant": {"sigma": noise},
        "sqrt": {"sigma": noise / math.sqrt(baseline)},
        "proportional": {"sigma": noise / 2, "alpha": 1 / baseline},
    }
    return {"kind": parameters["diffusion"], **parameters_by_kind[parameters["diffusion"]]}


def _build_event(event: Fields, patterns: list[Fields], sign: int) -> Fields:
    """Compute the forcing that moves a mean-reverting node by the stated height within the event's duration."""
    pattern = [pattern for pattern in patterns if pattern.get("start", 0) <= event["start"]][-1]
    kappa, height = pattern["kappa_percent"] / 100, pattern["baseline"] * event["height_percent"] / 100
    size = sign * height * kappa / -math.expm1(-kappa * event["duration"])
    return {"start": event["start"], "duration": event["duration"], "shape": event["shape"], "size": size}


def _build_edge(link: Fields) -> Fields:
    windows = {window["start"]: window for window in link["schedule"]}
    schedule = [
        {
            "start": start,
            "stop": min(start + windows[start]["duration"], next_start),
            "multiplier": windows[start]["multiplier_percent"] / 100,
        }
        for start, next_start in pairwise([*sorted(windows), math.inf])
    ]
    return {"weight": link["weight_percent"] / 100, "lag": link["lag"], "schedule": schedule}


def _compute_substeps(nodes: list[Fields], edges: list[Fields]) -> int:
    """Use twice the fastest relaxation rate, so that instability comes from the parameters and not the solver."""
    inflow = {node["name"]: 0.0 for node in nodes}
    for edge in edges:
        inflow[edge["target"]] += edge["weight"] * max([1, *(window["multiplier"] for window in edge["schedule"])])
    return max(4, 2 * math.ceil(1 + max(node["coupling"] * inflow[node["name"]] for node in nodes)))
