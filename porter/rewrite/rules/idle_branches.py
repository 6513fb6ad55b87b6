"""What is left of `if use_cuda: model.cuda()`."""

import ast

from porter.analysis.names.regions import block_of
from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port


def drop_branch(port: Port, node: ast.If) -> None:
    statements, last = [*node.body, *node.orelse], node.end_lineno or node.lineno
    if not port.uses_torch or len(statements) > 8 or any(isinstance(one, ast.Pass | ast.If) for one in statements):
        return
    head, *rest = port.text(node).splitlines()
    is_idle = bool(rest) and all(line.strip() in ("pass", "else:") for line in rest)
    if not (is_idle and head.startswith("if") and "unported" not in head and is_pure(port, node.test)):
        return
    block = block_of(port.module, node)
    start, end = port.source.line_starts[node.lineno - 1], port.source.line_starts[last]
    if "#" not in port.source.text[start:end] and any(one not in port.settled for one in block if one is not node):
        port.edits.replace(start, end, "")
        port.settled.add(node)


RULES = {ast.If: drop_branch}
