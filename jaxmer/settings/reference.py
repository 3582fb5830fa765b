"""What each setting of a config means, read from the comments in the config's own source."""

import ast
import dataclasses
import io
import tokenize
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxmer.settings import files
from jaxmer.settings.checks import flatten


@dataclasses.dataclass(frozen=True)
class Setting:
    """A setting's dotted name, its value in the config, and its comment."""

    name: str
    value: Any
    meaning: str


def describe(name: str, flags: Sequence[str] = ()) -> list[Setting]:
    """Lists the settings of `file[:presets]`, in the order in which they are written.

    A config that builds on one of jaxmer's gets that one's comments too.
    """
    config = files.load_config(name, flags=flags)
    values = flatten(config)
    meanings: dict[str, str] = {}
    for path in (files.CONFIGS / f"{config.get('experiment')}.py", files.locate(name)[0]):
        if path.is_file():
            meanings |= {
                key: text or meanings.get(key, "") for key, text in _comments(path).items()
            }
    if config.get("experiment") == "fusion":  # It takes two sections from the audio job.
        for key, text in _comments(files.CONFIGS / "audio.py").items():
            meanings.setdefault(key, text)
    order = dict.fromkeys([*(key for key in meanings if key in values), *values])
    return [Setting(key, values[key], meanings.get(key, "")) for key in order]


def _comments(path: Path) -> dict[str, str]:
    """The comment beside, or just above, each assignment to a setting in `get_config`."""
    source = path.read_bytes()
    above: dict[int, str] = {}
    beside: dict[int, str] = {}
    for token in tokenize.tokenize(io.BytesIO(source).readline):
        if token.type == tokenize.COMMENT:
            alone = token.line.lstrip().startswith("#")
            (above if alone else beside)[token.start[0]] = token.string.lstrip("# ")
    sections = {"config": ""}
    found: dict[str, str] = {}
    assignments = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Assign)]
    for node in sorted(assignments, key=lambda node: node.lineno):
        target, *aliases = map(ast.unparse, node.targets)
        section, _, rest = target.partition(".")
        if section not in sections or not rest:
            continue
        key = sections[section] + rest
        sections |= dict.fromkeys(aliases, f"{key}.")  # As in `config.data = data = ConfigDict()`.
        first = node.lineno
        while first - 1 in above:
            first -= 1
        lines = range(first, (node.end_lineno or node.lineno) + 1)
        text = " ".join(filter(None, (above.get(line) or beside.get(line) for line in lines)))
        found.setdefault(key, text)
    return found
