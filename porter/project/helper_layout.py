"""Where ms_compat and ported libraries go, so that every script and package runs from where the original ran.

There is one copy of each, at the root. Any other folder that Python may put on its path gets a module that forwards
to it. A source that is itself a package imports the copy relatively.
"""

import ast
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from porter.analysis.names.modules import Module, Project

_ROOT = PurePosixPath()
_FORWARDER = '''"""Lets the scripts in this folder import {name} from further up. Written by porter."""

import importlib.util
import sys
from pathlib import Path

_file = Path(__file__).resolve().parents[{levels}] / "{file}"
_spec = importlib.util.spec_from_file_location(__name__, _file)
sys.modules[__name__] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[__name__])
'''


def forwarders(folders: Iterable[PurePosixPath], file: str) -> dict[PurePosixPath, str]:
    """`file` is that of a package or module at the root."""
    name = PurePosixPath(file).parts[0].removesuffix(".py")
    return {
        folder / f"{name}.py": _FORWARDER.format(name=name, file=file, levels=len(folder.parts))
        for folder in folders
        if folder != _ROOT
    }


def is_script(module: Module) -> bool:
    """Might someone run the file directly?"""
    if module.path.suffix == ".ipynb":
        return True
    if any(getattr(statement, "level", 0) for statement in module.scopes.imports):
        return False
    return any(
        isinstance(node, ast.For | ast.While | ast.With)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
        or (isinstance(node, ast.If) and "__main__" in module.source.segment(node.test))
        for node in module.tree.body
    )


def is_one_package(project: Project, read: Callable[[PurePosixPath], bytes]) -> bool:
    """An `__init__.py` at the root may be a stray one: then files import their siblings as top-level names."""
    if not project.is_package(_ROOT):
        return False
    siblings = {path.parts[0].removesuffix(".py") for path in project.paths} - {project.name, *sys.stdlib_module_names}
    names = b"|".join(re.escape(name.encode()) for name in sorted(siblings))
    absolute = re.compile(rb"^(?:from|import) +(?:" + names + rb")\b", re.MULTILINE)
    return not any(absolute.search(read(path)) for path in project.paths if len(path.parts) == 1)


@dataclass(frozen=True)
class HelperLayout:
    in_package: bool

    def import_lines(self, module: Module, spelling: str) -> list[str]:
        name = "ms_compat" if spelling == "ms_compat" else f"ms_compat as {spelling}"
        if not self.in_package:
            return [f"import {name}"]
        relative = f"from {'.' * len(module.path.parents)} import {name}"
        return (
            ["if __package__:", f"    {relative}", "else:", f"    import {name}"] if is_script(module) else [relative]
        )

    def entry_folders(
        self, project: Project, users: Iterable[PurePosixPath], scripts: Iterable[PurePosixPath]
    ) -> set[PurePosixPath]:
        """Those that Python may put on its path, given the files that need the root and those that may be run."""
        above_users = {folder for path in users for folder in path.parents}
        entries = {path.parent for path in scripts} & above_users
        if self.in_package:
            return entries
        with_code = {path.parent for path in project.paths}
        holds_package = {folder.parent for folder in above_users if project.is_package(folder)}
        return entries | {
            folder for folder in above_users & (with_code | holds_package) if not project.is_package(folder)
        }
