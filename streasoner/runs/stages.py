"""The table of training stages, and the data that each trains on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from synth.common.errors import InputError
lazy from bench.item import Item

type DataSource = str | Path | Sequence[Item]  # a dataset's path or hub id, or training items


class StageSpec(NamedTuple):
    """One training stage.

    Attributes:
        name: The value of `--stage`, and the stage's directory in a run.
        title: The name in reports.
        split: The dataset split that it trains on.
        method: The method whose pipeline includes it; None for a baseline.
    """

    name: str
    title: str
    split: str
    method: Literal["streasoner", "artist"] | None


READ_EVERYTHING = "read-everything"  # ARTIST's baseline: plain SFT from the same starting model
STAGE_SPECS = (
    StageSpec("align", "Align", "align", "streasoner"),
    StageSpec("sft", "SFT", "sft", "streasoner"),
    StageSpec("sgrpo", "S-GRPO", "rl", "streasoner"),
    StageSpec("artist-sft", "ARTIST SFT", "sft", "artist"),
    StageSpec("artist-rl", "ARTIST RL", "rl", "artist"),
    StageSpec(READ_EVERYTHING, "Read everything", "sft", None),
)


def get_method_stages(method: str | None) -> tuple[str, ...]:
    """Return the names of a method's stages, in training order."""
    return tuple(spec.name for spec in STAGE_SPECS if spec.method == method)


STAGES = get_method_stages("streasoner")
ARTIST_STAGES = get_method_stages("artist")


def get_stage_spec(stage: str) -> StageSpec:
    """Return the row of the stage named `stage`.

    Raises:
        InputError: If there is no such stage.
    """
    for spec in STAGE_SPECS:
        if spec.name == stage:
            return spec
    raise InputError(f"unknown stage '{stage}'; choose from {', '.join(STAGES + ARTIST_STAGES)}")


def select_split_items(items: Sequence[Item], split: str) -> list[Item]:
    """Return the training items that stand in for `split`: task `align` for align, the others for sft and rl."""
    if split == "align":
        return [item for item in items if item.task == "align"]
    if split in ("sft", "rl"):
        return [item for item in items if item.task != "align"]
    return []
