from dataclasses import replace

import numpy as np

from streasoner.model.prompts import build_prompt_text, build_user_message, format_graph
from synth.common.observation import Link
from tests.small_models import make_item, make_small_reasoner


def test_compact_prompt_orders_series_graph_question():
    item = make_item(np.ones((3, 5)), "Which?", (Link(2, 1), Link(0, 1)))
    series_labels, suffix = build_prompt_text(item, "compact")
    assert series_labels == (" Node 0 ", " Node 1 ", " Node 2 ")
    assert suffix == " Node 0 fed by none. Node 1 fed by 0, 2. Node 2 fed by none.\nWhich? early (A); late (B)"
    assert build_prompt_text(item, "compact", graph=False) == (series_labels, "\nWhich? early (A); late (B)")


def test_unknown_graph_differs_from_empty_graph():
    assert "fed by" not in build_prompt_text(make_item(np.ones((2, 5)), links=None), "compact")[1]
    assert build_prompt_text(make_item(np.ones((2, 5)), links=()), "compact")[1].count("fed by none") == 2


def test_scheduled_edges_list_their_steps():
    links = (Link(0, 1, 40), Link(0, 1, 10, 20), Link(1, 0, 0, 30), Link(1, 0, 30, 99))
    text = format_graph(make_item(np.ones((2, 50)), links=links).observation)
    assert text == " Node 0 fed by 1. Node 1 fed by 0 (steps 10 to 19 and 40 to 49)."


def test_text_and_image_messages_can_omit_graph():
    item = make_item([[1, 2.5], [3, 4]])
    assert "[1.00, 2.50]" in build_user_message(item, "text") and "2.5" not in build_user_message(item, "image")
    for mode in ("text", "image"):
        assert "Node 0->Node 1" in build_user_message(item, mode)
        assert "->" not in build_user_message(item, mode, graph=False)
        assert build_user_message(item, mode).endswith("letter of the correct option)</answer>")


def test_published_style_uses_the_prompt_of_each_stage():
    reasoner, item = make_small_reasoner(prompt_style="published"), make_item(np.ones((2, 5)))
    prompts = {}
    for stage in (None, "sft", "sgrpo"):
        reasoner.stage = stage
        prompts[stage] = reasoner.decode(reasoner.encode(item).ids)
        assert prompts[stage].count("Output Format") == 1
    assert prompts["sft"].startswith("Output Format:\n<think>")
    assert prompts[None].startswith("You are a helpful assistant.") and "\n\nOutput Format" in prompts[None]
    assert "and then provides the answer. \nOutput Format: <think>" in prompts["sgrpo"]


def test_published_align_prompt_asks_for_no_tags_and_its_target_has_none():
    reasoner = make_small_reasoner(prompt_style="published")
    item = replace(make_item(np.ones((2, 5)), options=(), answer="120.0", trace=""), task="align")
    for stage in (None, "align", "sft"):
        reasoner.stage = stage
        assert "<think>" not in reasoner.decode(reasoner.encode(item).ids)
    assert reasoner.decode(reasoner.encode_targets([item])[0]) == "120.0"
