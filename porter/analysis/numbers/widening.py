"""Tensors that may be float64 without a word of it in the source, since NumPy's floats are."""

from __future__ import annotations

import ast

from porter.analysis.names.modules import Module
from porter.analysis.numbers.flow import Site
from porter.analysis.numbers.hazards import DoublePrecision, Risk
from porter.analysis.source.syntax import last_name
from porter.analysis.values.contents import contents_of
from porter.analysis.values.inference import Inference


class UncastArray(DoublePrecision):
    """float64, or an array that became a tensor with no dtype named."""

    def starts_at(self, site: Site) -> bool:
        node = site.node
        if isinstance(node, ast.Call) and last_name(node.func) in self.names["keeping_an_arrays_dtype"]:
            if not contents_of(self.inference, site.module, node).dtypes and "float32" not in ast.unparse(node):
                return True
        return super().starts_at(site)


def may_be_wider(inference: Inference, module: Module, node: ast.AST) -> bool:
    """Than float32."""
    return inference.shared(UncastArray).risk(module, node) is Risk.SHOWN
