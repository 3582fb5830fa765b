"""Times each model beside its fastest peer, at the same work on real data.

    python -m benchmarks.run [NAME...] [--rounds=5] [--json]

The two sides run in turn, each in a process of its own, after a round to warm up. The exit status
is 1 if ours learned less well than a peer. It needs the extra `benchmarks`, and the corpora.
"""

import concurrent.futures
import contextlib
import importlib
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from benchmarks.rounds import Round, timed
from jaxmer.errors import JaxmerError
from jaxmer.reports.tables import Table

_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds of each side.", lower_bound=1)
_JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")
_PAIRS = {  # The two sides' modules, and the share by which our loss may be the higher.
    "skipgram": ("embeddings", "gensim_peers", 0.01),
    "skipgram_to_loss": ("embeddings", "gensim_peers", 0.002),
    "subword": ("embeddings", "gensim_peers", 0.01),
    "bilstm": ("networks", "torch_peers", 0.1),
    "mel_cnn": ("networks", "torch_peers", 0.02),
    "wave_u_net": ("networks", "torch_peers", 0.02),
    "bert": ("networks", "torch_peers", 0.001),
}
_running: list[Iterator[Round]] = []  # In a side's process, its rounds.


def _next_round(module: str, name: str, folder: Path) -> tuple[Round, float]:
    """Also gives the peak of this process's memory, in MB."""
    if not _running:
        if not module.endswith("_peers"):
            from jaxmer.commands import console
            from jaxmer.training import devices

            console.set_up()
            devices.keep_freed_memory()
        _running.append(getattr(importlib.import_module(f"benchmarks.{module}"), name)(folder))
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return next(_running[0]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


@contextlib.contextmanager
def _side(module: str, name: str, folder: Path) -> Iterator[Callable[[], tuple[Round, float]]]:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda: pool.submit(_next_round, module, name, folder).result()


def _spread(name: str, values: np.ndarray) -> dict[str, Any]:
    return {name: float(np.median(values)), f"{name}_range": [values.min(), values.max()]}


def compare(name: str, peak: float) -> dict[str, Any]:
    ours, peer, tolerance = _PAIRS[name]
    with (
        tempfile.TemporaryDirectory() as folder,
        _side(ours, name, Path(folder)) as first,
        _side(peer, name, Path(folder)) as second,
    ):
        done = [(first(), second()) for _ in range(1 + _ROUNDS.value)]
    (warm, *a), (_, *b) = ([turn[side][0] for turn in done] for side in (0, 1))
    rates, peer_rates = (np.array([r.work / r.seconds for r in side]) for side in (a, b))
    loss, peer_loss = (float(np.mean([r.loss for r in side])) for side in (a, b))
    gap = abs(loss - peer_loss) if name == "bert" else loss - peer_loss
    return {
        **_spread("ratio", rates / peer_rates),
        "rate": float(np.median(rates)),
        "peer_rate": float(np.median(peer_rates)),
        "compile_seconds": max(0.0, warm.seconds - float(np.median([r.seconds for r in a]))),
        "peak_mb": done[-1][0][1],
        "peer_peak_mb": done[-1][1][1],
        "loss": loss,
        "peer_loss": peer_loss,
        "learns_as_well": gap <= tolerance * peer_loss,
        "matmul_share": float(np.median([r.flops / r.seconds for r in a])) / peak,
        "waiting": None if warm.waiting is None else float(np.median([r.waiting or 0 for r in a])),
    }


def read_sheets() -> dict[str, Any]:
    from jaxmer.datasets import corpora
    from jaxmer.readers import files, lyric_files

    folder = corpora.locate(corpora.CORPORA["tuesday_ukes"])
    times = [
        timed(lambda: sum(1 for _ in files.read_each(folder, lyric_files.read_any)))[0]
        for _ in range(_ROUNDS.value)
    ]
    return _spread("files_a_second", len(list(files.walk(folder))) / np.array(times))


def _row(name: str, found: dict[str, Any]) -> list[str]:
    return [
        name,
        "{:.2f} ({:.2f} to {:.2f})".format(found["ratio"], *found["ratio_range"]),
        "{rate:.4g} / {peer_rate:.4g}".format(**found),
        "{loss:.4g} / {peer_loss:.4g}".format(**found) + " WORSE" * (not found["learns_as_well"]),
        "{peak_mb:,.0f} / {peer_peak_mb:,.0f}".format(**found),
        f"{found['compile_seconds']:.1f}",
        f"{found['matmul_share']:.0%}",
        "" if found["waiting"] is None else f"{found['waiting']:.1%}",
    ]


def main(argv: list[str]) -> int:
    names = argv[1:] or [*_PAIRS, "sheets"]
    if unknown := set(names) - {*_PAIRS, "sheets"}:
        raise app.UsageError(
            f"unknown benchmark {min(unknown)}; known: {', '.join(_PAIRS)}, sheets"
        )
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peer shares the GPU.
    with _side("networks", "matmul", Path()) as multiply:
        peak = max(r.flops / r.seconds for r, _ in (multiply() for _ in range(8)))
    results = {}
    for name in names:
        print(f"Timing {name}.", file=sys.stderr)
        try:
            results[name] = read_sheets() if name == "sheets" else compare(name, peak)
        except JaxmerError as error:
            sys.exit(f"error: {error}")
    pairs = {name: found for name, found in results.items() if name in _PAIRS}
    if _JSON.value:
        print(json.dumps(results | {"matmul_gflops": peak / 1e9}, indent=1))
    else:
        header = [
            "Work",
            "Ratio",
            "A second",
            "Loss",
            "Peak MB",
            "Compile s",
            "Of matmul",
            "Waiting",
        ]
        title = f"Ours / the peer's. This machine multiplies at {peak / 1e9:,.0f} GFLOPS"
        print(Table(title, header, [_row(*pair) for pair in pairs.items()]).text())
        if "sheets" in results:
            print(f"Sheets: {results['sheets']['files_a_second']:,.0f} files a second.")
    return int(not all(found["learns_as_well"] for found in pairs.values()))


if __name__ == "__main__":
    app.run(main)
