"""Formats and parses completions. Training targets, rewards and scores all use this module."""

import json
import math
import re

import numpy as np

from bench.item import Item

SHORT_ANSWER_TOLERANCE = 0.05  # relative to the expected value, for decimals

_TEXT_WITHOUT_TAGS = r"(?:(?!</?think>|</?answer>).)*+"
_WELL_FORMED = re.compile(
    rf"\s*<think>{_TEXT_WITHOUT_TAGS}</think>\s*<answer>{_TEXT_WITHOUT_TAGS}</answer>\s*", re.DOTALL
)
_ANSWER_BLOCK = re.compile(r"<answer>((?:(?!</?answer>).)*+)</answer>", re.DOTALL | re.IGNORECASE)
_NUMBER = r"[-+]?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
_COUNTDOWN = re.compile(r"\b\d{1,4}: ")
_MARKUP = re.compile(r"[*`$\"'{}]|\\boxed|\\text(?:bf)?")
_ANSWER_PREFIX = r"(?:(?:the|my) )?(?:(?:final|correct|best) )?(?:answer|option|choice)(?: is\b|:| is:)? ?(?:option )?"
_MAX_FORECAST_MAGNITUDE = 1e100  # larger values are rejected, because sums of errors would overflow


def format_completion(item: Item, relative: bool = False) -> str:
    """Return the training target of an item.

    Args:
        item: The item, with its trace and answer.
        relative: Whether to write a forecast as percentage changes; see `parse_forecast`.
    """
    answer = item.answer
    if relative and item.kind == "forecast":
        last_value, unit = _get_relative_scale(item)
        changes = [round((value - last_value) / unit) for value in get_forecast_target(item)]
        # Each change follows a countdown of the remaining steps, from which a small model learns when to stop.
        answer = "[" + ", ".join(f"{len(changes) - index}: {change:+d}" for index, change in enumerate(changes)) + "]%"
    if item.task == "align":
        return f"<answer>{answer}</answer>"
    return f"<think>{item.renumber_text(item.trace)}</think><answer>{answer}</answer>"


def is_well_formed(completion: str) -> bool:
    """Return whether a completion is exactly one think block followed by one answer block."""
    return _WELL_FORMED.fullmatch(completion) is not None


def extract_reasoning(completion: str) -> str:
    """Return the text of the think block, which may be unterminated."""
    reasoning, closing_tag, _ = completion.rpartition("</think>")
    if not closing_tag and "<think>" in completion:
        reasoning = completion
    return reasoning.replace("<think>", "", 1).strip()


def extract_answer(completion: str) -> str:
    """Return the answer block after the think block or, without one, all text after the think block.

    The result is empty if either block is unterminated, or if two answer blocks differ.
    """
    remainder = completion.rpartition("</think>")[2]
    if "<think>" in remainder and not remainder.rstrip().endswith("</answer>"):
        return ""
    if blocks := {block.strip() for block in _ANSWER_BLOCK.findall(remainder)}:
        return blocks.pop() if len(blocks) == 1 else ""
    return "" if "<answer>" in remainder.lower() else remainder.strip()


def parse_choice(item: Item, completion: str) -> str | None:
    """Return the letter of the one option that a completion names by its letter, its text or both; else None."""
    text = extract_answer(completion)
    if text in tuple(item.letters):
        return text
    if letter := _match_option(item, text):
        return letter
    # A completion without tags may reason first and end with a line such as "The answer is B."
    final_sentence = re.split(r"\n|(?<=[a-z][.!]) ", text)[-1]
    if re.match(_ANSWER_PREFIX, _strip_markup(final_sentence), re.IGNORECASE):
        return _match_option(item, final_sentence)
    return None


def parse_forecast(item: Item, completion: str) -> list[float] | None:
    """Return the completion's one list of numbers in the unit of the series, or None.

    A list followed by `%` holds changes from the last observed value, in percent of the node's observed range.
    """
    text = extract_answer(completion).replace("\N{MINUS SIGN}", "-")
    candidates = re.findall(r"\[([^\[\]]*)\](%?)", text) or [(text, "")]
    candidates = [(_COUNTDOWN.sub("", body) if percent else body, percent) for body, percent in candidates]
    lists = {(numbers, percent) for body, percent in candidates if (numbers := _parse_numbers(body))}
    if len(lists) != 1:
        return None
    numbers, percent = lists.pop()
    if max(map(abs, numbers)) > _MAX_FORECAST_MAGNITUDE:
        return None
    last_value, unit = _get_relative_scale(item) if percent else (0.0, 1.0)
    return [last_value + unit * number for number in numbers]


def parse_short_answer(completion: str) -> str | None:
    """Return the answer of a short-answer item, or None."""
    return extract_answer(completion) or None


def matches_short_answer(answer: str, expected: str) -> bool:
    """Return whether two answers have the same words and numbers, ignoring case and punctuation.

    An integer in `expected` (a node, a step, a lag) must match exactly, and a decimal within `SHORT_ANSWER_TOLERANCE`.
    """
    tokens, expected_tokens = _tokenize_answer(answer), _tokenize_answer(expected)
    number_tokens = [(word, number) for word, number in tokens if number]
    if len(expected_tokens) == 1 and expected_tokens[0][1] and len(number_tokens) == 1:
        tokens = number_tokens  # a single number may come with its name or unit
    return len(tokens) == len(expected_tokens) and all(
        _is_close(number, expected_number) if number and expected_number else word == expected_word
        for (word, number), (expected_word, expected_number) in zip(tokens, expected_tokens, strict=True)
    )


def get_forecast_target(item: Item) -> list[float]:
    """Return the true future values of a forecasting item."""
    return json.loads(item.answer)


def _match_option(item: Item, text: str) -> str | None:
    options = {
        letter: _strip_markup(option).casefold() for letter, option in zip(item.letters, item.options, strict=True)
    }
    text = _strip_markup(text)
    match = re.fullmatch(rf"(?:{_ANSWER_PREFIX})?[(\[]?([A-Z])(?:[)\]]?|(?:[.):\]]+| -) (.*))", text, re.IGNORECASE)
    if match and match[1].upper() in options:
        letter, remainder = match[1].upper(), match[2] or ""
        if not remainder or remainder.casefold() == options[letter]:
            return letter
        other_letters = item.letters.replace(letter, "")
        # Another option's letter, unless it is the article in a phrase such as "A highway".
        names_other_option = rf"\b[{other_letters}]\b(?! (?!is\b|or\b|and\b)[a-z])"
        is_hedged = other_letters and re.search(rf"{names_other_option}|^(?:or|and)\b", remainder)
        if not is_hedged and remainder.casefold() not in options.values():
            return letter
    matching_letters = [letter for letter, option in options.items() if option == text.casefold()]
    return matching_letters[0] if len(matching_letters) == 1 and text else None


def _strip_markup(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).split()).rstrip(".")


def _parse_numbers(text: str) -> tuple[float, ...]:
    """Parse a list of numbers. Return () if any entry is invalid, since skipping it would shift later steps."""
    entries = text.replace(",", " ").replace(";", " ").split()
    return tuple(map(float, entries)) if all(re.fullmatch(_NUMBER, entry) for entry in entries) else ()


def _tokenize_answer(text: str) -> list[tuple[str, str]]:
    tokens = re.findall(rf"([^\W\d_]+|->|<-)|({_NUMBER})", text.casefold().replace("\N{MINUS SIGN}", "-"))
    return [(word, number.rstrip(".")) for word, number in tokens]


def _is_close(number: str, expected: str) -> bool:
    is_integer = expected.lstrip("+-").isdigit()
    tolerance = 0 if is_integer else SHORT_ANSWER_TOLERANCE * abs(float(expected)) + 1e-12
    return math.isfinite(float(number)) and abs(float(number) - float(expected)) <= tolerance


def _get_relative_scale(item: Item) -> tuple[float, float]:
    """Return the node's last observed value, and 1% of its observed range."""
    node = item.query.nodes[0]
    observed = item.observation.values[node][~np.isnan(item.observation.values[node])]
    value_range = float(np.ptp(observed)) if len(observed) else 0.0
    return item.observation.last_value(node), (value_range or 1.0) / 100
