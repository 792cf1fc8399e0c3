"""Loads the items that a stage trains and validates on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from bench.formats.parquet import load_items
from bench.item import Item
from bench.selection.demonstrations import build_demonstration_turns
from streasoner.config.loading import Config, get_section_name
from streasoner.config.training import SFTSettings
from streasoner.runs.stages import DataSource, get_stage_spec, select_split_items
from streasoner.training.data.dataset_statistics import sample_items
from synth.common.errors import InputError

TOKENIZER_SAMPLE_SIZES = {"align": 1000, "sft": 3000}  # items of each split
FORM_SAMPLE_SIZE = 1000  # training items from which the validated question types are taken


class StageData:
    """The data of one stage. Each split is read at most once.

    Args:
        stage: The stage's name.
        data: A dataset's path or hub id, or the items.
        config: The settings of the run.

    Attributes:
        items: The training items.

    Raises:
        InputError: If `stage` is unknown, or `data` has no items for it.
    """

    def __init__(self, stage: str, data: DataSource, config: Config) -> None:
        self.stage, self.data, self.config = stage, data, config
        self._name = str(data) if isinstance(data, str | Path) else "data"
        self._load_split = cache(self._read_split)
        split = get_stage_spec(stage).split
        self.items = self._load_split(split)
        if not self.items:
            raise InputError(f"{self._name}: no items in the {split} split, which {stage} trains on")
        if stage == "artist-sft":
            overview_fraction = config.artist_sft.overview_share
            self.items = build_demonstration_turns(self.items, config.selection, overview_fraction, config.seed)
            if not self.items:
                raise InputError(f"{self._name}: artist-sft needs items with a trace and evidence")

    def load_tokenizer_corpus(self) -> Sequence[Item]:
        """Return the items on which a new tokenizer is trained. It is kept, so they cover later stages too."""
        if self.stage == "artist-sft":
            return self.items
        corpus = []
        for split, sample_size in TOKENIZER_SAMPLE_SIZES.items():
            with suppress(InputError):  # ST-Bench data may lack a split
                corpus += sample_items(self._load_split(split), sample_size)
        return corpus or self.items

    def load_validation_items(self) -> Sequence[Item]:
        """Return validation items of the trained question types that have a target completion; none for RL."""
        settings = self.config.stage(self.stage)
        if not isinstance(settings, SFTSettings):
            return []
        trained_forms = {item.form for item in sample_items(self.items, FORM_SAMPLE_SIZE)}
        candidates = sample_items(self._load_split("validation"), 4 * settings.validation_items)
        candidates = [
            item for item in candidates if item.form in trained_forms and (item.trace or item.task == "align")
        ]
        items = sample_items(candidates, settings.validation_items)
        if self.stage == "artist-sft":
            return build_demonstration_turns(items, self.config.selection, 0, self.config.seed)
        return items

    def load_replay_items(self) -> Sequence[Item]:
        """Return the align split if the stage's `align_replay` is positive, and otherwise nothing.

        Raises:
            InputError: If that split is needed and empty.
        """
        settings = self.config.stage(self.stage)
        if not isinstance(settings, SFTSettings) or not settings.align_replay:
            return []
        items = self._load_split("align")
        if not items:
            raise InputError(
                f"{self._name}: no items in the align split for {get_section_name(self.stage)}.align_replay"
            )
        return items

    def _read_split(self, split: str) -> Sequence[Item]:
        if isinstance(self.data, str | Path):
            return load_items(self.data, split, self.config.data.columns)
        return select_split_items(self.data, split)
