"""The parser's vocabulary, and spelling correction against it."""

import tomllib
from collections.abc import Collection, Iterator
from functools import cache
from importlib.resources import files

lazy from rapidfuzz import process
lazy from rapidfuzz.distance import OSA

MIN_TYPO_LENGTH = 4
MIN_SUBSTITUTION_LENGTH = 7  # a shorter word with one letter replaced is usually another word: "snow", "show"
MIN_TWO_EDIT_LENGTH = 10
MAX_PHRASE_WORDS = 6


@cache
def load_lexicon() -> dict[str, tuple[str, str | None]]:
    """Return the tag and value of each phrase. A phrase that is written out overrides a generated inflection."""
    table = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text(encoding="utf-8"))
    inflected: dict[str, tuple[str, str | None]] = {}
    literal = {}
    for key, phrases in table.items():
        tag, _, value = key.partition("=")
        for phrase in map(str.strip, phrases.split(",")):
            if phrase.endswith("+"):
                inflected |= dict.fromkeys(_inflect(phrase[:-1]), (tag, value or None))
            else:
                literal[phrase] = (tag, value or None)
    return inflected | literal


@cache
def get_known_words() -> frozenset[str]:
    """Return every word that occurs in a phrase of the lexicon."""
    return frozenset(word for phrase in load_lexicon() for word in phrase.split())


def find_corrections(word: str, candidates: Collection[str], *, is_name: bool = False) -> list[str]:
    """Return the nearest of `candidates` that `word` may be a misspelling of.

    Args:
        word: A word in lower case.
        candidates: The correct spellings.
        is_name: Whether the candidates are node names, where a replaced letter more often makes another name.
    """
    if len(word) < MIN_TYPO_LENGTH:
        return []
    max_distance = 2 if len(word) >= MIN_TWO_EDIT_LENGTH and not is_name else 1
    matches = process.extract(word, list(candidates), scorer=OSA.distance, score_cutoff=max_distance, limit=None)
    plausible = [(distance, match) for match, distance, _ in matches if _is_plausible_typo(word, match)]
    return sorted(match for distance, match in plausible if distance == min(plausible)[0])


def _is_plausible_typo(word: str, correction: str) -> bool:
    if word[0] != correction[0]:
        return False
    if sorted(word) == sorted(correction) or set(word) == set(correction):  # swapped or doubled letters
        return True
    is_omission = len(correction) > len(word) > MIN_TYPO_LENGTH
    return is_omission or len(word) >= MIN_SUBSTITUTION_LENGTH


def _inflect(word: str) -> Iterator[str]:
    stem = word.removesuffix("e")
    plural = f"{word}es" if word.endswith(("s", "ch", "sh", "x")) else f"{word}s"
    yield from (word, plural, f"{stem}ed", f"{stem}ing")
