"""Removes statements that only chose a device or set a tuning flag.

That is what is left of `x, y = x.to(device), y.to(device)` and of `if use_cuda: model.cuda()`.
An `if` whose two branches have become the same keeps one.
"""

import ast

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
    assigns_itself = [getattr(target, "id", None) for target in targets] == list(map(port.text, values))
    if assigns_itself and not _makes_class_attribute(port, node):
        drop_statement(port, node)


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
