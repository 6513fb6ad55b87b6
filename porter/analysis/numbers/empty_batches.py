"""Where a layer may be given a batch of no rows."""

from __future__ import annotations

import ast
import re

from porter.analysis.numbers.emptiness import Emptiness
from porter.analysis.numbers.flow import Site
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.value import Precision


def _is_named_like(kind: str, node: ast.AST) -> bool:
    return re.search(settings("layers")["empty_batches"][kind], ast.unparse(node)) is not None


class EmptyBatch(Emptiness):
    """Only the clear signs of emptiness, since one sign may put a wrapper around each layer call of a file."""

    def starts_at(self, site: Site) -> bool:
        match site.node:
            case ast.Subscript(_, ast.Slice(upper=upper)):
                return isinstance(upper, ast.Constant) and upper.value == 0
        return super().starts_at(site)

    def _may_select_nothing(self, site: Site, index: ast.expr) -> bool:
        if not super()._may_select_nothing(site, index):
            return False
        if isinstance(index, ast.Slice) or not _is_named_like("positions", index):
            return True
        return contents_of(self.inference, site.module, index).shows(Precision.BOOL)

    def spreads_from(self, site: Site) -> bool:
        """What goes into a loss reaches no layer."""
        return isinstance(site.node, ast.Call) and super().spreads_from(site) and not self._is_loss(site.node)

    def _is_loss(self, call: ast.Call) -> bool:
        return _is_named_like("losses", call.func)
