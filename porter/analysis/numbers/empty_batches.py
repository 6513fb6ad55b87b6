"""Where a layer may be given a batch of no rows."""

from __future__ import annotations

import ast
import re

from porter.analysis.names.modules import Module
from porter.analysis.numbers.emptiness import Emptiness
from porter.analysis.numbers.flow import Site
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.value import Precision


def _is_named_like_positions(index: ast.expr) -> bool:
    return re.search(settings("layers")["empty_batches"]["positions"], ast.unparse(index)) is not None


class EmptyBatch(Emptiness):
    """Only the clear signs of emptiness, since each layer call that one reaches gets a wrapper."""

    def _indexing_starts(self, site: Site, item: ast.Subscript) -> bool:
        if type(item.slice) is ast.Slice:
            return isinstance(item.slice.upper, ast.Constant) and item.slice.upper.value == 0
        return super()._indexing_starts(site, item)

    def _may_select_nothing(self, site: Site, index: ast.expr) -> bool:
        if not super()._may_select_nothing(site, index):
            return False
        if isinstance(index, ast.Slice) or not _is_named_like_positions(index):
            return True
        return contents_of(self.inference, site.module, index).shows(Precision.BOOL)

    def spreads_in(self, module: Module) -> bool:
        """The call that passes an empty batch on is wrapped, and the wrapper covers all the layers inside."""
        return False
