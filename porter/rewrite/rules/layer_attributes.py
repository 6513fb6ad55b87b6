"""`bn.weight` becomes `bn.gamma`, and `conv.groups` becomes `conv.group`.

Where the layer's class is not known, a helper finds the attribute at run time.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.source.seen import STOCK_LAYER, kinds_among
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.analysis.values.sizes import is_named_like_settings
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import literal_code
from porter.mapping.template import parse_template
from porter.rewrite.arguments import describe
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.targets import is_for_ascend, may_be_portable, may_be_renamed, project_names_any

_AT_RUN_TIME = "?"  # in place of a template: only a helper can tell
_ABOUT_THE_PARAMETER = ("requires_grad", "grad", "device", "dtype", "numel", "is_cuda")


def _row_of(port: Port, layer: kinds.Layer, name: str) -> Row | None:
    """The row that says how the layer keeps the attribute."""
    if isinstance(layer, kinds.StockLayer):
        return port.table.get(layer.api)
    if not isinstance(layer, kinds.OwnLayer) or (row := layer.cls.stock_base) is None:
        return None
    return row if name in row.parameters or not layer.cls.defines(name) else None


def _template(port: Port, layer: kinds.Layer, name: str) -> str:
    """How one kind of layer spells the attribute."""
    if not isinstance(layer, kinds.StockLayer | kinds.OwnLayer):
        return _AT_RUN_TIME
    row = _row_of(port, layer, name)
    if row is None:
        return f"$self.{name}"
    is_base_of_several = row.type and row.short_name.startswith("_")
    if isinstance(layer, kinds.StockLayer) and (is_base_of_several or may_be_portable(port, row, name)):
        return _AT_RUN_TIME
    if tensor := row.parameters.get(name):
        if tensor.to is None:
            return _AT_RUN_TIME
        squeeze = "" if tensor.insert_axis is None else f".squeeze({tensor.insert_axis})"
        return f"$self.{tensor.to}{squeeze}"
    plain = f"$self.{row.children.get(name, name)}"
    derives_from_helper = isinstance(layer, kinds.OwnLayer) and row.helper  # which keeps PyTorch's attributes
    return plain if derives_from_helper else row.attributes.get(name, plain)


def spellings(port: Port, value: ast.expr, name: str) -> set[str]:
    """A template for each way in which the value's layers spell the attribute; none if it shows no layer."""
    possible = port.kinds(value)
    found = {_template(port, layer, name) for layer in possible.of(kinds.Layer)}
    if not found or possible.is_proved:
        return found
    if is_named_like_settings(value) and not possible.likely(kinds.Layer):  # it shares a dict with the model
        return set()
    return found if _is_plainly_a_norm(port, found) else found | {_AT_RUN_TIME}


def _is_plainly_a_norm(port: Port, options: set[str]) -> bool:
    """As what `norm_layer(width)` builds is. A layer from out of sight that has no `gamma` raises."""
    is_scale_or_shift = options in ({"$self.gamma"}, {"$self.beta"})
    return is_scale_or_shift and not port.names.any_file_mentions(Sign.OTHER_BATCH_NORMS.key)


def _looks_like_layer(port: Port, node: ast.Attribute) -> bool:
    """For a receiver of unknown kind: `m.weight.data` and `net.fc.in_features` are a layer's, `config.bias` is not."""
    if not port.uses_torch or port.kinds(node.value).is_proved:
        return False
    if node.attr in settings("layers")["telltale_attributes"]:
        return not is_named_like_settings(node.value)
    if node.attr not in port.table.tensor_names:
        return False
    if port.receivers.usage(node.value) is Receiver.MODULE or port.receivers.usage(node) is Receiver.TENSOR:
        return True
    parent = port.parents[node]
    if isinstance(parent, ast.Assign):
        ties_weights = all(getattr(side, "attr", "") == "weight" for side in (parent.targets[0], parent.value))
        return ties_weights or (node in parent.targets and port.kinds(parent.value).surely(kinds.Parameter))
    taker = port.module.call_taking(node)
    is_operand = isinstance(parent, ast.Attribute) or bool(taker and port.api(taker.func))
    return (node.attr == "weight" and is_operand) or _is_written(port, node)


def _is_written(port: Port, node: ast.expr) -> bool:
    """Is the parameter itself meant, to be changed in place, rather than its values?"""
    parent = port.parents[node]
    if isinstance(parent, ast.AugAssign):
        return parent.target is node
    if isinstance(parent, ast.Attribute):
        if isinstance(parent.ctx, ast.Store) or parent.attr.endswith("_"):
            return True
        return parent.attr == "data" and _is_written(port, parent)
    taker = port.module.call_taking(node)
    row = port.row(taker.func) if taker else None
    return row is not None and row.owner == "torch.nn.init"


def _is_none_test(port: Port, node: ast.expr) -> bool:
    parent = port.parents[node]
    return isinstance(parent, ast.Compare) and isinstance(parent.ops[0], ast.Is | ast.IsNot)


def _is_combined_with_tensor(port: Port, node: ast.expr) -> bool:
    """As in `conv.weight.data.mul_(mask)`, where the mask has PyTorch's axes."""
    method = port.parents[node]
    if not isinstance(method, ast.Attribute):
        return False
    if method.attr == "data":
        return _is_combined_with_tensor(port, method)
    call = port.module.call_of(method)
    if call is None or method.attr == "copy_":  # which takes either layout
        return False
    return any(port.kinds(operand).shows(kinds.Tensor) for operand in call.args)


def _wants_parameter(port: Port, node: ast.Attribute) -> bool:
    """Rather than a view of it in PyTorch's layout."""
    parent = port.parents[node]
    if _is_combined_with_tensor(port, node):
        return False
    if isinstance(parent, ast.Attribute) and parent.attr in _ABOUT_THE_PARAMETER:
        return True
    return not isinstance(node.ctx, ast.Load) or _is_written(port, node) or _is_none_test(port, node)


def _may_be_placeholder(port: Port, node: ast.Attribute) -> bool:
    """With affine=False PyTorch has None where MindSpore keeps a constant tensor."""
    rows = [_row_of(port, layer, node.attr) for layer in port.kinds(node.value).of(kinds.Layer)]
    tensors = [row.parameters.get(node.attr) for row in rows if row]
    return any(tensor.fill is not None for tensor in tensors if tensor)


def _tests_placeholder(port: Port, node: ast.Attribute) -> bool:
    return is_for_ascend(port) and _is_none_test(port, node) and _may_be_placeholder(port, node)


def _has_one_name(port: Port, node: ast.Attribute) -> bool:
    """Most of mint's layers have PyTorch's names, so a layer of unknown class often needs no helper."""
    is_assigned = not isinstance(node.ctx, ast.Load)
    if not is_for_ascend(port) or is_assigned:
        return False
    return not may_be_renamed(port, node.attr, is_none_test=_is_none_test(port, node))


def _mark_if_dropped(port: Port, node: ast.Attribute) -> None:
    if is_for_ascend(port) and not may_be_renamed(port, node.attr):
        return
    tensor = next((row.parameters[node.attr] for row in port.table.layers if node.attr in row.parameters), None)
    if tensor and tensor.to is None and tensor.why:
        advice = "and checkpoints do not carry one; count in a buffer"
        port.mark(node, Reason.MAY_DIFFER, f"{node.attr}: {tensor.why}, {advice}")


def _with_facts(port: Port, node: ast.Attribute, options: set[str]) -> set[str]:
    """What runs saw may call for the helper, or replace it with a name that no other layer has."""
    facts = kinds_among(port.source.seen(node.value))
    stock = [kinds.StockLayer(api=fact) for fact in facts if fact.startswith(STOCK_LAYER)]
    seen_options = {_template(port, layer, node.attr) for layer in stock}
    if seen_options <= (options or {f"$self.{node.attr}"}) or (options and port.kinds(node.value).is_proved):
        return options
    unmistakable = {f"$self.{name}" for name in settings("receivers")["only_in_mindspore"]}
    is_only_one = len(stock) == len(facts) and len((seen_options | options) - {_AT_RUN_TIME}) == 1
    is_used = isinstance(node.ctx, ast.Load) and not _is_none_test(port, node)
    if is_only_one and is_used and seen_options <= unmistakable:
        return seen_options
    return {_AT_RUN_TIME}


def _templates(port: Port, node: ast.Attribute) -> set[str]:
    options = _with_facts(port, node, spellings(port, node.value, node.attr))
    if not options:
        return {_AT_RUN_TIME} if _looks_like_layer(port, node) else set()
    if _wants_parameter(port, node) and not isinstance(node.ctx, ast.Store):
        return {option.partition(".squeeze(")[0] for option in options}
    return options


@rule(
    ast.Attribute,
    stage=Stage.GENERAL,
    when=lambda seen: seen.name in seen.table.layer_attribute_names and not seen.is_api,
)
def port_attribute(port: Port, node: ast.Attribute) -> None:
    options = _templates(port, node)
    if options <= {f"$self.{node.attr}"} and not _tests_placeholder(port, node):
        return
    if options - {f"$self.{node.attr}"} == {_AT_RUN_TIME} and _has_one_name(port, node):
        return
    _mark_if_dropped(port, node)
    is_decided = len(options) == 1 and not (_is_none_test(port, node) and _may_be_placeholder(port, node))
    template = options.pop() if is_decided else _AT_RUN_TIME
    path = template.removeprefix("$self.")
    if all(part.isidentifier() for part in path.split(".")):
        port.rename(node, path)
    elif not isinstance(node.ctx, ast.Load):
        port.replace(node, f"{port.helper('torch_names', port.text(node.value))}.{node.attr}")
    elif template != _AT_RUN_TIME:
        port.replace(node, parse_template(template).fill({"self": describe(port, node.value)}).code)
    else:
        helper = "layer_parameter" if _wants_parameter(port, node) else "layer_attribute"
        port.replace(node, port.helper(helper, port.text(node.value), literal_code(node.attr).text))


def has_1d_convolutions(port: Port) -> bool:
    """Anywhere in the project, and with the extra axis, which mint's Conv1d lacks."""
    row = port.table.get("torch.nn.Conv1d")
    return project_names_any(port, ("LazyConv1d" if row and row.portable else "Conv1d", "ConvTranspose1d"))


def _may_have_extra_axis(port: Port, weight: ast.Attribute) -> bool:
    options = spellings(port, weight.value, "weight")
    if any(".squeeze(" in option for option in options):
        return True
    is_unknown_layer = _AT_RUN_TIME in options or (not options and _looks_like_layer(port, weight))
    return is_unknown_layer and has_1d_convolutions(port)


@rule(ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.name == "grad" and not seen.is_stored)
def port_weight_gradient(port: Port, node: ast.Attribute) -> None:
    """`conv.weight.grad` of a Conv1d has rank 4, as its Parameter does."""
    weight = node.value
    if not (isinstance(weight, ast.Attribute) and weight.attr == "weight") or _is_none_test(port, node):
        return
    parent = port.parents[node]
    is_assigned_to = parent in getattr(port.parents[parent], "targets", ()) and isinstance(parent, ast.Attribute)
    if not is_assigned_to and _may_have_extra_axis(port, weight):
        port.count(node, "torch.Tensor.grad")
        port.replace(node, port.helper("weight_gradient", port.text(weight.value)))
