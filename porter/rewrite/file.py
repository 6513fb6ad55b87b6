"""Porting one file: walk its tree, apply the rules, settle the imports, and parse the result again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from porter.analysis.names.modules import Module, Project
from porter.analysis.names.targets import Names
from porter.analysis.training.steps import runs_a_step
from porter.findings import Finding, Loop, Use
from porter.mapping import Table
from porter.rewrite.dispatch import dispatch_for
from porter.rewrite.helper_package import HELPER_USE
from porter.rewrite.imports import finish_imports, library_name, remove_library_imports
from porter.rewrite.port import Port
from porter.rewrite.syntax_check import check_syntax

HelperImport = Callable[[Module, str], list[str]]


@dataclass
class PortedFile:
    text: str
    findings: list[Finding] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    helpers: set[str] = field(default_factory=set)
    adapters: dict[str, str] = field(default_factory=dict)
    consulted: list[PurePosixPath] = field(default_factory=list)  # the other files that the result depends on
    kept_libraries: list[str] = field(default_factory=list)  # torch and its like, where skipped code imports them
    loops: list[Loop] = field(default_factory=list)
    parsed: list[PurePosixPath] = field(default_factory=list)  # those of `consulted` whose trees it needed


def plain_helper_import(module: Module, spelling: str) -> list[str]:
    return ["import ms_compat" if spelling == "ms_compat" else f"import ms_compat as {spelling}"]


def port_file(
    project: Project, table: Table, path: PurePosixPath, helper_import: HelperImport = plain_helper_import
) -> PortedFile:
    """Raises SourceError for a file that cannot be read as Python."""
    module = project.module(path)
    names = Names(project, table)
    names.consulted[path] = module
    port = Port(module, names, uses_torch=False)
    port.uses_torch = port.receivers.uses_torch = _uses_torch(port)
    if port.uses_torch or not _is_port_already(module):
        dispatch_for(table).apply(port)
    anchor = remove_library_imports(port)
    helpers = set(HELPER_USE.findall(port.edits.written()))
    text = finish_imports(port, anchor, lambda spelling: helper_import(module, spelling))
    if port.edits:
        check_syntax(module.source, module.tree, port.edits, text)
    consulted = sorted((names.consulted.keys() | names.glanced_at) - {path}, key=str)
    kept = sorted(port.skipped.libraries)
    findings, uses = sorted(port.findings), sorted(port.uses)
    parsed = [other for other in names.consulted if other != path]
    ported = PortedFile(text, findings, uses, helpers, port.adapters, consulted, kept, sorted(port.loops), parsed)
    classes = port.inference.classes
    for part in (*classes.known.values(), classes, port.inference, names, port):  # spares the garbage collector
        vars(part).clear()
    return ported


def _uses_torch(port: Port) -> bool:
    module = port.module
    if any(library_name(port, alias) for statement in module.scopes.imports for alias in statement.names):
        return True
    if _is_port_already(module):
        kept = (use for use in module.scopes.reaching if use.id in port.skipped.taken and port.api(use))
        return bool(port.skipped.taken) and not all(map(port.skipped.holds, kept))
    if port.skipped.taken or runs_a_step(module):
        return True
    if any(info.is_module and info.stock_base for info in port.inference.classes.defined_in(module)):
        return True
    return bool(module.star_imports) and any(port.api(node.value) for node in module.scopes.attributes)


def _is_port_already(module: Module) -> bool:
    imported = [getattr(node, "module", None) or node.names[0].name for node in module.scopes.imports]
    return any(name.partition(".")[0] in ("mindspore", "ms_compat") for name in imported)
