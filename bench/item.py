"""A question about an observation, with its answer and the evidence for it."""

from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS
from typing import Literal, NamedTuple

from bench.numbering import Numbering
from synth.common.observation import Observation

SPLITS = ("align", "sft", "rl", "validation", "test")
SCORED_SPLITS = ("validation", "test")


class Span(NamedTuple):
    """Steps [start, stop) of one node."""

    node: int
    start: int
    stop: int


class Query(NamedTuple):
    """The content of a question as data, for solvers that do not parse language. It never holds the answer."""

    nodes: tuple[int, ...] = ()
    window: tuple[int, ...] = ()  # (start, stop), or empty
    claims: tuple[tuple[int, ...], ...] = ()  # one value per option; the question template defines its meaning


class EventPeak(NamedTuple):
    """The extremum of an event at a node, taken from the simulator."""

    node: int
    step: int
    sign: int  # 1 for a peak, -1 for a dip


class Difficulty(NamedTuple):
    """The difficulty settings that an item's scenario drew (see `DifficultySettings`), and its hop count."""

    snr: float
    overlap: float
    width: float
    confounding: float
    hops: int | None = None  # None if the question follows no path


@dataclass(frozen=True, eq=False)
class Item:
    """One question with its observation and its answer.

    Attributes:
        id: Unique within a dataset.
        task: "T1" to "T6", "align", "long" or "salient", or the task of a registered template.
        form: The question type within the task.
        scenario: The unit of splits and of bootstrap resampling. A counterfactual pair shares it.
        observation_id: Items with equal ids have the same series and graph.
        observation: The model's input. A forecast's target is not in it.
        question: The question text, without the options.
        answer: An option's letter, a list such as "[1.5, 2.0]", or a short text.
        options: The option texts of a multiple-choice question.
        query: The question as data. A forecast's target node is `query.nodes[0]`.
        trace: The reference chain of thought, without think tags. Empty if there is none.
        evidence: The spans that decide the answer.
        hide_graph: Whether the prompt omits the graph, even if the observation has one.
        twin: The id of a counterfactual pair: two items with the same text and different answers.
        domain: The name of the scenario's domain.
        verbatim: An ST-Bench row's own prompt, kept only if rendering the item would not reproduce it.
        segments: If not empty, the prompt shows these in place of the whole series. Never stored.
        numbering: If set, the prompt and the completion use these node and step numbers. Never stored.
        difficulty: Set for suites that have difficulty settings.
        arrivals: The true event peaks inside `observation`, as labels for the encoder's auxiliary loss. None means
            unlabelled, as all validation, test and measured items are. Never a model input.
    """

    id: str
    task: str
    form: str
    scenario: str
    observation_id: str
    observation: Observation
    question: str
    answer: str
    options: tuple[str, ...] = ()
    query: Query = field(default_factory=Query)
    trace: str = ""
    evidence: tuple[Span, ...] = ()
    hide_graph: bool = False
    twin: str = ""
    domain: str = ""
    verbatim: str = ""
    segments: tuple[Span, ...] = ()
    numbering: Numbering | None = None
    difficulty: Difficulty | None = None
    arrivals: tuple[EventPeak, ...] | None = None

    @property
    def kind(self) -> Literal["choice", "forecast", "short"]:
        """The kind of answer that is expected."""
        if self.options:
            return "choice"
        return "forecast" if self.task == "T4" else "short"

    @property
    def letters(self) -> str:
        """The letters of the options, in order."""
        return LETTERS[: len(self.options)]

    @property
    def listed_options(self) -> str:
        """The options as prompt text. Each letter follows its option, so that a model can find it by copying."""
        return ";".join(f" {option} ({letter})" for letter, option in zip(self.letters, self.options, strict=True))

    @property
    def has_graph(self) -> bool:
        """Whether the prompt shows a graph."""
        return self.observation.links is not None and not self.hide_graph

    def renumber_text(self, text: str) -> str:
        """Return `text` with the node and step numbers of `numbering`."""
        return self.numbering.apply(text) if self.numbering else text


def truncate_arrivals(arrivals: tuple[EventPeak, ...] | None, step_count: int) -> tuple[EventPeak, ...] | None:
    """Return the peaks that the first `step_count` steps show, which needs one more step after the peak."""
    if arrivals is None:
        return None
    return tuple(peak for peak in arrivals if peak.step < step_count - 1)
