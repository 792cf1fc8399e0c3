import pytest

from streasoner import InputError, load_config
from streasoner.config.loading import PRESET_DIRECTORY


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESET_DIRECTORY.glob("*.yaml")))
def test_preset_survives_a_round_trip(preset, tmp_path):
    config = load_config(preset)
    (tmp_path / "again.yaml").write_text(config.model_dump_json())
    assert load_config(tmp_path / "again.yaml") == config


def test_file_extends_a_preset_and_overrides_take_precedence(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: smoke\nsft: {steps: 7, batch_size: 3}\n")
    config = load_config(tmp_path / "mine.yaml", ["sft.steps=9", "sft.learning_rate=1e-4"])
    assert (config.sft.steps, config.sft.batch_size, config.sft.learning_rate) == (9, 3, 1e-4)
    assert config.model == load_config("smoke").model


@pytest.mark.parametrize(
    ("source", "override", "message"),
    [
        ("tiny", "sft.step=3", "steps"),
        ("tiny", "sft.steps=many", "sft.steps"),
        ("tiny", "sft.steps", "key=value"),
        ("tiny", "format_version=2", "format_version"),
        ("tiny", "data.suite.nodes=[51]", "nodes"),
        ("tinny", "seed=1", "tiny"),
    ],
)
def test_invalid_config_names_the_cause(source, override, message):
    with pytest.raises(InputError, match=message):
        load_config(source, [override])


def test_pretrained_backbone_defaults_to_prose_traces(tmp_path):
    assert load_config("smoke").data.trace_style == "compact"
    assert load_config("smoke", ["model.backbone=owner/name"]).data.trace_style == "prose"
    config = load_config("smoke", ["model.backbone=owner/name", "data.trace_style=compact"])
    (tmp_path / "stored.yaml").write_text(config.model_dump_json())
    assert load_config(tmp_path / "stored.yaml").data.trace_style == "compact"
