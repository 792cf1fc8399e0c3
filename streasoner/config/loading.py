"""The settings of a whole run, from a preset or a YAML file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from bench.config import DataSettings, Selection
from streasoner.config.evaluation import EvalSettings
from streasoner.config.model import ModelSettings
from streasoner.config.policy import ArtistRLSettings, RLSettings
from streasoner.config.training import ArtistSFTSettings, SFTSettings
from synth.common.schema import Schema, merge_settings, read_preset
from synth.common.yaml_io import parse_override

# A wheel carries the presets inside the package; a checkout has them beside it.
PRESET_DIRECTORY = next(parent / "configs" for parent in Path(__file__).parents if (parent / "configs").is_dir())
DEFAULT_PRESET = "tiny"


class Config(Schema):
    """The settings of a run: one section for the data, the model, each stage and the evaluation."""

    format_version: Literal[1] = 1
    seed: int = Field(default=0, ge=0, lt=2**32)
    method: Literal["streasoner", "artist"] = "streasoner"  # whose stages `run` trains
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    align: SFTSettings = SFTSettings()
    sft: SFTSettings = SFTSettings()
    sgrpo: RLSettings = RLSettings()
    selection: Selection = Selection()
    artist_sft: ArtistSFTSettings = ArtistSFTSettings()
    artist_rl: ArtistRLSettings = ArtistRLSettings()
    read_everything: SFTSettings = SFTSettings(steps=0)  # ARTIST's baseline: plain SFT from the same start
    eval: EvalSettings = EvalSettings()

    def stage(self, name: str) -> SFTSettings | RLSettings | ArtistRLSettings:
        """Return the settings of the stage called `name`."""
        return getattr(self, get_section_name(name))


def get_section_name(stage: str) -> str:
    """Return the config section of a stage, such as `artist_sft` for `artist-sft`."""
    return stage.replace("-", "_")


def load_config(source: str | Path | None = DEFAULT_PRESET, overrides: Iterable[str] = ()) -> Config:
    """Load and validate a config.

    Args:
        source: A preset's name or a YAML file. None: the defaults of the schema.
        overrides: Settings of the form `section.key=value`, applied in order. The value is YAML.

    Raises:
        InputError: If `source` is not found, or a key or value is invalid.
    """
    data = {} if source is None else read_preset(str(source), PRESET_DIRECTORY)
    for override in overrides:
        data = merge_settings(data, parse_override(override))
    return _apply_backbone_defaults(Config.parse(data, f"config {source}" if source else "config"))


def _apply_backbone_defaults(config: Config) -> Config:
    """Default to prose traces for a pretrained backbone. A stored config lists every other key, and is kept."""
    data, given_keys = config.data, config.data.model_fields_set
    is_stored_config = given_keys >= {"real", "columns", "no_graph_share", "align_forms", "blend"}
    if config.model.backbone is None or "trace_style" in given_keys or is_stored_config:
        return config
    data = data.model_copy(update={"trace_style": "prose"})
    data.model_fields_set.discard("trace_style")  # it is a default, not the user's choice
    return config.model_copy(update={"data": data})


def resolve_config(config: Config | str | Path) -> Config:
    """Return `config`, loading it first if it is a preset's name or a file."""
    return config if isinstance(config, Config) else load_config(config)
