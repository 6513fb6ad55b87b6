"""An `autocast` block is marked (C001) where MindSpore may not cast as PyTorch does.

Its CPU has no bfloat16 kernels, and it also casts float64 tensors, which PyTorch leaves alone.
"""

import ast

from porter.analysis.names.imported_files import files_run_by
from porter.analysis.numbers.hazards import DoublePrecision
from porter.findings import Reason
from porter.mapping import Row
from porter.mapping.binding import NOT_LITERAL, parse_signature
from porter.rewrite.arguments import call_arguments
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule

# Each API, and the device that it stands for if it takes none.
_DEVICES = {"torch.autocast": NOT_LITERAL, "torch.cpu.amp.autocast": "cpu", "torch.cuda.amp.autocast": "cuda"}
_NO_BFLOAT16 = "on CPU, MindSpore has no bfloat16 kernels, so a bfloat16 block casts nothing there; float16 works"
_CASTS_FLOAT64 = "MindSpore's autocast also lowers float64 tensors; compute those under autocast(..., enabled=False)"


def _is_autocast(seen: Seen) -> bool:
    row = seen.table.get(seen.external) if seen.is_api else None
    return row is not None and row.name in _DEVICES


@rule(ast.Call, stage=Stage.PREPARE, when=_is_autocast)
def mark_block(port: Port, call: ast.Call) -> None:
    row = port.row(call.func)
    if row is None:
        return
    literals = _literals(port, call, row)
    if literals.get("enabled") is False:
        return
    device = literals.get("device_type", _DEVICES[row.name])
    asks_for_float16 = any(port.api(node) in ("torch.float16", "torch.half") for node in _arguments(call))
    if device in ("cpu", NOT_LITERAL) and not asks_for_float16:
        port.mark(call, Reason.MAY_DIFFER, _NO_BFLOAT16, row.name)
    if _may_meet_float64(port):
        port.mark(call, Reason.MAY_DIFFER, _CASTS_FLOAT64, row.name)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def _literals(port: Port, call: ast.Call, row: Row) -> dict[str, object]:
    bound = parse_signature(row.signature or "").bind(call_arguments(port, call)) or {}
    return {name: argument.literal for name, argument in bound.items()}


def _may_meet_float64(port: Port) -> bool:
    """The model that the block runs is mostly in this file, or in one that it imports."""
    doubles = port.inference.shared(DoublePrecision)
    paths = set(files_run_by(port.names, port.module, port.module.scopes.imports))
    imported = (port.names.load(path) for path in sorted(paths))
    return any(module and doubles.occurs_in(module) for module in (port.module, *imported))
