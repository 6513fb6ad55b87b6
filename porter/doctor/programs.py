"""From a row's samples to small PyTorch programs, in each spelling that the rewriter must get right."""

import ast
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from porter.doctor.edges import EDGES, MAKERS, Declared, Edge, Leeway
from porter.mapping import Row, Table
from porter.mapping.binding import parse_signature
from porter.mapping.schema import TENSOR, Sample

AS_WRITTEN = "as written"
_IMPORTS = """import math
from collections import OrderedDict

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F


"""
# The annotation tells the rewriter what this returns. `_make` is supplied when a program runs.
_MAKER = """def {name}(*shape, **options) -> torch.Tensor:
    return _make("{name}", shape, **options)


"""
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
    edge: Edge | None = None
    declared: Declared = Declared()  # noqa: RUF009  (it is frozen)
    compiled: bool = False  # the port in a graph is held to the eager port

    @property
    def leeway(self) -> Leeway:
        return self.edge.leeway if self.edge and not self.declared.rounds else Leeway()

    @property
    def _module(self) -> str:
        """The one that holds the API, since a package need not import its submodules. A class's name is capitalised."""
        package, *inner = self.api.split(".")[:-1]
        return ".".join([package, *takewhile(lambda name: not name[0].isupper(), inner)])

    @property
    def source(self) -> str:
        package = self.api.partition(".")[0]
        is_of_a_pack = f"{package}." in self.body and package != "torch" and f"import {package}\n" not in self.body
        parts = [f"import {self._module}\n"] if is_of_a_pack else []
        parts.append(_IMPORTS)
        parts += [_MAKER.format(name=name) for name in MAKERS if f"{name}(" in self.body]
        if "net(" in self.body:
            parts += [_SEEDED, _NET]
        elif "seeded(" in self.body:
            parts.append(_SEEDED)
        return "".join([*parts, self.body])


@dataclass(frozen=True)
class _Arguments:
    """The source text of a call's arguments."""

    positional: list[str]
    named: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "_Arguments":
        call = ast.parse(f"f({text})", mode="eval").body
        assert isinstance(call, ast.Call)
        named = {str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords}
        return cls([ast.unparse(argument) for argument in call.args], named)

    def __str__(self) -> str:
        keywords = [f"{name}={value}" for name, value in self.named.items()]
        return ", ".join([*self.positional, *keywords])


def code_body(code: str) -> str:
    code = textwrap.dedent(code).strip("\n")
    if "\ndef run(" in f"\n{code}":
        return code + "\n"
    return f"def run():\n{textwrap.indent(code, '    ')}\n    return result\n"


def _spellings(row: Row, arguments: _Arguments) -> Iterator[tuple[str, str]]:
    """Each way to write the arguments: its name, and its text."""
    yield AS_WRITTEN, str(arguments)
    positional, named = arguments.positional, arguments.named
    names = parse_signature(row.signature or "").positional
    has_star = any(text.startswith("*") for text in positional)
    if 0 < len(positional) <= len(names) and not has_star:
        by_name = dict(zip(names, positional, strict=False))
        yield "keywords", str(_Arguments([], by_name | named))
    yield "unpacked", f"*[{', '.join(positional)}], **dict({_Arguments([], named)})"


def _layer_bodies(row: Row, init: str, call: str) -> Iterator[tuple[str, str]]:
    for spelling, text in _spellings(row, _Arguments.parse(init)):
        yield spelling, f"def build():\n    return {row.name}({text})\n\n\ndef run(model):\n    return model({call})\n"


def _method_bodies(table: Table, row: Row, arguments: _Arguments) -> Iterator[tuple[str, str]]:
    receiver, *positional = arguments.positional
    others = _Arguments(positional, arguments.named)
    method = table.member(TENSOR, row.short_name) or row
    for spelling, text in _spellings(method, others):
        label = spelling if row.owner == TENSOR else f"method, {spelling}"
        yield label, code_body(f"x = {receiver}\nresult = [x.{row.short_name}({text}), x]")
    if table.member(TENSOR, f"{row.short_name}_"):
        yield "in place", code_body(f"x = {receiver}\nalias = x\nx.{row.short_name}_({others})\nresult = alias")


def _call_bodies(table: Table, row: Row, arguments: _Arguments) -> Iterator[tuple[str, str]]:
    if row.owner != TENSOR:
        for spelling, text in _spellings(row, arguments):
            yield spelling, code_body(f"result = {row.name}({text})")
    if row.owner == TENSOR or (row.method and arguments.positional):
        yield from _method_bodies(table, row, arguments)


def _bodies(table: Table, row: Row, sample: Sample) -> Iterator[tuple[str, str]]:
    """Each spelling of a sample: its name, and the body of its program."""
    if sample.code:
        yield AS_WRITTEN, code_body(sample.code)
    elif sample.init is not None:
        yield from _layer_bodies(row, sample.init, sample.call)
    elif row.is_callable:
        yield from _call_bodies(table, row, _Arguments.parse(sample.call))
    else:
        yield AS_WRITTEN, code_body(f"result = ({sample.call}).{row.short_name}")


def programs_of(table: Table, row: Row) -> Iterator[Program]:
    for sample in row.samples:
        for spelling, body in _bodies(table, row, sample):
            yield Program(row.name, spelling, body, sample, derived=spelling != AS_WRITTEN)


def _samples_for_edges(row: Row) -> list[Sample]:
    """A whole program tests more than its row, so it serves only where there is nothing else and it has no model."""
    calls = [sample for sample in row.samples if not sample.code]
    programs = [sample for sample in row.samples if "def " not in sample.code and "net(" not in sample.code]
    return calls or [sample for sample in programs if "seeded(" not in sample.code]


def edge_programs_of(table: Table, row: Row) -> Iterator[Program]:
    """The row's samples at each edge. PyTorch refuses many of them, and those are skipped."""
    for sample in _samples_for_edges(row):
        for spelling, body in _bodies(table, row, sample):
            if spelling not in (AS_WRITTEN, f"method, {AS_WRITTEN}"):
                continue
            for edge in EDGES:
                at_edge = replace(sample, gradients=sample.gradients and edge.has_gradients)
                declared = Declared(row.edges.get(edge.name, ""))
                for variant in edge.variants(body):
                    yield Program(row.name, f"{spelling}, {edge.name}", variant, at_edge, True, edge, declared)


def is_declared(program: Program, *, raised: bool) -> bool:
    """The program's row says that its port raises, or differs, at this edge or in a graph."""
    return program.declared.raises if raised else program.declared.differs
