"""gensim's side, on all cores. With no subsampling or shrunk windows, it sees the same pairs."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
from gensim.models import FastText, Word2Vec

from benchmarks.rounds import Round, held_out_loss, measured

_SAME = {"sg": 1, "window": 5, "min_count": 1, "sample": 0, "shrink_windows": False, "epochs": 1}


def _source(folder: Path, from_file: bool) -> dict[str, Any]:
    """gensim's threads can read a file themselves, without Python's lock."""
    if from_file:
        return {"corpus_file": str(folder / "lines.txt")}
    lines = (folder / "lines.txt").read_text("utf-8").splitlines()
    return {"corpus_iterable": list(map(str.split, lines))}


def _loss(record: dict[str, Any], model: Word2Vec) -> float:
    rows = [model.wv.key_to_index[word] for word in record["words"]]
    return held_out_loss(
        record["probe"], model.wv.vectors[rows], model.syn1neg[rows], model.negative
    )


def _train(model: Word2Vec, source: dict[str, Any], share: float = 1.0) -> Word2Vec:
    """A pass over this share of the lines. From a file, gensim stops at `total_words`."""
    lines, words = round(share * model.corpus_count), round(share * model.corpus_total_words)
    if "corpus_iterable" in source:
        source = {"corpus_iterable": source["corpus_iterable"][:lines]}
    else:
        lines //= model.workers  # Each thread lowers its rate by the lines that it has read itself.
    model.train(**source, total_examples=lines, total_words=words, epochs=1)
    return model


def _passes(folder: Path, kind: Any, rate: float, **options: Any) -> Iterator[Round]:
    record, source = json.loads((folder / "lines.json").read_text()), _source(folder, False)
    model = kind(workers=joblib.cpu_count(), alpha=rate, min_alpha=rate, **_SAME, **options)
    model.build_vocab(**source)
    while True:
        span, _ = measured(functools.partial(_train, model, source))
        yield Round(span, record["pairs"], _loss(record, model))


def skipgram(folder: Path) -> Iterator[Round]:
    return _passes(folder, Word2Vec, 0.01, vector_size=200, negative=64)


def skipgram_pod(folder: Path) -> Iterator[Round]:
    """The preset's 16 shared negatives weigh as much as one, and gensim need draw only one."""
    return _passes(folder, Word2Vec, 0.05, vector_size=200, negative=1)


def subword(folder: Path) -> Iterator[Round]:
    return _passes(folder, FastText, 0.025, vector_size=300, negative=16, bucket=50_000)


def skipgram_to_loss(folder: Path, from_file: bool = False) -> Iterator[Round]:
    """The quickest settings found that reach the paper's loss.

    The search covered the rate, 1 to 10 negatives, the share of a pass, shrunk windows and
    subsampling.
    """
    record, source = json.loads((folder / "lines.json").read_text()), _source(folder, from_file)

    def run() -> Word2Vec:
        model = Word2Vec(
            workers=joblib.cpu_count(), vector_size=200, negative=1, alpha=0.12, **_SAME
        )
        model.build_vocab(**source)
        return _train(model, source, share=0.6)

    while True:
        span, model = measured(run)
        yield Round(span, 1, _loss(record, model))
