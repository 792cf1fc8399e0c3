"""Demonstration episodes for SFT: the controller requests an item's evidence, span by span, and then accepts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bench.config import Selection
from bench.item import Item
from bench.scoring.parsing import format_completion
from bench.selection.episode import ACCEPT, Episode, format_call
from bench.selection.overview import Call, Overview
from bench.traces.compact import format_node_list
from synth.generators.procedural import choose_random

NOT_ENOUGH, ENOUGH = "That is not enough.", "That is enough."


def build_demonstration_turns(
    items: Iterable[Item], selection: Selection, overview_fraction: float, seed: int
) -> list[Item]:
    """Build the turns of both roles for SFT.

    Args:
        items: Questions. One without evidence or a trace, or with more spans than `selection.rounds`, is skipped.
        selection: The overview and segment settings.
        overview_fraction: The fraction of multiple-choice questions that are also asked on the overview alone.
        seed: Seed of that choice, and of the reasoner's guesses before its last round.
    """
    rng = np.random.default_rng(seed)
    turns: list[Item] = []
    for item in items:
        if 0 < len(item.evidence) <= selection.rounds and item.trace:
            turns += _build_episode_turns(Episode(item, selection), rng)
            if item.options and rng.random() < overview_fraction:
                turns.append(Episode(item, selection).build_overview_turn())
    return turns


def _build_episode_turns(episode: Episode, rng: np.random.Generator) -> Iterator[Item]:
    item, overview = episode.item, episode.overview
    previous: Call | None = None
    for round_number, span in enumerate(item.evidence, 1):
        call = overview.find_call(span)
        reasoning = _explain_call(overview, call, previous if item.has_graph else None)
        yield replace(episode.build_controller_turn(), trace=reasoning, answer=format_call(call))
        turn = episode.build_reasoner_turn(overview.get_segment(call))
        if round_number < len(item.evidence):  # a guess, since the right answer cannot be read from this prompt yet
            turn = replace(
                turn, trace=NOT_ENOUGH, answer=choose_random(rng, item.letters) if item.options else item.answer
            )
        if item.has_graph:
            turn = replace(turn, trace=f"{_format_parents(overview, call.node)} {turn.trace}")
        yield turn
        episode.record_round(call, format_completion(turn))
        previous = call
    if not episode.ended:
        yield replace(episode.build_controller_turn(), trace=ENOUGH, answer=ACCEPT)


def _explain_call(overview: Overview, call: Call, previous: Call | None) -> str:
    """Return the controller's reasoning for `call`, which quotes only the overview."""
    outlier_cells = np.flatnonzero(overview.is_outlier[call.node])
    if call.start not in outlier_cells and call.end not in outlier_cells:
        return f"Node {call.node} matters from {call.start} to {call.end}."
    if previous and call.node in overview.cells.parents(previous.node):
        # The cell stands just before the choice, since a small model matches only what lies a few tokens back.
        parents = _format_parents(overview, previous.node)
        return f"{parents} Near {previous.start}, Node {call.node} {_format_peak(overview, call)}."
    position = ""
    if outlier_cells[0] >= call.start - 1:
        position = "first "
    elif outlier_cells[-1] <= call.end + 1:
        position = "last "
    return f"Node {call.node} {position}{_format_peak(overview, call)}."


def _format_peak(overview: Overview, call: Call) -> str:
    values = overview.cells.values[call.node]
    cell = call.start + int(np.nanargmax(np.abs(values[call.start : call.end + 1] - np.nanmedian(values))))
    return f"{'peaks' if values[cell] > np.nanmedian(values) else 'dips'} at {cell}"


def _format_parents(overview: Overview, node: int) -> str:
    return f"Node {node} fed by {format_node_list(overview.cells.parents(node))}."
