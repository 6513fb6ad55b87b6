"""An API that is named but not called there: a constant, a type, or a function or layer passed as a value."""

import ast

from porter.analysis.source.syntax import last_name
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import Code, marked
from porter.rewrite.calls import constant_code, stand_in, torch_style_callable, unported
from porter.rewrite.port import Port
from porter.rewrite.targets import takes_what_it_gets
from porter.rewrite.usage import is_in_annotation


def _is_whole_name(port: Port, node: ast.expr) -> bool:
    """`torch.nn` in `torch.nn.ReLU` is not; `torch.float32` in `torch.float32.itemsize` is."""
    parent = port.parents[node]
    if type(parent) is not ast.Attribute or last_name(node) == "__dict__":
        return True
    row = port.row(node)
    return bool(row and not (row.namespace or row.todo or port.row(parent)))


def api_at(port: Port, node: ast.expr) -> str | None:
    """The API that exactly this expression names."""
    name = port.api(node)
    if name is None or not _is_whole_name(port, node):
        return None
    inner = node
    while isinstance(inner, ast.Attribute):
        inner = inner.value
        if _is_whole_name(port, inner):
            return None
    return name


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


def _is_mint_class(port: Port, node: ast.AST, row: Row) -> bool:
    """A base class needs the helper's methods, and a layer with modes needs it to start in training mode."""
    is_base = isinstance(port.parents.get(node), ast.ClassDef) or isinstance(node, ast.alias)
    return takes_what_it_gets(port, row) and not (is_base or row.modal)


def api_value(port: Port, node: ast.AST, name: str) -> Code:
    row = port.table.get(name)
    if row is None:
        return Code(missing_api(port, node, name))
    if row.check:
        port.mark(node, Reason.MAY_DIFFER, f"{row.name}: {row.check}", row.name)
    if _is_mint_class(port, node, row):
        return Code(marked(row.cells[0]))
    if row.is_callable or not row.forms:
        return Code(torch_style_callable(port, node, row))
    return constant_code(row)


def kept_value(port: Port, node: ast.AST, name: str) -> Code:
    """For a value whose uses cannot be seen: a class may then be called, and also serve in type tests."""
    row = port.table.get(name)
    helper = settings("reflection")["class_values"].get(row.name) if row else None
    return Code(marked(f"ms_compat.{helper}")) if helper else api_value(port, node, name)


def imported_value(port: Port, alias: ast.alias, name: str) -> Code:
    """For an imported name that keeps a value. One that only annotations use needs no todo."""
    row = port.table.get(name)
    uses = port.module.scopes.stored[alias].uses
    if (row is None or row.todo) and uses and all(is_in_annotation(port, use) for use in uses):
        return Code(stand_in(port, name))
    return kept_value(port, alias, name)


def api_type(row: Row) -> Code | None:
    """The class that stands for it in annotations and isinstance tests."""
    name = row.type or (row.cells[0] if row.is_layer else "")
    return Code(marked(name)) if name else None
