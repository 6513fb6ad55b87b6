"""Folding the constants that porter wrote into conditions: `not True`, `mps and False`, `a if False else b`."""

import ast

from porter.analysis.names.bindings import Origin
from porter.mapping.code import Code, precedence_of
from porter.rewrite.fitting import breaks_lines_openly, parenthesized
from porter.rewrite.placeholders import FALSE, TRUE
from porter.rewrite.residue.draft import Draft, end_line, is_harmless

TRUTH = {TRUE: True, FALSE: False}
_CONSTANT = {True: Code(TRUE), False: Code(FALSE)}


def decided_expressions(draft: Draft) -> list[ast.expr]:
    """The outermost conditions that hold one of porter's constants, or a variable that is one."""
    found = {}
    for constant in (*draft.uses_of(TRUE), *draft.uses_of(FALSE)):
        for start in (constant, *_reads_of_constant(draft, constant)):
            found[_whole_condition(draft, start)] = True
    return list(found)


def _reads_of_constant(draft: Draft, constant: ast.expr) -> list[ast.Name]:
    match draft.parents[constant]:
        case ast.Assign([ast.Name() as target]):
            binding = draft.module.scopes.stored.get(target)
            return [use for use in binding.uses if _constant_held(draft, use)] if binding else []
    return []


def _constant_held(draft: Draft, name: ast.Name) -> str | None:
    bindings = draft.module.scopes.reaching.get(name, ())
    if len(bindings) != 1 or not _is_operand_or_test(draft, name):
        return None
    (binding,) = bindings
    is_set_once = len(binding.scope.bindings[name.id]) == 1
    if not (is_set_once and binding.origin is Origin.VALUE and isinstance(binding.node, ast.Name) and not binding.path):
        return None
    text = draft.segment(binding.node)
    return text if text in TRUTH and draft.shows_every_use(binding.scope, name.id) else None


def _is_operand_or_test(draft: Draft, node: ast.expr) -> bool:
    match draft.parents[node]:
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return True
        case ast.IfExp(test) | ast.If(test):
            return test is node
    return False


def _whole_condition(draft: Draft, node: ast.expr) -> ast.expr:
    while isinstance(parent := draft.parents[node], ast.expr) and _is_operand_or_test(draft, node):
        node = parent
    return node


def _is_tested(draft: Draft, node: ast.expr) -> bool:
    """Does only its truth matter?"""
    match draft.parents[node]:
        case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
            return test is node
        case ast.BoolOp() as outer:
            return _is_tested(draft, outer)
        case ast.UnaryOp(ast.Not()):
            return True
    return False


def folded(draft: Draft, node: ast.expr) -> Code:
    unchanged = Code(draft.segment(node), precedence_of(node))
    match node:
        case ast.Name() if constant := _constant_held(draft, node):
            return Code(constant)
        case ast.UnaryOp(ast.Not(), operand):
            inner = folded(draft, operand)
            if inner.text in TRUTH:
                return _CONSTANT[not TRUTH[inner.text]]
            if inner.text != draft.segment(operand):
                return Code(f"not {inner.within(unchanged.precedence)}", unchanged.precedence)
        case ast.IfExp(test, first, second):
            condition = folded(draft, test)
            if condition.text in TRUTH:
                return folded(draft, first if TRUTH[condition.text] else second)
            if condition.text != draft.segment(test):
                return _with_test(draft, node, condition)
        case ast.BoolOp():
            return _folded_chain(draft, node) or unchanged
    return unchanged


def _with_test(draft: Draft, node: ast.IfExp, test: Code) -> Code:
    start, end = draft.source.span(node)
    test_start, test_end = draft.source.span(node.test)
    middle = parenthesized(draft.module, node.test, test)
    return Code(draft.text[start:test_start] + middle + draft.text[test_end:end], precedence_of(node))


def _folded_chain(draft: Draft, node: ast.BoolOp) -> Code | None:
    """None if nothing changes."""
    is_and = isinstance(node.op, ast.And)
    deciding, neutral = (FALSE, TRUE) if is_and else (TRUE, FALSE)
    is_tested = _is_tested(draft, node)
    kept: list[tuple[ast.expr, Code]] = []
    for operand in node.values:
        code = folded(draft, operand)
        gives_result = operand is node.values[-1] and not is_tested and not all(_is_bool(one) for one, _ in kept)
        if code.text == neutral and not gives_result:
            continue
        if code.text == deciding and all(_may_be_left_out(one, is_tested) for one, _ in kept):
            return code
        kept.append((operand, code))
        if code.text == deciding:
            break
    if [code.text for _, code in kept] == list(map(draft.segment, node.values)):
        return None
    if len(kept) <= 1:
        return kept[0][1] if kept else Code(neutral)
    operands = [code.within(precedence_of(node) + 1) for _, code in kept]
    return Code((" and " if is_and else " or ").join(operands), precedence_of(node))


def _is_bool(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not))


def _may_be_left_out(operand: ast.expr, is_tested: bool) -> bool:
    """Before the constant that decides a chain. Outside a test, the chain may give the operand's own value."""
    return is_harmless(operand) and (is_tested or _is_bool(operand))


def write(draft: Draft, node: ast.expr, code: Code) -> None:
    before = draft.segment(node)
    if code.text == before or "#" in before or not draft.claim(node.lineno, end_line(node)):
        return
    text = parenthesized(draft.module, node, code)
    draft.edits.replace(*draft.source.span(node), f"({text})" if breaks_lines_openly(text, before) else text)
