"""Porting one file: apply the rules, take out what is left idle, and settle the imports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from porter.analysis.names.modules import Module, Project
from porter.analysis.names.targets import Names
from porter.analysis.training.steps import runs_a_step
from porter.analysis.values.participation import meets_torch
from porter.findings import Finding, Loop, Use
from porter.mapping import Table
from porter.rewrite import placeholders
from porter.rewrite.dispatch import RuleError as RuleError
from porter.rewrite.dispatch import dispatch_for
from porter.rewrite.helper_package import HELPER_USE
from porter.rewrite.imports import library_name, remove_library_imports
from porter.rewrite.new_imports import reserve_import_line, with_imports
from porter.rewrite.port import Port
from porter.rewrite.residue.rounds import without_residue
from porter.rewrite.syntax_check import check_syntax

# The lines that import ms_compat into a file under a name.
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
    searched: list[str] = field(default_factory=list)  # what it looked for in the other files


def plain_helper_import(module: Module, spelling: str) -> list[str]:
    return ["import ms_compat" if spelling == "ms_compat" else f"import ms_compat as {spelling}"]


def port_file(
    project: Project, table: Table, path: PurePosixPath, helper_import: HelperImport = plain_helper_import
) -> PortedFile:
    """Raises SourceError for a file that cannot be read as Python, and RuleError where a rule fails."""
    module = project.module(path)
    names = Names(project, table)
    names.consulted[path] = module
    port = Port(module, names, uses_torch=False)
    port.uses_torch = port.receivers.uses_torch = _uses_torch(port)
    if port.uses_torch or not _is_port_already(module):
        dispatch_for(table).apply(port)
    ported = _finished(port, partial(helper_import, module))
    _cut_cycles(port)
    return ported


def _finished(port: Port, helper_import: Callable[[str], list[str]]) -> PortedFile:
    first_use_line = reserve_import_line(port, remove_library_imports(port))
    draft = port.edits.result()
    if port.edits:
        check_syntax(port.source, port.module.tree, port.edits, draft)
    tidied = without_residue(port, draft)
    dropped = placeholders.marks_in(draft) - placeholders.marks_in(tidied)
    text = with_imports(port, placeholders.written_out(tidied), first_use_line, helper_import)
    names, path = port.names, port.module.path
    return PortedFile(
        text=text,
        findings=sorted(finding for number, finding in enumerate(port.findings) if number not in dropped),
        uses=sorted(port.uses),
        helpers=set(HELPER_USE.findall(tidied)),
        adapters=port.adapters,
        consulted=sorted((names.consulted.keys() | names.glanced_at) - {path}, key=str),
        kept_libraries=sorted(port.skipped.libraries),
        loops=sorted(port.loops),
        parsed=[other for other in names.consulted if other != path],
        searched=sorted(names.searched),
    )


def _cut_cycles(port: Port) -> None:
    """So that the analysis is freed at once, and not by a slow pass of the garbage collector."""
    port.inference.close()
    vars(port).clear()


def _uses_torch(port: Port) -> bool:
    module = port.module
    if any(library_name(port, alias) for statement in module.scopes.imports for alias in statement.names):
        return True
    if _is_port_already(module):
        return _has_torch_outside_skipped_code(port)
    if port.skipped.taken or runs_a_step(module):
        return True
    if any(info.is_module and info.stock_base for info in port.inference.classes.defined_in(module)):
        return True
    if module.star_imports and any(port.api(node.value) for node in module.scopes.attributes):
        return True
    return meets_torch(port.inference, module)


def _has_torch_outside_skipped_code(port: Port) -> bool:
    if not port.skipped.taken:
        return False
    uses = [use for use in port.module.scopes.reaching if use.id in port.skipped.taken and port.api(use)]
    return not all(map(port.skipped.holds, uses))


def _is_port_already(module: Module) -> bool:
    if "ms_compat" in module.path.parts:  # some of its files import neither
        return True
    imported = [getattr(node, "module", None) or node.names[0].name for node in module.scopes.imports]
    return any(name.partition(".")[0] in ("mindspore", "ms_compat") for name in imported)
