"""What the prose renderer may refer to, and the phrases that its modules share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bench.item import Item
from bench.timeseries.network_model import NetworkModel, get_network_model
from bench.traces.features import ObservationFeatures
from synth.generators.domain import DynamicsVocabulary

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


@dataclass
class ProseContext:
    """The question that a trace is about.

    Attributes:
        item: The question.
        features: The features of `item.observation`.
        words: The domain's vocabulary. None if the prompt does not name a domain, which a trace then cannot either.
        event_signs: The sign of the event that was last quoted for each node.
    """

    item: Item
    features: ObservationFeatures
    words: DynamicsVocabulary | None = None
    event_signs: dict[int, int] = field(default_factory=dict)

    @cached_property
    def model(self) -> NetworkModel:
        return get_network_model(self.item.observation)

    @property
    def site(self) -> str:
        return self.words.site if self.words else "node"

    @property
    def link(self) -> str:
        return self.words.link if self.words else "feeds"

    @property
    def edge_name(self) -> str:
        return self.words.edge if self.words else "edge"

    @property
    def delay_name(self) -> str:
        return self.words.delay if self.words else "the travel time"

    @property
    def cycle_name(self) -> str:
        """The name of the periodic profile that all nodes share, or "" if there is none or the domain is unknown."""
        return {24: "daily cycle", 52: "yearly season"}.get(self.model.profile.period, "") if self.words else ""

    def get_event_name(self, node: int) -> str:
        """Return the domain's noun for the event that was last quoted for `node`."""
        if not self.words or node not in self.event_signs:
            return "event"
        return self.words.high_event if self.event_signs[node] > 0 else self.words.low_event

    def get_series(self, node: int) -> np.ndarray:
        """Return the observed values of `node`, with NaN for missing ones."""
        return self.item.observation.values[node]

    def format_subject(self, node: int) -> str:
        """Return the subject of a sentence about the series of `node`."""
        return f"The {self.words.quantity} at Node {node}" if self.words else f"Node {node}"

    def quote(self, node: int, step: int) -> str:
        """Return the observed value of `node` at `step`, with that step."""
        return f"{format_value(self.get_series(node)[step])} at step {step}"

    def format_option_label(self, option_index: int) -> str:
        return f"Option {self.item.letters[option_index]}"


def format_value(value: float) -> str:
    """Format `value` with four significant digits and no exponent."""
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def format_ordinal(number: int) -> str:
    """Format a rank that starts at 1."""
    return _ORDINALS[number - 1] if number <= len(_ORDINALS) else f"number {number}"


def join_phrases(phrases: Iterable[str]) -> str:
    """Join `phrases` as "a, b and c"."""
    *leading, last = phrases
    return f"{', '.join(leading)} and {last}" if leading else last


def join_nodes(nodes: Iterable[int]) -> str:
    return join_phrases(f"Node {node}" for node in nodes)
