"""Turns items into token ids, and their series into the tensors that accompany those ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np
import torch

from bench.item import Item, Span
from bench.numbering import Numbering
from encoders.patch_encoder import build_pointer_labels
from encoders.patches import Patches, count_patches
from streasoner.config.model import InputConfig
from streasoner.model.metadata import get_encoder_class
from streasoner.model.prompts import (
    build_prompt_text,
    format_segment_name,
    format_series_text,
    get_prompt_series,
    get_system_prompt,
)
from streasoner.model.tokenizer import PLACEHOLDER, PlainTextTokenizer
from streasoner.model.vision import PLOT_INPUT_NAMES, process_plot
from synth.common.errors import InputError
from synth.common.observation import Observation
lazy from encoders.plot import render_plot

_MESSAGE_MARKER = "\x00message\x00"
_MAX_CACHED_PREFIXES = 1024


@dataclass(frozen=True, eq=False)
class Prefix:
    """The start of a prompt, to the end of its last series. Questions on one observation share it."""

    key: str  # a hash of the content: equal ids do not imply equal series, since placeholders hide the values
    ids: list[int]
    series: Sequence[Observation]  # the whole observation, or one for each segment
    segments: Sequence[Span] = ()
    numbering: Numbering | None = None
    arrivals: Sequence[Sequence[int]] | None = None  # training labels of the encoder, never one of its inputs


@dataclass(frozen=True, eq=False)
class Prompt:
    """The token ids of a prompt, split into the shared prefix and a suffix."""

    prefix: Prefix
    suffix_ids: list[int]  # the graph, the question, and the start of the assistant's turn

    @property
    def ids(self) -> list[int]:
        return self.prefix.ids + self.suffix_ids

    def __len__(self) -> int:
        return len(self.prefix.ids) + len(self.suffix_ids)


class PromptEncoder:
    """Encodes items for one model. Only the chat template and the placeholders become special tokens.

    Args:
        tokenizer: The model's tokenizer.
        processor: The processor of a vision-language model, or None.
        input_config: The model's input format.
        context_length: The maximum number of tokens in a prompt with its completion.
    """

    def __init__(self, tokenizer: Any, processor: Any, input_config: InputConfig, context_length: int) -> None:
        self.tokenizer, self.processor = tokenizer, processor
        self.input_config, self.context_length = input_config, context_length
        self.placeholder_id = tokenizer.convert_tokens_to_ids(PLACEHOLDER)
        self.tokenize = PlainTextTokenizer(tokenizer)
        self._template_ids: dict[str | None, tuple[list[int], list[int]]] = {}
        self._prefixes: dict[str, Prefix] = {}

    def encode(self, items: Sequence[Item], graph: bool = True, stage: str | None = None) -> list[Prompt]:
        """Return the prompt of each item.

        Raises:
            InputError: If a prompt leaves no room for a completion, or a series has an infinite value.
        """
        style = self.input_config.prompt_style
        if stage == "sft" and self.input_config.input_mode == "image":
            stage = None  # the position ids of the plot are fixed, so the system prompt before it must be too
        texts = [build_prompt_text(item, style, graph, stage) for item in items]
        suffixes = self.tokenize([suffix for _, suffix in texts])
        prompts = []
        for item, (series_labels, _), suffix_ids in zip(items, texts, suffixes, strict=True):
            opening_ids, closing_ids = self._get_template_ids(get_system_prompt(item, style, stage))
            prompts.append(Prompt(self._get_prefix(item, opening_ids, series_labels), suffix_ids + closing_ids))
            self._check_length(item, len(prompts[-1]))
        return prompts

    def collate(self, prefixes: Sequence[Prefix], device: str | torch.device) -> dict[str, Any]:
        """Return the model's keyword arguments for the series or plots of `prefixes`, in order."""
        if self.input_config.input_mode in ("text", "none") or not prefixes:
            return {}
        distinct_prefixes = {prefix.key: prefix for prefix in prefixes}
        if self.input_config.input_mode == "image":
            inputs = {key: self._build_plot_inputs(prefix) for key, prefix in distinct_prefixes.items()}
            names = [name for name in PLOT_INPUT_NAMES if name in inputs[prefixes[0].key]]
            return {name: torch.cat([inputs[prefix.key][name] for prefix in prefixes]).to(device) for name in names}
        patches_by_key = {key: self._build_patches(prefix) for key, prefix in distinct_prefixes.items()}
        patches = [part for prefix in prefixes for part in patches_by_key[prefix.key]]
        arrays = {"values": [part.values for part in patches], "positions": [part.positions for part in patches]}
        if any(prefix.arrivals is not None for prefix in prefixes):
            arrays["labels"] = [labels for prefix in prefixes for labels in self._build_labels(prefix)]
        return {"series": {name: torch.from_numpy(np.concatenate(parts)).to(device) for name, parts in arrays.items()}}

    def process_opening(self, system_prompt: str | None) -> Any:
        """In image mode, return the processor's output for the start of a prompt, up to the end of its plot."""
        blank_plot = render_plot(np.zeros((1, 2)), self.input_config.plot_size)
        return process_plot(self.processor, self._render_template(system_prompt)[0], blank_plot)

    def _get_prefix(self, item: Item, opening_ids: list[int], series_labels: tuple[str, ...]) -> Prefix:
        series = get_prompt_series(item)
        arrivals = None if item.segments else item.arrivals
        digest = blake2b(repr((opening_ids, series_labels, item.numbering, arrivals is None)).encode(), digest_size=16)
        for observation in series:
            digest.update(observation.values.tobytes())
            if observation.times is not None:
                digest.update(observation.times.tobytes())
        key = digest.hexdigest()
        if key not in self._prefixes:
            if len(self._prefixes) >= _MAX_CACHED_PREFIXES:
                self._prefixes.clear()
            ids = opening_ids + self._encode_series(item, series, series_labels)
            self._prefixes[key] = Prefix(key, ids, series, item.segments, item.numbering, arrivals)
        return self._prefixes[key]

    def _encode_series(self, item: Item, series: list[Observation], series_labels: tuple[str, ...]) -> list[int]:
        """The ids of each series' label and text, each followed by the placeholders of its patches."""
        texts, patch_counts = [], []
        for observation in series:
            patch_counts += [self._count_placeholders(item, observation)] * observation.nodes
            texts += format_series_text(observation, self.input_config)
        labeled_texts = [label + text for label, text in zip(series_labels, texts, strict=True)]
        ids = []
        for text_ids, patch_count in zip(self.tokenize(labeled_texts), patch_counts, strict=True):
            ids += text_ids + [self.placeholder_id] * patch_count
        return ids

    def _count_placeholders(self, item: Item, observation: Observation) -> int:
        """The number of patches of each node, after checking that the model can read the observation."""
        input_mode, encoder = self.input_config.input_mode, self.input_config.encoder
        patch_count = count_patches(observation.steps, encoder.patch_steps) if input_mode == "encoder" else 0
        self._check_length(item, observation.nodes * (observation.steps if input_mode == "text" else patch_count))
        if patch_count and encoder.layout == "published" and observation.steps > encoder.max_steps:
            raise InputError(f"item {item.id}: {observation.steps} steps, but this model reads {encoder.max_steps}")
        if np.isinf(observation.values).any():
            raise InputError(f"item {item.id}: a series has an infinite value")
        return patch_count

    def _check_length(self, item: Item, token_count: int) -> None:
        if token_count >= self.context_length:
            raise InputError(
                f"item {item.id}: its prompt ({item.observation.nodes} nodes, {item.observation.steps} steps) has at "
                f"least {token_count} tokens, but this model holds {self.context_length} with the completion; "
                "use fewer nodes or steps"
            )

    def _build_patches(self, prefix: Prefix) -> list[Patches]:
        settings = self.input_config.encoder
        encoder_class = get_encoder_class(settings)
        all_patches = []
        for index, observation in enumerate(prefix.series):
            patches = encoder_class.build_patches(observation.values, observation.offsets, settings)
            if prefix.segments:
                encoder_class.renumber_positions(patches.positions, [prefix.segments[index].node], 0)
            if prefix.numbering:
                encoder_class.renumber_positions(patches.positions, *prefix.numbering)
            all_patches.append(patches)
        return all_patches

    def _build_labels(self, prefix: Prefix) -> list[np.ndarray]:
        patch_size = self.input_config.encoder.patch_steps
        return [build_pointer_labels(prefix.arrivals, part.nodes, part.steps, patch_size) for part in prefix.series]

    def _build_plot_inputs(self, prefix: Prefix) -> Any:
        rows = [row for observation in prefix.series for row in observation.values]
        plot = render_plot(rows, self.input_config.plot_size, list(map(format_segment_name, prefix.segments)))
        return process_plot(self.processor, self.processor.image_token, plot)

    def _get_template_ids(self, system_prompt: str | None) -> tuple[list[int], list[int]]:
        """The ids that the chat template puts before and after the user's text."""
        if system_prompt not in self._template_ids:
            texts = list(self._render_template(system_prompt))
            opening_ids, closing_ids = self.tokenizer(texts, add_special_tokens=False)["input_ids"]
            if self.input_config.input_mode == "image":  # all plots have one size, and so the same placeholders
                opening_ids = self.process_opening(system_prompt)["input_ids"][0].tolist()
            self._template_ids[system_prompt] = opening_ids, closing_ids
        return self._template_ids[system_prompt]

    def _render_template(self, system_prompt: str | None) -> tuple[str, str]:
        messages: list[dict[str, Any]] = [{"role": "user", "content": _MESSAGE_MARKER}]
        if system_prompt is not None:
            messages.insert(0, {"role": "system", "content": system_prompt})
        if self.processor is not None:
            for message in messages:
                message["content"] = [{"type": "text", "text": message["content"]}]
        if self.input_config.input_mode == "image":
            messages[-1]["content"].insert(0, {"type": "image"})
        renderer = self.processor or self.tokenizer
        text = renderer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        # Some templates open the think block. Here the model does, so that its completion is self-contained.
        opening, closing = text.removesuffix("<think>\n").split(_MESSAGE_MARKER)
        return opening, closing
