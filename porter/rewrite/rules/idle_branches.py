"""What is left of `if use_cuda: model.cuda()`."""

import ast

from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port
from porter.rewrite.removal import has_siblings_left
from porter.rewrite.rule import Stage, rule


@rule(ast.If, stage=Stage.TIDY)
def drop_branch(port: Port, node: ast.If) -> None:
    statements, last = [*node.body, *node.orelse], node.end_lineno or node.lineno
    if not port.uses_torch or len(statements) > 8 or any(isinstance(one, ast.Pass | ast.If) for one in statements):
        return
    head, *rest = port.text(node).splitlines()
    is_idle = bool(rest) and all(line.strip() in ("pass", "else:") for line in rest)
    if not (is_idle and head.startswith("if") and "unported" not in head and is_pure(port, node.test)):
        return
    start, end = port.source.line_starts[node.lineno - 1], port.source.line_starts[last]
    if "#" not in port.source.text[start:end] and has_siblings_left(port, node):
        port.replace_lines(node, "")
