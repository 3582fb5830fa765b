"""Upgrades a workdir's data.json, checkpoints and metrics.

Releases up to 0.2.0 grouped songs by other rules, and read some files differently. Their runs keep
the examples that they stored, for as long as the data is still the same.

In format 1, a checkpoint held Adam's moments, and no other optimiser's state. A config that lacks
a newer setting needs nothing from here, since `settings.complete` gives it the default.
"""

import collections
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxmer import storage
from jaxmer.log import logger
from jaxmer.music.songs import Song

Record = Mapping[str, Any]
Words = Callable[[str], Sequence[str]]

GROUPING = 2
"""The version of the rules that group songs."""

_RATE = 12_000  # Of the samples that 0.2.0's fingerprint of clips counted.


def upgrade(record: Record) -> dict[str, Any]:
    """Returns the data.json of any release's job, in the current format."""
    if "segments" in record:
        rows = [row | {"parts": [row["split"]]} for row in record["segments"]]
        for row in rows if record["summary"]["split"] != "by song" else ():
            name = row["group"].rpartition(" #")[0]  # That of its first artist, or else song.
            row["artist"] = "" if name == row["song"] else name
    elif "clips" in record:
        rows = [row | {"target": row["label"]} for row in record["clips"]]
    else:  # The separation job's are tracks.
        rows = record.get("tracks") or record["examples"]
    return {"grouping": 1, "frame_seconds": 0.0, **record, "examples": rows}


def upgrade_summary(summary: Record) -> dict[str, Any]:
    """Returns the summary of any job, with the fields that earlier releases lacked."""
    if "corpus" in summary:  # The joint job's.
        own = {"songs": summary["groups"], "skipped": summary["corpus"]["skipped"], "grouping": 1}
        summary = {**own, "split_sizes": {}, **summary}
    kind = "regression" if summary.get("regression") else "classes"
    absent = {
        "songs": summary["examples"],
        "target": kind if "labels" in summary else "",
        "research_only": _for_research(summary["sources"]),
    }
    sizes = {part: _size(size) for part, size in summary["split_sizes"].items()}
    return {**absent, **summary, "split_sizes": sizes}


def _for_research(sources: Iterable[Mapping[str, str]]) -> bool:
    """Of a stored summary that does not say: whether its sources' terms allow no other use."""
    return any(re.search("research|-NC", source["license"]) for source in sources)


def _size(stored: int | Record) -> dict[str, Any]:
    if isinstance(stored, int):
        return {"examples": stored}
    examples = stored.get("examples", stored.get("segments", stored["songs"]))
    return {"songs": stored["songs"], "examples": examples, "seconds": stored.get("seconds", 0.0)}


def split_by_older_rules(record: Record | None) -> bool:
    """Whether a data.json holds a split that today's grouping might not give."""
    return record is not None and record.get("grouping", 1) < GROUPING


def keeps_its_groups(record: Record | None, count: int) -> bool:
    """Whether older rules grouped a joint or separation run, which still has `count` examples."""
    if record is None or len(upgrade(record)["examples"]) != count:
        return False
    return split_by_older_rules(record if "tracks" in record else record["summary"])


def merged_corpora(record: Record | None) -> bool:
    """Whether a run read its corpora as one, with one head, as releases up to 0.3.0 did."""
    return record is not None and not upgrade(record)["examples"][0].get("corpus")


def keeps_its_examples(
    record: Record,
    songs: Mapping[str, Song],
    recordings: Mapping[str, str] | None,
    words: Words,
    read_label: Callable[[str], str],
) -> bool:
    """Whether a run that older rules split was trained on these songs and labels.

    Args:
        record: Its data.json.
        songs: Those that are found today, by name, with their labelled lines.
        recordings: The digest of each one's recording, by name; or None for a run on text.
        words: Cuts a text into words.
        read_label: Gives nothing for a cell that is no label, such as "NaN".
    """
    examples, summary = upgrade(record)["examples"], record["summary"]
    texts, before, now = (collections.defaultdict[str, Any](kind) for kind in (list, set, set))
    rated = isinstance(examples[0]["target"], list)
    for example in examples:
        if rated or read_label(example["target"]):
            before[example["song"]].add(tuple(example["target"]) if rated else example["target"])
            texts[example["song"]] += words(example.get("text", ""))
    alike = 0
    for name, song in songs.items():
        name = name if name in before else song.id
        now[name] |= {line.values if rated else line.label for line in song.lines}
        stored = set(texts.get(name, ()))
        alike += 2 * len(stored & {w for x in song.lines for w in words(x.text)}) > len(stored)
    if recordings is None:  # Some words may differ, and a few songs may have come or gone.
        expected = len(before) + summary["skipped"].get("duplicate song", 0)
        same = all(before[name] == now[name] for name in before.keys() & now.keys())
        same = same and alike >= 0.9 * len(before) and len(now) <= 1.1 * expected
    else:
        same = all(labels <= now.get(name, set()) for name, labels in before.items())
        same = same and summary["examples_fingerprint"] in _digests(examples, recordings, texts)
    if same:
        logger.warning("This run is of an older release, and goes on with the data that it stored.")
    return same


def _digests(
    clips: Sequence[Record], recordings: Mapping[str, str], texts: Mapping[str, Sequence[str]]
) -> tuple[str, str]:
    """The fingerprints that 0.2.0's audio and fusion jobs would give clips of these recordings."""
    of_audio, of_fusion = [], []
    for clip in clips:
        key, start, end = recordings.get(clip["song"]), clip["start"] or 0.0, clip["end"] or 0.0
        of_audio.append([key, round(start * _RATE), round(end * _RATE), clip["target"]])
        of_fusion.append([key or " ".join(texts[clip["song"]]), start, end, clip["target"]])
    return storage.digest(of_audio), storage.digest(of_fusion)


def live_state(live: dict[str, Any], init: Callable[[Any], Any], step: int) -> dict[str, Any]:
    """Returns a checkpoint's variables with the optimiser's state as numbered arrays.

    Args:
        live: What the checkpoint has under `live`. Format 1 has `mu` and `nu` there.
        init: The optimiser's `init`.
        step: The checkpoint's step.
    """
    if "mu" not in live:
        return live
    import jax  # Slow to import, and reading data.json does not need it.

    def stored(path: jax.tree_util.KeyPath, leaf: Any) -> np.ndarray:
        names = [getattr(key, "name", None) for key in path]
        for moment in {"mu", "nu"}.intersection(names):
            keys = path[names.index(moment) + 1 :]
            return functools.reduce(lambda tree, key: tree[key.key], keys, live[moment])
        return np.array(step, leaf.dtype)  # The rest are counts of steps.

    leaves = jax.tree.leaves(jax.tree.map_with_path(stored, jax.eval_shape(init, live["mu"])))
    numbered = {f"{number:05}": leaf for number, leaf in enumerate(leaves)}
    return {"variables": live["variables"], "optimiser": numbered}


def has_file_checksums(record: Record) -> bool:
    """Of a checkpoint's record. The earliest have a checksum of the arrays alone."""
    return record.keys() != {"history", "sha256"}


def metrics(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns metrics.json with `titles` and `validation`.

    Before format 2, only the lyrics job's trained models had a validation score.
    """
    stages = stored["stages"] if stored["experiment"] == "lyrics" else {}
    validation = {name: stage.get("best_score") for name, stage in stages.items()}
    return {"titles": {}, "validation": validation, **stored}
