"""Every use of TRL's private API. TRL's minor version is pinned, and tests check what is assumed here."""

from collections.abc import Mapping
from typing import Any

import torch
from trl import GRPOTrainer, SFTTrainer


class SilentSFTTrainer(SFTTrainer):
    """TRL's SFT trainer without telemetry."""

    def _send_telemetry(self) -> None:
        """Send nothing: training contacts no server."""


class PackedGRPOTrainer(GRPOTrainer):
    """TRL's clipped objective and KL penalty, applied to log-probabilities that were computed elsewhere."""

    def _send_telemetry(self) -> None:
        """Send nothing: training contacts no server."""

    def compute_objective(
        self,
        log_probs: torch.Tensor,
        *,
        old_log_probs: torch.Tensor,
        reference_log_probs: torch.Tensor | None,
        advantages: torch.Tensor,
        weights: torch.Tensor,
        normalizer: torch.Tensor,
    ) -> torch.Tensor:
        """Compute the loss of a micro-batch. It is a sum over tokens, so all completions are passed to TRL as one.

        Args:
            log_probs: Of each completion token under the policy. The next four arguments have the same shape.
            old_log_probs: Under the policy that was sampled from.
            reference_log_probs: Under the reference model; None without a KL penalty.
            advantages: Of each token's completion.
            weights: Of each token in the sum.
            normalizer: The divisor of the sum, over all processes.

        Returns:
            The scalar loss.
        """
        completion_ids = torch.zeros_like(log_probs, dtype=torch.long)[None]
        inputs = {
            "prompt_ids": completion_ids[:, :0],
            "prompt_mask": completion_ids[:, :0],
            "completion_ids": completion_ids,
            "completion_mask": weights[None],
            "images": log_probs[None],  # the one input that TRL forwards to the method below
            "old_per_token_logps": old_log_probs[None],
            "ref_per_token_logps": None if reference_log_probs is None else reference_log_probs[None],
            "advantages": advantages[None],
            "num_items_in_batch": normalizer,
        }
        return self._compute_loss(self.model, inputs)

    def _get_per_token_logps_and_entropies(
        self, *_: Any, images: torch.Tensor, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        # The tokens were sampled from the policy, so their negative log-probability is an unbiased entropy estimate.
        return images, -images.detach(), None

    def record_metrics(self, metrics: Mapping[str, float]) -> None:
        """Add `metrics` to those that are averaged until the next logged step."""
        for name, value in metrics.items():
            self._metrics["train"][name].append(value)
