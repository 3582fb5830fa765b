"""The data of the separation job: songs as voice and accompaniment, split by singer."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import audio_store, corpora, dataset, grouping, sounds, splits, starter
from jaxmer.datasets.audio_store import AudioStore, Signal
from jaxmer.datasets.dataset import Dataset, Example
from jaxmer.datasets.grouping import name_key
from jaxmer.datasets.summary import Summary
from jaxmer.errors import FileError, JaxmerError
from jaxmer.metrics.predictions import Target
from jaxmer.migrations import workdirs as migrations
from jaxmer.readers import audio, files
from jaxmer.readers.audio import stems

_STARTER_SONGS = 12  # BSS Eval is slow, and a demonstration should not be.
_NO_LABELS = Target("regression"), np.zeros(0)
FORM = "stems"  # For each song, the voice's channels and then the accompaniment's.
LEVEL = 0.05  # The RMS of each stem of an equalised song.


def to_json(data: Dataset) -> dict[str, Any]:
    """What data.json keeps of a dataset of stems."""
    rows = zip(data.examples, data.folds[0].tolist(), strict=True)
    tracks = [{"name": each.id, "singer": each.artist, "split": part} for each, part in rows]
    return {"summary": data.summary.to_json(), "grouping": data.grouping, "tracks": tracks}


def from_json(record: Mapping[str, Any], sound: AudioStore) -> Dataset:
    """Reads `to_json`."""
    rows, version = record["tracks"], migrations.upgrade(record)["grouping"]
    examples = [Example(row["name"], row["name"], row["singer"], row["singer"]) for row in rows]
    folds = np.array([[row["split"] for row in rows]])
    summary = Summary.from_json(record["summary"])
    return Dataset(examples, *_NO_LABELS, folds, summary, forms={FORM: sound}, grouping=version)


def load(
    data: ConfigDict, stored: Mapping[str, Any] | None = None, *, split: bool = True
) -> Dataset:
    """Reads what `config.data` names, or else the starter songbook. A song is one example.

    Args:
        data: The config's section.
        stored: The `data.json` of a run that goes on, which keeps its split.
        split: Without it, all is for testing.
    """
    tracks, sources, errors, root = _find(data)
    decoded = audio_store.decode(sources, data.rate)
    usable, seen = [], set()
    for number, track in enumerate(tracks):
        fault = decoded.faults[number] or (
            "duplicate song" if sources[number].key in seen else None
        )
        if not fault and decoded.powers[number].reshape(2, -1).mean(1).min() < 1e-12:
            fault = "silent stem"
        if fault:
            errors.append(FileError(track.voice.parent if track.rest else track.voice, fault))
        else:
            usable.append(number)
            seen.add(sources[number].key)
    if not usable:
        raise files.nothing_read(root, errors)
    skipped = files.report_skipped(errors)
    tracks, keys = [tracks[n] for n in usable], [sources[n].key for n in usable]
    lengths = decoded.store.lengths[usable]
    sound = recorded = decoded.store.excerpts(np.stack([usable, 0 * lengths, lengths], 1))
    if data.equalise:  # Each song's voice and accompaniment become equally loud: 0 dB.
        powers = np.reshape([decoded.powers[n] for n in usable], (len(usable), 2, -1))
        sound = recorded.scaled((LEVEL / np.sqrt(powers.mean(2))).repeat(powers.shape[2], 1))

    if stored and migrations.keeps_its_groups(stored, len(tracks)):
        return _identified(from_json(stored, sound), keys)
    # The first channel is the voice. One accompaniment may well serve several singers.
    originals = sounds.originals(recorded, data.rate, keys).tolist()
    groups = grouping.group_songs(
        [
            grouping.Identity(track.name, track.singer, copy=original)
            for track, original in zip(tracks, originals, strict=True)
        ]
    )
    given = split and any(track.split == "test" for track in tracks)
    parts = ["test"] * len(tracks)
    if split:
        parts = splits.without_copies(_split(tracks, groups, given, data.split_seed), originals)
    skipped["copy of a recording that is held out"] += parts.count("")
    examples = [
        Example(each.name, each.name, group, name_key(each.singer), path=str(each.voice), end=end)
        for each, group, end in zip(tracks, groups, lengths / data.rate, strict=True)
    ]
    folds = np.array([parts])
    counted: dict[str, Any] = dataset.measure(examples, *_NO_LABELS, folds) | {"target": ""}
    summary = Summary(
        **counted,
        **corpora.provenance(data, [data.corpus]),
        split="given" if given else "by singer",
        skipped=dict((+skipped).most_common()),
        notes=grouping.copies_note([track.name for track in tracks], originals),
    )
    return _identified(Dataset(examples, *_NO_LABELS, folds, summary, forms={FORM: sound}), keys)


def _identified(data: Dataset, keys: Sequence[str]) -> Dataset:
    digest = storage.digest([keys, data.folds[0].tolist()])
    return dataclasses.replace(data, fingerprints={"stems": f"{len(keys)}, {digest}"})


def _find(
    data: ConfigDict,
) -> tuple[list[stems.Track], list[Signal], list[FileError], Path]:
    """The songs whose files open, with their sound; the errors; and the folder."""
    if data.corpus:
        corpus = corpora.get(data.corpus, "stems")
        found = corpus.read(root := corpora.locate(corpus, data.path))
    elif data.path:
        found = stems.read_stem_folders(root := corpora.existing(data.path))
    else:
        root = starter.rendered()
        found = itertools.islice(stems.read_stem_folders(root), _STARTER_SONGS)
    listed, errors = files.separate(found)
    tracks, sources = [], []
    for track in listed:
        try:
            sources.append(_source(track, data.rate, data.channels))
            tracks.append(track)
        except FileError as error:
            errors.append(error)
    if not tracks:
        raise files.nothing_read(root, errors, "no folder with vocals and other stems")
    return tracks, sources, errors, root


def _source(track: stems.Track, rate: int, channels: int) -> Signal:
    paths: Iterable[Path] = (track.voice, *track.rest)
    opened = [audio_store.open_limited(path) for path in paths]
    if not track.rest and opened[0].channels != 2:
        raise FileError(track.voice, "not stereo", "MIR-1K has the voice on the right")
    return Signal(
        track.voice,
        f"stems {rate} {channels} {[storage.file_digest(sound.path) for sound in opened]}",
        functools.partial(_blocks, opened, channels),
    )


def _blocks(opened: Sequence[audio.Sound], channels: int, rate: int) -> audio.Blocks:
    if len(opened) == 1:
        yield from (np.repeat(block[:, ::-1], channels, 1) for block in opened[0].blocks(rate))
        return
    streams = (audio.windows(sound.blocks(rate, channels), 1 << 16) for sound in opened)
    for blocks in zip(*streams, strict=False):
        voice, *rest = (block[: min(map(len, blocks))] for block in blocks)
        yield np.concatenate([voice, sum(rest)], 1)


def _split(tracks: Sequence[stems.Track], groups: list[str], given: bool, seed: int) -> list[str]:
    """A quarter of the singers test, and an eighth validate; or the folders' own parts."""
    singers = np.char.replace(groups, " #", "\t")  # These sort by name.
    parts = np.array([track.split or "train" if given else "train" for track in tracks], object)
    if "train" not in parts:
        raise JaxmerError("every song is in a test or validation folder; some must train")
    if "validation" not in parts:
        shares = {"validation": 0.25} if given else {"test": 0.25, "validation": 0.125}
        parts[parts == "train"] = splits.split_groups(singers[parts == "train"], shares, seed)
    return list(map(str, parts))
