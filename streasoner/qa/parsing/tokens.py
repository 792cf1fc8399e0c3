"""Tokens, and a sequence of them that grammar rules match and consume."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from synth.common.errors import InputError

# Tags that `_` skips in a pattern.
SKIPPED_TAGS = ("of", "in", "at", "with", "aux", "verb", "measure", "node_word", "used")
# Tags that carry no meaning unless a rule gives them one. Every other token must be consumed.
OPTIONAL_TAGS = (*SKIPPED_TAGS, "to", "from", "by", "between", "and", "comma", "stop", "what", "it", "them", "whether")


class Token(NamedTuple):
    """A phrase of a text. `value` depends on `tag`: a node index, a number, a duration, or the lexicon's value."""

    tag: str
    value: Any
    text: str
    start: int
    stop: int


class UnsupportedQuestionError(InputError):
    """Raised when the grammar has no reading of a question that accounts for all its words."""


class Match(list[Token]):
    """The tokens that a pattern matched."""

    def get_values(self, tag: str) -> list[Any]:
        """Return the values of the tokens with `tag`."""
        return [token.value for token in self if token.tag == tag]

    def get_value(self, tag: str, default: Any = None) -> Any:
        """Return the value of the first token with `tag`, or `default`."""
        return next(iter(self.get_values(tag)), default)

    def has_tag(self, *tags: str) -> bool:
        """Return whether a token has one of `tags`."""
        return any(token.tag in tags for token in self)


class Clause:
    """The tokens of one question.

    A pattern is a regular expression whose atoms are tags: `tag` or `tag=value` matches one token, `_` any run of
    SKIPPED_TAGS, and `...` any run of tokens. A consumed token gets the tag `used`.
    """

    def __init__(self, tokens: Iterable[Token]) -> None:
        self.tokens = list(tokens)

    def find(self, pattern: str) -> Match | None:
        """Return the first match of `pattern` without consuming it."""
        span = self._search(pattern)
        return None if span is None else Match(self.tokens[span])

    def has(self, pattern: str) -> bool:
        """Return whether `pattern` matches."""
        return self._search(pattern) is not None

    def take(self, pattern: str) -> Match | None:
        """Consume and return the first match of `pattern`."""
        match = self.find(pattern)
        if match:
            self.replace(match, "used")
        return match

    def take_all(self, pattern: str) -> list[Match]:
        """Consume and return every match of `pattern`."""
        matches = []
        while match := self.take(pattern):
            matches.append(match)
        return matches

    def iterate(self, pattern: str) -> Iterator[Match]:
        """Yield the first match of `pattern` until there is none. The caller must replace each."""
        while match := self.find(pattern):
            yield match

    def replace(self, match: list[Token], tag: str, value: Any = None) -> None:
        """Merge the adjacent tokens `match` into one with `tag` and `value`."""
        index = self.tokens.index(match[0])
        text = " ".join(token.text for token in match)
        self.tokens[index : index + len(match)] = [Token(tag, value, text, match[0].start, match[-1].stop)]

    def get_values(self, tag: str) -> list[Any]:
        """Return the values of the unconsumed tokens with `tag`."""
        return Match(self.tokens).get_values(tag)

    def require_consumed(self) -> None:
        """Check that the grammar has accounted for every meaningful token.

        Raises:
            UnsupportedQuestionError: Naming the first tokens that are left.
        """
        remaining = [token for token in self.tokens if token.tag not in OPTIONAL_TAGS]
        if remaining:
            raise reject_tokens(remaining)

    def _search(self, pattern: str) -> slice | None:
        text = "".join(f"\1{tag}={value if isinstance(value, str) else ''}\2" for tag, value, *_ in self.tokens)
        match = _compile_pattern(pattern).search(text)
        if match is None:
            return None
        return slice(text.count("\1", 0, match.start()), text.count("\1", 0, match.end()))


def reject_tokens(tokens: Iterable[Token]) -> UnsupportedQuestionError:
    """Return the error for known words that have no reading where they stand."""
    words = ", ".join(f"'{text}'" for text in list(dict.fromkeys(token.text for token in tokens))[:4])
    return UnsupportedQuestionError(f"cannot interpret {words} in this question; reword it, or ask in two questions")


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    def translate(atom: re.Match[str]) -> str:
        if atom[0] == "...":
            return "(?:\1[^\2]*\2)*?"
        if atom[0] == "_":
            return f"(?:\1(?:{'|'.join(SKIPPED_TAGS)})=[^\2]*\2)*"
        tag, _, value = atom[0].partition("=")
        return f"(?:\1{tag}={re.escape(value) or '[^\2]*'}\2)"

    return re.compile(re.sub(r"\.\.\.|\b_\b|[a-z][a-z_]*(?:=[\w<>=.]+)?", translate, pattern).replace(" ", ""))
