"""`torch.cuda.manual_seed(seed)` goes where `torch.manual_seed(seed)` stands beside it, which seeds the device too."""

import ast
from itertools import takewhile

from porter.analysis.names.regions import block_of
from porter.analysis.source.syntax import last_name
from porter.rewrite.arguments import is_pure
from porter.rewrite.port import Port
from porter.rewrite.removal import drop_statement
from porter.rewrite.rule import Seen, Stage, rule


def _seeds_accelerator(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and row.name == "torch.cuda.manual_seed"


@rule(ast.Call, stage=Stage.SPECIAL, when=_seeds_accelerator)
def drop_second_seed(port: Port, call: ast.Call) -> bool:
    statement = port.parents[call]
    if not isinstance(statement, ast.Expr) or len(call.args) != 1 or not is_pure(port, call.args[0]):
        return False
    outer = port.parents[statement]
    anchors = [statement, outer] if isinstance(outer, ast.If) and _only_sets_up(outer) else [statement]
    beside = [other for anchor in anchors for other in _neighbours(port, anchor)]
    if not any(_seeds_everything(port, other, call.args[0]) for other in beside):
        return False
    drop_statement(port, statement)
    return True


def _neighbours(port: Port, statement: ast.stmt) -> list[ast.stmt]:
    """On both sides, as far as nothing draws a number or changes the seed."""
    block = block_of(port.module, statement)
    position = block.index(statement)
    before, after = reversed(block[:position]), block[position + 1 :]
    return [*takewhile(_only_sets_up, before), *takewhile(_only_sets_up, after)]


def _only_sets_up(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(callee)):
            return "seed" in last_name(callee) or last_name(callee) in ("print", "cprint", "info")
        case ast.Assign([ast.Attribute(owner)], ast.Constant()):
            return last_name(owner) == "cudnn"
        case ast.If(_, body, otherwise):
            return all(map(_only_sets_up, [*body, *otherwise]))
    return False


def _seeds_everything(port: Port, statement: ast.stmt, seed: ast.expr) -> bool:
    match statement:
        case ast.Expr(ast.Call(callee, [given])):
            row = port.row(callee)
            return row is not None and row.name == "torch.manual_seed" and ast.dump(given) == ast.dump(seed)
    return False
