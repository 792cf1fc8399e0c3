"""Edge lists and matrices, and the matching of their nodes to series."""

from streasoner.readers.graphs.graph import SOURCE_WORDS, TARGET_WORDS

__all__ = ["SOURCE_WORDS", "TARGET_WORDS"]
