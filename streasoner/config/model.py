"""Settings of the model: its backbone, its input format, and which weights are trained."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from synth.common.schema import Schema

InputMode = Literal["encoder", "text", "image", "none"]  # "none" omits the series, as an ablation
PromptStyle = Literal["compact", "published"]


class EncoderSettings(Schema):
    """The series encoder. `layout` is `default`, `published`, `format_v1`, or a name given to `register_encoder`."""

    layout: str = "default"
    patch_size: int | None = Field(default=None, ge=1)  # None: 10 steps, or 8 in the published layout
    width: int | None = Field(default=None, ge=1)  # of the hidden layers; None: the language model's width
    context: int = Field(default=3, ge=0)  # steps that a patch also sees on either side
    max_steps: int = Field(default=32768, ge=1)  # published layout: rows of the position embedding table
    summaries: bool = False  # format_v1 layout: add statistics of the whole series to each patch
    crests: Literal["events", "turns"] = "events"  # format_v1 layout: the peak detector

    @model_validator(mode="before")
    @classmethod
    def _migrate_layout(cls, fields: Any) -> Any:
        """A config that sets an input of the format-1 encoder describes that encoder."""
        if not isinstance(fields, dict) or fields.get("layout", "default") != "default":
            return fields
        if fields.get("summaries") or fields.get("crests") == "turns":
            return fields | {"layout": "format_v1"}
        return fields

    @property
    def patch_steps(self) -> int:
        """The patch size, with the layout's default applied."""
        return self.patch_size or (8 if self.layout == "published" else 10)


class LoraSettings(Schema):
    """LoRA adapters on the projections of the language model."""

    rank: int = Field(default=16, ge=1)
    alpha: float = Field(default=32.0, gt=0)


class InputConfig(Schema):
    """How an item becomes a model's input. A checkpoint stores it, and is always prompted according to it."""

    input_mode: InputMode = "encoder"
    prompt_style: PromptStyle = "compact"
    encoder: EncoderSettings = EncoderSettings()
    plot_size: int = Field(default=512, ge=128, le=4096)  # width and height in pixels, in image mode


class TrainingDistribution(Schema):
    """What a model trained from scratch has seen: its question types, and the largest node and step counts."""

    forms: tuple[str, ...] = ()
    nodes: int = 0
    steps: int = 0
    records: bool = False  # whether its last stage was mostly on excerpts of field scenarios or measured networks

    def __or__(self, other: TrainingDistribution) -> TrainingDistribution:
        return TrainingDistribution(
            forms=tuple(sorted({*self.forms, *other.forms})),
            nodes=max(self.nodes, other.nodes),
            steps=max(self.steps, other.steps),
            records=other.records,
        )


class ModelSettings(InputConfig):
    """The `model` section of a config."""

    backbone: str | None = None  # a directory or hub id; None: a Qwen3 and its tokenizer are built from scratch
    lora: LoraSettings | None = None  # None: every weight is trained

    # The architecture of a model built from scratch.
    layers: int = Field(default=4, ge=1)
    width: int = Field(default=128, ge=2)
    heads: int = Field(default=4, ge=1)
    kv_heads: int = Field(default=4, ge=1)
    mlp_width: int = Field(default=256, ge=1)
    vocabulary: int = Field(default=1024, ge=300)  # maximum number of tokens beside the number tokens
    context: int = Field(default=8192, ge=16)  # maximum number of tokens in a prompt with its completion
    token_shift: int = Field(default=0, ge=0, le=16)  # previous tokens that each input embedding also encodes

    @model_validator(mode="after")
    def _check_architecture(self) -> Self:
        if self.width % (2 * self.heads) or self.heads % self.kv_heads:
            raise ValueError(
                "width must be a multiple of 2 * heads, and heads a multiple of kv_heads; "
                f"got width={self.width}, heads={self.heads}, kv_heads={self.kv_heads}"
            )
        if self.input_mode == "image" and self.backbone is None:
            raise ValueError("image mode needs a vision-language backbone, such as HuggingFaceTB/SmolVLM-256M-Instruct")
        return self

    @property
    def input_config(self) -> InputConfig:
        """The settings that a checkpoint stores."""
        return InputConfig(**{name: getattr(self, name) for name in InputConfig.model_fields})
