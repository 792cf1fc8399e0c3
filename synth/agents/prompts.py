"""The prompts of the agents."""

import json
from dataclasses import dataclass

import numpy as np

from synth.agents.schemas import EVENT_DURATION_RANGE, LAG_RANGE, Structure, compute_events_per_source, format_edge_key
from synth.common.observation import Observation
from synth.common.schema import Schema

MAX_VALUES_PER_NODE = 60


@dataclass(frozen=True)
class ScenarioSpec:
    """The requested properties of a scenario. `nodes` and `steps` are counts."""

    domain: str
    layout: str
    nodes: int
    steps: int
    seed: int


def build_writer_prompt(spec: ScenarioSpec) -> str:
    """Ask for a story about a sensor network."""
    return f"""Invent a realistic sensor network in this field: {spec.domain}.
It has exactly {spec.nodes} nodes, numbered from 0 and laid out as {spec.layout}. All measure one quantity.
The record is {spec.steps} steps long. In under {150 + 30 * spec.nodes} words, say:
- what is measured, its unit, and how long a step is;
- each node's name, role and usual level, and whether it is a source (driven from outside) or a propagation node \
(it only follows other nodes). Node 0 is a source and node {spec.nodes - 1} is not. A path must lead from some \
source to every propagation node;
- each directed edge, its delay ({LAG_RANGE[0]} to {LAG_RANGE[1]} steps), and when it is stronger or weaker;
- each source's background pattern and about {compute_events_per_source(spec.steps)} separate events, each lasting \
{EVENT_DURATION_RANGE[0]} to {EVENT_DURATION_RANGE[1]} steps, with the step at which it starts. \
Events stand far above the noise, are all surges or all drops, and do not coincide with another source's."""


def build_parser_prompt(story: str) -> str:
    """Ask for the nodes and edges of a story as JSON."""
    return f"""<story>
{story}
</story>
Record this sensor network as JSON, adding nothing of your own.
description: one sentence on the whole system. unit: of the readings. step: how long one is, such as "1 hour".
coupling: "additive" if inflows add up (water, vehicles), "diffusive" if levels even out (heat, pressure).
events: whether they are "surges" or "drops".
node_0, node_1 and so on: each node's name, its kind and a sentence on its role. Names and descriptions appear in \
exam questions, so they give no node numbers, event times or delays.
fed_by: the numbers of the nodes that have an edge into this one."""


def build_scenario_judge_prompt(story: str, structure: Structure) -> str:
    """Ask whether a story is plausible and its parsed structure is faithful."""
    return f"""<story>
{story}
</story>
<record>
{structure.model_dump_json()}
</record>
You review a sensor network before it is simulated. Is the story plausible and free of contradictions, with every \
effect after its cause? Does the record have the story's nodes, kinds and edges, each in the right direction? \
(Levels, delays and events are recorded later.)
Reply as JSON. feedback: what must change, if anything. approved: true or false. at_fault: "writer" if the story \
must change, "parser" if only the record must, else "nobody"."""


def build_dynamics_prompt(story: str, structure: Structure, step_count: int) -> str:
    """Ask for the SDE parameters of each node."""
    return f"""{_format_network(story, structure, step_count)}
Choose each node's stochastic dynamics to match the story, as JSON with a key for each node.
baseline: its level without inflow, in {structure.unit}. kappa_percent: how much of a displacement fades in a step.
coupling_percent: how strongly it follows its parents. noise_permille: noise a step, in thousandths of the baseline.
diffusion: whether noise is constant, grows with the level's square root, or is proportional to the level.
A source has a pattern, and changes that replace it from their start step. amplitude_percent (of the baseline), \
period_steps and peak_step matter only if it is sinusoidal.
A source has about {compute_events_per_source(step_count)} events, at least 25 steps apart, and not at the same time \
as another source's. height_percent: how far one moves the source, as a share of its baseline."""


def build_adjacency_prompt(story: str, structure: Structure, step_count: int, parameters: Schema) -> str:
    """Ask for the weight, lag and schedule of each edge, given the nodes' `parameters`."""
    gain_hints = {
        "additive": "A target gains coupling × weight / kappa times its parent's level. Keep that near 1 along a "
        "chain and under 1 around a cycle, multipliers included.",
        "diffusive": "A target follows its parent closely when coupling × weight is well above its kappa.",
    }
    return f"""{_format_network(story, structure, step_count)}
<dynamics>
{parameters.model_dump_json()}
</dynamics>
Choose each edge's strength and delay to match the story, as JSON with a key for each edge.
weight_percent: its usual strength. {gain_hints[structure.coupling]}
lag: its delay in steps. Give the edges into one node clearly different lags.
schedule: windows of steps in which the weight is scaled by multiplier_percent. Each ends early if the next \
begins. Leave it empty if the edge never changes."""


def build_parameter_judge_prompt(
    story: str, structure: Structure, completions: tuple[Schema, ...], observation: Observation
) -> str:
    """Ask whether the simulated `observation` matches the story."""
    parameters = "\n".join(completion.model_dump_json() for completion in completions)
    return f"""{_format_network(story, structure, observation.steps)}
<parameters>
{parameters}
</parameters>
<simulation>
{_format_series(observation)}
</simulation>
You review a simulation. Are the levels realistic and the story's patterns there? Does each event stand out at its \
source, apart from the others, and then show downstream after the delay?
Reply as JSON. feedback: which parameters must change and how, if any. approved: true or false."""


def format_schema_instruction(schema: type[Schema]) -> str:
    """State the schema in the prompt, because a server may ignore it, or enforce it without showing it."""
    return f"\nThe reply must fit this JSON schema:\n{json.dumps(schema.model_json_schema(), separators=(',', ':'))}"


def build_revision_prompt(feedback: str) -> str:
    """Ask an agent to revise its previous completion."""
    return f"That was not accepted: {feedback}\nGive the whole of it again, corrected where the fault is yours."


def _format_network(story: str, structure: Structure, step_count: int) -> str:
    nodes = "\n".join(f"node_{index}: {node.name} ({node.kind})" for index, node in enumerate(structure.nodes))
    edges = ", ".join(map(format_edge_key, structure.edges))
    return f"""<story>
{story}
</story>
There are {step_count} steps of {structure.step}, the coupling is {structure.coupling}, and events \
are {structure.events}.
{nodes}
Edges, each from its first node to its second: {edges}"""


def _format_series(observation: Observation) -> str:
    stride = -(-observation.steps // MAX_VALUES_PER_NODE)
    return "\n".join(
        f"node_{index}: lowest {values.min():.4g} at step {values.argmin()}, highest {values.max():.4g} at step "
        f"{values.argmax()}; every {stride} steps: {' '.join(np.char.mod('%.3g', values[::stride]))}"
        for index, values in enumerate(observation.values)
    )
