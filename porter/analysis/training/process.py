"""What else runs in the same process as a file."""

import ast
from functools import cached_property
from pathlib import PurePosixPath

from porter.analysis.names.mentions import Mention, Sign
from porter.analysis.names.modules import Module
from porter.analysis.names.neighbourhood import import_key
from porter.analysis.names.targets import Names
from porter.analysis.source.syntax import last_name
from porter.analysis.training.knowledge import knowledge
from porter.analysis.values.import_graph import import_facts, imported_paths

_OF_A_PROGRAM = ("backward", "parse_args", "argv")


class ProcessFiles:
    def __init__(self, names: Names, module: Module) -> None:
        self._names = names
        self._module = module

    @cached_property
    def files(self) -> list[PurePosixPath] | None:
        """A script and what it imports. None for a file that others may import, or that imports out of sight."""
        names, module = self._names, self._module
        if not _is_script(module) or names.any_file_mentions(import_key(names, module.path)):
            return None
        files = [module.path, *imported_paths(names, module, module.scopes.imports)]
        return None if self._any_has(files, Sign.DYNAMIC_IMPORTS.key) else files

    def shows(self, sign: Sign) -> bool:
        return self.mentions(sign.key)

    def mentions(self, key: str) -> bool:
        """Where the files are not known, any of the project's counts."""
        if self.files is None:
            return self._names.any_file_mentions(key)
        return self._any_has(self.files, key)

    def others_differentiate(self) -> bool:
        """A library that trains, or another of the script's files."""
        if any(self.mentions(Mention.IMPORT.of(name)) for name in knowledge().libraries_that_train):
            return True
        imported = self.files[1:] if self.files else []
        return any(import_facts(self._names, path).differentiates for path in imported)

    def _any_has(self, files: list[PurePosixPath], key: str) -> bool:
        return any(self._names.project.mentions.has(path, key) for path in files)


def _is_script(module: Module) -> bool:
    """It trains or has a command line, and starts as soon as it runs. A library may have a main block too."""
    if module.path.stem == "__init__" or module.attributes_by_name.keys().isdisjoint(_OF_A_PROGRAM):
        return False
    for statement in module.tree.body:
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__"))) | ast.For() | ast.While():
                return True
            case ast.Assign(_, ast.Call(callee)) if last_name(callee) == "parse_args":
                return True
    return False
