"""A transformers-style processor: from an array or a DataFrame, a question and a graph to the model's inputs."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from transformers import CONFIG_MAPPING, AutoProcessor, BatchFeature

from bench.item import Item
from streasoner.model import checkpoint
from streasoner.model.backbone import FAMILIES, TYPE_PREFIX
from streasoner.model.encoding import PromptEncoder
from synth.common.errors import InputError
from synth.common.observation import Link, Observation

Graph = Iterable[Sequence[Hashable]]


class SeriesBatchFeature(BatchFeature):
    """Model inputs whose `to` also moves the tensors nested under `series`."""

    def to(self, *args: Any, **kwargs: Any) -> Self:
        super().to(*args, **kwargs)
        if "series" in self:
            self["series"] = BatchFeature(self["series"]).to(*args, **kwargs).data
        return self


class SeriesProcessor:
    """Makes the keyword arguments of a model's `forward` and `generate`."""

    def __init__(self, prompt_encoder: PromptEncoder) -> None:
        self.prompt_encoder = prompt_encoder
        self.tokenizer = prompt_encoder.tokenizer

    @classmethod
    def from_pretrained(cls, source: str | Path, **_: Any) -> Self:
        """Load the processor of a checkpoint, given as a directory or a hub id. No weights are read."""
        with checkpoint.translate_load_errors(source):
            directory = checkpoint.locate_model(source, include_weights=False)
            config = checkpoint.read_config(directory)
            tokenizer, processor = checkpoint.read_tokenizer(directory, config)
        input_config = checkpoint.get_stored_input_config(config)
        if input_config is None:
            raise InputError(f"{source} is not a streasoner checkpoint")
        return cls(PromptEncoder(tokenizer, processor, input_config, config.get_text_config().max_position_embeddings))

    def __call__(
        self,
        series: ArrayLike | Observation,
        question: str,
        graph: Graph | None = None,
        options: Sequence[str] = (),
    ) -> SeriesBatchFeature:
        """Encode one question as a batch of one.

        Args:
            series: A [steps, nodes] array, a DataFrame with a column for each node, or an `Observation`. The prompt
                calls the nodes `Node 0`, `Node 1` and so on, in the order of the columns.
            question: The question.
            graph: Directed (source, target) pairs, or a networkx graph. Nodes are column names of a DataFrame and
                column indices of an array. None keeps the graph of an `Observation`, and otherwise omits the graph.
            options: The options of a multiple-choice question.

        Raises:
            InputError: If `series` is not a numeric table, `graph` names an unknown node, or the prompt is too long.
        """
        item = Item(
            id="question",
            task="",
            form="",
            scenario="",
            observation_id="",
            observation=_build_observation(series, graph),
            question=question,
            answer="",
            options=tuple(options),
        )
        [prompt] = self.prompt_encoder.encode([item])
        input_ids = torch.tensor([prompt.ids])
        series_inputs = self.prompt_encoder.collate([prompt.prefix], "cpu")
        return SeriesBatchFeature(
            {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids), **series_inputs}
        )

    def decode(self, token_ids: Any, **kwargs: Any) -> str:
        """Decode with the model's tokenizer."""
        return self.tokenizer.decode(token_ids, **kwargs)


def register_auto_classes() -> None:
    """Let `AutoConfig`, `AutoModelForCausalLM` and `AutoProcessor` load streasoner checkpoints, with no remote code."""
    for family in FAMILIES:  # importing `backbone` has registered the config and model classes
        AutoProcessor.register(CONFIG_MAPPING[TYPE_PREFIX + family], SeriesProcessor, exist_ok=True)


def _build_observation(series: Any, graph: Any) -> Observation:
    if isinstance(series, Observation):
        if graph is not None:
            raise InputError("graph must be None when series is an Observation, which has its own graph")
        return series
    try:
        values = np.asarray(series, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"series must hold only numbers: {error}") from None
    if values.ndim not in (1, 2) or values.size == 0:
        raise InputError(f"series must have shape [steps, nodes]; got {values.shape}")
    values = np.ascontiguousarray(values.reshape(len(values), -1).T)
    names = [str(name) for name in getattr(series, "columns", range(len(values)))]
    if graph is None:
        return Observation(values, tuple(names))
    links = []
    for edge in getattr(graph, "edges", graph):
        if len(edge) != 2 or not {str(node) for node in edge} <= set(names):
            raise InputError(f"graph: {edge!r} is not a (source, target) pair of the nodes {names}")
        source, target = (names.index(str(node)) for node in edge)
        links.append(Link(source, target))
        if hasattr(graph, "is_directed") and not graph.is_directed():
            links.append(Link(target, source))
    return Observation(values, tuple(names), tuple(links))
