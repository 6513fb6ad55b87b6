"""A Jupyter notebook: its JSON, and the Python modules that its cells make up."""

import ast
import codecs
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from porter.analysis.source.cells import CellModule, FileCell
from porter.analysis.source.file import SourceError
from porter.analysis.source.magics import MaskedCell, is_cell_of_other_magic, syntax_error
from porter.findings import Finding, Reason

Cell = dict[str, Any]
_WRITES_FILE = re.compile(
    r"""\s*%%(?:writefile|file)[ \t]+(?P<append>(?:-a|--append)[ \t]+)?["']?(?P<name>.+?\.py)["']?"""
    r"(?P<append_behind>[ \t]+(?:-a|--append))?[ \t\r]*(?:\n|$)"
)
_STARTS_PYTHON = re.compile(r"\s*%%(?:python3?|script[ \t]+python[\d.]*)\b.*\n?")
_OTHER_LANGUAGE = re.compile(r"%%(?:bash|sh|script|html|markdown|latex|svg|javascript|js|perl|ruby|writefile|file)\b")
_IMPORTS_TORCH = re.compile(r"\b(?:import|from) +torch")


def cell_source(cell: Cell) -> str:
    return "".join(cell.get("source", ""))


def with_source(cell: Cell, text: str) -> Cell:
    if text == cell_source(cell):
        return cell
    if isinstance(cell.get("source"), str):
        return cell | {"source": text}
    return cell | {"source": re.findall(r".*\n|.+", text)}


@dataclass
class NotebookCode:
    """The code cells, sorted by where they run."""

    kernel: CellModule = field(default_factory=CellModule)
    scripts: list[CellModule] = field(default_factory=list)  # under `%%writefile` or `%%python`
    findings: list[Finding] = field(default_factory=list)  # code that is left as it is
    _magics: list[tuple[int, int, str]] = field(default_factory=list)  # cell, line and text of each that is not ported

    def add(self, index: int, cell_type: object, source: str) -> None:
        if cell_type == "code":
            self._add_code(index, source)
        elif cell_type not in ("markdown", "raw"):
            self._report(index, 1, f"this cell is not ported: its type is {cell_type!r}, not code, markdown or raw")

    def _add_code(self, index: int, source: str) -> None:
        if script := _WRITES_FILE.match(source) or _STARTS_PYTHON.match(source):
            self._add_script(index, script)
            return
        if is_cell_of_other_magic(source):
            self._magics.append((index, 1, source.lstrip()))
            return
        cell = MaskedCell(source)
        if cell.error:
            self._refuse_cell(index, cell.head, cell.error)
            return
        self.kernel.cells[index] = cell
        self._magics += [(index, line, text) for line, text in cell.commands]

    def _add_script(self, index: int, head: re.Match[str]) -> None:
        cell = FileCell(head[0], head.string[head.end() :])
        options = head.groupdict()
        script = CellModule(file_name=options.get("name", ""))
        if options.get("append") or options.get("append_behind"):
            script = next((old for old in reversed(self.scripts) if old.file_name == script.file_name), script)
        earlier = "".join(f"{part.python}\n" for part in script.cells.values())
        if error := syntax_error(earlier + cell.python):
            error.lineno = max((error.lineno or 1) - earlier.count("\n"), 1)
            self._refuse_cell(index, cell.head, error)
            return
        if not script.cells:
            self.scripts.append(script)
        script.cells[index] = cell

    def _refuse_cell(self, index: int, head: str, error: SyntaxError) -> None:
        self._report(index, (error.lineno or 1) + head.count("\n"), f"this cell is not ported: {error.msg}")

    def _report(self, index: int, line: int, message: str) -> None:
        self.findings.append(Finding("", line, 1, Reason.UNREADABLE_FILE.value, message, cell=index + 1))

    def report_torch_in_magics(self) -> None:
        """The port removes the imports of torch, which the text of a magic may still need."""
        if not self._magics:
            return
        uses_torch = re.compile(rf"(?<![\w./-])(?:{'|'.join(self._torch_names())})(?:\.\w+)*(?:\(|\}})")
        for index, line, text in self._magics:
            if _IMPORTS_TORCH.search(text) or (uses_torch.search(text) and not _OTHER_LANGUAGE.match(text)):
                self._report(index, line, f"the PyTorch code under {text.split()[0]} is not ported; port it by hand")

    def _torch_names(self) -> Iterator[str]:
        yield "torch"
        for cell in self.kernel.cells.values():
            if _IMPORTS_TORCH.search(cell.python):
                yield from _names_imported_from_torch(ast.parse(cell.python))


def _names_imported_from_torch(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            aliases = [alias for alias in node.names if alias.name.startswith("torch")]
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("torch"):
            aliases = node.names
        else:
            continue
        yield from (re.escape(alias.asname or alias.name) for alias in aliases)


class Notebook:
    def __init__(self, data: bytes) -> None:
        try:
            self._json = data.decode("utf-8-sig")
            self._document = json.loads(self._json)
            self.cells: list[Cell] = self._document["cells"]
            self._sources = [cell_source(cell) for cell in self.cells]
        except json.JSONDecodeError as error:
            raise SourceError(f"it is not valid JSON: {error.msg}", error.lineno, error.colno) from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise SourceError("it is not a notebook of format 4 in UTF-8; save it again with Jupyter") from error
        self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"

    @cached_property
    def code(self) -> NotebookCode:
        code = NotebookCode()
        if self._is_python():
            for index, cell in enumerate(self.cells):
                code.add(index, cell.get("cell_type"), self._sources[index])
            code.report_torch_in_magics()
        return code

    def _is_python(self) -> bool:
        match self._document.get("metadata"):
            case {"kernelspec": {"language": str(language)}} | {"language_info": {"name": str(language)}}:
                return language.lower().startswith(("python", "ipython"))
        return True

    @property
    def text(self) -> str:
        return self.code.kernel.text

    def with_sources(self, sources: Mapping[int, str]) -> bytes:
        cells = list(self.cells)
        for index, source in sources.items():
            cells[index] = with_source(cells[index], source)
        return self.with_cells(cells)

    def with_cells(self, cells: list[Cell]) -> bytes:
        """Laid out as the file was, so that only the ported lines show in a diff."""
        indented = re.match(r"\s*\{\r?\n([ \t]*)", self._json)
        is_compact = not indented and not re.match(r'\s*\{\s*"\w+": ', self._json)
        escapes_letters = self._json.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", self._json))
        text = json.dumps(
            self._document | {"cells": cells},
            indent=indented[1] if indented else None,
            separators=(",", ":") if is_compact else None,
            ensure_ascii=escapes_letters,
        )
        if "\r\n" in self._json:
            text = text.replace("\n", "\r\n")
        final_newline = self._json[len(self._json.rstrip()) :]
        return (text + final_newline).encode(self._encoding, errors="backslashreplace")
