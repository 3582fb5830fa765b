"""The time and memory of each command and Python call, cold and warm, as a table in Markdown.

    python -m benchmarks.commands [ROW...]

A command is cold with an empty `JAXMER_CACHE`, so that it compiles and computes everything, and
warm when it is run again, into a new folder. A call is cold in a new process, imports included, and
warm when that process makes it again. Models from the Hub must have been downloaded before.

The small inputs are a sheet, the example song of 86 seconds, and to align, the shortest song of
`ultrastar`. The large ones are lyrics of `nju_musicmood`, and the MP3s of `benchmarks.library`.
"""

import concurrent.futures
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import app

from benchmarks.rounds import run_python

_ROOT = Path(__file__).parents[1]
_FILES = {
    "sheet.cho": "jaxmer/datasets/songbook/sheets/open-mic.cho",
    "song.opus": "examples/open-water.opus",
    "song.lrc": "examples/open-water.lrc",
    "lyric.lrc": "examples/open-water.lrc",
}
_LYRICS, _MP3S = (20, 300), 16
_TWICE = """
import time
began = time.perf_counter()
import jaxmer
for out in ("{name}-cold", "{name}"):
    {call}
    print(time.perf_counter() - began)
    began = time.perf_counter()
"""


class Row(NamedTuple):
    """A command's arguments, or a call of `jaxmer`.

    Attributes:
        work: `OUT` in a command, and `out` in a call, is a new folder. That of the last run has the
            row's name.
        needs: The row whose folder it reads.
        once: Whether a command is run only cold, since it is long and caches little.
    """

    work: str
    needs: str = ""
    once: bool = False


ROWS = {
    "read": Row("read sheet.cho"),
    "read_300": Row("read 300-lyrics"),
    "sheet": Row("predict sheet.cho"),
    "open": Row("predict lyric.lrc --model=open"),
    "large": Row("predict lyric.lrc --model=large"),
    "song": Row("predict song.opus song.lrc"),
    "lyrics": Row("predict 300-lyrics --out=OUT"),
    "lyrics_large": Row("predict 20-lyrics --out=OUT --model=large"),
    "mp3s": Row(f"predict {_MP3S}-mp3s --out=OUT --notranscribe"),
    "embed": Row("embed 20-lyrics --out=OUT"),
    "similar": Row(f"similar {_MP3S}-mp3s/000.mp3 --in=mp3s", "mp3s"),
    "similar_new": Row("similar lyric.lrc --in=lyrics", "lyrics"),
    "playlist": Row("playlist lyrics --mood=sad", "lyrics"),
    "align": Row("align sung.opus sung.txt"),
    "separate": Row("separate song.opus --out=OUT"),
    "joint": Row("--config=configs/joint.py --workdir=OUT", once=True),
    "eval": Row("eval --workdir=joint", "joint"),
    "export": Row("export --workdir=joint --out=OUT", "joint"),
    "compare": Row("compare joint", "joint"),
    "py_read": Row('jaxmer.read("300-lyrics")'),
    "py_predict": Row('jaxmer.predict(["song.opus", "song.lrc"])'),
    "py_curves": Row(f'jaxmer.predict_over_time("{_MP3S}-mp3s/000.mp3")'),
    "py_embed": Row('jaxmer.embed("20-lyrics")'),
    "py_model": Row('jaxmer.load_model("small").predict("I float, I float")'),
    "py_vectors": Row('jaxmer.load_vectors("export").nearest("A:min")', "export"),
    "py_similar": Row(f'jaxmer.similar("{_MP3S}-mp3s/000.mp3", "mp3s")', "mp3s"),
    "py_playlist": Row('jaxmer.playlist("lyrics", mood="sad")', "lyrics"),
}


def with_needs(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        yield from with_needs([ROWS[name].needs] if ROWS[name].needs else [])
        yield name


def prepare(folder: Path, works: str) -> None:
    """Writes the small inputs, and the large ones that `works` names.

    It is run in a process of its own, since a child's peak memory starts at its parent's.
    """
    from benchmarks import library
    from jaxmer.datasets import corpora
    from jaxmer.readers.tables import label_tables

    for name, source in _FILES.items():
        shutil.copy(_ROOT / source, folder / name)
    for count in _LYRICS:
        if (lyrics := folder / f"{count}-lyrics").name in works:
            lyrics.mkdir()
            for at, song in enumerate(itertools.islice(corpora.read("nju_musicmood"), count)):
                timed = ((*divmod(line.start or 0, 60), line.text) for line in song.lines)
                text = "".join(f"[{m:02.0f}:{s:05.2f}]{words}\n" for m, s, words in timed)
                (lyrics / f"{at}.lrc").write_text(text, encoding="utf-8")
    if "sung.opus" in works:
        sung = min(corpora.read("ultrastar"), key=lambda path: path.stat().st_size)
        (words,) = label_tables.read_lyrics(sung.with_suffix(".csv"), one_song=True)
        shutil.copy(sung, folder / "sung.opus")
        (folder / "sung.txt").write_text("\n".join(x.text for x in words.lines), encoding="utf-8")
    if (mp3s := folder / f"{_MP3S}-mp3s").name in works:
        library.write_mp3s(mp3s, _MP3S)


def measure(folder: Path, name: str) -> list[str]:
    row, cache = ROWS[name], folder / "caches" / name
    if row.work.startswith("jaxmer."):
        program = _TWICE.format(name=name, call=row.work)
        costs = [run_python(["-c", program], folder, JAXMER_CACHE=cache)]
        seconds = list(map(float, costs[0].output.split()))
    else:
        outs = [name] if row.once else [f"{name}-cold", name]
        commands = (["-m", "jaxmer.main", *row.work.replace("OUT", out).split()] for out in outs)
        costs = [run_python(command, folder, JAXMER_CACHE=cache) for command in commands]
        seconds = [cost.wall for cost in costs]
    cold, warm = f"{seconds[0]:.1f}", "" if row.once else f"{seconds[1]:.2f}"
    return [f"`{name}`", f"`{row.work}`", cold, warm, f"{max(x.megabytes for x in costs):,.0f}"]


def main(argv: list[str]) -> None:
    if unknown := set(argv[1:]) - ROWS.keys():
        sys.exit(f"error: no row {', '.join(sorted(unknown))}; known: {', '.join(ROWS)}")
    names = list(dict.fromkeys(with_needs(argv[1:] or list(ROWS))))
    with tempfile.TemporaryDirectory() as scratch:
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            works = " ".join(ROWS[name].work for name in names)
            pool.submit(prepare, Path(scratch), works).result()
        print("| Row | Command or call | Cold, s | Warm, s | Peak MB |\n|---|---|--:|--:|--:|")
        for name in names:
            print(f"| {' | '.join(measure(Path(scratch), name))} |", flush=True)


if __name__ == "__main__":
    app.run(main)
