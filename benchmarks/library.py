"""How quickly whole MP3s are catalogued, beside the limit: FFmpeg's decoding alone.

    python -m benchmarks.library [--songs=96]

The songs are those of the corpora `jamendo` and `ultrastar` that last 3 to 5 minutes, as stereo
MP3s at 44.1 kHz and 192 to 320 kbit/s. Each copy starts at another frame, so that no score is
reused. The whole command is timed, with its imports, after one song has filled the cache of
compiled code. FFmpeg gets as many cores: with a process for each song, and with one for each core.
"""

import concurrent.futures
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import joblib
from absl import app, flags

from benchmarks.rounds import Time, measured, run_python
from jaxmer.datasets import corpora
from jaxmer.readers import audio
from jaxmer.reports.tables import Table

_SONGS = flags.DEFINE_integer("songs", 96, "The size of the library.", lower_bound=2)
_BIT_RATES = ("192k", "256k", "320k") * 2
_DECODE = ("-f", "null", "-")


def _ffmpeg(jobs: Iterable[Sequence[object]]) -> None:
    """Runs FFmpeg with each list of arguments, one job on each core."""

    def run(arguments: Sequence[object]) -> None:
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments)], check=True)

    with concurrent.futures.ThreadPoolExecutor(joblib.cpu_count()) as pool:
        list(pool.map(run, jobs))


def write_mp3s(folder: Path, songs: int) -> list[Path]:
    """Writes whole songs into a new folder. No two have the same coded sound."""
    whole = itertools.chain(corpora.read("jamendo"), corpora.read("ultrastar"))
    sources = (path for path in whole if 180 <= audio.open_sound(path).stated_seconds <= 300)
    folder.mkdir(parents=True)
    paths = [folder / f"{number:03}.mp3" for number in range(songs)]
    firsts = list(zip(paths, _BIT_RATES, sources, strict=False))
    encoding = "-ar", 44_100, "-ac", 2, "-compression_level", 9, "-b:a"
    _ffmpeg(["-i", source, *encoding, rate, path] for path, rate, source in firsts)
    _ffmpeg(
        ["-i", paths[at % len(firsts)], "-ss", at // len(firsts) / 10, "-c", "copy", paths[at]]
        for at in range(len(firsts), songs)
    )
    return paths


def measure(folder: Path, songs: int) -> Table:
    paths = write_mp3s(folder / "music", songs)
    sound = sum(audio.open_sound(path).stated_seconds for path in paths)
    lists = [folder / f"{core}.txt" for core in range(min(joblib.cpu_count(), songs))]
    for core, file in enumerate(lists):
        file.write_text("".join(f"file music/{x.name}\n" for x in paths[core :: len(lists)]))

    def decode(inputs: Iterable[Sequence[object]]) -> Time:
        span, _ = measured(lambda: _ffmpeg([*each, *_DECODE] for each in inputs))
        return span.ended.since(span.began)

    predict = ["-m", "jaxmer.main", "predict", "--notranscribe", "--nochords"]
    run_python([*predict, str(paths[0])], JAXMER_CACHE=folder / "cache")
    ours = run_python([*predict, "music", "--out=results"], folder, JAXMER_CACHE=folder / "cache")
    if f"scored {songs:,} songs" not in ours.output:
        sys.exit(f"error: not every song was scored:\n{ours.output}")
    times = {
        "jaxmer predict music --out=results": Time(ours.wall, ours.cpu),
        "FFmpeg, a process for each song": decode(["-i", path] for path in paths),
        "FFmpeg, a process for each core": decode(["-f", "concat", "-i", x] for x in lists),
    }
    rows = [
        [name, f"{wall:.1f}", f"{cpu:.1f}", f"{sound / wall:,.0f}", f"{wall / ours.wall:.0%}"]
        for name, (wall, cpu) in times.items()
    ]
    title = f"{songs} MP3s, {sound / 60:.0f} minutes, {len(lists)} cores; {ours.megabytes:.0f} MB"
    return Table(title, ["Work", "Seconds", "CPU seconds", "Times real time", "Our share"], rows)


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print(measure(Path(scratch), _SONGS.value).text())


if __name__ == "__main__":
    app.run(main)
