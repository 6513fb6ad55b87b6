"""What a stock layer holds under another name or in another form: `bn.weight` is `bn.gamma`."""

import ast

from porter.analysis.names.classes import ClassInfo
from porter.analysis.values.kinds import PARAMETER, Kind
from porter.analysis.values.receivers import Receiver
from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import Code, literal_code
from porter.mapping.template import parse_template
from porter.rewrite.arguments import describe
from porter.rewrite.dispatch import when
from porter.rewrite.port import Port

_AT_RUN_TIME = "?"
_ABOUT_THE_PARAMETER = ("requires_grad", "grad", "device", "dtype", "numel", "is_cuda")


def _row_of(port: Port, kind: Kind, name: str) -> Row | None:
    if not isinstance(kind.ref, ClassInfo):
        return port.table.get(kind.ref)
    row = kind.ref.stock_base
    return row if row and (name in row.parameters or not kind.ref.defines(name)) else None


def _template(port: Port, kind: Kind, name: str) -> str:
    """How one kind of module spells the attribute."""
    if kind.ref is None:
        return _AT_RUN_TIME
    row = _row_of(port, kind, name)
    rule = row.parameters.get(name) if row else None
    if row is None:
        return f"$self.{name}"
    if row.type and isinstance(kind.ref, str) and row.short_name.startswith("_"):  # a base of several stock layers
        return _AT_RUN_TIME
    if rule is None:
        is_helper_class = isinstance(kind.ref, ClassInfo) and row.helper  # these keep PyTorch's attributes
        renamed = f"$self.{row.children.get(name, name)}"
        return renamed if is_helper_class else row.attributes.get(name, renamed)
    if rule.to is None:
        return _AT_RUN_TIME
    return f"$self.{rule.to}" + (f".squeeze({rule.insert_axis})" if rule.insert_axis is not None else "")


def spellings(port: Port, value: ast.expr, name: str) -> set[str]:
    kinds = port.kinds(value)
    found = {_template(port, kind, name) for kind in kinds if kind.tag == "module"}
    return found | ({_AT_RUN_TIME} if found and any(kind.tag == "unknown" for kind in kinds) else set())


def _looks_like_layer(port: Port, node: ast.Attribute) -> bool:
    """For a receiver of unknown kind: `m.weight.data` is a layer's, `config.bias` is not."""
    if not port.uses_torch or "unknown" not in port.tags(node.value) or node.attr not in port.table.tensor_names:
        return False
    if port.receivers.usage(node.value) is Receiver.MODULE or port.receivers.usage(node) is Receiver.TENSOR:
        return True
    parent, taker = port.parents[node], port.module.call_taking(node)
    if isinstance(parent, ast.Assign):  # a.weight = b.weight, a.bias = nn.Parameter(…)
        ties = all(getattr(side, "attr", "") == "weight" for side in (parent.targets[0], parent.value))
        return ties or (node in parent.targets and port.kinds(parent.value) == PARAMETER)
    is_operand = isinstance(parent, ast.Attribute) or (taker and port.api(taker.func))
    return bool(node.attr == "weight" and is_operand) or _is_written(port, node)


def _is_written(port: Port, node: ast.expr) -> bool:
    """Is the parameter itself meant, to be changed in place, rather than its values?"""
    parent = port.parents[node]
    if isinstance(parent, ast.Attribute):
        is_store = isinstance(parent.ctx, ast.Store)
        return is_store or parent.attr.endswith("_") or (parent.attr == "data" and _is_written(port, parent))
    call = port.module.call_taking(node)
    row = port.row(call.func) if call else None
    return bool(row and row.owner == "torch.nn.init") or (isinstance(parent, ast.AugAssign) and parent.target is node)


def _is_none_test(port: Port, node: ast.expr) -> bool:
    parent = port.parents[node]
    return isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot)


def _may_be_absent(port: Port, node: ast.Attribute) -> bool:
    """With affine=False PyTorch has None where MindSpore keeps a constant tensor."""
    rows = [_row_of(port, kind, node.attr) for kind in port.kinds(node.value) if kind.tag == "module" and kind.ref]
    return any(row and node.attr in row.parameters and row.parameters[node.attr].fill is not None for row in rows)


def _why_dropped(port: Port, name: str) -> str:
    rules = [row.parameters[name] for row in port.table.layers if name in row.parameters]
    return rules[0].why if rules and rules[0].to is None else ""


@when(lambda seen: seen.name in seen.table.layer_attribute_names and not seen.is_api)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    if node in port.settled:
        return
    options = spellings(port, node.value, node.attr) or ({_AT_RUN_TIME} if _looks_like_layer(port, node) else set())
    parent = port.parents[node]
    wants_parameter = (
        isinstance(node.ctx, ast.Store | ast.Del)
        or _is_written(port, node)
        or _is_none_test(port, node)
        or (isinstance(parent, ast.Attribute) and parent.attr in _ABOUT_THE_PARAMETER)
    )
    if wants_parameter and not isinstance(node.ctx, ast.Store):
        options = {option.partition(".squeeze(")[0] for option in options}
    if options <= {f"$self.{node.attr}"}:
        return
    if why := _why_dropped(port, node.attr):
        port.mark(node, Reason.MAY_DIFFER, f"{node.attr}: {why}, and checkpoints do not carry one; count in a buffer")
    only = options.pop() if len(options) == 1 else _AT_RUN_TIME
    if _is_none_test(port, node) and _may_be_absent(port, node):
        only = _AT_RUN_TIME
    path = only.removeprefix("$self.")
    name = literal_code(node.attr).text
    if path.replace(".", "_").isidentifier():
        port.rename(node, path)
    elif not isinstance(node.ctx, ast.Load):
        port.replace(node, f"{port.helper('torch_names', port.text(node.value))}.{node.attr}")
    elif only != _AT_RUN_TIME:
        port.replace(node, parse_template(only).fill({"self": describe(port, node.value)}).code)
    else:
        port.replace(
            node,
            Code(port.helper("layer_parameter" if wants_parameter else "layer_attribute", port.text(node.value), name)),
        )


RULES = {ast.Attribute: port_attribute}
