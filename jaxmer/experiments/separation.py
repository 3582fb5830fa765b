"""Trains a separator of the voice, then scores it on singers that it never trained on."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.signal
from jaxtyping import Array
from ml_collections import ConfigDict

from jaxmer import storage
from jaxmer.datasets import crops, remixes, stem_data
from jaxmer.datasets.audio_store import AudioStore
from jaxmer.datasets.dataset import Dataset
from jaxmer.datasets.stem_data import FORM
from jaxmer.datasets.summary import Summary
from jaxmer.errors import JaxmerError
from jaxmer.experiments import runner
from jaxmer.experiments.learners.networks import trainer_stage
from jaxmer.features.batches import Arrays
from jaxmer.inference import separators
from jaxmer.inference.separators import Separator
from jaxmer.metrics import scores, separation
from jaxmer.models import cpu, wave_u_net
from jaxmer.progress import progress
from jaxmer.readers import audio
from jaxmer.reports import separation as separation_report
from jaxmer.reports.results import Results
from jaxmer.training import optimisers, supervised
from jaxmer.training.workdir import Stage, Workdir

STAGES = ("separator", "refined")
_LIMITS = {
    **optimisers.LIMITS,
    "data.split_seed": (0, 2**31 - 1),
    "data.rate": (4_000, 48_000),
    "data.channels": (1, 2),
    "model.frame": (0, 8_192),
    "model.levels": (1, 14),
    "model.first": (1, 2_048),
    "model.growth": (0, 512),
    **dict.fromkeys(("model.down", "model.up"), (1, 63)),
    "model.dtype": ("float32", "bfloat16"),
    "model.kernels": cpu.CHOICES,
    **dict.fromkeys(("augment.remix", "augment.reverb", "augment.tilt"), (0, 1)),
    **dict.fromkeys(("augment.quieter_db", "augment.semitones"), (0, 24)),
    "train.loss": ("squared", "absolute"),
    "train.outputs": (1, 2**20),
    "train.batch_size": (1, 4_096),
    "train.refine_rate": (0, math.inf),
    **dict.fromkeys(
        ("train.steps", "train.validate_every", "train.validation_windows", "train.patience"),
        (1, 10**9),
    ),
}
_TAPS = 1_024
_FIT_SAMPLES = 1 << 18  # From the middle of each song.


class Stems(NamedTuple):
    """The job's data, with the fixed filter's gain at each frequency."""

    songs: Dataset
    gains: np.ndarray

    @property
    def summary(self) -> Summary:
        return self.songs.summary


Run = runner.Run[Stems]


def _architecture(config: ConfigDict) -> separators.Architecture:
    return separators.Architecture(config.data.rate, config.data.channels, **config.model)


def _check(config: ConfigDict) -> None:
    if config.model.frame % 8 or not config.model.down % 2 or not config.model.up % 2:
        raise JaxmerError("model.down and model.up must be odd, and model.frame a multiple of 8")
    optimisers.check(config.train)


def _load(config: ConfigDict, _workdir: Workdir, stored: runner.Record | None) -> Stems:
    songs = stem_data.load(config.data, stored)
    gains = _fit_filter(songs.forms[FORM], songs.rows("train"))
    return Stems(songs, gains)


def _store(run: Run) -> runner.Record:
    songs = run.data.songs
    songs.forms[FORM].save(run.workdir.path / "test", songs.rows("test"), run.config.data.rate)
    return stem_data.to_json(songs) | {"filter": run.data.gains.tolist()}


def _restore(workdir: Workdir, record: runner.Record) -> Stems:
    sound = AudioStore.load(workdir.path / "test")
    return Stems(stem_data.from_json(record, sound), np.array(record["filter"]))


def _stages(run: Run) -> Iterator[Stage]:
    """The published recipe's second stage goes on from the best weights, with twice the batch."""
    options = run.config.train
    yield _stage(run, STAGES[0], options.batch_size, options.learning_rate)
    if options.refine_rate:
        yield _stage(run, STAGES[1], 2 * options.batch_size, options.refine_rate)


def _stage(run: Run, name: str, batch_size: int, learning_rate: float) -> Stage:
    config, options, songs = run.config, run.config.train, run.data.songs
    model = wave_u_net.Errors(_architecture(config).module())
    length, outputs = model.separator.window(options.outputs)
    shape = (length, (length - outputs) // 2, batch_size)
    augmentation = remixes.Augmentation(**config.augment)
    train = remixes.Remixes(
        songs.forms[FORM], songs.rows("train"), config.data.rate, *shape, augmentation
    )
    held_out = remixes.validation_windows(
        songs.forms[FORM], songs.rows("validation"), *shape, options.validation_windows
    )
    baseline = functools.cache(lambda: filter_gain(held_out, train.margin, run.data.gains))

    def start(key: Array) -> supervised.Variables:
        if name == STAGES[0]:
            return supervised.initialise(model, key, train.draw(0, 0))
        return run.workdir.best(STAGES[0]).variables

    def measure(errors: Arrays, _examples: np.ndarray) -> dict[str, float]:
        loss = float(errors[options.loss].mean())
        gain = 10 * math.log10((errors["unseparated"].sum() + 1e-12) / errors["squared"].sum())
        return {"score": -loss, "loss": loss, "gain_db": gain, "filter_gain_db": baseline()}

    every = min(options.validate_every, options.steps)
    rate = ConfigDict(options.to_dict() | {"learning_rate": learning_rate})
    return trainer_stage(
        name,
        rate,
        steps=options.steps,
        every=every,
        model=model,
        start=start,
        loss=lambda errors, _: errors[options.loss].mean(),
        measure=measure,
        train=train,
        validation=held_out,
        patience=options.patience,
        seed=config.seed,
        steps_per_call=1,
    )


def _fit_filter(stems: AudioStore, songs: np.ndarray) -> np.ndarray:
    """The baseline, a fixed Wiener filter: the voice's share of the power at each frequency."""
    power = np.zeros((_TAPS // 2 + 1, 2))
    for song in songs:
        middle = stems.padded(song, (stems.lengths[song] - _FIT_SAMPLES) // 2, _FIT_SAMPLES)
        both = middle.reshape(len(middle), 2, -1).mean(2)
        power += scipy.signal.welch(both, nperseg=_TAPS, noverlap=0, axis=0)[1]
    return np.asarray(power[:, 0] / (power.sum(1) + 1e-30))


def _filtered(mixture: np.ndarray, gains: np.ndarray) -> np.ndarray:
    taps = np.roll(np.fft.irfft(gains), _TAPS // 2)[1:, None]
    return np.asarray(scipy.signal.oaconvolve(mixture, taps, "same", axes=0))


def filter_gain(windows: crops.Windows, margin: int, gains: np.ndarray) -> float:
    """By how many dB the filter lowers the voice's squared error, in what a separator predicts."""
    before = after = 1e-12
    middle = slice(margin, windows.length - margin)
    for batch in windows:
        for stems in batch["stems"][:, :][batch["real"]]:  # The slice reads the `LazyRows`.
            voice, rest = np.hsplit(stems, 2)
            before += np.mean(rest[middle] ** 2)
            after += np.mean((_filtered(voice + rest, gains) - voice)[middle] ** 2)
    return 10 * math.log10(before / after)


def _segments(stems: AudioStore, song: int, separator: Separator) -> Iterator[np.ndarray]:
    """The true voice and accompaniment, and the voice that was found: `[3, samples, channels]`."""
    rate, length = separator.architecture.rate, stems.lengths[song]
    size = math.ceil(length / math.ceil(length / (separation.SEGMENT_SECONDS * rate)))
    blocks = functools.partial(stems.stream, song)
    found = separator.separate((np.add(*np.hsplit(block, 2)) for block in blocks()), rate)
    voices = audio.windows((voice for voice, _ in found), size)
    for truth, voice in zip(audio.windows(blocks(), size), voices, strict=True):
        yield np.stack([*np.hsplit(truth, 2), voice])


def _score(
    data: Dataset, separator: Separator, gains: np.ndarray
) -> tuple[separation.SegmentScores, dict[str, np.ndarray]]:
    """Returns each segment's SDRs, and the sounds of the first. `gains` are `_fit_filter`'s."""
    rows, example = [], dict[str, np.ndarray]()
    for song in progress(data.rows("test"), "Scoring"):
        for voice, rest, found in _segments(data.forms[FORM], song, separator):
            if min(np.abs(stem.mean(1)).max() for stem in (voice, rest)) < audio.SILENCE:
                continue  # BSS Eval is not defined for a silent source.
            mixture, track = voice + rest, data.examples[song]
            voices = _filtered(mixture, gains), found
            estimates = [(mixture, mixture), *((each, mixture - each) for each in voices)]
            sdrs = [list(map(separation.sdr, (voice, rest), pair)) for pair in estimates]
            rows.append((track.id, track.artist, len(voice) / separator.architecture.rate, sdrs))
            example = example or {"Mixture": mixture, "Separated voice": found, "True voice": voice}
    if not rows:
        raise JaxmerError("no test song has both voice and accompaniment to score")
    return separation.SegmentScores(*map(np.array, zip(*rows, strict=True))), example


def _best(run: Run, request: runner.Request) -> tuple[Separator, dict[str, Any], dict[str, float]]:
    """The weights that did best on validation, each stage's history, and each row's gain there."""
    names = run.workdir.trained(STAGES, request.stage)
    stages = {name: run.workdir.best(name, request.step) for name in names}
    best = stages[scores.ranked({name: stage.best_score for name, stage in stages.items()})[0]]
    singers = run.data.songs.column("artist")[run.data.songs.folds[0] != "test"]
    about = run.data.summary.about | {"singers_heard": sorted(set(singers.tolist()))}
    params = best.variables["params"]["separator"]
    logged = {"filter": "filter_gain_db", "model": "gain_db"}
    gains = {row: best.validation(key) for row, key in logged.items()}
    return (
        Separator(_architecture(run.config), params, about),
        {name: stage.summary() for name, stage in stages.items()},
        {"mixture": 0.0} | {row: gain for row, gain in gains.items() if gain is not None},
    )


def _evaluate(run: Run, request: runner.Request) -> Results:
    (separator, stages, validation), songs = _best(run, request), run.data.songs
    if request.other is not None:
        songs = stem_data.load(request.other, split=False).with_leaks_from(songs)
    scored, example = _score(songs, separator, run.data.gains)
    out = run.workdir.results(request.stage, request.step, request.other)
    with storage.replacing(out / "pieces.csv") as file:
        print(separation_report.segment_table(scored).csv(), file=file)
    return separation_report.results(
        songs, separator.architecture, scored, example, stages, validation
    )


def _export(run: Run, out: storage.Place, stage: str | None) -> None:
    request, file = runner.Request(stage), run.workdir.path / "metrics.json"
    separator, stages, _ = _best(run, request)
    metrics = storage.read_json(file) if file.exists() else {}
    if metrics.get("stages") != stages:  # BSS Eval is slow, so stored scores serve if they can.
        metrics = _evaluate(run, request).extra
    card = separation_report.model_card(run.data.songs, separator.architecture, metrics["results"])
    separator.save(out, card, small=run.config.int8)


JOB = runner.Job[Stems](
    title="Separating the voice",
    limits=_LIMITS,
    check=_check,
    load=_load,
    fingerprints=lambda run: run.data.songs.fingerprints,
    store=_store,
    restore=_restore,
    stages=_stages,
    evaluate=_evaluate,
    export=_export,
)
