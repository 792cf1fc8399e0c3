"""Heuristics that never see the series. If one that sees only the text exceeds chance, the dataset has a shortcut.

A heuristic scores every option and picks the highest. Scores are [items, options], NaN after an item's last option.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NotRequired, TypedDict

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from bench.item import Item
from bench.scoring.graph_features import compute_graph_features
from bench.scoring.intervals import compute_proportion_ci
from bench.scoring.metrics import group_by

FOLD_COUNT = 5
GRAPH_HEURISTIC = "graph_only"
# Widens a 95% interval to 99.9%. Many heuristics are tested, so 95% would raise false alarms.
_INTERVAL_SCALE = 3.29 / 1.96
_TOKEN = re.compile(r"\d+(?:\.\d+)?|[^\W\d]+")


class HeuristicAccuracy(TypedDict):
    accuracy: float
    ci95: Sequence[float]


class AuditSummary(TypedDict):
    """The audit of one task or question type.

    `guessers` see only the text, and `shortcuts` names those that are significantly above `chance`. `graph_only` also
    sees the graph, which may legitimately rule out options.
    """

    n: int
    chance: float
    guessers: dict[str, HeuristicAccuracy]
    shortcuts: list[str]
    graph_only: HeuristicAccuracy
    forms: NotRequired[dict[str, AuditSummary]]


def audit_items(items: Sequence[Item], seed: int = 0) -> dict[str, AuditSummary]:
    """Score the heuristics on multiple-choice `items`. The learned ones are cross-validated by scenario.

    Args:
        items: The questions.
        seed: Seed of the folds and of the bootstrap.

    Returns:
        A summary for each task, with one for each of its question types under `forms`.
    """
    summaries = {}
    for task, task_items in group_by(items, lambda item: item.task).items():
        groups = group_by(task_items, lambda item: item.form)
        hits = {form: _run_heuristics(group, seed) for form, group in groups.items()}
        names = next(iter(hits.values()))
        pooled_hits = {name: np.concatenate([hits[form][name] for form in groups]) for name in names}
        summaries[task] = _summarize([item for group in groups.values() for item in group], pooled_hits, seed)
        summaries[task]["forms"] = {form: _summarize(group, hits[form], seed) for form, group in groups.items()}
    return summaries


def _run_heuristics(items: Sequence[Item], seed: int) -> dict[str, np.ndarray]:
    """Return each heuristic's probability of being correct on each item, which is a fraction where options tie."""
    rows = [_compute_text_features(item) for item in items]
    features = {name: _pad_rows([row[name] for row in rows]) for name in rows[0]}
    scores = {
        "longest": features["length"],
        "shortest": -features["length"],
        "most_like_others": features["total_similarity"],
        "least_like_others": -features["total_similarity"],
        "most_like_question": features["question_overlap"],
        "least_like_question": -features["question_overlap"],
        "middle_number": -features["distance_from_median"],
    }
    answer_indices = np.array([item.letters.index(item.answer) for item in items])
    scores |= _score_with_learned_models(items, features, answer_indices, seed)
    return {name: _compute_hits(option_scores, answer_indices) for name, option_scores in scores.items()}


def _score_with_learned_models(
    items: Sequence[Item], features: dict[str, np.ndarray], answer_indices: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Score each item with models that were fitted to other scenarios. With one scenario, all options tie."""
    exists = ~np.isnan(features["length"])
    scores = {name: np.where(exists, 0.0, np.nan) for name in ("position", "tfidf", "combined", GRAPH_HEURISTIC)}
    scenarios = [item.scenario for item in items]
    if len(set(scenarios)) < 2:
        return scores
    item_indices, positions = np.nonzero(exists)  # the models have one row per option
    is_correct = positions == answer_indices[item_indices]
    correct_rows = np.flatnonzero(is_correct)[item_indices]
    term_matrix = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(  # sees no answer
        _list_terms(item, option) for item in items for option in item.options
    )
    text_matrix = np.column_stack([positions, _add_relative_features(list(features.values()), exists)])
    graph_matrix = np.column_stack([text_matrix, _build_graph_matrix(items)])

    folds = GroupKFold(min(FOLD_COUNT, len(set(scenarios))), shuffle=True, random_state=seed)
    for _, test_items in folds.split(answer_indices, groups=scenarios):
        is_test = np.isin(item_indices, test_items)
        test_cells = (item_indices[is_test], positions[is_test])
        position_counts = np.bincount(positions[is_correct & ~is_test], minlength=exists.shape[1])
        scores["position"][test_cells] = position_counts[positions[is_test]]
        wrong_rows = np.flatnonzero(~is_correct & ~is_test)
        if len(wrong_rows) < 2:
            continue
        differences = term_matrix[correct_rows[wrong_rows]] - term_matrix[wrong_rows]
        scores["tfidf"][test_cells] = _score_by_terms(differences, term_matrix[is_test])
        for name, matrix in (("combined", text_matrix), (GRAPH_HEURISTIC, graph_matrix)):
            trees = HistGradientBoostingClassifier(max_iter=50, max_leaf_nodes=12, early_stopping=False)
            trees.fit(matrix[~is_test], is_correct[~is_test])
            scores[name][test_cells] = trees.decision_function(matrix[is_test])
    return scores


def _add_relative_features(features: Sequence[np.ndarray], exists: np.ndarray) -> np.ndarray:
    """Return a row per option: each of `features`, its rank within the item, and its offset from the item's mean."""
    ranks = [(feature[:, :, None] > feature[:, None, :]).sum(axis=2) for feature in features]
    offsets = [feature - np.nanmean(feature, axis=1, keepdims=True) for feature in features]
    return np.column_stack([feature[exists] for feature in (*features, *ranks, *offsets)])


def _build_graph_matrix(items: Sequence[Item]) -> np.ndarray:
    """Return a row per option: its graph features, their offsets from the item's mean, and the option's value."""
    blocks = []
    for item in items:
        features = np.nan_to_num(compute_graph_features(item), nan=-2)
        values = [value[-1] if value else -1 for value in item.query.claims] or [0] * len(features)
        blocks.append(np.column_stack([features, features - features.mean(0), values]))
    matrix = np.concatenate(blocks)
    return matrix[:, np.ptp(matrix, axis=0) > 0]


def _score_by_terms(correct_minus_wrong: csr_matrix, options: csr_matrix) -> np.ndarray:
    """Fit a pairwise ranker. Differences within a question cancel the terms that all its options share."""
    signs = np.resize([1, -1], correct_minus_wrong.shape[0])
    model = LogisticRegression(alpha=1 / 3, fit_intercept=False, max_iter=5000)
    return model.fit(correct_minus_wrong.multiply(signs[:, None]).tocsr(), signs).decision_function(options)


def _list_terms(item: Item, option: str) -> list[str]:
    """Return an option's unigrams and bigrams, the words it repeats, and its words crossed with the question's."""
    words, question_words = _tokenize(option), _tokenize(item.question)
    # "Node 3" becomes "node #0" if 3 is the question's first number, so one term serves every node.
    slots = {word: f"#{index}" for index, word in enumerate(dict.fromkeys(filter(_is_number, question_words)))}
    pattern = [slots.get(word, "#") if _is_number(word) else word for word in words]
    terms = words + [f"{a} {b}" for tokens in (words, pattern) for a, b in pairwise(["^", *tokens, "$"])]
    terms += [" ".join(pattern), *(f"repeats {word}" for word in set(pattern) & set(question_words))]
    return terms + [f"{first}|{second}" for first in sorted(set(question_words)) for second in sorted(set(words))]


def _compute_text_features(item: Item) -> dict[str, list[float]]:
    """Return features that compare each option with the other options and with the question."""
    option_words, question_words = [_tokenize(option) for option in item.options], _tokenize(item.question)
    ngrams = [{*words, *pairwise(words)} for words in option_words]
    similarity = np.array([[len(a & b) / max(1, len(a | b)) for b in ngrams] for a in ngrams])
    np.fill_diagonal(similarity, 0)
    option_numbers = [[float(word) for word in words if _is_number(word)] or [0.0] for words in option_words]
    question_numbers = [float(word) for word in question_words if _is_number(word)] or [0.0]
    last_numbers = np.array([numbers[-1] for numbers in option_numbers])
    return {
        "length": [len(option) for option in item.options],
        "word_count": [len(words) for words in option_words],
        "total_similarity": similarity.sum(axis=1).tolist(),
        "max_similarity": similarity.max(axis=1).tolist(),
        "question_overlap": [len(terms & {*question_words, *pairwise(question_words)}) for terms in ngrams],
        "number_count": [len(numbers) for numbers in option_numbers],
        "first_number": [numbers[0] for numbers in option_numbers],
        "last_number": last_numbers.tolist(),
        "distance_from_median": np.abs(last_numbers - np.median(last_numbers)).tolist(),
        "offset_from_first_question_number": (last_numbers - question_numbers[0]).tolist(),
        "offset_from_last_question_number": (last_numbers - question_numbers[-1]).tolist(),
        "shared_number_count": [
            sum(len(set(numbers) & set(others)) for others in option_numbers) for numbers in option_numbers
        ],
    }


def _tokenize(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def _is_number(token: str) -> bool:
    return token[0].isdecimal()


def _pad_rows(rows: Sequence[list[float]]) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([row + [np.nan] * (width - len(row)) for row in rows], float)


def _compute_hits(scores: np.ndarray, answer_indices: np.ndarray) -> np.ndarray:
    is_best = scores >= np.nanmax(scores, axis=1, keepdims=True) - 1e-12
    return is_best[np.arange(len(answer_indices)), answer_indices] / is_best.sum(axis=1)


def _summarize(items: Sequence[Item], hits: dict[str, np.ndarray], seed: int) -> AuditSummary:
    chance = float(np.mean([1 / len(item.options) for item in items]))
    scenarios = [item.scenario for item in items]
    results = {
        name: HeuristicAccuracy(accuracy=float(values.mean()), ci95=compute_proportion_ci(values, scenarios, seed))
        for name, values in hits.items()
    }
    graph_result = results.pop(GRAPH_HEURISTIC)
    shortcuts = [
        name
        for name, result in results.items()
        if result["accuracy"] - _INTERVAL_SCALE * (result["accuracy"] - result["ci95"][0]) > chance + 1e-9
    ]
    return AuditSummary(n=len(items), chance=chance, guessers=results, shortcuts=shortcuts, graph_only=graph_result)
