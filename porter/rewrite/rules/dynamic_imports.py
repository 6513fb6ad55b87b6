"""Deals with imports by a name in a string, which would bring PyTorch back in.

`importlib.import_module("torch")` is a todo. Where the name comes at run time and the project spells one such as
`torch.nn.Identity`, the import finds a table of ported names; Hydra's `instantiate` and its like get a mark.
`find_spec("torch")` asks for MindSpore, and `find_spec` of a library that is not ported finds nothing.
"""

import ast

from porter.findings import Reason
from porter.mapping import settings
from porter.mapping.code import marked
from porter.mapping.members import members_in
from porter.rewrite.calls import passed_on, unported
from porter.rewrite.lookups import table_for
from porter.rewrite.port import Port
from porter.rewrite.possible_strings import possible_strings
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.spelled_names import spelled_in_project


def _may_import(seen: Seen) -> bool:
    return seen.external == "importlib.import_module" or seen.name == "__import__"


def _spelled_apis(port: Port) -> list[str]:
    spelled = spelled_in_project(port).dotted
    return sorted(name for name in spelled if name.startswith("torch") and port.table.get(name))


@rule(ast.Call, stage=Stage.SPECIAL, when=_may_import)
def port_import(port: Port, call: ast.Call) -> None:
    by_importlib = call.func in port.externals
    if not (call.args and (by_importlib or port.is_builtin(call.func, "__import__"))):
        return
    names = possible_strings(port.module, call.args[0])
    of_torch = sorted(name for name in names.known if name.startswith("torch") and port.names.is_library(name))
    if of_torch and isinstance(call.args[0], ast.Constant):
        advice = "porter cannot follow an import by name; use an import statement and convert again"
        stand_in = unported(port, call, of_torch[0], Reason.DYNAMIC_IMPORT, advice)
        port.replace(call, passed_on(port, call, stand_in, None))
    elif by_importlib and names.is_open and (apis := _spelled_apis(port)):
        for api in apis:
            root, _, rest = api.partition(".")
            table_for(port, call, root, [rest])
        port.replace(call.func, marked("ms_compat.import_by_name"))
    elif of_torch:
        _mark(port, call, of_torch[0])


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external in settings("reflection")["text"]["importing"])
def mark_instantiation(port: Port, call: ast.Call) -> None:
    if apis := _spelled_apis(port):
        _mark(port, call, apis[0])


def _mark(port: Port, call: ast.Call, api: str) -> None:
    message = f"this imports by name, and the project's strings or configuration files name {api}; change them"
    port.mark(call, Reason.NAME_IN_TEXT, message, api)


@rule(ast.Call, stage=Stage.SPECIAL, when=lambda seen: seen.external == "importlib.util.find_spec")
def port_probe(port: Port, call: ast.Call) -> None:
    match call.args:
        case [ast.Constant("torch") as name]:
            port.replace(name, '"mindspore"')
        case [ast.Constant(str(name))] if port.names.is_library(name):
            is_copied = port.names.project.top_level(port.module.path, name.partition(".")[0], library=True)
            is_accelerating = name in settings("reflection")["imports"]["accelerating"]
            if not is_copied and (is_accelerating or not members_in(port.table).is_ported(name)):
                port.replace(call, "None")
