"""Helpers generated from rows, for calls whose arguments only run time knows and for an API used as a value."""

import ast
import builtins
import textwrap
from typing import NamedTuple

from porter.mapping import Row, Table
from porter.mapping.binding import Argument, parse_signature
from porter.mapping.code import MARKER, Code, marked
from porter.mapping.conditions import run_time_test
from porter.mapping.forms import form_template, unused_parameters
from porter.mapping.schema import MODULE, SAME, TENSOR, Form
from porter.mapping.template import parse_template

DISPATCH = "dispatch:"  # in place of a row's name: the adapter tests the receiver's type


class AdapterSource(NamedTuple):
    text: str  # with its namespaces marked
    needs: dict[str, str]  # the other adapters that it calls, each with its row's name


def adapter_name(table: Table, row: Row) -> str:
    name = _prefix(table, row) + row.short_name
    return f"ported_{name}" if name in table.helpers.homes else name


def _prefix(table: Table, row: Row) -> str:
    """It keeps apart a method, a function, a layer and a builtin of one name. Most need none."""
    short = row.short_name
    is_in_place = short.endswith("_")
    if row.owner == TENSOR:
        return "" if is_in_place else "tensor_"
    if row.owner == "torch":
        return "torch_" if is_in_place or hasattr(builtins, short) else ""
    if row.owner in ("torch.nn", "torch.nn.functional"):
        return "nn_" if is_in_place or table.get(f"torch.{short}") else ""
    return row.owner.rpartition(".")[2].lower() + "_"


def stock_class(row: Row) -> str | None:
    """The one MindSpore class that all of a layer's forms build, if there is one."""
    if not (row.is_layer and row.forms):
        return None
    for form in row.forms:
        tree = parse_template(form_template(row, form)).tree
        if not isinstance(tree, ast.Call) or ast.unparse(tree.func) != row.cells[0]:
            return None
    return row.cells[0]


def adapter_source(table: Table, name: str, subject: str) -> AdapterSource:
    if subject.startswith(DISPATCH):
        return _dispatcher(table, name, subject.removeprefix(DISPATCH))
    row = table.all_rows[subject]
    if row.in_place:
        return _in_place(table, name, row)
    summary = f'"""Takes the arguments of {row.name}."""\n'
    if base := stock_class(row):
        body = textwrap.indent(_branches(row, is_constructor=True), " " * 8)
        text = f"class {name}({marked(base)}):\n    {summary}\n    def __init__({_parameters(row)}):\n{body}"
    elif _is_right_as_written(row):
        text = f"def {name}(self, *args, **kwargs):\n    return self.{row.short_name}(*args, **kwargs)\n"
    else:
        body = textwrap.indent(_branches(row, is_constructor=False), " " * 4)
        text = f"def {name}({_parameters(row)}):\n    {summary}{body}"
    return AdapterSource(text, {})


def _is_right_as_written(row: Row) -> bool:
    return len(row.forms) == 1 and row.forms[0].to == SAME and not row.forms[0].when


def _parameters(row: Row) -> str:
    is_method = row.owner in (TENSOR, MODULE) or row.derived_from or "$self" in form_template(row, row.forms[0])
    parameters = ["self"] if is_method or stock_class(row) else []
    if row.signature:
        parameters.append(marked(row.signature))
    return ", ".join(parameters) + _device_parameter(row)


def _device_parameter(row: Row) -> str:
    """Rows leave it out, and `torch.eye(n, **options)` may pass it."""
    signature = row.signature or ""
    names = parse_signature(signature).names
    if "dtype" not in names or "device" in names or "**" in signature:
        return ""
    return ", device=None" if "*" in signature else ", *, device=None"


def _branches(row: Row, *, is_constructor: bool) -> str:
    """One `if` for each form, down to the first that has no condition."""
    signature = parse_signature(row.signature or "")
    arguments = {name: Argument(Code(name), position=0, run_time=True) for name in (*signature.names, "self")}
    lines = []
    if star := signature.variadic:
        lines += [f"if len({star}) == 1 and isinstance({star}[0], (tuple, list)):", f"    {star} = tuple({star}[0])"]
    for form in row.forms:
        call = parse_template(form_template(row, form)).fill(arguments).code.text
        action = f"super().__init__{call[call.index('(') :]}" if is_constructor else f"return {call}"
        test = _test(row, form)
        if not test:
            return "\n".join([*lines, action, ""])
        if "False" in test.split(" and "):  # only the source could have shown that it holds
            continue
        lines += [f"if {test}:", f"    {action}"]
        if is_constructor:
            lines.append("    return")
    return "\n".join([*lines, f'raise NotImplementedError("{row.name} is not ported for these arguments")', ""])


def _test(row: Row, form: Form) -> str:
    """The form's condition, and that each parameter which it leaves out has its default."""
    defaults = parse_signature(row.signature or "").defaults
    tests = [f"({form.when})"] if form.when else []
    for name in unused_parameters(row, form):
        default = MARKER.sub(r"\1", defaults[name].code.text) if name in defaults else "()"
        tests.append(f"{name} is None" if default == "None" else f"{name} == {default}")
    return marked(run_time_test(" and ".join(tests), defaults)) if tests else ""


def _callable(table: Table, row: Row, needs: dict[str, str]) -> str:
    if row.todo:
        return marked("ms_compat.unported") + f'("{row.name}")'
    if row.helper and not row.in_place:
        return marked(f"ms_compat.{row.helper}")
    name = adapter_name(table, row)
    needs[name] = row.name
    return name


def _in_place(table: Table, name: str, row: Row) -> AdapterSource:
    needs: dict[str, str] = {}
    plain = table.all_rows[row.derived_from]
    first = "tensor" if row.owner == TENSOR else next(iter(parse_signature(plain.signature or "").positional), "input")
    if _is_right_as_written(plain):
        value = f"{first}.copy().{plain.short_name}(*args, **kwargs)"
    else:
        value = f"{_callable(table, plain, needs)}({first}.copy(), *args, **kwargs)"
    body = f'"""{row.name}: computes from a copy, which the backward pass may need, and writes back."""'
    result = f"{marked('ms_compat.')}assign({first}, {value})"
    return AdapterSource(f"def {name}({first}, *args, **kwargs):\n    {body}\n    return {result}\n", needs)


def _dispatcher(table: Table, name: str, method: str) -> AdapterSource:
    needs: dict[str, str] = {}
    lines = [
        f"def {name}(value, *args, **kwargs):",
        f'    """`value.{method}(...)`, whatever `value` turns out to be."""',
    ]
    own = f' and not {marked("ms_compat.")}overrides(value, "{method}")'
    for owner, kind, unless in ((TENSOR, "ms.Tensor", ""), (MODULE, "nn.Cell", own)):
        if row := table.member(owner, method):
            lines.append(f"    if isinstance(value, {marked(kind)}){unless}:")
            if "dim" in parse_signature(row.signature or "").names:  # PyTorch takes NumPy's keywords too
                lines.append('        names = {"axis": "dim", "keepdims": "keepdim"}')
                lines.append("        kwargs = {names.get(key, key): item for key, item in kwargs.items()}")
            lines.append(f"        return {_callable(table, row, needs)}(value, *args, **kwargs)")
    lines.append(f"    return value.{method}(*args, **kwargs)\n")
    return AdapterSource("\n".join(lines), needs)
