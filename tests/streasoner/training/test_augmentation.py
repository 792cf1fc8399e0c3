import re
from dataclasses import replace

import numpy as np
import pytest

from bench.generation.dataset import sample_items
from bench.scoring.parsing import format_completion
from streasoner.config.model import ModelSettings
from streasoner.config.training import SFTSettings
from streasoner.model import build_reasoner
from streasoner.model.prompts import build_prompt_text
from streasoner.training.data.augmentation import augment_items
from tests.small_models import SHAPE


@pytest.fixture(scope="module")
def items():
    return [item for item in sample_items("sft", 8) if item.options and item.has_graph]


def test_every_peak_in_a_renumbered_trace_lies_in_a_patch_of_its_node(items):
    reasoner, peak_count = build_reasoner(ModelSettings(**SHAPE), items), 0
    for item in augment_items(items, SFTSettings(renumber=1), np.random.default_rng(0)):
        positions = reasoner.collate([reasoner.encode(item).prefix])["series"]["positions"][:, :2].tolist()
        for node, step in re.findall(r"Node (\d+) (?:first |also )?(?:peaks|dips) at (\d+)", format_completion(item)):
            assert [int(node), int(step) // 10 * 10] in positions
            peak_count += 1
        assert build_prompt_text(item, "compact") != build_prompt_text(replace(item, numbering=None), "compact")
    assert peak_count > 50


def test_corrupted_question_keeps_numbers_options_and_answer(items):
    for item, changed in zip(items, augment_items(items, SFTSettings(garble=1), np.random.default_rng(0)), strict=True):
        assert changed.question != item.question
        assert re.findall(r"\d+", changed.question) == re.findall(r"\d+", item.question)
        assert (changed.options, format_completion(changed)) == (item.options, format_completion(item))
