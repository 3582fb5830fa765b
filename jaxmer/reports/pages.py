"""Fills the templates. In HTML, every value is escaped."""

from typing import Any

import jinja2

from jaxmer.reports import tables

DEMONSTRATION = (
    "This is a demonstration on the starter songbook, whose songs are model-written and "
    "model-labelled. Its scores only show that the pipeline works."
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxmer.reports"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"count": "{:,}".format, "percent": tables.percent, "p_value": tables.p_value}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(demonstration=DEMONSTRATION, **values)


def paragraphs(file: str, macro: str, *values: Any) -> list[str]:
    """The plain text of a macro in `templates/prose/<file>.txt`, a paragraph to a string."""
    text = getattr(_TEMPLATES.get_template(f"prose/{file}.txt").module, macro)(*values)
    return [" ".join(words) for part in text.split("\n\n") if (words := part.split())]


def say(file: str, macro: str, *values: Any) -> str:
    """`paragraphs` as one string, which is empty if the macro has nothing to say."""
    return " ".join(paragraphs(file, macro, *values))
