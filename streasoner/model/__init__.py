"""A language model that reads time series, with its tokenizer and its prompt format."""

from streasoner.model.backbone import use_attention_implementation
from streasoner.model.encoding import Prefix, Prompt
from streasoner.model.reasoner import Reasoner, build_reasoner, build_skeleton, load_reasoner

__all__ = [
    "Prefix",
    "Prompt",
    "Reasoner",
    "build_reasoner",
    "build_skeleton",
    "load_reasoner",
    "use_attention_implementation",
]
