"""What a row may say. docs/mappings.md explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

TENSOR = "torch.Tensor"
MODULE = "torch.nn.Module"
SEQUENTIAL = "torch.nn.Sequential"
SAME = "same"  # as a target: the method or attribute is right as it stands
EDGES = ("empty", "infinite", "small", "large", "float64", "numpy_integer")
# What `returns` may say.
_TENSOR_RESULTS = ("tensor", "view", "parameter", "tensors", "views", "parameters", "named_tensors", "state")
_LAYER_RESULTS = ("module", "modules", "named_modules", "module_dict")
_PYTHON_RESULTS = ("int", "float", "number", "bool", "str", "list", "none")
_OTHER_RESULTS = ("self", "argument", "instance", "shape", "array", "dtype", "device", "other", "unknown")
RESULTS = frozenset(_TENSOR_RESULTS + _LAYER_RESULTS + _PYTHON_RESULTS + _OTHER_RESULTS)

Status = Literal["same", "renamed", "differs", "helper", "unsupported"]  # as `--json` prints it


class RowError(ValueError):
    """A row breaks the schema; the loader adds the file and the key."""


@dataclass(frozen=True)
class Form:
    """One way to write a call in MindSpore, right whenever `when` holds."""

    to: str
    when: str = ""
    signature: str | None = None  # of an overload; else the row's
    check: str = ""
    method: str = ""  # in place of `to`, for the method twin
    for_ascend: bool = False  # it comes from mappings/ascend/, and its target has PyTorch's parameter names


@dataclass(frozen=True)
class ParameterRule:
    """What becomes of one tensor of a layer."""

    to: str | None = None  # its new name; None drops it
    why: str = ""  # it is dropped
    insert_axis: int | None = None
    fill: float | None = None  # the constant that a Cell keeps where PyTorch has None
    fill_shape: str = ""


@dataclass(frozen=True)
class Sample:
    """Arguments for the row's API, or a whole program in `code` that sets `result`."""

    call: str = ""
    init: str | None = None
    code: str = ""
    random: bool = False
    gradients: bool = True
    uses_tanh: bool = False


@dataclass(frozen=True)
class Row:
    """One API of PyTorch's, and what becomes of it."""

    name: str
    topic: str = ""  # the file that it stands in
    signature: str | None = None  # None for a constant or an attribute
    forms: tuple[Form, ...] = ()  # in the order in which they are tried; the row's own `to` is the last
    helper: str = ""
    aliases: tuple[str, ...] = ()
    differs: str = ""
    todo: str = ""
    check: str = ""
    returns: str = ""
    fields: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    keywords: bool = False
    method: str = ""
    namespace: bool = False
    type: str = ""
    cells: tuple[str, ...] = ()  # these make it a layer
    modal: bool = False  # it acts differently in training mode
    passes_input: bool = False
    parameters: Mapping[str, ParameterRule] = field(default_factory=dict)
    children: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    samples: tuple[Sample, ...] = ()
    edges: Mapping[str, str] = field(default_factory=dict)  # "raises" or a sentence, for each edge case that differs
    compiled: str = ""  # "raises" or a sentence, if some port of it is right only in eager mode

    # No file says these. The table sets them.
    derived_from: str = ""  # the function of a method twin, or the out-of-place row of an in-place one
    in_place: bool = False
    portable: "Row | None" = None  # the row that this one's Ascend forms were laid over
    holds_to_mint: bool = False  # a layer with tensors, which is never built in its portable form
    drop_in: str = ""  # something of MindSpore's that takes all of PyTorch's arguments

    @cached_property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @cached_property
    def owner(self) -> str:
        return self.name.rpartition(".")[0]

    @cached_property
    def is_layer(self) -> bool:
        return bool(self.cells)

    @cached_property
    def is_callable(self) -> bool:
        return self.signature is not None

    @cached_property
    def memo(self) -> dict[object, Any]:
        """For what follows from the row alone."""
        return {}

    @property
    def status(self) -> Status:
        if self.todo:
            return "unsupported"
        if all("ms_compat." in form.to for form in self.forms):
            return "helper"
        if self.differs:
            return "differs"
        callee = self.forms[0].to.partition("(")[0]
        keeps_its_name = callee.rpartition(".")[2] in (SAME, self.short_name)
        return "same" if keeps_its_name else "renamed"


# The fields that a file may give, with their types in TOML.
_FieldTypes = Mapping[str, type | tuple[type, ...]]
_TEXTS = ("signature", "to", "helper", "differs", "todo", "check", "returns", "method", "type", "compiled")
_NAME_LISTS = ("aliases", "fields", "ignore", "cells")
_FLAGS = ("keywords", "namespace", "modal", "passes_input")
_TABLES = ("parameters", "children", "attributes", "edges")
_ROW_FIELDS: _FieldTypes = {
    **dict.fromkeys(_TEXTS, str),
    **dict.fromkeys((*_NAME_LISTS, "forms", "samples"), list),
    **dict.fromkeys(_FLAGS, bool),
    **dict.fromkeys(_TABLES, dict),
}
_FORM_FIELDS: _FieldTypes = dict.fromkeys(("to", "when", "signature", "check", "method"), str)
_RULE_FIELDS: _FieldTypes = {"to": str, "why": str, "insert_axis": int, "fill": (int, float), "fill_shape": str}
_SAMPLE_FIELDS: _FieldTypes = {
    **dict.fromkeys(("call", "init", "code"), str),
    **dict.fromkeys(("random", "gradients", "uses_tanh"), bool),
}


def parse_row(name: str, topic: str, data: object) -> Row:
    # Without quotes, [torch.nn.ReLU] is a table "torch" with others inside.
    if "." not in name and isinstance(data, dict) and not data.get("namespace"):
        raise RowError('the key must be a dotted name in quotes, such as ["torch.nn.ReLU"]')
    values = _checked_fields(data, _ROW_FIELDS, "a row")
    forms = [_parse_form(form) for form in values.pop("forms", ())]
    if "to" in values:
        forms.append(Form(values.pop("to")))
    samples = [_parse_sample(sample) for sample in values.pop("samples", ())]
    rules = {tensor: _parse_rule(tensor, rule) for tensor, rule in values.pop("parameters", {}).items()}
    for key in values.keys() & _NAME_LISTS:
        values[key] = tuple(values[key])
    row = Row(name, topic, forms=tuple(forms), samples=tuple(samples), parameters=rules, **values)
    _check_consistency(row)
    return row


def _parse_form(data: object) -> Form:
    values = _checked_fields(data, _FORM_FIELDS, "a form")
    if "to" not in values:
        raise RowError("a form needs 'to'")
    return Form(**values)


def _parse_sample(data: object) -> Sample:
    if isinstance(data, str):
        return Sample(call=data)
    return Sample(**_checked_fields(data, _SAMPLE_FIELDS, "a sample"))


def _parse_rule(tensor: str, data: object) -> ParameterRule:
    if isinstance(data, str):
        return ParameterRule(to=data)
    return ParameterRule(**_checked_fields(data, _RULE_FIELDS, f"parameter {tensor}"))


def _checked_fields(data: object, allowed: _FieldTypes, what: str) -> dict[str, Any]:
    """A copy of the table. `what` names it in errors."""
    if not isinstance(data, dict):
        raise RowError(f"{what} must be a table, not {data!r}")
    for key, value in data.items():
        if key not in allowed:
            raise RowError(f"{what} has no field {key!r}; its fields are {', '.join(sorted(allowed))}")
        if not isinstance(value, allowed[key]):
            raise RowError(f"{key!r} of {what} has the wrong type: {value!r}")
    return dict(data)


def _check_consistency(row: Row) -> None:
    texts = (*row.aliases, *row.fields, *row.ignore, *row.cells, *row.children.values(), *row.attributes.values())
    if not all(isinstance(text, str) for text in texts):
        raise RowError("lists of names, 'children' and 'attributes' hold strings only")
    if not all(edge in EDGES and isinstance(text, str) for edge, text in row.edges.items()):
        raise RowError(f"'edges' holds a string for any of {', '.join(EDGES)}")
    has_target = bool(row.forms or row.helper)
    if has_target == bool(row.todo):
        raise RowError("a row needs either a target ('to', 'forms' or 'helper') or a 'todo', and not both")
    if row.returns and row.returns not in RESULTS:
        raise RowError(f"'returns' must be one of {', '.join(sorted(RESULTS))}")
    has_overloads = any(form.signature is not None for form in row.forms)
    if has_overloads and not row.helper:
        raise RowError("a row with several signatures needs a 'helper' that takes them all")
    if row.method and row.signature is None:
        raise RowError("'method' needs a 'signature'")
