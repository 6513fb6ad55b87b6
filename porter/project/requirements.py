"""Requirements files: MindSpore takes the place of torch and of the libraries that need it."""

import codecs
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from porter.mapping import settings

_FILE = re.compile(r"(?:^|/)(?:[^/]*requirements[^/]*|requirements/[^/]+)\.(?:txt|in)$", re.IGNORECASE)
_OTHER_FILE = re.compile(r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|environment[^/]*\.ya?ml|Pipfile|Dockerfile)$")
_LOGICAL_LINE = re.compile(r"[ \t]*#[^\r\n]*|(?:\\(?:\r\n|\r|\n)|[^\r\n])+")
_LINE_END = re.compile(r"\r\n|\r|\n")
_INDEX_OPTION = re.compile(r"(?:^|\s)(?:-[if]|--(?:index-url|extra-index-url|find-links))[\s=]*(?P<url>\S+)")
_ONLY_INDEX = re.compile(r"^(\s*)(?:-i|--index-url)[\s=]*")
_NAME_IN_URL = re.compile(r"[#&]egg=([\w.-]+?)(?:-\d[^&]*)?(?:[&\[\s]|$)|([\w.-]+?)-\d[^/]*\.(?:whl|tar\.gz|zip)\b")
_REPOSITORY = re.compile(r"[\w-]+\.\w+[/:](?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(?:\.git)?(?:[@#/\s]|$)")
# PowerShell's `pip freeze >` writes UTF-16. Latin-1 carries any other encoding through, byte for byte.
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "latin-1"}


def is_requirements_file(path: str) -> bool:
    return bool(_FILE.search(path))


def may_list_dependencies(path: str) -> bool:
    """Files that porter does not edit, since they are programs or have several meanings."""
    return bool(_OTHER_FILE.search(path))


def names_torch(data: bytes) -> bool:
    return bool(re.search(rb"""(?mi)(?:["']|^[ \t-]*|install .*|FROM )(?:py)?torch\b""", data))


def without_torch(requirements: Iterable[str]) -> list[str]:
    """Of a library's requirements, those that its port has too."""
    lines = [_Line(text) for text in requirements]
    stock = {name for name, library in settings("libraries")["needs_torch"].items() if library.get("stock")}
    replaced = (_needs_torch() - stock) | {"numpy"}  # MindSpore has its own range for NumPy
    return [line.text for line in lines if line.package not in replaced and "extra ==" not in line.text]


def _needs_torch() -> set[str]:
    return {"torch", "pytorch", *map(str.lower, settings("libraries")["needs_torch"])}


def port_requirements(data: bytes, still_imported: Collection[str], gained: Sequence[str] = ()) -> bytes:
    """A line that goes stays as a comment.

    `still_imported` are packages that the port's code still uses; `gained` are what its helpers and libraries need.
    """
    mark = next((mark for mark in _ENCODINGS if data.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "latin-1")
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError:
        return data
    return mark + _RequirementsFile(text, still_imported, gained).ported().encode(encoding)


@dataclass
class _Line:
    """One line as pip reads it, with those that a backslash joins to it."""

    text: str

    @cached_property
    def content(self) -> str:
        joined = re.sub(r"\\[\r\n]+", "", self.text)
        return re.sub(r"(?:^|\s)#.*", "", joined).strip()

    @cached_property
    def requirement(self) -> Requirement | None:
        without_options = re.split(r"\s+--?[a-z]", self.content)[0]
        if without_options.endswith(".whl") and "@" not in without_options:
            return None  # a file's name, which would pass for a package's
        try:
            return Requirement(without_options)
        except InvalidRequirement:
            return None

    @cached_property
    def package(self) -> str:
        """As Python code spells it; empty where the line asks for none."""
        name = self.requirement.name if self.requirement else self._name_without_parser()
        return canonicalize_name(name).replace("-", "_")

    def _name_without_parser(self) -> str:
        """Of a URL, a file, or a version that only conda or an older pip reads."""
        target = unquote(re.sub(r"^(?:-e|--editable)[\s=]*", "", self.content))
        if target.startswith("-"):
            return ""
        if found := re.match(r"([\w.-]+)\s*[=<>~!\[]", target) or _NAME_IN_URL.search(target):
            return found[found.lastindex or 0]
        if found := _REPOSITORY.search(target):
            known: dict[str, str] = settings("requirements")["repositories"]
            return known.get(f"{found['owner']}/{found['name']}".lower(), found["name"])
        return ""

    @property
    def is_torch_index(self) -> bool:
        option = _INDEX_OPTION.match(self.content)
        return bool(option and "torch" in option["url"].lower())

    @property
    def commented_out(self) -> str:
        return re.sub(r"[^\r\n]+", r"# \g<0>", self.text)


class _RequirementsFile:
    def __init__(self, text: str, still_imported: Collection[str], gained: Sequence[str]) -> None:
        self._gained = gained
        self._text = text
        self._lines = [_Line(line) for line in _LOGICAL_LINE.findall(text)]
        libraries = settings("libraries")["needs_torch"]
        needs_torch = _needs_torch()
        partly_usable = {name for name, library in libraries.items() if "keep" in library}
        self._dropped = needs_torch - partly_usable - set(map(str.lower, still_imported))
        self._keeps_torch = bool(still_imported)
        self._first_with_torch = next((line for line in self._lines if line.package in needs_torch), None)

    def ported(self) -> str:
        line_end = _LINE_END.search(self._text)
        newline = line_end[0] if line_end else "\n"
        ports = (newline.join([*self._added_above(line), self._ported(line)]) for line in self._lines)
        return _LOGICAL_LINE.sub(lambda _: next(ports), self._text)

    def _ported(self, line: _Line) -> str:
        if line.is_torch_index and self._keeps_torch:
            return _ONLY_INDEX.sub(r"\1--extra-index-url ", line.text)  # PyTorch's index has no MindSpore
        if line.is_torch_index or line.package in self._dropped:
            return line.commented_out
        if self._first_with_torch and line.package == "numpy" and not _suits_mindspore(_versions(line)):
            return line.commented_out
        return line.text

    def _added_above(self, line: _Line) -> list[str]:
        if line is not self._first_with_torch:
            return []
        wanted = settings("requirements")
        added = []
        if not any(other.package == "mindspore" for other in self._lines):
            added.append(wanted["mindspore"])
        numpy_versions = [_versions(other) for other in self._lines if other.package == "numpy"]
        if not any(_suits_mindspore(versions) and _rules_out_numpy_2(versions) for versions in numpy_versions):
            added.append(wanted["numpy"])
        present = {other.package for other in self._lines}
        return added + [text for text in self._gained if _Line(text).package not in present]


def _versions(line: _Line) -> SpecifierSet:
    return line.requirement.specifier if line.requirement else SpecifierSet()


def _suits_mindspore(numpy: SpecifierSet) -> bool:
    patches = range(7)  # no 1.x release went past .6
    return any(f"1.{minor}.{patch}" in numpy for minor in settings("requirements")["numpy_minors"] for patch in patches)


def _rules_out_numpy_2(numpy: SpecifierSet) -> bool:
    return "2.0.0" not in numpy and "2.99" not in numpy
