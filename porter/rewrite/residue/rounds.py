"""Each removal may leave more to remove, so they are repeated until nothing changes."""

import ast
from collections.abc import Callable

from porter.rewrite.placeholders import PASS
from porter.rewrite.residue import branches, conditions
from porter.rewrite.residue.draft import Draft
from porter.rewrite.residue.variables import PORTERS_VALUES, remove_unread_variables
from porter.rewrite.syntax_check import check_syntax


def without_residue(text: str, is_spare_global: Callable[[str], bool]) -> str:
    while any(sign in text for sign in (*PORTERS_VALUES, PASS)):
        draft = Draft(text)
        _fold_conditions(draft)
        branches.remove_emptied_branches(draft)
        remove_unread_variables(draft, is_spare_global)
        if not draft.edits:
            break
        text = draft.edits.result()
        check_syntax(draft.source, draft.module.tree, draft.edits, text)
    return text


def _fold_conditions(draft: Draft) -> None:
    for expression in conditions.decided_expressions(draft):
        code = conditions.folded(draft, expression)
        statement = draft.parents[expression]
        if isinstance(statement, ast.If) and code.text in conditions.TRUTH:
            branches.keep_taken_branch(draft, statement, conditions.TRUTH[code.text])
        else:
            conditions.write(draft, expression, code)
