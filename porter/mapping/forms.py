"""Choosing the form of a row that is right for one call."""

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from porter.mapping.binding import NOT_LITERAL, Argument, Signature, parse_signature
from porter.mapping.conditions import Verdict, decide, names_in, parse_condition
from porter.mapping.schema import SAME, TENSOR, Form, Row
from porter.mapping.template import Filled, Template, parse_template

# Placement and memory layout: MindSpore has one device per process, and no result depends on these.
DROPPABLE = frozenset({"device", "layout", "pin_memory", "memory_format", "non_blocking"})
# The rewriter applies these to the result.
_APPLIED_AFTERWARDS = frozenset({"out", "requires_grad"})


@dataclass
class Choice:
    form: Form | None = None  # None where the source proves no form right
    filled: Filled | None = None  # None: the call stays as it is
    fits: bool = False  # the call fits one of the row's signatures
    undecided: bool = False  # some form may be right, which only run time can tell
    refused: str = ""  # an argument that no form takes


def signature_of(row: Row, form: Form) -> Signature:
    if form.signature is not None:
        return parse_signature(form.signature)
    return parse_signature(row.signature or "")


def form_template(row: Row, form: Form) -> str:
    """`same` and a bare `ops.sin` are short for a call that passes PyTorch's parameters in order."""
    if form.to == SAME:
        name = row.short_name.removesuffix("_") if row.in_place else row.short_name
        callee = f"$self.{name}"
    else:
        callee = form.to
    if not row.is_callable or not _is_bare_name(form.to):
        return callee
    holes = _holes_for(signature_of(row, form))
    if row.owner == TENSOR and form.to != SAME:  # a method that becomes a function
        holes.insert(0, "$self")
    return f"{callee}({', '.join(holes)})"


def _is_bare_name(text: str) -> bool:
    return text.replace(".", "").isidentifier() and text not in ("None", "True", "False")


def _holes_for(signature: Signature) -> list[str]:
    """What the author left out stays out."""
    holes = []
    for name in signature.positional:
        if name not in DROPPABLE:
            holes.append(f"${name}?" if name in signature.defaults else f"${name}")
    if signature.variadic:
        holes.append(f"*${signature.variadic}")
    for name in signature.keyword_only:
        if name not in DROPPABLE and name not in _APPLIED_AFTERWARDS:
            holes.append(f"{name}=${name}?")
    return holes


def unused_parameters(row: Row, form: Form) -> list[str]:
    """Parameters that a form is silent on, and so covers only at their default."""
    covered = {*parse_template(form_template(row, form)).parameters, *row.ignore, *DROPPABLE}
    if form.when:
        covered |= names_in(parse_condition(form.when))
    return [name for name in signature_of(row, form).names if name not in covered]


class _ParsedForm(NamedTuple):
    form: Form
    signature: Signature
    condition: ast.expr | None
    template: Template
    unused: list[str]


def _parse_form(row: Row, form: Form) -> _ParsedForm:
    condition = parse_condition(form.when) if form.when else None
    template = parse_template(form_template(row, form))
    return _ParsedForm(form, signature_of(row, form), condition, template, unused_parameters(row, form))


def _parsed_forms(row: Row) -> list[_ParsedForm]:
    if _ParsedForm not in row.memo:
        row.memo[_ParsedForm] = [_parse_form(row, form) for form in row.forms]
    parsed: list[_ParsedForm] = row.memo[_ParsedForm]
    return parsed


def choose_form(
    row: Row,
    given: Sequence[Argument],
    receiver: Argument | None = None,
    shadowed: Collection[str] = (),
) -> Choice:
    """The first form that is proved right. `shadowed` are the file's own names, which hide builtins."""
    choice = Choice()
    in_written_order = [receiver, *given] if receiver else given
    for parsed in _parsed_forms(row):
        form, template = parsed.form, parsed.template
        bound = parsed.signature.bind(given, DROPPABLE)
        if bound is None:
            continue
        choice.fits = True
        if receiver is not None:
            bound["self"] = receiver
        verdict = _applies(parsed, bound, choice)
        if verdict and form.to == SAME and not _has_droppable(given):
            return Choice(form, None, fits=True)
        if verdict:
            filled = template.fill(bound, keywords=row.keywords or row.is_layer or form.for_ascend)
            needs_hidden_builtin = any(name in shadowed for name in template.builtins)
            if keeps_evaluation(filled, in_written_order) and not needs_hidden_builtin:
                return Choice(form, filled, fits=True)
        if verdict is not False:
            choice.undecided = True
    return choice


def _has_droppable(given: Sequence[Argument]) -> bool:
    return any(argument.keyword in DROPPABLE for argument in given)


def _applies(parsed: _ParsedForm, bound: Mapping[str, Argument], choice: Choice) -> Verdict:
    """It also keeps `choice.refused` up to date."""
    verdict = decide(parsed.condition, bound) if parsed.condition else True
    if verdict is False:
        return False
    uncovered = [name for name in parsed.unused if bound[name].given]
    if not uncovered:  # this form takes whatever an earlier one refused
        choice.refused = ""
    for name in uncovered:
        is_default = _is_default(bound[name], parsed.signature.defaults.get(name))
        if is_default:
            continue
        choice.refused = name
        if is_default is False:
            return False
        verdict = None
    return verdict


def _is_default(argument: Argument, default: Argument | None) -> Verdict:
    if default is None:
        return False
    if argument.literal is NOT_LITERAL:
        return None
    return bool(argument.literal == default.literal)


def keeps_evaluation(filled: Filled, given: Sequence[Argument]) -> bool:
    """Each argument with an effect or a cost is evaluated once, and those with an effect in their order."""
    costly = [id(argument) for argument in filled.evaluated if not argument.simple]
    if len(set(costly)) < len(costly):
        return False
    return _effects_of(_one_by_one(filled.evaluated)) == _effects_of(given)


def _one_by_one(arguments: Iterable[Argument]) -> Iterator[Argument]:
    """With those that `*size` gathered, as the author wrote them."""
    for argument in arguments:
        if argument.variadic:
            yield from argument.elements or ()
        else:
            yield argument


def _effects_of(arguments: Iterable[Argument]) -> list[int]:
    """By identity, since two arguments may read alike."""
    return [id(argument) for argument in arguments if not argument.pure]
