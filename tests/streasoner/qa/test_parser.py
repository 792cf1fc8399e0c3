"""The offline parser: question types, names, times, typos, and the words that it must reject."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bench.tasks import CHOICE_TEMPLATES
from streasoner import InputError, Observation, read
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.execution.selection import find_window
from streasoner.qa.llm.templates import TEMPLATES_BY_ANALYSIS
from streasoner.qa.parsing.parser import parse_question
from streasoner.qa.query import TimeFilter
from tests.river_cases import ask_estimators, make_river

HOURS = pd.date_range("2024-03-01", periods=24 * 45, freq="h")
LINES = (Path(__file__).parent / "question_types.txt").read_text(encoding="utf-8").splitlines()[1:]
CASES = [tuple(part.strip() for part in line.split("|")) for line in LINES]
VALID_QUESTIONS = [question for kind, _, question in CASES if kind != "other"]
RIVER = read(*make_river())


def make_context(names=("Mill", "Lower Weir", "S12"), times=HOURS, timezone="", unit=""):
    values = np.zeros((len(names), 100 if times is None else len(times)))
    return AnalysisContext(
        Observation(values, tuple(names), (), None if times is None else np.array(times), unit, timezone)
    )


def parse_queries(question, context=None, **options):
    return parse_question(question, context or make_context(), **options).queries


def get_node_names(query):
    other = query.comparison and query.comparison.nodes
    return query.nodes.names + (other.names if other else ())


def parse_window(question, context):
    return find_window(context.time_index, parse_queries(question, context)[0].get_steps(TimeFilter))


def classify_question(question):
    try:
        query = parse_queries(question, bad="high")[0]
    except InputError, IndexError:
        return "other", ""
    return query.kind, "".join({"Mill": "M", "Lower Weir": "U", "S12": "S"}[name] for name in get_node_names(query))


def test_question_types():
    expected = [(kind, "" if kind == "other" else nodes, question) for kind, nodes, question in CASES]
    assert [(*classify_question(question), question) for _, _, question in CASES] == expected


@pytest.mark.parametrize(
    ("analysis", "name"),
    [
        (analysis, name)
        for analysis, names in TEMPLATES_BY_ANALYSIS.items()
        for name in names
        if name in CHOICE_TEMPLATES
    ],
)
def test_benchmark_templates_parse(analysis, name):
    template, context = CHOICE_TEMPLATES[name], make_context("012", None)
    for text in (*template.question_templates, *template.held_out_question_templates):
        question = text.format(a="Node 0", b="Node 1", window="steps 30 to 59")
        assert [query.analysis for query in parse_queries(question, context)] == [analysis], question


@pytest.mark.parametrize(
    ("words", "first", "last"),
    [
        *(
            (f"on {day}", "03-20 00", "03-20 23")
            for day in ("2024-03-20", "20.03.2024", "20/3/24", "03/20/2024", "20240320")
        ),
        *(
            (f"on {day}", "03-20 00", "03-20 23")
            for day in ("20 March", "the 20th of March 2024", "Mar 20, 2024", "20.3.", "20-Mar-24")
        ),
        *(
            (time, "03-20 18", "03-20 18")
            for time in ("at 2024-03-20T18:00", "on 20 March at 6 pm", "at 18:10 on March 20")
        ),
        ("in April", "04-01 00", "04-14 23"),
        ("in mid-March 2024", "03-11 00", "03-20 23"),
        ("from 18 to 20 March", "03-18 00", "03-20 23"),
        ("between March 30 and April 2, 2024", "03-30 00", "04-02 23"),
        ("on 20 March between 06:00 and 09:00", "03-20 06", "03-20 09"),
        ("from 2024-03-20 22:00 to 2024-03-21 02:00", "03-20 22", "03-21 02"),
        ("since 10 April", "04-10 00", "04-14 23"),
        ("in the second half of March", "03-16 12", "03-31 23"),
        ("before 3 March", "03-01 00", "03-02 23"),
        ("in the last two days", "04-13 00", "04-14 23"),
        ("on 04/10/2024", "04-10 00", "04-10 23"),  # 4 October is not in the record
    ],
)
def test_time_expressions(words, first, last):
    start, stop = parse_window(f"What is the peak at Mill {words}?", make_context())
    assert [f"{HOURS[step]:%m-%d %H}" for step in (start, stop - 1)] == [first, last]


def test_times_use_the_series_time_zone():
    context = make_context(timezone="Europe/Berlin")
    assert parse_window("Mill at 2024-03-31 12:00", context)[0] == HOURS.get_loc("2024-03-31 10:00")
    assert parse_window("Mill at 2024-03-31T12:00Z", context)[0] == HOURS.get_loc("2024-03-31 12:00")


@pytest.mark.parametrize(
    ("names", "question", "nodes"),
    [
        (("Muehlbach", "São João"), "Does mühlbach drive SAO JOAO?", (0, 1)),
        (("sensor_1", "sensor_12"), "lag from Sensor 12 to sensor1", (1, 0)),
        (("S01", "S02"), "Does sensor 2 drive s1?", (1, 0)),
        (("York", "New York"), "Does new york drive york?", (1, 0)),
        (("Dresden (Elbe)", "Torgau (Elbe)"), "Does Torgau follow Dresden?", (0, 1)),
        (("a", "b"), "Is there a lag from a to b?", (0, 1)),
        (("A", "B", "I"), "Can I see a peak at B?", (1,)),
        (("3", "20", "2024"), "What caused the surge at 2024 on 20 March 2024?", (2,)),
        (("3", "20"), "Forecast node 20 3 hours ahead", (1,)),
        (("upstream", "downstream"), "Does upstream drive downstream?", (0, 1)),
        (("<script>", "<ts>", "ts"), "Does <ts> drive <script>?", (1, 0)),
        (("May", "Source"), "When did May peak in March?", (0,)),
        (("I-5 N", "10.5"), "Does i5 n drive 10.5?", (0, 1)),
        (("東京", "🌊"), "Does 🌊 drive 東京?", (1, 0)),
    ],
)
def test_node_names(names, question, nodes):
    assert get_node_names(parse_queries(question, make_context(names))[0]) == tuple(names[node] for node in nodes)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("Did Atlantis cause the surge at Mill?", "no node is named 'Atlantis'"),
        ("what is the peak at atlantis", "no node is named 'atlantis'"),
        ("does atlantis drive mill", "'atlantis'"),
        ("Does Mill drive S13?", "'S13' .the nearest is 'S12'"),
        ("What is the lag from Mill to node 7?", "no node is named '7'"),
        ("What is the peak at 7?", "'7'"),
        ("Peak at Mill on 03/04/2024?", "2024-03-04 or 2024-04-03"),
        ("Peak at Mill on 2024-02-30?", "not a date"),
        ("What did Mill read at 14:30?", "on which day"),
        ("What was the peak at Mill on the 20th?", "'20th'"),
        ("What was the average at Mill before the flood?", "'before'"),
        ("What was the average at Mill during the flood?", "'flood'"),
        ("Average at Mill on snowy days", "'snowy'"),
        ("How often was Mill above 5 or S12 below 3 and above 1?", "'or' with 'and'"),
        ("Did Mill only exceed 5 on weekends?", "'only'"),
        ("How many months was Mill above average?", "baseline"),
        ("How many nodes are above average?", "'above'"),
        ("Mean at Mill this spring", "'this'"),
        ("What did Mill read last night?", "'last', 'night'"),
        ("Mean of the gauges around Mill", "'around'"),
        ("What was Mill just before its peak?", "'just'"),
        ("How much was Mill up in April?", "'up'"),
        ("How many readings were estimated at Mill?", "'estimated'"),
        ("How many days were all gauges above 5?", "'all'"),
        ("Was Mill higher than S12 every week?", "'every week'"),
        ("Did Mill exceed 5 twice in April?", "'twice'"),
        ("How many weeks a year is Mill above 5?", "'weeks'"),
        ("Does Mill not drive S12?", "'not'"),
        ("Which downstream gauge caused the surge at Mill?", "'downstream'"),
        ("Mean at Mill during the April flood", "'flood'"),
        ("How long after its peak did Mill fall below 5?", "'How long', 'after'"),
        ("How often did both Mill and S12 rise by more than 5?", "with a transform"),
        ("Was Mill above 5 for a week in total?", "'in total'"),
        ("Was Mill ever more than 3 above S12?", "'more than 3'"),
        ("How many children had measles at Mill?", "'children'"),
        ("Which month was wettest at Mill, and what was the peak?", "second part"),
        ("When did Mill first exceed 5, and what was S12 then?", "'then'"),
        ("What is the lag from Mill to S12 when Mill is above 5?", "'above'"),
        ("Which nodes are not upstream of Mill?", "'not'"),
        ("What was the highest temperature at Mill?", "'temperature'"),
        ("Where was the worst jam?", "bad='high'"),
        ("How high did it get?", "'it'"),
        (" ", "empty"),
        ("peak " * 500, "past the limit"),
    ],
)
def test_unsupported_question_raises(question, message):
    with pytest.raises(InputError, match=message):
        parse_queries(question)


@pytest.mark.parametrize("time", ["on 20 March", "on weekends", "in the first week", "at 8am"])
def test_calendar_time_on_undated_series_names_the_read_options(time):
    with pytest.raises(InputError, match=r"no dates.*start.*step"):
        parse_queries(f"Peak at Mill {time}?", make_context(times=None))


def test_week_of_an_undated_series_is_inferred_from_its_daily_cycle():
    values = np.sin(2 * np.pi * np.arange(720) / 24) + np.random.default_rng(0).normal(0, 0.05, 720)
    context = AnalysisContext(Observation(values[None], ("Mill",), (), None, "", ""))
    (query,) = parse_queries("Peak at Mill in the first week", context)
    assert query.steps == (TimeFilter(start=0, end=167),)
    assert "24 steps" in context.notes[0]


def test_quantity_must_match_the_unit():
    assert parse_queries("Highest temperature at Mill", make_context(unit="°C"))
    with pytest.raises(InputError, match="'speed': their unit is m³/s"):
        parse_queries("Mean speed at Mill", make_context(unit="m³/s"))


def test_typos_are_corrected_and_reported():
    answer = ask_estimators(RIVER, "avrage dischrage at Brigde on 20 Marhc")
    assert answer.queries == ask_estimators(RIVER, "average discharge at Bridge on 20 March").queries
    assert "'Brigde' as 'Bridge'" in answer.interpretation


@pytest.mark.parametrize(
    ("question", "parts"),
    [
        ("When did Mill peak, and what was its mean?", ["When did Mill peak?", "mean of Mill"]),
        ("Min and max at S12 in April", ["Min at S12 in April", "max at S12 in April"]),
        ("Peak at Mill in April? And what about S12?", ["Peak at Mill in April", "Peak at S12 in April"]),
        ("Does Mill drive S12, and when did S12 peak?", ["Does Mill drive S12?", "When did S12 peak?"]),
        (
            "Which node has the highest mean, and which the lowest?",
            ["Which node has the highest mean?", "Which node has the lowest mean?"],
        ),
        ("When did Mill peak, and what was S12 then?", ["When did Mill peak?", "S12 when Mill peaked"]),
        ("When did Mill peak and what was the flow at S12?", ["When did Mill peak?", "S12 when Mill peaked"]),
        ("Mean at Mill in April, and what is its long-term mean?", ["Mean at Mill in April", "Mean at Mill"]),
        ("5th and 95th percentiles at Mill", ["5th percentile at Mill", "95th percentile at Mill"]),
        ("What was the peak at Mill, and when?", ["Peak at Mill"]),
    ],
)
def test_each_part_becomes_a_query(question, parts):
    assert parse_queries(question) == tuple(parse_queries(part)[0] for part in parts)


def test_it_refers_to_the_last_node():
    first = ask_estimators(RIVER, "Which gauge has the lowest mean?")
    follow_up = ask_estimators(RIVER, "When did it peak?", last_node=first.last_node)
    assert (first.last_node, follow_up.queries) == ("S12", parse_queries("When did S12 peak?"))


QUALIFIERS = st.one_of(
    st.sampled_from(
        [
            "on rainy days",
            "during holidays",
            "per capita",
            "when the gates were open",
            "in dry years",
            "at high tide",
            "after smoothing",
            "according to the ministry",
            "in feet",
            "seasonally adjusted",
            "under snow",
            "near Atlantis",
            "for lorries",
            "yesterday",
            "at rush hour",
            "in cold weather",
            "excluding repairs",
            "on a log scale",
        ]
    ),
    st.from_regex(r"(with|during|in) [qxz]{2}[a-z]{3,6}", fullmatch=True),
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(question=st.sampled_from(VALID_QUESTIONS), qualifier=QUALIFIERS, position=st.integers(0, 12))
def test_unknown_qualifier_is_refused(question, qualifier, position):
    words = question.rstrip("?.").split()
    try:
        queries = parse_queries(" ".join([*words[:position], qualifier, *words[position:]]), bad="high")
    except InputError:
        return
    assert queries == ()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    question=st.sampled_from(VALID_QUESTIONS),
    qualifier=st.sampled_from(
        ["on weekends", "at night", "except on 12 March", "while S12 was above 5", "excluding S12"]
    ),
)
def test_known_qualifier_changes_the_query_or_is_refused(question, qualifier):
    try:
        queries = parse_queries(f"{question.rstrip('?.')} {qualifier}", bad="high")
    except InputError:
        return
    assert queries != parse_queries(question, bad="high")


ANTONYMS = (
    "highest lowest", "largest smallest", "most fewest", "above below", "first last", "before after", "max min",
    "maximum minimum", "peak trough", "surge dip", "spike dip", "flood drought", "upstream downstream", "mean median",
    "average median", "total median", "rise fall", "higher lower", "does doesn't", "is isn't", "did didn't",
)  # fmt: skip
ANTONYM_CASES = [
    (question, replaced)
    for question in VALID_QUESTIONS
    for pair in map(str.split, ANTONYMS)
    for word, antonym in (pair, pair[::-1])
    if (replaced := re.sub(rf"(?i)\b{word}\b(?! weir)", antonym, question, count=1)) != question
]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(case=st.sampled_from(ANTONYM_CASES))
def test_antonym_changes_the_query_or_is_refused(case):
    question, replaced = case
    try:
        queries = parse_queries(replaced, bad="high")
    except InputError:
        return
    # The answers of these kinds state the direction that they find, whichever was asked about.
    is_signed = all(query.comparison or query.kind in ("lag", "trend", "forecast", "layout") for query in queries)
    assert is_signed or queries != parse_queries(question, bad="high")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    question=st.sampled_from([question for question in VALID_QUESTIONS if "Weir" not in question]),
    word=st.sampled_from(["not", "never", "except", "median", "twice", "second", "yearly", "drought", "this summer"]),
    position=st.integers(1, 9),
)
def test_inserted_word_changes_the_query_or_is_refused(question, word, position):
    words, original = question.rstrip("?.").split(), parse_queries(question, bad="high")
    assume(original[0].analysis == "statistic" and word not in question)
    try:
        queries = parse_queries(" ".join([*words[:position], word, *words[position:]]), bad="high")
    except InputError:
        return
    assert queries != original or (word == "drought" and queries[0].aggregate == "min")


WORDS = sorted(
    {word for question in VALID_QUESTIONS for word in question.split()} | {"Bridge", "0", "1e9", "9" * 30, "-5"}
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    question=st.sampled_from(VALID_QUESTIONS),
    extra=st.lists(st.sampled_from(WORDS), max_size=3),
    position=st.integers(0, 9),
)
def test_any_sentence_gets_an_answer_or_an_input_error(question, extra, position):
    words = question.split()
    try:
        answer = ask_estimators(
            RIVER, " ".join([*words[:position], *extra, *words[position:]]), proposed=" ".join(extra)
        )
    except InputError:
        return
    assert answer.to_json()["answer"]
