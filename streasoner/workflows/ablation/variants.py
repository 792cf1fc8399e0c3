"""The rows of an ablation table. Each row trains one stage, from scratch or from the model of another row."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from streasoner.config.loading import Config, get_section_name
from streasoner.runs.stages import ARTIST_STAGES, STAGES
from synth.common.errors import InputError
from synth.common.schema import merge_settings

type ConfigChanges = dict[str, Any]  # nested as in a config file


class Variant(NamedTuple):
    """One row of the table.

    Attributes:
        stage: The stage that the row trains; None if it only evaluates the model of `start`.
        start: The row whose model it starts from; None to start from scratch.
        references: The rows that it is compared with.
        changes: Its changes to the config.
        equal_time_to: If set, the step count is chosen so that the stage takes as long as that row's stage.
        sft_source: What an SFT stage trains on: the SFT split, or the RL split with only answers or with traces.
        is_scored: False for an intermediate stage of a sweep.
    """

    stage: str | None
    start: str | None = None
    references: tuple[str, ...] = ()
    changes: ConfigChanges = {}  # noqa: RUF012
    equal_time_to: str | None = None
    sft_source: Literal["sft", "rl-answers", "rl-traces"] = "sft"
    is_scored: bool = True


_PAPER_BONUS: ConfigChanges = {"sgrpo": {"bonus": "paper"}}
_TEXT_INPUT: ConfigChanges = {"model": {"input_mode": "text"}}
_SFT, _GRPO, _SGRPO = "align+sft", "align+sft+grpo", "align+sft+sgrpo"
_RL_ROW_NAMES = {"paper": "sgrpo", "none": "grpo", "gain": "gain"}  # by `sgrpo.bonus`

VARIANTS = {  # in topological order
    "align": Variant("align"),
    _SFT: Variant("sft", "align", ("align",)),
    "sft": Variant("sft", None, (_SFT,)),
    _GRPO: Variant("sgrpo", _SFT, (_SFT,), {"sgrpo": {"bonus": "none"}}),
    _SGRPO: Variant("sgrpo", _SFT, (_SFT, _GRPO), _PAPER_BONUS),
    "align+sft+gain": Variant("sgrpo", _SFT, (_SFT, _GRPO), {"sgrpo": {"bonus": "gain"}}),
    "align+sft+sft": Variant("sft", _SFT, (_SFT, _SGRPO), equal_time_to=_SGRPO),
    "align+sft+answers": Variant("sft", _SFT, (_SFT, _SGRPO), equal_time_to=_SGRPO, sft_source="rl-answers"),
    "align+sft+traces": Variant("sft", _SFT, (_SFT, _SGRPO), equal_time_to=_SGRPO, sft_source="rl-traces"),
    "sgrpo": Variant("sgrpo", None, (_SGRPO,), _PAPER_BONUS),
    "align+sgrpo": Variant("sgrpo", "align", (_SGRPO,), _PAPER_BONUS),
    "sft+sgrpo": Variant("sgrpo", "sft", ("sft", _SGRPO), _PAPER_BONUS),
    "text-align": Variant("align", None, (), _TEXT_INPUT),
    f"text-{_SFT}": Variant("sft", "text-align", (_SFT,), _TEXT_INPUT),
    f"text-{_SGRPO}": Variant("sgrpo", f"text-{_SFT}", (_SGRPO,), _TEXT_INPUT | _PAPER_BONUS),
}


def select_variants(config: Config, only: Iterable[str], sweep: Mapping[str, Sequence[object]]) -> dict[str, Variant]:
    """Return the rows to run, in topological order.

    Args:
        config: The base config.
        only: Names in `VARIANTS`. With no names and no sweep, all of them are selected.
        sweep: The values to try for each dotted config key. Keys are varied one at a time.

    Raises:
        InputError: If a name is unknown, or a swept key or value is invalid.
    """
    names = set(only)
    if not names and not sweep:
        names = set(VARIANTS)
    variants = {name: VARIANTS[name] for name in resolve_dependencies(names)}
    for key, values in sweep.items():
        for name, variant in _build_sweep_variants(config, key, values).items():
            variants.setdefault(name, variant)
    return variants


def resolve_dependencies(names: Iterable[str]) -> list[str]:
    """Return `names` and, transitively, the rows that they start from or are compared with."""
    selected = set(names)
    if unknown := selected - set(VARIANTS):
        raise InputError(f"unknown variant '{min(unknown)}'; choose from {', '.join(VARIANTS)}")
    for name, variant in reversed(VARIANTS.items()):
        if name in selected:
            selected.update(filter(None, [variant.start, variant.equal_time_to, *variant.references]))
    return [name for name in VARIANTS if name in selected]


def apply_changes(config: Config, changes: ConfigChanges, origin: str) -> Config:
    """Return `config` with `changes`. `origin` names their source in an error."""
    return Config.parse(merge_settings(config.model_dump(), changes), origin)


def get_directory_name(variant_name: str) -> str:
    """Return the variant's name with characters such as `/` percent-encoded."""
    return quote(variant_name, safe="+=,")


def _build_sweep_variants(config: Config, key: str, values: Sequence[object]) -> dict[str, Variant]:
    """Build the rows of each value. Stages before the first one that `key` affects are trained once and shared."""
    labels = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for value in values]
    if isinstance(values, str) or len(set(labels)) < 2:
        raise InputError(f"sweep: {key} needs a list of two or more different values; got {values!r}")
    if key in ("eval.split", "eval.tasks", "eval.seed", "eval.controls"):
        raise InputError(f"sweep: {key} changes which items are scored, so the rows could not be paired")
    variants: dict[str, Variant] = {}
    for label, value in zip(labels, values, strict=True):
        changes: Any = value
        for part in reversed(key.split(".")):
            changes = {part: changes}
        # Validation rejects a setting that has no effect only if it is given explicitly, not in a full dump.
        Config.parse(merge_settings(config.model_dump(exclude_defaults=True), changes), f"sweep {label}")
        shared_stages, own_stages = _split_stages(apply_changes(config, changes, f"sweep {label}"), key)
        if not shared_stages and not own_stages:
            raise InputError(f"sweep {label}: every stage has 0 steps")

        start = None
        for stage in shared_stages:
            stage_name = _RL_ROW_NAMES[config.sgrpo.bonus] if stage == "sgrpo" else stage
            name = f"{start}+{stage_name}" if start else stage_name
            variants[name], start = Variant(stage, start, is_scored=False), name
        for stage in own_stages[:-1]:
            name = f"{label}+{stage}"
            variants[name], start = Variant(stage, start, changes=changes, is_scored=False), name
        references = () if label == labels[0] else (labels[0],)
        variants[label] = Variant(own_stages[-1] if own_stages else None, start, references, changes)
    return variants


def _split_stages(config: Config, key: str) -> tuple[list[str], list[str]]:
    """Return the config's stages that `key` does not affect, and those that it does."""
    stages = ARTIST_STAGES if config.method == "artist" else STAGES
    stage_sections = [get_section_name(stage) for stage in stages]
    section = key.partition(".")[0]
    if section in stage_sections:
        first_affected = stage_sections.index(section)
    elif section == "eval":
        first_affected = len(stages)
    elif section in ("seed", "method", "data", "model") or (section == "selection" and config.method == "artist"):
        first_affected = 0
    else:
        raise InputError(f"sweep: {key} has no effect on the model of method={config.method}")
    trained = [stage for stage in stages if config.stage(stage).steps != 0]
    shared = [stage for stage in trained if stages.index(stage) < first_affected]
    return shared, trained[len(shared) :]
