"""A Python file as its author saved it: encoding, line ends, and where each node stands."""

import ast
import io
import re
import sys
import tokenize
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from porter.analysis.source.seen import FileFacts, variable_name

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 1000  # of the syntax tree
_CODING_LINE_BYTES = 4096  # a coding line must be one of the first two
_LINE_END = re.compile(r"\r\n|\r|\n")


class SourceError(Exception):
    def __init__(self, cause: str, line: int = 1, column: int = 1) -> None:
        super().__init__(cause)
        self.line = line
        self.column = column


@dataclass
class Source:
    text: str
    encoding: str = "utf-8"
    facts: FileFacts = field(default_factory=dict)

    @classmethod
    def decode(cls, data: bytes) -> "Source":
        if len(data) > MAX_BYTES:
            raise SourceError(f"the file is larger than {MAX_BYTES // 2**20} MiB")
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise SourceError("it is saved as UTF-16, which Python does not read; save it as UTF-8")
        try:
            head = io.BytesIO(re.sub(rb"\r\n?", b"\n", data[:_CODING_LINE_BYTES]).decode("ascii", "ignore").encode())
            encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else tokenize.detect_encoding(head.readline)[0]
            return cls(data.decode(encoding), encoding)
        except SyntaxError as error:
            raise SourceError(f"its coding line is wrong ({error.msg})") from error
        except LookupError as error:
            raise SourceError("its coding line names no text encoding") from error
        except UnicodeDecodeError as error:
            raise SourceError(
                f"it is not valid {error.encoding}; save it as UTF-8, or add a line such as `# coding: gbk`",
                data.count(b"\n", 0, error.start) + 1,
            ) from error

    def parse(self) -> ast.Module:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(self.text)
        except SyntaxError as error:
            version = ".".join(map(str, sys.version_info[:2]))
            hint = "; it looks like Python 2" if "Did you mean print" in error.msg else ""
            cause = f"Python {version} cannot parse it: {error.msg}{hint}"
            raise SourceError(cause, error.lineno or 1, error.offset or 1) from error
        except (RecursionError, MemoryError) as error:
            raise SourceError("it is nested too deeply to parse") from error
        except ValueError as error:
            raise SourceError(f"it is not Python source: {error}") from error

    @cached_property
    def line_starts(self) -> list[int]:
        lines = io.StringIO(self.text, newline="").readlines()
        is_open = bool(lines) and not self.text.endswith(("\r", "\n"))
        return [0, *accumulate(map(len, lines[:-1] if is_open else lines)), len(self.text)]

    @cached_property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first[0] if first else "\n"

    @cached_property
    def _ascii(self) -> bool:
        return self.text.isascii()

    @cached_property
    def _searched(self) -> dict[str, bool]:
        return {}

    def has(self, word: str) -> bool:
        """Anywhere in the text. Rules ask this for each node, so each word is searched for only once."""
        if word not in self._searched:
            self._searched[word] = word in self.text
        return self._searched[word]

    def line(self, number: int) -> str:
        return self.text[self.line_starts[number - 1] : self.line_starts[number]]

    def seen(self, node: Any, subject: str = "") -> frozenset[str]:
        """What runs of the original saw of this variable, or of another subject on its line."""
        if not self.facts or not hasattr(node, "lineno"):
            return frozenset()
        on_line = self.facts.get(self.line(node.lineno).strip(), {})
        return on_line.get(subject or variable_name(node), frozenset())

    def offset(self, line: int, column: int) -> int:
        """`ast` counts columns in UTF-8 bytes."""
        if not self._ascii:
            column = len(self.line(line).encode()[:column].decode(errors="ignore"))
        return self.line_starts[line - 1] + column

    def span(self, node: Any) -> tuple[int, int]:
        if self._ascii:
            starts = self.line_starts
            return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        return self.offset(node.lineno, node.col_offset), self.offset(node.end_lineno, node.end_col_offset)

    def segment(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def indent(self, line: int) -> str:
        text = self.line(line)
        return text[: len(text) - len(text.lstrip(" \t"))]
