"""Helpers generated from rows, for calls whose arguments only run time knows and for an API used as a value."""

import ast
import builtins
import textwrap

from porter.mapping import Row, Table
from porter.mapping.binding import Argument, parse_signature
from porter.mapping.code import MARKER, Code, marked
from porter.mapping.conditions import run_time_test
from porter.mapping.forms import form_template, unused_parameters
from porter.mapping.schema import MODULE, SAME, TENSOR, Form
from porter.mapping.template import parse_template

DISPATCH = "dispatch:"  # in place of a row's name: the adapter tests the receiver's type


def adapter_name(table: Table, row: Row) -> str:
    short = row.short_name
    if row.owner == TENSOR:
        prefix = "" if row.name.endswith("_") else "tensor_"
    elif row.owner == "torch":
        prefix = "torch_" if short.endswith("_") or hasattr(builtins, short) else ""
    elif row.owner == "torch.nn" or row.owner == "torch.nn.functional":
        prefix = "nn_" if table.get(f"torch.{short}") or short.endswith("_") else ""
    else:
        prefix = row.owner.rpartition(".")[2].lower() + "_"
    name = prefix + short
    return f"ported_{name}" if name in table.helpers.homes else name


def stock_class(row: Row) -> str | None:
    """The one MindSpore class that all of a layer's forms build, if there is one."""
    trees = [parse_template(form_template(row, form)).tree for form in row.forms]
    callees = {ast.unparse(tree.func) if isinstance(tree, ast.Call) else None for tree in trees}
    return callees.pop() if row.is_layer and callees == {row.cells[0]} else None


def adapter_source(table: Table, name: str, subject: str) -> tuple[str, dict[str, str]]:
    """The definition with its namespaces marked, and the other adapters that it calls."""
    if subject.startswith(DISPATCH):
        return _dispatcher(table, name, subject.removeprefix(DISPATCH))
    row = table.all_rows[subject]
    if row.in_place:
        return _in_place(table, name, row)
    is_method = row.owner in (TENSOR, MODULE) or bool(row.derived_from) or "$self" in form_template(row, row.forms[0])
    parameters = ", ".join(filter(None, ["self" * (is_method or bool(stock_class(row))), marked(row.signature or "")]))
    summary = f'"""Takes the arguments of {row.name}."""\n'
    if base := stock_class(row):
        body = textwrap.indent(_branches(row, base), " " * 8)
        return f"class {name}({marked(base)}):\n    {summary}\n    def __init__({parameters}):\n{body}", {}
    if [form.to for form in row.forms] == [SAME] and not row.forms[0].when:
        return f"def {name}(self, *args, **kwargs):\n    return self.{row.short_name}(*args, **kwargs)\n", {}
    parameters += _device_parameter(row)
    return f"def {name}({parameters}):\n    {summary}{textwrap.indent(_branches(row, None), ' ' * 4)}", {}


def _device_parameter(row: Row) -> str:
    """Rows leave it out, and `torch.eye(n, **options)` may pass it."""
    signature = row.signature or ""
    names = parse_signature(signature).names
    if "dtype" not in names or "device" in names or "**" in signature:
        return ""
    return ", device=None" if "*" in signature else ", *, device=None"


def _branches(row: Row, base: str | None) -> str:
    signature = parse_signature(row.signature or "")
    arguments = {name: Argument(Code(name), position=0, run_time=True) for name in (*signature.names, "self")}
    lines = []
    if star := signature.variadic:
        lines += [f"if len({star}) == 1 and isinstance({star}[0], (tuple, list)):", f"    {star} = tuple({star}[0])"]
    for form in row.forms:
        text = parse_template(form_template(row, form)).fill(arguments).code.text
        steps = [f"super().__init__{text[text.index('(') :]}", "return"] if base else [f"return {text}"]
        test = _test(row, form)
        if not test:
            return "\n".join([*lines, steps[0], ""])
        lines += [f"if {test}:", *(f"    {step}" for step in steps)] if "False" not in test.split(" and ") else []
    return "\n".join([*lines, f'raise NotImplementedError("{row.name} is not ported for these arguments")', ""])


def _test(row: Row, form: Form) -> str:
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
    needs[name := adapter_name(table, row)] = row.name
    return name


def _in_place(table: Table, name: str, row: Row) -> tuple[str, dict[str, str]]:
    needs: dict[str, str] = {}
    plain = table.all_rows[row.derived_from]
    first = "tensor" if row.owner == TENSOR else next(iter(parse_signature(plain.signature or "").positional), "input")
    if [form.to for form in plain.forms] == [SAME] and not plain.forms[0].when:
        value = f"{first}.copy().{plain.short_name}(*args, **kwargs)"
    else:
        value = f"{_callable(table, plain, needs)}({first}.copy(), *args, **kwargs)"
    body = f'"""{row.name}: computes from a copy, which the backward pass may need, and writes back."""'
    result = f"{marked('ms_compat.')}assign({first}, {value})"
    return f"def {name}({first}, *args, **kwargs):\n    {body}\n    return {result}\n", needs


def _dispatcher(table: Table, name: str, method: str) -> tuple[str, dict[str, str]]:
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
    return "\n".join([*lines, f"    return value.{method}(*args, **kwargs)", ""]), needs
