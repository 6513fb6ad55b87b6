"""`nn.init.xavier_uniform_(layer.weight)` and `layer.bias.data.zero_()` become `set_data` with MindSpore's initializer.

`set_data` gives the Parameter new memory. Where the project may hold a view of the old one, or the target may be no
Parameter, a helper writes in place.
"""

import ast
from collections.abc import Mapping

from porter.analysis.storage.parameter_memory import may_get_new_memory
from porter.analysis.values import kinds
from porter.mapping import Row, settings
from porter.mapping.binding import Argument, parse_signature
from porter.mapping.code import ATOM
from porter.mapping.conditions import decide, parse_condition
from porter.mapping.schema import TENSOR
from porter.mapping.template import parse_template
from porter.rewrite.arguments import call_arguments, describe, is_simple
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

# The names of a range's two ends, in `nn.init.uniform_` and in `Tensor.uniform_`.
_RANGES = (("a", "b"), ("low", "to"))


def _may_initialize(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else seen.table.member(TENSOR, seen.name)
    return row is not None and row.name in settings("initializers")["forms"]


def _row_and_arguments(port: Port, call: ast.Call) -> tuple[Row, dict[str, Argument]] | None:
    """The tensor to fill is under `tensor`, for a method too."""
    row = port.row(call.func)
    receiver = {}
    if row is None and isinstance(call.func, ast.Attribute):
        row = port.table.member(TENSOR, call.func.attr)
        receiver["tensor"] = describe(port, call.func.value)
    if row is None or (row.owner == TENSOR) != bool(receiver):
        return None
    arguments = parse_signature(row.signature or "").bind(call_arguments(port, call))
    return None if arguments is None else (row, arguments | receiver)


def _parameter_in(port: Port, target: ast.expr | None) -> ast.Name | ast.Attribute | None:
    """The Parameter that the target is, or is the `.data` of, if it is short enough to write twice."""
    if isinstance(target, ast.Attribute) and target.attr == "data":
        target = target.value
    if not isinstance(target, ast.Name | ast.Attribute) or not is_simple(target) or "(" in port.text(target):
        return None
    # Anything else has no `set_data`, and raises.
    return target if port.kinds(target).without(kinds.Null).likely(kinds.Parameter) else None


def _bound(arguments: Mapping[str, Argument]) -> dict[str, Argument]:
    """MindSpore's Uniform knows only a range from -bound to bound."""
    for low, high in _RANGES:
        if low in arguments and high in arguments and arguments[high].simple:
            if arguments[low].code.text == f"-{arguments[high].code.within(ATOM)}":
                return {"bound": arguments[high]}
    return {}


def _new_values(row: Row, arguments: Mapping[str, Argument]) -> str | None:
    for form in settings("initializers")["forms"][row.name]:
        template = parse_template(f"initializer.initializer({form['to']})")
        if template.parameters <= arguments.keys() and decide(parse_condition(form.get("when", "True")), arguments):
            return template.fill(arguments).code.text
    return None


def _has_plain_options(arguments: Mapping[str, Argument]) -> bool:
    """MindSpore's initializers take no generator and no tensor. A form may also move or drop an argument."""
    if "generator" in arguments and arguments["generator"].given:
        return False
    options = [argument for name, argument in arguments.items() if name != "tensor"]
    has_tensor = any(option.kinds().shows(kinds.Tensor) for option in options)
    return not has_tensor and sum(not option.pure for option in options) <= 1


@rule(ast.Call, stage=Stage.SPECIAL, when=_may_initialize, before=["in_place", "containers"])
def port_initializer(port: Port, call: ast.Call) -> None:
    found = _row_and_arguments(port, call) if isinstance(port.parents[call], ast.Expr) else None
    if found is None:
        return
    row, arguments = found
    parameter = _parameter_in(port, arguments["tensor"].node)
    if parameter is None or not _has_plain_options(arguments):
        return
    values = _new_values(row, arguments | _bound(arguments) | {"tensor": describe(port, parameter)})
    if values is None or not may_get_new_memory(port.ownership, parameter):
        return
    if row.owner == TENSOR:
        port.count(call, row.name)
    port.replace(call, f"{port.text(parameter)}.set_data({values})")
