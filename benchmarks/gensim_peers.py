"""gensim's side, on all cores. With no subsampling or shrunk windows, it sees the same pairs."""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gensim

from benchmarks.rounds import Round, held_out_loss, timed

_SAME = {"sg": 1, "window": 5, "min_count": 1, "sample": 0, "shrink_windows": False}


def _rounds(folder: Path, kind: Any, *, afresh: bool = False, **options: Any) -> Iterator[Round]:
    data, model = json.loads((folder / "lines.json").read_text()), None
    lines, rates = data["lines"], options["alpha"]
    while True:
        if afresh or not model:
            model = kind(workers=os.cpu_count(), **_SAME, **options)
            model.build_vocab(lines)
        constant = {} if afresh else {"start_alpha": rates, "end_alpha": rates}
        seconds, _ = timed(
            functools.partial(model.train, lines, total_examples=len(lines), epochs=1, **constant)
        )
        rows = [model.wv.key_to_index.get(name, 0) for name in data["names"]]  # Chords go unused.
        vectors = model.wv.vectors[rows], model.syn1neg[rows]
        loss = held_out_loss(data["probe"], *vectors, options["negative"])
        yield Round(seconds, 1 if afresh else data["pairs"], loss)


def skipgram(folder: Path) -> Iterator[Round]:
    return _rounds(folder, gensim.models.Word2Vec, vector_size=200, negative=64, alpha=0.01)


def skipgram_to_loss(folder: Path) -> Iterator[Round]:
    """The quickest of nine settings tried, with 1 to 10 negatives, to reach the paper's loss."""
    kind = gensim.models.Word2Vec
    return _rounds(folder, kind, afresh=True, vector_size=200, negative=1, alpha=0.05)


def subword(folder: Path) -> Iterator[Round]:
    kind = gensim.models.FastText
    return _rounds(folder, kind, vector_size=300, negative=16, alpha=0.025, bucket=50_000)
