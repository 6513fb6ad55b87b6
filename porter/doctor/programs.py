"""From a row's samples to small PyTorch programs, in each spelling that the rewriter must get right."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from porter.mapping import Row, Table
from porter.mapping.binding import parse_signature
from porter.mapping.schema import TENSOR, Sample

# The annotations tell the rewriter what these return. `_make` is supplied when a program runs.
_MAKERS = "".join(
    f'def {name}(*shape, **options) -> torch.Tensor:\n    return _make("{name}", shape, **options)\n\n\n'
    for name in ("f32", "f64", "f16", "positive", "unit", "i64", "i32", "mask")
)
_IMPORTS = "import math\nfrom collections import OrderedDict\n\nimport numpy as np\nimport torch\n"
_IMPORTS += "import torch.nn as nn\nimport torch.nn.functional as F\n\n\n"
_NET = """class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)
        self.norm = nn.BatchNorm1d(2)
        self.shortcut = nn.Sequential()
        self.scale = nn.Parameter(_make("constant", (2,)), requires_grad=False)
        self.register_buffer("offset", _make("constant", (2,)))

    def forward(self, x):
        return self.shortcut(self.norm(self.linear(x))) * self.scale + self.offset


def net():
    return seeded(Net())


"""
_SEEDED = "def seeded(model):\n    _seed_weights(model)\n    return model\n\n\n"


@dataclass(frozen=True)
class Program:
    """`source` defines `run()`, or `build()` and `run(model)`."""

    api: str
    spelling: str
    body: str
    sample: Sample
    derived: bool = False  # porter's own respelling, which PyTorch may not take

    @property
    def source(self) -> str:
        seeds = "seeded(" in self.body or "net(" in self.body
        makers = "".join(
            f"def {part}" for part in _MAKERS.split("def ")[1:] if part.partition("(")[0] + "(" in self.body
        )
        return _IMPORTS + makers + _SEEDED * seeds + _NET * ("net(" in self.body) + self.body


def code_body(code: str) -> str:
    code = textwrap.dedent(code).strip("\n")
    if "\ndef run(" in f"\n{code}":
        return code + "\n"
    return f"def run():\n{textwrap.indent(code, '    ')}\n    return result\n"


def _arguments(text: str) -> tuple[list[str], dict[str, str]]:
    call = ast.parse(f"f({text})", mode="eval").body
    assert isinstance(call, ast.Call)
    return list(map(ast.unparse, call.args)), {
        str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords
    }


def _joined(positional: list[str], named: dict[str, str]) -> str:
    return ", ".join([*positional, *(f"{name}={value}" for name, value in named.items())])


def _spellings(row: Row, positional: list[str], named: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield "as written", _joined(positional, named)
    names = parse_signature(row.signature or "").positional
    if positional and len(positional) <= len(names) and not any(text.startswith("*") for text in positional):
        yield "keywords", _joined([], dict(zip(names, positional, strict=False)) | named)
    yield "unpacked", f"*[{', '.join(positional)}], **dict({_joined([], named)})"


def _bodies(table: Table, row: Row, sample: Sample) -> Iterator[tuple[str, str]]:
    if sample.code:
        yield "as written", code_body(sample.code)
    elif sample.init is not None:
        for spelling, text in _spellings(row, *_arguments(sample.init)):
            yield (
                spelling,
                f"def build():\n    return {row.name}({text})\n\n\ndef run(model):\n    return model({sample.call})\n",
            )
    elif not row.is_callable:
        yield "as written", code_body(f"result = ({sample.call}).{row.short_name}")
    else:
        positional, named = _arguments(sample.call)
        if row.owner != TENSOR:
            for spelling, text in _spellings(row, positional, named):
                yield spelling, code_body(f"result = {row.name}({text})")
        if row.owner == TENSOR or (row.method and positional):
            yield from _method_bodies(table, row, positional[0], positional[1:], named)


def _method_bodies(
    table: Table, row: Row, receiver: str, positional: list[str], named: dict[str, str]
) -> Iterator[tuple[str, str]]:
    method = table.member(TENSOR, row.short_name) or row
    for spelling, text in _spellings(method, positional, named):
        label = spelling if row.owner == TENSOR else f"method, {spelling}"
        yield label, code_body(f"x = {receiver}\nresult = [x.{row.short_name}({text}), x]")
    if table.member(TENSOR, f"{row.short_name}_"):
        change = f"x.{row.short_name}_({_joined(positional, named)})"
        yield "in place", code_body(f"x = {receiver}\nalias = x\n{change}\nresult = alias")


def programs_of(table: Table, row: Row) -> Iterator[Program]:
    for sample in row.samples:
        for spelling, body in _bodies(table, row, sample):
            yield Program(row.name, spelling, body, sample, derived=spelling != "as written")
