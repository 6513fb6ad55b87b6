"""Spellings that only NumPy 2 has become those of NumPy 1.26, which MindSpore needs.

`np.concat` becomes `np.concatenate`, and `np.array(x, copy=None)` gets `copy=False`, which means the same there.
"""

import ast

from porter.mapping import settings
from porter.rewrite.port import Port
from porter.rewrite.rule import Seen, Stage, rule


def _is_new_name(seen: Seen) -> bool:
    return seen.external in settings("numpy")["older_names"]


@rule(ast.Attribute, stage=Stage.SPECIAL, when=_is_new_name)
def port_name(port: Port, node: ast.Attribute) -> None:
    port.rename(node, settings("numpy")["older_names"][port.externals[node]])


@rule(ast.Call, stage=Stage.PREPARE, when=lambda seen: seen.external == "numpy.array")
def port_copy(port: Port, call: ast.Call) -> None:
    for keyword in call.keywords:
        if keyword.arg == "copy" and isinstance(keyword.value, ast.Constant) and keyword.value.value is None:
            port.replace(keyword.value, "False")
