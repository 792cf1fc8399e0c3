"""Settings of the training stages."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from synth.common.schema import Schema


class StageSettings(Schema):
    """Settings that every stage has. Batches are counted in questions, over all processes."""

    steps: int | None = Field(default=None, ge=0)  # None: as many as `epochs` takes; 0: the stage is skipped
    epochs: float = Field(default=1.0, gt=0)
    batch_size: int = Field(default=32, ge=1)
    questions_per_observation: int = Field(default=8, ge=1)  # maximum size of a group that shares its series
    balance_tasks: bool = False  # sample uniformly over tasks instead of items
    max_tokens: int = Field(default=10_000, ge=1)  # prompt plus completion; a longer item is rejected, never truncated
    tokens_per_pass: int = Field(default=4096, ge=1)  # of a micro-batch; larger batches use gradient accumulation

    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(default=1e-5, gt=0)
    schedule: Literal["cosine", "linear", "constant", "trapezoid"] = "cosine"
    warmup: float = Field(default=0.02, ge=0, lt=1)  # fraction of the steps
    weight_decay: float = Field(default=0.0, ge=0)
    max_grad_norm: float = Field(default=1.0, gt=0)

    precision: Literal["auto", "bf16", "fp32"] = "auto"
    activation_checkpointing: bool | Literal["auto"] = "auto"
    compile: bool | Literal["auto"] = "auto"
    loader_workers: NonNegativeInt | Literal["auto"] = "auto"  # processes that prepare supervised batches
    cpu_processes: PositiveInt | Literal["auto"] = "auto"  # data-parallel processes, without a GPU or a launcher

    log_every: int = Field(default=10, ge=1)  # steps
    save_every: float = Field(default=120.0, ge=0)  # seconds between checkpoints
    report_to: tuple[str, ...] = ()  # trackers of transformers, such as wandb or tensorboard


class SFTSettings(StageSettings):
    """Align and SFT: next-token loss on the completion."""

    encoder_loss_weight: float = Field(default=0.3, ge=0)  # of the encoder's auxiliary loss, where items have labels
    # Fraction of the first batch that is drawn from the align split. It decays linearly to 0 at 40% of the steps.
    align_replay: float = Field(default=0.0, ge=0, lt=1)
    validation_items: int = Field(default=256, ge=0)  # for the loss that is logged at the end
    renumber: float = Field(default=0.0, ge=0, le=1)  # fraction of observations whose nodes and steps are renumbered
    garble: float = Field(default=0.0, ge=0, le=1)  # fraction of questions whose words are replaced by noise


class ArtistSFTSettings(SFTSettings):
    """ARTIST's SFT. Its items are turns, of which a question has several."""

    overview_share: float = Field(default=0.05, ge=0, le=1)  # fraction of questions also asked on the overview
