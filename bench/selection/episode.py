"""The state of one ARTIST question. Each turn of either role is a separate item with its own prompt."""

import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from bench.config import Selection
from bench.item import Item, Query, Span
from bench.scoring.parsing import extract_answer, extract_reasoning, is_well_formed
from bench.selection.overview import Call, Overview, build_overview

ACCEPT = "ACCEPT"
VIOLATION, FORMAT_PENALTY = -1.0, 0.5
_CONTROLLER_INSTRUCTION = (
    "\nYou see an overview of {steps} steps in {cells} cells. Do not answer the question. To have a segment read, "
    'answer {{"node": NODE, "start": FIRST CELL, "end": LAST CELL}}. Once the reasoner has enough, answer ACCEPT.'
)
_OVERVIEW_ONLY_PREFIX = "You see an overview alone. "


class Round(NamedTuple):
    """A controller's call, the segment that it selects, and the reasoner's completion."""

    call: Call
    segment: Span
    completion: str


class _CallFields(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")
    node: int | None = None
    start: int
    end: int


@dataclass
class Episode:
    """The rounds of one question so far. It needs no evidence or trace, so any question can be played."""

    item: Item
    selection: Selection
    rounds: list[Round] = field(default_factory=list)
    format_scores: list[float] = field(default_factory=list)  # one for each turn of the controller
    ended: bool = False

    def __post_init__(self) -> None:
        self.overview: Overview = build_overview(self.item.observation, self.selection)

    @property
    def segments(self) -> tuple[Span, ...]:
        return tuple(segment for _, segment, _ in self.rounds)

    @property
    def completion(self) -> str:
        """The reasoner's latest completion, which is the result of the episode however it ends."""
        return self.rounds[-1].completion if self.rounds else ""

    def build_controller_turn(self) -> Item:
        """Return the prompt with the overview, the calls so far and the reasoner's latest completion."""
        item, overview = self.item, self.overview
        parts = [
            item.question,
            item.listed_options,
            _CONTROLLER_INSTRUCTION.format(steps=overview.observation.steps, cells=overview.cells.steps),
        ]
        parts += [f" Read Node {node} from {start} to {end}." for (node, start, end), _, _ in self.rounds]
        if self.rounds:
            parts.append(
                f" The reasoner: {extract_reasoning(self.completion)} Answer: {extract_answer(self.completion)}"
            )
        return replace(self._build_overview_item("".join(parts)), task="controller", options=(), query=Query())

    def build_reasoner_turn(self, *extra_segments: Span) -> Item:
        """Return the question on the segments so far and `extra_segments`."""
        observation_id = f"{self.item.observation_id}/segments"
        return replace(
            self.item, segments=(*self.segments, *extra_segments), observation_id=observation_id, verbatim=""
        )

    def build_overview_turn(self) -> Item:
        """Return the question on the overview alone, for the baseline that reads no segment."""
        return self._build_overview_item(_OVERVIEW_ONLY_PREFIX + self.item.question)

    def apply_decision(self, completion: str) -> Call | None:
        """Score the controller's `completion` and return its call, or None if it ends the episode."""
        text, call = extract_answer(completion), None
        score = 1.0 if is_well_formed(completion) else 1 - FORMAT_PENALTY
        if text.upper() == ACCEPT:
            score = score if self.rounds else VIOLATION  # there is nothing to accept yet
        elif parsed := self._parse_call(text):
            call, has_unknown_keys = parsed
            score -= FORMAT_PENALTY * has_unknown_keys
        else:
            score = VIOLATION
        self.format_scores.append(score)
        self.ended = call is None
        return call

    def record_round(self, call: Call, completion: str) -> None:
        """Add the round of `call` with the reasoner's `completion`. The last allowed round ends the episode."""
        self.rounds.append(Round(call, self.overview.get_segment(call), completion))
        self.ended = len(self.rounds) >= self.selection.rounds

    def _parse_call(self, text: str) -> tuple[Call, bool] | None:
        """Return the call in `text` and whether it has unknown keys, or None if it is invalid."""
        try:
            fields = _CallFields.model_validate_json(text)
        except ValidationError:
            return None
        if fields.node is None and self.overview.cells.nodes > 1:  # only a single series need not be named
            return None
        call = Call(fields.node or 0, fields.start, fields.end)
        return (call, bool(fields.model_extra)) if self.overview.contains(call) else None

    def _build_overview_item(self, question: str) -> Item:
        return replace(
            self.item,
            observation=self.overview.cells,
            observation_id=f"{self.item.observation_id}/overview",
            question=question,
            trace="",
            evidence=(),
            arrivals=None,  # these are in steps, not cells
            verbatim="",
        )


def format_call(call: Call) -> str:
    """Return `call` as the JSON that the controller writes."""
    return json.dumps(call._asdict())


def build_first_turn(item: Item, selection: Selection | None) -> Item:
    """Return the first prompt for `item`: the controller's if `selection` is set, else `item` itself."""
    return Episode(item, selection).build_controller_turn() if selection else item
