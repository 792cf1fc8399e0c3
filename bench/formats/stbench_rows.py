"""Converts between ST-Bench rows and items. A row that is read and written again keeps its text."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from string import ascii_uppercase as LETTERS

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from bench.formats.stbench_graph import GRAPH_CLAUSE, format_graph_clause, parse_graph_clause
from bench.item import Item, Query
from bench.scoring.parsing import extract_answer, extract_reasoning, parse_choice, parse_forecast
from synth.common.errors import InputError
from synth.common.observation import Link, Observation
from synth.common.schema import format_validation_error

PLACEHOLDER = "<ts><ts/>"
CATEGORIES = {"T1": "etiological", "T2": "entity", "T3": "correlation", "T4": "forecasting"}
ALIGNMENT_CATEGORY = "alignment"

_ALIGNMENT_CATEGORIES = (ALIGNMENT_CATEGORY, "temporal", "spatial", "spatial_temporal")
_ROLE = "You are a spatial temporal analysis expert. "
_REQUEST = "please analyze the spatial temporal data and answer the following question:"
_BOILERPLATE = re.compile(
    rf"{re.escape(_ROLE)}|(?:Node \d+ time series with length of \d+: )?{PLACEHOLDER};? ?|{_REQUEST}"
)
_LEADING_LETTER = re.compile(r"([A-Z])(?:[.):]\s.*|[.):]?)", re.DOTALL)
_SCENARIO_PREFIX_STEPS = 8  # rows of one scenario share these, even if a forecast's history is shorter
_FORECAST_ADAPTER = TypeAdapter(list[FiniteFloat])


class _Row(BaseModel, coerce_numbers_to_str=True):
    input: str
    timeseries: list[list[float | None]] = Field(min_length=1)
    output: str | list[float]
    category: str | None = None
    node: int | None = None  # an extension: the node to forecast, if the question does not name exactly one


def split_stbench_prompt(item: Item, graph: bool = True) -> list[str]:
    """Return the ST-Bench prompt, split at the series.

    Args:
        item: The item to format.
        graph: Whether to include the graph, if the item has one.

    Returns:
        The text before each node's series, and finally the text after the last series.
    """
    include_graph = graph and item.has_graph
    if item.verbatim:
        return _replace_verbatim_graph(item, include_graph).split(PLACEHOLDER)
    observation = item.observation
    headers = [f"Node {node} time series with length of {observation.steps}: " for node in range(observation.nodes)]
    suffix = f"; {format_graph_clause(observation) if include_graph else ''}{_REQUEST} {item.question}"
    if item.options:
        options = (f"{letter}. {option}" for letter, option in zip(item.letters, item.options, strict=True))
        suffix += f" Options: {' '.join(options)}"
    return [_ROLE + headers[0], *(f"; {header}" for header in headers[1:]), suffix]


def format_stbench_prompt(item: Item, graph: bool = True) -> str:
    """Return the row's `input`: the prompt with a placeholder for each series."""
    return PLACEHOLDER.join(split_stbench_prompt(item, graph))


def convert_item_to_row(item: Item, reasoning: bool = False) -> dict[str, object]:
    """Convert an item to an ST-Bench row. With `reasoning`, the output starts with the item's trace."""
    output = item.answer
    if reasoning or item.kind == "choice":
        output = f"<answer>{output}</answer>"
    if reasoning:
        output = f"<think>{item.trace}</think>{output}"
    values = item.observation.values
    row: dict[str, object] = {
        "input": format_stbench_prompt(item),
        "timeseries": np.where(np.isnan(values), None, values).tolist(),  # type: ignore[call-overload]
        "output": output,
        "category": CATEGORIES.get(item.task, ALIGNMENT_CATEGORY),
    }
    if item.kind == "forecast" and _find_named_node(item.question) != item.query.nodes[0]:
        row["node"] = item.query.nodes[0]
    return row


def convert_row_to_item(
    data: Mapping[str, object], item_id: str, observations: dict[str, Observation], file_category: str = ""
) -> Item:
    """Convert an ST-Bench row to an item.

    Args:
        data: The row.
        item_id: The id of the new item.
        observations: The observations read so far, by id. Rows with equal series and graphs share one.
        file_category: The category in the file's name, if any. It applies to a row that has none.

    Raises:
        InputError: If the row is malformed, its category is unknown, or its output is not a valid answer.
    """
    try:
        row = _Row.model_validate(data)
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None
    if (placeholder_count := row.input.count(PLACEHOLDER)) != len(row.timeseries):
        raise InputError(f"input has {placeholder_count} {PLACEHOLDER} placeholders for {len(row.timeseries)} series")

    values, links = _stack_series(row.timeseries), parse_graph_clause(row.input)
    observation_id = hash_observation(values, links)
    if observation_id not in observations:
        observations[observation_id] = Observation(values, tuple(map(str, range(len(values)))), links)

    output = row.output if isinstance(row.output, str) else json.dumps(row.output)
    answer = extract_answer(output)
    if not answer:
        raise InputError("output holds no answer")
    question_text = _BOILERPLATE.sub("", GRAPH_CLAUSE.sub("", row.input, count=1)).strip()
    question, options = _split_options(question_text, answer)
    category = (row.category or file_category).strip().lower()
    task = _resolve_task(category, file_category, bool(options), answer)
    item = Item(
        id=item_id,
        task=task,
        form=category or CATEGORIES.get(task, task),
        scenario=hash_observation(values[:, :_SCENARIO_PREFIX_STEPS]),
        observation_id=observation_id,
        observation=observations[observation_id],
        question=question,
        answer=answer,
        options=options,
        query=Query(nodes=(_resolve_forecast_node(row, question),)) if task == "T4" else Query(),
        trace=extract_reasoning(output),
    )
    verbatim = "" if format_stbench_prompt(item) == row.input else row.input
    return replace(item, answer=_normalize_answer(item), verbatim=verbatim)


def hash_observation(values: np.ndarray, links: tuple[Link, ...] | None = None) -> str:
    """Return an id that is equal for equal values and links."""
    return hashlib.blake2b(values.tobytes() + repr((values.shape, links)).encode(), digest_size=8).hexdigest()


def _replace_verbatim_graph(item: Item, include_graph: bool) -> str:
    """Return the row's original text, changed only if its graph is omitted or perturbed."""
    if include_graph and parse_graph_clause(item.verbatim) == item.observation.links:
        return item.verbatim
    return GRAPH_CLAUSE.sub(format_graph_clause(item.observation) if include_graph else "", item.verbatim, count=1)


def _stack_series(series: list[list[float | None]]) -> np.ndarray:
    """Return [nodes, steps], with shorter series padded with NaN."""
    values = np.full((len(series), max(map(len, series))), np.nan)
    for node, node_values in enumerate(series):
        values[node, : len(node_values)] = node_values
    if np.isinf(values).any():
        raise InputError("timeseries holds an infinite value")
    return values


def _split_options(text: str, answer: str) -> tuple[str, tuple[str, ...]]:
    start = re.search(r"\s*Options:\s*\(?A[.)]\s", text)
    if not start:
        return text, ()
    # ST-Bench has at most four options, so "E. coli" in the fourth starts no fifth unless the answer is E or later.
    label = _LEADING_LETTER.fullmatch(answer)
    last_letter = max("D", label[1]) if label else "D"
    options = [text[start.end() :]]
    for letter in LETTERS[1 : LETTERS.index(last_letter) + 1]:
        pieces = re.split(rf"\s\(?{letter}[.)]\s", options[-1], maxsplit=1)
        if len(pieces) == 1:
            break
        options[-1:] = pieces
    return text[: start.start()], tuple(option.strip() for option in options)


def _resolve_task(category: str, file_category: str, has_options: bool, answer: str) -> str:
    for task, name in CATEGORIES.items():
        if category.removeprefix("reasoning_") == name and not (task == "T4" and has_options):
            return task
    if has_options and category != ALIGNMENT_CATEGORY:
        return "QA"
    if category in _ALIGNMENT_CATEGORIES or file_category == ALIGNMENT_CATEGORY:
        return "align"
    if category:
        known = ", ".join([*CATEGORIES.values(), *_ALIGNMENT_CATEGORIES])
        raise InputError(f"unknown category '{category[:40]}' for a question without options; use one of {known}")
    return "T4" if answer.startswith("[") else "align"


def _normalize_answer(item: Item) -> str:
    """Return a letter or a JSON list. ST-CoT keeps the teacher's formatting, such as `A. text` or `1.5, 2, 3`."""
    answer = item.answer
    if item.kind == "choice":
        if letter := parse_choice(item, answer):
            return letter
        # The text after a label may paraphrase the option, but must not offer another one.
        label = _LEADING_LETTER.fullmatch(answer)
        remainder = answer[2:].strip()
        if label and label[1] in item.letters and not parse_choice(item, remainder.removeprefix("or ")):
            return label[1]
        raise InputError(f"output '{answer[:40]}' is none of the options {', '.join(item.letters)}")
    if item.kind == "forecast":
        if not (forecast := parse_forecast(item, answer)):
            raise InputError(f"output '{answer[:40]}' is no list of numbers")
        try:
            _FORECAST_ADAPTER.validate_json(answer)
        except ValidationError:
            return json.dumps(forecast)
    return answer


def _find_named_node(question: str) -> int | None:
    nodes = re.findall(r"predict the value of node (\d+)", question, re.IGNORECASE)
    nodes = nodes or re.findall(r"\bnode (\d+)", question, re.IGNORECASE)
    return int(nodes[0]) if len(set(nodes)) == 1 else None


def _resolve_forecast_node(row: _Row, question: str) -> int:
    node = _find_named_node(question) if row.node is None else row.node
    if node is None and len(row.timeseries) == 1:
        return 0
    if node is None:
        raise InputError("the question does not say which node to forecast; give the row a `node` key")
    if not 0 <= node < len(row.timeseries):
        raise InputError(f"the forecast is of node {node}, but there are {len(row.timeseries)} series")
    return node
