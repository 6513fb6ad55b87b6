"""Requirements files: MindSpore takes the place of torch and of the libraries that need it."""

import codecs
import re
from collections.abc import Collection

from porter.mapping import settings

_MINDSPORE = "mindspore>=2.7"
_FILE = re.compile(r"(?:^|/)(?:[^/]*requirements[^/]*|requirements/[^/]+)\.(?:txt|in)$", re.IGNORECASE)
_OTHER_FILE = re.compile(r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|environment[^/]*\.ya?ml|Pipfile|Dockerfile)$")
_REQUIREMENT = re.compile(
    r"(?:^|(?<=[\r\n]))(?P<indent>[ \t]*)(?P<name>[A-Za-z0-9][\w.-]*)(?=[ \t\[<>=!~;@#\r\n]|$)"
    r"(?P<rest>(?:\\\r?\n|[^\r\n])*)"
)


def is_requirements_file(path: str) -> bool:
    return bool(_FILE.search(path))


def may_list_dependencies(path: str) -> bool:
    """Files that porter does not edit, since they are programs or have several meanings."""
    return bool(_OTHER_FILE.search(path))


def names_torch(data: bytes) -> bool:
    return bool(re.search(rb"""(?mi)(?:["']|^[ \t-]*|install .*|FROM )(?:py)?torch\b""", data))


def port_requirements(data: bytes, still_imported: Collection[str]) -> bytes:
    """A line that goes stays as a comment. `still_imported` are packages that skipped code uses."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", codecs.BOM_UTF8: "latin-1"}
    bom = next((mark for mark in marks if data.startswith(mark)), b"")  # PowerShell's `pip freeze >` writes UTF-16
    encoding = marks.get(bom, "latin-1")
    try:
        text = data[len(bom) :].decode(encoding)
    except UnicodeDecodeError:
        return data
    libraries = settings("libraries")["needs_torch"]
    gone = {"torch", "pytorch", *(name for name in libraries if "keep" not in libraries[name])}
    newline = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
    has_mindspore = any(_package(line) == "mindspore" for line in _REQUIREMENT.finditer(text))

    def port(line: re.Match[str]) -> str:
        nonlocal has_mindspore
        name = _package(line)
        if name not in gone:
            return line[0]
        lines = [line[0] if name in still_imported else re.sub(r"(?m)^", "# ", line[0])]
        if name.startswith(("torch", "pytorch")) and not has_mindspore:
            has_mindspore = True
            lines.insert(0, line["indent"] + _MINDSPORE)
        return newline.join(lines)

    return bom + _REQUIREMENT.sub(port, text).encode(encoding)


def _package(line: re.Match[str]) -> str:
    return re.sub(r"[-.]", "_", line["name"].lower())
