"""Gives PyTorch's names their meaning in `eval` and in `globals()[name]`.

In a port `nn` is MindSpore's, whose layers have other defaults. So `eval(text)` gets tables of ported names in place of
`nn`, `F` and `torch`, with what the project's strings and configuration files spell, such as `nn.Upsample`. Any other
name raises. Code in a string is not ported further: a method of tensors in it, or PyTorch in `exec`, gets a mark.
"""

import ast
import re

from porter.findings import Reason
from porter.mapping.code import NAMESPACES, literal_code
from porter.mapping.members import members_in
from porter.mapping.schema import SAME, TENSOR
from porter.rewrite.lookups import candidates, table_for
from porter.rewrite.port import Port
from porter.rewrite.possible_strings import GAP, PossibleStrings, possible_strings
from porter.rewrite.rule import Stage, rule
from porter.rewrite.spelled_names import spelled_in_project
from porter.rewrite.values import kept_value

_NAME = re.compile(rf"(?<![\w.{GAP})\]])[A-Za-z_][\w.{GAP}]*")
_METHOD = re.compile(r"([\w.]*)\.(\w+)\(")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "eval" and not seen.external)
def port_eval(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and len(call.args) == 1 and port.is_builtin(call.func, "eval")):
        return
    code = possible_strings(port.module, call.args[0])
    _mark_tensor_methods(port, call, code)
    names = _names_in(code)
    if _may_start_with_any_name(code):
        names |= {name for name in spelled_in_project(port).dotted if _is_ported_here(port, name)}
        names |= _imported_classes(port)
        names |= set(NAMESPACES)  # these would quietly be MindSpore's
    if entries := _namespace_entries(port, call, names) | _api_entries(port, call, names):
        port.replace(call, f"eval({port.text(call.args[0])}, {_globals_with(entries)}, locals())")


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.name == "globals")
def port_globals(port: Port, call: ast.Call) -> None:
    """The import that brought `Adam` is gone from the port."""
    key = _key_read(port, call) if port.uses_torch and port.is_builtin(call.func, "globals") else None
    if key is None:
        return
    strings = possible_strings(port.module, key)
    names = strings.matching(port.bound_names)
    if strings.is_open and not _is_setting_read(port, call):
        names |= _imported_classes(port)
    if entries := _api_entries(port, call, names):
        port.replace(call, _globals_with(entries))


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name == "exec")
def mark_exec(port: Port, call: ast.Call) -> None:
    if not (port.uses_torch and call.args and port.is_builtin(call.func, "exec")):
        return
    names = _names_in(possible_strings(port.module, call.args[0]))
    if any(port.global_api(name.partition(".")[0]) for name in names):
        port.mark(call, Reason.NAME_IN_TEXT, "the code in this string uses PyTorch, and is not ported; write it out")


def _key_read(port: Port, scope: ast.Call) -> ast.expr | None:
    match port.parents[scope]:
        case ast.Subscript(value, key, ast.Load()) if value is scope:
            return key
        case ast.Compare(key, [ast.In() | ast.NotIn()]) if key is not scope:
            return key
        case ast.Attribute(_, "get") as method if (call := port.module.call_of(method)) and call.args:
            return call.args[0]
    return None


def _names_in(code: PossibleStrings) -> set[str]:
    return {name for shape in code.shapes for name in _NAME.findall(shape)}


def _is_setting_read(port: Port, scope: ast.Call) -> bool:
    """`{name: globals()[name] for name in options}` collects a script's settings."""
    return isinstance(port.parents[port.parents[scope]], ast.DictComp)


def _may_start_with_any_name(code: PossibleStrings) -> bool:
    return any(shape.startswith(GAP) for shape in code.shapes)


def _imported_classes(port: Port) -> set[str]:
    """With the functions that the project spells, or that the file imports without ever naming them."""
    imported = [binding for binding in port.imported_bindings if port.global_api(binding.name)]
    words = spelled_in_project(port).words if imported else set()
    return {one.name for one in imported if one.name[0].isupper() or one.name.lower() in words or not one.uses}


def _namespace_entries(port: Port, call: ast.Call, names: set[str]) -> dict[str, str]:
    entries = {}
    for name in sorted(names):
        first, _, rest = name.partition(".")
        namespace = members_in(port.table).namespace(port.global_api(first) or "")
        if namespace and (rest or first in NAMESPACES):
            entries[first] = table_for(port, call, namespace, _members_meant(port, namespace, rest))
    return entries


def _api_entries(port: Port, call: ast.Call, names: set[str]) -> dict[str, str]:
    entries = {}
    for name in sorted({dotted.partition(".")[0] for dotted in names}):
        row = port.table.get(port.global_api(name) or "")
        if row and not (row.todo or row.namespace):
            entries[name] = kept_value(port, call, row.name).text
    return entries


def _globals_with(entries: dict[str, str]) -> str:
    items = [f"{literal_code(name).text}: {value}" for name, value in entries.items()]
    return f"{{**globals(), {', '.join(items)}}}"


def _is_ported_here(port: Port, dotted: str) -> bool:
    first, _, rest = dotted.partition(".")
    row = port.table.get(f"{api}.{rest}") if (api := port.global_api(first)) else None
    return row is not None and not (row.todo or row.namespace)


def _members_meant(port: Port, namespace: str, dotted: str) -> set[str]:
    """Also where run time fills in a part, as in `f"nn.{name}()"`."""
    if GAP not in dotted:
        return {dotted}
    inner, dot, last = dotted.rpartition(".")
    owner = members_in(port.table).namespace(f"{namespace}.{inner}") if inner else namespace
    return {inner + dot + name for name in candidates(port, owner or "", PossibleStrings(frozenset({last})))}


def _mark_tensor_methods(port: Port, call: ast.Call, code: PossibleStrings) -> None:
    for shape in sorted(code.shapes):
        for receiver, method in _METHOD.findall(shape):
            row = port.table.member(TENSOR, method)
            is_imported = receiver.partition(".")[0] in {binding.name for binding in port.imported_bindings}
            if row and not is_imported and [form.to for form in row.forms] != [SAME]:
                message = f"`.{method}()` in this string is not ported, and means something else on a MindSpore tensor"
                port.mark(call, Reason.NAME_IN_TEXT, message, row.name)
