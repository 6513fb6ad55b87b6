"""Code that spells out the keys of a state dict, which has MindSpore's parameter names in the port."""

import ast
import re

from porter.analysis.source.syntax import descendants
from porter.findings import Reason
from porter.mapping import settings
from porter.rewrite.port import Port


def check_keys(port: Port, function: ast.FunctionDef | ast.Module) -> None:
    calls = [node for node in port.module.attributes_by_name.get("state_dict", ()) if _scope(port, node) is function]
    calls += [
        node for node in port.module.attributes_by_name.get("load_state_dict", ()) if _scope(port, node) is function
    ]
    if not (port.uses_torch and calls):
        return
    renamed = re.compile(settings("cell")["renamed_keys"])
    for node in descendants(function):
        is_key = isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value
        if is_key and renamed.search(node.value) and _scope(port, node) is function:  # type: ignore[attr-defined]
            message = (
                "a state dict has MindSpore's names here (gamma, beta, moving_mean, moving_variance, embedding_table)"
            )
            port.mark(node, Reason.STATE_DICT_KEYS, message)


def _scope(port: Port, node: ast.AST) -> ast.AST:
    return port.module.function(node) or port.module.tree


RULES = {ast.FunctionDef: check_keys, ast.Module: check_keys}
