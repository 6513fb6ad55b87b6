"""Porting one call by its row: a form where the source proves it right, a helper where only run time can tell."""

import ast

from porter.analysis.source.syntax import last_name
from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.binding import NUMPY_SPELLINGS, Argument, parse_signature
from porter.mapping.code import ATOM, BIT_OR, TERNARY, Code, literal_code, marked
from porter.mapping.forms import Choice, choose_form, form_template
from porter.mapping.schema import SAME
from porter.mapping.template import Filled, Item, parse_template
from porter.rewrite.adapters import adapter_name
from porter.rewrite.arguments import call_arguments
from porter.rewrite.layout import argument_text, arranged, opening_parenthesis, with_first_argument
from porter.rewrite.port import Port
from porter.rewrite.targets import takes_what_it_gets

# Keywords that most of PyTorch's functions take, with the helper that applies each to the result, innermost first.
_APPLIED_AFTERWARDS = {"requires_grad": "requires_grad_", "out": "write_out"}
_RECEIVER = -1  # its position among the written arguments


def stand_in(port: Port, api: str) -> str:
    """Something that can be named, and raises when it is used."""
    return port.helper("unported", literal_code(api).text)


def unported(port: Port, node: ast.AST, api: str, reason: Reason, advice: str) -> str:
    """Mark a todo, and give the stand-in that raises when it is reached."""
    port.mark(node, reason, f"{api} is not ported: {advice.rstrip('.')}", api)
    return stand_in(port, api)


def name_as_written(port: Port, node: ast.AST, row: Row) -> str:
    """One row may speak for many APIs, as `torch.sparse` does for `torch.smm`."""
    named = node.func if isinstance(node, ast.Call) else node
    if port.row(named) is row:
        return port.api(named) or row.name
    return next((alias for alias in row.aliases if alias.endswith(f".{last_name(named)}")), row.name)


def torch_style_callable(port: Port, node: ast.AST, row: Row) -> str:
    """Something in ms_compat that takes PyTorch's own arguments."""
    if row.todo:
        return unported(port, node, name_as_written(port, node, row), Reason.UNSUPPORTED_API, row.todo)
    if row.drop_in and not row.in_place:
        return marked(row.drop_in)
    if row.helper and not row.in_place:
        return marked(f"ms_compat.{row.helper}")
    name = adapter_name(port.table, row)
    port.adapters[name] = row.name
    return marked(f"ms_compat.{name}")


def constant_code(row: Row, receiver: Argument | None = None) -> Code:
    """A row that is no call: a constant, or an attribute of `receiver`."""
    template = parse_template(form_template(row, row.forms[-1]))
    return template.fill({"self": receiver} if receiver else {}).code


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
    extras = {one.keyword: one for one in given if one.keyword in _APPLIED_AFTERWARDS and one.keyword not in declared}
    arguments = [one for one in given if one.keyword not in extras]
    choice = choose_form(row, arguments, receiver, port.bound_names)
    if check := (choice.form and choice.form.check) or row.check:
        port.mark(call, Reason.MAY_DIFFER, f"{row.name}: {check}", row.name)
    if choice.filled:
        code = _written(port, call, choice.filled, receiver)
    elif _stays(row, choice):
        return None
    else:
        callee = _fallback(port, call, row, choice, has_starred=any(one.starred for one in given))
        if _respell_numpy_keywords(arguments, row) or extras:
            code = _rebuilt(port, call, callee, receiver, arguments)
        else:
            code = passed_on(port, call, callee, receiver)
    return _with_extras(port, call, code, extras) if extras else code


def _stays(row: Row, choice: Choice) -> bool:
    """The chosen form is the call itself; or MindSpore's method is PyTorch's, whatever it is given."""
    if choice.form:
        return True
    return not choice.fits and not row.helper and [form.to for form in row.forms] == [SAME]


def _respell_numpy_keywords(arguments: list[Argument], row: Row) -> bool:
    """PyTorch takes `axis` for `dim`, and a helper does not. Says whether there was such a keyword."""
    declared = parse_signature(row.signature or "").names
    has_changed = False
    for argument in arguments:
        torch_keyword = NUMPY_SPELLINGS.get(argument.keyword or "")
        if argument.keyword not in declared and torch_keyword in declared:
            argument.keyword = torch_keyword
            has_changed = True
    return has_changed


def _rebuilt(port: Port, call: ast.Call, callee: str, receiver: Argument | None, arguments: list[Argument]) -> Code:
    items = [Item(None, receiver.code.within(TERNARY), None)] if receiver else []
    items += map(_as_item, arguments)
    return Code(callee + arranged(port, call, items))


def _as_item(argument: Argument) -> Item:
    if argument.starred:
        return Item(None, (argument.keyword or "*") + argument.code.within(BIT_OR), argument.position)
    return Item(argument.keyword, argument.code.within(TERNARY), argument.position)


def _with_extras(port: Port, call: ast.Call, code: Code, extras: dict[str, Argument]) -> Code:
    taker = port.module.call_taking(call)
    outer = port.row(taker.func) if taker else None
    if outer and outer.name == "torch.nn.Parameter":  # which decides that itself
        extras.pop("requires_grad", None)
    for keyword, helper in _APPLIED_AFTERWARDS.items():
        if keyword in extras and extras[keyword].literal not in (None, False):
            code = Code(port.helper(helper, code.text, extras[keyword].code.text))
    return code


def _fallback(port: Port, call: ast.Call, row: Row, choice: Choice, *, has_starred: bool) -> str:
    """The callee where no form is proved: a helper that chooses at run time, or a stand-in."""
    if has_starred and takes_what_it_gets(port, row):
        return marked(row.cells[0])
    if row.helper or has_starred or (choice.undecided and not choice.refused):
        return torch_style_callable(port, call, row)
    name = name_as_written(port, call, row)
    if choice.undecided:
        message = f"{name} is ported for the default `{choice.refused}` only, and raises for any other value"
        port.mark(call, Reason.UNSUPPORTED_ARGUMENTS, message, name)
        return torch_style_callable(port, call, row)
    if choice.refused:
        advice = f"MindSpore has nothing like this `{choice.refused}`; compute it another way"
    elif choice.fits:
        advice = "MindSpore has no counterpart for these argument values; compute it another way"
    else:
        advice = f"porter knows only the signature ({row.signature})"
    return unported(port, call, name, Reason.UNSUPPORTED_ARGUMENTS, advice)


def _written(port: Port, call: ast.Call, filled: Filled, receiver: Argument | None) -> Code:
    code = filled.code
    if filled.callee is not None:
        items = [item._replace(origin=None) if item.origin == _RECEIVER else item for item in filled.items]
        code = Code(filled.callee + arranged(port, call, items))
    if receiver and isinstance(call.func, ast.Attribute):
        return _with_line_breaks(port, call, call.func, receiver, code)
    return code


def _with_line_breaks(port: Port, call: ast.Call, method: ast.Attribute, receiver: Argument, code: Code) -> Code:
    """A chain of methods keeps the breaks before its dots."""
    plain_head = receiver.code.within(ATOM) + "."
    if not code.text.startswith(plain_head):
        return code
    start = port.source.span(call)[0]
    head = port.edits.text(start, port.source.span(method)[1] - len(method.attr))
    if "\n" in head and port.source.span(method) == (start, opening_parenthesis(port, call)):
        return Code(head + code.text.removeprefix(plain_head), code.precedence)
    return code
