"""The names that a project spells in its strings and configuration files, and so may look up at run time."""

import heapq
import re
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import PurePosixPath
from weakref import WeakKeyDictionary

from porter.analysis.names.modules import Project
from porter.analysis.source.file import SourceError
from porter.rewrite.port import Port

_WHOLE_TREE = PurePosixPath("/")  # among the files that a port depends on
_NEAREST_FILES = 100  # of code, and as many of configuration; farther ones belong to other parts of a large tree
_STRING = re.compile(r"""(["'])([A-Za-z_][^"'\n]{0,120})\1""")
_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
_CODE = re.compile(r"[\w.]+(?:\(.*)?")  # "ReLU" and "nn.ReLU(True)", but no sentence
_COMMENT = re.compile(r"(?m)(?:^|\s)#.*")


@dataclass(frozen=True)
class Spelled:
    words: set[str]  # in lower case, since code may change a name's case
    dotted: set[str]  # such as "nn.Upsample"


_SCANNED: WeakKeyDictionary[Project, dict[frozenset[PurePosixPath], Spelled]] = WeakKeyDictionary()


def spelled_in_project(port: Port) -> Spelled:
    project = port.names.project
    paths = frozenset(_nearest_files(port))
    known = _SCANNED.setdefault(project, {})
    if paths not in known:
        texts = (_strings(_text(project, path)) if path in project.paths else _text(project, path) for path in paths)
        known[paths] = _names_in("\n".join(texts))
    return known[paths]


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


def _strings(code: str) -> str:
    return " ".join(content for _, content in set(_STRING.findall(code)) if _CODE.fullmatch(content))


def _names_in(text: str) -> Spelled:
    names = set(_NAME.findall(_COMMENT.sub("", text)))
    return Spelled({name.rpartition(".")[2].lower() for name in names}, {name for name in names if "." in name})
