"""The tokenizer of a model built from scratch: byte-level BPE, plus frequent clauses and whole numbers."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from bench.item import Item
from streasoner.config.model import InputConfig
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT
from streasoner.model.prompts import build_prompt_text, format_series_text, format_target, get_prompt_series

PLACEHOLDER = "<ts>"
TAGS = ("<think>", "</think>", "<answer>", "</answer>")
PLAIN_TEMPLATE = "{% for message in messages %}{{ message.content + '\\n' }}{% endfor %}"

_PAD_TOKEN, _EOS_TOKEN = "<|pad|>", "<|end|>"
_SPECIAL_TOKENS = [_PAD_TOKEN, _EOS_TOKEN, PLACEHOLDER]
_BASE_TOKEN_COUNT = 256 + len(_SPECIAL_TOKENS)
_MAX_CORPUS_ITEMS = 4000
# A word or punctuation mark includes the space and sign before a number, so "Node 3" and ", 4" are two tokens each.
_WORD_PATTERN = r"\p{N}| ?\p{L}+(?: (?=\p{N}))?| ?[^\s\p{L}\p{N}]+(?: [-+]?(?=\p{N}))?|\s"
_LABEL_PATTERN = r" ?\p{Lu}\p{Ll}+ (?=\p{N})"  # such as "Node ", which is then the same token in any sentence
_OPTION_LETTER_PATTERN = r" \(\p{Lu}\)"
_TEXT_PATTERN = rf"(?:(?!{_LABEL_PATTERN}|{_OPTION_LETTER_PATTERN})[^\p{{N}}\n.,:;?)])+"
_CLAUSE_PATTERN = (
    rf"[1-9][0-9]{{0,2}}|\p{{N}}|\n|{_OPTION_LETTER_PATTERN}|[.,:;?)]?(?:{_LABEL_PATTERN}|{_TEXT_PATTERN})|[.,:;?)]"
)


def train_tokenizer(items: Sequence[Item], input_config: InputConfig, vocabulary_size: int) -> Any:
    """Train a tokenizer that encodes any text. A clause that recurs in `items` is one token.

    Args:
        items: The corpus: their prompts and target completions.
        input_config: How they are rendered.
        vocabulary_size: The maximum number of tokens beside the number tokens.
    """
    corpus = [part for text in _render_corpus(items, input_config) for part in re.split("|".join(TAGS), text)]
    clause_splitter = _build_pre_tokenizer(_CLAUSE_PATTERN)
    clause_counts = Counter(
        clause for text in corpus for clause, _ in clause_splitter.pre_tokenize_str(text) if not clause.isdecimal()
    )
    token_budget = vocabulary_size - len(TAGS)
    clause_budget = (token_budget - _BASE_TOKEN_COUNT) * 2 // 3
    clauses = [clause for clause, count in clause_counts.most_common(clause_budget) if count > 1]

    word_tokenizer = Tokenizer(models.BPE())
    word_tokenizer.pre_tokenizer = _build_pre_tokenizer(_WORD_PATTERN)
    trainer = trainers.BpeTrainer(
        vocab_size=token_budget - len(clauses),
        special_tokens=_SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    word_tokenizer.train_from_iterator(corpus, trainer)
    bpe = json.loads(word_tokenizer.to_str())["model"]
    tokens = dict.fromkeys([*map(str, range(NUMBER_TOKEN_COUNT)), *bpe["vocab"], *clauses])
    token_ids = {token: index for index, token in enumerate(tokens)}

    # With `ignore_merges`, a clause in the vocabulary is one token, and any other is split into subwords.
    tokenizer = Tokenizer(models.BPE(token_ids, list(map(tuple, bpe["merges"])), ignore_merges=True))
    tokenizer.pre_tokenizer = clause_splitter
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(_SPECIAL_TOKENS)
    tokenizer.add_tokens([AddedToken(tag, special=False, normalized=False) for tag in TAGS])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=_PAD_TOKEN, eos_token=_EOS_TOKEN, chat_template=PLAIN_TEMPLATE
    )


class PlainTextTokenizer:
    """Tokenizes special tokens such as `<|im_end|>` as ordinary text. Only the think and answer tags are kept."""

    def __init__(self, tokenizer: Any) -> None:
        fields = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
        for token in fields["added_tokens"]:
            token["special"] = token["content"] not in TAGS
        self._tokenizer = Tokenizer.from_str(json.dumps(fields))

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        self._tokenizer.encode_special_tokens = True  # set at each call, since pickling drops it
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def _build_pre_tokenizer(pattern: str) -> Any:
    splitter = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([splitter, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def _render_corpus(items: Sequence[Item], input_config: InputConfig) -> Iterator[str]:
    # A random sample, since a fixed stride can alias with the order of the question types.
    for index in np.sort(np.random.default_rng(0).permutation(len(items))[:_MAX_CORPUS_ITEMS]):
        item = items[int(index)]
        series_labels, suffix = build_prompt_text(item, input_config.prompt_style)
        series_texts = [text for series in get_prompt_series(item) for text in format_series_text(series, input_config)]
        for label, text in zip(series_labels, series_texts, strict=True):
            yield label + text
        yield suffix
        yield format_target(item, input_config.prompt_style)
