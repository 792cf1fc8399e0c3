"""Settings of the reinforcement-learning stages."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, field_serializer, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from streasoner.config.training import StageSettings


class PolicySettings(StageSettings):
    """Settings shared by the reinforcement-learning stages. See docs/reinforcement-learning.md."""

    # A stored config lists every field, also those without effect. It is recognised by these keys.
    STORED_CONFIG_KEYS: ClassVar[frozenset[str]] = frozenset()

    batch_size: int = Field(default=16, ge=1)
    questions_per_observation: int = Field(default=4, ge=1)
    log_every: int = Field(default=1, ge=1)
    schedule: Literal["cosine", "linear", "constant", "trapezoid"] = "constant"

    group_size: int = Field(default=8, ge=2)
    temperature: float = Field(default=1.0, gt=0)
    max_new_tokens: int = Field(default=256, ge=1)
    kl: float = Field(default=0.01, ge=0)
    updates_per_batch: int = Field(default=1, ge=1)  # optimizer steps on the same rollouts
    clip_low: float = Field(default=0.2, gt=0, lt=1)
    clip_high: float = Field(default=0.3, gt=0)
    dual_clip: float = Field(default=3.0, gt=1)

    compile_decoding: bool = False  # torch.compile the decode step; a GPU replays CUDA graphs either way
    vllm_url: str | None = Field(default=None, pattern=r"^https?://\S+$")  # None: sample in the training process
    max_importance_weight: float = Field(default=2.0, ge=1)  # truncates trainer probability / vLLM probability

    def get_unused_settings(self) -> dict[str, str]:
        """Map each setting that has no effect to the value of another setting that disables it."""
        unused: dict[str, str] = {}
        if self.updates_per_batch == 1:  # the probability ratio is exactly 1 in the first update
            unused |= dict.fromkeys(("clip_low", "clip_high", "dual_clip"), "updates_per_batch=1")
        if self.vllm_url is None:
            unused["max_importance_weight"] = "vllm_url=None"
        else:
            unused["compile_decoding"] = f"vllm_url={self.vllm_url}"
        return unused

    @model_validator(mode="wrap")
    @classmethod
    def _reject_unused_settings(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(data)
        if not isinstance(data, Mapping) or cls._is_stored_config(data):
            return settings
        for name, cause in settings.get_unused_settings().items():
            value = getattr(settings, name)
            if value != cls.model_fields[name].default:
                raise ValueError(f"{name}={value} has no effect with {cause}; remove one of the two settings")
        return settings

    @classmethod
    def _is_stored_config(cls, data: Mapping[str, Any]) -> bool:
        return data.keys() >= cls.STORED_CONFIG_KEYS


class RLSettings(PolicySettings):
    """Settings of S-GRPO. `bonus` selects the paper's rule, advantage scaling by graph `gain`, or plain GRPO."""

    STORED_CONFIG_KEYS = frozenset({"bonus", "alpha", "beta", "gain_weight", "probe_share", "updates_per_batch"})

    # `module:function` or a callable, called as function(item, completion). None: the built-in reward.
    reward: str | Annotated[Callable[[Any, str], float], SkipJsonSchema()] | None = None
    format_weight: float = Field(default=0.5, ge=0, le=1)
    forecast_reward: Literal["skill", "paper"] = "skill"

    bonus: Literal["paper", "gain", "none"] = "paper"
    alpha: float = Field(default=0.1, ge=0)
    beta: float = Field(default=0.8, ge=0)
    gain_weight: float = Field(default=8.0, ge=0)
    # Fraction of the no-graph rollouts that cannot change an advantage, but are sampled for the logs.
    probe_share: float = Field(default=0.05, ge=0, le=1)

    # Dynamic sampling: rollouts of every question. Only groups that are then not tied are filled to `group_size`.
    initial_group_size: int | None = Field(default=None, ge=2)

    def get_unused_settings(self) -> dict[str, str]:
        unused = super().get_unused_settings()
        if self.bonus != "paper":
            unused |= dict.fromkeys(("alpha", "beta"), f"bonus={self.bonus}")
        if self.bonus != "gain":
            unused["gain_weight"] = f"bonus={self.bonus}"
        if self.bonus == "none":
            unused["probe_share"] = "bonus=none"
        if self.reward is not None:
            unused["format_weight"] = "a custom reward"
        return unused

    @model_validator(mode="before")
    @classmethod
    def _keep_stored_forecast_reward(cls, data: Any) -> Any:
        """A config stored before `forecast_reward` existed was trained with the paper's reward."""
        if isinstance(data, Mapping) and cls._is_stored_config(data):
            return {"forecast_reward": "paper", **data}
        return data

    @model_validator(mode="after")
    def _validate_initial_group_size(self) -> Self:
        if self.initial_group_size is not None and self.initial_group_size >= self.group_size:
            raise ValueError(
                f"initial_group_size={self.initial_group_size} must be less than group_size={self.group_size}"
            )
        return self

    @field_validator("reward")
    @classmethod
    def _validate_reward_name(cls, reward: Any) -> Any:
        """Check the syntax only: reading a config never imports a module."""
        if isinstance(reward, str) and not all(reward.partition(":")):
            raise ValueError(f"expected module:function, such as my_rewards:score_answer; got '{reward}'")
        return reward

    @field_serializer("reward", when_used="json")
    def _serialize_reward(self, reward: Any) -> str | None:
        if not callable(reward):
            return reward
        named = reward if hasattr(reward, "__qualname__") else type(reward)
        return f"{named.__module__}:{named.__qualname__}"


class ArtistRLSettings(PolicySettings):
    """Settings of ARTIST's hierarchical policy optimisation.

    `group_size` counts a question's trajectories, `temperature` applies to the controller, and `kl` to the reasoner.
    """

    STORED_CONFIG_KEYS = frozenset({"controller", "train_reasoner", "reliability", "credit", "updates_per_batch"})

    learning_rate: float = Field(default=1e-6, gt=0)
    group_size: int = Field(default=4, ge=2)
    kl: float = Field(default=0.002, ge=0)
    samples: int = Field(default=6, ge=2)  # reasoner completions at the end of each trajectory
    reasoner_temperature: float = Field(default=0.7, gt=0)
    freeze_encoder: bool = True

    reliability_weight: float = Field(default=3.0, ge=0)
    controller_format_weight: float = Field(default=1.0, ge=0)
    correctness_weight: float = Field(default=3.0, ge=0)
    reasoner_format_weight: float = Field(default=1.0, ge=0)

    # The paper's ablations.
    controller: bool = True  # False: the reasoner reads the whole time series
    train_reasoner: bool = True
    reliability: bool = True  # False: the controller's reward is the correctness of its trajectory's one answer
    credit: Literal["trajectory", "last_call"] = "trajectory"
    variance_guided: bool = True

    def get_unused_settings(self) -> dict[str, str]:
        unused = super().get_unused_settings()
        if not self.controller:
            names = ("reliability_weight", "controller_format_weight", "reliability", "credit", "variance_guided")
            unused |= dict.fromkeys(names, "controller=False")
        if not self.train_reasoner:
            unused["variance_guided"] = "train_reasoner=False"
        return unused
