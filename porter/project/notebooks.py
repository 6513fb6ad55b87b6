"""Porting a notebook: the cells that its kernel runs, and each script that `%%writefile` or `%%python` makes."""

import posixpath
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from porter.analysis.source.file import SourceError
from porter.analysis.source.notebook import Notebook
from porter.project.state import FilePort

PortModule = Callable[[str], tuple[FilePort, str]]  # from a path to its port and the ported text


def scripts_in(path: str, data: bytes, taken: Container[str]) -> dict[str, bytes]:
    """The notebook's scripts as files of the project, in their order, so that imports of them are understood.

    One that has no free place in the tree gets a name that nothing imports.
    """
    if not path.endswith(".ipynb") or b"%%" not in data:
        return {}
    try:
        scripts = Notebook(data).code.scripts
    except SourceError:
        return {}  # porting the notebook reports it
    files: dict[str, bytes] = {}
    for number, script in enumerate(scripts, 1):
        place = posixpath.normpath(PurePosixPath(path).parent / script.file_name)
        is_in_tree = script.file_name and not place.startswith(("/", "../"))
        if not is_in_tree or place in taken or place in files:
            place = f"{path}.{number}.py"
        files[place] = script.text.encode()
    return files


def port_notebook(
    path: str, data: bytes, script_paths: Mapping[str, list[str]], port_module: PortModule
) -> tuple[FilePort, bytes | None]:
    """`script_paths` has the paths that `scripts_in` gave, by notebook. The bytes are None where nothing changes."""
    notebook = Notebook(data)
    modules = {path: notebook.code.kernel} | dict(zip(script_paths.get(path, ()), notebook.code.scripts, strict=True))
    whole = FilePort("unchanged", [replace(finding, path=path) for finding in notebook.code.findings], is_script=True)
    sources: dict[int, str] = {}
    for module_path, module in modules.items():
        part, text = port_module(module_path)
        whole.findings += [replace(module.located(finding), path=path) for finding in part.findings]
        whole.uses += [replace(module.located(use), path=path) for use in part.uses]
        whole.loops += [replace(module.located(loop), path=path) for loop in part.loops]
        _add_needs(whole, part)
        if text != module.text:
            sources |= module.sources(text)
    if not sources:
        return whole, None
    return replace(whole, status="ported"), notebook.with_sources(sources)


def _add_needs(whole: FilePort, part: FilePort) -> None:
    whole.helpers = sorted({*whole.helpers, *part.helpers})
    whole.adapters = dict(sorted((whole.adapters | part.adapters).items()))
    whole.consulted = sorted({*whole.consulted, *part.consulted})
    whole.searched = sorted({*whole.searched, *part.searched})
    whole.kept_libraries = sorted({*whole.kept_libraries, *part.kept_libraries})
