"""A model that is cast to float64 is marked (C001) if it may have a convolution or a batch norm.

MindSpore has no float64 kernel for those, so the first call would raise a TypeError.
"""

import ast

from porter.analysis.names.mentions import Mention
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Stage, rule

_ADVICE = "MindSpore's convolutions and batch norms raise a TypeError in float64; keep those layers in float32"


def _layers() -> list[str]:
    return list(settings("numbers")["float64"]["layers_without_kernel"])


def _names_float64(port: Port, call: ast.Call) -> bool:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(port.api(argument) in ("torch.float64", "torch.double") for argument in arguments)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.is_api and seen.name in _layers())
def mark_layer(port: Port, call: ast.Call) -> None:
    if _names_float64(port, call):
        port.mark(call, Reason.MAY_DIFFER, _ADVICE)


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.name in ("double", "to") and not seen.external)
def mark_cast(port: Port, call: ast.Call) -> None:
    if not isinstance(call.func, ast.Attribute) or (call.func.attr == "to" and not _names_float64(port, call)):
        return
    if any(_may_lack_a_kernel(port, layer) for layer in port.kinds(call.func.value).of(kinds.Layer)):
        port.mark(call, Reason.MAY_DIFFER, _ADVICE)


def _may_lack_a_kernel(port: Port, layer: kinds.Layer) -> bool:
    if isinstance(layer, kinds.StockLayer) and not layer.api.endswith(("Sequential", "ModuleList", "ModuleDict")):
        return layer.api.rpartition(".")[2] in _layers()
    keys = [mention.of(name) for name in _layers() for mention in (Mention.ATTRIBUTE, Mention.IMPORT)]
    return any(map(port.names.any_file_mentions, keys))
