"""The corpora by name, ours and a researcher's own."""

import collections
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ml_collections import ConfigDict

from jaxmer.datasets.corpora import builders
from jaxmer.datasets.corpora.corpus import Corpus, Kind, locate
from jaxmer.errors import JaxmerError
from jaxmer.features import hub
from jaxmer.readers import files

CORPORA: dict[str, Corpus] = {}

_Reader = TypeVar("_Reader", bound=Callable[[Path], Iterable[Any]])


def register(kind: Kind, **fields: Any) -> Callable[[_Reader], _Reader]:
    """Makes a corpus of the function that reads its folder, and a TFDS builder of that.

    The function's name and docstring are the corpus's name and description. `fields` are the other
    fields of `Corpus`. The same function may be registered again, as when a config is read twice.
    """

    def add(reader: _Reader) -> _Reader:
        defaults: dict[str, Any] = {
            "name": reader.__name__,
            "description": inspect.getdoc(reader) or "",
        }
        corpus = Corpus(kind=kind, read=reader, **(defaults | fields))
        if not re.fullmatch("[a-z][a-z0-9_]*", corpus.name):
            raise JaxmerError(f"a corpus is named in a-z, 0-9 and _, not as {corpus.name!r}")
        known = CORPORA.get(corpus.name, corpus).read.__module__
        if known != reader.__module__ and str(known).startswith("jaxmer."):
            raise JaxmerError(f"jaxmer has a corpus {corpus.name!r}; give yours another name")
        CORPORA[corpus.name] = corpus
        if kind != "files":
            builders.register(corpus)
        return reader

    return add


def register_derived(source: str, kind: Kind, **fields: Any) -> Callable[[_Reader], _Reader]:
    """`register` for another reading of the corpus `source`, with its files and terms."""
    base = get(source)
    same = ("license", "citation", "homepage", "research_only", "url", "files")
    inherited = {name: getattr(base, name) for name in same} | {"folder": base.folder or source}
    return register(kind, **inherited | fields)


def get(name: str, *kinds: Kind) -> Corpus:
    """The corpus of this name, which must be of one of the `kinds`, if any are given."""
    known = [each.name for each in CORPORA.values() if not kinds or each.kind in kinds]
    if "," in name:
        raise JaxmerError(f"name one corpus for this job, not {name!r}")
    if name not in known:
        raise JaxmerError(f"unknown corpus {name!r}; known: {', '.join(known)}")
    return CORPORA[name]


def read(name: str, path: str = "") -> list[Any]:
    """The items of a corpus, whose `kind` gives their type. Faulty ones are logged and left out.

    `path` is its folder, if that is neither in `$JAXMER_CORPORA` nor to be downloaded.
    """
    corpus = get(name)
    if corpus.kind == "sheets":  # They are slow to parse, so they come from the cache.
        return list(builders.builder(name, path).songs())
    items, errors = files.separate(corpus.read(locate(corpus, path)))
    files.report_skipped(errors)
    return items


def credits(sources: Iterable[dict[str, str]], used: Iterable[str]) -> list[dict[str, str]]:
    """What to cite: `sources`, then the corpora and weights that `provenance.use` was given.

    Returns:
        The `name`, `license` and `citation` of each. Those with one citation share an entry.
    """
    named = (
        CORPORA[name].credit if name in CORPORA else hub.credit(name)
        for name in sorted(used)
        if name in CORPORA or name.startswith(hub.SCHEME)
    )
    names = collections.defaultdict(list)
    for each in {each["name"]: each for each in (*sources, *named)}.values():
        names[each["license"], each["citation"]].append(each["name"])
    return [
        {"name": ", ".join(sharing), "license": terms, "citation": citation}
        for (terms, citation), sharing in names.items()
    ]


def provenance(data: ConfigDict, used: Iterable[str]) -> dict[str, Any]:
    """The summary's name and credits. Those of `used` that name no corpus are passed over."""
    demonstration = not (data.corpus or data.path)
    public = [CORPORA[name] for name in dict.fromkeys(used) if name in CORPORA]
    return {
        "name": "starter" if demonstration else data.corpus or Path(data.path).resolve().name,
        "demonstration": demonstration,
        "sources": [corpus.credit for corpus in public],
        "research_only": any(corpus.research_only for corpus in public),
    }
