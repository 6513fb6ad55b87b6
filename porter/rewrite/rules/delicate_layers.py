"""`nn.Softmax`, `nn.Tanh`, paddings, batch norms and simple losses stay stock layers only where that is safe.

On CPU these layers go wrong on a row of `-inf`, near ±1, on empty tensors or on float64. Where one of those may reach
the layer, or its calls are out of sight, it becomes the helper class of the same name. mint's layers need no such care.
"""

import ast

from porter.analysis.numbers.emptiness import Emptiness
from porter.analysis.numbers.flow import arguments_of, calls_of, operation_of
from porter.analysis.numbers.hazards import DoublePrecision
from porter.analysis.numbers.proofs import PROOFS
from porter.analysis.numbers.uses import leaves_harmlessly
from porter.mapping import Row, settings
from porter.mapping.binding import parse_signature
from porter.mapping.code import marked
from porter.rewrite.arguments import call_arguments
from porter.rewrite.calls import passed_on
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _is_delicate(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and not row.portable and row.name in settings("numbers")["stock_layers"]


@rule(ast.Call, stage=Stage.SPECIAL, when=_is_delicate)
def port_layer(port: Port, built: ast.Call) -> None:
    row = port.row(built.func)
    if row is None or not row.helper:
        return
    needs = list(settings("numbers")["stock_layers"][row.name])
    if _may_sum(port, built, row):
        needs.append("has_elements")
    if not all(_holds(port, built, need) for need in needs):
        port.count(built, row.name)
        port.replace(built, passed_on(port, built, marked(f"ms_compat.{row.helper}"), None))


def _may_sum(port: Port, built: ast.Call, row: Row) -> bool:
    """A sum of garbage looks like a loss; a mean of it is at least not finite."""
    bound = parse_signature(row.signature or "").bind(call_arguments(port, built))
    if bound is None or "reduction" not in bound:
        return False
    averages = "size_average" not in bound or bound["size_average"].literal in (None, True)
    return not averages or bound["reduction"].literal not in ("mean", "none")


def _holds(port: Port, built: ast.Call, need: str) -> bool:
    calls = calls_of(port.module, built)
    if calls is None:
        return _holds_out_of_sight(port, built, need)
    proof = PROOFS[need.removeprefix("not ")]
    wanted = not need.startswith("not ")
    arguments = [argument for call in calls for argument in arguments_of(call)]
    if need == "is_unmasked":  # only the scores matter, not the targets
        arguments = [argument for call in calls for argument in arguments_of(call)[:1]]
    return all(proof(port.inference, port.module, argument) == wanted for argument in arguments)


def _holds_out_of_sight(port: Port, built: ast.Call, need: str) -> bool:
    """Only the layer's neighbours in a Sequential, and the rest of its file, can speak for it."""
    match need:
        case "is_unmasked":
            return _is_computing_layer(port, _neighbour(port, built, -1))
        case "roughly_used":
            is_followed = _is_computing_layer(port, _neighbour(port, built, +1))
            return is_followed or leaves_harmlessly(port.inference, port.module, built)
        case "has_finite_mean" | "not seems_empty":
            return not port.inference.shared(Emptiness).occurs_in(port.module)
        case "not may_be_double":
            return not port.inference.shared(DoublePrecision).occurs_in(port.module)
    return False


def _neighbour(port: Port, built: ast.Call, offset: int) -> ast.expr | None:
    match port.parents[built]:
        case ast.Call(callee, layers) if port.api(callee) == "torch.nn.Sequential" and built in layers:
            position = layers.index(built) + offset
            return layers[position] if 0 <= position < len(layers) else None
    return None


def _is_computing_layer(port: Port, node: ast.expr | None) -> bool:
    """A stock layer that does more than hand its input on."""
    if not isinstance(node, ast.Call) or not port.api(node.func):
        return False
    operation = operation_of(port.inference, port.module, node)
    handing_on = settings("numbers")["minus_infinity"]["passed_on_by_layers"]
    return operation is not None and operation.name not in handing_on
