"""Proofs that an index keeps some rows: it holds positions and is no mask, or it is a slice of some length."""

from __future__ import annotations

import ast

from porter.analysis.names.bindings import Binding, Origin, unnarrowed
from porter.analysis.numbers.flow import Site, earlier, passed_to
from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.analysis.values.callers import default_of
from porter.analysis.values.calls import returned_values
from porter.analysis.values.contents import contents_of
from porter.analysis.values.inference import Inference
from porter.analysis.values.sizes import is_named_like_settings
from porter.mapping import settings
from porter.mapping.binding import literal_of
from porter.mapping.value import Precision

_MAX_DEPTH = 14  # an index is rarely further from the call that made it
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def holds_positions(inference: Inference, site: Site, depth: int = 0) -> bool:
    """It is proved to be a tensor of integers."""
    node = site.node
    if depth > _MAX_DEPTH:
        return False
    if not isinstance(node, ast.expr):
        return isinstance(node, ast.arg) and _all_sources_do(inference, site, depth)
    if contents_of(inference, site.module, node).surely(Precision.INT):
        return True
    match node:
        case ast.Subscript(pair, ast.Constant(1)) | ast.Attribute(pair, "indices") if _gives_pair(
            inference, site, pair
        ):
            return True
        case ast.Subscript(whole):
            return holds_positions(inference, site.at(whole), depth + 1)
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):  # with a float, it is no index
            return any(holds_positions(inference, site.at(side), depth + 1) for side in (left, right))
        case ast.Call(ast.Attribute(_, "arange" | "sum" | "cumsum")):  # a sum of booleans counts them
            return True
        case ast.Call(ast.Attribute(value, name)) if name in settings("contents")["names"]["keeping"]:
            is_plain_method = name not in ("to", "type") and not inference.names.api(site.module, value)
            return is_plain_method and holds_positions(inference, site.at(value), depth + 1)
        case ast.Name() if _is_second_of_pair(inference, site, node):
            return True
        case ast.Name() | ast.Attribute() | ast.IfExp():
            return _all_sources_do(inference, site, depth)
        case ast.Call(callee) if inference.kinds(site.module, callee).surely(kinds.OwnFunction):
            return _all_sources_do(inference, site, depth)
    return False


def _all_sources_do(inference: Inference, site: Site, depth: int) -> bool:
    sources = _sources(inference, site)
    return bool(sources) and all(holds_positions(inference, source, depth + 1) for source in sources)


def _sources(inference: Inference, site: Site) -> list[Site]:
    """One step back, without None. Nothing if one of them is out of sight."""
    module, node = site
    if isinstance(node, ast.arg):
        function = module.function(node)
        assert function is not None
        found = passed_to(inference, module, function, node)
        found.nodes = list(filter(None, [default_of(function, node)]))
    elif isinstance(node, ast.Name) and (parts := _unpacked_results(inference, site, node)):
        return parts
    else:
        found = earlier(inference, site)
    sources = [*map(site.at, found.nodes), *found.elsewhere]
    sources += [Site(callee.module, value) for callee in found.callees for value in returned_values(callee)]
    if found.is_open:
        return []
    return [source for source in sources if isinstance(source.node, ast.expr) and literal_of(source.node) is not None]


def _unpacked_results(inference: Inference, site: Site, name: ast.Name) -> list[Site]:
    """For the `order` of `x, order = shuffle(x)`, that part of what the function returns."""
    match unnarrowed(site.module.scopes.reaching.get(name, ())):
        case [Binding(node=ast.Call(callee), path=(place,), unpacked_among=int(count))] if place >= 0:
            called = inference.kinds(site.module, callee)
            functions = [one.definition for one in called.of(kinds.OwnFunction)]
            results = [Site(one.module, value) for one in functions for value in returned_values(one)]
            tuples = [
                (file, value) for file, value in results if isinstance(value, ast.Tuple) and len(value.elts) == count
            ]
            if called.surely(kinds.OwnFunction) and len(tuples) == len(results):
                return [Site(file, value.elts[place]) for file, value in tuples]
    return []


def _gives_pair(inference: Inference, site: Site, node: ast.AST) -> bool:
    """Values and their positions, as `x.topk(3)` and `torch.max(x, dim=1)` do."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    name = last_name(node.func)
    is_torchs = inference.names.api(site.module, node.func) or not inference.names.target(site.module, node.func)
    if name in ("max", "min"):  # of two tensors, these give one
        has_axis = any(keyword.arg == "dim" for keyword in node.keywords)
        return bool(is_torchs) and (has_axis or any(isinstance(one, ast.Constant) for one in node.args))
    return bool(is_torchs) and name in settings("numbers")["empty"]["giving_positions"]


def _is_second_of_pair(inference: Inference, site: Site, name: ast.Name) -> bool:
    bindings = unnarrowed(site.module.scopes.reaching.get(name, ()))
    return bool(bindings) and all(one.path == (1,) and _gives_pair(inference, site, one.node) for one in bindings)


def has_some_length(inference: Inference, site: Site, span: ast.Slice) -> bool:
    """Of a tensor that has rows, it keeps some: `[-n:]`, `[:args.k]`, or `[i : i + n]` in `range(0, size, n)`."""
    match span:
        case ast.Slice(ast.UnaryOp(ast.USub(), ast.Name() | ast.Attribute()), None):
            return True
        case ast.Slice(None | ast.Constant(0), ast.expr() as upper):
            return _is_size(inference, site.at(upper))
        case ast.Slice(ast.Name() as lower, ast.BinOp(ast.Name(start), ast.Add(), length)) if start == lower.id:
            return _steps_by(site, lower, length)
    return False


def is_a_block(span: ast.Slice) -> bool:
    """`[i * n : (i + 1) * n]`, one of several equal pieces."""
    match span:
        case ast.Slice(ast.BinOp(_, ast.Mult(), _) as lower, ast.BinOp(_, ast.Mult(), _) as upper):
            first, second = ast.unparse(lower.left), ast.unparse(lower.right)
            factors = {ast.unparse(upper.left), ast.unparse(upper.right)}
            return factors in ({f"{first} + 1", second}, {first, f"{second} + 1"})
    return False


def _is_size(inference: Inference, site: Site, depth: int = 0) -> bool:
    """A positive constant or a setting, and nothing that was counted."""
    match site.node:
        case ast.Constant(int(number)):
            return number > 0
        case ast.Attribute(owner) if is_named_like_settings(owner):
            return True
        case ast.BinOp(left, ast.Add() | ast.Mult(), right) if depth < _MAX_DEPTH:
            return all(_is_size(inference, site.at(side), depth + 1) for side in (left, right))
        case ast.Name(name) if name in settings("numbers")["empty"]["named_sizes"]:
            return True
        case ast.Name() | ast.Attribute() | ast.Tuple() | ast.arg() if depth < _MAX_DEPTH:
            sources = _sources(inference, site)
            return bool(sources) and all(_is_size(inference, source, depth + 1) for source in sources)
    return False


def _steps_by(site: Site, counter: ast.Name, step: ast.expr) -> bool:
    match unnarrowed(site.module.scopes.reaching.get(counter, ())):
        case [binding] if binding.origin is Origin.VALUE and binding.path:
            match binding.node:
                case ast.Call(ast.Name("range"), [ast.Constant(0), _, loops_step]):
                    return ast.dump(loops_step) == ast.dump(step)
    return False
