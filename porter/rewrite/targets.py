"""What the rules ask about a port for Ascend, in which most layers are mint's and some are portable."""

import re
from collections.abc import Iterable

from porter.analysis.names.bindings import Origin
from porter.analysis.names.mentions import Mention
from porter.analysis.names.targets import External
from porter.mapping import Row, Target, settings
from porter.rewrite.port import Port


def is_for_ascend(port: Port) -> bool:
    return port.table.target is Target.ASCEND


def project_names_any(port: Port, names: Iterable[str]) -> bool:
    """Of the code whose layers may reach this file."""
    if is_for_ascend(port) and _stands_alone(port):
        return any(name in port.source.text for name in names)
    ways = (Mention.ATTRIBUTE, Mention.IMPORT)
    return any(port.names.any_file_mentions(way.of(name)) for name in names for way in ways)


def _stands_alone(port: Port) -> bool:
    """It imports no file of the project, and none imports it."""
    facts, stem = port.module.facts, port.module.path.stem
    if _imports_own_code not in facts:
        facts[_imports_own_code] = _imports_own_code(port)
    if facts[_imports_own_code] or stem == "__init__":
        return False
    return not port.names.any_file_mentions(Mention.IMPORT.of(stem))


def _imports_own_code(port: Port) -> bool:
    module, names = port.module, port.names
    if re.search(r"import\s*\*|import_module|__import__|\bload\(", port.source.text):  # these bring in any class
        return True
    bindings = (one for scope in module.scopes.of.values() for named in scope.bindings.values() for one in named)
    imports = (binding for binding in bindings if binding.origin is Origin.IMPORT)
    return not all(isinstance(names.of_binding(module, binding), External) for binding in imports)


def has_both_forms(port: Port, row: Row) -> bool:
    """May the running port hold this layer both as mint's class and as the portable one?"""
    if row.portable is None or not row.is_layer:
        return False
    if row.holds_to_mint:
        return project_names_any(port, settings("ascend")["builds_portable"].get(row.name, ()))
    return bool(row.helper) or not all(form.for_ascend for form in row.forms)


def takes_what_it_gets(port: Port, row: Row) -> bool:
    """Can mint's class stand where its arguments are out of sight? It has PyTorch's parameters, and raises on the few
    values that it refuses, so it is enough that the file shows no sign of one."""
    return row.holds_to_mint and not re.search(settings("ascend")["signs_for_helper"], port.source.text)


def may_be_portable(port: Port, row: Row, attribute: str) -> bool:
    """May a layer of this row turn out to be the portable class, which keeps the attribute otherwise?"""
    if row.portable is None or not row.holds_to_mint:
        return False
    return _renames(row.portable, attribute, is_none_test=False) and has_both_forms(port, row)


def may_be_renamed(port: Port, attribute: str, *, is_none_test: bool = False) -> bool:
    """Does any layer that the project may build keep this attribute under another name, or in another form?"""
    for row in port.table.layers:
        if _renames(row, attribute, is_none_test=is_none_test) and project_names_any(port, _names_of(row)):
            return True
        if may_be_portable(port, row, attribute):
            return True
    return False


def _names_of(row: Row) -> list[str]:
    """A base such as `_BatchNorm` counts where a class derives from it or a test names it, which look alike."""
    return [name.rpartition(".")[2] for name in (row.name, *row.aliases)]


def _renames(row: Row, attribute: str, *, is_none_test: bool) -> bool:
    tensor = row.parameters.get(attribute)
    if tensor is None:
        return attribute in row.attributes or attribute in row.children
    is_placeholder = is_none_test and tensor.fill is not None
    return tensor.to != attribute or tensor.insert_axis is not None or is_placeholder
