"""The corpus `sound_kinds`: music, speech, noise and tones, to train a music/speech classifier.

Each maker takes a random generator, and returns a few seconds in one channel at `RATE`.
"""

import csv
import functools
import io
import shutil
import subprocess
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path

import av
import numpy as np
import scipy.signal
import soundfile
import soxr

from jaxmer.datasets.corpora.registry import read, register_derived
from jaxmer.errors import JaxmerError
from jaxmer.features import caches, degradations
from jaxmer.models.musicnn import PATCH_SAMPLES, RATE
from jaxmer.models.sound_network import KINDS
from jaxmer.music import synthesiser
from jaxmer.music.chords import ALL_CHORDS
from jaxmer.music.songs import Segment, Song
from jaxmer.progress import progress
from jaxmer.readers import audio
from jaxmer.readers.audio import decoding

MUSIC = ("panda4q", "deam", "mirex_like")
"""The corpora whose clips join it as they are."""

VOICES = {
    "Allison": "asterisk/sounds/en_US_f_Allison/[cdpqv]*.g722",
    "June": "asterisk/sounds/fr_CA_f_June/[cdpqv]*.g722",
    "Carlo": "asterisk/sounds/it_IT_m_Carlo/[cdpqv]*.g722",
    "Ivrvoice": "asterisk/sounds/ru_RU_f_IvrvoiceRU/[cdpqv]*.g722",
    "Czech woman": "games/fillets-ng/sound/*/cs/*-m-*.ogg",
    "Czech man": "games/fillets-ng/sound/*/cs/*-v-*.ogg",
    "Dutch woman": "games/fillets-ng/sound/*/nl/*-m-*.ogg",
    "Dutch man": "games/fillets-ng/sound/*/nl/*-v-*.ogg",
    **{
        f"KTuberling {language}": f"ktuberling/sounds/{language}/*"
        for language in "ca da de el en es fi fr ga gl it lt nl nn pt ro ru sl sr sv uk wa".split()  # noqa: SIM905
    },
}
"""Recordings of people who speak, below /usr/share: telephone prompts, and two games' voices."""

PACKAGES = (
    "espeak-ng asterisk-core-sounds-{en,fr,it,ru}-g722 fillets-ng-data-{cs,nl} ktuberling-data"
)
_TIME = np.arange(PATCH_SAMPLES) / RATE
_SPEECH_SAMPLES = 2 * PATCH_SAMPLES
_VERSION = 1  # Of the cached sounds.

Maker = Callable[[np.random.Generator], np.ndarray]


@register_derived(
    "mir1k",
    "recordings",
    classes=KINDS,
    citation="The music of panda4q, deam, mirex_like, mir1k and ravdess_song, and speech from "
    "eSpeak NG and from Debian's packages of Asterisk, Fish Fillets NG and KTuberling.",
)
def sound_kinds(_: Path) -> Iterator[Song]:
    """Music, speech, noise and tones. What is not a rated clip is made once, into the cache."""
    made = list(sources())  # Any package that is missing is named before the long work begins.
    for corpus in MUSIC:
        for song in read(corpus):
            line, name = Segment(label="music"), f"{corpus}/{song.id}"
            yield Song(name, (line,), song.title, song.artist, audio=song.audio)
    for source, kind, artist, count, make in progress(made, "Sounds"):
        for number in range(count):
            name = f"{source}/{artist} {number}"
            path = caches.entry(["sound_kinds", _VERSION, name]).with_suffix(".flac")
            caches.ensure(path, functools.partial(_write, make, name))
            yield Song(name, (Segment(label=kind),), artist=artist.partition(":")[0], audio=path)


def sources() -> Iterator[tuple[str, str, str, int, Maker]]:
    """Yields each maker after its source, kind, `artist[:recording]` and number of sounds."""
    for voice, files in find_voices().items():
        count = 35 if len(files) > 200 else 9
        yield "Human speech", "speech", voice, count, functools.partial(human_speech, files)
    yield "eSpeak NG", "speech", "", 70, synthetic_speech
    yield "Noise", "noise", "", 200, noise
    yield "Tones and sweeps", "tone", "", 300, tone
    yield "Synthesised music", "music", "", 250, synthetic_music
    for track in read("mir1k"):
        sing = functools.partial(_excerpt, track.voice)
        yield "mir1k, voice alone", "music", f"{track.singer}:{track.name}", 2, sing
    for song in read("ravdess_song")[::5]:
        sing = functools.partial(_excerpt, song.audio)
        yield "ravdess_song", "music", f"{song.artist}:{song.id}", 1, sing


def _write(make: Maker, name: str, path: Path) -> None:
    rng = np.random.default_rng(list(name.encode()))
    samples = as_recorded(make(rng), rng)
    soundfile.write(path, 0.9 * samples / np.abs(samples).max(), RATE)


def _excerpt(path: Path, rng: np.random.Generator) -> np.ndarray:
    return degradations.excerpt(audio.open_sound(path).mono(RATE), rng)


def find_voices() -> dict[str, list[Path]]:
    """The files of each of `VOICES`. It raises a `JaxmerError` that says what to install."""
    found = {name: sorted(Path("/usr/share").glob(files)) for name, files in VOICES.items()}
    if not all(found.values()) or not shutil.which("espeak-ng"):
        raise JaxmerError(
            "the corpus sound_kinds takes its speech from Debian's recordings. "
            f"Get them with: apt-get install --no-install-recommends {PACKAGES}"
        )
    return found


def noise(rng: np.random.Generator) -> np.ndarray:
    """Noise from brown to violet. Some is cut to a band, and some swells or has a hum."""
    hertz = np.maximum(np.fft.rfftfreq(PATCH_SAMPLES, 1 / RATE), rng.choice([1, 20, 100]))
    gains = hertz ** (rng.uniform(-2.5, 2.5) / 2)
    if rng.random() < 0.4:
        octaves = np.log2(hertz / _log_uniform(rng, 80, 6_000))
        gains = 1 / (1 + (octaves / rng.uniform(0.3, 2.5)) ** 8)
    sound = _unit(np.fft.irfft(np.fft.rfft(rng.standard_normal(PATCH_SAMPLES)) * gains))
    if rng.random() < 0.2:
        sound *= 1 + 0.8 * np.sin(2 * np.pi * (rng.uniform(0.1, 0.5) * _TIME + rng.random()))
    if rng.random() < 0.15:
        sound += np.sin(2 * np.pi * rng.choice([50, 60, 100, 120]) * _TIME)
    return sound


def tone(rng: np.random.Generator) -> np.ndarray:
    """A sine, square, sawtooth or triangle wave: steady, sweeping, wailing or beeping."""
    start, course = _log_uniform(rng, 30, 7_000), rng.random()
    if course < 0.5:
        hertz = np.full(PATCH_SAMPLES, start)
    elif course < 0.75:
        hertz = start * 2 ** (rng.choice([-1, 1]) * _log_uniform(rng, 0.05, 3) * _TIME)
    elif course < 0.92:
        hertz = np.abs(start + rng.choice([-1, 1]) * _log_uniform(rng, 20, 3_000) * _TIME)
    else:
        hertz = start * 2 ** (0.4 * np.sin(2 * np.pi * rng.uniform(0.2, 2) * _TIME))
    phase = 2 * np.pi * np.cumsum(np.minimum(hertz, 7_900)) / RATE
    sound = np.sin(phase)
    if start < 2_000 and rng.random() < 0.5:
        step, rolloff = [(1, 1), (2, 1), (2, 2)][rng.integers(3)]
        for number in range(1 + step, 50, step):
            sound += (
                np.where(number * hertz < RATE / 2, np.sin(number * phase), 0) / number**rolloff
            )
        if rng.random() < 0.3:  # As a program makes it, with aliases.
            sound = scipy.signal.sawtooth(phase) if step == 1 else scipy.signal.square(phase)
    if course < 0.08:
        sound *= _TIME * rng.uniform(0.7, 2) % 1 < 0.5
    return sound


def human_speech(files: list[Path], rng: np.random.Generator) -> np.ndarray:
    """Sentences of one voice, a little higher or lower, so that a few voices stand for many."""
    parts: list[np.ndarray] = []
    speed = rng.uniform(0.8, 1.15)
    while sum(map(len, parts)) < _SPEECH_SAMPLES:
        with av.open(files[rng.integers(len(files))], **decoding.ANY_TAGS) as file:
            mono = av.AudioResampler("flt", "mono")
            frames = [part for frame in file.decode(audio=0) for part in mono.resample(frame)]
        if not frames:  # The packages have some empty recordings.
            continue
        samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        parts.append(_unit(soxr.resample(samples, speed * frames[0].sample_rate, RATE)))
        parts.append(np.zeros(rng.integers(RATE // 2)))
    return np.concatenate(parts)[:_SPEECH_SAMPLES]


def synthetic_speech(rng: np.random.Generator) -> np.ndarray:
    """Lines of the songbook, read by one of eSpeak NG's voices."""
    table = resources.files("jaxmer.datasets").joinpath("songbook", "lines.csv")
    lines = [row["text"] for row in csv.DictReader(table.read_text("utf-8").splitlines())]
    language = rng.choice(["en", "en-us", "de", "es", "fr"])
    variant = rng.choice(["m1", "m2", "m3", "m7", "f1", "f2", "f3", "f4"])
    command = ["espeak-ng", "--stdout", "-v", f"{language}+{variant}"]
    command += ["-s", str(rng.integers(110, 200)), "-p", str(rng.integers(25, 75))]
    text = ". ".join(rng.choice(lines, 5)).encode()
    wave = subprocess.run(command, input=text, capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wave))
    return np.asarray(soxr.resample(samples, rate, RATE)[:_SPEECH_SAMPLES])


def synthetic_music(rng: np.random.Generator) -> np.ndarray:
    """Chords or a tune in plain waves, which must not be taken for a test tone."""
    manner = synthesiser.Manner(rng.uniform(0.7, 4), rng.uniform(0.8, 5), rng.choice([0, 0, 0.3]))
    chords = [ALL_CHORDS[at] for at in rng.integers(len(ALL_CHORDS), size=rng.integers(1, 5))]
    notes = [chord.root + np.array(synthesiser.INTERVALS[chord.quality]) for chord in chords]
    length, style = PATCH_SAMPLES // len(chords), rng.random()
    if style < 0.4:
        sound = np.concatenate([synthesiser.play(n, n[0], length, manner, rng) for n in notes])
        if style < 0.2:
            sound += synthesiser.sing("la lo li le lu la", chords, len(sound), manner, rng)
        return sound
    if style > 0.7:  # One note at a time.
        notes = [[note] for note in rng.choice(np.concatenate(notes), rng.integers(5, 16))]
    time = _TIME[: PATCH_SAMPLES // len(notes)]
    envelope = np.exp(-rng.choice([0, 2, 6]) * time)
    hertz, harmonics = _log_uniform(rng, 110, 440), np.arange(1, rng.choice([2, 2, 4, 7]))

    def note(semitones: int) -> np.ndarray:
        phases = 2 * np.pi * hertz * 2 ** (semitones / 12) * np.outer(time, harmonics)
        return np.asarray(np.sin(phases) @ (1 / harmonics) * envelope)

    return np.concatenate([sum(map(note, together)) for together in notes])


def as_recorded(sound: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sometimes adds a room, hiss, a low rate or a codec, so that none of them tells the class."""
    sound = _unit(sound)
    if rng.random() < 0.3:
        room = rng.standard_normal(RATE // 2) * np.exp(-rng.uniform(10, 40) * _TIME[: RATE // 2])
        room[0] = rng.uniform(10, 60)
        sound = _unit(scipy.signal.fftconvolve(sound, room)[: len(sound)])
    if rng.random() < 0.4:
        sound = sound + np.resize(noise(rng), len(sound)) * _log_uniform(rng, 0.003, 0.2)
    sound = sound.astype(np.float32)
    if rng.random() < 0.15:
        sound = degradations.at_rate(sound, 8_000)
    if rng.random() < 0.5:
        sound = degradations.through_codec(sound, rng.choice(["opus", "silk"]), 20)
    return sound


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _unit(sound: np.ndarray) -> np.ndarray:
    return np.asarray(sound / (sound.std() + 1e-9))
