"""The interface through which the reinforcement-learning trainers sample, and its in-process implementation."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from torch import Tensor

from streasoner.inference import engine
from streasoner.inference.engine import Completion
from streasoner.model import Prompt, Reasoner


class RolloutBackend(Protocol):
    """Samples completions from a copy of the policy.

    Attributes:
        reasoner: The copy. It encodes the prompts, and the trainer writes new weights into it.
        prefers_wide_batches: Whether doubling a batch costs less than a second call of `sample`.
        probe_difference: For a server, how far its log-probabilities were from those of `reasoner` after the latest
            `publish_weights`, as a mean absolute difference; otherwise None.
    """

    reasoner: Reasoner
    prefers_wide_batches: bool
    probe_difference: float | None

    def sample(
        self,
        prompts: Sequence[Prompt],
        counts: Sequence[int],
        *,
        temperature: float,
        max_new_tokens: int,
        seeds: Sequence[int],
    ) -> list[list[Completion]]:
        """Return `counts[i]` completions of `prompts[i]`, sampled with `seeds[i]`."""

    def reuse_prefixes(self) -> AbstractContextManager[None]:
        """Return a context in which calls of `sample` share their work on series prefixes."""

    def publish_weights(self) -> None:
        """Make the current weights of `reasoner` the ones that `sample` uses."""

    def close(self) -> None:
        """Delete any files that `publish_weights` wrote."""


class LocalBackend:
    """A `RolloutBackend` that decodes in this process.

    Args:
        reasoner: The model to sample from.
        compile_step: Whether to compile the decode step with `torch.compile`.
        top_p: The nucleus size.
    """

    def __init__(self, reasoner: Reasoner, compile_step: bool = False, top_p: float = 1.0) -> None:
        self.reasoner, self.compile_step, self.top_p = reasoner, compile_step, top_p
        self.prefers_wide_batches = reasoner.model.device.type != "cpu"
        self.probe_difference: float | None = None
        self._prefix_cache: dict[str, Tensor] | None = None

    def sample(
        self,
        prompts: Sequence[Prompt],
        counts: Sequence[int],
        *,
        temperature: float,
        max_new_tokens: int,
        seeds: Sequence[int],
    ) -> list[list[Completion]]:
        return engine.sample(
            self.reasoner,
            prompts,
            counts,
            temperature=temperature,
            top_p=self.top_p,
            max_new_tokens=max_new_tokens,
            seed=seeds,
            cache=self._prefix_cache,
            compile_step=self.compile_step,
        )

    @contextmanager
    def reuse_prefixes(self) -> Iterator[None]:
        self._prefix_cache = {}
        try:
            yield
        finally:
            self._prefix_cache = None

    def publish_weights(self) -> None:
        """Do nothing: every call of `sample` reads the weights of `reasoner`."""

    def close(self) -> None:
        """Do nothing: this backend writes no files."""
