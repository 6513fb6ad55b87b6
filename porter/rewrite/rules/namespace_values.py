"""Turns a namespace that is used as a value into a table of ported names.

That covers `getattr(nn, name)`, `nn.__dict__` and `self.lib = torch`. The table stands in the file. It holds the names
that the source proves. Where the name comes from elsewhere, it holds those that the project's strings and configuration
files spell, and the usual choices: activations, dtypes, optimizers and schedulers. Any other name raises an error that
says where to add it. Code that would take that error for an answer, such as `hasattr(nn, name)`, gets a mark.
"""

import ast

from porter.analysis.source.syntax import last_name
from porter.analysis.values import kinds
from porter.findings import Reason
from porter.mapping.members import members_in
from porter.rewrite.lookups import candidates, table_for, write_tables
from porter.rewrite.port import Port
from porter.rewrite.possible_strings import possible_strings
from porter.rewrite.rule import Seen, Stage, rule
from porter.rewrite.spelled_names import attributes_in_project
from porter.rewrite.usage import is_in_annotation

_MAX_LISTED = 250  # members; `torch.nn` can be listed whole, but `torch` would bring nearly every helper along


def _is_namespace(seen: Seen) -> bool:
    return seen.is_api and members_in(seen.table).namespace(seen.external.removesuffix(".__dict__")) is not None


@rule(ast.Name, ast.Attribute, stage=Stage.SPECIAL, when=_is_namespace, before=["api_names"])
def port_namespace(port: Port, node: ast.Name | ast.Attribute) -> None:
    name = port.api(node) or ""
    namespace = members_in(port.table).namespace(name.removesuffix(".__dict__"))
    if namespace is None or not isinstance(node.ctx, ast.Load):
        return
    if name.endswith(".__dict__"):
        port.replace(node, table_for(port, node, namespace, _wanted_of_dict(port, node, namespace)) + ".__dict__")
    elif _is_looked_into(port, node):
        port.replace(node, table_for(port, node, namespace, _wanted(port, node, namespace)))


@rule(ast.Module, stage=Stage.TIDY)
def finish_file(port: Port, tree: ast.Module) -> None:
    if port.lookups:
        write_tables(port)


def _is_looked_into(port: Port, node: ast.expr) -> bool:
    """Not so in `torch.nn.ReLU`, `torch is None`, `F = torch.nn.functional` or `hasattr(F, "gelu")`."""
    match port.parents[node]:
        case ast.Attribute() | ast.Compare(comparators=[ast.Constant(None)]):
            return False
        case ast.Assign([ast.Name() as target]) if port.row(node):
            binding = port.module.scopes.stored.get(target)
            return binding is None or not all(map(port.api, binding.uses))
        case ast.Call(callee, [owner, ast.Constant(), *_]) if owner is node:
            return not port.is_builtin(callee, "hasattr", "getattr")
    return not is_in_annotation(port, node)


def _wanted(port: Port, node: ast.expr, namespace: str) -> set[str]:
    match port.parents[node]:
        case ast.Call(callee, [owner, key, *default]) as call if owner is node and port.is_builtin(callee, "getattr"):
            return _chosen_by(port, key, namespace, is_forgiving=bool(default) or _is_tried(port, call))
        case ast.Call(callee, [owner, key]) if owner is node and port.is_builtin(callee, "hasattr"):
            return _chosen_by(port, key, namespace, is_forgiving=True)
        case ast.Call(callee) as call if last_name(callee) in ("vars", "dir", "getmembers"):
            return _wanted_of_dict(port, call, namespace)
    return _wanted_through_holder(port, node, namespace)


def _wanted_of_dict(port: Port, members: ast.expr, namespace: str) -> set[str]:
    match port.parents[members]:
        case ast.Subscript(_, key):
            return _chosen_by(port, key, namespace, is_forgiving=_is_tried(port, members))
        case ast.Compare(key, [ast.In() | ast.NotIn()]):
            return _chosen_by(port, key, namespace, is_forgiving=True)
        case ast.Attribute(_, "get") as method if (call := port.module.call_of(method)) and call.args:
            return _chosen_by(port, call.args[0], namespace, is_forgiving=True)
    return _listed(port, members, namespace)


def _is_tried(port: Port, node: ast.AST) -> bool:
    """Does a handler make something else of a failed lookup?"""
    statement = port.module.statement(node)
    outer = port.parents[statement]
    if not (isinstance(outer, ast.Try) and statement in outer.body):
        return False
    return any(not isinstance(handler.body[-1], ast.Raise) for handler in outer.handlers)


def _chosen_by(port: Port, key: ast.expr, namespace: str, *, is_forgiving: bool) -> set[str]:
    strings = possible_strings(port.module, key)
    names = candidates(port, namespace, strings)
    if strings.is_open and is_forgiving and names != members_in(port.table).of(namespace).keys():
        _mark_incomplete(port, key, namespace)
    return names


def _mark_incomplete(port: Port, node: ast.AST, namespace: str) -> None:
    message = (
        f"the port's table for {namespace} has only the names that the project spells; add any other that gets here"
    )
    port.mark(node, Reason.NAME_IN_TEXT, message, namespace)


def _listed(port: Port, members: ast.expr, namespace: str) -> set[str]:
    """For code that walks through a namespace: all of it, or what its test of the names lets through."""
    rows = members_in(port.table).of(namespace)
    public = {name for name, row in rows.items() if not (name.startswith("_") or row.check)}
    if (part := _required_part(port, members)) is not None:
        return {name for name in public if part in name}
    if len(public) <= _MAX_LISTED:
        return public
    _mark_incomplete(port, members, namespace)
    return candidates(port, namespace, possible_strings(port.module, members))


def _required_part(port: Port, members: ast.expr) -> str | None:
    """The "Norm" in `… for name, kind in nn.__dict__.items() if "Norm" in name`."""
    loop = port.module.enclosing(members, (ast.comprehension, ast.For))
    if not isinstance(loop, ast.comprehension | ast.For) or members not in ast.walk(loop.iter):
        return None
    name = last_name(loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target)
    match loop:
        case ast.comprehension(ifs=[test, *_]) | ast.For(body=[ast.If(test, orelse=[])]):
            tests = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
            return next(filter(None, (_part_tested(one, name) for one in tests)), None)
    return None


def _part_tested(test: ast.expr, variable: str) -> str | None:
    match test:
        case ast.Compare(ast.Constant(str(part)), [ast.In()], [ast.Name(name)]) if name == variable:
            return part
        case ast.Call(ast.Attribute(ast.Name(name), "startswith" | "endswith"), [ast.Constant(str(part))]):
            return part if name == variable else None
    return None


def _wanted_through_holder(port: Port, node: ast.expr, namespace: str) -> set[str]:
    holders = _holder_names(port, node)
    if not holders:
        _mark_incomplete(port, node, namespace)
    wanted = {name for holder in holders for name in attributes_in_project(port, holder)}
    # It may pass on to other variables of this file.
    for attribute in port.module.scopes.attributes:
        if attribute not in port.externals and port.kinds(attribute.value).may_be(kinds.Api):
            wanted.add(attribute.attr)
    return wanted | port.module.scopes.strings


def _holder_names(port: Port, node: ast.AST) -> list[str]:
    """What the variable, attribute or parameter that takes the namespace is called."""
    parent = port.parents[node]
    match parent:
        case ast.IfExp() | ast.BoolOp():
            return _holder_names(port, parent)
        case ast.Assign(targets):
            return list(filter(None, map(last_name, targets)))
        case ast.keyword(str(name)):
            return [name]
        case ast.arguments():
            return [parameter.arg for parameter in (*parent.args, *parent.kwonlyargs) if parameter.arg != "self"]
        case ast.Call(callee):
            functions = [kind.definition.node for kind in port.kinds(callee).of(kinds.OwnFunction)]
            return [parameter.arg for function in functions for parameter in function.args.args]
    return []
