"""Selects the examples of a report."""

from collections.abc import Sequence

import numpy as np

from bench.item import Item
from bench.scoring.metrics import ItemScore, group_by
from bench.scoring.parsing import extract_reasoning, get_forecast_target
from streasoner.evaluation.schemas import Example, Response

MAX_QUESTION_TYPES = 4  # per task
MAX_SERIES = 10  # per example; the nodes that the question refers to come first


def select_report_examples(items: Sequence[Item], results: Sequence[tuple[Response, ItemScore]]) -> list[Example]:
    """Return the first successful and the first unsuccessful prediction of each question type.

    Args:
        items: The split, indexed by `Response.idx`.
        results: The unperturbed responses with their scores.
    """
    examples = []
    for task_results in group_by(results, lambda result: result[1].task).values():
        groups = list(group_by(task_results, lambda result: result[1].form).values())
        for group in groups[:MAX_QUESTION_TYPES]:
            for expected in (True, False):
                matches = [result for result in group if _is_successful_prediction(result[1]) == expected]
                examples += [_build_example(items[response.idx], response, score) for response, score in matches[:1]]
    return examples


def _is_successful_prediction(score: ItemScore) -> bool:
    if score.kind == "forecast":
        return score.score < score.baselines["persistence"]
    return score.score == 1


def _build_example(item: Item, response: Response, score: ItemScore) -> Example:
    observation, segments = item.observation, response.segments or []
    marked_nodes = list(dict.fromkeys([*item.query.nodes, *(span.node for span in [*item.evidence, *segments])]))
    drawn_nodes = sorted(list(dict.fromkeys([*marked_nodes, *range(observation.nodes)]))[:MAX_SERIES])
    return Example(
        **score.model_dump(),
        idx=response.idx,
        did_well=_is_successful_prediction(score),
        question=item.question,
        options=dict(zip(item.letters, item.options, strict=True)),
        reasoning=extract_reasoning(response.response),
        response=response.response,
        names=list(observation.names),
        unit=observation.unit,
        series={
            node: [None if np.isnan(value) else value for value in observation.values[node]] for node in drawn_nodes
        },
        edges=None if observation.links is None else observation.edges,
        graph_hidden=item.hide_graph,
        marked=marked_nodes,
        evidence=list(item.evidence),
        segments=segments,
        future=get_forecast_target(item) if item.kind == "forecast" else None,
    )
