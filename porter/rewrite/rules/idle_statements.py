"""Removes statements that only chose a device or set a tuning flag.

That is what is left of `x, y = x.to(device), y.to(device)` and of `if use_cuda: model.cuda()`.
An assignment of which a part still does something keeps that part.
An `if` whose two branches have become the same keeps one.
"""

import ast

from porter.mapping.code import TERNARY
from porter.rewrite.arguments import is_pure
from porter.rewrite.placeholders import PASS, TRUE
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement, has_siblings_left
from porter.rewrite.rule import Stage, rule

_MAX_STATEMENTS = 8  # a longer `if` does real work, and building its text to find that out is slow


@rule(ast.Assign, stage=Stage.TIDY)
def drop_assignment(port: Port, node: ast.Assign) -> None:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            pass
        case ast.Assign([ast.Name()] as targets, value):
            values = [value]
        case _:
            return
    if port.is_rewritten(node) or not any(map(port.is_rewritten, values)):
        return
    is_paired = len(targets) == len(values) and not any(isinstance(one, ast.Starred) for one in (*targets, *values))
    if not is_paired or _makes_class_attribute(port, node):
        return
    pairs = zip(targets, values, strict=True)
    working = [(target, value) for target, value in pairs if getattr(target, "id", None) != port.text(value)]
    if not working:
        drop_statement(port, node)
    elif len(working) < len(targets) and _may_shorten(port, node, targets):
        kept_targets = ", ".join(port.text(target) for target, _ in working)
        kept_values = ", ".join(port.code(value).within(TERNARY) for _, value in working)
        port.replace(node, f"{kept_targets} = {kept_values}")


def _may_shorten(port: Port, node: ast.Assign, targets: list[ast.expr]) -> bool:
    """It is one line, and nothing else in it assigns to a name that is left out."""
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    assigns_inside = any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))
    return len(names) == len(targets) and not assigns_inside and "\n" not in port.text(node)


def _makes_class_attribute(port: Port, node: ast.Assign) -> bool:
    return isinstance(port.module.enclosing(node, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)), ast.ClassDef)


@rule(ast.If, stage=Stage.TIDY)
def drop_branch(port: Port, node: ast.If) -> None:
    statements = [*node.body, *node.orelse]
    if len(statements) > _MAX_STATEMENTS or not all(map(port.is_rewritten, statements)):
        return
    head, *rest = port.text(node).splitlines()
    is_idle = bool(rest) and all(line.strip() in (PASS, "else:") for line in rest)
    if not (is_idle and head.startswith("if") and "unported" not in head and is_pure(port, node.test)):
        return
    starts = port.source.line_starts
    has_comments = "#" in port.source.text[starts[node.lineno - 1] : starts[node.end_lineno or node.lineno]]
    if not has_comments and has_siblings_left(port, node):
        port.replace_lines(node, "")


@rule(ast.If, stage=Stage.TIDY)
def merge_equal_branches(port: Port, node: ast.If) -> None:
    """The two differed only in where they compute."""
    match node:
        case ast.If(test, [ast.Assign() | ast.Return() | ast.Expr() as first], [second]):
            if port.is_rewritten(node) or port.skipped.statements or port.text(first) != port.text(second):
                return
            was_different = port.source.segment(first) != port.source.segment(second)
            has_comments = "#" in port.source.text[slice(*port.source.span(node))]
            if was_different and not has_comments and is_pure(port, test) and "unported" not in port.text(test):
                port.replace(test, TRUE)
