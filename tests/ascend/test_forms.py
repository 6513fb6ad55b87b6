"""The three kinds of evidence for each Ascend form: its signature, its documentation, and its samples."""

import ast
import inspect
import re
from dataclasses import replace
from functools import reduce

import mindspore as ms
from mindspore import mint

from porter.doctor.programs import AS_WRITTEN, programs_of
from porter.doctor.running import run_programs
from porter.mapping import Target, load_table, settings
from porter.mapping.binding import NOT_LITERAL
from porter.mapping.forms import signature_of
from porter.mapping.validation import validate_row
from porter.rewrite.adapters import adapter_name, adapter_source
from tests.ascend import stand_in

TABLE = load_table(target=Target.ASCEND)
ROWS = [row for row in TABLE.rows.values() if row.portable]
FORMS = [(row, form) for row in ROWS for form in row.forms if form.for_ascend]
# Their docstrings only name the function that they are an alias of.
ALIASES = {"mint.lt": "mint.less", "mint.ge": "mint.greater_equal"}
# The documented signature has a default before a required parameter, or the docstring has none. The samples call them.
NO_SIGNATURE = {"mint.randint"}


def resolve(name):
    return reduce(getattr, name.split("."), ms)


def call_of(form):
    return ast.parse(form.to.replace("$", "HOLE_").replace("?", "_OPTIONAL"), mode="eval").body


def signatures_of(target):
    signature = inspect.signature(target.__init__ if inspect.isclass(target) else target)
    if target is not mint.einsum and "*args" in str(signature):  # what is written in C++ has them in its docstring
        written = re.findall(r"(?m)^\s*(?:\.\. function:: )?\w+\((.*)\) *->", target.__doc__)
        return [inspect.signature(eval(f"lambda {text}: 0")) for text in written]
    parameters = [one for one in signature.parameters.values() if one.name != "self"]
    return [signature.replace(parameters=parameters)]


def holes_in(node):
    return re.findall(r"HOLE_(\w+?)(_OPTIONAL)?\b", ast.unparse(node))


def misfit(row, form, signature):
    """Why the form's longest call does not fit, or could not keep the author's keywords or leave out a default."""
    call = call_of(form)
    try:
        bound = signature.bind(*call.args, **{keyword.arg: keyword.value for keyword in call.keywords})
    except TypeError as error:
        return str(error)
    defaults = signature_of(row, form).defaults
    for name, node in bound.arguments.items():
        if isinstance(node, tuple | ast.Constant):
            continue
        ((hole, is_optional),) = holes_in(node)
        may_keep_keyword = node in call.args and "positional(" not in form.when
        if may_keep_keyword and name != hole:
            return f"{hole} is called {name}"
        if is_optional and defaults[hole].literal not in (NOT_LITERAL, signature.parameters[name].default):
            return f"{hole} defaults to {signature.parameters[name].default!r}"
    return ""


def test_every_form_binds_to_the_installed_signature():
    wrong = {}
    for row, form in FORMS:
        name = ast.unparse(call_of(form).func)
        if name not in NO_SIGNATURE:
            reasons = [misfit(row, form, signature) for signature in signatures_of(resolve(name))]
            wrong |= {row.name: reasons} if all(reasons) else {}
    assert len(FORMS) > 200
    assert wrong == {}


def test_every_form_is_documented_for_ascend():
    names = {ast.unparse(call_of(form).func) for _, form in FORMS}
    documents = {name: resolve(ALIASES.get(name, name)).__doc__ for name in names}
    assert {name for name, text in documents.items() if not re.search(r"Platforms:\s*.*``Ascend``", text)} == set()


def test_rows_are_valid_and_know_their_classes():
    for row in TABLE.all_rows.values():
        if row.portable:
            validate_row(row)
        if row.portable and row.is_callable and not row.helper:
            ast.parse(adapter_source(TABLE, adapter_name(TABLE, row), row.name).text.replace("\0", ""))
    for row in (row for row in ROWS if row.is_layer):
        assert resolve(row.cells[0]).__name__ in {cell.rpartition(".")[2] for cell in row.cells}, row.name


def programs(row):
    """Other spellings bind alike in both targets. The CPU's tanh is 1e-4 off, and these ports have no guard for it."""
    for program in programs_of(TABLE, row):
        if program.spelling in (AS_WRITTEN, f"method, {AS_WRITTEN}"):
            is_tanh = row.short_name.lower() == "tanh"
            yield replace(program, sample=replace(program.sample, uses_tanh=True)) if is_tanh else program


def test_samples_match_pytorch_and_the_evidence_is_as_stated(with_stand_in):
    failures, reached, stood_in = [], set(), set()
    stand_in.used.clear()
    for trial in run_programs(TABLE, [program for row in ROWS for program in programs(row)]):
        api = trial.program.api
        if trial.verdict != "passes" and not (trial.verdict == "skipped" and trial.program.derived):
            failures.append(f"{api} ({trial.program.spelling}) {trial.verdict}: {trial.detail}")
        if re.search(r"\b(mint\.|F\.|Mint|mint_)", trial.ported.partition("\ndef ")[2]):
            reached.add(api)
        if stand_in.used:
            stood_in.add(api)
        stand_in.used.clear()
    assert not failures, "\n".join(failures)
    assert {row.name for row in ROWS} - reached == set()
    assert sorted(stood_in) == sorted(settings("ascend")["evidence"]["stand_in"])
