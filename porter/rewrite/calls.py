"""Porting one call by its row: a form where the source proves it right, a helper where only run time can tell."""

import ast

from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.binding import NUMPY_SPELLINGS, Argument, parse_signature
from porter.mapping.code import ATOM, BIT_OR, TERNARY, Code, literal_code, marked
from porter.mapping.forms import Choice, choose_form, form_template
from porter.mapping.schema import SAME
from porter.mapping.template import Item, parse_template
from porter.rewrite.adapters import adapter_name
from porter.rewrite.arguments import call_arguments
from porter.rewrite.layout import argument_text, arranged, opening_parenthesis, with_first_argument
from porter.rewrite.port import Port


def unported(port: Port, node: ast.AST, api: str, reason: Reason, advice: str) -> str:
    """Mark a todo, and give the stand-in that raises when it is reached."""
    port.mark(node, reason, f"{api} is not ported: {advice.rstrip('.')}", api)
    return port.helper("unported", literal_code(api).text)


def torch_style_callable(port: Port, node: ast.AST, row: Row) -> str:
    """Something in ms_compat that takes PyTorch's own arguments."""
    if row.todo:
        return unported(port, node, row.name, Reason.UNSUPPORTED_API, row.todo)
    if row.helper and not row.in_place:
        return marked(f"ms_compat.{row.helper}")
    name = adapter_name(port.table, row)
    port.adapters[name] = row.name
    return marked(f"ms_compat.{name}")


def constant_code(row: Row, receiver: Argument | None = None) -> Code:
    """A row that is no call: a constant, or an attribute of `receiver`."""
    return parse_template(form_template(row, row.forms[-1])).fill({"self": receiver} if receiver else {}).code


def passed_on(port: Port, call: ast.Call, callee: str, receiver: Argument | None) -> Code:
    """The call with its arguments untouched, and the receiver in front of them."""
    if receiver is None:
        return Code(callee + argument_text(port, call))
    return Code(callee + with_first_argument(port, call, receiver.code.within(TERNARY)))


def port_call(port: Port, call: ast.Call, row: Row, receiver: Argument | None = None) -> Code | None:
    """The call in MindSpore, or None if it is right as it stands."""
    if row.todo:
        return passed_on(port, call, torch_style_callable(port, call, row), receiver)
    given = call_arguments(port, call)
    declared = parse_signature(row.signature or "").names
    extras = {a.keyword: a for a in given if a.keyword in ("out", "requires_grad") and a.keyword not in declared}
    kept = [argument for argument in given if argument.keyword not in extras]
    choice = choose_form(row, kept, receiver, port.bound_names)
    if check := (choice.form and choice.form.check) or row.check:
        port.mark(call, Reason.MAY_DIFFER, f"{row.name}: {check}", row.name)
    if choice.filled:
        code = _written(port, call, choice, receiver)
    elif choice.form or (not choice.fits and not row.helper and [form.to for form in row.forms] == [SAME]):
        return None
    else:
        callee = _fallback(port, call, row, choice, hidden=any(argument.starred for argument in given))
        code = passed_on(port, call, callee, receiver)
        renamed = [a for a in kept if a.keyword not in declared and NUMPY_SPELLINGS.get(a.keyword or "") in declared]
        for argument in renamed:
            argument.keyword = NUMPY_SPELLINGS[argument.keyword or ""]
        if extras or renamed:
            first = [Item(None, receiver.code.within(TERNARY), None)] if receiver else []
            code = Code(callee + arranged(port, call, first + list(map(_as_item, kept))))
    taker = port.module.call_taking(call)
    if taker and (outer := port.row(taker.func)) and outer.name == "torch.nn.Parameter":  # which decides that itself
        extras.pop("requires_grad", None)
    for name, helper in (("requires_grad", "requires_grad_"), ("out", "write_out")):
        if name in extras and extras[name].literal not in (None, False):
            code = Code(port.helper(helper, code.text, extras[name].code.text))
    return code


def _as_item(argument: Argument) -> Item:
    if argument.starred:
        return Item(None, (argument.keyword or "*") + argument.code.within(BIT_OR), argument.position)
    return Item(argument.keyword, argument.code.within(TERNARY), argument.position)


def _fallback(port: Port, call: ast.Call, row: Row, choice: Choice, *, hidden: bool) -> str:
    if row.helper or hidden or (choice.undecided and not choice.refused):
        return torch_style_callable(port, call, row)
    if choice.undecided:
        message = f"{row.name} is ported for the default `{choice.refused}` only, and raises for any other value"
        port.mark(call, Reason.UNSUPPORTED_ARGUMENTS, message, row.name)
        return torch_style_callable(port, call, row)
    if choice.refused:
        advice = f"MindSpore has nothing like this `{choice.refused}`; compute it another way"
    elif choice.fits:
        advice = "MindSpore has no counterpart for these argument values; compute it another way"
    else:
        advice = f"porter knows only the signature ({row.signature})"
    return unported(port, call, row.name, Reason.UNSUPPORTED_ARGUMENTS, advice)


def _written(port: Port, call: ast.Call, choice: Choice, receiver: Argument | None) -> Code:
    filled = choice.filled
    assert filled is not None
    code = filled.code
    if filled.callee is not None:
        items = [item._replace(origin=None) if item.origin == -1 else item for item in filled.items]
        code = Code(filled.callee + arranged(port, call, items))
    if receiver and isinstance(call.func, ast.Attribute):
        plain = receiver.code.within(ATOM) + "."
        if code.text.startswith(plain):  # a chain keeps its line breaks
            start = port.source.span(call)[0]
            head = port.edits.text(start, port.source.span(call.func)[1] - len(call.func.attr))
            if "\n" in head and port.source.span(call.func) == (start, opening_parenthesis(port, call)):
                return Code(head + code.text[len(plain) :], code.precedence)
    return code
