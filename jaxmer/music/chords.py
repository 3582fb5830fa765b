"""Chord symbols, and the caster that reduces each to one of 48 (Greer et al. 2019, section 4.1)."""

import functools
import re
from typing import NamedTuple

ROOTS = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
QUALITIES = ("maj", "min", "7", "dim")


class Chord(NamedTuple):
    """A cast chord: a root in semitones above C, and one of `QUALITIES`."""

    root: int
    quality: str

    def __str__(self) -> str:
        """Harte syntax, such as `F#:min`."""
        return f"{ROOTS[self.root]}:{self.quality}"

    @property
    def symbol(self) -> str:
        """The chord as a sheet writes it, such as `F#m`."""
        return ROOTS[self.root] + {"maj": "", "min": "m"}.get(self.quality, self.quality)

    def transpose(self, semitones: int) -> "Chord":
        return Chord((self.root + semitones) % 12, self.quality)


class TimedChord(NamedTuple):
    """A chord that sounds from `start` to `end`, in seconds."""

    start: float
    end: float
    chord: Chord


ALL_CHORDS = tuple(Chord(root, quality) for root in range(12) for quality in QUALITIES)

_NATURALS = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11, "H": 11}
_ACCIDENTALS = {"": 0, "#": 1, "is": 1, "b": -1, "es": -1, "s": -1}
_SIGNS = str.maketrans(
    {"♭": "b", "♯": "#", "♮": "", "–": "-", "−": "-", "º": "°", "△": "Δ", "∆": "Δ"}
)

# German spelling adds H, Fis, Des and As.
NOTE = r"(?:[ACDFG]is|[DG]es|[AE]s(?!us)|[A-H][#b]?)"
_SYMBOL = re.compile(
    rf"""(?P<root>{NOTE})
    (?P<triad>min|mi|m(?!aj|a\d)|-|dim|°|o(?=7)|[øØ])?
    (?P<rest>(?:
        [Mm]aj|[Mm]a(?=\d)|M|j(?=7)|[Δ^]|dom|dim|aug|(?<!H)alt|[Ss]us|[Aa]dd[A-G]?|no(?=\d)|omit
        |[#b-](?=\d)|/(?=[#b]?\d|add|maj)|1[13]|[2-79]|[+(),]
    )*+)
    (?:/(?:{NOTE}|[a-h][#b]?))?""",
    re.VERBOSE,
)
_MAJOR_SEVENTH = re.compile(r"(?:[Mm]aj?|M|j)\(?(?:7|9|11|13)|[Δ^]|7[M+](?!\d)")
# A bare 9, 11 or 13 implies the seventh; one that is added, in brackets or after a sixth does not.
_FLAT_SEVENTH = re.compile(r"7|^(?:aug|\+|sus[24]?)?(?:9|11|13|dom|alt)")
_HARTE = re.compile(r"([A-G])([#b]*)(?::(\w*)(?:\(([^)]*)\))?)?(?:/[#b]*\d+)?")
_HARTE_DEGREES = {
    **dict.fromkeys(("", "1", "5", "maj", "maj6", "aug", "sus2", "sus4"), ""),
    **dict.fromkeys(("maj7", "maj9", "maj11", "maj13"), "7"),
    **dict.fromkeys(("min", "min6", "min7", "min9", "min11", "min13", "minmaj7"), "b3"),
    **dict.fromkeys(("7", "9", "11", "13"), "b7"),
    **dict.fromkeys(("dim", "dim7", "hdim7"), "b3 b5"),
}


def pitch_class(note: str) -> int:
    """Semitones above C of a note that matches `NOTE`."""
    return (_NATURALS[note[0]] + _ACCIDENTALS[note[1:]]) % 12


def plain_signs(symbol: str) -> str:
    """Replaces typographic accidentals and dashes by their ASCII forms."""
    return symbol.translate(_SIGNS)


@functools.lru_cache(maxsize=1 << 14)
def cast(symbol: str) -> Chord | None:
    """Casts a chord in sheet or Harte syntax. Returns None for what is not a chord.

    A minor third with a flat fifth is diminished, and any other minor third is minor. Otherwise a
    flat seventh is dominant, and the rest is major. The bass is dropped.
    """
    symbol = plain_signs(symbol)
    if ":" in symbol:
        return _cast_harte(symbol)
    match = _SYMBOL.fullmatch(symbol)
    if not match:
        return None
    triad, rest = match["triad"] or "", match["rest"]
    diminished = triad in ("dim", "°", "o", "ø", "Ø") or "dim" in rest
    quality = _quality(
        minor_third=diminished or bool(triad),
        flat_fifth=diminished or "b5" in rest or "-5" in rest,
        flat_seventh=bool(_FLAT_SEVENTH.search(rest)) and not _MAJOR_SEVENTH.search(rest),
    )
    return Chord(pitch_class(match["root"]), quality)


def _cast_harte(label: str) -> Chord | None:
    match = _HARTE.fullmatch(label)
    if not match or match[3] not in _HARTE_DEGREES or not (match[3] or match[4]):
        return None
    letter, accidentals, shorthand, extra = match.groups("")
    degrees = {*_HARTE_DEGREES[shorthand].split(), *extra.split(",")}
    root = _NATURALS[letter] + accidentals.count("#") - accidentals.count("b")
    quality = _quality(
        minor_third="b3" in degrees, flat_fifth="b5" in degrees, flat_seventh="b7" in degrees
    )
    return Chord(root % 12, quality)


def _quality(*, minor_third: bool, flat_fifth: bool, flat_seventh: bool) -> str:
    if minor_third:
        return "dim" if flat_fifth else "min"
    return "7" if flat_seventh else "maj"


def is_plain(symbol: str) -> bool:
    """Whether a symbol already names one of the 48, so that the caster does not change it."""
    return bool(re.fullmatch(rf"{NOTE}:?(?:maj|m|min|7|dim)?", plain_signs(symbol)))


def cast_all(symbols: tuple[str, ...], *, german: bool = False) -> tuple[Chord, ...]:
    """Casts the chords among `symbols`. In German spelling, a plain B is B flat."""
    if german:
        symbols = tuple(re.sub(r"^B(?![b♭#♯])", "Bb", symbol) for symbol in symbols)
    return tuple(chord for symbol in symbols if (chord := cast(symbol)))


def is_german(symbols: set[str]) -> bool:
    """Whether a song's chords are in German spelling: they use H, and never spell out B flat."""
    roots = {plain_signs(symbol)[:2] for symbol in symbols}
    return "Bb" not in roots and any(root[0] == "H" for root in roots)
