"""After the walk through a file: the bindings of the names that it could not follow, and the uses of each binding."""

import ast

from porter.analysis.names.bindings import Scope, unnarrowed
from porter.analysis.names.reach import MAX_BINDINGS, Bindings

Reaching = dict[ast.Name, Bindings]


def resolve_free_names(free: list[tuple[ast.Name, Scope]], reaching: Reaching) -> list[ast.Name]:
    """Each may have any binding of the nearest scope that has one. Gives those that no scope binds."""
    unbound = []
    known: dict[tuple[Scope, str], Bindings] = {}
    for use, start in free:
        home = start.home_of(use.id)
        if home is None:
            unbound.append(use)
            continue
        key = home, use.id
        if key not in known:
            known[key] = tuple(home.bindings[use.id])
        reaching[use] = known[key]
    for bindings in known.values():
        if len(bindings) > MAX_BINDINGS:
            for binding in bindings:
                binding.uses = bindings[0].uses  # one list for all of them
    return unbound


def list_uses(reaching: Reaching) -> None:
    for use, bindings in reaching.items():
        if len(bindings) == 1 and not bindings[0].earlier:  # nearly always
            bindings[0].uses.append(use)
            continue
        share_one_list = len(bindings) > MAX_BINDINGS
        for binding in bindings[:1] if share_one_list else unnarrowed(bindings):
            if not binding.uses or binding.uses[-1] is not use:
                binding.uses.append(use)
