"""Keeps what is not ported from raising while its file is imported.

A decorator that is not ported raises when the function is called. A call whose result the file only keeps for later,
in a default argument, a class attribute, a global variable or a registry, raises when that result is used. A decorator
that does nothing in a port, such as `@torch.jit.script`, is removed.
"""

import ast
import re

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.mapping import settings
from porter.mapping.code import marked
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_STAND_IN = re.compile(re.escape(marked("ms_compat.unported(")) + r"""["'][^"']*["']\)""")
_UNCHANGED = re.compile(re.escape(marked("ms_compat.unchanged")) + r"(?:\(|$)")


@rule(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, stage=Stage.PREPARE)
def port_decorators(port: Port, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
    for decorator in node.decorator_list:
        text = port.text(decorator)
        if stand_in := _STAND_IN.match(text):
            arguments = text[stand_in.end() :]
            method = f"decorator_with{arguments}" if arguments.startswith("(") else "decorator"
            port.replace(decorator, f"{stand_in[0]}.{method}")
        elif _UNCHANGED.match(text):
            _remove_decorator(port, decorator)


def _remove_decorator(port: Port, decorator: ast.expr) -> None:
    """If it has one line to itself. Its comment stays."""
    source, line = port.source, decorator.lineno
    alone = rf"([ \t]*)@ *{re.escape(source.segment(decorator))}\s*(#.*)?"
    if found := re.fullmatch(alone, source.line(line), re.DOTALL):
        indent, comment = found.groups()
        port.edits.replace(source.line_starts[line - 1], source.line_starts[line], indent + comment if comment else "")


@rule(ast.Call, stage=Stage.WRAP, when=lambda seen: seen.is_api)
def defer_call(port: Port, call: ast.Call) -> None:
    if not (port.findings and _is_kept_for_later(port, call)):
        return
    text = port.text(call)
    if stand_in := _STAND_IN.match(text):
        port.replace(call, f"{stand_in[0]}.deferred{text[stand_in.end() :]}")


def _is_registration(port: Port, call: ast.Call) -> bool:
    return last_name(call.func).startswith("register") and not port.api(call.func)


def _is_kept_for_later(port: Port, value: ast.AST) -> bool:
    parent = port.parents[value]
    if isinstance(parent, ast.Tuple | ast.List | ast.Dict | ast.IfExp):
        return value is not getattr(parent, "test", None) and _is_kept_for_later(port, parent)
    if isinstance(parent, ast.arguments):
        return True
    if isinstance(parent, ast.Expr) and isinstance(value, ast.Call):
        return (port.api(value.func) or "").startswith(tuple(settings("reflection")["imports"]["registering"]))
    if isinstance(parent, ast.keyword):
        return _is_kept_for_later(port, parent)
    if isinstance(parent, ast.Call) and value is not parent.func and not port.module.function(value):
        is_constructor = port.kinds(parent.func).surely(kinds.OwnClass)
        return _is_registration(port, parent) or (is_constructor and _is_kept_for_later(port, parent))
    if port.module.function(value) or not isinstance(parent, ast.Assign | ast.AnnAssign):
        return False
    if port.module.enclosing(value, (ast.ClassDef,)):
        return True
    target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
    binding = port.module.scopes.stored.get(target)
    if binding is None:
        return False
    is_constant = binding.name.isupper()  # for other files
    return (is_constant or bool(binding.uses)) and all(port.module.function(use) for use in binding.uses)
