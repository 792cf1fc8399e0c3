"""Reads completions that were generated elsewhere: an STReasoner reply file, or a `predictions.jsonl`."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from bench.formats.json_rows import read_models
from bench.item import Item
from streasoner.evaluation.schemas import NO_PERTURBATION, Response, Responses
from synth.common.errors import InputError


class _CompletionRow(BaseModel, coerce_numbers_to_str=True):
    idx: int
    response: str | None
    samples: list[str] | None = None
    truncated: float | None = Field(default=None, ge=0, le=1)
    question_text: str | None = None
    prompt_tokens: int | None = None
    reply_tokens: int | None = None


def read_completions(path: Path, items: Sequence[Item]) -> Responses:
    """Read a file of `{idx, response}` objects.

    Args:
        path: A JSON array or a JSON Lines file.
        items: The items that `idx` indexes.

    Returns:
        A response for every item. One that the file omits has an `error`, and counts as unanswered.

    Raises:
        InputError: If the file is empty, or a row is invalid, contradicts another or answers another question.
    """
    rows: dict[int, _CompletionRow] = {}
    for location, row in read_models(path, _CompletionRow):
        if not 0 <= row.idx < len(items):
            raise InputError(f"{location}: idx {row.idx} is outside the data, whose items are 0 to {len(items) - 1}")
        if rows.setdefault(row.idx, row).response != row.response:
            raise InputError(
                f"{location}: a second, different response for idx {row.idx}; keep one, or list them under `samples`"
            )
        if row.question_text and not _contains_question(row.question_text, items[row.idx]):
            raise InputError(
                f"{location}: its question_text is not the question of item {row.idx} ({items[row.idx].id}); "
                "`data` must be the file that these completions answer"
            )
    if not rows:
        raise InputError(f"{path}: no completions")
    return {(NO_PERTURBATION, index): _build_response(index, rows.get(index)) for index in range(len(items))}


def _contains_question(prompt: str, item: Item) -> bool:
    """Return whether the words of the question and its options are a subsequence of the prompt's words."""
    prompt_words = iter(prompt.split())
    return all(word in prompt_words for word in " ".join([item.question, *item.options]).split())


def _build_response(index: int, row: _CompletionRow | None) -> Response:
    if row is None or row.response is None:
        return Response(control=NO_PERTURBATION, idx=index, response="", error="the file has no completion for it")
    return Response(control=NO_PERTURBATION, **row.model_dump(exclude={"question_text"}))
