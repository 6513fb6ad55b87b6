"""Where tensors with no elements come from."""

from __future__ import annotations

import ast
import re
from functools import lru_cache

from porter.analysis.names.bindings import Origin
from porter.analysis.names.modules import Module
from porter.analysis.names.targets import External
from porter.analysis.numbers.flow import Ancestry, Site, arguments_of, earlier
from porter.analysis.numbers.hazards import Hazard
from porter.analysis.numbers.positions import has_some_length, holds_positions, is_a_block
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping import settings
from porter.mapping.binding import NOT_LITERAL, literal_of
from porter.mapping.value import Precision


class Emptiness(Hazard):
    """An axis of length 0."""

    topic = "empty"

    def starts_at(self, site: Site) -> bool:
        node = site.node
        if type(node) is ast.Name:  # this is asked of every site, and `match` is slow
            return _is_suggestive(site.module, node.id)
        if type(node) is ast.Attribute:
            is_suggestive = _is_suggestive(site.module, node.attr)
            return is_suggestive and not self.inference.kinds(*site).likely(kinds.Str, kinds.Number)
        if type(node) is ast.Call:
            return self._call_starts(site, node)
        if type(node) is ast.Subscript:
            return self._indexing_starts(site, node)
        return type(node) is ast.Constant and type(node.value) is str and _is_suggestive(site.module, node.value)

    def _call_starts(self, site: Site, call: ast.Call) -> bool:
        name = last_name(call.func)
        if name in self.names["made_from_sizes"]:
            return self._is_made_empty(site, call)
        if name == "where" and type(call.func) is ast.Attribute:
            return len(call.args) == 1 and not call.keywords
        return name in self.names["made_by"]

    def _indexing_starts(self, site: Site, item: ast.Subscript) -> bool:
        if type(item.slice) is ast.Slice:
            is_part = not (_keeps_some(item.slice) or is_a_block(item.slice)) and self._is_tensor(site, item.value)
            return is_part and not has_some_length(self.inference, site, item.slice)
        return type(item.ctx) is ast.Load and any(self._may_select_nothing(site, part) for part in _parts(item.slice))

    def spreads_in(self, module: Module) -> bool:
        """The first test spares most files a search from each call."""
        if not self._starts_in(module):
            return False
        return any(self.spreads_from(Site(module, call)) for call in module.scopes.calls)

    def _starts_in(self, module: Module) -> bool:
        scopes = module.scopes
        variables = {node.id for node in (*scopes.names, *scopes.stored) if type(node) is ast.Name}
        if any(_is_suggestive(module, name) for name in variables | module.attributes_by_name.keys() | scopes.strings):
            return True
        makers = {*self.names["made_from_sizes"], *self.names["made_by"], "where"}
        calls = [call for call in scopes.calls if last_name(call.func) in makers]
        return any(self.starts_at(Site(module, node)) for node in (*calls, *scopes.subscripts))

    def spreads_from(self, site: Site) -> bool:
        """A call that hands something empty to a layer, or to code that may be out of sight."""
        if not isinstance(site.node, ast.Call) or self.inference.names.api(site.module, site.node.func):
            return False
        arguments = [argument for argument in arguments_of(site.node) if not _is_number_literal(argument)]
        if not arguments:
            return False
        if last_name(site.node.func) in self.names["keep_nothing"] or self._is_followed_through(site, site.node):
            return False
        return any(self.is_shown(site.at(argument)) for argument in arguments)

    def _is_followed_through(self, site: Site, call: ast.Call) -> bool:
        """The callee hands its arguments to no code that a search would miss."""
        operation = self.operation(site)
        if operation:
            return not operation.is_layer or operation.name.endswith("Loss")  # which has no layers inside
        callee = self.inference.names.target(site.module, call.func)
        return isinstance(callee, External) and callee.name.startswith("numpy.")

    def sources(self, site: Site) -> Ancestry:
        node = site.node
        if type(node) is ast.Constant:
            return Ancestry()
        operation = self.operation(site)
        is_total = operation and operation.name in self.names["totals"] and len(operation.operands) == 1
        if is_total or (not self._is_handed_on(site) and self.is_number(site, node)):
            return Ancestry()
        sources = super().sources(site)
        if type(node) is ast.Name or type(node) is ast.Attribute:
            return sources
        if type(node) is ast.Call:
            if last_name(node.func) in self.names["made_from_sizes"] or last_name(node.func) == "arange":
                sources.is_open |= any(literal_of(size) is NOT_LITERAL for size in node.args)
            return sources
        match node:
            case ast.Subscript(_, index):  # the index may be empty itself, or a key such as "boxes"
                sources.nodes = [*sources.nodes, *_parts(index)]
            case ast.Slice():
                sources.is_open = not _keeps_some(node)
            case ast.List([]) | ast.Tuple([]):
                sources.is_open = True
            case ast.ListComp(_, loops):
                sources.nodes = [*sources.nodes, *(loop.iter for loop in loops)]
                sources.is_open = any(loop.ifs for loop in loops)
        return sources

    def _is_handed_on(self, site: Site) -> bool:
        """A plain variable or a layer's result. Whether that is a number shows further back, at less cost."""
        module, node = site
        if type(node) is ast.Call:
            return self.inference.kinds(module, node.func).likely(kinds.Layer)
        if type(node) is not ast.Name or node not in module.scopes.reaching:
            return False
        return all(binding.origin is Origin.VALUE and not binding.path for binding in module.scopes.reaching[node])

    def _is_tensor(self, site: Site, node: ast.AST) -> bool:
        return self.inference.kinds(site.module, node).shows(kinds.Tensor)

    def _may_select_nothing(self, site: Site, index: ast.expr) -> bool:
        match index:
            case ast.Slice(upper=ast.Constant(0)) | ast.Compare() | ast.UnaryOp(ast.Invert()):
                return True
            case ast.Slice() | ast.Constant():
                return False
        if not self._is_tensor(site, index):
            return False
        # Integers select nothing only if they are empty themselves, which the search goes on to ask.
        if _matches("order_names", last_name(index)):
            return contents_of(self.inference, site.module, index).shows(Precision.BOOL)
        return not holds_positions(self.inference, site.at(index))

    def _is_made_empty(self, site: Site, call: ast.Call) -> bool:
        """As in `torch.zeros(0, 4)`, `np.empty((n, 0))` or `torch.tensor([])`."""
        name = last_name(call.func)
        match call.args:
            case []:
                return not call.keywords and self.operation(site) is not None
            case [ast.List([]), *_]:
                return True
        if name in self.names["made_from_data"]:
            return False
        is_one_argument = name.endswith("full") or isinstance(call.args[0], ast.Tuple | ast.List)
        sizes = call.args[:1] if is_one_argument else call.args
        return any(self.inference.shared(_Zero).is_shown(site.at(size)) for size in sizes)


class _Zero(Hazard):
    """A size that may be the 0 that stands somewhere in the source."""

    topic = "empty"

    def starts_at(self, site: Site) -> bool:
        return isinstance(site.node, ast.Constant) and repr(site.node.value) == "0"

    def sources(self, site: Site) -> Ancestry:
        if isinstance(site.node, ast.Name | ast.Tuple | ast.List | ast.Starred | ast.IfExp):
            return earlier(self.inference, site)
        return Ancestry()


class Seeding(Hazard):
    """The 1-D empty tensor that code starts a `cat` from."""

    topic = "seed"

    def starts_at(self, site: Site) -> bool:
        node = site.node
        if not isinstance(node, ast.Call) or last_name(node.func) not in settings("contents")["names"]["seeds"]:
            return False
        return contents_of(self.inference, site.module, node).is_seed

    def sources(self, site: Site) -> Ancestry:
        operation = self.operation(site)
        is_changed = operation is not None and operation.name not in self.names["kept_by"]
        if is_changed or isinstance(site.node, ast.BinOp):
            return Ancestry()
        return super().sources(site)


def _is_suggestive(module: Module, name: str) -> bool:
    if _matches("suggestive_names", name):
        return True
    if not _matches("ground_truth_names", name):
        return False
    return any(map(module.source.has, settings("numbers")["empty"]["detection_words"]))


@lru_cache(maxsize=2**16)
def _matches(pattern: str, name: str) -> bool:
    return re.search(settings("numbers")["empty"][pattern], name) is not None


def _is_number_literal(node: ast.expr) -> bool:
    return type(node) is ast.Constant and type(node.value) is not str


def _parts(index: ast.expr) -> list[ast.expr]:
    return index.elts if isinstance(index, ast.Tuple) else [index]


def _keeps_some(span: ast.Slice) -> bool:
    """`[:]`, `[:3]` or `[-3:]`."""
    lower = literal_of(span.lower) if span.lower else None
    upper = literal_of(span.upper) if span.upper else None
    if lower in (None, 0):
        return upper is None or (isinstance(upper, int) and upper > 0)
    return isinstance(lower, int) and lower < 0 and upper is None
