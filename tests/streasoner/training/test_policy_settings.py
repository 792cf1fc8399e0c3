import sys

import pytest

from streasoner.config.loading import PRESET_DIRECTORY, load_config
from streasoner.config.policy import RLSettings
from streasoner.training.reward_functions import load_reward_function
from synth.common.errors import InputError
from tests.training_cases import make_items

ITEM = make_items(1, 1)[0]


def count_characters(item, completion):
    return len(completion)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESET_DIRECTORY.glob("*.yaml")))
def test_every_preset_runs_the_papers_rule_and_allows_the_ablation(preset):
    assert load_config(preset).sgrpo.bonus == "paper"
    assert load_config(preset, ["sgrpo.bonus=none"]).sgrpo.bonus == "none"


@pytest.mark.parametrize(
    "overrides",
    [
        ["sgrpo.alpha=0.5", "sgrpo.bonus=none"],
        ["sgrpo.beta=1", "sgrpo.bonus=gain"],
        ["sgrpo.gain_weight=2"],
        ["sgrpo.probe_share=1", "sgrpo.bonus=none"],
        ["sgrpo.format_weight=0", "sgrpo.reward=a:b"],
        ["sgrpo.clip_high=0.28"],
        ["sgrpo.max_importance_weight=5"],
        ["artist_rl.credit=last_call", "artist_rl.controller=false"],
    ],
    ids=" ".join,
)
def test_a_setting_without_effect_is_an_error(overrides):
    name = overrides[0].partition("=")[0].partition(".")[2]
    with pytest.raises(InputError, match=f"{name}=.* has no effect with"):
        load_config(None, overrides)


def test_a_stored_config_opens_with_its_original_meaning():
    added_keys = {
        "reward",
        "forecast_reward",
        "initial_group_size",
        "compile_decoding",
        "vllm_url",
        "max_importance_weight",
    }
    settings = RLSettings(**RLSettings().model_dump(exclude=added_keys) | {"bonus": "none", "alpha": 0.3})
    assert (settings.bonus, settings.forecast_reward) == ("none", "paper")
    assert RLSettings(**RLSettings().model_dump()).forecast_reward == "skill"


def test_a_reward_is_imported_from_the_working_directory_only_when_it_is_loaded(tmp_path, monkeypatch):
    (tmp_path / "local_rewards.py").write_text("def score(item, completion):\n    return item.answer in completion\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    settings = load_config(None, ["sgrpo.reward=local_rewards:score"]).sgrpo
    assert "local_rewards" not in sys.modules
    assert load_reward_function(settings)(ITEM, ITEM.answer) == 1.0


def test_a_callable_reward_is_recorded_by_name():
    settings = RLSettings(reward=count_characters)
    assert settings.model_dump(mode="json")["reward"] == f"{__name__}:count_characters"
    assert load_reward_function(RLSettings(**settings.model_dump()))(ITEM, "abc") == 3.0


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        ("math", "expected module:function"),
        ("absent_module:score", "cannot import 'absent_module:score'"),
        ("math:pi", "not a function"),
        (lambda item, completion: float("nan"), "finite number; got nan for item q0-0"),
        (lambda item, completion: None, "finite number; got None"),
    ],
)
def test_an_invalid_reward_raises_an_error_that_names_the_cause(reward, message):
    with pytest.raises(InputError, match=message):
        load_reward_function(RLSettings.parse({"reward": reward}, "sgrpo"))(ITEM, "")
