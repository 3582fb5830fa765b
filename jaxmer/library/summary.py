"""The summary that a run with `--out` prints."""

import collections
import dataclasses
from pathlib import Path

from jaxmer.inference.predictor import Record
from jaxmer.library.store import Model
from jaxmer.log import printable
from jaxmer.reports import timeline

_OUTCOMES = ("added", "changed", "moved", "retagged", "scored again", "dropped", "unchanged")
_NAMED = 3


@dataclasses.dataclass
class UpdateSummary:
    """What a run did to a catalogue, or to its shard.

    Attributes:
        model: The run's model.
        counts: How many songs were added, changed, moved, dropped and so on.
        names: The first few of each.
        scored: How many songs the model read.
        failed: How many entries could not be read.
        missing: How many songs were not found, and yet were kept.
        moods: How many of all the songs have each mood.
        unplayable: The format of each newly linked recording that browsers cannot play.
        single: The record, if the run was of one song.
        files: The files to look at.
    """

    model: Model
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    scored: int = 0
    failed: int = 0
    missing: int = 0
    moods: dict[str | None, int] = dataclasses.field(default_factory=dict)
    unplayable: dict[str, str] = dataclasses.field(default_factory=dict)
    single: Record | None = None
    files: list[Path] = dataclasses.field(default_factory=list)

    def note(self, outcome: str, song: str) -> None:
        self.counts[outcome] += 1
        if self.counts[outcome] <= _NAMED:
            self.names.setdefault(outcome, []).append(song)

    def note_link(self, recording: str) -> None:
        """Takes note of a recording that a page will be asked to play."""
        if kind := timeline.unplayable(recording):
            self.unplayable[recording] = kind

    def text(self) -> str:
        always = ("added", "changed", "dropped")
        counts = [f"{self.counts[o]:,} {o}" for o in _OUTCOMES if self.counts[o] or o in always]
        if self.failed:
            counts.append(f"{self.failed:,} failed")
        lines = [f"{_songs(sum(self.moods.values()))}: {', '.join(counts)}."]
        for outcome in _OUTCOMES[:-1]:
            if names := self.names.get(outcome):
                more = self.counts[outcome] - len(names)
                ending = f" and {more:,} more" if more else ""
                lines.append(f"  {outcome.capitalize()}: {', '.join(names)}{ending}")
        if self.missing:
            lines.append(
                f"Kept {_songs(self.missing)} whose disk or folder seems to be away. "
                "If it is gone for good, add --prune."
            )
        if self.unplayable:
            kinds = collections.Counter(self.unplayable.values()).most_common()
            lines.append(
                "Most browsers cannot play these recordings, though playlists hold them: "
                f"{', '.join(f'{count:,} {kind}' for kind, count in kinds)}. "
                f"The first is {next(iter(self.unplayable))}."
            )
        if self.moods:
            moods = (f"{mood or 'none'} {count:,}" for mood, count in self.moods.items())
            lines.append(f"Moods: {', '.join(moods)}.")
        model = timeline.model_and_terms(self.model.name, self.model.research_only)
        lines.append(f"This run scored {_songs(self.scored)} with {model}.")
        lines.append(f"Results: {', '.join(map(str, self.files))}")
        return "\n".join(map(printable, lines))


def _songs(count: int) -> str:
    return "1 song" if count == 1 else f"{count:,} songs"
