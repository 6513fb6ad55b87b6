"""An example of a row: its first sample as people would write it, sent through the real rewriter."""

import ast
import re
import textwrap
from pathlib import PurePosixPath

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.mapping import Row, Table
from porter.mapping.schema import TENSOR, Sample
from porter.rewrite.file import port_file

_IMPORTS = "import math\nimport numpy as np\nimport torch\nimport torch.nn as nn\nimport torch.nn.functional as F\n"
_MAKER = re.compile(r"\b(?:f16|f32|f64|positive|unit|i32|i64|mask)\((?:[^()]|\([^()]*\))*\)")
_TENSOR_NAMES = "xyzwuv"
_START = "    # example\n"


def example_of(table: Table, row: Row) -> tuple[str, str] | None:
    sample = min(row.samples, key=lambda sample: len(sample.code), default=None)
    code = _code(row, sample) if sample else ""
    tensors: list[str] = []

    def named(_: re.Match[str]) -> str:
        unused = (name for name in _TENSOR_NAMES if name not in tensors and not re.search(rf"\b{name}\b", code))
        tensors.append(next(unused, f"tensor{len(tensors)}"))
        return tensors[-1]

    short = re.sub(r"\btorch\.(?=nn\.)", "", code.replace("torch.nn.functional.", "F."))
    code = re.sub(r"\bnet\(\)", "network", _MAKER.sub(named, short)).replace("seeded(network)", "network")
    if not code or len(code.splitlines()) > 12:
        return None
    parameters = ", ".join([*(f"{name}: torch.Tensor" for name in tensors), "network: nn.Module"])
    own_package = f"import {row.name.partition('.')[0]}\n"
    text = f"{_IMPORTS}{own_package}def example({parameters}):\n{_START}{textwrap.indent(code, '    ')}\n"
    path = PurePosixPath("example.py")
    ported = port_file(Project([path], lambda _: Source(text)), table, path).text
    return code, textwrap.dedent(ported.partition(_START)[2]).strip("\n")


def _code(row: Row, sample: Sample) -> str:
    if sample.code:
        return "" if row.derived_from else textwrap.dedent(sample.code).strip("\n")
    if sample.init is not None:
        return f"layer = {row.name}({sample.init})"
    if row.owner != TENSOR:
        return f"result = {row.name}({sample.call})" if row.is_callable else ""
    call = ast.parse(f"f({sample.call})", mode="eval").body
    if not (isinstance(call, ast.Call) and call.args):
        return ""
    receiver, *others = map(ast.unparse, [*call.args, *call.keywords])
    receiver = receiver if isinstance(call.args[0], ast.Call | ast.Name) else f"({receiver})"
    use = f"{receiver}.{row.short_name}" + f"({', '.join(others)})" * row.is_callable
    return use if row.in_place else f"result = {use}"
