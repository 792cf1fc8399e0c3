from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from bench.item import Difficulty
from bench.scoring.aggregation import aggregate_forecast_samples, estimate_pass_at_k
from bench.scoring.intervals import (
    compute_mean_ci,
    compute_multi_seed_ci,
    compute_paired_difference_ci,
    compute_proportion_ci,
)
from bench.scoring.metrics import compute_baseline_scores, score_completion, score_samples
from bench.scoring.summaries import compare_paired_scores, summarize_scores
from tests.plain_items import make_choice_item, make_forecast_item, make_noise, make_observation


def score_answer(item, answer):
    return score_completion(item, f"<answer>{answer}</answer>", compute_baseline_scores(item))


@pytest.mark.parametrize(
    ("answer", "error"), [("[5, 6, 7]", 0), ("[5]", 1), ("[5, 6, 10, 99]", 1), ("no idea", 2), ("[+50]%", 2 / 3)]
)
def test_forecast_is_padded_truncated_or_replaced_by_persistence(answer, error):
    assert score_answer(make_forecast_item([0, 4, np.nan], [5, 6, 7]), answer).score == pytest.approx(error)


def test_unparsed_choice_counts_as_incorrect():
    scores = summarize_scores(
        [score_answer(make_choice_item(number), answer) for number, answer in enumerate(["B", "B", "A", "maybe"])]
    )
    assert (scores.n, scores.parsed, scores.accuracy, scores.baselines["chance"]) == (4, 0.75, 0.5, 0.25)


def test_relative_mae_matches_formula_and_is_scale_invariant():
    def summarize(unit):
        small, large = make_forecast_item([0, 2], [4], 0), make_forecast_item([0, 0], [3 * unit], 1)
        return summarize_scores([score_answer(small, "[3]"), score_answer(large, f"[{3 * unit}]")])

    spreads = np.sqrt(8 / 3), np.sqrt(2)
    assert summarize(1).mae == 0.5 and summarize(1).baselines["persistence"] == 2.5
    assert summarize(1).relative_mae == pytest.approx((1 / spreads[0]) / (2 / spreads[0] + 3 / spreads[1]))
    assert summarize(1e6).relative_mae == pytest.approx(summarize(1).relative_mae)
    assert summarize(1).relative_baselines["persistence"] == 1


def test_relative_mae_is_none_if_persistence_has_no_error():
    scores = summarize_scores([score_answer(make_forecast_item([0.1] * 30, [0.1]), "[2]")])
    assert scores.relative_mae is None and scores.relative_mae_ci95 is None


def test_pair_is_correct_only_if_both_items_are():
    answers = [("a", "B"), ("a", "B"), ("b", "B"), ("b", "A"), ("lone", "B"), ("", "B")]
    scores = summarize_scores(
        [score_answer(make_choice_item(n, scenario=0, twin=twin), letter) for n, (twin, letter) in enumerate(answers)]
    )
    assert (scores.pairs.n, scores.pairs.accuracy, scores.pairs.chance) == (2, 0.5, 1 / 16)


def test_baseline_is_scored_only_on_items_with_a_result():
    choices = summarize_scores(
        [
            score_completion(make_choice_item(0), "A", {"chance": 0.25, "rule": 1}),
            score_completion(make_choice_item(1), "B", {"chance": 0.25}),
        ]
    )
    assert (choices.baselines["rule"], choices.baseline_counts) == (1, {"chance": 2, "rule": 1})
    assert choices.lead_over_baselines["rule"].change == -1
    forecasts = summarize_scores(
        [
            score_completion(make_forecast_item([0, 2], [4], 0), "[4]", {"persistence": 2, "other": 6}),
            score_completion(make_forecast_item([0, 2], [4], 1), "[4]", {"persistence": 2}),
        ]
    )
    assert (forecasts.baselines["other"], forecasts.relative_baselines["other"]) == (6, pytest.approx(3))


def test_interval_resamples_scenarios():
    is_correct = np.arange(400) % 4 > 0
    names = [str(number) for number in range(400)]
    half_width = 1.96 * np.sqrt(0.75 * 0.25 / 400)
    assert compute_proportion_ci(is_correct, names) == pytest.approx([0.75 - half_width, 0.75 + half_width], abs=0.005)
    assert compute_proportion_ci(np.repeat(is_correct, 9), np.repeat(names, 9)) == pytest.approx(
        compute_proportion_ci(is_correct, names), abs=0.005
    )


def test_interval_has_nominal_coverage_on_clustered_data():
    rng, scenarios = np.random.default_rng(0), np.repeat(np.arange(60), 5).astype(str)
    samples = rng.normal(size=(400, 60)).repeat(5, axis=1) + rng.normal(size=(400, 300))
    covered = [low < 0 < high for low, high in (compute_mean_ci(sample, scenarios) for sample in samples)]
    assert 0.91 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("is_correct", [0, 1])
def test_interval_of_constant_scores_equals_wilson(is_correct):
    wilson = stats.binomtest(3 * is_correct, 3).proportion_ci(method="wilson")
    assert compute_proportion_ci([is_correct] * 3, list("abc")) == pytest.approx(list(wilson), abs=1e-6)


def test_interval_of_equal_pairs_equals_agresti_min():
    half_width = 1.96 / (6 + 2)  # Agresti and Min: the square root of (b + c + 1 - (b - c)^2 / (n + 2)), over n + 2
    assert compute_paired_difference_ci([0] * 6, list("abcdef")) == pytest.approx([-half_width, half_width], abs=1e-4)


def test_paired_interval_detects_a_small_gain():
    before = [score_answer(make_choice_item(n), "B" if n < 100 else "A") for n in range(200)]
    after = [score_answer(make_choice_item(n), "B" if n < 110 else "A") for n in range(200)]
    result = compare_paired_scores(list(zip(before, after, strict=True)))
    assert result.change == pytest.approx(0.05) and result.change_ci95[0] > 0
    assert result.ci95[0] < result.reference.accuracy


def test_difference_from_baseline_is_paired():
    item_scores = [
        score_completion(make_choice_item(n), "B" if n < 110 else "A", {"chance": 0.25, "rule": n < 100})
        for n in range(200)
    ]
    scores = summarize_scores(item_scores)
    lead, (low, high) = scores.lead_over_baselines["rule"], scores.baselines_ci95["rule"]
    assert low < 0.5 < scores.accuracy < high
    assert lead.change == pytest.approx(0.05) and 0 < lead.ci95[0] < 0.05 < lead.ci95[1]
    halved = summarize_scores(
        [score_answer(make_forecast_item([0, 2], [4 + 2 * n], n), f"[{3 + n}]") for n in range(5)]
    )
    assert halved.lead_over_baselines["persistence"].model_dump() == {"change": -0.5, "ci95": [-0.5, -0.5]}


@pytest.mark.parametrize(("seed_deviation", "item_deviation"), [(1, 0.1), (0.01, 1), (0.1, 1)])
def test_multi_seed_interval_has_nominal_coverage(seed_deviation, item_deviation):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        differences = seed_deviation * rng.normal(size=(3, 1)) + item_deviation * rng.normal(size=60)
        low, high = compute_multi_seed_ci(differences, np.ones(60), list(map(str, range(60))))
        covered.append(low < 0 < high)
    assert 0.9 < np.mean(covered) < 1


def test_pass_at_k_equals_the_mean_over_all_subsets():
    for correct_count in range(6):
        samples = [True] * correct_count + [False] * (5 - correct_count)
        for k in range(1, 6):
            expected = np.mean([any(subset) for subset in combinations(samples, k)])
            assert estimate_pass_at_k(5, correct_count, k) == pytest.approx(expected)


def test_majority_vote_ignores_unparsed_samples_and_breaks_ties_by_order():
    samples = [["A", "B", "B"], ["?", "?", "B"], ["A", "B", "C"], ["?", "?", "?"]]
    scores = [score_samples(make_choice_item(index), completions, {}) for index, completions in enumerate(samples)]
    assert [score.majority_score for score in scores] == [1, 1, 0, 0]
    summary = summarize_scores(scores)
    assert (summary.accuracy, summary.majority_vote.accuracy) == (0, 0.5)
    pass_at_k = {k: estimate.accuracy for k, estimate in summary.pass_at_k.items()}
    assert pass_at_k == pytest.approx({1: 4 / 12, 2: (1 + 2 / 3 + 2 / 3) / 4, 3: 0.75})


def test_sampled_forecast_is_the_stepwise_median_of_the_parsed_samples():
    item = make_forecast_item([0, 4], [5, 9])
    score = score_samples(item, ["no list", "[4, 6]", "[1000, 7]", "[+25]%"], {})
    assert (score.answer, score.score, score.interval_coverage) == ([5, 6], 1.5, 0.5)
    assert score.prediction_interval == ([4, 5], [1000, 7])
    unparsed = score_samples(item, ["no", "list"], {})
    assert (unparsed.answer, unparsed.score, unparsed.interval_coverage) == (None, 3, 0)


@pytest.mark.parametrize("sample_count", [9, 24])
def test_prediction_interval_has_nominal_coverage(sample_count):
    target, *samples = np.random.default_rng(0).normal(size=(sample_count + 1, 2000))
    result = aggregate_forecast_samples(
        make_forecast_item([0, 1], [0]), [str(sample.tolist()) for sample in samples], 2000
    )
    assert np.mean((result.lower <= target) & (target <= result.upper)) == pytest.approx(0.8, abs=0.03)


def test_breakdowns_partition_the_items():
    items = [
        make_choice_item(
            index,
            domain="rivers" if index < 3 else "traffic",
            observation=make_observation(make_noise(index, 10 if index % 3 else 3)),
            difficulty=Difficulty(snr=index + 1, overlap=0, width=1, confounding=0, hops=index % 2 + 1),
        )
        for index in range(9)
    ]
    summary = summarize_scores([score_answer(item, "B" if index >= 3 else "A") for index, item in enumerate(items)])
    breakdowns = {
        dimension: [(label, group.n, round(group.accuracy, 2)) for label, group in groups.items()]
        for dimension, groups in summary.breakdowns.items()
    }
    assert breakdowns == {
        "domain": [("rivers", 3, 0), ("traffic", 6, 1)],
        "node_count": [("3", 3, 0.67), ("10", 6, 0.67)],
        "snr": [("1 to 3", 3, 0), ("4 to 6", 3, 1), ("7 to 9", 3, 1)],
        "hops": [("1", 5, 0.6), ("2", 4, 0.75)],
    }


def test_longest_option_splits_ties():
    options = ("a", "bbb", "ccc", "dd")
    scores = [
        compute_baseline_scores(make_choice_item(answer=letter, options=options))["longest_option"] for letter in "ABCD"
    ]
    assert scores == [0, 0.5, 0.5, 0]
