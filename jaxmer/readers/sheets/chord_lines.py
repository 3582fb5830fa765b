"""Chords and words within one line of a sheet, whether the chords stand alone or in brackets."""

import functools
import re

from jaxmer.music import chords

# What players write beside a chord. None of it is sung.
_DIRECTION = (
    r"hold|stop|pause|rest|mute[ds]?|muting|strum(?:s|ming)?|single|once|riff|fill|fad(?:e|ing)"
    r"|slow(?:ly|er)?|fast(?:er)?|soft(?:ly|er)?|loud(?:ly|er)?|quiet(?:ly)?|spoken|resume|tacet"
    r"|let ring|ring|break|bars?|beats?|times|repeat|barre|no chords?|instrumental|rit"
)
_DIRECTION_IN_BRACKETS = re.compile(
    rf"(?<!\w)\([^\w(]*(?:(?:{_DIRECTION}|\d+|out|down|and|for|key change)\b\W*?)++\)",
    re.IGNORECASE,
)
_DIRECTION_ALONE = re.compile(rf"-?\b(?:{_DIRECTION}|out)\b", re.IGNORECASE)
_NO_CHORD = re.compile(r"n[./]?c\.?|[x%]|\d{1,2}|[\dx]{4,6}", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s\[\]|‖*~↓↑·•…>→;\\]+|\.{2,}|/{2,}|-{2,}|,(?![#b+-]?\d)")
# Bb-2, C_0003 and A(123456) name a voicing, but C-7 is a minor chord.
_VOICING = re.compile(r"(?:-[1-4]|_[\d_]+|\(\d{4,}\))$")
_REMARK = re.compile(r"(?:[-_,( ]+[A-Za-z]{2}|[\s*!/\\]).*")
# A line of chords starts with a chord, a mark, a count or a direction. Most lyrics fail at once.
_CHORD_ROW_START = re.compile(
    rf"[\W\d]*+(?:[a-h](?![a-z])|[a-h][#b]?[mdsaoijenb]|n[./]?c|x|{_DIRECTION})", re.IGNORECASE
)
_BRACKETS = re.compile(r"\[[^\[\]]*+\](?:\s*+\[[^\[\]]*+\])*+")
_BRACKET = re.compile(r"\[([^\[\]]*)\]")
_ROUND = re.compile(r"\(([A-G][^\s()]*)\)")
_SPACED_BASS = re.compile(
    r"(?<![^\s\[(])([A-H][^\s/\[\]|]{0,12})(?: {1,2}/ {0,2}|/ {1,2})([A-H][#b♭♯]?)(?![^\s\])])"
)
_MARK = "\0"
_SYLLABLE_BREAK = re.compile(
    rf"(?<=\w)(?:-+ ?{_MARK} *-*|{_MARK} ?-+| -+ {_MARK}(?=[a-z])|[-_]{{3,}}|_+)(?=\w)"
)
_STRUMS = re.compile(
    r"(?<!\S)/+|/+(?!\w)|/{2,}|[|‖*~_↓↑·•\\\[\]]|(?<!\S)[._…]+(?!\S)|(?<!\w)\((?:[^\w(]|\d)*\)"
)
_MAYBE_STRUMS = re.compile(r"[/|‖*~_↓↑·•\\\[\].…(]")  # Quick to search.
_WORDS_THAT_SPELL_CHORDS = {
    "a",
    "am",
    "as",
    "ab",
    "es",
    "em",
    "h",
    "hm",
    "dis",
    "des",
    "ami",
    "emi",
}


@functools.lru_cache(maxsize=1 << 14)
def read_symbol(token: str, *, shouted: bool = False) -> str | None:
    """The chord symbol in a token, less any marks around it, or None.

    Letter case is mended where the symbol does not read as typed. In a sheet that is `shouted`,
    all in capitals, `AM` is A minor.
    """
    token = token.strip(" \t*!~/\\|:.,'\"")
    if token.startswith("-") or re.search(r"\s-$", token):
        token = token.strip("- ")
    if token.startswith("("):
        token = token[1:].removesuffix(")")
    elif "(" not in token:
        token = token.removesuffix(")")
    token = _VOICING.sub("", token)
    mended = "/".join(part.capitalize() for part in token.split("/"))
    return next(filter(chords.cast, (mended, token) if shouted else (token, mended)), None)


@functools.lru_cache(maxsize=1 << 12)
def read_chord_row(text: str, *, shouted: bool = False) -> tuple[str, ...] | None:
    """The chords of a line that holds no lyrics, or None if it is not such a line."""
    if not _CHORD_ROW_START.match(text):
        return None
    bare = _DIRECTION_ALONE.sub(" ", _drop_asides(text, shouted))
    symbols: list[str] = []
    typed: list[str] = []
    silent = False
    for token in _SEPARATORS.split(bare):
        if not any(letter.isalnum() for letter in token):
            continue
        if _NO_CHORD.fullmatch(token.strip("()-")):
            silent |= token.strip("()-")[0] in "nN"
            continue
        found = [read_symbol(part, shouted=shouted) for part in _split_run(token)]
        if not all(found):
            return None
        symbols += filter(None, found)
        typed.append(token.strip(".!?'\"()-"))
    if not symbols:
        return () if silent else None
    # "a", "am" and "As" are words, unless a sure chord stands beside them.
    doubtful = [t for t in typed if t.lower() in _WORDS_THAT_SPELL_CHORDS]
    if (
        "[" not in text
        and len(doubtful) == len(typed)
        and not all(t in ("A", "Am", "AM", "Ab", "Em", "EM", "H", "Hm") for t in typed)
    ):
        return None
    return tuple(symbols)


def _drop_asides(text: str, shouted: bool) -> str:
    """Removes remarks such as `(play twice)` and `-walk down-`, but keeps `(G)` and `Em(add9)`."""

    def keep_chords(match: re.Match[str]) -> str:
        words = match[0][1:-1].split()
        return match[0] if all(read_symbol(word, shouted=shouted) for word in words) else " "

    # A lyric can be an aside too, so a line must start with a chord to lose one.
    if not read_symbol(text.lstrip("| \t").partition(" ")[0], shouted=shouted):
        return text
    return re.sub(r"(?<!\S)(?:\([^()]*\)|-[A-Za-z][^-]*-(?!\S))", keep_chords, text)


def _split_run(token: str) -> list[str]:
    """Splits `C-G-Am` into chords, and leaves `C-7` and `C-Hold` whole."""
    parts = re.split(r"(?<=.)[-–](?=[A-H])", token)
    return parts if all(read_symbol(part) for part in parts) else [token]


def read_inline(text: str, *, shouted: bool = False) -> tuple[str, tuple[str, ...]]:
    """Splits a line with chords in brackets into its words and its chords."""
    symbols: list[str] = []

    def take(run: re.Match[str]) -> str:
        found, mark = _read_brackets(run[0], shouted)
        symbols.extend(found)
        return mark

    if "[" not in text and "(" in text:
        text = _ROUND.sub(lambda m: f"[{m[1]}]" if chords.cast(m[1]) else m[0], text)
    return clean_lyric(_BRACKETS.sub(take, text)), tuple(symbols)


@functools.lru_cache(maxsize=1 << 12)
def _read_brackets(run: str, shouted: bool) -> tuple[tuple[str, ...], str]:
    """The chords in a run of brackets, and what stands in its place."""
    symbols: list[str] = []
    for content in _BRACKET.findall(run):
        if content.startswith("*"):  # A ChordPro annotation.
            continue
        if row := read_chord_row(f"[{content}]", shouted=shouted):
            symbols.extend(row)
        elif symbol := read_symbol(_REMARK.sub("", content.strip()), shouted=shouted):
            symbols.append(symbol)
    return tuple(symbols), f"{_MARK} " if re.search(r"\]\s", run) else _MARK


def join_bass_notes(line: str) -> str:
    """Makes one chord of `[D / F#]`.

    Outside brackets a slash may be a beat between two chords, as in `G / D`. There the note is
    taken for a bass only if it is the chord's major third, and every slash in the row is such.
    """
    if "/ " not in line and " /" not in line:
        return line

    def joined(match: re.Match[str]) -> str:
        chord, bass = chords.cast(match[1]), chords.cast(match[2])
        if not chord or not bass:
            return match[0]
        before, after = line[: match.start()].rstrip()[-1:], line[match.end() :].lstrip()[:1]
        third = (bass.root - chord.root) % 12 == 4 and chord.quality != "min"
        beats = line.count("/") > len(_SPACED_BASS.findall(line))
        alone = before + after in ("[]", "()")
        return f"{match[1]}/{match[2]}" if alone or (third and not beats) else match[0]

    return _SPACED_BASS.sub(joined, line)


def join_syllables(line: str, above: str) -> str:
    """Drops each hyphen that only makes room for a chord of the row above, as in `for-get`."""
    if "-" not in line or not read_chord_row(above.strip()):
        return line
    columns = {chord.start() for chord in re.finditer(r"\S+", above)}
    return re.sub(r"(?<=[a-zA-Z])-(?=[a-z]{2})", lambda m: "" if m.end() in columns else "-", line)


def clean_lyric(text: str) -> str:
    """Rejoins words that were split into syllables, and removes strum marks and directions."""
    if "(" in text:
        text = _DIRECTION_IN_BRACKETS.sub(" ", text)
    if "-" in text or "_" in text:
        text = _SYLLABLE_BREAK.sub("", text)
    text = text.replace(_MARK, "")
    text = " ".join((_STRUMS.sub(" ", text) if _MAYBE_STRUMS.search(text) else text).split())
    return text if any(map(str.isalpha, text)) else ""
