"""The table seen as PyTorch's namespaces: what is ported inside each."""

import re
from collections import defaultdict
from functools import lru_cache

from porter.mapping import Row, Table, settings


class Members:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._ported: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        for row in table.all_rows.values():
            if row.todo or row.namespace:
                continue
            for name in (row.name, *row.aliases):
                owner, _, last = name.rpartition(".")
                self._ported[owner][last] = row
        dots = [(owner, dot.start()) for owner in self._ported for dot in re.finditer(r"\.|$", owner)]
        self._owners = {owner[:end] for owner, end in dots}

    def of(self, owner: str) -> dict[str, Row]:
        """The ported members of a namespace or a class, under each of their names."""
        return self._ported.get(owner, {})

    def namespace(self, name: str) -> str | None:
        """Its public name, if this is a module of PyTorch's with something ported inside."""
        row = self._table.get(name)
        if row and not row.todo:
            return row.name if row.namespace else None
        if name in self._owners:
            return name
        for private, public in settings("libraries")["moved"].items():
            moved = re.match(private, f"{name}.X")  # the patterns want the start of a class's name after the module
            if moved and moved.end() == len(name) + 1 and name.rpartition(".")[2].islower():
                return str(public).removesuffix(".") if name.count(".") > 1 else None
        return None

    def is_ported(self, name: str) -> bool:
        """Is it an API that is ported, or a namespace with some?"""
        row = self._table.get(name)
        return not row.todo if row else self.namespace(name) is not None


@lru_cache(maxsize=1)
def members_in(table: Table) -> Members:
    return Members(table)
