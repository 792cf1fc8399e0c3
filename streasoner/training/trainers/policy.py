"""The base of the reinforcement-learning trainers: a rollout backend, a reference model, and TRL's objective."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from peft.helpers import disable_input_dtype_casting
from pydantic import JsonValue
from trl import GRPOConfig
from trl.models import prepare_fsdp

from bench.item import Item
from bench.scoring.rewards import compute_task_reward
from bench.selection.episode import build_first_turn
from streasoner.config.policy import PolicySettings
from streasoner.inference import Completion
from streasoner.inference.backends import LocalBackend, RolloutBackend
from streasoner.model import Prompt, Reasoner, use_attention_implementation
from streasoner.training import auto_config
from streasoner.training.callbacks import TRANSCRIPTS_FILENAME, append_rows
from streasoner.training.packing.batch import Example, PackedBatch, patch_forward_for_packing
from streasoner.training.packing.tree_attention import TREE_ATTENTION
from streasoner.training.reference_model import create_frozen_copy, sync_weights
from streasoner.training.rollout_metrics import MetricSums
from streasoner.training.trainers.base import MicroBatch, TreeTrainer, get_process_device
from streasoner.training.trl_compat import PackedGRPOTrainer
lazy from streasoner.inference.vllm import VLLMBackend

TRANSCRIPTS_PER_STAGE = 50
VLLM_WEIGHTS_DIRECTORY = "vllm-weights"

Transcript = dict[str, JsonValue]


class PolicySample(NamedTuple):
    """A sampled completion, and how its tokens enter the loss."""

    prompt: Prompt
    completion: Completion
    advantage: float
    weight: float = 1.0  # of each token
    has_kl_penalty: bool = True

    @property
    def example(self) -> Example:
        return Example(self.prompt, self.completion.ids)


@dataclass
class PolicyMicroBatch(MicroBatch):
    """A micro-batch with one value per completion token in each tensor."""

    advantages: torch.Tensor
    token_weights: torch.Tensor
    has_kl_penalty: torch.Tensor
    reference_log_probs: torch.Tensor | None
    sampler_log_probs: torch.Tensor | None  # as reported by a vLLM server
    old_log_probs: torch.Tensor | None = None  # set by the first update on these rollouts


class PolicyTrainer(TreeTrainer, PackedGRPOTrainer):
    """Base class of the policy-gradient trainers. A subclass implements `collect_policy_samples`.

    Args:
        stage: The stage's name.
        reasoner: The policy.
        items: The training questions.
        settings: The stage's settings.
        seed: Seeds the order of the items and the rollouts.
        output_directory: Receives the logs, transcripts and checkpoints.
        temperature: The temperature at which log-probabilities are computed.
    """

    config_class = GRPOConfig
    settings: PolicySettings

    def __init__(
        self,
        stage: str,
        reasoner: Reasoner,
        items: Sequence[Item],
        settings: PolicySettings,
        seed: int,
        output_directory: Path,
        temperature: float = 1.0,
    ) -> None:
        # The copies are made before the model is wrapped, sharded, or loaded from a checkpoint.
        sampler = create_sampling_copy(reasoner, settings, stage)
        self.reference = create_frozen_copy(reasoner) if settings.kl else None
        objective_settings = {
            "loss_type": "dapo",  # a weighted sum over a step's completion tokens, divided by one count
            "epsilon": settings.clip_low,
            "epsilon_high": settings.clip_high,
            "delta": settings.dual_clip,
            "use_bias_correction_kl": False,
            "beta": 0.0,  # otherwise TRL would load its own reference model from disk
            "num_generations": settings.group_size,
            "per_device_train_batch_size": settings.group_size,
        }
        super().__init__(
            stage,
            reasoner,
            items,
            settings,
            seed,
            output_directory,
            temperature=temperature,
            trl_settings=objective_settings,
            reward_funcs=compute_task_reward,  # TRL requires one, and never calls it
        )
        self.beta = settings.kl
        if self.reference:
            patch_forward_for_packing(self.reference, temperature)
            if self.is_fsdp_enabled:
                prepare_fsdp(self.reference.model, self.accelerator)
            self.reference.model.to(self.device)
        self.backend = self._create_backend(sampler, temperature)
        self.rollout_batch: tuple[list[PolicyMicroBatch], int] = [], 0

    def _create_backend(self, sampler: Reasoner, temperature: float) -> RolloutBackend:
        if self.settings.vllm_url is None:
            return LocalBackend(sampler, compile_step=self.settings.compile_decoding)
        probe_prompt = sampler.encode(build_first_turn(self.items[0], sampler.selection))
        weights_directory = self.output_directory / VLLM_WEIGHTS_DIRECTORY
        return VLLMBackend(sampler, self.settings.vllm_url, weights_directory, probe_prompt, temperature)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """Run `Trainer.train`, and release the backend's files however it ends."""
        with closing(self.backend):
            return super().train(*args, **kwargs)

    def collect_policy_samples(self, items: list[Item], rng: np.random.Generator) -> tuple[list[PolicySample], int]:
        """Return at least one sample for this process's `items`, and this process's part of the loss's divisor."""
        raise NotImplementedError

    def build_micro_batches(self, prepared: list[Item]) -> tuple[list[PolicyMicroBatch], int]:
        """Sample new rollouts with the current weights, or reuse the last ones as `updates_per_batch` says."""
        if self.state.global_step % self.settings.updates_per_batch == 0:
            sync_weights(self.backend.reasoner, self.reasoner)
            rng = np.random.default_rng([self.args.seed, self.state.global_step, self.accelerator.process_index])
            with self.accelerator.autocast():
                self.backend.publish_weights()
                samples, normalizer = self.collect_policy_samples(prepared, rng)
            if self.backend.probe_difference is not None:
                self.record_metrics({"probe_log_prob_difference": self.backend.probe_difference})
            self.rollout_batch = self._pack_samples(samples), normalizer
        return self.rollout_batch

    def _pack_samples(self, samples: list[PolicySample]) -> list[PolicyMicroBatch]:
        def make_dummy_batch() -> PackedBatch:
            return self.pack_examples([samples[0].example])[0].pack

        # A completion with zero advantage has a gradient only through the KL penalty.
        kept = [sample for sample in samples if sample.advantage or (sample.has_kl_penalty and self.reference)]
        micro_batches = self.move_to_device(self.pack_examples([sample.example for sample in kept]), make_dummy_batch)
        return [
            self._add_token_tensors(micro_batch, kept[micro_batch.examples] if micro_batch.weight else samples[:1])
            for micro_batch in micro_batches
        ]

    def _add_token_tensors(self, micro_batch: MicroBatch, samples: list[PolicySample]) -> PolicyMicroBatch:
        columns = np.repeat(
            [(sample.advantage, sample.weight, sample.has_kl_penalty) for sample in samples],
            [len(sample.completion.ids) for sample in samples],
            axis=0,
        )
        advantages, weights, has_kl_penalty = torch.tensor(columns.T, dtype=torch.float32, device=self.device)
        sampler_log_probs = [value for sample in samples for value in sample.completion.log_probs or ()]
        return PolicyMicroBatch(
            micro_batch.pack,
            micro_batch.examples,
            micro_batch.weight,
            advantages=advantages,
            token_weights=weights * micro_batch.weight,
            has_kl_penalty=has_kl_penalty > 0,
            reference_log_probs=self._compute_reference_log_probs(micro_batch.pack),
            sampler_log_probs=torch.tensor(sampler_log_probs, device=self.device) if sampler_log_probs else None,
        )

    @torch.no_grad()
    def _compute_reference_log_probs(self, pack: PackedBatch) -> torch.Tensor | None:
        if self.reference is None:
            return None
        with (
            use_attention_implementation(self.reference.model, TREE_ATTENTION),
            self.accelerator.autocast(),
            disable_input_dtype_casting(self.reference.model, active=self.args.bf16),
        ):
            return self.reference.model(pack=pack)

    def compute_loss(
        self, model: torch.nn.Module, inputs: PolicyMicroBatch, *, num_items_in_batch: torch.Tensor
    ) -> torch.Tensor:
        """Return the micro-batch's part of the step's loss."""
        log_probs, reference_log_probs = model(pack=inputs.pack), inputs.reference_log_probs
        if inputs.old_log_probs is None:
            inputs.old_log_probs = log_probs.detach()
            if inputs.sampler_log_probs is not None:
                inputs.advantages *= self._compute_importance_weights(inputs.old_log_probs - inputs.sampler_log_probs)
        if reference_log_probs is not None:  # compared with itself, a token has no penalty and no gradient from it
            reference_log_probs = torch.where(inputs.has_kl_penalty, reference_log_probs, log_probs.detach())
        return self.compute_objective(
            log_probs,
            old_log_probs=inputs.old_log_probs,
            reference_log_probs=reference_log_probs,
            advantages=inputs.advantages,
            weights=inputs.token_weights,
            normalizer=num_items_in_batch,
        )

    def _compute_importance_weights(self, log_ratios: torch.Tensor) -> torch.Tensor:
        """Truncated importance weights, from each token's log-probability under the trainer minus the sampler's."""
        self.record_metrics({"sampler_log_prob_difference": log_ratios.abs().mean().item()})
        return log_ratios.exp().clamp(max=self.settings.max_importance_weight)

    def log_rollouts(self, sums: MetricSums, build_transcript: Callable[[], Transcript]) -> dict[str, float]:
        """Log the means of `sums` over all processes, and periodically a transcript.

        Args:
            sums: This process's metrics.
            build_transcript: Called only when a transcript is due.

        Returns:
            The means, without the metrics whose count is zero.
        """
        totals = self.all_reduce_sum(torch.tensor(list(sums.values()))).tolist()
        means = {name: total / count for name, (total, count) in zip(sums, totals, strict=True) if count}
        self.record_metrics(means)
        batch_index = self.state.global_step // self.settings.updates_per_batch
        interval = max(1, self.step_count // self.settings.updates_per_batch // TRANSCRIPTS_PER_STAGE)
        if self.accelerator.is_main_process and batch_index % interval == 0:
            row = {"step": self.state.global_step + 1, **build_transcript()}
            append_rows(self.output_directory / TRANSCRIPTS_FILENAME, [row])
        return means


def create_sampling_copy(reasoner: Reasoner, settings: PolicySettings, stage: str) -> Reasoner:
    """Return a frozen copy of the policy on this process's device, in the precision and with the prompts of `stage`."""
    device = get_process_device()
    dtype = torch.bfloat16 if auto_config.should_use_bf16(settings, device) else None
    sampler = create_frozen_copy(reasoner, device, dtype)
    sampler.stage = stage
    return sampler
