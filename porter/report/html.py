"""Rendering the jinja2 templates."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from porter.resources import data_folder
from porter.version import VERSION


def _as_name(name: object) -> Markup:
    """A dotted name or a path as code, which breaks only between its parts."""
    parts = re.split(r"(?<=[./_])(?=[^./_])", str(name))
    return Markup('<code class="name">{}</code>').format(Markup("<wbr>").join(parts))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(data_folder("templates")),
        autoescape=lambda name: name is not None and name.endswith(".html.j2"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["name"] = _as_name
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(version=VERSION, **context)
