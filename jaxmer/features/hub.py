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
from typing import Any, NamedTuple

import safetensors
import tokenizers

from jaxmer import provenance
from jaxmer.errors import FileError, JaxmerError
from jaxmer.log import logger

WEIGHTS = "model.safetensors"
SCHEME = "hf://"


class Published(NamedTuple):
    """A model on the Hub: the commit that is used, its terms, and what to cite."""

    revision: str
    license: str
    citation: str


_SENTENCE_BERT = (
    "N. Reimers and I. Gurevych. Sentence-BERT: Sentence Embeddings using Siamese BERT-Networks. "
    "EMNLP 2019."
)
_WHISPER = (
    "A. Radford, J. W. Kim, T. Xu, G. Brockman, C. McLeavey and I. Sutskever. Robust Speech "
    "Recognition via Large-Scale Weak Supervision. ICML 2023."
)
_APACHE = "Apache 2.0."
MODELS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": Published(
        "714eb0fa89d2f80546fda750413ed43d93601a13",
        _APACHE,
        "V. Sanh, L. Debut, J. Chaumond and T. Wolf. DistilBERT, a Distilled Version of BERT: "
        "Smaller, Faster, Cheaper and Lighter. arXiv:1910.01108, 2019.",
    ),
    "facebook/wav2vec2-base-960h": Published(
        "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
        _APACHE,
        "A. Baevski, H. Zhou, A. Mohamed and M. Auli. wav2vec 2.0: A Framework for Self-Supervised "
        "Learning of Speech Representations. NeurIPS 2020.",
    ),
    "google-bert/bert-base-uncased": Published(
        "86b5e0934494bd15c9632b12f734a8a67f723594",
        _APACHE,
        "J. Devlin, M.-W. Chang, K. Lee and K. Toutanova. BERT: Pre-training of Deep Bidirectional "
        "Transformers for Language Understanding. NAACL 2019.",
    ),
    "openai/whisper-base": Published("e37978b90ca9030d5170a5c07aadb050351a65bb", _APACHE, _WHISPER),
    "openai/whisper-tiny": Published("169d4a4341b33bc18d8881c4b69c2e104e1cc0af", _APACHE, _WHISPER),
    "sentence-transformers/all-MiniLM-L6-v2": Published(
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        _APACHE,
        f"{_SENTENCE_BERT} W. Wang et al. MiniLM: Deep Self-Attention Distillation for "
        "Task-Agnostic Compression of Pre-Trained Transformers. NeurIPS 2020.",
    ),
    "sentence-transformers/all-mpnet-base-v2": Published(
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
        _APACHE,
        f"{_SENTENCE_BERT} K. Song, X. Tan, T. Qin, J. Lu and T.-Y. Liu. MPNet: Masked and "
        "Permuted Pre-training for Language Understanding. NeurIPS 2020.",
    ),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Published(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        _APACHE,
        "N. Reimers and I. Gurevych. Making Monolingual Sentence Embeddings Multilingual using "
        "Knowledge Distillation. EMNLP 2020.",
    ),
}
"""Each model that jaxmer's defaults, presets and shipped models name."""

PUBLISHERS = {name.partition("/")[0] for name in MODELS} | {
    "BAAI",
    "FacebookAI",
    "cross-encoder",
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


def use(name: str) -> None:
    """Has a run's report cite a model, which is named as for `locate`, unless it is a folder."""
    if not Path(name).expanduser().is_dir() and _NAME.fullmatch(name):
        provenance.use(SCHEME + name.removeprefix(SCHEME))


def credit(name: str) -> dict[str, str]:
    """The `name`, `license` and `citation` of `hf://owner/model[@revision]`."""
    name = name.removeprefix(SCHEME)
    unknown = Published("", "See its model card.", "See its model card on the Hugging Face Hub.")
    found = MODELS.get(name.partition("@")[0], unknown)
    return {"name": name, "license": found.license, "citation": found.citation}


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
        name: A folder, or `[hf://]owner/model[@revision]`. See `PUBLISHERS` and `MODELS`.
        files: The files to download, of those that the model has.
        needs: A cached model is whole if it has its weights and one file of each of these lists.
        check: Called with a folder that holds the model's config.json, before the other files are
            downloaded. It raises an error to refuse the model.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if not (parts := _NAME.fullmatch(name)):
        raise FileError(name, "no such folder")
    use(name)
    model, owner = parts["model"], parts["owner"]
    revision = parts["revision"] or (MODELS[model].revision if model in MODELS else None)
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
                f"{name} must be downloaded, and Hugging Face did not supply it "
                f"({type(error).__name__}). Check the network and the name, and try again; or "
                f"name a folder with its {WEIGHTS}, {listed}"
            ) from error

    with contextlib.suppress(huggingface_hub.errors.HFValidationError):  # As for "a--b".
        cached = huggingface_hub.try_to_load_from_cache(model, WEIGHTS, revision=revision)
        if isinstance(cached, str):
            present = {path.name for path in Path(cached).parent.iterdir()}
            if all(present.intersection(choices) for choices in needs):
                return Path(cached).parent
    published = model in MODELS or (owner in PUBLISHERS and not Path(owner).exists())
    if not (parts["scheme"] or published):
        hint = f"for a model on the Hugging Face Hub, write hf://{name}"
        raise FileError(name, "no such folder", hint)
    if check:
        check(download(["config.json"]))
    logger.info("Downloading %s, once, into %s.", model, huggingface_hub.constants.HF_HUB_CACHE)
    return download(files)


def weights_file(folder: Path) -> Path:
    """Returns a model's file of weights, or refuses one that is missing or cut short."""
    path = folder / WEIGHTS
    try:
        with safetensors.safe_open(path, "numpy"):  # It reads the header, and checks the length.
            return path
    except OSError as error:
        raise FileError(path, "missing", "pickled weights (.bin) are never loaded") from error
    except safetensors.SafetensorError as error:
        raise FileError(path, "damaged", f"delete {path.resolve()} and get it again") from error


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
