"""The corpora of audio, and the published weights of audio models.

The user fetches the audio: it is large, or its terms must be accepted.
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jaxmer.datasets.corpora.corpus import github
from jaxmer.datasets.corpora.registry import register
from jaxmer.errors import FileError
from jaxmer.music import emotions
from jaxmer.music.songs import Segment, Song
from jaxmer.readers import audio, files, labelled, tables
from jaxmer.readers.audio import stems
from jaxmer.readers.tables import labels, ratings

QUADRANTS = tuple(emotions.QUADRANTS)
_RAVDESS = {"03": "joy", "04": "sadness", "05": "anger", "06": "fear"}
_RESEARCH: dict[str, Any] = {"license": "For research only.", "research_only": True}
_COIMBRA: dict[str, Any] = {"homepage": "http://mir.dei.uc.pt/downloads.html", **_RESEARCH}


@register(
    "recordings",
    **_COIMBRA,
    citation="R. Panda, R. Malheiro and R. P. Paiva. Novel Audio Features for Music Emotion "
    "Recognition. IEEE Transactions on Affective Computing, 2018.",
    classes=QUADRANTS,
)
def panda4q(folder: Path) -> Iterator[Song | FileError]:
    """Clips of 30 s in the four quadrants of valence and arousal, with mood words."""
    listed = list(files.walk(folder))
    table = _named(listed, "metadata.csv") or folder / "panda_dataset_taffc_metadata.csv"
    columns = {name: (name,) for name in ("song", "artist", "title", "quadrant")}
    columns["moods"] = ("moodsstrsplit",)
    records = tables.read_table(table, columns, ("song", "artist", "quadrant"))
    rows = {cells["song"]: cells for _, cells in records}
    sounds: list[tuple[str, Path | None]] = [(x.stem, x) for x in listed if audio.is_audio(x)]
    for name, file in sounds or dict.fromkeys(rows).items():
        if cells := rows.get(name):
            label = QUADRANTS[int(cells["quadrant"][1]) - 1]
            span = Segment(label=label, source=str(file or table))
            song = Song(name, (span,), cells["title"], cells["artist"], audio=file)
            yield _if_recorded(dataclasses.replace(song, columns={"moods": cells.get("moods", "")}))


@register(
    "recordings",
    homepage="https://zenodo.org/records/1188976",
    license="CC BY-NC-SA 4.0.",
    research_only=True,
    citation="S. R. Livingstone and F. A. Russo. The Ryerson Audio-Visual Database of Emotional "
    "Speech and Song (RAVDESS). PLoS ONE 13(5), 2018.",
    classes=tuple(_RAVDESS.values()),
)
def ravdess_song(folder: Path) -> Iterator[Song]:
    """Sentences that actors sing with joy, sadness, anger or fear."""
    for file in filter(audio.is_audio, files.walk(folder)):
        fields = file.stem.split("-")
        if len(fields) == 7 and fields[:2] == ["03", "02"] and fields[2] in _RAVDESS:
            span = Segment(label=_RAVDESS[fields[2]], source=str(file))
            yield Song(file.stem, (span,), artist=f"singer {fields[6]}", audio=file)


@register(
    "recordings",
    homepage="https://cvml.unige.ch/databases/DEAM/",
    license="Creative Commons audio; the ratings are for non-commercial use.",
    research_only=True,
    citation="A. Aljanaki, Y.-H. Yang and M. Soleymani. Developing a Benchmark for Emotional "
    "Analysis of Music. PLoS ONE 12(3), 2017.",
    scale=(1, 9),
)
def deam(folder: Path) -> Iterator[Song | FileError]:
    """Songs with valence and arousal: from 1 to 9 as a whole, and from -1 to 1 twice a second."""
    found = list(labelled.recordings(folder, ratings.read_both(folder)))
    # A copy need not hold every song that was rated.
    yield from [song for song in found if isinstance(song, Song)] or found


@register(
    "recordings",
    **_COIMBRA,
    citation="R. Panda, R. Malheiro, B. Rocha, A. Oliveira and R. P. Paiva. Multi-Modal Music "
    "Emotion Recognition: A New Dataset, Methodology and Comparative Analysis. CMMR 2013.",
    classes=tuple(f"cluster {number}" for number in range(1, 6)),
)
def mirex_like(folder: Path) -> Iterator[Song | FileError]:
    """Clips of 30 s in the five clusters of MIREX, with 28 adjectives. Most have their lyrics."""
    listed = list(files.walk(folder))
    sounds = {file.stem: file for file in listed if audio.is_audio(file)}
    lyrics = {file.stem: file for file in listed if file.suffix.lower() == ".txt"}
    for row in _mirex_rows(folder, listed):
        name = row["id"].zfill(3)
        if (file := sounds.get(name)) or not sounds:
            span = Segment(label=labels.plain(row["label"]), source=str(file or folder))
            song = Song(name, (span,), row["title"], row["artist"], audio=file)
            adjective = {"adjective": labels.plain(row["adjective"])}
            yield _if_recorded(
                dataclasses.replace(song, lyrics=lyrics.get(name), columns=adjective)
            )


def _mirex_rows(folder: Path, listed: list[Path]) -> list[dict[str, str]]:
    """From one manifest; or as published, from three files whose line n is of clip n."""
    columns = {name: (name,) for name in ("id", "label", "adjective", "artist", "title")}
    if not (clusters := _named(listed, "clusters.txt")):
        return [row for _, row in tables.read_table(folder / "songs.csv", columns, list(columns))]
    names, adjectives = (
        files.read_text(file).strip().split("\n")
        for file in (clusters, clusters.with_name("categories.txt"))
    )
    info = clusters.with_name("dataset info.csv")
    records = tables.open_table(info, columns, ("title", "artist"), ragged=True).records
    if not len(records) == len(names) == len(adjectives):
        raise FileError(info, "not a row for each clip", f"clusters.txt has {len(names):,} lines")
    return [
        row | {"id": str(n + 1), "label": names[n].strip(), "adjective": adjectives[n].strip()}
        for n, (_, row) in enumerate(records)
    ]


@register(
    "stems",
    homepage="http://mirlab.org/dataset/public/",
    **_RESEARCH,
    citation="C.-L. Hsu and J.-S. R. Jang. On the Improvement of Singing Voice Separation for "
    "Monaural Recordings Using the MIR-1K Dataset. IEEE TASLP 18(2), 2010.",
)
def mir1k(folder: Path) -> Iterator[stems.Track | FileError]:
    """Karaoke, with the voice and the accompaniment apart."""
    return stems.read_mir1k(folder)


@register(
    "stems",
    homepage="https://zenodo.org/records/3338373",
    license="For education and research only.",
    research_only=True,
    citation="Z. Rafii, A. Liutkus, F.-R. Stöter, S. I. Mimilakis and R. Bittner. MUSDB18-HQ: An "
    "Uncompressed Version of MUSDB18. Zenodo, 2019.",
)
def musdb18(folder: Path) -> Iterator[stems.Track | FileError]:
    """Whole songs, each in four stems."""
    return stems.read_stem_folders(folder)


@register(
    "files",
    homepage="https://github.com/f90/jamendolyrics",
    license="Creative Commons, song by song.",
    citation="S. Durand, D. Stoller and S. Ewert. Contrastive Learning-Based Audio to Lyrics "
    "Alignment for Multiple Languages. ICASSP 2023.",
)
def jamendo(folder: Path) -> Iterator[Path]:
    """Whole songs, each beside a table of its timed lines."""
    return filter(audio.is_audio, files.walk(folder))


def _if_recorded(song: Song) -> Song | FileError:
    """A copy with no audio at all can still be used with features that were made elsewhere."""
    return song if song.audio else files.NoInput(song, "no audio for this label", repr(song.id))


@register(
    "files",
    homepage="https://github.com/UltraStar-Deluxe/songs",
    license="CC BY-NC 3.0 and CC BY-NC-SA 2.5.",
    citation="Songs by J. Coulton and S. Dunston, timed by the volunteers of UltraStar Deluxe.",
)
def ultrastar(folder: Path) -> Iterator[Path]:
    """Whole English songs, each beside a table of the timed lines of its karaoke chart."""
    return filter(audio.is_audio, files.walk(folder))


def _named(listed: list[Path], ending: str) -> Path | None:
    return next((file for file in listed if file.name.endswith(ending)), None)


@register(
    "files",
    **github("keunwoochoi/music-auto_tagging-keras", "a3e105d0c4c529c512cc197ad8770ff1cc52aa32"),
    license="MIT.",
    citation="K. Choi, G. Fazekas, M. Sandler and K. Cho. Transfer Learning for Music "
    "Classification and Regression Tasks. ISMIR 2017.",
)
def compact_cnn(folder: Path) -> list[Path]:
    """The weights of a five-block CNN, trained on the Million Song Dataset's tags."""
    return [folder]


@register(
    "files",
    **github("jordipons/musicnn", "516acb2a0ff5ef73f64547898e018e793152c506"),
    license="ISC.",
    citation="J. Pons and X. Serra. musicnn: Pre-trained Convolutional Neural Networks for Music "
    "Audio Tagging. ISMIR late-breaking demo, 2019.",
)
def musicnn(folder: Path) -> list[Path]:
    """The weights of a music tagger, trained on the Million Song Dataset and on MagnaTagATune."""
    return [folder]


@register(
    "files",
    built_in=Path(__file__).parents[2] / "features" / "crema",
    homepage="https://github.com/bmcfee/crema",
    license="BSD 2-Clause.",
    citation="B. McFee and J. P. Bello. Structured Training for Large-Vocabulary Chord "
    "Recognition. ISMIR 2017.",
)
def crema(folder: Path) -> list[Path]:
    """The weights of the chord recogniser, which come with jaxmer."""
    return [folder]
