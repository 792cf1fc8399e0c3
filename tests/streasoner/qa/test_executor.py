"""Statistic queries against the same computation written directly in pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streasoner import InputError, read
from streasoner.qa import Query
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.execution.statistics import compute_statistic
from streasoner.qa.parsing.parser import parse_question
from tests.river_cases import ask_estimators


def make_frame():
    rng = np.random.default_rng(0)
    times = pd.date_range("2021-01-01", "2023-12-31 18:00", freq="6h")
    frame = pd.DataFrame(rng.gamma(2, 10, (len(times), 3)).round(1), times, ["Ash", "Birch", "Cedar"])
    return frame.mask(rng.random(frame.shape) < 0.02)


FRAME = make_frame()
ASH, BIRCH, CEDAR = (FRAME[name] for name in FRAME)
TIMES = FRAME.index
OBSERVATION = read(FRAME, [("Ash", "Cedar"), ("Birch", "Cedar")])
CONTEXT = AnalysisContext(OBSERVATION)


def compute_values(query):
    result = compute_statistic(CONTEXT, query)
    return [row.value for side in (result, result.other) if side for row in side.rows]


def count_values_in_runs(mask, min_length):
    lengths = mask.groupby((~mask).cumsum()).sum()
    return lengths[lengths >= min_length].sum()


def count_longest_run(mask):
    return mask.groupby((~mask).cumsum()).sum().max()


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("mean at Ash on weekends", ASH[TIMES.day_of_week >= 5].mean()),
        ("median of Ash in winter, except 2022", ASH[TIMES.month.isin([12, 1, 2]) & (TIMES.year != 2022)].median()),
        ("mean at Ash from November to February", ASH[TIMES.month.isin([11, 12, 1, 2])].mean()),
        ("max at Ash between 6pm and 6am", ASH[TIMES.hour.isin([18, 0])].max()),
        ("total at Ash after 2021 and before March 2023", ASH["2022":"2023-02"].sum()),
        ("mean at Ash in the last 10 days of March 2022", ASH["2022-03-22":"2022-03-31"].mean()),
        ("mean at Ash while Birch was above 30 and Cedar below 10", ASH[(BIRCH > 30) & (CEDAR < 10)].mean()),
        ("mean at Ash when Birch was not above 30", ASH[BIRCH <= 30].mean()),
        ("average of the values above 50 at Ash", ASH[ASH > 50].mean()),
        ("Ash when Birch peaked in 2022", ASH[BIRCH["2022"].idxmax()]),
        ("mean at Ash after its peak", ASH[ASH.idxmax() < TIMES].mean()),
        ("mean at Ash in the 2 days after its peak", ASH[ASH.idxmax() :].iloc[1:9].mean()),
        ("How long ago did Ash peak?", (TIMES[-1] - ASH.idxmax()) / pd.Timedelta("6h")),
        ("mean at Ash in the second half of 2022", ASH["2022-07":"2022-12"].mean()),
        ("mean at Ash in the twenties", ASH.mean()),
        ("max per decade at Ash", ASH.max()),
        ("How often was Ash above 15 for at least a day?", count_values_in_runs(ASH > 15, 4)),
        ("How often was Ash above 15 for more than 24 hours?", count_values_in_runs(ASH > 15, 5)),
        ("When did Ash first fall below 60?", np.flatnonzero((ASH < 60) & (ASH.ffill().shift() >= 60))[0]),
        ("How many years had an annual mean above 20 at Ash?", (ASH.resample("YS").mean() > 20).sum()),
        ("Was the 2021 maximum at Ash bigger than the one in 2022?", [ASH["2021"].max(), ASH["2022"].max()]),
        ("Was Ash higher in the last 2 days than in the first 3?", [ASH.tail(8).mean(), ASH.head(12).mean()]),
        ("90th percentile of Ash", ASH.quantile(0.9)),
        ("variance of Ash", ASH.var()),
        ("highest 2-day average at Ash in 2022", ASH.rolling(8).mean()["2022"].max()),
        ("largest 12-hour drop at Ash", -ASH.diff(2).min()),
        ("How many times did Ash rise by more than 40?", (ASH.diff() > 40).sum()),
        ("average annual maximum at Ash", ASH.resample("YS").max().mean()),
        ("highest daily mean at Ash", ASH.resample("D").mean().max()),
        ("total per year at Ash", ASH.resample("YS").sum().tolist()),
        ("largest year-on-year increase at Ash", ASH.resample("YS").mean().diff().max()),
        ("the 2 months with the lowest mean at Ash", ASH.resample("MS").mean().nsmallest(2).tolist()),
        ("Which day of the week has the highest median at Ash?", ASH.groupby(TIMES.day_of_week).median().max()),
        ("Which year had the most values above 50 at Ash?", (ASH > 50).groupby(TIMES.year).sum().max()),
        ("second highest value at Ash", ASH.nlargest(2).iloc[1]),
        ("median across all nodes", np.nanmedian(FRAME)),
        ("peak of Ash and Birch combined", FRAME[["Ash", "Birch"]].sum(axis=1).max()),
        ("mean difference between Birch and Ash", (BIRCH - ASH).mean()),
        ("difference between the means of Birch and Ash", [BIRCH.mean(), ASH.mean()]),
        (
            "Was Ash higher in summer 2021 than in 2022?",
            [ASH["2021-06":"2021-08"].mean(), ASH["2022-06":"2022-08"].mean()],
        ),
        ("Which tributary of Cedar has the lowest peak?", min(ASH.max(), BIRCH.max())),
        ("Which nodes have a mean above 19.9?", [mean for mean in FRAME.mean() if mean > 19.9]),
        ("What share of the total is at Ash?", 100 * ASH.sum() / FRAME.sum().sum()),
        ("correlation between Ash and Birch in 2023", ASH["2023"].corr(BIRCH["2023"])),
        ("How often was Ash higher than Birch?", (ASH > BIRCH).sum()),
        ("How often were both Ash and Birch above 30?", ((ASH > 30) & (BIRCH > 30)).sum()),
        ("What percentage of the time was Ash between 10 and 20?", 100 * ASH.between(10, 20).sum() / ASH.count()),
        ("longest stretch with Ash below 30", count_longest_run(ASH < 30)),
        ("driest summer at Ash", ASH[TIMES.month.isin([6, 7, 8])].resample("YS").mean().min()),
        ("Which nodes peaked in 2022?", [1 for time in FRAME.idxmax() if time.year == 2022]),
        ("Which nodes have a higher mean than Birch?", [mean for mean in FRAME.mean() if mean > BIRCH.mean()]),
        ("mean at Ash before and after 2022", [ASH["2021"].mean(), ASH["2023"].mean()]),
        ("mean at Ash on 3 and 9 May 2021", [ASH["2021-05-03"].mean(), ASH["2021-05-09"].mean()]),
        ("How much did Ash change from 2021 to 2023?", ASH["2023"].mean() - ASH["2021"].mean()),
        ("How often was Ash between 50 and 2021?", (ASH >= 50).sum()),
        ("When did the total flow peak?", FRAME.sum(axis=1).max()),
        ("What share of Ash's total was in 2022?", [ASH["2022"].sum(), ASH.sum()]),
        ("the lowest 3 values at Ash", ASH.nsmallest(3).tolist()),
        ("How often was Ash above 50 or Birch below 3?", ((ASH > 50) | (BIRCH < 3))[ASH.notna()].sum()),
        ("How often was Ash above 50 or below 3?", ((ASH > 50) | (ASH < 3)).sum()),
        ("How often was Ash above 10 and below 30?", ((ASH > 10) & (ASH < 30)).sum()),
        ("mean at Ash when either Birch or Cedar was above 50", ASH[(BIRCH > 50) | (CEDAR > 50)].mean()),
        ("mean at Ash when Birch and Cedar were above 30", ASH[(BIRCH > 30) & (CEDAR > 30)].mean()),
        ("How often was Ash above its mean in 2022?", (ASH["2022"] > ASH.mean()).sum()),
        ("mean at Ash while Birch was below its 10th percentile", ASH[BIRCH.quantile(0.1) > BIRCH].mean()),
        ("Which season has the highest median at Ash?", ASH.groupby(TIMES.month % 12 // 3).median().max()),
        ("What value is exceeded 95% of the time at Ash?", ASH.quantile(0.05)),
        ("Ash two days after Birch peaked", ASH.shift(-8)[BIRCH.idxmax()]),
        ("How often did Ash fall?", (ASH.diff() < 0).sum()),
        ("mean absolute change at Ash", ASH.diff().abs().mean()),
        ("fastest daily rise at Ash", ASH.diff(4).max()),
        ("First day that Ash was above 60", np.argmax(ASH > 60)),
        ("Which nodes had more than 85000 cases overall?", [total for total in FRAME.sum() if total > 85000]),
        ("Which nodes had more than 85000 cases?", [total for total in FRAME.sum() if total > 85000]),
        ("Which nodes exceeded 49 every month?", [100 for peak in FRAME.resample("MS").max().min() if peak > 49]),
        ("Did Ash fall from 2021 to 2022?", [ASH["2022"].mean(), ASH["2021"].mean()]),
        ("mean per node on 3 May 2021 at 06:00", FRAME.loc["2021-05-03 06:00"].mean()),
        ("coefficient of variation at Ash", ASH.std() / ASH.mean()),
        (
            "lowest yearly interquartile range at Ash",
            ASH.groupby(TIMES.year).agg(lambda year: year.quantile(0.75) - year.quantile(0.25)).min(),
        ),
        ("longest spell while Ash was below 30", count_longest_run(ASH < 30)),
        ("Which nodes hit their maximum in 2022?", [1 for time in FRAME.idxmax() if time.year == 2022]),
        ("Which node is second by total?", FRAME.sum().median()),
        (
            "How often was the 2-day mean at Ash higher than at Birch?",
            (ASH.rolling(8).mean() > BIRCH.rolling(8).mean()).sum(),
        ),
        ("mean at Ash, ignoring values above 30", ASH[ASH <= 30].mean()),
        ("mean at Ash except when Birch was above 30", ASH[BIRCH <= 30].mean()),
        ("mean at Ash in the second week of May 2022", ASH["2022-05-08":"2022-05-14"].mean()),
        ("How many steps in a row was Ash below 30?", count_longest_run(ASH < 30)),
        ("the value of Ash on the step before its peak", ASH.shift()[ASH.idxmax()]),
        ("How much did Ash change from 3 to 9 May 2021?", ASH["2021-05-09"].mean() - ASH["2021-05-03"].mean()),
        ("On average, how many cases does a node see in a year?", FRAME.sum().mean() / 3),
        ("How many values are missing at Ash in 2022?", ASH["2022"].isna().sum()),
    ],
)
def test_question_matches_pandas(question, expected):
    (query,) = parse_question(question, CONTEXT).queries
    assert compute_values(query) == pytest.approx(np.atleast_1d(expected))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    window=st.sampled_from([None, 2, 5]),
    months=st.sets(st.integers(1, 12), min_size=1, max_size=6),
    exclude=st.booleans(),
    threshold=st.integers(0, 25),
    period=st.sampled_from([None, ("day", "D"), ("week", "W"), ("month", "MS")]),
    inner=st.sampled_from(["mean", "max", "median"]),
    aggregate=st.sampled_from(["mean", "median", "sum", "max", "min", "std", "count"]),
)
def test_composed_query_matches_pandas(window, months, exclude, threshold, period, inner, aggregate):
    steps = [{"op": "rolling", "duration": {"length": window}}] if window else []
    steps += [
        {"op": "time", "months": sorted(months), "exclude": exclude},
        {"op": "condition", "node": "Birch", "operator": ">", "value": threshold},
    ]
    expected = ASH.rolling(window or 1).mean()[(TIMES.month.isin(months) != exclude) & (threshold < BIRCH)]
    if period:
        steps.append({"op": "group", "unit": period[0], "statistic": inner})
        expected = expected.resample(period[1]).agg(inner)
    query = Query(nodes={"names": ["Ash"]}, steps=steps, aggregate=aggregate)
    assert compute_values(query) == pytest.approx([expected.agg(aggregate)])


@pytest.mark.parametrize("end", ["2022", "2022-05", "2022-05-03", "2022-05-03T06:00"])
def test_time_filter_includes_its_end(end):
    query = Query(nodes={"names": ["Ash"]}, steps=[{"op": "time", "start": "2022", "end": end}], aggregate="sum")
    assert compute_values(query) == pytest.approx([ASH["2022":end].sum()])


def test_nodes_that_peak_before_another():
    last = FRAME.idxmax().idxmax()
    assert ask_estimators(OBSERVATION, f"How many nodes peaked before {last}?").answer.startswith("2 of 3 nodes")


def test_nodes_that_are_lower_at_one_time_than_at_another():
    is_lower = FRAME.loc["2022"].mean() < FRAME.loc["2021"].mean()
    answer = ask_estimators(OBSERVATION, "Which nodes were lower in 2022 than in 2021?").answer
    assert f"{is_lower.sum()} of 3 nodes" in answer
    assert [name in answer for name in FRAME] == is_lower.tolist()


def test_ranked_shares_are_summed():
    share = FRAME.sum().nlargest(2).sum() / FRAME.sum().sum()
    answer = ask_estimators(OBSERVATION, "What share do the top 2 nodes account for?")
    assert answer.answer.endswith(f"Together: {100 * share:.4g}%.")


def test_both_nodes_need_not_pass_a_test_at_the_same_time():
    assert not ((ASH > 80) & (BIRCH > 80)).any()
    assert ask_estimators(OBSERVATION, "Did both Ash and Birch exceed 80?").answer.startswith("Yes")


def test_query_in_json_reproduces_the_answer():
    answer = ask_estimators(OBSERVATION, "Was the peak at Ash higher in 2021 than in 2022 while Birch was above 9?")
    assert ask_estimators(OBSERVATION, Query(**answer.to_json()["queries"][0])).answer == answer.answer


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"analysis": "lag", "nodes": {"names": ["Ash"]}}, "at least 2"),
        ({"analysis": "trend", "steps": [{"op": "cumulative"}]}, "no step but time filters"),
        ({"aggregate": "mean", "percentile": 5}, "`percentile` does not apply"),
        ({"aggregate": "occurrences"}, "`predicate` is required"),
    ],
)
def test_query_rejects_fields_that_would_be_ignored(fields, message):
    with pytest.raises(InputError, match=message):
        Query.parse(fields, "query")


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is A twice as high as B?", "Yes"),
        ("Is A more than 3 times as high as B?", "No"),
        ("Is B half as high as A?", "Yes"),
        ("Was A above 4 in March 2024?", "Yes"),
        ("Was A above 4 throughout March 2024?", "No"),
    ],
)
def test_multiple_and_whole_period_decide_yes_or_no(question, expected):
    frame = pd.DataFrame({"A": [4.0, 6.0] * 5, "B": 2.0}, pd.date_range("2024-03-01", periods=10))
    assert ask_estimators(read(frame), question).answer.startswith(expected)


def test_time_since_a_peak_has_the_unit_of_the_question():
    frame = pd.DataFrame({"A": [9.0] + [1.0] * 14}, pd.date_range("2024-03-01", periods=15))
    assert " 2 weeks " in ask_estimators(read(frame), "How many weeks since A peaked?").answer
    assert " 336 hours " in ask_estimators(read(frame), "How many hours ago did A peak?").answer
