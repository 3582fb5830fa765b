"""The recordings of a dataset, decoded in each form that a run compares."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmer import storage
from jaxmer.datasets import audio_duplicates, grouping, recordings, stretches
from jaxmer.errors import FileError
from jaxmer.features import caches
from jaxmer.readers import audio


@dataclasses.dataclass(frozen=True)
class Signal:
    """A recording in some form. `blocks` gives it at any rate, and `key` stands for its content."""

    path: Path
    key: str
    blocks: Callable[[int], audio.Blocks]

    @classmethod
    def of(cls, sound: audio.Sound) -> "Signal":
        blocks = functools.partial(sound.blocks, channels=1)
        return cls(sound.path, storage.file_digest(sound.path), blocks)

    def source(self, rate: int) -> recordings.Source:
        blocks = functools.partial(self.blocks, rate)
        return recordings.Source(f"{rate} {self.key}", blocks)


Form = Callable[[Signal], Signal]
"""Makes one of the forms that a run compares, such as the separated voice, from a recording."""


class Sounds:
    """Numbered recordings, each in one channel at `rate`.

    Attributes:
        seconds: The length of each. It is 0 where there is no path, or the file is of no use.
        artists: From each file's tags.
        errors: Why files are of no use.
    """

    def __init__(self, paths: Sequence[Path | None], forms: Mapping[str, Form], rate: int) -> None:
        self.rate, self.errors = rate, list[FileError]()
        self.seconds, self.artists = np.zeros(len(paths)), [""] * len(paths)
        self._signals: dict[int, dict[str, Signal]] = {}
        for number, path in enumerate(paths):
            try:
                if path:
                    sound = recordings.open_limited(path)
                    given, self.artists[number] = Signal.of(sound), sound.artist
                    self._signals[number] = {"": given} | {n: f(given) for n, f in forms.items()}
            except FileError as error:
                self.errors.append(error)
        self._places = {number: place for place, number in enumerate(self._signals)}
        self._decoded = {
            name: recordings.Recordings(
                [signals[name].source(rate) for signals in self._signals.values()],
                f"Decoding ({name or 'as given'})",
            )
            for name in (["", *forms] if self._signals else [])
        }
        for number, place in self._places.items():
            # A form may be silent, as the voice of an instrumental is.
            faults = (
                d.fault(place) for n, d in self._decoded.items() if not (n and d.lengths[place])
            )
            if fault := next(filter(None, faults), None):
                self.errors.append(FileError(self._signals[number][""].path, fault))
            else:
                self.seconds[number] = min(d.lengths[place] for d in self._decoded.values()) / rate

    @property
    def forms(self) -> list[str]:
        return list(filter(None, self._decoded))

    def key(self, number: int, form: str = "") -> str:
        """Stands for a recording's content, by default as it was given."""
        return self._signals[number][form].key if self.seconds[number] else ""

    def excerpts(
        self, spans: Sequence[tuple[int, float, float]], form: str = ""
    ) -> stretches.Audio:
        """Stretches, each given by its recording's number, its start and its end in seconds."""
        decoded, bounds = self._decoded[form], np.zeros((len(spans), 3), int)
        for row, (number, start, end) in zip(bounds, spans, strict=True):
            if self.seconds[number]:
                place = self._places[number]
                times = (
                    min(round(time * self.rate), decoded.lengths[place]) for time in (start, end)
                )
                row[:] = place, *times
        return stretches.Excerpts(decoded, bounds)

    def is_silent(self, number: int, start: float, end: float) -> bool:
        blocks = stretches.stream(self.excerpts([(number, start, end)]), 0)
        return all(np.abs(block).max() < audio.SILENCE for block in blocks)

    def originals(self) -> np.ndarray:
        """For each recording, the number of the first that is the same recording."""
        numbers = np.flatnonzero(self.seconds).tolist()
        found = np.arange(len(self.seconds))
        if numbers:
            whole = self.excerpts([(number, 0, self.seconds[number]) for number in numbers])
            firsts = originals(whole, self.rate, list(map(self.key, numbers)))
            found[numbers] = np.array(numbers)[firsts]
        return found


def originals(sound: stretches.Audio, rate: int, keys: Sequence[str]) -> np.ndarray:
    """For each stretch, the number of the first that has its key or sounds the same."""
    firsts: dict[str, int] = {}
    links = [(number, firsts.setdefault(key, number)) for number, key in enumerate(keys)]
    key = ["duplicates", audio_duplicates.VERSION, rate, list(keys)]
    found = caches.cached(key, lambda: audio_duplicates.find(sound, rate, list(firsts.values())))
    return grouping.leaders(len(keys), [*links, *found])
