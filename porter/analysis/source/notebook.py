"""A Jupyter notebook as one Python module, so that names are shared between its cells, and the way back."""

import ast
import json
import re
import warnings
from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from porter.analysis.source.file import SourceError
from porter.findings import Finding, Loop, Reason, Use

Placed = TypeVar("Placed", Finding, Loop, Use)
_SEPARATOR = "# porter-cell-boundary\n"
_PYTHON_CELL_MAGIC = re.compile(r"\s*%%(?:time|timeit|capture|prun)\b.*\n?")
_TIMED = re.compile(r"%(?:time|timeit|prun)(?: +-[nrp] *\d+| +-[a-z]+)* +(?=\S)")
_MAGIC = re.compile(r"(?P<target>[\w.]+(?: *, *[\w.]+)* *= *)?[%!].*|\?.*|[\w.*]+\?\??\s*")
_AUTOMAGIC = re.compile(r"(?:pip|conda|cd|ls|pwd|cat|mkdir|rm|cp|mv|run|env)\b.*")
_MASK = re.compile(r"if _porter_magic_(\d+)_: |_porter_magic_(\d+)_")


def cell_source(cell: dict[str, Any]) -> str:
    return "".join(cell.get("source", ""))


def with_source(cell: dict[str, Any], text: str) -> dict[str, Any]:
    if text == cell_source(cell):
        return cell
    return cell | {"source": text if isinstance(cell.get("source"), str) else re.findall(r".*\n|.+", text)}


def _syntax_error(text: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "it is nested too deeply")
    return None


class Notebook:
    def __init__(self, data: bytes) -> None:
        try:
            self._json = data.decode("utf-8-sig")
            self._document = json.loads(self._json)
            self.cells: list[dict[str, Any]] = self._document["cells"]
            self._sources = [cell_source(cell) for cell in self.cells]
        except json.JSONDecodeError as error:
            raise SourceError(f"it is not valid JSON: {error.msg}", error.lineno, error.colno) from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise SourceError("it is not a notebook of format 4 in UTF-8; save it again with Jupyter") from error
        self._has_bom = data.startswith(b"\xef\xbb\xbf")
        self._magics: list[str] = []
        self.findings: list[Finding] = []  # cells that are left as they are; complete once `text` was read

    @cached_property
    def _code(self) -> dict[int, tuple[str, str]]:
        """By index, each Python cell's `%%time` line, and its body with the magics masked."""
        language = re.search(r'"language(?:_info)?": *(?:\{[^{}]*"name": *)?"(\w+)', json.dumps(self._metadata))
        if language and not language[1].lower().startswith(("python", "ipython")):
            return {}
        found = {}
        for index, source in enumerate(self._sources):
            if self.cells[index].get("cell_type") != "code":
                continue
            head = magic[0] if (magic := _PYTHON_CELL_MAGIC.match(source)) else ""
            if not head and source.lstrip().startswith("%%"):
                if re.search(r"(?m)^\s*(?:import|from) +torch", source):
                    self._refuse(index, 1, f"the code under {source.split()[0]} is not Python to porter")
                continue
            body, error = self._masked(source[len(head) :])
            if error:
                self._refuse(index, (error.lineno or 1) + head.count("\n"), error.msg)
            else:
                found[index] = head, body
        return found

    @property
    def _metadata(self) -> Any:
        return self._document.get("metadata")

    def _refuse(self, index: int, line: int, cause: str) -> None:
        message = f"this cell is not ported: {cause}"
        self.findings.append(Finding("", line, 1, Reason.UNREADABLE_FILE.value, message, cell=index + 1))

    def _masked(self, body: str) -> tuple[str, SyntaxError | None]:
        """Only a line that Python stumbles over is a magic: `% width` may continue an expression, or be in a string."""
        lines = body.split("\n")
        while error := _syntax_error("\n".join(lines)):
            # An unbalanced bracket or quote in a shell line shows only further down.
            candidates = [(error.lineno or 1) - 1, *range(min(error.lineno or 1, len(lines)))]
            if not any(index < len(lines) and self._mask(lines, index) for index in candidates):
                break
        return "\n".join(lines), error

    def _mask(self, lines: list[str], index: int) -> bool:
        code = lines[index].lstrip()
        indent, name = lines[index][: len(lines[index]) - len(code)], f"_porter_magic_{len(self._magics)}_"
        if (timed := _TIMED.match(code)) and not _syntax_error(f"if _: {code[timed.end() :]}"):
            self._magics.append(timed[0])
            lines[index] = f"{indent}if {name}: {code[timed.end() :]}"
        elif (magic := _MAGIC.fullmatch(code)) or (_AUTOMAGIC.fullmatch(code) and _syntax_error(code)):
            target = (magic["target"] if magic else "") or ""
            while code.endswith("\\") and index + 1 < len(lines):
                code += "\n" + lines.pop(index + 1)
            self._magics.append(code[len(target) :])
            lines[index] = indent + target + name
        else:
            return False
        return True

    @cached_property
    def text(self) -> str:
        return "".join(f"{_SEPARATOR}{body}\n" for _, body in self._code.values())

    @cached_property
    def _separator_lines(self) -> list[int]:
        return [number for number, line in enumerate(self.text.split("\n"), 1) if f"{line}\n" == _SEPARATOR]

    def located(self, item: Placed) -> Placed:
        """From a line of `text` to a cell, counted from 1, and a line in it."""
        position = max(bisect_left(self._separator_lines, item.line) - 1, 0)
        index = list(self._code)[position]
        line = item.line - self._separator_lines[position] + self._code[index][0].count("\n")
        return replace(item, line=line, cell=index + 1)

    def with_text(self, text: str) -> bytes:
        """The notebook, given the port of `text`."""
        before, *bodies = text.split(_SEPARATOR)
        bodies[0] = before + bodies[0]
        cells = list(self.cells)
        for (index, (head, _)), body in zip(self._code.items(), bodies, strict=True):
            source = _MASK.sub(lambda mask: self._magics[int(mask[1] or mask[2])], body.removesuffix("\n"))
            cells[index] = with_source(cells[index], head + source)
        return self.with_cells(cells)

    def with_cells(self, cells: list[dict[str, Any]]) -> bytes:
        """Laid out as the file was."""
        indent = re.match(r"\s*\{\r?\n([ \t]*)", self._json)
        escaped = self._json.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", self._json))
        separators = None if indent or '": ' in self._json[:200] else (",", ":")
        document = self._document | {"cells": cells}
        text = json.dumps(document, indent=indent[1] if indent else None, ensure_ascii=escaped, separators=separators)
        text = text.replace("\n", "\r\n") if "\r\n" in self._json else text
        text += self._json[len(self._json.rstrip()) :]
        return text.encode("utf-8-sig" if self._has_bom else "utf-8", errors="backslashreplace")
