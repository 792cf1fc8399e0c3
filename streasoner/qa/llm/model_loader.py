"""Loads the model of `ask`. Importing torch takes seconds, so the bundled model waits for a question that it knows."""

import json
from functools import cache
from pathlib import Path

from streasoner.config.model import TrainingDistribution
from streasoner.runs.manifest import BUNDLED_MODEL_DIRECTORY, BUNDLED_MODEL_NAME
lazy from streasoner.model import Reasoner, load_reasoner


class LazyModelLoader:
    """A model given by name, directory or instance. A user's own is loaded at once, so that a wrong path fails."""

    def __init__(self, model: str | Path | Reasoner) -> None:
        self.is_bundled = model == BUNDLED_MODEL_NAME
        self._reasoner = None
        if not self.is_bundled:
            self._reasoner = load_reasoner(model) if isinstance(model, str | Path) else model

    @property
    def reasoner(self) -> Reasoner:
        """The loaded model."""
        return self._reasoner or _load_bundled_model()

    @property
    def distribution(self) -> TrainingDistribution | None:
        """What the model was trained on, or None for a pretrained one."""
        if self._reasoner:
            return self._reasoner.training_distribution
        return TrainingDistribution(
            **json.loads((BUNDLED_MODEL_DIRECTORY / "config.json").read_bytes())["streasoner"]["experience"]
        )


@cache
def _load_bundled_model() -> Reasoner:
    return load_reasoner(BUNDLED_MODEL_DIRECTORY)
