"""Scores `ask` on a file of questions with known answers.

    python -m tests.score_questions QUESTIONS.jsonl DATA_DIRECTORY [--verbose]

A line holds `network` (a subdirectory of DATA_DIRECTORY), `question`, optional `options` of `ask` and `read`, and
`expect`: the `numbers`, `names` and `dates` that the answer must contain, `yes`, or `refuse`. A number may be off by
`tolerance`, by default 0.1% or 0.005.
"""

import argparse
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

import streasoner


@cache
def read_network(directory, **options):
    edges = next(directory.glob("*edges.csv"), None)
    return streasoner.read([path for path in sorted(directory.iterdir()) if path != edges], edges, **options)


def contains_expected(text, expect):
    without_dates = re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "", text)
    numbers = [float(number.replace(",", "")) for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", without_dates)]
    return (
        all(
            any(
                abs(number - abs(value)) <= expect.get("tolerance", max(abs(value) / 1000, 0.005)) for number in numbers
            )
            for value in expect.get("numbers", ())
        )
        and all(
            re.search(rf"(?<![\w.]){re.escape(name)}(?!\w|\.\d)", without_dates) for name in expect.get("names", ())
        )
        and all(date in text for date in expect.get("dates", ()))
        and ("yes" not in expect or text.startswith("Yes" if expect["yes"] else "No"))
    )


def score_question(row, data_directory):
    """Return the outcome and the text that the user sees."""
    options = dict(row.get("options", {}))
    bad = options.pop("bad", None)
    try:
        observation = read_network(data_directory / row["network"], **options)
        answer = streasoner.ask(observation, row["question"], model=None, bad=bad)
    except streasoner.InputError as error:
        return "correctly refused" if row["expect"].get("refuse") else "refused", str(error)
    if row["expect"].get("refuse"):
        return "wrong and supported" if answer.verdict == "supported" else "correctly refused", str(answer)
    if answer.kind != "other" and contains_expected(answer.answer, row["expect"]):
        return "correct", str(answer)
    return "wrong and supported" if answer.verdict == "supported" else "refused", str(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--verbose", action="store_true", help="Print the correct answers too.")
    arguments = parser.parse_args()
    outcomes = Counter()
    for line in arguments.questions.read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        outcome, text = score_question(row, arguments.data_directory)
        outcomes[outcome] += 1
        if arguments.verbose or not outcome.startswith("correct"):
            print(f"[{outcome}] {row['question']} {row['expect']}\n{text}\n")
    print(dict(outcomes))
