"""The manifest of a training stage in a run directory: whether to skip the stage, resume it or start it."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from bench.formats.card import CARD_FILENAME
from streasoner.config.loading import Config, get_section_name
from streasoner.config.policy import RLSettings
from streasoner.runs.fingerprints import compute_legacy_fingerprint, compute_model_fingerprint, describe_code
from streasoner.runs.manifest import (
    CHECKPOINTS_DIRECTORY_NAME,
    CodeReference,
    Extensions,
    StepManifest,
    read_manifest,
    write_manifest,
)
from streasoner.runs.resuming import (
    DIVERGENCE_KEYS,
    RESUME_IGNORED_KEYS,
    find_differences,
    raise_changed_input,
    resolve_stored_config,
)
from streasoner.runs.stages import ARTIST_STAGES, DataSource
from synth.common.errors import InputError
from synth.common.files import is_empty_directory, read_json
lazy from encoders.registry import ENCODERS
lazy from streasoner.training.reward_functions import load_reward_function

BUILT_IN_ENCODERS = ("default", "published", "format_v1")
DATA_KEY, MODEL_KEY = "data", "starting model"  # of the fingerprints in a manifest's inputs


@dataclass
class StageStep:
    """One stage of a run, with its requested inputs.

    Attributes:
        directory: The stage's directory.
        stage: The stage's name.
        config: The requested config.
        data: The training data.
        data_fingerprint: The hash of its content.
        model: The starting model; None for the one that `config.model` describes.
    """

    directory: Path
    stage: str
    config: Config
    data: DataSource
    data_fingerprint: str
    model: str | Path | None

    def open_manifest(self) -> StepManifest:
        """Check the stored step against the request and, unless it is finished, write the manifest to train under.

        Raises:
            InputError: If the directory holds something else, or a step that was made from other inputs.
        """
        manifest = read_manifest(self.directory)
        if manifest is None and not is_empty_directory(self.directory):
            raise InputError(f"{self.directory} exists and is not a step of a run; choose another output directory")
        # A stage that saved no checkpoint has nothing to lose, so any of its inputs may be corrected.
        if manifest and (manifest.finished or any(self.directory.glob(f"{CHECKPOINTS_DIRECTORY_NAME}/step-*"))):
            self._require_same_content(manifest)
            manifest = self._update_settings(manifest)
        else:
            manifest = self._create_manifest()
        if not manifest.finished:
            write_manifest(self.directory, manifest)
        return manifest

    def resolve_config(self, manifest: StepManifest) -> Config:
        """Return the config with which the step of `manifest` trains.

        Raises:
            InputError: If the request changes a setting that the step depends on.
        """
        sections = {key: value for key, value in manifest.inputs.items() if key not in (DATA_KEY, MODEL_KEY)}
        sections = {key: value for key, value in sections.items() if value is not None}
        if not manifest.is_legacy and isinstance(sections["model"], dict):  # the fingerprint identifies the backbone
            sections["model"] = sections["model"] | {"backbone": self.config.model.backbone}
        changeable_keys = RESUME_IGNORED_KEYS | DIVERGENCE_KEYS if manifest.diverged else RESUME_IGNORED_KEYS
        return resolve_stored_config(self.directory, sections, self.config, manifest.is_legacy, changeable_keys)

    def _create_manifest(self) -> StepManifest:
        config, source = self.config, self.model or self.config.model.backbone
        inputs = {
            "seed": config.seed,
            "model": config.model.model_dump(mode="json"),
            **self._dump_stage_settings(config),
            "selection": config.selection.model_dump(mode="json") if self.stage in ARTIST_STAGES else None,
            DATA_KEY: self.data_fingerprint,
            MODEL_KEY: compute_model_fingerprint(source) if source else None,
        }
        return StepManifest(
            seed=config.seed,
            parent=str(self.model) if self.model else None,
            inputs=inputs,
            extensions=self._describe_extensions(),
            config=config.model_dump(mode="json"),
        )

    def _dump_stage_settings(self, config: Config) -> dict[str, JsonValue]:
        settings = config.stage(self.stage).model_dump(mode="json", exclude=set(RESUME_IGNORED_KEYS))
        return {get_section_name(self.stage): settings}

    def _update_settings(self, manifest: StepManifest) -> StepManifest:
        """Check the settings. After a divergence, adopt the changed ones and record the changes."""
        config = self.resolve_config(manifest)
        if not manifest.diverged:
            return manifest
        settings = self._dump_stage_settings(config)
        differences = find_differences({name: manifest.inputs[name] for name in settings}, settings)
        changes = [
            f"{key}: {stored} -> {requested}"
            for key, stored, requested in differences
            if key.partition(".")[2] in DIVERGENCE_KEYS
        ]
        updates = {
            "diverged": False,
            "inputs": manifest.inputs | settings,
            "config": config.model_dump(mode="json"),
            "setting_changes": manifest.setting_changes + changes,
        }
        return manifest.model_copy(update=updates)

    def _require_same_content(self, manifest: StepManifest) -> None:
        stored = {key: manifest.inputs.get(key) for key in (DATA_KEY, MODEL_KEY)}
        requested: dict[str, JsonValue]
        if manifest.extensions is None:
            model_fingerprint = compute_legacy_fingerprint(self.model) if self.model else None
            requested = {DATA_KEY: compute_legacy_fingerprint(self.data), MODEL_KEY: model_fingerprint}
        else:
            current = self._create_manifest()
            requested = {key: current.inputs[key] for key in stored}
            if self.model and Path(self.model).parent == self.directory.parent and _has_no_weights(Path(self.model)):
                requested[MODEL_KEY] = stored[MODEL_KEY]  # an earlier stage whose weights were deleted to free space
            stored |= _get_source_digests(manifest.extensions)
            requested |= _get_source_digests(current.extensions or Extensions())
        if differences := find_differences(stored, requested):
            raise_changed_input(self.directory, differences[0])

    def _describe_extensions(self) -> Extensions:
        extensions = Extensions(tasks=describe_dataset_tasks(self.data))
        settings, layout = self.config.stage(self.stage), self.config.model.encoder.layout
        if isinstance(settings, RLSettings) and settings.reward is not None:
            load_reward_function(settings)  # imports its module, or raises
            reward = pkgutil.resolve_name(settings.reward) if isinstance(settings.reward, str) else settings.reward
            extensions.reward = describe_code(reward)
        if layout not in BUILT_IN_ENCODERS and layout in ENCODERS:
            extensions.encoder = describe_code(getattr(ENCODERS[layout], "__wrapped__", ENCODERS[layout]))
        return extensions


def describe_dataset_tasks(data: DataSource) -> list[CodeReference]:
    """Return the registered tasks that a generated dataset's card lists."""
    if not isinstance(data, str | Path) or not Path(data, CARD_FILENAME).is_file():
        return []
    tasks = read_json(Path(data, CARD_FILENAME)).get("registered_tasks", [])
    return [CodeReference(name=task["name"], source_digest=task["source_digest"]) for task in tasks]


def _get_source_digests(extensions: Extensions) -> dict[str, JsonValue]:
    references = {"reward source": extensions.reward, "encoder source": extensions.encoder}
    return {key: reference.source_digest for key, reference in references.items() if reference}


def _has_no_weights(directory: Path) -> bool:
    return not any(directory.glob("*.safetensors"))
