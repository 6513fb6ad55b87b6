"""Folds a condition that porting has made constant, such as `torch.backends.mps.is_available()`.

Only the branch that is taken stays, and a todo in another goes with it. A variable that held such a constant or a
device goes once nothing reads it. The author's own `if False:` stays, and so does every command-line option.
"""

import ast

from porter.rewrite.placeholders import FALSE, TRUE
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.unused import is_spare_global

_PLACEHOLDERS = {"True": TRUE, "False": FALSE}


def _may_become_constant(seen: Seen) -> bool:
    return seen.is_api or seen.name in ("hasattr", "getattr") or seen.name.startswith("is_")


@rule(ast.Call, ast.Attribute, ast.Compare, stage=Stage.TIDY, when=_may_become_constant)
def note_constant(port: Port, node: ast.expr) -> None:
    """`porter.rewrite.residue` folds it, once every rule has written into the branches."""
    placeholder = _PLACEHOLDERS.get(port.text(node)) if port.is_rewritten(node) else None
    if placeholder and _may_decide(port, node) and not port.module.enclosing(node, (ast.JoinedStr,)):
        port.replace(node, placeholder)


def _may_decide(port: Port, node: ast.expr) -> bool:
    match port.parents[node]:
        case ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.If():
            return True
        case ast.IfExp(test):
            return test is node
        case ast.Assign([ast.Name(name)]):
            return port.module.function(node) is not None or is_spare_global(port, name)
    return False
