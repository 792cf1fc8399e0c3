"""A small model's own accuracy through `ask`, before the checks, on templates that it was not trained on.

    python -m tests.model_through_ask MODEL [--items 400] [--seed 2027]

Simulated items get names and hourly dates, and are asked with no options, as a user would ask them. A question that
is not understood, or a completion that cannot be read, counts as wrong.
"""

import argparse
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

import streasoner
from bench.tasks import CHOICE_TEMPLATES
from bench.traces.features import ObservationFeatures
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.llm.view import View
from tests.planted_answers import sample_choice_items

NAMES = ("Ashford", "Brook Mill", "Castle Weir", "Deepdale", "Eel Bridge", "Fenton")
FREE_TEMPLATES = {
    "source": (
        "There was a blip at {a} {window}, and I want to know which node it started at.",
        "what was the trigger for {a}'s anomaly {window}",
        "{a} went haywire {window}. Which sensor kicked it off?",
    ),
    "path": (
        "Which hops did the disturbance take on the way to {a} {window}?",
        "Retrace the journey of the spike that ended up at {a} {window}.",
    ),
    "lag": (
        "Once {a} moves {window}, how long until {b} does?",
        "{a} to {b} transit time, {window}",
        "{window}, {b} picks up the signal from {a} with how much of a delay?",
    ),
    "influence": (
        "Which is the cause and which the effect, {a} or {b}?",
        "What connection do you see between {a} and {b}?",
    ),
    "entity": ("What part does {a} play in the network?", "Give me a description of {a}."),
    "system": ("Give me a rundown of these sensors.", "Briefly, what took place in this network?"),
}


def is_correct(item, view, answer):
    truth = view.translate_text(item.options[item.letters.index(item.answer)])
    if item.form == "lag":  # the model chooses among 2, 5, 8 and 11 steps
        return answer.endswith("hours") and abs(float(answer.split()[0]) - float(truth.split()[0])) <= 1
    if item.form == "influence":  # any window in which the event passes that route will do
        route = item.query.claims[item.letters.index(item.answer)][2:]
        window = re.search(r" in (\S+ \S+) to (\S+ \S+)$", answer)
        if not window:  # a model that knows `direction` is asked that, since the question names no time
            return answer == f"{NAMES[route[0]]} drives {NAMES[route[-1]]}"
        if answer[: window.start()] != truth.rpartition(" in ")[0]:
            return False
        start, last = np.searchsorted(view.context.observation.times, np.array(window.groups(), "datetime64[us]"))
        cause, effect = (
            ObservationFeatures(item.observation).find_peak(node, (start, last + 1)) for node in (route[0], route[-1])
        )
        return cause is not None and effect is not None and cause < effect
    return bool(answer) and truth.lower().endswith(answer.lower())


def score_model(model, items, rng):
    counts = defaultdict(Counter)
    for index, item in enumerate(items):
        node_count, step_count = item.observation.values.shape
        times = np.datetime64("2025-03-03T00", "us") + np.arange(step_count) * np.timedelta64(1, "h")
        observation = replace(item.observation, names=NAMES[:node_count], times=times)
        view = View(AnalysisContext(observation), tuple(range(node_count)), 0, step_count, 1)
        fields = dict(zip("ab", (NAMES[node] for node in item.query.nodes), strict=False))
        window = view.context.time_index.format_window(item.query.window) if item.query.window else ""
        source = ("unseen", "free")[index % 2]
        template = rng.choice(
            FREE_TEMPLATES[item.form] if index % 2 else CHOICE_TEMPLATES[item.form].held_out_question_templates
        )
        question = template.replace("in {window}", "{window}").format(window=window, **fields)
        try:
            answer = streasoner.ask(observation, question, model=model)
        except streasoner.InputError:
            answer = None
        asked = answer is not None and answer.model is not None
        correct, credited = (
            asked and is_correct(item, view, answer.model.answer),
            asked and answer.answered_by == "model",
        )
        for group in (item.form, f"({source})", "(all)"):
            counts[group].update(
                items=1, asked=asked, correct=correct, credited=credited, credited_wrong=credited and not correct
            )
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--items", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    model = streasoner.Reasoner.from_pretrained(arguments.model)
    known = FREE_TEMPLATES.keys() & set(model.training_distribution.forms)
    items = [item for item in sample_choice_items(2 * arguments.items, arguments.seed) if item.form in known][
        : arguments.items
    ]
    print(f"{'':10} items  reached the model   correct   credited  credited but wrong")
    for group, counts in sorted(score_model(model, items, np.random.default_rng(arguments.seed)).items()):
        fractions = (counts[name] / counts["items"] for name in ("asked", "correct", "credited", "credited_wrong"))
        print(f"{group:10} {counts['items']:5}", *(f"{fraction:12.1%}" for fraction in fractions))
