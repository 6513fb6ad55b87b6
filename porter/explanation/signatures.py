"""MindSpore's own signatures. Importing it takes seconds, so the reference generator writes them to a file."""

import ast
import inspect
import json
import re
from collections.abc import Iterable
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from porter.mapping import Table
from porter.resources import data_folder
from porter.rewrite.namespaces import FULL_NAMES


def signatures_file() -> Path:
    return data_folder("mappings") / "mindspore_signatures.json"


@cache
def _stored() -> dict[str, str | None]:
    return dict(json.loads(signatures_file().read_bytes())["signatures"]) if signatures_file().is_file() else {}


def signature_of(table: Table, name: str) -> str | None:
    """The parameters of a MindSpore or ms_compat name, one line an overload; None for a constant."""
    if not name.startswith("ms_compat."):
        return _stored().get(name)
    helper, index = name.removeprefix("ms_compat."), table.helpers
    if helper not in index.homes:
        return None
    node: ast.stmt | None = ast.parse(index.topics[index.homes[helper]].definitions[helper].text).body[0]
    if isinstance(node, ast.ClassDef):
        node = next((inner for inner in node.body if getattr(inner, "name", None) == "__init__"), None)
    if not isinstance(node, ast.FunctionDef):
        return None
    for parameter in ast.walk(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return re.sub(r"^self(, |$)", "", ast.unparse(node.args))


def signatures_text(names: Iterable[str]) -> str:
    """The file for these names. Only those that it lacks are looked up; delete it to look up all."""
    wanted = sorted({name for name in names if not name.startswith("ms_compat.")})
    signatures = {name: _stored()[name] if name in _stored() else _looked_up(name) for name in wanted}
    return json.dumps({"version": 1, "signatures": signatures}, indent=0) + "\n"


def _looked_up(name: str) -> str | None:
    namespace, *path = name.split(".")
    try:
        target: Any = reduce(getattr, path, import_module(FULL_NAMES[namespace]))
    except AttributeError:
        return None
    function = target.__init__ if inspect.isclass(target) else target
    try:
        parameters = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
        text = str(inspect.Signature(parameters))[1:-1] if inspect.isroutine(function) else None
    except (TypeError, ValueError):
        text = None
    overloads: list[str] = [text] if text is not None else []
    if text is None or "*args" in text:  # what is written in C++ has its signatures in its docstring
        written = rf"(?m)^\s*(?:\.\. (?:function|method):: )?(?:\w+\.)*{path[-1]}\((.*)\) *->"
        overloads = re.findall(written, target.__doc__ or "") or overloads
    cleaned = [re.sub(r"^self(, |$)(/, )?| at 0x[0-9a-f]+", "", one) for one in overloads]
    return "\n".join(dict.fromkeys(cleaned)) if cleaned else None
