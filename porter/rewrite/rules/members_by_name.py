"""Ports `hasattr`, `getattr` and `setattr` with PyTorch's names for the members of a layer or a tensor.

`hasattr(m, "eval")` holds for a Cell. `getattr(layer, "weight")` finds `gamma`, `getattr(x, name)` a ported method, and
`m.forward` of something that may be a layer its `construct`. A name that is known only at run time is taken to be one
of those that the project spells; any other method of a tensor raises.
"""

import ast

from porter.analysis.names.mentions import Mention
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.receivers import Receiver
from porter.analysis.values.sizes import is_named_like_settings
from porter.findings import Reason
from porter.mapping import Row, settings
from porter.mapping.code import literal_code, marked
from porter.mapping.members import members_in
from porter.mapping.schema import MODULE, SAME, TENSOR
from porter.rewrite.calls import torch_style_callable
from porter.rewrite.lookups import candidates
from porter.rewrite.port import Port
from porter.rewrite.possible_strings import PossibleStrings, possible_strings
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.layer_attributes import spellings
from porter.rewrite.usage import local_reads

_VERBS = ("hasattr", "getattr", "setattr")
_KINDS = {TENSOR: kinds.Tensor, MODULE: kinds.Layer}
_CLASSES = {TENSOR: "ms.Tensor", MODULE: "nn.Cell"}
_KEYWORDS = {TENSOR: "tensor", MODULE: "cell"}  # of ms_compat.by_name


@rule(
    ast.Call,
    stage=Stage.PREPARE,
    when=lambda seen: seen.name in _VERBS,
    before=["containers"],
    after=["layer_settings"],
)
def port_owner(port: Port, call: ast.Call) -> None:
    """Look through a view that knows PyTorch's names."""
    if not _is_about_a_value(port, call):
        return
    owner, key = call.args[:2]
    names = possible_strings(port.module, key)
    members = _ported_members(port, call, names)
    if members or _may_be_renamed(port, call, names):
        port.replace(owner, port.helper("by_name", port.text(owner), *members))
    elif port.uses_torch and (_may_be_kept_elsewhere(port, owner, names) or _may_set_buffer(port, call)):
        port.replace(owner, port.helper("torch_names", port.text(owner)))


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "hasattr")
def port_literal_test(port: Port, call: ast.Call) -> None:
    if not (_is_about_a_value(port, call) and _is_literal_test(port, call)):
        return
    owner, key = call.args
    name = ast.literal_eval(key)
    classes = [marked(_CLASSES[one]) for one in _owners(port, owner, is_sure_name=True) if _lacks(port, one, name)]
    if classes and (port.uses_torch or name in settings("cell")["methods"]):
        port.replace(call, port.helper("has_member", port.text(owner), port.text(key), *classes))


@rule(ast.Attribute, stage=Stage.GENERAL, when=lambda seen: seen.name == "forward", after=["cell_classes"])
def port_forward(port: Port, node: ast.Attribute) -> None:
    """Read or assigned, on something that is not known to be a layer."""
    if node in port.externals or port.module.call_of(node) or not port.kinds(node.value).may_be():
        return
    if port.uses_torch or not any(
        "forward" in cls.own_methods for cls in port.inference.classes.defined_in(port.module)
    ):
        port.replace(node, f"{port.helper('by_name', port.text(node.value))}.forward")


@rule(ast.Constant, stage=Stage.PREPARE, when=lambda seen: seen.name == "forward")
def mark_forward_as_key(port: Port, node: ast.Constant) -> None:
    match port.parents[node]:
        case ast.Compare(_, [ast.In() | ast.NotIn()], [holder]) | ast.Subscript(holder):
            is_key = port.source.segment(holder).endswith(".__dict__") or port.source.segment(holder).startswith(
                "vars("
            )
        case ast.Call(callee):
            is_key = port.externals.get(callee, "").endswith(("patch.object", "attrgetter", "methodcaller"))
        case _:
            is_key = False
    if is_key and port.uses_torch:
        port.mark(
            node, Reason.NAME_IN_TEXT, 'a Cell\'s "forward" is called "construct"; change the name if this is one'
        )


@rule(
    ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external in ("operator.methodcaller", "operator.attrgetter")
)
def mark_operator(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and call.args):
        return
    for name in sorted(possible_strings(port.module, call.args[0]).known - {"forward"}):
        row = port.table.member(TENSOR, name) or port.table.member(MODULE, name)
        if row and not _is_same(row):
            message = f"`{name}` by name is not ported, and differs on a MindSpore tensor or Cell; use a lambda"
            port.mark(call, Reason.NAME_IN_TEXT, message, row.name)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external == "functools.reduce")
def port_walk_along_path(port: Port, call: ast.Call) -> None:
    """`reduce(getattr, "norm.weight".split("."), model)`."""
    if len(call.args) != 3 or not (port.uses_torch and port.is_builtin(call.args[0], "getattr")):
        return
    if port.kinds(call.args[2]).may_be(kinds.Layer):
        port.replace(call.args[0], marked("ms_compat.layer_parameter"))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external == "operator.attrgetter")
def mark_path_to_tensor(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and call.args):
        return
    paths = possible_strings(port.module, call.args[0]).known
    if any(path.rpartition(".")[2] in port.table.tensor_names for path in paths):
        message = "a norm or an embedding keeps its tensors under other names, such as `gamma`; use a lambda"
        port.mark(call, Reason.NAME_IN_TEXT, message)


@rule(ast.Attribute, stage=Stage.PREPARE, when=lambda seen: seen.name in ("_parameters", "_buffers"))
def mark_table_of_any_layer(port: Port, node: ast.Attribute) -> None:
    """Looking up one name is harmless; a listing shows how a stock layer keeps its tensors."""
    parent = port.parents[node]
    is_one_name = isinstance(parent, ast.Subscript | ast.Compare) or getattr(parent, "attr", "") in ("get", "pop")
    if is_one_name or last_name(node.value) == "self" or not isinstance(node.ctx, ast.Load):
        return
    layers = port.kinds(node.value)
    if layers.shows(kinds.Layer) and not layers.surely(kinds.OwnLayer):
        message = "a stock norm lists its statistics as parameters, and under MindSpore's names; use named_parameters"
        port.mark(node, Reason.NAME_IN_TEXT, f"{node.attr}: {message}")


def _is_about_a_value(port: Port, call: ast.Call) -> bool:
    if len(call.args) < 2 or not port.is_builtin(call.func, *_VERBS):
        return False
    owner = call.args[0]
    return owner not in port.externals and not isinstance(owner, ast.Starred)


def _is_literal_test(port: Port, call: ast.Call) -> bool:
    return port.is_builtin(call.func, "hasattr") and len(call.args) == 2 and isinstance(call.args[1], ast.Constant)


def _owners(port: Port, value: ast.expr, *, is_sure_name: bool) -> list[str]:
    """Is it a tensor, a layer, or perhaps either? With nothing known, one of their names is evidence enough."""
    found = port.kinds(value)
    shown = [owner for owner, kind in _KINDS.items() if found.shows(kind)]
    if shown or not found.may_be():
        return shown
    usage = port.receivers.usage(value)
    if usage is None:
        return list(_KINDS) if is_sure_name else []
    return {Receiver.TENSOR: [TENSOR], Receiver.MODULE: [MODULE]}.get(usage, [])


def _lacks(port: Port, owner: str, name: str) -> bool:
    return bool(port.table.member(owner, name)) and name not in settings("reflection")["in_both"][owner]


def _ported_members(port: Port, call: ast.Call, names: PossibleStrings) -> list[str]:
    """The arguments for ms_compat.by_name."""
    if not port.uses_torch or port.is_builtin(call.func, "setattr") or _is_literal_test(port, call):
        return []
    value = call.args[0]
    has_default = len(call.args) > 2
    # `getattr(args, "cuda", False)` reads an option, whereas `getattr(p, "grad", None)` can only be a tensor's.
    is_sure_name = not has_default or not names.known.isdisjoint(settings("receivers")["torch_attributes"])
    arguments = []
    for owner in _owners(port, value, is_sure_name=is_sure_name and bool(names.known)):
        rows = _rows_meant(port, value, owner, names)
        is_open_method = owner == TENSOR and names.is_open and _is_about_tensor_method(port, value)
        if is_open_method or not all(map(_is_same, rows.values())):
            items = [f"{literal_code(name).text}: {_member(port, call, row)}" for name, row in sorted(rows.items())]
            arguments.append(f"{_KEYWORDS[owner]}={{{', '.join(items)}}}")
    return arguments


def _rows_meant(port: Port, value: ast.expr, owner: str, names: PossibleStrings) -> dict[str, Row]:
    rows = members_in(port.table).of(owner)
    if owner == TENSOR and _is_about_tensor_method(port, value):
        meant = candidates(port, owner, names)
    elif owner == MODULE and names.is_open and _forwards_for_plain_class(port, value):
        usable = (name for name, row in rows.items() if not (row.todo or row.check))
        meant = {name for name in usable if port.names.any_file_mentions(Mention.ATTRIBUTE.of(name))}
    elif names.is_open and _is_result_called(port, value):
        meant = rows.keys() & port.module.scopes.strings
    else:
        meant = rows.keys() & names.known
    return {name: rows[name] for name in meant if name != "forward"}


def _forwards_for_plain_class(port: Port, value: ast.expr) -> bool:
    """In the `__getattr__` of a wrapper that is no Module, through which `wrapper.eval()` reaches the model."""
    cls = port.inference.classes.around(port.module, value)
    return getattr(port.module.function(value), "name", "") == "__getattr__" and cls is not None and not cls.is_module


def _is_about_tensor_method(port: Port, owner: ast.expr) -> bool:
    """An argument of `forward` is only likely a tensor; it may be the options that `getattr` reads."""
    value = port.kinds(owner)
    return value.surely(kinds.Tensor) or (value.shows(kinds.Tensor) and _is_result_called(port, owner))


def _is_result_called(port: Port, owner: ast.expr) -> bool:
    result = port.parents[owner]
    return any(map(port.module.call_of, [result, *(local_reads(port, result) or ())]))


def _is_same(row: Row) -> bool:
    return not row.in_place and [form.to for form in row.forms] == [SAME]


def _member(port: Port, call: ast.Call, row: Row) -> str:
    if row.is_callable:
        return torch_style_callable(port, call, row)
    if _is_same(row):
        return f"property(lambda value: value.{row.short_name})"
    return f"property({torch_style_callable(port, call, row)})"


def _may_be_renamed(port: Port, call: ast.Call, names: PossibleStrings) -> bool:
    """May the name be `forward`, or one of the user's own that a Cell reserves?"""
    owner, key = call.args[:2]
    value = port.kinds(owner)
    if _is_literal_test(port, call) or value.never(kinds.Layer, kinds.OwnClass):
        return False
    if "forward" in names.known or (names.is_open and "forward" in port.module.scopes.strings and port.uses_torch):
        return True
    if isinstance(key, ast.Constant):  # the rule for reserved names changes the string itself
        return False
    renamed = {*port.table.reserved_names, *settings("cell")["methods"]}
    meant = renamed & port.module.scopes.strings if names.is_open else names.matching(renamed)
    return any(kind.cls.defines(name) for kind in value.of(kinds.OwnLayer) for name in meant)


def _may_be_kept_elsewhere(port: Port, owner: ast.expr, names: PossibleStrings) -> bool:
    """May it be something that a stock layer has under another name, such as a BatchNorm's `weight`?"""
    value = port.kinds(owner)
    if names.is_open and (value.shows(kinds.Layer) or port.receivers.usage(owner) is Receiver.MODULE):
        is_plain = all(kind.cls.stock_base and kind.cls.stock_base.name == MODULE for kind in value.of(kinds.OwnLayer))
        return not (value.likely(kinds.OwnLayer) and is_plain)
    if is_named_like_settings(owner) and not value.shows(kinds.Layer):
        return False
    meant = names.matching(port.table.layer_attribute_names)
    if value.may_be() and not meant.isdisjoint({*port.table.tensor_names, "reset_parameters"}):
        return True
    return any(spellings(port, owner, name) - {f"$self.{name}"} for name in meant)


def _may_set_buffer(port: Port, call: ast.Call) -> bool:
    """A Cell refuses assignment to a buffer."""
    owner, key, *_ = call.args
    if not port.is_builtin(call.func, "setattr") or isinstance(key, ast.Constant):
        return False
    has_buffers = "register_buffer" in port.module.attributes_by_name
    return has_buffers and port.kinds(owner).shows(kinds.Layer) and not port.kinds(call.args[-1]).shows(kinds.Layer)
