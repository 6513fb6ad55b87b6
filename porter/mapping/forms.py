"""Choosing the form of a row that is right for one call."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from porter.mapping.binding import NOT_LITERAL, Argument, Signature, parse_signature
from porter.mapping.conditions import Verdict, decide, names_in, parse_condition
from porter.mapping.schema import SAME, Form, Row
from porter.mapping.template import Filled, Template, parse_template

# Placement and memory layout: MindSpore has one device per process, and no result depends on these.
DROPPABLE = frozenset({"device", "layout", "pin_memory", "memory_format", "non_blocking"})


@dataclass
class Choice:
    """`form` is None where only run time can tell; `refused` then names an argument that no form takes."""

    form: Form | None = None
    filled: Filled | None = None  # None: the call stays as it is
    fits: bool = False  # the call fits one of the row's signatures
    undecided: bool = False
    refused: str = ""


def signature_of(row: Row, form: Form) -> Signature:
    return parse_signature(row.signature or "" if form.signature is None else form.signature)


@cache
def template_text(form: Form, signature: str | None, short_name: str) -> str:
    """`same` and a bare `ops.sin` are short for a call that passes PyTorch's parameters in order."""
    if signature is None:
        return f"$self.{short_name}" if form.to == SAME else form.to
    is_bare = form.to.replace(".", "").isidentifier() and form.to not in ("None", "True", "False")
    if form.to != SAME and not is_bare:
        return form.to
    parsed = parse_signature(signature if form.signature is None else form.signature)
    holes = [f"${name}{'?' * (name in parsed.defaults)}" for name in parsed.positional if name not in DROPPABLE]
    holes += [f"*${parsed.variadic}"] if parsed.variadic else []
    holes += [f"{name}=${name}?" for name in parsed.keyword_only if name not in {*DROPPABLE, "out", "requires_grad"}]
    return f"{f'$self.{short_name}' if form.to == SAME else form.to}({', '.join(holes)})"


def form_template(row: Row, form: Form) -> str:
    text = template_text(form, row.signature, row.short_name.removesuffix("_") if row.in_place else row.short_name)
    bare_twin = row.owner == "torch.Tensor" and row.is_callable and text != form.to and form.to != SAME
    return text.replace("(", "($self, ", 1).replace(", )", ")") if bare_twin else text


def unused_parameters(row: Row, form: Form) -> list[str]:
    """Parameters that a form is silent on, and so covers only at their default."""
    used = parse_template(form_template(row, form)).parameters
    used |= names_in(parse_condition(form.when)) if form.when else frozenset()
    return [name for name in signature_of(row, form).names if name not in {*used, *row.ignore, *DROPPABLE}]


class _Parsed(NamedTuple):
    form: Form
    signature: Signature
    condition: ast.expr | None
    template: Template
    unused: list[str]


def _parsed_forms(row: Row) -> list[_Parsed]:
    if _Parsed not in row.memo:
        row.memo[_Parsed] = [
            _Parsed(
                form,
                signature_of(row, form),
                parse_condition(form.when) if form.when else None,
                parse_template(form_template(row, form)),
                unused_parameters(row, form),
            )
            for form in row.forms
        ]
    parsed: list[_Parsed] = row.memo[_Parsed]
    return parsed


def _at_default(argument: Argument, default: Argument | None) -> Verdict:
    if not argument.given:
        return True
    if default is None:
        return False
    return None if argument.literal is NOT_LITERAL else bool(argument.literal == default.literal)


def keeps_evaluation(filled: Filled, given: Sequence[Argument]) -> bool:
    """Each argument with an effect or a cost is evaluated once, and those with an effect in their order."""
    costly = [id(argument) for argument in filled.evaluated if not argument.simple]
    if len(set(costly)) < len(costly):
        return False
    written = [item for one in filled.evaluated for item in ((one.elements or ()) if one.variadic else [one])]
    return [id(item) for item in written if not item.pure] == [id(item) for item in given if not item.pure]


def choose_form(
    row: Row,
    given: Sequence[Argument],
    receiver: Argument | None = None,
    shadowed: Collection[str] = (),
) -> Choice:
    choice = Choice()
    for parsed in _parsed_forms(row):
        form, template = parsed.form, parsed.template
        bound = parsed.signature.bind(given, DROPPABLE)
        if bound is None:
            continue
        choice.fits = True
        if receiver is not None:
            bound["self"] = receiver
        verdict = _applies(parsed, bound, choice)
        if verdict and form.to == SAME and not DROPPABLE & {item.keyword for item in given}:
            return Choice(form, None, fits=True)
        if verdict:
            filled = template.fill(bound, keywords=row.keywords or row.is_layer or form.for_ascend)
            in_order = keeps_evaluation(filled, [receiver, *given] if receiver else given)
            if in_order and not any(name in shadowed for name in template.builtins):
                return Choice(form, filled, fits=True)
        choice.undecided |= verdict is not False
    return choice


def _applies(parsed: _Parsed, bound: Mapping[str, Argument], choice: Choice) -> Verdict:
    verdict = decide(parsed.condition, bound) if parsed.condition else True
    if verdict is False:
        return False
    for name in parsed.unused:
        at_default = _at_default(bound[name], parsed.signature.defaults.get(name))
        if not at_default:
            choice.refused = name
            verdict = at_default
        if verdict is False:
            return False
    if not any(bound[name].given for name in parsed.unused):
        choice.refused = ""
    return verdict
