"""The time and memory of each command and Python call, cold and warm, as a table in Markdown.

    python -m benchmarks.commands [ROW...]

A command is cold with an empty `JAXMER_CACHE`, so that it compiles and computes everything, and
warm when it is run again, into a new folder. A call is cold in a new process, imports included, and
warm when that process makes it again. Models from the Hub must have been downloaded before.

The small inputs are the example song of 86 seconds and a sheet. The large ones are lyrics of
`nju_musicmood`, and the whole MP3s of `benchmarks.library`.
"""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import app

from benchmarks import library
from benchmarks.rounds import run_python
from jaxmer.datasets import corpora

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
        work: `OUT` in a command, and `out` in a call, is a new folder. That of the warm run has the
            row's name.
        needs: The row whose folder it reads.
    """

    work: str
    needs: str = ""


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
    "align": Row("align song.opus lyric.lrc"),
    "separate": Row("separate song.opus --out=OUT"),
    "joint": Row("--config=configs/joint.py --workdir=OUT"),
    "eval": Row("eval --workdir=joint", "joint"),
    "export": Row("export --workdir=joint --out=OUT", "joint"),
    "compare": Row("compare joint joint-cold", "joint"),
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
    """Writes the small inputs, and the large ones that `works` names."""
    for name, source in _FILES.items():
        shutil.copy(_ROOT / source, folder / name)
    for count in _LYRICS:
        if (lyrics := folder / f"{count}-lyrics").name in works:
            lyrics.mkdir()
            for at, song in enumerate(itertools.islice(corpora.read("nju_musicmood"), count)):
                timed = ((*divmod(line.start or 0, 60), line.text) for line in song.lines)
                text = "".join(f"[{m:02.0f}:{s:05.2f}]{words}\n" for m, s, words in timed)
                (lyrics / f"{at}.lrc").write_text(text, encoding="utf-8")
    if (mp3s := folder / f"{_MP3S}-mp3s").name in works:
        library.write_mp3s(mp3s, _MP3S)


def measure(folder: Path, name: str) -> list[str]:
    work, cache = ROWS[name].work, folder / "caches" / name
    if work.startswith("jaxmer."):
        cost = run_python(["-c", _TWICE.format(name=name, call=work)], folder, JAXMER_CACHE=cache)
        (cold, warm), megabytes = map(float, cost.output.split()), cost.megabytes
    else:
        commands = (work.replace("OUT", out).split() for out in (f"{name}-cold", name))
        first, second = (
            run_python(["-m", "jaxmer.main", *each], folder, JAXMER_CACHE=cache)
            for each in commands
        )
        cold, warm, megabytes = first.wall, second.wall, max(first.megabytes, second.megabytes)
    return [f"`{name}`", f"`{work}`", f"{cold:.1f}", f"{warm:.2f}", f"{megabytes:,.0f}"]


def main(argv: list[str]) -> None:
    if unknown := set(argv[1:]) - ROWS.keys():
        sys.exit(f"error: no row {', '.join(sorted(unknown))}; known: {', '.join(ROWS)}")
    names = list(dict.fromkeys(with_needs(argv[1:] or list(ROWS))))
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch), " ".join(ROWS[name].work for name in names))
        print("| Row | Command or call | Cold, s | Warm, s | Peak MB |\n|---|---|--:|--:|--:|")
        for name in names:
            print(f"| {' | '.join(measure(Path(scratch), name))} |", flush=True)


if __name__ == "__main__":
    app.run(main)
