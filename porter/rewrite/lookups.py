"""Tables that stand for PyTorch's namespaces, in a file that looks into one at run time."""

import ast
from collections.abc import Iterable

from porter.mapping import Row, settings
from porter.mapping.code import literal_code, marked
from porter.mapping.members import members_in
from porter.rewrite.port import Lookup, Port
from porter.rewrite.possible_strings import PossibleStrings
from porter.rewrite.spelled_names import spelled_in_project
from porter.rewrite.values import kept_value

_SMALL_NAMESPACE = 25  # members; the optimizers, schedulers and initializers are few enough to offer whole


def table_for(port: Port, node: ast.AST, namespace: str, names: Iterable[str]) -> str:
    """The variable for the namespace's table, which now also holds those of `names` that are ported.

    A name may be dotted, as "nn.ReLU" is in "torch".
    """
    members = members_in(port.table)
    if namespace not in port.lookups:
        port.lookups[namespace] = Lookup(_free_name(port, namespace), node)
    lookup = port.lookups[namespace]
    for name in sorted(names):
        first, _, rest = name.partition(".")
        row = members.of(namespace).get(first)
        if inner := members.namespace(f"{namespace}.{first}"):
            if rest and inner != namespace:
                variable = table_for(port, node, inner, [rest])
                is_written_first = inner > namespace  # not so `torch.nn.modules.batchnorm`, which is `torch.nn`
                shared = port.helper("namespace", literal_code(inner).text)
                lookup.members[first] = variable if is_written_first else shared
        elif row and first not in lookup.members:
            lookup.members[first] = kept_value(port, node, row.name).text
    return lookup.variable


def _free_name(port: Port, namespace: str) -> str:
    name = "_" + namespace.replace(".", "_")
    while name in port.bound_names:
        name += "_"
    return name


def candidates(port: Port, owner: str, key: PossibleStrings) -> set[str]:
    """The members of a namespace or a class that a name may choose."""
    members = members_in(port.table).of(owner)
    chosen = key.matching(members)
    if not key.is_open:
        return chosen
    words = spelled_in_project(port).words
    usual = settings("reflection")["usual_choices"].get(owner, ())

    def is_likely(name: str, row: Row) -> bool:
        if row.check:  # its mark would be needless, unless this very file names it
            return name in port.module.scopes.strings
        is_usual = row.topic in usual or (row.returns in usual and not row.is_callable)
        return name.lower() in words or (is_usual and not row.in_place) or len(members) <= _SMALL_NAMESPACE

    return chosen | {name for name, row in members.items() if is_likely(name, row)}


def write_tables(port: Port) -> None:
    """Above the first statement that needs one. A table comes after those that it holds."""
    lines = []
    for namespace, lookup in sorted(port.lookups.items(), reverse=True):
        lines.append(f"{lookup.variable} = {marked('ms_compat.namespace')}(")
        lines.append(f"    {literal_code(namespace).text},")
        lines += [f"    {name}={value}," for name, value in sorted(lookup.members.items())]
        lines.append(")")
    first_use = min((lookup.first_use for lookup in port.lookups.values()), key=port.source.span)
    *_, statement, _ = first_use, *port.module.ancestors(first_use)
    is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
    port.insert_lines(port.first_line(statement), "", (*lines, *["", ""] * is_definition), first=True)
