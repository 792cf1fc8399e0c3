"""Data augmentation that leaves the answers unchanged, so that a model trained from scratch generalizes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.item import Item
from bench.numbering import Numbering
from streasoner.config.training import SFTSettings

MAX_NODE_NUMBER, MAX_STEP_NUMBER = 24, 800  # exclusive bounds of the numbers that renumbering draws
MAX_FILLER_WORDS = 6  # between two numbers of a corrupted question
ANAGRAM_PROBABILITY = 0.3

_NUMBER_PHRASE = re.compile(r"Node \d+|steps \d+ to \d+|\d+")
_WORD = re.compile(r"\b(?!Node\b)[A-Za-z]+,?")


def augment_items(items: Sequence[Item], settings: SFTSettings, rng: np.random.Generator) -> list[Item]:
    """Renumber the nodes and steps of some observations, and corrupt the text of some questions.

    Questions on one observation get the same numbering, so they still share their prefix.

    Args:
        items: A training batch.
        settings: `renumber` is the fraction of observations to renumber, and `garble` of questions to corrupt.
        rng: The source of randomness.
    """
    if not settings.renumber and not settings.garble:
        return list(items)
    filler_words = _WORD.findall(" ".join(item.question for item in items))
    numberings: dict[str, Numbering | None] = {}
    augmented_items = []
    for item in items:
        if item.observation_id not in numberings:
            is_renumbered = rng.random() < settings.renumber
            numberings[item.observation_id] = _sample_numbering(item, rng) if is_renumbered else None
        if item.trace and (item.options or item.task == "T4"):  # a short answer may itself be a node or a step
            item = replace(item, numbering=numberings[item.observation_id])
            if rng.random() < settings.garble:
                item = replace(item, question=_corrupt_question_text(item.question, filler_words, rng))
        augmented_items.append(item)
    return augmented_items


def _sample_numbering(item: Item, rng: np.random.Generator) -> Numbering:
    node_count, step_count = item.observation.values.shape
    node_numbers = np.sort(rng.choice(max(MAX_NODE_NUMBER, node_count), node_count, replace=False))
    step_offset = 10 * int(rng.integers(max(MAX_STEP_NUMBER - step_count, 0) // 10 + 1))
    return Numbering(tuple(node_numbers.tolist()), step_offset)


def _corrupt_question_text(question: str, filler_words: Sequence[str], rng: np.random.Generator) -> str:
    """Keep the question's nodes and numbers in order, among random words, so that its options identify it."""

    def sample_filler() -> list[str]:
        words = []
        for index in rng.integers(len(filler_words), size=rng.integers(MAX_FILLER_WORDS + 1)):
            word = filler_words[index]
            words.append("".join(rng.permutation(list(word))) if rng.random() < ANAGRAM_PROBABILITY else word)
        return words

    words = sample_filler()
    for phrase in _NUMBER_PHRASE.findall(question):
        words += [phrase, *sample_filler()]
    return " ".join(words) + "?."[rng.integers(2)]
