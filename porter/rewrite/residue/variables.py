"""Removing variables that only said where to compute, once nothing reads them."""

import ast

from porter.analysis.names.bindings import Binding
from porter.mapping.code import Code, precedence_of
from porter.rewrite.fitting import parenthesized
from porter.rewrite.placeholders import DEVICE, FALSE, TRUE
from porter.rewrite.residue.draft import Draft, is_harmless

# One of these in a value shows that porter wrote it.
PORTERS_VALUES = ("\0ms_compat\0.Device(", "\0ms\0.get_current_device(", DEVICE, TRUE, FALSE)


def remove_unread_variables(draft: Draft) -> None:
    for scope in draft.module.scopes.of.values():
        if not isinstance(scope.node, ast.FunctionDef | ast.Module):
            continue
        for name, bindings in scope.bindings.items():
            if any(binding.uses for binding in bindings):
                continue
            statements = _spare_assignments(draft, bindings)
            if statements and draft.shows_every_use(scope, name):
                for statement in statements:
                    draft.remove(statement)


def _spare_assignments(draft: Draft, bindings: list[Binding]) -> list[ast.Assign]:
    """All of a variable's assignments, if they do nothing else and porter has written one of their values."""
    statements = []
    for binding in bindings:
        match draft.parents.get(binding.node):
            case ast.Assign([ast.Name()], value) as statement if is_harmless(value):
                statements.append(statement)
            case _:
                return []
    is_porters = any(text in draft.segment(one.value) for one in statements for text in PORTERS_VALUES)
    return statements if is_porters else []


def write_device_names(draft: Draft) -> None:
    """The devices that are left become their plain names."""
    for placeholder in draft.uses_of(DEVICE):
        call = draft.module.call_of(placeholder)
        assert call is not None
        name = Code(draft.segment(call.args[0]), precedence_of(call.args[0]))
        text = f"({name.text})" if call.lineno != call.end_lineno else parenthesized(draft.module, call, name)
        draft.edits.replace(*draft.source.span(call), text)
