"""An API that is named but not called there: a constant, a type, or a function or layer passed as a value."""

import ast

from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import Code, marked
from porter.rewrite.calls import constant_code, torch_style_callable, unported
from porter.rewrite.port import Port


def missing_api(port: Port, node: ast.AST, name: str) -> str:
    library = settings("libraries")["needs_torch"].get(name.partition(".")[0])
    if library:
        return unported(port, node, name, Reason.TORCH_LIBRARY, library["advice"])
    owner = name
    while "." in owner:  # a row for a whole package speaks for its members
        owner = owner.rpartition(".")[0]
        if (row := port.table.get(owner)) and row.todo:
            return unported(port, node, name, Reason.UNSUPPORTED_API, row.todo)
    return unported(port, node, name, Reason.UNKNOWN_API, "porter has no mapping for it; port it by hand, or add a row")


def api_value(port: Port, node: ast.AST, name: str) -> Code:
    row = port.table.get(name)
    if row is None:
        return Code(missing_api(port, node, name))
    if row.check:
        port.mark(node, Reason.MAY_DIFFER, f"{row.name}: {row.check}", row.name)
    if row.is_callable or not row.forms:
        return Code(torch_style_callable(port, node, row))
    return constant_code(row)


def api_type(row: Row) -> Code | None:
    """The class that stands for it in annotations and isinstance tests."""
    name = row.type or (row.cells[0] if row.is_layer else "")
    return Code(marked(name)) if name else None
