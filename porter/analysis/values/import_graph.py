"""Which of the project's files an import statement runs. The graph holds paths only, so it serves the whole tree."""

import ast
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from porter.analysis.names.imported_files import Import, files_run_by
from porter.analysis.names.modules import ImportFacts, Module, Project
from porter.analysis.names.targets import Names
from porter.analysis.source.file import Source, SourceError
from porter.analysis.values import kinds
from porter.analysis.values.inference import Inference

_DIFFERENTIATING = ("backward", "grad")
# A pattern that starts with a word is searched for many times faster.
_MAY_DIFFERENTIATE = [re.compile(rf"{name}(?<!\w{name})(?<!def {name})\s*\(") for name in _DIFFERENTIATING]
_IMPORT_WORD = re.compile(r"import\b")
_IMPORT_STATEMENT = re.compile(
    r"""
    [\r\n;:] [ \t]*                               # where a statement may start
    (
        (?: from[ .] [\w. \t\\\r\n]{0,200}? )?    # the bound keeps the search linear on prose
        import\b [ \t]*
        (?: \( (?: \#.* | [^)\#] )* \)            # names in parentheses
          | (?: \\\r?\n | [^\r\n;\#] )*           # or up to the end of the line
        )
    )
    """,
    re.VERBOSE,
)


def imported_paths(names: Names, module: Module, statements: Iterable[Import]) -> list[PurePosixPath]:
    """The files that these statements run, directly or not, nearest first. The port then depends on them."""
    direct = dict.fromkeys(files_run_by(names, module, statements))
    found = [path for path in direct if path != module.path]
    seen = {module.path, *found}
    for path in found:  # which grows on the way
        fresh = [other for other in import_facts(names, path).imports if other not in seen]
        seen.update(fresh)
        found += fresh
    names.glanced_at |= seen
    return found


def import_facts(names: Names, path: PurePosixPath) -> ImportFacts:
    known = names.project.import_facts
    if path not in known:
        known[path] = _read_import_facts(names, path)
    return known[path]


def _read_import_facts(names: Names, path: PurePosixPath) -> ImportFacts:
    try:
        module = _imports_alone(names.project, path) or names.project.module(path)
    except SourceError:  # reported when that file's own turn comes
        return ImportFacts((), differentiates=False)
    imports = dict.fromkeys(files_run_by(names, module, module.scopes.imports))
    methods_called = {call.func.attr for call in module.scopes.calls if isinstance(call.func, ast.Attribute)}
    return ImportFacts(tuple(imports), differentiates=not methods_called.isdisjoint(_DIFFERENTIATING))


def _imports_alone(project: Project, path: PurePosixPath) -> Module | None:
    """A stand-in with only the file's imports, which spares parsing a whole package. None if other code matters."""
    text = project.read(path).text
    if "TYPE_CHECKING" in text or any(pattern.search(text) for pattern in _MAY_DIFFERENTIATE):
        return None
    statements = _IMPORT_STATEMENT.findall("\n" + _part_with_imports(text))
    try:
        return Module(path, Source("\n".join(statements)))
    except SourceError:  # some line of prose starts like an import
        return None


def _part_with_imports(text: str) -> str:
    """Up to the first definition after the last import, since the search for statements is slow."""
    last_import = max((word.end() for word in _IMPORT_WORD.finditer(text)), default=0)
    definitions = [text.find(opening, last_import) for opening in ("\ndef ", "\nclass ")]
    end = min((offset for offset in definitions if offset >= 0), default=len(text))
    return text[:end]


def has_global_tensor(names: Names, path: PurePosixPath) -> bool:
    """For one of `imported_paths`. It is asked apart from any port, so that the trees that it needs can be freed."""
    known = names.project.with_global_tensor
    if path not in known:
        inference = Inference(Names(names.project, names.table))
        module = inference.names.load(path)
        known[path] = module is not None and _assigns_a_tensor(inference, module)
        inference.close()
    return known[path]


def _assigns_a_tensor(inference: Inference, module: Module) -> bool:
    for bindings in module.scopes.top.bindings.values():
        for binding in bindings:
            if isinstance(binding.node, ast.expr) and inference.binding(module, binding).shows(kinds.Tensor):
                return True
    return False
