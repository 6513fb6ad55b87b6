"""The names that a project spells in its strings and configuration files, and so may look up at run time."""

import heapq
import re
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from pathlib import PurePosixPath
from weakref import WeakKeyDictionary

from porter.analysis.names.modules import Project
from porter.analysis.source.file import SourceError
from porter.rewrite.port import Port

_WHOLE_TREE = PurePosixPath("/")  # among the files that a port depends on
_NEAREST_FILES = 300  # of code, and as many of configuration; farther ones belong to other parts of a large tree
_STRING = re.compile(r"""(["'])([A-Za-z_][^"'\n]{0,120})\1""")
_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
_CODE = re.compile(r"[\w.]+(?:\(.*)?")  # "ReLU" and "nn.ReLU(True)", but no sentence
_COMMENT = re.compile(r"(?m)(?:^|\s)#.*")


@dataclass
class Spelled:
    words: set[str] = field(default_factory=set)  # in lower case, since code may change a name's case
    dotted: set[str] = field(default_factory=set)  # such as "nn.Upsample"


_SCANNED: WeakKeyDictionary[Project, dict[PurePosixPath, Spelled]] = WeakKeyDictionary()


def spelled_in_project(port: Port) -> Spelled:
    project = port.names.project
    scanned = _SCANNED.setdefault(project, {})
    found = Spelled()
    for path in _nearest_files(port):
        if path not in scanned:
            scanned[path] = _scan(_text(project, path), is_code=path in project.paths)
        found.words |= scanned[path].words
        found.dotted |= scanned[path].dotted
    return found


def attributes_in_project(port: Port, holder: str) -> set[str]:
    """Each `stack` in `holder.stack`, and `nn.ReLU` in `holder.nn.ReLU`."""
    project = port.names.project
    after_holder = re.compile(rf"\b{re.escape(holder)}\.({_NAME.pattern})")
    code = [path for path in _nearest_files(port) if path in project.paths]
    return {name for path in code for name in after_holder.findall(_text(project, path))}


def _nearest_files(port: Port) -> list[PurePosixPath]:
    project, here = port.names.project, port.module.path
    port.names.glanced_at.add(_WHOLE_TREE)

    def remoteness(path: PurePosixPath) -> tuple[int, tuple[str, ...]]:
        shared = takewhile(bool, map(eq, path.parts, here.parts))
        return -len(list(shared)), path.parts

    code = heapq.nsmallest(_NEAREST_FILES, project.paths, key=remoteness)
    # Hidden folders, such as .github, configure tools and not the program.
    configurations = [path for path in project.configurations if not str(path).startswith(".")]
    return code + heapq.nsmallest(_NEAREST_FILES, configurations, key=remoteness)


def _text(project: Project, path: PurePosixPath) -> str:
    try:
        return project.read(path).text
    except SourceError:  # code is reported when its own turn comes
        return ""


def _scan(text: str, *, is_code: bool) -> Spelled:
    if is_code:
        text = " ".join(content for _, content in _STRING.findall(text) if _CODE.fullmatch(content))
    names = set(_NAME.findall(_COMMENT.sub("", text)))
    return Spelled({name.rpartition(".")[2].lower() for name in names}, {name for name in names if "." in name})
