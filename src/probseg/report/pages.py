"""Filling in templates. Everything is escaped, so users' text stays text."""

import base64
from collections.abc import Iterator
from functools import cache
from typing import Any

from probseg.version import __version__


def data_url(content: bytes, kind: str = "jpeg") -> str:
    """A picture inside the page, so that the page is one file."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def figure(value: Any) -> str:
    """A measurement as a reader wants it: about four digits, and no exponent for large counts."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("probseg.report"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": figure, "data_url": data_url}
    templates.globals["units"] = {"ml": "mL", "mm2": "mm²", "px": "px"}
    return templates


def render_in_pieces(template: str, **values: Any) -> Iterator[str]:
    return _templates().get_template(template).generate(version=__version__, **values)


def render(template: str, **values: Any) -> str:
    return "".join(render_in_pieces(template, **values))
