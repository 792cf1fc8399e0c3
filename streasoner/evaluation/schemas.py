"""The typed contents of the files in an evaluation directory."""

from typing import Any

from pydantic import BaseModel, Field, JsonValue

from bench.item import Span
from bench.scoring.metrics import ItemScore
from bench.scoring.summaries import PairedComparison, ScoreSummary
from streasoner.config.evaluation import EvalSettings

FORMAT_VERSION = 1
NO_PERTURBATION = "none"  # the `control` of an unperturbed prompt


class Document(BaseModel):
    """A versioned JSON document. Fields that were never set are omitted."""

    format_version: int = FORMAT_VERSION

    def to_dict(self) -> dict[str, Any]:
        """Return the plain data that is stored, and that the public functions return."""
        return {"format_version": self.format_version} | self.model_dump(mode="json", exclude_unset=True)


class Response(BaseModel):
    """The output for one prompt: a line of `replies-<rank>.jsonl`."""

    control: str
    idx: int  # the item's index in its split
    response: str  # the first completion
    samples: list[str] | None = None  # all completions, if there are several
    truncated: float | None = None  # fraction of the completions that reached the token limit; None: unknown
    prompt_tokens: int | None = None
    reply_tokens: int | None = None  # summed over the completions
    error: str | None = None  # why there is no completion
    dropped_parameters: list[str] | None = None  # request parameters that the endpoint rejected
    segments: list[Span] | None = None  # the segments that the model selected, in order
    alternatives: dict[str, str] | None = None  # the completion of each segment selection baseline

    @property
    def key(self) -> tuple[str, int]:
        return self.control, self.idx


type Responses = dict[tuple[str, int], Response]  # by `Response.key`


class StoredScore(ItemScore):
    """The score in a line of `predictions.jsonl` or `controls.jsonl`."""

    idx: int
    control: str = NO_PERTURBATION


class EvaluationIdentity(Document, extra="allow"):
    """`run.json`: everything that determines the completions. The extra fields are evaluation settings."""

    __pydantic_extra__: dict[str, JsonValue]

    model: str
    data: str
    controls: list[str]


class TokenCounts(BaseModel):
    """Mean token counts per unperturbed item."""

    prompt: float
    reply: float


class Cost(BaseModel):
    """The cost per unperturbed item, and the total including the controls."""

    per_item: float
    total: float


class Usage(BaseModel):
    """Token counts and cost, where they are known."""

    tokens_per_item: TokenCounts | None = None
    cost: Cost | None = None


class TaskMetrics(Usage, ScoreSummary, extra="allow"):
    """The summary of one task, with its controls."""

    controls: dict[str, float | None]
    control_details: dict[str, PairedComparison]


class EvaluationMetrics(Usage, Document):
    """`metrics.json`."""

    tasks: dict[str, TaskMetrics]
    model: str
    data: str
    data_fingerprint: str
    missing: int  # unperturbed items without a completion
    dropped_parameters: list[str] = []
    settings: EvalSettings


class Example(ItemScore):
    """An item and its completion, with the data that the report draws."""

    idx: int
    did_well: bool
    question: str
    options: dict[str, str]
    reasoning: str
    response: str
    names: list[str]
    unit: str
    series: dict[int, list[float | None]]
    edges: list[tuple[int, int]] | None
    graph_hidden: bool
    marked: list[int]  # the nodes in the question, the evidence and the selected segments
    evidence: list[Span]
    segments: list[Span] = Field(default_factory=list)
    future: list[float] | None


class Examples(Document):
    """`examples.json`."""

    examples: list[Example]
