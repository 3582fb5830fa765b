"""Hugging Face tokenizers that neither pad nor truncate.

Both `tokenizers` 1 and 0.23 are supported, because `transformers` requires the latter.
"""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers

Tokenizer = Any
"""It has `encode`, `encode_batch`, `decode` and `get_vocab`. Its class differs by release."""

_SPECIAL = ("[UNK]", "[SEP]", "[CLS]", "[PAD]", "[MASK]")


def load(path: Path) -> Tokenizer:
    """Returns the tokenizer that a tokenizer.json describes."""
    return _compile(tokenizers.Tokenizer.from_file(str(path)))


def wordpiece(pieces: Iterable[str], lowercase: bool = True) -> Tokenizer:
    """Returns BERT's tokenizer.

    Args:
        pieces: The vocabulary, in the order of its ids.
        lowercase: Whether to lower the case and strip accents, as for an uncased model.
    """
    ids = {piece: at for at, piece in enumerate(pieces)}
    marks = {"cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]}
    description = {  # The releases share tokenizer.json's format, but not their constructors.
        "version": "1.0",
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **marks},
        "model": {
            "type": "WordPiece",
            "vocab": ids,
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens([token for token in _SPECIAL if token in ids])
    return _compile(tokenizer)


def _compile(tokenizer: Any) -> Tokenizer:
    if hasattr(tokenizer, "compile"):
        if os.environ.get("TOKENIZERS_PARALLELISM") == "false":  # Only 0.23 reads it by itself.
            tokenizers.set_max_threads(1)
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
