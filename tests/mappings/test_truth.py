"""The table against what the installed frameworks say about themselves."""

import ast
import inspect
import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import mindspore as ms
import pytest
import torch
from torch.fx.operator_schemas import get_signature_for_torch_op

import porter.compat
from porter.mapping import load_table, settings
from porter.mapping.binding import NOT_LITERAL, parse_signature
from porter.mapping.forms import DROPPABLE, form_template
from porter.mapping.validation import validate_row
from porter.resources import data_folder
from porter.rewrite.adapters import adapter_name, adapter_source
from porter.rewrite.helper_package import helper_package
from porter.rewrite.namespaces import FULL_NAMES

TABLE = load_table()
COMPAT = sorted(Path(porter.compat.__file__).parent.glob("*.py"))
ADAPTED = [r for r in TABLE.all_rows.values() if r.is_callable and not r.todo and (r.in_place or not r.helper)]
TORCH_ROWS = [row for row in TABLE.rows.values() if row.name.startswith("torch.") and not row.todo]


def resolve(dotted):
    parts = dotted.split(".")
    for cut in range(len(parts), 0, -1):
        try:
            return reduce(getattr, parts[cut:], import_module(".".join(parts[:cut])))
        except (ImportError, AttributeError):
            continue
    return None


def templates(row):
    return [form_template(row, form) for form in row.forms] + list(row.attributes.values())


def test_every_row_is_valid():
    for row in TABLE.all_rows.values():
        validate_row(row)


def test_every_row_of_torch_that_is_ported_has_a_sample():
    elsewhere = {name for names in settings("platforms")["without_samples"].values() for name in names}
    packs = {folder.name for folder in (data_folder("mappings") / "packs").iterdir()}  # their libraries test them
    own = [row for row in TORCH_ROWS if row.topic.partition("/")[0] not in packs]
    assert {row.name for row in own if not (row.samples or row.namespace)} == elsewhere


def test_every_helper_that_a_row_names_exists():
    named = {row.helper for row in TABLE.rows.values() if row.helper}
    named |= {name for row in TABLE.rows.values() for name in re.findall(r"ms_compat\.(\w+)", " ".join(templates(row)))}
    assert named - TABLE.helpers.homes.keys() == set()


def test_no_two_helpers_or_adapters_share_a_name():
    names = [name for topic in TABLE.helpers.topics.values() for name in topic.definitions if name[0] != "_"]
    names += [adapter_name(TABLE, row) for row in ADAPTED]
    assert sorted({name for name in names if names.count(name) > 1}) == []


def test_every_adapter_can_be_generated():
    adapters = {adapter_name(TABLE, row): row.name for row in ADAPTED}
    assert all(adapter_source(TABLE, name, subject) for name, subject in adapters.items())
    for text in helper_package(TABLE, [*adapters, *TABLE.helpers.homes], adapters).values():
        ast.parse(text, feature_version=(3, 9))


def signatures_in_torch(api):
    try:
        return [inspect.signature(api.__init__ if inspect.isclass(api) else api)], True
    except (TypeError, ValueError):
        operator = getattr(torch.ops.aten, getattr(api, "__name__", "-"), None)
        try:
            return (get_signature_for_torch_op(operator) or []) if operator else [], False
        except NameError:  # a schema with a type that torch.fx cannot spell
            return [], False


def disagreements(row):
    ours = parse_signature(row.signature)
    signatures, exact = signatures_in_torch(resolve(row.name))
    theirs = [parameter for signature in signatures for parameter in signature.parameters.values()]
    if exact and any(parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) for parameter in theirs):
        return
    if exact and signatures:
        names = [p.name for p in theirs if p.kind is not p.KEYWORD_ONLY and p.name not in ("self", "cls")]
        shared = min(len(names), len(ours.positional))
        if list(ours.positional[:shared]) != names[:shared]:
            yield f"{row.name}: {ours.positional}, not {names}"
    for name, default in ours.defaults.items():
        defaults = [p.default for p in theirs if p.name == name and p.default is not p.empty]
        comparable = default.literal not in (NOT_LITERAL, ...) and defaults and name not in DROPPABLE
        # The operators' schemas write None, [] or a number for some of Python's defaults.
        numeric = all(isinstance(value, bool | int | float) for value in [default.literal, *defaults])
        if comparable and (exact or numeric) and default.literal not in defaults:
            yield f"{row.name}: {name}={default.literal!r}, not {defaults[0]!r}"


def test_signatures_are_the_installed_torchs():
    rows = [row for row in TORCH_ROWS if row.is_callable and resolve(row.name) is not None]
    assert len(rows) > 400
    assert [message for row in rows for message in disagreements(row)] == []


def test_reserved_names_cover_the_installed_cell():
    cell = ms.nn.Cell().set_train()
    own = {name for name in set(dir(cell)) - set(dir(torch.nn.Module())) if not name.startswith("__")}
    assert own - TABLE.reserved_names == set()


def test_the_list_of_tensor_methods_is_the_installed_torchs():
    methods = {name for name in dir(torch.Tensor) if name[0] != "_" and callable(getattr(torch.Tensor, name))}
    assert methods == set(settings("tensor")["members"])


def mindspore_targets():
    texts = [text for row in TABLE.rows.values() for text in templates(row)]
    texts += [re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text()) for path in COMPAT]
    found = {match for text in texts for match in re.findall(r"(?<![\w.])(ms|nn|ops|mint)\.([\w.]*\w)\(", text)}
    return {f"{FULL_NAMES[namespace]}.{name}" for namespace, name in found}


def test_every_target_exists_and_is_documented_for_ascend():
    without_ascend = set()
    for name in sorted(mindspore_targets()):
        target = resolve(name)
        assert target is not None, name
        platforms = re.search(r"Supported Platforms:\s*(.*)", target.__doc__ or "")
        if platforms and "``" in platforms[1] and "Ascend" not in platforms[1]:
            without_ascend.add(name)
    assert without_ascend == set(settings("platforms")["not_on_ascend"])


@pytest.mark.parametrize("path", COMPAT, ids=lambda path: path.stem)
def test_compat_holds_only_what_a_port_can_receive(path):
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)
    assert all(isinstance(node, kinds) for node in ast.parse(path.read_text(), feature_version=(3, 9)).body[1:])


def keywords_that_may_be_written(row):
    """(callee, name) for each argument that keeps its author's keyword."""
    for form in row.forms:
        call = ast.parse(form_template(row, form).replace("$", "HOLE_").replace("?", ""), mode="eval").body
        for argument in call.args if isinstance(call, ast.Call) else ():
            holes = re.findall(r"HOLE_(?!self)(\w+)", ast.unparse(argument))
            if len(set(holes)) == 1 and not isinstance(argument, ast.Starred) and "positional(" not in form.when:
                yield ast.unparse(call.func), holes[0]


def test_a_target_has_the_keywords_that_a_port_keeps():
    wrong = set()
    for row in (row for row in TABLE.rows.values() if row.is_callable and (row.keywords or row.is_layer)):
        for callee, name in keywords_that_may_be_written(row):
            namespace, _, short = callee.partition(".")
            home = (
                f"porter.compat.{TABLE.helpers.homes[short]}" if namespace == "ms_compat" else FULL_NAMES.get(namespace)
            )
            target = resolve(f"{home}.{short}") if home else None
            names = (
                inspect.signature(target.__init__ if inspect.isclass(target) else target).parameters if target else {}
            )
            if target and name not in names and not any(p.kind is p.VAR_KEYWORD for p in names.values()):
                wrong.add((row.name, name))
    assert wrong == set()
