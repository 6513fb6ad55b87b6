"""The kinds of `args.name`, from the `add_argument` call that declares the option, in whichever file."""

import ast
import re
from typing import NamedTuple

from porter.analysis.names.mentions import MAX_FILES, Mention
from porter.analysis.names.modules import Module
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.calls import result_of_calling
from porter.analysis.values.kinds import NOTHING, UNKNOWN, Value, union
from porter.analysis.values.solver import Solver
from porter.analysis.values.stores import assigned_kinds

_CONVERTERS = {"int": kinds.INT, "float": kinds.FLOAT, "str": kinds.STR, "bool": kinds.BOOL}
_FLAG_ACTIONS = ("store_true", "store_false")
# Ways to set an option without naming it, as from a configuration file.
_SETS_ANY_OPTION = re.compile(r"setattr\(|__dict__|set_defaults\(|namespace=|vars\(\w+\)(?:\[|\.update)|= *vars\(")


def option_kinds(solver: Solver, home: Module, name: str) -> Value:
    """`home` is the file that parses the command line."""

    def compute(home: Module, name: str) -> Value:
        files = [home] if _declarations(home, name) else _files(solver, Mention.OPTION.of(name))
        found = _declared_in(solver, files, name) | _stored_kinds(solver, name)
        is_open = any(_command_line(file).sets_any_option for file in (home, *files))
        return (found or kinds.OTHER) | (UNKNOWN if is_open else NOTHING)

    return solver.memo.once(("option", home, name), compute, home, name)


def guessed_option_kinds(solver: Solver, name: str) -> Value:
    """For an object that only its name shows to hold the options."""

    def compute(solver: Solver, name: str) -> Value:
        return _declared_in(solver, _files(solver, Mention.OPTION.of(name)), name)

    return solver.memo.once(("option", name), compute, solver, name)


def _files(solver: Solver, key: str) -> list[Module]:
    return list(filter(None, map(solver.names.load, solver.names.files_that_mention(key))))


def _declared_in(solver: Solver, files: list[Module], name: str) -> Value:
    found = [_declared_kinds(solver, file, call) for file in files for call in _declarations(file, name)]
    return union(found) | (UNKNOWN if len(files) > MAX_FILES else NOTHING)


def _stored_kinds(solver: Solver, name: str) -> Value:
    """As in `args.lr = args.lr * world_size`."""
    files = _files(solver, Mention.STORE.of(name))
    found = UNKNOWN if len(files) > MAX_FILES else NOTHING
    for file in files:
        for use in file.attributes_by_name.get(name, ()):
            if not isinstance(use.ctx, ast.Store) or solver.kinds(file, use.value).never(kinds.ParsedOptions):
                continue
            parent = file.parents[use]
            if isinstance(parent, ast.AugAssign):
                found |= kinds.FLOAT if isinstance(parent.op, ast.Div) else solver.kinds(file, parent.value)
            else:
                found |= assigned_kinds(solver, file, use)
    return found


def _declarations(module: Module, name: str) -> list[ast.Call]:
    return _command_line(module).declarations.get(name, [])


class _CommandLine(NamedTuple):
    declarations: dict[str, list[ast.Call]]  # by option
    sets_any_option: bool


def _command_line(module: Module) -> _CommandLine:
    if _CommandLine not in module.facts:
        declarations: dict[str, list[ast.Call]] = {}
        for call in filter(None, map(module.call_of, module.attributes_by_name.get("add_argument", ()))):
            declarations.setdefault(_destination(call), []).append(call)
        module.facts[_CommandLine] = _CommandLine(declarations, bool(_SETS_ANY_OPTION.search(module.source.text)))
    found: _CommandLine = module.facts[_CommandLine]
    return found


def _destination(call: ast.Call) -> str:
    """The attribute that argparse stores the option in."""
    for keyword in call.keywords:
        if keyword.arg == "dest":
            return _text(keyword.value)
    flags = [_text(argument) for argument in call.args]
    chosen = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    return chosen.lstrip("-").replace("-", "_")


def _text(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _declared_kinds(solver: Solver, module: Module, call: ast.Call) -> Value:
    named = {keyword.arg: keyword.value for keyword in call.keywords}
    action = _text(named.get("action"))
    if None in named or ("action" in named and action not in ("store", *_FLAG_ACTIONS)):
        return UNKNOWN
    converted = kinds.BOOL if action in _FLAG_ACTIONS else _converted(solver, module, named.get("type"))
    given = converted
    if _text(named.get("nargs")) == "?":
        given |= solver.kinds(module, named["const"]) if "const" in named else kinds.NONE
    elif "nargs" in named:
        given = kinds.container(kinds.List, converted)
    if "default" in named:
        default = solver.kinds(module, named["default"])
        # argparse converts a default that is text as it converts the command line.
        return given | default.without(kinds.Str) | (converted if default.shows(kinds.Str) else NOTHING)
    is_positional = not any(_text(flag).startswith("-") for flag in call.args)
    is_required = getattr(named.get("required"), "value", False) is True
    return given if is_positional or is_required or action in _FLAG_ACTIONS else given | kinds.NONE


def _converted(solver: Solver, module: Module, converter: ast.expr | None) -> Value:
    if converter is None:
        return kinds.STR
    if isinstance(converter, ast.Name) and solver.names.target(module, converter) is None:
        return _CONVERTERS.get(last_name(converter), UNKNOWN)
    return result_of_calling(solver, solver.kinds(module, converter))
