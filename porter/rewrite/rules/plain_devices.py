"""A device is its plain name, such as `"cpu"`, in a project that never reads a device's `type` or `index`.

So is one that only goes to PyTorch's own functions. Under a test that an accelerator is there, that test is not made
again.
"""

import ast

from porter.analysis.names.mentions import Sign
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.analysis.values.sizes import is_named_like_settings
from porter.mapping.code import TERNARY, marked
from porter.mapping.template import Item
from porter.rewrite.arguments import call_arguments, is_simple
from porter.rewrite.layout import arranged
from porter.rewrite.placeholders import DEVICE
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.methods import member_row
from porter.rewrite.usage import is_in_annotation

_DEVICE = "torch.device"
_AVAILABLE = "torch.cuda.is_available"
_MAKING_FROM_DATA = {
    f"torch.{name}": marked(f"ms_compat.{name}") for name in ("tensor", "as_tensor", "randint", "randperm")
}
_ONLY_WITH_AN_ACCELERATOR = ("torch.cuda.is_bf16_supported", "torch.backends.cudnn.is_available")


def _calls(port: Port, node: ast.AST, *names: str) -> bool:
    row = port.row(node.func) if isinstance(node, ast.Call) else None
    return row is not None and row.name in names


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=lambda seen: seen.external == _DEVICE, before=["api_names"])
def port_annotation(port: Port, node: ast.Name | ast.Attribute) -> None:
    if is_in_annotation(port, node) and "str" not in port.bound_names and not _needs_objects(port):
        port.count(node, _DEVICE)
        port.replace(node, "str")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == _DEVICE)
def port_device(port: Port, call: ast.Call) -> None:
    match call:
        case ast.Call(_, [name], []) if _is_name(port, name) and _may_be_name(port, call):
            port.replace(call, f"{DEVICE}({port.code(name).within(TERNARY)})")
        case ast.Call(_, [ast.Constant("cuda"), ast.Name() | ast.Attribute() as index], []):
            if _may_be_name(port, call) and not port.kinds(index).shows(kinds.Null) and _is_dotted(port.text(index)):
                port.replace(call, f'{DEVICE}(f"cuda:{{{port.text(index)}}}")')


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "torch.accelerator.current_accelerator")
def port_current_accelerator(port: Port, call: ast.Call) -> None:
    if not (call.args or call.keywords) and _is_under_test(port, call):
        port.replace(call, f'{DEVICE if _may_be_name(port, call) else marked("ms_compat.Device")}("cuda")')


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "to")
def drop_move(port: Port, call: ast.Call) -> None:
    """To a device of which only the name tells, as `config.DEVICE`."""
    match call:
        case ast.Call(ast.Attribute(value) as callee, [ast.Attribute(_, name) as place], []):
            is_device = name.lower() == "device" and is_simple(place) and port.kinds(place).is_unknown
            row, receiver = member_row(port, callee) if is_device else (None, Receiver.OTHER)
            if row is None or receiver is Receiver.EITHER or port.is_rewritten(callee):
                return
            port.count(call, row.name)
            statement = port.parents[call]
            if isinstance(statement, ast.Expr) and is_simple(value):
                drop_statement(port, statement)
            else:
                port.replace(call, port.code(value))


@rule(ast.Call, stage=Stage.TIDY, when=lambda seen: seen.external in _MAKING_FROM_DATA)
def drop_device_argument(port: Port, call: ast.Call) -> None:
    """The helpers take it and ignore it. Without it, the variable that held it may go too."""
    callee, _, _ = port.text(call).partition("(")
    arguments = call_arguments(port, call)
    kept = [one for one in arguments if not (one.keyword == "device" and one.simple)]
    if callee in _MAKING_FROM_DATA.values() and len(kept) < len(arguments) and not any(one.starred for one in kept):
        items = [Item(one.keyword, one.code.within(TERNARY), one.position) for one in kept]
        port.replace(call, callee + arranged(port, call, items))


@rule(ast.BoolOp, stage=Stage.TIDY)
def drop_needless_test(port: Port, node: ast.BoolOp) -> None:
    match node:
        case ast.BoolOp(ast.And(), [first, second]) if _calls(port, first, _AVAILABLE):
            if _calls(port, second, *_ONLY_WITH_AN_ACCELERATOR):
                port.replace(node, port.code(second))


def _is_dotted(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _needs_objects(port: Port) -> bool:
    return port.names.any_file_mentions(Sign.DEVICE_OBJECTS.key)


def _is_name(port: Port, node: ast.expr) -> bool:
    """Not a tensor's device, which MindSpore spells differently."""
    value = port.kinds(node)
    is_option = value.is_unknown and isinstance(node, ast.Attribute) and is_named_like_settings(node.value)
    return (value.likely(kinds.Str) or is_option) and "torch.device" not in port.source.segment(node)


def _may_be_name(port: Port, call: ast.Call) -> bool:
    """The placeholder is written out when the file is tidied, which skipped code and f-strings prevent."""
    if port.skipped.statements or port.module.enclosing(call, (ast.JoinedStr,)):
        return False
    if _only_places_tensors(port, call):
        return DEVICE not in port.text(call)
    if _needs_objects(port):
        return False
    outer = port.parents[call]
    targets = outer.targets if isinstance(outer, ast.Assign) else []
    # The search for `.type` finds only values that are named as devices.
    is_named_as_device = all("dev" in last_name(target).lower() for target in targets)
    return is_named_as_device and not isinstance(outer, ast.Attribute | ast.withitem) and DEVICE not in port.text(call)


def _only_places_tensors(port: Port, device: ast.expr) -> bool:
    """It goes only to PyTorch's own functions and to `.to`, at once or under a local name."""
    match port.parents[device]:
        case ast.Assign([ast.Name() as name]) if port.module.function(name):
            binding = port.module.scopes.stored[name]
            is_local = binding.scope.node is port.module.function(name)
            return is_local and all(_is_placing(port, use) for use in binding.uses)
    return _is_placing(port, device)


def _is_placing(port: Port, device: ast.expr) -> bool:
    taker = port.module.call_taking(device)
    if taker is None or _calls(port, taker, _DEVICE):
        return False
    if isinstance(taker.func, ast.Attribute) and taker.func.attr == "to" and not port.api(taker.func):
        return member_row(port, taker.func)[1] in (Receiver.TENSOR, Receiver.MODULE)
    return (port.api(taker.func) or "").startswith("torch.")


def _is_under_test(port: Port, node: ast.AST) -> bool:
    for outer in port.module.ancestors(node):
        if isinstance(outer, ast.If) and node in outer.body and _proves_accelerator(port, outer.test):
            return True
        if isinstance(outer, ast.IfExp) and node is outer.body and _proves_accelerator(port, outer.test):
            return True
        node = outer
    return False


def _proves_accelerator(port: Port, test: ast.AST) -> bool:
    match test:
        case ast.BoolOp(ast.And(), operands):
            return any(_proves_accelerator(port, operand) for operand in operands)
        case ast.Name():
            values = [binding.node for binding in port.module.scopes.reaching.get(test, ())]
            is_one_value = len(values) == 1 and not any(node is test for node in ast.walk(values[0]))
            return is_one_value and not isinstance(values[0], ast.Name) and _proves_accelerator(port, values[0])
    return _calls(port, test, _AVAILABLE)
