"""Writes api.md and settings.md from the code: `python docs/make_reference.py`."""

import collections
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jaxmer
from jaxmer.inference import audio_models, lyrics_model, sound_model, text_models, vectors
from jaxmer.settings import CONFIGS, EXPERIMENTS, describe

_MODELS = {
    "The lyrics models `small`, `large` and `open`": lyrics_model.LyricsModel,
    "The model `audio`": sound_model.SoundModel,
    "An export of the lyrics job": text_models.TrainedTextModel,
    "An export of the audio job": audio_models.AudioModel,
    "The vectors of `load_vectors`": vectors.Vectors,
}
_EXTENSIONS = {"affect": "lyrics"}  # The configs that add to another one.
_METHODS = ("predict", "encode", "apply", "predict_over_time", "nearest", "embed")


def _prose(docstring: str) -> str:
    """Turns the sections `Args:`, `Returns:` and `Raises:` into Markdown."""
    paragraphs = []
    for block in docstring.split("\n\n"):
        heading, _, rest = block.partition("\n")
        rest = textwrap.dedent(rest)
        if heading in ("Args:", "Attributes:", "Raises:"):
            verb = "Raises " if heading == "Raises:" else ""
            items = (" ".join(item.split()).partition(": ") for item in re.split(r"\n(?=\S)", rest))
            paragraphs.append("\n".join(f"- {verb}`{name}`: {text}" for name, _, text in items))
        elif heading == "Returns:":
            paragraphs.append(f"Returns: {' '.join(rest.split())}")
        else:
            paragraphs.append(block)
    return "\n\n".join(paragraphs)


def _entry(name: str, function: Callable[..., Any]) -> str:
    """Of a record, the signature has only the fields that a caller gives."""
    signature, docstring = inspect.signature(function), inspect.getdoc(function) or ""
    kind = inspect.Parameter.KEYWORD_ONLY if inspect.isclass(function) else None
    plain = signature.replace(
        parameters=[
            parameter.replace(annotation=parameter.empty, kind=kind or parameter.kind)
            for parameter in signature.parameters.values()
            if parameter.name != "self" and (not kind or f"{parameter.name}: " in docstring)
        ],
        return_annotation=signature.empty,
    )
    return f"### `{name}{plain}`\n\n{_prose(docstring)}\n"


def api() -> Iterator[str]:
    yield "# Reference of the Python API\n"
    yield (
        "This page is made from the code by `docs/make_reference.py`. [Python](python.md) has "
        "worked examples.\nWrong input raises `jaxmer.JaxmerError`.\n\n## The package\n"
    )
    for name in jaxmer.__all__:
        if name not in ("JaxmerError", "__version__"):
            yield _entry(f"jaxmer.{name}", getattr(jaxmer, name))
    for title, model in _MODELS.items():
        yield f"## {title}\n"
        yield from (_entry(name, getattr(model, name)) for name in _METHODS if hasattr(model, name))


def settings() -> Iterator[str]:
    """A setting with the same meaning in several configs gets a row under the first alone."""
    yield "# Reference of the settings\n"
    yield (
        "This page is made from the configs by `docs/make_reference.py`. Change a setting with a "
        "flag such as\n`--config.train.epochs=5`. `jaxmer --config=FILE:PRESET --help` lists all "
        "the settings of one config, with the values that a preset gives.\nA setting that several "
        "configs share is described under the first; the others name it, with any other default."
    )
    described = {
        name: describe(str(CONFIGS / f"{name}.py")) for name in (*EXPERIMENTS, *_EXTENSIONS)
    }
    first: dict[tuple[str, str], tuple[str, Any]] = {}
    for config, found in described.items():
        yield f"\n## `configs/{config}.py`\n"
        inherited = described[_EXTENSIONS[config]] if config in _EXTENSIONS else {}
        if inherited:
            yield f"It changes or adds these settings of {_link(_EXTENSIONS[config])}.\n"
        shared = collections.defaultdict(list)
        rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
        for name, (value, comment) in found.items():
            if name == "experiment" or inherited.get(name) == (value, comment):
                continue
            home, default = first.setdefault((name, comment), (config, value))
            if home == config:
                meaning = comment.replace("|", r"\|").replace("<", r"\<")
                rows.append(f"| `{name}` | `{value!r}` | {meaning} |")
            else:
                unchanged = value == default and not inherited
                shared[home].append(f"`{name}`" if unchanged else f"`{name}={value!r}`")
        for home in filter(shared.get, described):
            yield f"As in {_link(home)}: {', '.join(shared[home])}.\n"
        yield from rows


def _link(config: str) -> str:
    return f"[{config}](#configs{config}py)"


def pages() -> dict[Path, str]:
    """Returns each page's text."""
    folder = Path(__file__).parent
    return {
        folder / "api.md": "\n".join(api()),
        folder / "settings.md": "\n".join(settings()) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
