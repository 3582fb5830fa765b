"""Tells sung words from the rest of a lyric: markup, headings, credits and a site's furniture.

The rules here know text by its form, and the classifier in `notices` knows it by its wording. A
lost line does more harm than a stray one, so each rule matches a whole line in a form that nobody
sings. A form that might be sung, such as `Music: Ann Lee`, counts only at the start or the end.
"""

import collections
import html
import itertools
import re
from collections.abc import Sequence

from jaxmer.readers.lyrics import notices

_MAX_NOTE = 400  # Characters. A longer line is a lyric whose line breaks were lost.


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.IGNORECASE)


_ENTITY = re.compile(r"&(?:amp;)?(#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z]\w{1,9});")
_BREAK = _any(
    r"</?\s*br\b[^<>]{0,40}>[ \t]*\n?", r"</?(?:p|div|pre|li|h[\dr]|title)\b[^<>]{0,200}>"
)
_HIDDEN = _any(
    r"<!--[^<>]{0,500}-->|<(?:!doctype|meta|link)\s[^<>]{0,500}>",
    r"<(r[tp]|script|style)\b[^<>]{0,200}>[^<]{0,20000}</\1>",  # The first is ruby, a reading aid.
)
_BACKING = re.compile(r"\[bg:[^\[\]\n]*\]", re.IGNORECASE)
_TAG = _any(
    r"</?(?:[abius]|em|strong|span|font|center|ruby|html|head|body)(?:\s+[\w-]+\s*=[^<>]{0,300})?\s*/?>",
    r"</?(?:[cv]|lang)(?:[. ][^<>]{0,200})?>",  # WebVTT's classes and voices.
)

# Genius glues its furniture to the words: "3 ContributorsHarbour Lyrics[Verse 1]", "home7Embed".
_PAGE_TOP = re.compile(
    r"\A\s*(?:(?:\d+ Contributors?|Translations(?=[^\sa-z]))(?s:.{0,600}?) Lyrics"
    r"(?:(?s:.{0,1500}?)…\s*Read More\s)?"
    r"|[^\n]{1,120} Lyrics(?=[ \t]*[\[\n]))"
)
_PAGE_MIDDLE = re.compile(
    r"^You might also like\n(?:[^\n\[]+\n){6}(?=\[)"  # With three titles and their artists.
    r"|You might also like(?![ ,][ a-z]*\w)"
    r"|See [^\n]{1,80} Live\s?Get tickets as low as \$\d+",
    re.MULTILINE,
)
_PAGE_END = re.compile(r"(?:\d[\d.]{0,5}K?\n?|(?<! ))Embed(?:\s*Share ?URL\s*Copy.*)?\Z", re.DOTALL)

_PART = r"(?:(?:pre|post)[- ]?)?(?:chorus|verse)|refrain|bridge|hook|intro|outro|interlude"
_PART += r"|instrumental|estribillo|refrão|ritornello|couplet|strophe|припев|куплет|副歌|间奏|間奏"
_ORDINAL = r"first|second|third|last|final|\d(?:st|nd|rd|th)"
_COUNT = r"(?:[\s:#,&-]*+(?:[x×]\s?\d+|\d+\s?[x×]?|one|two|three|four|five|times|twice|repeats?))*+"
_SECTION = rf"(?:repeat )?(?:(?:{_ORDINAL}) )?(?:{_PART}){_COUNT}"
_DIRECTION = (
    r"(?:(?:guitar|piano|sax|saxophone|drum|bass|organ|harmonica|instrumental) ?)?"
    r"(?:solo|break|interlude)|music|applause|laughter|cheering|spoken|coda|fade[- ]?out|the end"
    rf"|repeat{_COUNT}(?: (?:and|to|till|until) (?:fade|end)(?: out)?)?|[x×]\s?\d+|\d+\s?[x×]"
)
_HEADING = _any(
    r"\[+[^\[\]]*\]+:?(?:\s*\(?[x×]?\d+[x×]?\)?)?",
    r"<[^<>]*>|\{(?:[\w-]+\s*:[^{}]*|[se]o[cvbt]|(?:start|end)_of_\w+)\}",  # As in ChordPro.
    rf"[\W_]*(?:{_SECTION})[\W_]*",
    rf"[(（*~=-]\W*(?!break\W*$)(?:{_DIRECTION})\W*",
    rf"[(（](?:{_SECTION})\s*[:-][^()]*[)）]",
    # A heading may name its singers.
    rf"\W*(?:{_SECTION})\s*:(?-i:(?:[\s,&()]+(?:[A-Z\d][^\s,&()]*|and)){{1,4}})\W*",
    r"(?:guitar|piano|sax|instrumental) (?:solo|break)|repeat (?:\d+ times|(?:and|to) fade)",
)
# Invisible marks, and the escapes of a database.
_INVISIBLE = re.compile(r"[\u200b\u200e\u200f]|(?<!\\)\\+(?=['\"])")
_MARKS = _any(
    r"[♪♫♬♩🎵🎶]",
    rf"\[\s*(?:(?:{_SECTION})(?::[^\[\]]*)?|(?:{_DIRECTION}):?|_+)\s*\]",
    rf"\((?:{_SECTION})\)",
    rf"^\s*(?:>>|-(?= )|(?:{_SECTION})\s*:)",  # A change of speaker, or a heading.
)

_VOICES = r"(?-i:[MFD])|(?:[vp]|voice ?|singer ?)\d{1,4}|(?:fe)?male|both|duet|choir|合唱|[男女合]"
_VOICE = re.compile(
    rf"^(?:(?:{_VOICES}) ?[:：]|[\[(（【](?:{_VOICES}):?[\])）】][:：]?) ?", re.IGNORECASE
)
_SINGER = re.compile(
    r"(\[)?([^\W\d][\w.'&-]{0,20}(?: [\w.'&-]{1,20}){0,2})(?<![说說问問])(?(1):?\]|[:：]) ?(?=\S)"
)
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_VERSE_NUMBER = re.compile(
    r"[(\[（]?(\d{1,2}|[IVX]{1,4}(?=[.)\]]))(?:(\.\)|\.-|[.)\]:、．）]| [-–](?= )) ?| |$)(?![\d.,])"
)

_WRITING = (
    r"lyrics?|lyricists?|lrc|written|composed|composers?|(?:song ?)?writer\(?s?\)?|arranged"
    r"|arrangers?|arrangement|produced|producers?|mixed|mastered|published|publishers?|sync(?:ed)?"
    r"|synchroni[sz]ed|subtitles?|subtitled|subs|caption(?:s|ed|ing)|transcribed|transcription"
    r"|translat(?:ed|ion|or)|submitted|corrected|edit(?:ed)?|timed|uploaded|performed"
    r"|letra|compositor(?:es)?|composição|paroles|testo|songtext"
)
_PLAYING = (
    r"words|music|text|musik|musique|m[uú]sica|title|song|track|artist|singer|vocals?|album|year"
    r"|genre|source|author|label|guitars?|bass|drums|piano|keyboards?|strings|mix(?:ing)?|made"
    r"|mastering|record(?:ed|ing)|engineer(?:ed)?|created|sung|isrc|op|sp|by|слова|музыка|автор"
)
_ROLE = r"(?:(?:{roles}|original|executive|backing|provided|powered)(?:\s*[,&/]\s*| and | ))*"
_ROLE += r"(?:{roles})"
# "Written by the wind" is sung, and so is a line that goes on after the name.
_NAME = (
    r"(?!(?-i:(?<=B[yY] )(?i:the|a|an|my|your|our|his|her)\b)|(?:me|you|us|God|love)\b)"
    r"(?-i:(?>(?:[^\sa-z]\S*|and|for|at|de|van|von|of|\S*[\d_@]\S*)(?:\s+|$))+)"
)
_CJK_ROLE = (
    r"作[词詞曲]|[编編]曲|[词詞]曲|[制製]作|混音|母[带帶]|[录錄]音|[监監]制|出品|[发發]行"
    r"|和[声聲]|吉他|[贝貝]斯|演唱|原唱|歌手|[专專][辑輯]|翻[译譯]|歌[词詞名曲]|작사|작곡|편곡"
)
_CREDIT = _any(
    rf"\W*{_ROLE.format(roles=f'{_WRITING}|words|music')}(?<!words)(?<!music)"
    rf"(?:(?: by)?\s*[:：].*| by {_NAME})",
    rf"\W*(?:words (?:and|&) music|music (?:and|&) words)(?:(?: by)?\s*:.*| by {_NAME})",
    r"\W*(?:lrc|lyrics)(?: \w+)? by(?: \S+)?",
    rf"\W*\w{{0,4}}(?:{_CJK_ROLE})[\w/ ]{{0,20}}[:：].*|[词詞曲鼓]\s*[a-z ]{{0,16}}[:：].*",
    r".*(?:https?://|\bwww\.\w+\.|(?<!\w)[©℗]|\w@\w+\.[a-z]{2}|\bqq\W*(?:group\W*)?\d{5}).*",
    r"\W*(?:copyright|\(c\)) .*\d{4}.*|(?:.*\. )?all rights reserved\W*",
)
_FIELD = _any(rf"(?:{_WRITING}|{_PLAYING}|{_CJK_ROLE})[:：].*")
_CREDIT_AT_AN_END = _any(
    rf"\W*{_ROLE.format(roles=f'{_WRITING}|{_PLAYING}')}(?:(?: by)?\s*[:：]\s*| by ){_NAME}",
    r"[\u3400-\u9fff/、 ]{1,8}[a-z ]{0,24}(?<![说說问問])[:：].{1,20}",
    r"(?:\S+ ){0,3}[\w.-]+\.(?:com|net|org)\S*|\(\d{13}\)",
)
_DASH = re.compile(r"\s+[-–—]+\s+| by ")


def sung_lines(text: str, names: Sequence[str] = ()) -> list[str]:
    """The sung lines of a lyric that has no times. `names` are its title, artist or file name."""
    return list(filter(None, sung(page_lines(text), names)))


def page_lines(text: str) -> list[str]:
    """The lines of a text, without markup or the furniture that is glued to its words."""
    text = _PAGE_TOP.sub("", without_markup(text).rstrip())
    return _PAGE_MIDDLE.sub("\n", text[:-60] + _PAGE_END.sub("", text[-60:])).split("\n")


def without_markup(text: str) -> str:
    """Resolves HTML's entities and drops its tags. `<br>` and its like become line breaks."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]};"), text)
    if "<" in text:
        text = _TAG.sub("", _BREAK.sub("\n", _HIDDEN.sub("", text)))
    text = _BACKING.sub("", text)
    # A lyric that was copied out of JSON has a backslash and an n for each break.
    return text if "\n" in text.strip() else re.sub(r"(?:\\r)?\\n", "\n", text)


def sung(lines: Sequence[str], names: Sequence[str] = ()) -> list[str]:
    """What is sung of each of a song's lines, in order: an empty text if nothing is.

    Args:
        lines: All the lines, with no markup.
        names: The song's title, artist or file name, by which a line that names it is known.
    """
    spaced = _without_voices([" ".join(line.split()) for line in lines])
    kept = without_credits(_without_verse_numbers(spaced), names)
    verdicts = notices.are_sung(list(filter(None, kept)))
    if all(verdicts):
        return kept
    # Furniture may have stood between the credits and the end.
    is_sung = iter(verdicts)
    return without_credits([line if line and next(is_sung) else "" for line in kept], names)


def without_credits(lines: Sequence[str], names: Sequence[str] = ()) -> list[str]:
    """Each line without its marks, or an empty text for a heading, a credit or a caption."""
    spaced = [" ".join(line.split()) for line in lines]
    credits = {line for line in set(spaced) if _is(_CREDIT, line)}
    words = {line: "" if line in credits else _words(line) for line in set(spaced)}
    kept = [words[line] for line in spaced]
    filled = [row for row, line in enumerate(spaced) if line in credits or kept[row]]

    def is_credit(row: int) -> bool:
        return spaced[row] in credits or _is(_CREDIT_AT_AN_END, spaced[row])

    if len(filled) > 1 and _names_the_song(spaced[filled[0]], names, is_credit(filled[1])):
        kept[filled.pop(0)] = ""
    for end in (filled, filled[::-1]):
        for row in itertools.takewhile(is_credit, end):
            kept[row] = ""
    return kept


def _without_voices(lines: Sequence[str]) -> list[str]:
    """Drops the marks of a duet's parts: `v1:` and `F:`, or names that take turns."""
    lines = [_VOICE.sub("", line) for line in lines]
    marks = {
        line: mark
        for line in set(lines)
        if (mark := _SINGER.match(line))
        and not any(word.islower() and word != "and" for word in mark[2].split())
        and not any(_is(pattern, line) for pattern in (_CREDIT, _FIELD, _HEADING))
    }
    turns = collections.Counter(mark[2] for mark in marks.values())
    singers = {name for name, count in turns.items() if count > 1}
    throughout = len(turns) > 1 and 2 * len(marks) > len(set(filter(None, lines)))
    if len(singers) < (1 if throughout else 2):
        return lines
    return [line[marks[line].end() :] if line in marks else line for line in lines]


def _without_verse_numbers(lines: Sequence[str]) -> list[str]:
    """Drops numbers that count the verses up from 1, or from 2 where the first has none."""
    marks: dict[int, re.Match[str]] = {}
    highest = 1
    for row, line in enumerate(lines):
        if mark := _VERSE_NUMBER.match(line):
            number = _ROMAN.index(mark[1]) + 1 if mark[1] in _ROMAN else 0
            number = int(mark[1]) if mark[1].isdecimal() else number
            if 0 < number <= highest + 1 and (mark[2] or not line[mark.end() :][:1].islower()):
                marks[row], highest = mark, max(highest, number)
    # With no stop after them, the numbers of neighbouring lines are a count that is sung.
    counted = {row for row, x in marks.items() if not x[2] and {row - 1, row + 1} & marks.keys()}
    marks = {row: mark for row, mark in marks.items() if row not in counted}
    numbers = {mark[1] for mark in marks.values()}
    if len(numbers) < 2 and not (numbers == {"1"} and all(mark[2] for mark in marks.values())):
        return list(lines)
    return [line[marks[row].end() :] if row in marks else line for row, line in enumerate(lines)]


def _is(pattern: re.Pattern[str], line: str) -> bool:
    return len(line) <= _MAX_NOTE and bool(pattern.fullmatch(line))


def _words(line: str) -> str:
    if _is(_HEADING, line):
        return ""
    line = " ".join(_MARKS.sub(" ", _INVISIBLE.sub("", line)).split())
    return line if any(map(str.isalnum, line)) and not _is(_HEADING, line) else ""


def _names_the_song(line: str, names: Sequence[str], above_credits: bool) -> bool:
    """Whether a first line is a caption, such as `Title - Artist`. A title alone is often sung."""
    parts = [part.casefold() for part in _DASH.split(line)]
    known = {part.casefold() for name in names for part in _DASH.split(name)}
    if len(parts) == 1:
        return above_credits and parts[0] in known
    capitals = all(word[0] == word[0].upper() for word in line.split() if len(word) > 3)
    return len(parts) == 2 and (above_credits or (capitals and not known.isdisjoint(parts)))
