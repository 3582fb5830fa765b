"""The data of the separation job: songs as voice and accompaniment, split by singer."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import builders, corpora, recordings, splits, starter, stretches
from jaxmer.datasets.duplicates import name_key
from jaxmer.errors import FileError, JaxmerError
from jaxmer.readers import audio, stems

CORPORA = {"mir1k": stems.read_mir1k, "musdb18": stems.read_stem_folders}
_STARTER_SONGS = 12  # BSS Eval is slow, and a demonstration should not be.
LEVEL = 0.05  # The RMS of each stem of an equalised song.


@dataclasses.dataclass(frozen=True)
class Equalised:
    """Stems scaled so that each song's voice and accompaniment are equally loud: 0 dB."""

    stems: recordings.Recordings

    @property
    def lengths(self) -> np.ndarray:
        return self.stems.lengths

    def read(self, number: int, start: int, stop: int) -> np.ndarray:
        power = self.stems.power(number).reshape(2, -1)
        gains = np.repeat(LEVEL / np.sqrt(power.mean(1)), power.shape[1])
        return self.stems.read(number, start, stop) * gains.astype(np.float32)


@dataclasses.dataclass(frozen=True)
class StemData:
    tracks: list[dict[str, str]]  # The name, singer and split of each.
    audio: stretches.Audio  # The voice's channels, and then the accompaniment's.
    summary: dict[str, Any]
    fingerprint: str

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero([track["split"] == split for track in self.tracks])


def load(data: ConfigDict, *, split: bool = True) -> StemData:
    """Reads what `config.data` names, or the starter songbook. Without `split`, all is test."""
    if data.corpus and data.corpus not in CORPORA:
        raise JaxmerError(f"unknown corpus {data.corpus!r}; known: {', '.join(CORPORA)}")
    demo = not (data.corpus or data.path)
    root = starter.rendered() if demo else corpora.audio_folder(data.corpus, data.path)
    tracks, sources, problems = [], [], []
    found = CORPORA.get(data.corpus, stems.read_stem_folders)(root)
    for track in itertools.islice(found, _STARTER_SONGS if demo else None):
        try:
            if isinstance(track, FileError):
                raise track
            sources.append(_source(track, data.rate, data.channels))
            tracks.append(track)
        except FileError as error:
            problems.append(error)
    if not tracks:
        raise builders.nothing_read(root, problems, "no folder with vocals and other stems")
    decoded = recordings.Recordings(sources)
    usable, seen = [], set()
    for number, track in enumerate(tracks):
        fault = decoded.fault(number) or ("duplicate song" if sources[number].key in seen else None)
        if not fault and decoded.power(number).reshape(2, -1).mean(1).min() < 1e-12:
            fault = "silent stem"
        if fault:
            problems.append(FileError(track.voice.parent if track.rest else track.voice, fault))
        else:
            usable.append(number)
            seen.add(sources[number].key)
    if not usable:
        raise builders.nothing_read(root, problems)
    builders.log_skipped([builders.problem(error) for error in problems])

    tracks = [tracks[number] for number in usable]
    singers = [name_key(track.singer) for track in tracks]
    given = split and any(track.split == "test" for track in tracks)
    parts = _split(tracks, singers, given, data.split_seed) if split else ["test"] * len(tracks)
    lengths = decoded.lengths[usable]
    rows = [
        {"name": track.name, "singer": singer, "split": part}
        for track, singer, part in zip(tracks, singers, parts, strict=True)
    ]
    summary = {
        "name": "starter" if demo else data.corpus or root.resolve().name,
        "demonstration": demo,
        "examples": len(tracks),
        "groups": len(set(singers)),
        "split": "given" if given else "by singer",
        "split_sizes": {
            part: {
                "songs": parts.count(part),
                "singers": sorted({row["singer"] for row in rows if row["split"] == part}),
                "seconds": float(lengths[np.equal(parts, part)].sum() / data.rate),
            }
            for part in splits.PARTS
        },
        "leaking_groups": splits.straddling(singers, parts),
        "skipped": dict(collections.Counter(error.reason for error in problems).most_common()),
        "sources": [corpora.AUDIO_CORPORA[data.corpus].credit] if data.corpus else [],
    }
    return StemData(
        rows,
        stretches.Excerpts(
            Equalised(decoded) if data.equalise else decoded,
            np.stack([usable, np.zeros_like(lengths), lengths], 1),
        ),
        summary,
        f"{len(rows)}, {storage.digest([[sources[n].key for n in usable], parts])}",
    )


def _source(track: stems.Track, rate: int, channels: int) -> recordings.Source:
    paths: Iterable[Path] = (track.voice, *track.rest)
    sounds = [recordings.open_limited(path) for path in paths]
    if not track.rest and sounds[0].channels != 2:
        raise FileError(track.voice, "not stereo", "MIR-1K has the voice on the right")
    return recordings.Source(
        f"stems {rate} {channels} {[storage.file_digest(sound.path) for sound in sounds]}",
        2 * channels * rate * sounds[0].seconds,
        functools.partial(_blocks, sounds, rate, channels),
    )


def _blocks(sounds: Sequence[audio.Sound], rate: int, channels: int) -> audio.Blocks:
    if len(sounds) == 1:
        yield from (np.repeat(block[:, ::-1], channels, 1) for block in sounds[0].blocks(rate))
        return
    streams = (audio.windows(sound.blocks(rate, channels), 1 << 16) for sound in sounds)
    for blocks in zip(*streams, strict=False):
        voice, *rest = (block[: min(map(len, blocks))] for block in blocks)
        yield np.concatenate([voice, sum(rest)], 1)


def _split(tracks: Sequence[stems.Track], singers: list[str], given: bool, seed: int) -> list[str]:
    """A quarter of the singers test, and an eighth validate; or the folders' own parts."""
    parts = np.array([track.split or "train" if given else "train" for track in tracks], object)
    if "train" not in parts:
        raise JaxmerError("every song is in a test or validation folder; some must train")
    if "validation" not in parts:
        shares = {"validation": 0.25} if given else {"test": 0.25, "validation": 0.125}
        free = np.random.default_rng(seed).permutation(
            np.unique(np.array(singers)[parts == "train"])
        )
        counts = [max(1, round(share * len(free))) for share in shares.values()]
        if sum(counts) >= len(free):
            raise JaxmerError(f"too few singers to split: {len(free)}, and each part needs its own")
        for part, chosen in zip(shares, np.split(free, np.cumsum(counts)), strict=False):
            parts[np.isin(singers, chosen) & (parts == "train")] = part
    return list(map(str, parts))
