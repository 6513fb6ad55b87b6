"""What the rules ask about a port for Ascend, in which most layers are mint's and some are portable."""

from collections.abc import Iterable

from porter.analysis.names.mentions import Mention
from porter.mapping import Row, Target, settings
from porter.rewrite.port import Port


def is_for_ascend(port: Port) -> bool:
    return port.table.target is Target.ASCEND


def project_names_any(port: Port, names: Iterable[str]) -> bool:
    ways = (Mention.ATTRIBUTE, Mention.IMPORT)
    return any(port.names.any_file_mentions(way.of(name)) for name in names for way in ways)


def has_both_forms(port: Port, row: Row) -> bool:
    """May the running port hold this layer both as mint's class and as the portable one?"""
    if row.portable is None or not row.is_layer:
        return False
    if row.holds_to_mint:
        return project_names_any(port, settings("ascend")["builds_portable"].get(row.name, ()))
    return bool(row.helper) or not all(form.for_ascend for form in row.forms)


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
