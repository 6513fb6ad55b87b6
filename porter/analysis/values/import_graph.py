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
_IMPORT = re.compile(
    r"[\r\n;:][ \t]*((?:from[ .][\w. \t\\\r\n]{0,200}?)?import\b[ \t]*(?:\((?:#.*|[^)#])*\)|(?:\\\r?\n|[^\r\n;#])*))"
)


def imported_paths(names: Names, module: Module, statements: Iterable[Import]) -> list[PurePosixPath]:
    """The files that these statements run, directly or not, nearest first. The port then depends on them."""
    found = list(dict.fromkeys(path for path in files_run_by(names, module, statements) if path != module.path))
    seen = {module.path, *found}
    for path in found:
        fresh = [other for other in import_facts(names, path).imports if other not in seen]
        seen.update(fresh)
        found += fresh
    names.glanced_at |= seen
    return found


def import_facts(names: Names, path: PurePosixPath) -> ImportFacts:
    known = names.project.import_facts
    if path not in known:
        try:
            module = _imports_alone(names.project, path) or names.project.module(path)
        except SourceError:
            known[path] = ImportFacts((), differentiates=False)
        else:
            differentiates = any(getattr(call.func, "attr", "") in _DIFFERENTIATING for call in module.scopes.calls)
            imports = tuple(dict.fromkeys(files_run_by(names, module, module.scopes.imports)))
            known[path] = ImportFacts(imports, differentiates)
    return known[path]


def _imports_alone(project: Project, path: PurePosixPath) -> Module | None:
    """A stand-in for a file whose other code does not matter here, which spares parsing a whole package."""
    text = project.read(path).text
    if "TYPE_CHECKING" in text or any(pattern.search(text) for pattern in _MAY_DIFFERENTIATE):
        return None
    last = max((word.end() for word in re.finditer(r"import\b", text)), default=0)
    end = min((found for opening in ("\ndef ", "\nclass ") if (found := text.find(opening, last)) >= 0), default=None)
    try:
        return Module(path, Source("\n".join(_IMPORT.findall(f"\n{text[:end]}"))))
    except SourceError:
        return None


def has_global_tensor(names: Names, path: PurePosixPath) -> bool:
    """For one of `imported_paths`. It is asked apart from any port, so that the trees that it needs can be freed."""
    known = names.project.with_global_tensor
    if path not in known:
        inference = Inference(Names(names.project, names.table))
        module = inference.names.load(path)
        known[path] = module is not None and any(
            isinstance(binding.node, ast.expr) and inference.binding(module, binding).shows(kinds.Tensor)
            for bindings in module.scopes.top.bindings.values()
            for binding in bindings
        )
    return known[path]
