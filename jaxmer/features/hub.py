"""Hugging Face's models and tokenizers. The Hub is asked only for what the cache lacks.

Tokenizers neither pad nor truncate. Both `tokenizers` 1 and 0.23 are supported, because
`transformers` requires the latter.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger

WEIGHTS = "model.safetensors"

REVISIONS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        "714eb0fa89d2f80546fda750413ed43d93601a13"
    ),
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
"""The commit of each model that jaxmer's defaults, presets and shipped models name."""

PUBLISHERS = {name.partition("/")[0] for name in REVISIONS} | {
    "BAAI",
    "FacebookAI",
    "cross-encoder",
    "facebook",
    "google",
    "intfloat",
    "microsoft",
}
"""Owners whose models need no `hf://`. Any other `owner/model` could be a mistyped folder."""

_NAME = re.compile(
    r"(?P<scheme>hf://)?(?P<model>(?:(?P<owner>\w[\w.-]*)/)?\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?"
)
Tokenizer = Any
"""It has `encode`, `encode_batch`, `decode` and `get_vocab`. Its class differs by release."""

_SPECIAL = ("[UNK]", "[SEP]", "[CLS]", "[PAD]", "[MASK]")


def locate(
    name: str,
    files: Sequence[str],
    needs: Sequence[Sequence[str]],
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Returns a folder as it is, or the folder of a named model in Hugging Face's cache.

    That cache is `~/.cache/huggingface/hub`, unless `HF_HOME` or `HF_HUB_CACHE` moves it. A name
    that could be a folder's is looked for there, and is never sent to the Hub.

    Args:
        name: A folder, or `[hf://]owner/model[@revision]`. See `PUBLISHERS` and `REVISIONS`.
        files: The files to download, of those that the model has.
        needs: A cached model is whole if it has its weights and one file of each of these lists.
        check: Called with a folder that holds the model's config.json, before the other files are
            downloaded. It raises an error to refuse the model.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not (parts := _NAME.fullmatch(name)):
        raise FileError(name, "no such folder")
    model, owner = parts["model"], parts["owner"]
    revision = parts["revision"] or REVISIONS.get(model)
    import huggingface_hub.errors  # Slow to import, and the default models do not need it.

    def download(wanted: Sequence[str]) -> Path:
        try:
            return Path(
                huggingface_hub.snapshot_download(
                    model, revision=revision, allow_patterns=list(wanted)
                )
            )
        except Exception as error:  # The Hub's client and its HTTP library have no common error.
            listed = ", ".join(" or ".join(choices) for choices in needs)
            raise JaxmerError(
                f"{name} is no folder, and Hugging Face did not supply it "
                f"({type(error).__name__}). Name a folder with its {WEIGHTS}, {listed}"
            ) from error

    with contextlib.suppress(huggingface_hub.errors.HFValidationError):  # As for "a--b".
        cached = huggingface_hub.try_to_load_from_cache(model, WEIGHTS, revision=revision)
        if isinstance(cached, str):
            present = {path.name for path in Path(cached).parent.iterdir()}
            if all(present.intersection(choices) for choices in needs):
                return Path(cached).parent
    published = model in REVISIONS or (owner in PUBLISHERS and not Path(owner).exists())
    if not (parts["scheme"] or published):
        hint = f"for a model on the Hugging Face Hub, write hf://{name}"
        raise FileError(name, "no such folder", hint)
    if check:
        check(download(["config.json"]))
    logger.info("Downloading %s, once, into %s.", model, huggingface_hub.constants.HF_HUB_CACHE)
    return download(files)


def read_tokenizer(path: Path) -> Tokenizer:
    """Returns the tokenizer that a tokenizer.json describes."""
    return _compile(tokenizers.Tokenizer.from_file(str(path)))


def wordpiece(vocabulary: Iterable[str], lowercase: bool = True) -> Tokenizer:
    """Returns BERT's tokenizer.

    Args:
        vocabulary: The tokens, in the order of their ids.
        lowercase: Whether to lower the case and strip accents, as for an uncased model.
    """
    ids = {token: at for at, token in enumerate(vocabulary)}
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
