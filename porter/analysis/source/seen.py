"""What runs of the original saw in one file. It is evidence and no proof, since another run may see otherwise.

So a fact may always add a guard, but may choose a native form only if that form raises where the fact fails.
"""

import ast
from collections.abc import Mapping

# What a variable was.
TENSOR, ARRAY, OTHER = "tensor", "array", "other"
OWN_LAYER = "layer"
STOCK_LAYER = "torch.nn."  # the start of a fact that is a stock layer's class
# What was unusual about a tensor; each is the topic of a hazard.
EMPTY, FLOAT64 = "empty", "float64"
# About a layer that is built on the line, under its class's full name.
UNBATCHED = "unbatched"

# By the text of a line and then by a variable in it, so that they outlast edits to the other lines.
FileFacts = Mapping[str, Mapping[str, frozenset[str]]]


def variable_name(node: ast.AST) -> str:
    """Such as `x` or `self.mask`; empty for any other expression."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := variable_name(node.value)):
        return f"{owner}.{node.attr}"
    return ""


def kinds_among(facts: frozenset[str]) -> frozenset[str]:
    return facts - {EMPTY, FLOAT64}


def is_layer(fact: str) -> bool:
    return fact == OWN_LAYER or fact.startswith(STOCK_LAYER)
