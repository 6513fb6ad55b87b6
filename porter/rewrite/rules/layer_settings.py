"""`conv.stride = 1` or `bn.momentum = 0.01` first makes the layer one that reads its settings at each call.

A stock layer fixes them when it is built. Whatever may be such a layer passes through `ms_compat.adjustable`, which
leaves other objects alone.
"""

import ast

from porter.analysis.values import kinds
from porter.analysis.values.sizes import is_named_like_settings
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import has_both_forms


def _fixes_settings(port: Port, api: str, name_starts: tuple[str, ...]) -> bool:
    """mint's layers read theirs at each call."""
    row = port.table.get(api)
    is_mints = row is not None and row.portable is not None and not has_both_forms(port, row)
    return api.rpartition(".")[2].startswith(name_starts) and not is_mints


def _may_be_one_of(port: Port, node: ast.expr, name_starts: tuple[str, ...]) -> bool:
    value = port.kinds(node)
    for kind in value.of(kinds.Layer):
        if not isinstance(kind, kinds.Stock | kinds.Own):
            return True
        if isinstance(kind, kinds.Stock) and _fixes_settings(port, kind.api, name_starts):
            return True
    is_context = isinstance(node, ast.Name) and node.id == "ctx"  # of an autograd Function
    return not (value.is_proved or is_context or is_named_like_settings(node))


def _make_adjustable(port: Port, owner: ast.expr, layers: list[str]) -> None:
    if port.uses_torch and _may_be_one_of(port, owner, tuple(layers)):
        port.replace(owner, port.helper("adjustable", port.text(owner)))


def _fixed_when_built() -> dict[str, list[str]]:
    layers_by_setting: dict[str, list[str]] = settings("layers")["fixed_when_built"]
    return layers_by_setting


@rule(ast.Attribute, stage=Stage.PREPARE, when=lambda seen: seen.is_stored and seen.name in _fixed_when_built())
def port_assigned_setting(port: Port, node: ast.Attribute) -> None:
    _make_adjustable(port, node.value, _fixed_when_built()[node.attr])


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name == "setattr")
def port_setting_by_name(port: Port, call: ast.Call) -> None:
    match call.args:
        case [owner, ast.Constant(str() as name), _] if name in _fixed_when_built():
            _make_adjustable(port, owner, _fixed_when_built()[name])
        case [owner, ast.Name(), value] if _may_be_setting(port, value) and port.kinds(owner).shows(kinds.Layer):
            _make_adjustable(port, owner, [start for starts in _fixed_when_built().values() for start in starts])


def _may_be_setting(port: Port, value: ast.expr) -> bool:
    return not port.kinds(value).shows(kinds.Layer, kinds.Tensor)
