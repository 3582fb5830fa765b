"""Leaves out the translation, or the romanisation, that timed lyrics carry beside the sung words.

The sung line is taken to come first. Two lines at one time may also be a duet, so a line goes only
if its script differs from the first's, or if most lines have such a partner in other words.
"""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

from jaxmer.music.songs import Segment

_SAME_TIME = 0.05  # Seconds. Some tools stamp a translation a hundredth later.
_MAX_VERSIONS = 4  # More lines than this at one time were never timed.
_SEPARATOR = re.compile(r"\n| / |[|｜【「〖(（]|\s(?=[^\x00-\u036f\u1e00-\u2bff])")


def originals(lines: Sequence[Segment]) -> list[Segment]:
    """The lines that are sung, of lines in order of time. A line's rows are joined with spaces."""
    groups: list[list[Segment]] = []
    for line in _first_halves(lines):
        if groups and (line.start or 0) - (groups[-1][0].start or 0) <= _SAME_TIME:
            groups[-1].append(line)
        else:
            groups.append([line])
    shared = [group for group in groups if 1 < len(group) <= _MAX_VERSIONS]
    if not shared:
        return [line for group in groups for line in group]
    if _is_stamped_late(groups):
        return [group[-1] for group in groups[:-1]]
    throughout = 2 * len(shared) > max(len(groups), 2) and _differ_in_words(shared)
    kept = []
    for first, *others in groups:
        if len(others) >= _MAX_VERSIONS:
            kept += [first, *others]
            continue
        voices = [] if throughout else [x for x in others if _script(x.text) == _script(first.text)]
        end = max(line.end or 0 for line in (first, *others))
        kept += [first if voices else dataclasses.replace(first, end=end), *voices]
    return kept


def _first_halves(lines: Sequence[Segment]) -> list[Segment]:
    """Cuts each line short, if nearly all of them end in a part in another script."""
    halves = [_first_half(line.text) for line in lines]
    bilingual = sum(map(bool, halves)) >= max(2, 0.8 * len(lines))
    return [
        dataclasses.replace(
            line, text=" ".join((half if bilingual and half else line.text).split())
        )
        for line, half in zip(lines, halves, strict=True)
    ]


def _first_half(text: str) -> str:
    """What stands before the first separator that is followed by another script, if one is."""
    if text.isascii() or len(text) > 400:
        return ""
    for separator in _SEPARATOR.finditer(text):
        before, after = text[: separator.start()], text[separator.end() :]
        if _scripts(before) and _script(after) and _script(after) not in _scripts(before):
            # After a mere space, a line that comes back to its first script is one that mixes two.
            mixed = separator[0] == " " and _script(before) in _scripts(after)
            return "" if mixed else before
    return ""


def _is_stamped_late(groups: Sequence[Sequence[Segment]]) -> bool:
    """Whether each translation bears the stamp of the next line, as some players want it."""
    if len(groups) < 3 or len(groups[0]) > 1 or len(groups[-1]) > 1:
        return False
    scripts = [_script(groups[-1][0].text), _script(groups[0][0].text)]
    alike = sum([_script(line.text) for line in group] == scripts for group in groups[1:-1])
    return scripts[0] != scripts[1] and 2 * alike > len(groups) - 2


def _differ_in_words(groups: Sequence[Sequence[Segment]]) -> bool:
    """Whether the second lines use other words than the first. One language shares many."""

    def words(lines: Iterable[Segment]) -> list[str]:
        return re.findall(r"\w+", " ".join(line.text for line in lines).casefold())

    first, second = set(words(g[0] for g in groups)), words(g[1] for g in groups)
    return sum(word in first for word in second) < 0.3 * len(second)


def _scripts(text: str) -> collections.Counter[str]:
    """Counts letters by the first word of their Unicode names. Japanese kana count as CJK."""
    names = (unicodedata.name(x, "?").split()[0] for x in text if x.isalpha())
    return collections.Counter(
        "CJK" if name.startswith(("HIRA", "KATA")) else name for name in names
    )


def _script(text: str) -> str:
    counts = _scripts(text)
    return max(counts, key=counts.__getitem__, default="")
