import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from streasoner.config.model import ModelSettings
from streasoner.inference import sample
from streasoner.model import build_reasoner, checkpoint, load_reasoner
from streasoner.model.backbone import FAMILIES
from streasoner.model.export import export
from synth.common.errors import InputError
from tests.small_models import compute_logits, generate_greedy_ids, make_small_reasoner, make_varied_items

ITEM = make_varied_items()[0]


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    make_small_reasoner().save_pretrained(directory)
    return directory


@pytest.fixture
def copied_directory(saved_directory, tmp_path):
    return shutil.copytree(saved_directory, tmp_path / "copy")


def save_stock_model(family, directory, **fields):
    tokenizer = make_small_reasoner().tokenizer
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    shape |= {"num_hidden_layers": 2, "head_dim": 8, "vocab_size": len(tokenizer), "initializer_range": 0.25}
    AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape | fields)).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


def take_optimizer_step(reasoner):
    prompt = reasoner.encode(ITEM)
    reasoner.model(torch.tensor([prompt.ids]), **reasoner.collate([prompt.prefix])).logits.square().mean().backward()
    torch.optim.Adam(reasoner.model.parameters(), lr=0.01).step()


def edit_config(directory, **fields):
    path = directory / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_keeps_its_weights_and_gains_an_encoder(tmp_path, family):
    source = save_stock_model(family, tmp_path / "plain")
    reasoner = build_reasoner(ModelSettings(backbone=source))
    input_ids = torch.tensor([reasoner.encode(ITEM).suffix_ids])
    assert torch.equal(reasoner.model(input_ids).logits, AutoModelForCausalLM.from_pretrained(source)(input_ids).logits)
    prompt = reasoner.encode(ITEM)
    assert sample(reasoner, [prompt], max_new_tokens=5)[0][0].ids == generate_greedy_ids(reasoner, prompt, 5)
    reasoner.save_pretrained(tmp_path / "saved")
    assert torch.equal(compute_logits(load_reasoner(tmp_path / "saved"), ITEM), compute_logits(reasoner, ITEM))


def test_stock_model_reads_text_within_its_sliding_window(tmp_path):
    reasoner = load_reasoner(save_stock_model("mistral", tmp_path, sliding_window=64))
    assert (reasoner.input_mode, reasoner.prompt_style) == ("text", "published")
    with pytest.raises(InputError, match="holds 64"):
        reasoner.encode(ITEM)


def test_adapter_is_continued_across_stages_and_merged(tmp_path):
    settings = ModelSettings(backbone=save_stock_model("llama", tmp_path / "plain"), lora={"rank": 2})
    reasoner = build_reasoner(settings)
    for stage in ("align", "sft"):
        before = compute_logits(reasoner, ITEM)
        take_optimizer_step(reasoner)
        after = compute_logits(reasoner, ITEM)
        assert not torch.allclose(before, after, atol=1e-2)
        reasoner.save_pretrained(tmp_path / stage)
        reasoner = load_reasoner(tmp_path / stage, settings, trainable=True)
        assert torch.equal(compute_logits(reasoner, ITEM), after)
    trained = [name for name, weight in reasoner.model.named_parameters() if weight.requires_grad]
    assert len(trained) == 2 * 7 * 2 + 14  # two matrices for each projection, and the encoder
    assert [path.name for path in (tmp_path / "sft").rglob("*.safetensors")] == ["adapter_model.safetensors"]

    full_model = load_reasoner(tmp_path / "sft", ModelSettings(), trainable=True)
    assert all(weight.requires_grad for weight in full_model.model.parameters())
    export(tmp_path / "sft", tmp_path / "merged")
    shutil.rmtree(tmp_path / "plain")
    for merged in (full_model, load_reasoner(tmp_path / "merged")):
        torch.testing.assert_close(compute_logits(merged, ITEM), after, atol=1e-4, rtol=0)
    with pytest.raises(InputError, match="no longer exists"):
        load_reasoner(tmp_path / "sft")


def test_lora_trains_in_float32_beside_bfloat16_backbone(saved_directory):
    reasoner = load_reasoner(saved_directory, ModelSettings(lora={}), trainable=True, dtype=torch.bfloat16)
    assert {weight.dtype for weight in reasoner.model.parameters() if weight.requires_grad} == {torch.float32}
    assert reasoner.head.weight.dtype == torch.bfloat16
    take_optimizer_step(reasoner)
    [[completion]] = sample(reasoner, [reasoner.encode(ITEM)], max_new_tokens=3)
    assert completion.ids[0] in compute_logits(reasoner, ITEM)[-1].topk(2).indices


def test_mistyped_local_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    (tmp_path / "runs").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoint, "snapshot_download", pytest.fail)
    for source in ("runs/tniy", "runs/tiny/sft", "./tiny", "tiny"):
        with pytest.raises(InputError, match="no such model directory"):
            load_reasoner(source)


def test_export_rejects_non_empty_directory(saved_directory, copied_directory):
    with pytest.raises(InputError, match="not empty"):
        export(saved_directory, copied_directory)


def test_checkpoint_code_is_never_run(copied_directory):
    (copied_directory / "custom.py").write_text("raise SystemExit('ran')")
    edit_config(copied_directory, auto_map={"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"})
    assert load_reasoner(copied_directory).input_mode == "encoder"


def pickle_weights(directory):
    torch.save(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()


def truncate_weights(directory):
    path = directory / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])


def drop_encoder(directory):
    weights = load_file(directory / "model.safetensors")
    save_file(
        {name: w.clone() for name, w in weights.items() if "ts_encoder" not in name}, directory / "model.safetensors"
    )


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (shutil.rmtree, "no such model directory"),
        (pickle_weights, "safetensors"),
        (drop_encoder, "14 weights are missing"),
        (lambda directory: (directory / "config.json").unlink(), "no config.json"),
        (lambda directory: (directory / "config.json").write_text("{"), "cannot load"),
        (lambda directory: (directory / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda directory: (directory / "tokenizer.json").write_text("{"), "cannot load"),
        (lambda directory: (directory / "model.safetensors").write_text("version https://git-lfs"), "cannot load"),
        (truncate_weights, "cannot load"),
        (lambda directory: edit_config(directory, intermediate_size=50), "do not fit"),
        (lambda directory: edit_config(directory, hidden_size="wide"), "cannot load"),
        (lambda directory: edit_config(directory, model_type="gpt2"), "supported types are qwen3"),
        (lambda directory: edit_config(directory, streasoner={"format_version": 3}), "version 3 is newer"),
    ],
)
def test_corrupt_directory_is_rejected_with_its_cause(copied_directory, corrupt, cause):
    corrupt(copied_directory)
    with pytest.raises(InputError, match=cause):
        load_reasoner(copied_directory)


def test_conflicting_input_mode_is_rejected(saved_directory):
    with pytest.raises(InputError, match="trained in encoder mode"):
        load_reasoner(saved_directory, ModelSettings(input_mode="text"), trainable=True)


def test_image_mode_requires_vision_language_model(tmp_path):
    with pytest.raises(InputError, match="needs a vision-language model"):
        build_reasoner(ModelSettings(backbone=save_stock_model("llama", tmp_path), input_mode="image"))
