"""What a row may say. docs/mappings.md explains each field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

TENSOR = "torch.Tensor"
MODULE = "torch.nn.Module"
SAME = "same"
EDGES = ("empty", "infinite", "small", "large", "float64", "numpy_integer")
RESULTS = frozenset(
    {"tensor", "view", "parameter", "tensors", "views", "parameters", "named_tensors", "state", "self", "argument"}
    | {
        "module",
        "modules",
        "named_modules",
        "module_dict",
        "instance",
        "shape",
        "array",
        "dtype",
        "device",
        "list",
        "number",
    }
    | {"int", "float", "bool", "str", "none", "other", "unknown"}
)


class RowError(ValueError):
    """A row breaks the schema; the loader adds the file and the key."""


@dataclass(frozen=True)
class Form:
    """One way to write a call in MindSpore, right whenever `when` holds."""

    to: str
    when: str = ""
    signature: str | None = None
    check: str = ""
    method: str = ""  # in place of `to`, for the method twin
    for_ascend: bool = False  # it comes from mappings/ascend/, and its target has PyTorch's parameter names


@dataclass(frozen=True)
class ParameterRule:
    """What becomes of one tensor of a layer."""

    to: str | None = None
    why: str = ""
    insert_axis: int | None = None
    fill: float | None = None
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
    name: str
    topic: str = ""
    signature: str | None = None
    forms: tuple[Form, ...] = ()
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
    cells: tuple[str, ...] = ()
    modal: bool = False
    passes_input: bool = False
    parameters: Mapping[str, ParameterRule] = field(default_factory=dict)
    children: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)
    samples: tuple[Sample, ...] = ()
    edges: Mapping[str, str] = field(default_factory=dict)  # "raises" or a sentence, for each edge case that differs
    compiled: str = ""  # "raises" or a sentence, if some port of it is right only in eager mode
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
    def status(self) -> str:
        """One of same, renamed, differs, helper and unsupported."""
        if self.todo:
            return "unsupported"
        if all("ms_compat." in form.to for form in self.forms):
            return "helper"
        if self.differs:
            return "differs"
        target = self.forms[0].to.partition("(")[0].rpartition(".")[2]
        return "same" if target in (SAME, self.short_name) else "renamed"


_TEXT = dict.fromkeys(
    ("signature", "to", "helper", "differs", "todo", "check", "returns", "method", "type", "compiled"), str
)
_LISTS = dict.fromkeys(("aliases", "fields", "ignore", "cells"), list)
_FLAGS = dict.fromkeys(("keywords", "namespace", "modal", "passes_input"), bool)
_TABLES = dict.fromkeys(("parameters", "children", "attributes", "edges"), dict)
_ROW_FIELDS: dict[str, Any] = {**_TEXT, **_LISTS, **_FLAGS, **_TABLES, "forms": list, "samples": list}
_FORM_FIELDS = dict.fromkeys(("to", "when", "signature", "check", "method"), str)
_RULE_FIELDS = {"to": str, "why": str, "insert_axis": int, "fill": (int, float), "fill_shape": str}
_SAMPLE_FIELDS = {"call": str, "init": str, "code": str, "random": bool, "gradients": bool, "uses_tanh": bool}


def _checked(data: Any, allowed: Mapping[str, Any], what: str, shorthand: str = "") -> dict[str, Any]:
    if shorthand and isinstance(data, str):
        return {shorthand: data}
    if not isinstance(data, dict):
        raise RowError(f"{what} must be a table, not {data!r}")
    for key, value in data.items():
        if key not in allowed:
            raise RowError(f"{what} has no field {key!r}; its fields are {', '.join(sorted(allowed))}")
        if not isinstance(value, allowed[key]):
            raise RowError(f"{key!r} of {what} has the wrong type: {value!r}")
    return dict(data)


def _form(data: Any) -> Form:
    values = _checked(data, _FORM_FIELDS, "a form")
    if "to" not in values:
        raise RowError("a form needs 'to'")
    return Form(**values)


def parse_row(name: str, topic: str, data: Any) -> Row:
    if "." not in name and isinstance(data, dict) and not data.get("namespace"):  # [torch.nn.ReLU] nests tables
        raise RowError('the key must be a dotted name in quotes, such as ["torch.nn.ReLU"]')
    values = _checked(data, _ROW_FIELDS, "a row")
    forms = [_form(form) for form in values.get("forms", ())]
    if "to" in values:
        forms.append(Form(values.pop("to")))
    values["forms"] = tuple(forms)
    values["samples"] = tuple(
        Sample(**_checked(sample, _SAMPLE_FIELDS, "a sample", "call")) for sample in values.get("samples", ())
    )
    values["parameters"] = {
        key: ParameterRule(**_checked(rule, _RULE_FIELDS, f"parameter {key}", "to"))
        for key, rule in values.get("parameters", {}).items()
    }
    for key in _LISTS.keys() & values.keys():
        values[key] = tuple(values[key])
    row = Row(name, topic, **values)
    _check_consistency(row)
    return row


def _check_consistency(row: Row) -> None:
    texts = (*row.aliases, *row.fields, *row.ignore, *row.cells, *row.children.values(), *row.attributes.values())
    if not all(isinstance(text, str) for text in texts):
        raise RowError("lists of names, 'children' and 'attributes' hold strings only")
    if not all(edge in EDGES and isinstance(text, str) for edge, text in row.edges.items()):
        raise RowError(f"'edges' holds a string for any of {', '.join(EDGES)}")
    if bool(row.todo) == bool(row.forms or row.helper):
        raise RowError("a row needs either a target ('to', 'forms' or 'helper') or a 'todo', and not both")
    if row.returns and row.returns not in RESULTS:
        raise RowError(f"'returns' must be one of {', '.join(sorted(RESULTS))}")
    if any(form.signature is not None for form in row.forms) and not row.helper:
        raise RowError("a row with several signatures needs a 'helper' that takes them all")
    if row.method and row.signature is None:
        raise RowError("'method' needs a 'signature'")
