"""Converts a text to tokens: node names, times, numbers, durations and the phrases of the lexicon."""

import calendar
import re
from collections.abc import Iterator
from functools import cache

from streasoner.qa.parsing.dates import DECADES, MASK, Calendar, DateScanner, mask_span
from streasoner.qa.parsing.lexicon import MAX_PHRASE_WORDS, find_corrections, get_known_words, load_lexicon
from streasoner.qa.parsing.names import NameIndex
from streasoner.qa.parsing.tokens import Clause, Token
from streasoner.qa.query import Duration
from streasoner.qa.time_index import TimeIndex
from streasoner.readers.table import normalize_node_name
from synth.common.errors import InputError
from synth.common.observation import Observation

CARDINALS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty",
)  # fmt: skip
ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
SYMBOLS = {
    ">": ("compare", ">"), "<": ("compare", "<"), ">=": ("compare", ">="), "<=": ("compare", "<="),
    "≥": ("compare", ">="), "≤": ("compare", "<="), "=": ("compare", "=="), "==": ("compare", "=="),
    "!=": ("compare", "!="), "->": ("to", None), "→": ("to", None), "–": ("to", None), "-": ("to", None),
    "&": ("and", None), "+": ("combined", None), "%": ("fraction", None), ",": ("comma", None), ":": ("comma", None),
    ";": ("stop", "?"), "?": ("stop", "?"), ".": ("stop", "."), "!": ("stop", "."),
}  # fmt: skip
# Units that a question may use for series without one.
COMMON_UNITS = r"m[3³^]+ ?/ ?s(ec)?|cumecs?|cubic met(er|re)s? (per|a) second|cms|cfs|km/h|kph|mph|[km]wh?|°[cf]"
# With these words, "higher than 13" is a test at each time.
COUNTING_PATTERN = "how_many|how_often|how_long|ever|when|while|fraction|streak|longest|often"
_LEXEME = re.compile(
    r"(?P<ordinal>\d+(?:\.\d+)?)(?:st|nd|rd|th)\b"
    r"|(?P<number>(?:(?<![\w\0])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]?\d{1,2})?)"
    r"|(?P<word>(?!q[1-4]\b)[^\W\d_]+(?:\d\w*)?|q)"
    r"|(?P<symbol>->|[<>=!]=|(?<=[\d\0])-(?=[\d\0])|(?<=\0 )-(?= \0)|[^\w\s\0'’‘\"“”`()\[\]#_-])"
)


class Tokenizer:
    """Tokenizes questions and answers about one observation.

    Attributes:
        corrections: The misspelled words of the last text, with their corrections.
    """

    def __init__(self, observation: Observation, day_first: bool | None = None) -> None:
        self.names = NameIndex(observation.names)
        self.unit = observation.unit
        self.dates = DateScanner(
            TimeIndex(observation), lambda text: self.names.find_exact(text) is not None, day_first
        )
        self.corrections: dict[str, str] = {}

    def tokenize(self, text: str, correct_typos: bool = True) -> list[Token]:
        """Return the tokens of `text`. A word that is not understood has the tag `unknown`.

        Raises:
            InputError: If a name or a date is ambiguous or invalid.
        """
        self.corrections = {}
        original = normalize_node_name(text.replace(MASK, " "))
        if correct_typos:
            original = re.sub(r"\b[^\W\d_]+\b", self._correct_word, original)
        masked = "".join(char.lower()[0] for char in original)
        tokens = []
        for scan in (lambda text: self.names.scan(original, text), self._scan_units, self.dates.scan):
            for token in list(scan(masked)):
                tokens.append(token._replace(text=original[token.start : token.stop]))
                masked = mask_span(masked, token.start, token.stop)
        tokens += self._scan_phrases(original, masked)
        clause = Clause(sorted(tokens, key=lambda token: token.start))
        _merge_durations(clause)
        _retag_fillers(clause)
        clause.tokens = [token for token in clause.tokens if token.tag != "filler"]
        self._resolve_numeric_names(clause)
        return clause.tokens

    def _correct_word(self, match: re.Match[str]) -> str:
        word = match[0].lower()
        if word in _get_vocabulary() or self.names.has_word(word):
            return match[0]
        if (node := self.names.find_misspelled(word)) is not None:
            self.corrections[match[0]] = self.names.names[node]
            return self.names.names[node]
        lexicon = load_lexicon()
        # A correction to a word without meaning would silently drop a qualifier, so it must be a near certainty.
        candidates = [
            candidate
            for candidate in find_corrections(word, _get_vocabulary())
            if lexicon.get(candidate, ("",))[0] not in ("filler", "verb", "narrative") or set(candidate) == set(word)
        ]
        if len({lexicon.get(candidate, candidate) for candidate in candidates}) != 1:
            return match[0]
        self.corrections[match[0]] = candidates[0]
        return candidates[0]

    def _scan_units(self, text: str) -> Iterator[Token]:
        pattern = COMMON_UNITS
        if self.unit:
            pattern = re.sub("[3³]", "[3³]", re.escape(self.unit.lower()))
        for match in re.finditer(rf"(?<![^\W\d]|['’])(?:{pattern})(?!\w)", text):
            yield Token("measure", None, match[0], *match.span())

    def _scan_phrases(self, original: str, masked: str) -> Iterator[Token]:
        lexicon, lexemes = load_lexicon(), list(_LEXEME.finditer(masked))
        value: str | float | None
        index = 0
        while index < len(lexemes):
            start = lexemes[index].start()
            for length in range(min(MAX_PHRASE_WORDS, len(lexemes) - index), 0, -1):
                stop = lexemes[index + length - 1].end()
                phrase = " ".join(lexeme[0] for lexeme in lexemes[index : index + length])
                if phrase in lexicon and MASK not in masked[start:stop]:
                    if lexicon[phrase][0] == "or_more" and re.match(r" *(-?\d|than\b|its\b)", masked[stop:]):
                        continue  # "above 9 or below 3" is not "9 or below"
                    tag, value = lexicon[phrase]
                    break
            else:
                tag, value = self._classify_lexeme(lexemes[index])
            if tag in ("months", "weekdays", "hours"):
                yield Token("calendar", Calendar(tag, tuple(map(int, str(value).split()))), phrase, start, stop)
            else:
                yield Token(tag, value, original[start:stop], start, stop)
            index += length

    def _classify_lexeme(self, lexeme: re.Match[str]) -> tuple[str, str | float | None]:
        text = lexeme[0]
        if lexeme["ordinal"]:
            return "ordinal", float(lexeme["ordinal"])
        if lexeme["number"]:
            return "number", float(text.replace(",", ""))
        if text in CARDINALS:
            return "number", float(CARDINALS.index(text))
        if text in ORDINALS:
            return "ordinal", ORDINALS.index(text) + 2.0
        if (node := self.names.find_partial(text)) is not None and not re.match(
            r"[ _-]?\d", lexeme.string[lexeme.end() :]
        ):
            return "node", node
        return SYMBOLS.get(text, ("unknown", None))

    def _resolve_numeric_names(self, clause: Clause) -> None:
        """Tag as a node each number that is a name and does not stand where a quantity would."""
        tokens = clause.tokens
        for index, token in enumerate(tokens):
            if token.tag != "number" or not token.text.isdecimal():
                continue
            before, after = Clause(tokens[max(index - 4, 0) : index]), Clause(tokens[index + 1 : index + 4])
            is_introduced = before.has("node_word $") and tokens[index - 1].stop + 2 >= token.start
            node = self.names.find_exact(token.text)
            if node is None and is_introduced:
                node = self.names.find_partial(token.text)
            if not is_introduced and _is_quantity(before, after):
                continue
            if node is not None and not is_introduced and before.has("(higher|lower) measure? than $"):
                if after.has("^ measure") or not Clause(tokens).has("node"):
                    continue
                is_level = tokens[index - 2].text.lower() in ("higher", "lower", "greater")
                if Clause(tokens).has(COUNTING_PATTERN) or (is_level and before.has("node_word node")):
                    raise InputError(f"'{token.text}' could be a value or a node; write 'above'/'below' or 'node'")
            if node is not None:
                tokens[index] = token._replace(tag="node", value=node)
            elif is_introduced:
                tokens[index] = token._replace(tag="unknown", value="name")
        for match in clause.iterate("node_word node"):
            clause.replace(match, "node", match[1].value)
        if (one := clause.find("(compare|than) node_word (?=measure)")) and one[1].text.lower() == "one":
            clause.replace(one[1:], "number", 1.0)


def _is_quantity(before: Clause, after: Clause) -> bool:
    """Return whether a number between these tokens is a threshold or a count."""
    if before.has("(compare|reach|pass|top|(higher=sum|lower=sum) than|compare number and|change to) $"):
        return not before.has("event ... reach $")
    if before.has("(node|it) _ between (number and)? $"):
        return True
    if before.has("(highest|lowest|first|last) $") and after.has("^ (measure|calendar)"):
        return True
    if before.has("(which|^) $") and after.has("^ (highest|lowest|worst|best)"):
        return True
    return after.has("^ (or_more|multiple|fraction|percentile|(highest|lowest|worst|best)? (node_word=plural|unit))")


def _retag_fillers(clause: Clause) -> None:
    """Give a tag to each filler that carries meaning where it stands, so that a rule must consume it."""
    for pattern, tag in (
        ("filler=demonstrative (?=calendar)", "unsupported"),  # "this summer" is not every summer
        ("filler=vicinity (?=filler* (node|node_word number)) | node_word filler=vicinity (?=number)", "unsupported"),
        ("(period|calendar|duration) ... (and|stop) (what|when|which|how_many) ... filler=record", "overall"),
        ("(compare|than) ... (filler=whole|in=whole) (?=(filler|of|in)* (period|calendar|first|last))", "all"),
    ):
        for match in clause.iterate(pattern):
            clause.replace(match[-1:], tag)


def _merge_durations(clause: Clause) -> None:
    """Merge "6 hours", "a week" and "5 values" into `duration` tokens."""
    tokens = clause.tokens
    for match in clause.iterate("number streak unit"):  # "3 consecutive days"
        index = tokens.index(match[1])
        tokens[index : index + 2] = match[2], match[1]
    for index in range(len(tokens) - 1, 0, -1):
        count, unit = tokens[index - 1], tokens[index]
        words = count.text.lower()
        if count.tag == "node_word" and words == "one":
            count = count._replace(tag="number", value=1.0)
        if unit.tag == "unit" and words in ("a", "an", "single"):
            count = count._replace(tag="number", value=1.0)
        if count.tag != "number" or not 0 < count.value <= 1e9:
            continue
        name = {"min": "minute", "second": "second"}.get(unit.text.lower())
        if unit.tag == "unit":
            name = unit.value
        elif unit.text.lower() in ("values", "readings", "observations", "periods") and index > 1:
            name = "step" if tokens[index - 2].tag in ("next", "first", "last", "pass") else None
        if name:
            clause.replace(tokens[index - 1 : index + 1], "duration", Duration(length=count.value, unit=name))
    elliptical = clause.find("(first|last) duration ... (first|last) number (?=stop|$)")  # "than in the first 10"
    if elliptical and 0 < elliptical[-1].value <= 1e9:
        clause.replace(
            elliptical[-1:], "duration", Duration(length=elliptical[-1].value, unit=elliptical[1].value.unit)
        )


@cache
def _get_vocabulary() -> frozenset[str]:
    months = [name.lower() for name in (*calendar.month_name, *calendar.month_abbr) if name]
    others = ("sept", "early", "late", "noon", "midday", "midnight", "clock", "cumecs", "cubic", "metres", "index")
    return get_known_words() | {*months, *CARDINALS, *ORDINALS, *DECADES, *others}
