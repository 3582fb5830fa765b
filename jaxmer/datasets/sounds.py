"""The recordings of a dataset, decoded in each form that a run compares."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmer.datasets import audio_duplicates, audio_store, grouping
from jaxmer.datasets.audio_store import AudioStore, Signal
from jaxmer.errors import FileError
from jaxmer.features import caches
from jaxmer.readers import audio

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
        self._signals: dict[str, list[Signal | None]] = {
            form: [None] * len(paths) for form in ["", *forms]
        }
        for number, path in enumerate(paths):
            try:
                if path:
                    sound = audio_store.open_limited(path)
                    given, self.artists[number] = Signal.of(sound), sound.artist
                    made = {"": given} | {form: make(given) for form, make in forms.items()}
                    for form in made:
                        self._signals[form][number] = made[form]
            except FileError as error:
                self.errors.append(error)
        decoded = {
            form: audio_store.decode(signals, rate, f"Decoding ({form or 'as given'})")
            for form, signals in self._signals.items()
            if any(signals)
        }
        self._stores = {form: each.store for form, each in decoded.items()}
        for number, signal in enumerate(self._signals[""]):
            lengths = {form: store.lengths[number] for form, store in self._stores.items()}
            # A form may be silent, as the voice of an instrumental is.
            faults = (decoded[f].faults[number] for f in lengths if not (f and lengths[f]))
            if signal and (fault := next(filter(None, faults), None)):
                self.errors.append(FileError(signal.path, fault))
            elif signal:
                self.seconds[number] = min(lengths.values()) / rate

    @property
    def forms(self) -> list[str]:
        return list(filter(None, self._stores))

    def key(self, number: int, form: str = "") -> str:
        """Stands for a recording's content, by default as it was given."""
        signal = self._signals[form][number]
        return signal.key if signal and self.seconds[number] else ""

    def excerpts(self, spans: Sequence[tuple[int, float, float]], form: str = "") -> AudioStore:
        """Clips, each given by its recording's number, its start and its end in seconds."""
        store, bounds = self._stores[form], np.zeros((len(spans), 3), int)
        for row, (number, *times) in zip(bounds, spans, strict=True):
            if self.seconds[number]:
                row[:] = number, *(min(round(t * self.rate), store.lengths[number]) for t in times)
        return store.excerpts(bounds)

    def is_silent(self, number: int, start: float, end: float) -> bool:
        blocks = self.excerpts([(number, start, end)]).stream(0)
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


def originals(sound: AudioStore, rate: int, keys: Sequence[str]) -> np.ndarray:
    """For each clip, the number of the first that has its key or sounds the same."""
    firsts: dict[str, int] = {}
    links = [(number, firsts.setdefault(key, number)) for number, key in enumerate(keys)]
    key = ["duplicates", audio_duplicates.VERSION, rate, list(keys)]
    found = caches.cached(key, lambda: audio_duplicates.find(sound, rate, list(firsts.values())))
    return grouping.leaders(len(keys), [*links, *found])
