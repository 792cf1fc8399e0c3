"""Extracts a JSON object from the text of a completion."""

import json
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError


def parse_structured_output[Model: BaseModel](text: str, schema: type[Model]) -> Model:
    """Return the last JSON object in `text` that matches `schema`.

    Prose and code fences around the object are ignored, and so is a think block, whose drafts are not the answer.

    Raises:
        ValidationError: If no object matches. It is the error of the longest object, or else the syntax error.
    """
    try:
        return schema.model_validate_json(text)  # first, because a string in the object may contain a think tag
    except ValidationError:
        answer = text.rpartition("</think>")[2].partition("<think>")[0]
    candidates = list(_find_json_objects(answer))
    for candidate in reversed(candidates):
        try:
            return schema.model_validate_json(candidate)
        except ValidationError:
            continue
    return schema.model_validate_json(max(candidates, key=len, default=answer[max(answer.find("{"), 0) :]))


def _find_json_objects(text: str) -> Iterator[str]:
    """Yield the top-level JSON objects in `text`."""
    decoder, end = json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        try:
            _, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            end = max(error.pos, start + 1)  # an object nested in an invalid one is not an answer
        except RecursionError, ValueError:  # nesting or an integer beyond Python's limits
            return
        else:
            yield text[start:end]
