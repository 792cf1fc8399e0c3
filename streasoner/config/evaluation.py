"""Evaluation settings."""

from typing import Literal, Self

from pydantic import Field, model_validator

from synth.common.schema import Schema

Control = Literal["no_graph", "rewired_graph", "swapped_series", "noise_values", "words_only"]


class Prices(Schema):
    """Prices per million prompt and completion tokens, in any one currency."""

    prompt: float = Field(default=0.0, ge=0)
    reply: float = Field(default=0.0, ge=0)


class EvalSettings(Schema):
    """The `eval` section of a config: which items are scored, how completions are decoded, and against what."""

    split: str = "test"
    tasks: tuple[str, ...] | None = None  # such as [T1, T4]; None: every task in the split
    items: int | None = Field(default=None, ge=1)  # maximum per task; None: all
    seed: int = Field(default=0, ge=0)  # of sampling, perturbations and the bootstrap

    temperature: float = Field(default=0.0, ge=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_new_tokens: int = Field(default=2048, ge=1)
    samples: int = Field(default=1, ge=1)  # per choice or short-answer item, for pass@k and majority voting
    forecast_samples: int = Field(default=1, ge=1)  # above 1, a forecast is the median of this many samples
    forecast_temperature: float = Field(default=1.0, gt=0)  # of those samples

    controls: tuple[Control, ...] | None = None  # None: all for a local model, none for an endpoint
    control_items: int = Field(default=200, ge=1)  # maximum per task and control

    baselines: bool = True  # false skips the classical methods, which take time
    chronos: str | None = None  # a Chronos model to add as a forecasting baseline, such as amazon/chronos-2
    selection_baselines: bool = True  # for a model that selects segments: random segments, the overview, everything

    save_every: int = Field(default=512, ge=1)  # prompts per batch; an interruption loses at most one batch
    mode: Literal["text", "image"] = "text"  # the input mode for an endpoint; a local model stores its own
    prices: Prices | None = None

    @model_validator(mode="after")
    def _validate_sampling(self) -> Self:
        if self.samples > 1 and self.temperature == 0:
            raise ValueError(f"samples={self.samples} needs a temperature above 0; greedy samples are all equal")
        if self.forecast_samples == 1 and self.forecast_temperature != 1:
            raise ValueError("forecast_temperature has no effect with forecast_samples=1")
        return self
