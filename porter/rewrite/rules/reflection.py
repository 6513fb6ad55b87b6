"""`hasattr`, `getattr` and `setattr` on PyTorch's namespaces and on layers."""

import ast
import re

from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.code import literal_code
from porter.rewrite.calls import unported
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule
from porter.rewrite.rules.layer_attributes import spellings
from porter.rewrite.values import api_value

_VERBS = ("hasattr", "getattr", "setattr")


def _is_looked_into(port: Port, node: ast.expr) -> bool:
    outer = port.parents[node]
    return isinstance(outer, ast.Call) and port.is_builtin(outer.func, "hasattr", "getattr") and outer.args[0] is node


def _name_pattern(port: Port, key: ast.expr) -> re.Pattern[str]:
    """The names that `f"Conv{rank}d"` or `"conv%dd" % rank` can give, also through a variable."""
    values = [b.node for b in port.module.scopes.reaching.get(key, ())] if isinstance(key, ast.Name) else [key]
    shapes = []
    for value in values:
        while isinstance(value, ast.Call | ast.Attribute) or isinstance(getattr(value, "op", None), ast.Mod):
            value = next(ast.iter_child_nodes(value))
        parts = [part for part in ast.walk(value) if isinstance(part, ast.Constant) and isinstance(part.value, str)]
        parts.sort(key=lambda part: (part.lineno, part.col_offset))
        words = [word for part in parts for word in re.split(r"%\w|\{.*?}", str(part.value)) if word]
        shapes += [r"\w*" + r"\w*".join(map(re.escape, words)) + r"\w*"] if any(len(w) > 2 for w in words) else []
    return re.compile("|".join(shapes))


def _on_namespace(port: Port, call: ast.Call, verb: str, namespace: str) -> None:
    key = call.args[1]
    if isinstance(key, ast.Constant):
        name = f"{namespace}.{key.value!s}"
        row = port.table.get(name)
        if verb == "hasattr":  # feature tests choose between a fast path and a fallback: take the one that is ported
            port.replace(call, str(bool(row and not row.todo)))
        elif row and row.namespace and _is_looked_into(port, call):
            return
        elif (row and not row.todo) or len(call.args) == 2:
            port.replace(call, api_value(port, call, name))
        else:
            port.replace(call, port.code(call.args[2]))
        return
    offered = [row for row in port.table.rows.values() if row.owner == namespace and row.is_callable and not row.todo]
    spelled = _name_pattern(port, key)
    named = [
        row for row in offered if row.short_name in port.module.scopes.strings or spelled.fullmatch(row.short_name)
    ]
    rows = named + [row for row in offered if row.topic.endswith("activations") and row not in named]
    if not rows:
        advice = "the name is only known at run time; look it up in a dict of MindSpore's functions"
        stand_in = unported(port, call, f"{verb}({namespace}, ...)", Reason.UNSUPPORTED_ARGUMENTS, advice)
        port.replace(call, f"{stand_in}({port.text(key)})")
        return
    members = ", ".join(f"{row.short_name}={api_value(port, call, row.name).text}" for row in rows)
    table = f"_{namespace.replace('.', '_')}"
    if table not in port.lookups:
        port.lookups.add(table)
        top = next(node for node in [call, *port.module.ancestors(call)] if port.parents[node] is port.module.tree)
        lines = [f"    {member}," for member in members.split(", ")]
        opening = port.helper("Namespace", literal_code(namespace).text)[:-1].replace("(", "(\n    ", 1).split("\n")
        port.insert_above(top, f"{table} = {opening[0]}", f"{opening[1]},", *lines, ")", "", "")
    port.replace(call.args[0], table)


def _namespace_row(port: Port, node: ast.expr) -> Row | None:
    """Also through `getattr(torch, "compiler", None)`."""
    match node:
        case ast.Call(callee, [owner, ast.Constant(str(name)), *_]) if port.is_builtin(callee, "getattr"):
            outer = _namespace_row(port, owner)
            return port.table.get(f"{outer.name}.{name}") if outer and outer.namespace else None
    return port.row(node)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name in _VERBS)
def port_call(port: Port, call: ast.Call) -> None:
    if len(call.args) < 2 or not port.is_builtin(call.func, *_VERBS):
        return
    verb, (owner, key) = ast.unparse(call.func), call.args[:2]
    row = _namespace_row(port, owner)
    if row and row.namespace and verb != "setattr":
        _on_namespace(port, call, verb, row.name)
    elif port.uses_torch and isinstance(key, ast.Constant) and key.value in port.table.layer_attribute_names:
        options = spellings(port, owner, str(key.value))
        is_unknown_layer = "unknown" in port.tags(owner) and key.value in ("weight", "running_mean", "running_var")
        if is_unknown_layer or options - {f"$self.{key.value!s}"}:
            port.replace(owner, port.helper("torch_names", port.text(owner)))
    elif (
        (
            verb == "setattr"
            and not isinstance(key, ast.Constant)
            and "register_buffer" in port.module.attributes_by_name
        )
        and "module" in port.tags(owner)
        and "module" not in port.tags(call.args[-1])
    ):
        port.replace(owner, port.helper("torch_names", port.text(owner)))
