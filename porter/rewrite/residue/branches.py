"""Keeping only the branch of an `if` that is taken, and removing one that has nothing left in it."""

import ast
import re

from porter.analysis.names.regions import block_of
from porter.analysis.source.syntax import descendants, first_line
from porter.rewrite.placeholders import PASS
from porter.rewrite.residue.draft import Draft, end_line, is_harmless

_CHANGING_A_FUNCTION = (ast.Yield, ast.YieldFrom, ast.Global, ast.Nonlocal)  # even where they are never reached
_LEAVING = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_ELSE = re.compile(r"[ \t]*(?:else|elif)\b")


def keep_taken_branch(draft: Draft, node: ast.If, is_true: bool) -> None:
    """The comments in the other branch go with the code that they explain."""
    taken, dropped = (node.body, node.orelse) if is_true else (node.orelse, node.body)
    unreachable = _unreachable_after(draft, node, taken)
    if _changes_function([*dropped, *unreachable]):
        return
    is_elif = _is_elif(draft, node)
    if not taken and not is_elif:
        draft.remove(node, keeps_comments=False)
        return
    last = end_line([node, *unreachable][-1])
    if not draft.claim(node.lineno, last):
        return
    if not taken:
        lines = []
    elif _is_elif(draft, taken[0]):
        lines = draft.lines(taken[0].lineno, end_line(node))
        lines[0] = lines[0] if is_elif else lines[0].replace("elif", "if", 1)
    elif is_elif:
        indent = draft.source.indent(node.lineno)
        depth = draft.source.indent(first_line(taken[0])) if draft.starts_line(taken[0]) else indent + "    "
        lines = [f"{indent}else:{draft.source.newline}", *_block_lines(draft, taken, depth)]
    else:
        lines = _block_lines(draft, taken, draft.source.indent(node.lineno))
    draft.replace_lines(node.lineno, last, "".join(lines))


def _is_elif(draft: Draft, node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and draft.text.startswith("elif", draft.source.span(node)[0])


def _unreachable_after(draft: Draft, node: ast.If, taken: list[ast.stmt]) -> list[ast.stmt]:
    """The fallback that follows `if True: return …`."""
    if not (taken and isinstance(taken[-1], _LEAVING) and draft.module.function(node)):
        return []
    block = block_of(draft.module, node)
    return block[block.index(node) + 1 :]


def _changes_function(statements: list[ast.stmt]) -> bool:
    return any(isinstance(inner, _CHANGING_A_FUNCTION) for one in statements for inner in descendants(one))


def _block_lines(draft: Draft, block: list[ast.stmt], indent: str) -> list[str]:
    """With the comments that open it, at a new depth."""
    first, last = first_line(block[0]), end_line(block[-1])
    if not draft.starts_line(block[0]):  # if flag: x = 1
        return [indent + draft.text[draft.source.span(block[0])[0] : draft.source.line_starts[last]]]
    old_indent = draft.source.indent(first)
    while draft.source.line(first - 1).strip()[:1] in ("", "#"):
        first -= 1
    in_strings = _lines_inside_strings(block)
    lines = []
    for number, line in enumerate(draft.lines(first, last), first):
        is_moved = line.startswith(old_indent) and number not in in_strings
        lines.append(indent + line.removeprefix(old_indent) if is_moved else line)
    return lines


def _lines_inside_strings(block: list[ast.stmt]) -> set[int]:
    strings = [node for one in block for node in descendants(one) if isinstance(node, ast.Constant | ast.JoinedStr)]
    return {number for node in strings for number in range(node.lineno + 1, end_line(node) + 1)}


def remove_emptied_branches(draft: Draft) -> None:
    for filler in draft.uses_of(PASS):
        statement = draft.module.statement(filler)
        outer = draft.parents[statement]
        if len(block_of(draft.module, statement)) > 1:
            draft.remove(statement)
        elif not isinstance(outer, ast.If):
            continue
        elif outer.orelse == [statement]:
            _remove_else(draft, outer)
        elif not outer.orelse and is_harmless(outer.test):
            _remove_if(draft, outer)


def _remove_if(draft: Draft, node: ast.If) -> None:
    if _is_elif(draft, node):
        _remove_clause(draft, node, node.lineno)
    else:
        draft.remove(node)


def _remove_else(draft: Draft, node: ast.If) -> None:
    first = end_line(node.body[-1]) + 1
    while not _ELSE.match(draft.source.line(first)):
        first += 1
    _remove_clause(draft, node, first)


def _remove_clause(draft: Draft, node: ast.If, first: int) -> None:
    """From that line to the end of the statement. Its comments stay."""
    last = end_line(node)
    if draft.claim(first, last):
        draft.replace_lines(first, last, draft.comments(first, last, draft.source.indent(node.lineno)))
