"""IPython's syntax in one cell, hidden behind Python for the port and put back afterwards. Line numbers stay."""

import ast
import re
import warnings

_NAMES_OF_TIMERS = r"(?:time|timeit|prun|memit|lprun|mprun)"
_OPTIONS = r"(?:[ \t]+(?:-[nrp] *\d+|-[flsTD] +\S+|--?[a-z][a-z-]*)(?=\s|$))*"
_TIMER = re.compile(rf"%%?(?P<name>{_NAMES_OF_TIMERS}){_OPTIONS}[ \t]+(?=[^\s-])")
_TIMER_CELL = re.compile(rf"%%{_NAMES_OF_TIMERS}\b")
_CELL_MAGIC_OVER_PYTHON = re.compile(rf"\s*%%(?:{_NAMES_OF_TIMERS}|capture)\b.*\n?")
_WITHOUT_PERCENT = re.compile(r"\s*(?=(?:pip|conda|cd|ls|pwd|cat|mkdir|rm|cp|mv|run|env)\b)")
_PLACEHOLDER = re.compile(r"_porter_magic_(\d+)_(?:\(\s*\)| and )")
_TAG = re.compile(r"[ \t]*# porter-timer-(\d+)")


def syntax_error(text: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(text)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error) or "it is nested too deeply")
    return None


def is_cell_of_other_magic(source: str) -> bool:
    """It starts with a cell magic that does not run it as Python."""
    return source.lstrip().startswith("%%") and not _CELL_MAGIC_OVER_PYTHON.match(source)


class MaskedCell:
    """`python` is the cell below its `head`, which holds the `%%time` lines.

    A magic that takes no Python becomes a call of a placeholder. One that times a statement leaves the statement in
    place, with a tag in a comment behind it, so that the statement is ported like any other.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._hidden: list[str] = []
        self._timers: list[tuple[str, str]] = []  # the `x = ` in front of each, and the magic with its options
        self.commands: list[tuple[int, str]] = []  # magics that are not ported, by their line in the cell
        self.head, body = _split_head(source)
        self._margin = _margin(body)  # IPython takes the first line's indentation off the whole cell
        self._lines = [line.removeprefix(self._margin) for line in body.split("\n")]
        if _TIMER_CELL.match(self._lines[0]):
            self._mask(0, 0)
        self.error = self._mask_all()
        self.python = "\n".join(self._lines)

    def _mask_all(self) -> SyntaxError | None:
        while error := syntax_error("\n".join(self._lines)):
            place = _first_magic(self._lines) or _magic_without_percent(self._lines, error)
            if place is None:
                return error
            self._mask(*place)
        return None

    def _mask(self, first: int, column: int) -> None:
        last = first
        while self._lines[last].rstrip("\r").endswith("\\") and last + 1 < len(self._lines):
            last += 1
        text = "\n".join(self._lines[first : last + 1])
        before, magic = text[:column], text[column:].removesuffix("\r")
        carriage_return = text[len(before) + len(magic) :]
        masked = self._mask_timer(before, magic) or self._mask_command(before, magic, first)
        self._lines[first : last + 1] = (masked + carriage_return).split("\n")

    def _mask_timer(self, before: str, magic: str) -> str | None:
        timer = _TIMER.match(magic)
        if timer is None:
            return None
        code, target = magic[timer.end() :], before.lstrip()
        if syntax_error(target + code):
            return None
        if target and timer["name"] != "time":  # the target gets the measurement, not the code's value
            return f"{before}{self._hide(timer[0])} and {code}"
        self._timers.append((target, timer[0]))
        return f"{before}{code}  # porter-timer-{len(self._timers) - 1}"

    def _mask_command(self, before: str, magic: str, index: int) -> str:
        self.commands.append((self.head.count("\n") + index + 1, magic))
        line_breaks = "\n" * magic.count("\n")
        return f"{before}{self._hide(magic)}({line_breaks})"

    def _hide(self, text: str) -> str:
        self._hidden.append(text)
        return f"_porter_magic_{len(self._hidden) - 1}_"

    def restored(self, port: str) -> str:
        """The cell, given the port of `python`."""
        if port == self.python:
            return self._source
        lines = port.split("\n")
        for index in reversed(range(len(lines))):
            self._restore_timer(lines, index)
        body = "\n".join(self._margin + line if line.strip() else line for line in lines)
        return self.head + _PLACEHOLDER.sub(lambda found: self._hidden[int(found[1])], body)

    def _restore_timer(self, lines: list[str], last: int) -> None:
        tag = _TAG.search(lines[last])
        if tag is None:
            return
        target, timer = self._timers[int(tag[1])]
        lines[last] = lines[last].replace(tag[0], "")
        first = last
        while first and lines[first - 1].rstrip("\r").endswith("\\"):
            first -= 1
        code = "\n".join(lines[first : last + 1]).lstrip()
        is_one_statement = bool(code) and code.startswith(target) and not syntax_error(code)
        if timer.startswith("%%") and (first > 0 or not is_one_statement):
            lines[0] = f"{timer.rstrip()}\n{lines[0]}"  # a cell magic must come first, so its setup joins the body
        elif is_one_statement:  # a line magic cannot hold a port of several lines, which then runs untimed
            column = len(_margin(lines[first])) + len(target)
            lines[first] = lines[first][:column] + timer + lines[first][column:]


def _split_head(source: str) -> tuple[str, str]:
    """A `%%timeit` line with setup code on it stays with the body, where that code is ported."""
    end = 0
    while line := _CELL_MAGIC_OVER_PYTHON.match(source, end):
        if _TIMER.match(line[0].strip()):
            end += len(line[0]) - len(line[0].lstrip())
            break
        end = line.end()
    return source[:end], source[end:]


def _margin(text: str) -> str:
    first = next((line for line in text.split("\n") if line.strip()), "")
    return first[: len(first) - len(first.lstrip(" \t"))]


def _first_magic(lines: list[str]) -> tuple[int, int] | None:
    """Its line, from 0, and its column."""
    from IPython.core import inputtransformer2 as ipython  # slow to import, and few projects need it

    tokens = ipython.make_tokens_by_line([line.rstrip("\r") + "\n" for line in lines])
    kinds = (ipython.MagicAssign, ipython.SystemAssign, ipython.EscapedCommand, ipython.HelpEnd)
    found = [kind.find(tokens) for kind in kinds]  # type: ignore[no-untyped-call]
    return min(((magic.start_line, magic.start_col) for magic in found if magic), default=None)


def _magic_without_percent(lines: list[str], error: SyntaxError) -> tuple[int, int] | None:
    """IPython also runs `pip install x`, but decides that only as the cell runs."""
    index = min(error.lineno or 1, len(lines)) - 1
    found = _WITHOUT_PERCENT.match(lines[index])
    return (index, found.end()) if found and syntax_error(lines[index].strip()) else None
