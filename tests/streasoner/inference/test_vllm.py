import os

import pytest
import torch
from transformers import AutoModelForCausalLM

from bench.config import Selection
from streasoner.config.evaluation import EvalSettings
from streasoner.config.model import ModelSettings
from streasoner.config.policy import ArtistRLSettings, RLSettings
from streasoner.inference.vllm import load_embedder
from streasoner.inference.vllm.backend import ADAPTER_NAME
from streasoner.inference.vllm.client import VLLMClient
from streasoner.inference.vllm.embeddings import compute_prompt_embeddings
from streasoner.inference.vllm.probe import verify_server
from streasoner.model import build_reasoner, load_reasoner
from streasoner.model.export import export
from streasoner.training.reference_model import create_frozen_copy
from streasoner.training.stage import fit
from streasoner.training.trainers.sgrpo import SpatialGRPOTrainer
from streasoner.workflows.evaluation import evaluate
from synth.common.errors import InputError
from synth.llm_client import Endpoint
from tests.scripted_vllm import MODEL_NAME, serve_vllm
from tests.small_models import compute_logits, make_small_reasoner, make_varied_items
from tests.training_cases import make_items, read_rows

ITEMS = make_items(observations=2, questions=1)
REAL_SERVER_URL = os.environ.get("STREASONER_TEST_VLLM_URL")
REAL_SERVER_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def score_length(item, completion):
    return len(completion) % 5


def make_settings(url, settings_class=RLSettings, **changes):
    defaults = {"steps": 2, "batch_size": 2, "group_size": 2, "max_new_tokens": 4, "kl": 0, "learning_rate": 0.03}
    if settings_class is RLSettings:
        defaults["reward"] = score_length
    return settings_class(vllm_url=url, precision="fp32", warmup=0, **defaults | changes)


def read_steps(directory):
    return [row for row in read_rows(directory / "log.jsonl") if "grad_norm" in row]


@pytest.fixture(scope="module")
def plain_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    make_small_reasoner().save_pretrained(directory / "model")
    return export(directory / "model", directory / "plain", plain=True)


@pytest.fixture
def server(plain_export):
    with serve_vllm(plain_export) as server:
        yield server


def load_policy(plain_export, **settings):
    return load_reasoner(plain_export.parent / "model", ModelSettings(**settings), trainable=True, dtype=torch.float32)


def assert_export_matches_model(source, output_directory):
    item = make_varied_items()[0]
    export(source, output_directory, plain=True)
    stock, report = AutoModelForCausalLM.from_pretrained(output_directory, output_loading_info=True)
    assert type(stock).__name__ == "Qwen3ForCausalLM" and not any(report.values())

    embedder = load_embedder(output_directory)
    embeddings = compute_prompt_embeddings(embedder, embedder.encode(item))
    expected = compute_logits(load_reasoner(source), item).cpu()
    torch.testing.assert_close(stock(inputs_embeds=embeddings[None]).logits[0], expected, atol=1e-4, rtol=0)


def test_a_plain_export_and_its_prompt_embeddings_equal_the_whole_model(tmp_path):
    make_small_reasoner(lora={}).save_pretrained(tmp_path / "model")
    assert_export_matches_model(tmp_path / "model", tmp_path / "plain")
    with pytest.raises(InputError, match="plain"):
        load_reasoner(tmp_path / "plain")
    with pytest.raises(InputError, match="not a plain export"):
        load_embedder(tmp_path / "model")


def test_an_streasoner_checkpoint_can_be_exported(shared_data, tmp_path):
    assert_export_matches_model(shared_data / "stbench" / "checkpoint" / "model", tmp_path / "plain")


def test_evaluating_a_served_export_gives_the_local_completions(plain_export, server, tmp_path, monkeypatch):
    monkeypatch.setenv("STREASONER_API_KEY", "k")
    items, settings = make_varied_items(2, 2), EvalSettings(max_new_tokens=4, controls=())
    endpoint = Endpoint(f"{server.url}/v1", MODEL_NAME)
    evaluate(items, tmp_path / "local", model=plain_export.parent / "model", settings=settings)
    evaluate(items, tmp_path / "served", model=plain_export, endpoint=endpoint, settings=settings)
    local, served = (read_rows(tmp_path / name / "predictions.jsonl") for name in ("local", "served"))
    assert [row["response"] for row in served] == [row["response"] for row in local]
    assert set(server.keys) == {"Bearer k"}


def test_evaluation_rejects_a_server_with_other_weights_than_the_export(plain_export, server, tmp_path):
    server.cached_models[MODEL_NAME].model.layers[0].mlp.down_proj.weight.data.neg_()
    with pytest.raises(InputError, match="serves other weights"):
        evaluate(
            make_varied_items(1, 1), tmp_path, model=plain_export, endpoint=Endpoint(f"{server.url}/v1", MODEL_NAME)
        )
    assert server.requests == ["/v1/completions"]


@pytest.mark.parametrize(
    ("model", "route"),
    [({}, "/collective_rpc"), ({"lora": {"rank": 2}}, "/v1/load_lora_adapter")],
    ids=["full", "lora"],
)
def test_the_server_has_the_trainers_weights_at_every_step(plain_export, server, tmp_path, monkeypatch, model, route):
    monkeypatch.setenv("STREASONER_API_KEY", "a key for another server")
    fit("sgrpo", load_policy(plain_export, **model), ITEMS, make_settings(server.url, temperature=0.8), 0, tmp_path)
    steps = read_steps(tmp_path)
    assert len(steps) == server.requests.count(route) == server.requests.count("/reset_prefix_cache") == 2
    assert all(row["grad_norm"] > 0 and row["probe_log_prob_difference"] < 1e-3 for row in steps)
    assert all(row["sampler_log_prob_difference"] < 0.05 for row in steps)  # the embeddings were rounded
    assert server.embedding_dtypes == {torch.bfloat16} and set(server.keys) == {"Bearer none"}
    assert not (tmp_path / "vllm-weights").exists()


def test_artist_samples_on_the_server(plain_export, server, tmp_path):
    policy = load_policy(plain_export)
    policy.selection = Selection(cells=4, rounds=2)
    fit("artist-rl", policy, ITEMS, make_settings(server.url, ArtistRLSettings, steps=1), 0, tmp_path)
    assert server.requests.count("/v1/completions") >= 1 + 2 * 2  # the probe, and the controller's first turns
    assert read_steps(tmp_path)[0]["probe_log_prob_difference"] < 1e-3


def test_a_server_that_ignores_updates_stops_the_training(plain_export, server, tmp_path):
    server.routes["/reset_prefix_cache"] = lambda: {"success": True}
    with pytest.raises(InputError, match="serves other weights"):
        fit("sgrpo", load_policy(plain_export), ITEMS, make_settings(server.url, learning_rate=0.1), 0, tmp_path)
    assert len(read_steps(tmp_path)) == 1


def test_importance_weights_scale_the_gradient_up_to_their_limit(plain_export, server, tmp_path):
    gradient_norms = []
    for index, log_prob_offset in enumerate([0, 0.5, -5]):
        server.log_prob_offset = log_prob_offset
        settings = make_settings(server.url, steps=1, max_importance_weight=3)
        fit("sgrpo", load_policy(plain_export), ITEMS, settings, 0, tmp_path / str(index))
        gradient_norms.append(read_steps(tmp_path / str(index))[0]["grad_norm"])
    assert [norm / gradient_norms[0] for norm in gradient_norms] == pytest.approx([1, 0.6065, 3], rel=0.03)


def test_errors_name_what_the_server_or_the_model_lacks(plain_export, server, tmp_path):
    settings = make_settings(server.url)
    with pytest.raises(InputError, match="token_shift=2"):
        SpatialGRPOTrainer(make_small_reasoner(token_shift=2), ITEMS, settings, 0, tmp_path)
    del server.routes["/collective_rpc"]
    with pytest.raises(InputError, match="VLLM_SERVER_DEV_MODE=1"):
        fit("sgrpo", load_policy(plain_export), ITEMS, settings, 0, tmp_path)
    server.routes["/v1/models"] = lambda: "a web page"
    with pytest.raises(InputError, match="not a supported vLLM server"):
        SpatialGRPOTrainer(load_policy(plain_export), ITEMS, settings, 0, tmp_path)


@pytest.mark.skipif(not REAL_SERVER_URL, reason=f"set STREASONER_TEST_VLLM_URL to a server of {REAL_SERVER_MODEL}")
@pytest.mark.parametrize(("lora", "learning_rate"), [({"rank": 8}, 1e-3), (None, 1e-4)], ids=["lora", "full"])
def test_sgrpo_trains_against_a_real_server(tmp_path, lora, learning_rate):
    """Needs a float32 server. The second case replaces its base weights, so restart it before another run."""
    policy = build_reasoner(ModelSettings(backbone=REAL_SERVER_MODEL, lora=lora), ITEMS)
    initial_policy = create_frozen_copy(policy, policy.model.device)
    sizes = {"steps": 3, "batch_size": 1, "group_size": 4, "max_new_tokens": 8}
    settings = make_settings(REAL_SERVER_URL, learning_rate=learning_rate, **sizes)
    fit("sgrpo", policy, ITEMS, settings, 0, tmp_path)
    for row in read_steps(tmp_path):
        print({name: value for name, value in row.items() if name.endswith(("step", "norm", "difference"))})
        assert row["grad_norm"] > 0
        assert row["probe_log_prob_difference"] < 0.005 and row["sampler_log_prob_difference"] < 0.005

    # The control: the server has moved away from the initial weights.
    client = VLLMClient(REAL_SERVER_URL)
    embeddings = compute_prompt_embeddings(initial_policy, initial_policy.encode(ITEMS[0]))
    model_name = ADAPTER_NAME if lora else client.get_base_model_name()
    with pytest.raises(InputError, match="serves other weights") as error:
        verify_server(client, model_name, initial_policy.language_model, embeddings)
    print(error.value)
