import shutil
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from transformers import AutoModelForCausalLM, AutoProcessor

import streasoner
from streasoner.model import reasoner as reasoner_module
from tests.small_models import generate_greedy_ids, make_item, make_small_reasoner

VALUES = np.random.default_rng(0).normal(size=(2, 25))
QUESTION, OPTIONS = "Where does Node 1 peak?", ("early", "late")


@pytest.fixture(scope="module")
def reasoner():
    return make_small_reasoner(token_shift=2)


@pytest.fixture(scope="module")
def expected(reasoner):
    return reasoner.decode(generate_greedy_ids(reasoner, reasoner.encode(make_item(VALUES, QUESTION)), 6))


@pytest.mark.parametrize(
    ("series", "graph"),
    [
        (VALUES.T, [(0, 1)]),
        (pd.DataFrame({"up": VALUES[0], "down": VALUES[1]}), nx.DiGraph([("up", "down")])),
        (make_item(VALUES).observation, None),
    ],
)
def test_generate_gives_the_completion_of_the_equivalent_item(reasoner, expected, series, graph):
    assert reasoner.generate(series, QUESTION, graph, options=OPTIONS, max_new_tokens=6) == expected


@pytest.mark.parametrize(
    ("series", "graph", "cause"),
    [([["a", "b"]], None, "only numbers"), (np.zeros((2, 2, 2)), None, "shape"), (VALUES.T, [(0, 2)], "graph")],
)
def test_generate_rejects_invalid_input(reasoner, series, graph, cause):
    with pytest.raises(streasoner.InputError, match=cause):
        reasoner.generate(series, QUESTION, graph)


def test_auto_classes_load_a_checkpoint(reasoner, expected, tmp_path):
    reasoner.save_pretrained(tmp_path)
    streasoner.register_auto_classes()
    model, processor = AutoModelForCausalLM.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    inputs = processor(VALUES.T, QUESTION, [(0, 1)], OPTIONS).to(model.device)
    output_ids = model.generate(**inputs, max_new_tokens=6, do_sample=False)
    assert processor.decode(output_ids[0, inputs["input_ids"].shape[1] :]) == expected


def test_push_to_hub_uploads_a_loadable_model_to_a_private_repository(reasoner, expected, tmp_path, monkeypatch):
    class FakeHub:
        def create_repo(self, repo_id, private, exist_ok):
            assert private and exist_ok
            return SimpleNamespace(repo_id=f"owner/{repo_id}")

        def upload_folder(self, repo_id, folder_path):
            return SimpleNamespace(commit_url=shutil.copytree(folder_path, tmp_path / repo_id))

    monkeypatch.setattr(reasoner_module, "HfApi", lambda token: FakeHub())
    uploaded = streasoner.Reasoner.from_pretrained(reasoner.push_to_hub("model"))
    assert uploaded.generate(VALUES.T, QUESTION, [(0, 1)], options=OPTIONS, max_new_tokens=6) == expected
