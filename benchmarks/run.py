"""Times each model beside its peer, at the same work on real data.

    python -m benchmarks.run [NAME...] [--rounds=5] [--cores=N] [--clock=cpu] [--nocompile] [--json]

Each side has a process of its own, with the same allocator settings and an empty cache of compiled
code. They take turns, after a first round that compiles. The peer runs in several forms, and its
fastest counts. The exit status is 1 if ours learned less well than that one. It needs the extra
`benchmarks`, and the corpora.
"""

import concurrent.futures
import contextlib
import dataclasses
import importlib
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from absl import app, flags

from benchmarks.rounds import Round, Span, Time, measured

_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timed rounds of each side.", lower_bound=1)
_CORES = flags.DEFINE_integer("cores", None, "Use only this many cores.", lower_bound=1)
_CLOCK = flags.DEFINE_enum(
    "clock", "wall", Time._fields, "On a busy machine, count CPU seconds, with --cores=1."
)
_COMPILE = flags.DEFINE_bool("compile", True, "Try torch.compile too, which takes minutes.")
_JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")
_ON_CPU = {  # Freed memory is kept for every side, as `backend.keep_freed_memory` has it for a job.
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_ARENA_MAX": "1",
}
_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The peer shares the GPU.
    "JAX_ENABLE_COMPILATION_CACHE": "false",
}


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """Two modules that have a function of the benchmark's name.

    Attributes:
        ours: Our module.
        peer: The peer's.
        forms: Each form of the peer, as the names of the flags that its function gets.
        tolerance: The share by which our loss may be the higher, or our features differ.
        learns: Whether the loss is one, or only a summary of the features.
    """

    ours: str
    peer: str
    forms: Sequence[str]
    tolerance: float
    learns: bool = True


_GENSIM, _TORCH = ("embeddings", "gensim_peers"), ("networks", "torch_peers")
_BENCHMARKS = {
    "skipgram_to_loss": Benchmark(*_GENSIM, ["", "from_file"], 0.002),
    "skipgram": Benchmark(*_GENSIM, [""], 0.01),
    "skipgram_pod": Benchmark(*_GENSIM, [""], 0.01),
    "subword": Benchmark(*_GENSIM, [""], 0.01),
    "bilstm": Benchmark(*_TORCH, ["", "compiled"], 0.1),
    "mel_cnn": Benchmark(
        *_TORCH, ["", "onednn", "onednn pool_first", "onednn pool_first compiled"], 0.02
    ),
    "wave_u_net": Benchmark(*_TORCH, ["", "compiled"], 0.02),
    "bert": Benchmark(*_TORCH, ["", "onednn", "onednn compiled"], 0.001, learns=False),
    "bert_predict": Benchmark(*_TORCH, ["", "onednn", "onednn compiled"], 0.01, learns=False),
    "musicnn": Benchmark(*_TORCH, ["", "onednn", "onednn compiled"], 0.01, learns=False),
}
_running: list[Iterator[Round]] = []  # In a side's process, its rounds.


@dataclasses.dataclass(frozen=True)
class Figures:
    """Of one side. `first_seconds` run from its process's start to the end of its first round."""

    rate: float
    rates: list[float]
    round_seconds: float
    first_seconds: float
    peak_mb: float
    loss: float
    gflops: float


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`reading_share` is the time that one reading thread takes for a batch, over our step's."""

    ratio: float
    ratio_range: tuple[float, float]
    learns_as_well: bool
    reading_share: float | None
    ours: Figures
    fastest: str
    peers: dict[str, Figures]


def _call(module: str, name: str, folder: Path, form: str = "") -> Any:
    if not module.endswith("_peers"):
        from jaxmer.commands import console

        console.set_up()
    function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
    return function(folder, **dict.fromkeys(form.split(), True))


def _next_round(*side: Any) -> tuple[Round, float]:
    """Also gives the peak of this process's memory, in MB."""
    if not _running:
        _running.append(_call(*side))
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return next(_running[0]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _process() -> concurrent.futures.ProcessPoolExecutor:
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _seconds(span: Span) -> float:
    return float(getattr(span.ended.since(span.began), _CLOCK.value))


def _take_turns(name: str, folder: Path, sides: Sequence[tuple[str, str]]) -> list[Figures]:
    rounds: list[list[Round]] = [[] for _ in sides]
    peaks, first = [0.0] * len(sides), []
    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(_process()) for _ in sides]
        for turn, number in np.ndindex(1 + _ROUNDS.value, len(sides)):
            (module, form), asked = sides[number], Time(Time.now().wall, 0)
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / f"compiled{number}")
            done, peaks[number] = (
                pools[number].submit(_next_round, module, name, folder, form).result()
            )
            if turn:
                rounds[number].append(done)
            else:
                first.append(_seconds(Span(asked, done.span.ended)))
                ready = f"  {module} {form}".rstrip()  # On a GPU, compiling takes most of a row.
                print(f"{ready} is compiled, after {first[-1]:.0f} s.", file=sys.stderr)
    figures = []
    for timed, first_seconds, peak in zip(rounds, first, peaks, strict=True):
        rates = [each.work / _seconds(each.span) for each in timed]
        rate, loss = float(np.median(rates)), float(np.mean([each.loss for each in timed]))
        seconds = timed[0].work / rate
        gflops = timed[0].flops / seconds / 1e9
        figures.append(Figures(rate, rates, seconds, first_seconds, peak, loss, gflops))
    return figures


def _forms_here(forms: Sequence[str], on_gpu: bool) -> list[str]:
    """The distinct forms without the flags that do not apply. oneDNN is for CPUs."""
    applies = {"onednn": not on_gpu, "compiled": _COMPILE.value}
    kept = (" ".join(flag for flag in form.split() if applies.get(flag, True)) for form in forms)
    return list(dict.fromkeys(kept))


def compare(name: str, on_gpu: bool) -> Comparison:
    benchmark = _BENCHMARKS[name]
    forms = _forms_here(benchmark.forms, on_gpu)
    with tempfile.TemporaryDirectory() as folder:
        with _process() as pool:
            reading = pool.submit(_call, "inputs", name, Path(folder)).result()
        sides = [(benchmark.ours, ""), *((benchmark.peer, form) for form in forms)]
        ours, *others = _take_turns(name, Path(folder), sides)
    peers = {form or "plain": figures for form, figures in zip(forms, others, strict=True)}
    fastest = max(peers, key=lambda form: peers[form].rate)
    ratios, gap = np.divide(ours.rates, peers[fastest].rates), ours.loss - peers[fastest].loss
    return Comparison(
        ratio=float(np.median(ratios)),
        ratio_range=(ratios.min(), ratios.max()),
        learns_as_well=(gap if benchmark.learns else abs(gap)) <= benchmark.tolerance * ours.loss,
        reading_share=_seconds(reading) / ours.round_seconds if reading else None,
        ours=ours,
        fastest=fastest,
        peers=peers,
    )


def product_rates(on_gpu: bool) -> dict[str, float]:
    """Each library's best rate at a plain product of matrices, in GFLOPS."""
    sides = {"XLA": ("networks", ""), "PyTorch": ("torch_peers", "")}
    if not on_gpu:
        sides["PyTorch with oneDNN"] = ("torch_peers", "onednn")
    found = _take_turns("matmul", Path(tempfile.gettempdir()), list(sides.values()))
    return {name: max(figures.rates) / 1e9 for name, figures in zip(sides, found, strict=True)}


def read_sheets() -> float:
    """The files of tuesday_ukes that one core reads in a second."""
    from jaxmer.datasets import corpora
    from jaxmer.readers import files
    from jaxmer.readers.lyrics import lyric_files

    folder = corpora.locate(corpora.get("tuesday_ukes"))
    times = [
        _seconds(measured(lambda: list(files.read_each(folder, lyric_files.read_any)))[0])
        for _ in range(_ROUNDS.value)
    ]
    return len(list(files.walk(folder))) / float(np.median(times))


def _table(comparisons: Mapping[str, Comparison]) -> str:
    from jaxmer.reports.tables import Table

    rows = []
    for name, found in comparisons.items():
        verdict = "" if found.learns_as_well else " WORSE"
        ratio = "{:.2f} ({:.2f} to {:.2f})".format(found.ratio, *found.ratio_range)
        for side, figures in {"ours": found.ours, **found.peers}.items():
            ours = figures is found.ours
            rows.append(
                [
                    name if ours else "",
                    side,
                    ratio if side == found.fastest else "",
                    f"{figures.rate:.4g}",
                    f"{figures.first_seconds:.1f}",
                    f"{figures.loss:.4g}{verdict if ours else ''}",
                    f"{figures.peak_mb:,.0f}",
                    f"{figures.gflops:.0f}" if figures.gflops else "",
                    f"{found.reading_share:.1%}" if ours and found.reading_share else "",
                ]
            )
    header = ["Work", "Side", "Our ratio", "A second", "From cold, s", "Loss", "Peak MB"]
    title = f"By {_CLOCK.value} time, on {joblib.cpu_count()} of {os.cpu_count()} cores"
    return Table(title, [*header, "GFLOPS", "Reading"], rows, names=2).text()


def _on_gpu() -> bool:
    import jax

    return jax.default_backend() != "cpu"


def main(argv: list[str]) -> int:
    from jaxmer.errors import JaxmerError  # A side imports this file, and a peer needs no jaxmer.

    known = ["matmul", *_BENCHMARKS, "sheets"]
    names = argv[1:] or known
    if unknown := set(names) - set(known):
        raise app.UsageError(f"unknown benchmark {min(unknown)}; known: {', '.join(known)}")
    if _CORES.value:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-_CORES.value :])
    os.environ.update(_ENVIRONMENT | {"TORCHINDUCTOR_COMPILE_THREADS": str(joblib.cpu_count())})
    with _process() as pool:
        on_gpu = pool.submit(_on_gpu).result()
    os.environ.update({} if on_gpu else _ON_CPU)

    comparisons: dict[str, Comparison] = {}
    others: dict[str, float] = {}
    for name in names:
        print(f"Timing {name}.", file=sys.stderr)
        try:
            if name == "matmul":
                others |= {f"{k}, GFLOPS": v for k, v in product_rates(on_gpu).items()}
            elif name == "sheets":
                others["Sheets read in a second"] = read_sheets()
            else:
                comparisons[name] = found = compare(name, on_gpu)
                print(f"  Our ratio is {found.ratio:.2f}.", file=sys.stderr)
        except JaxmerError as error:
            sys.exit(f"error: {error}")
    if _JSON.value:
        records = {name: dataclasses.asdict(found) for name, found in comparisons.items()}
        print(json.dumps(records | others, indent=1))
    else:
        print(_table(comparisons), *(f"{k}: {v:,.0f}" for k, v in others.items()), sep="\n")
    return int(not all(found.learns_as_well for found in comparisons.values()))


if __name__ == "__main__":
    app.run(main)
