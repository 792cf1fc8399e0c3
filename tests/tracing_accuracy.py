"""How often event tracing finds the true origin in simulated scenarios.

python -m tests.tracing_accuracy [--suite basic] [--scenarios 150] [--seed 2027]
"""

import argparse
import re
from collections import Counter

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from streasoner.qa.analysis.causes import answer_root_cause
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.results import UnanswerableQuestionError


def score_item(item):
    """Return "right" or "wrong" for the first origin of a supported answer, and otherwise "cannot_tell"."""
    origin = int(re.search(r"\d+", item.options[item.letters.index(item.answer)])[0])
    try:
        result = answer_root_cause(AnalysisContext(item.observation), item.query.nodes[0], item.query.window, 0)
    except UnanswerableQuestionError:
        return "cannot_tell"
    if result.verdict != "supported":
        return "cannot_tell"
    return "right" if result.evidence[0].node == origin else "wrong"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="basic")
    parser.add_argument("--scenarios", type=int, default=150)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    settings = DataSettings.parse({"suite": {"extends": arguments.suite}}, "settings")
    items = sample_items("test", arguments.scenarios, arguments.seed, settings)
    print(Counter(score_item(item) for item in items if item.form == "source"))
