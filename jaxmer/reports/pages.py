"""Fills the templates. In HTML, every value is escaped."""

from typing import Any

import jinja2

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
_TEMPLATES.filters["count"] = "{:,}".format


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(demonstration=DEMONSTRATION, **values)
