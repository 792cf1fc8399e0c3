"""Finds node names in a text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from streasoner.qa.parsing.dates import MONTH_PATTERN
from streasoner.qa.parsing.lexicon import find_corrections, get_known_words, load_lexicon
from streasoner.qa.parsing.tokens import Token
from synth.common.errors import InputError

_PIECE = re.compile(r"[^\W\d_]+|\d+")
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_BEFORE_NAME = re.compile(r"\b(at|of|to|from|and|between|does|did|for|than|without|remove|drives?|affects?) (the )?$")
_AFTER_NAME = re.compile(
    r"\s*($|[,.?;:!'’→>-]|(to|and|or|on|in|at|is|was|drives?|causes?|affects?|leads?|peaks|peaked)\b)"
)
MIN_PARTIAL_LENGTH = 4


def normalize_name(text: str, expand_umlauts: bool = False) -> str:
    """Return a key that is equal for spellings that differ in case, accents, spaces, punctuation or leading zeros."""
    text = text.casefold().translate(_UMLAUTS) if expand_umlauts else text.casefold()
    letters = "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
    return "".join(f"#{piece.lstrip('0')}" if piece.isdecimal() else piece for piece in _PIECE.findall(letters))


class NameIndex:
    """The node names of a network, indexed by their normalized spelling and by each of their words."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_name: dict[str, set[int]] = defaultdict(set)
        self._by_piece: dict[str, set[int]] = defaultdict(set)
        for node, name in enumerate(names):
            for expand_umlauts in (False, True):
                self._by_name[normalize_name(name, expand_umlauts)].add(node)
            for piece in _PIECE.findall(name):
                self._by_piece[normalize_name(piece)].add(node)
        self._max_pieces = max(len(_PIECE.findall(name)) for name in names) + 2

    def find_exact(self, text: str) -> int | None:
        """Return the node whose whole name is `text`, if there is exactly one."""
        nodes = self._by_name.get(normalize_name(text), set())
        if len(nodes) > 1:
            nodes = {node for node in nodes if self.names[node] == text}
        return min(nodes) if len(nodes) == 1 else None

    def has_word(self, word: str) -> bool:
        """Return whether `word` is a name or a part of one."""
        keys = {normalize_name(word), normalize_name(word, expand_umlauts=True)}
        return any(key in self._by_piece or key in self._by_name for key in keys)

    def find_partial(self, word: str) -> int | None:
        """Return the only node whose name contains `word`: "Dresden" for "Dresden (Elbe)", or "3" for "S3"."""
        nodes = self._by_piece.get(normalize_name(word), ())
        is_distinctive = word.isdecimal() or len(word) >= MIN_PARTIAL_LENGTH
        return min(nodes) if len(nodes) == 1 and is_distinctive else None

    def find_misspelled(self, word: str) -> int | None:
        """Return the only node whose name is one typo away from `word`."""
        keys = find_corrections(normalize_name(word), [key for key in self._by_name if key.isalpha()], is_name=True)
        nodes = {node for key in keys for node in self._by_name[key]}
        return min(nodes) if len(nodes) == 1 else None

    def scan(self, original: str, text: str) -> Iterator[Token]:
        """Yield the names in a text, the longest first. A bare integer is left to the tokenizer.

        Args:
            original: The text as written.
            text: The same in lower case, with the same length.

        Raises:
            InputError: If a spelling fits several names.
        """
        covered: set[int] = set()
        for node in self._by_name.get("", ()):  # a name of symbols only
            if self.names[node] and (start := original.find(self.names[node])) >= 0:
                yield Token("node", node, self.names[node], start, start + len(self.names[node]))
        pieces = [match.span() for match in _PIECE.finditer(text)]
        for length in range(min(self._max_pieces, len(pieces)), 0, -1):
            for (start, _), (_, stop) in zip(pieces, pieces[length - 1 :], strict=False):
                words = text[start:stop]
                nodes = self._by_name.get(normalize_name(words)) or self._by_name.get(normalize_name(words, True))
                if not nodes or not covered.isdisjoint(range(start, stop)):
                    continue
                is_inside_word = re.search(r"(\w|\d\.)$", text[:start]) or re.match(r"\w|\.\d", text[stop:])
                if not is_inside_word and self._is_name(original, text, slice(start, stop), nodes):
                    token = self._disambiguate(nodes, original, start, stop)
                    covered.update(range(token.start, token.stop))
                    yield token

    def _is_name(self, original: str, text: str, span: slice, nodes: set[int]) -> bool:
        """Return whether words that spell a name are meant as one, and not as a number or as English."""
        words, before, after = text[span], text[: span.start], text[span.stop :]
        previous = re.search(r"(\w+) (?:no\.? |number |#)?$", before)
        follows_node_word = previous and load_lexicon().get(previous[1], ("",))[0] == "node_word"
        is_introduced = bool(follows_node_word or re.search(r"(?<!\w)['\"“‘`]$", before))
        is_verbatim = any(original[span] == self.names[node] for node in nodes)
        if not re.search(r"[^\W\d_]", words):
            return is_introduced or (is_verbatim and not words.isdecimal())
        is_month = re.fullmatch(MONTH_PATTERN, words)
        if len(words) > 1 and not is_month and not get_known_words().issuperset(_PIECE.findall(words)):
            return True
        if len(words) == 1:
            is_english = words == "i" or (words == "a" and not (original[span] == "A" and span.start))
            return not before.endswith(("'", "’", "/")) and (not is_english or bool(_AFTER_NAME.match(after)))
        if is_month:
            return is_introduced or bool(re.search(r"\b(did|does|at) $", before))
        if is_verbatim and (original[span] != words or re.search(r"\d", words)):
            return True
        if " " in words and not any(" " in self.names[node] for node in nodes):  # "in flow" is not "Inflow"
            return False
        is_in_position = is_introduced or _BEFORE_NAME.search(before) or re.search(r"\d", words)
        return bool(is_in_position) and not re.match(r" (of|from)\b", after)

    def _disambiguate(self, nodes: set[int], original: str, start: int, stop: int) -> Token:
        """Prefer the name that is written verbatim, with its brackets or signs."""
        for node in sorted(nodes, key=lambda node: -len(self.names[node])):
            name = self.names[node]
            if (index := original.find(name, max(stop - len(name), 0), start + len(name))) >= 0:
                return Token("node", node, name, index, index + len(name))
        if len(nodes) > 1:
            candidates = " or ".join(repr(self.names[node]) for node in sorted(nodes)[:4])
            raise InputError(f"'{original[start:stop]}' could be {candidates}")
        return Token("node", min(nodes), original[start:stop], start, stop)
