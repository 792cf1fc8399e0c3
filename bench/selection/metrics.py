"""Metrics of segment selection: how much of the series was read, and how well that matches the evidence."""

from collections.abc import Sequence

import numpy as np

from bench.item import Item, Span

MIN_SUFFICIENT_COVERAGE = 0.5  # the fraction of the evidence from which a question counts towards SER


def compute_selection_metrics(item: Item, segments: Sequence[Span]) -> dict[str, float]:
    """Compute the selection metrics of one question.

    Args:
        item: The question. Its `evidence` may be empty.
        segments: The segments that were read, in order.

    Returns:
        The metrics by their keys in `metrics.json`. A metric that needs segments or evidence is absent without them.
    """
    read_mask, evidence_mask = np.zeros((2, *item.observation.values.shape), bool)
    for node, start, stop in item.evidence:
        evidence_mask[node, start:stop] = True
    hit_count = redundant_count = 0
    for node, start, stop in segments:
        hit_count += evidence_mask[node, start:stop].any()
        redundant_count += read_mask[node, start:stop].all()
        read_mask[node, start:stop] = True
    metrics = {"rounds": len(segments), "share_of_record": read_mask.mean()}
    if segments:
        metrics["share_read"] = read_mask[read_mask.any(axis=1)].mean()
        metrics["redundancy"] = redundant_count / len(segments)
    if item.evidence:
        metrics["gtc"] = read_mask[evidence_mask].mean()
        metrics["ser"] = metrics["gtc"] >= MIN_SUFFICIENT_COVERAGE
    if segments and item.evidence:
        metrics["shr"] = hit_count / len(segments)
    return {name: float(value) for name, value in metrics.items()}
