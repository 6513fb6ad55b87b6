"""The table's row for a live layer of either framework."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

from porter.mapping import Row, Table, Target, load_table
from porter.runtime.layers import class_names
from porter.runtime.paths import last_name, names_in
from porter.runtime.tensors import Layer


def _table_names(class_name: str) -> Iterator[str]:
    """What the table may call a class: libraries define their classes in deeper modules than they export them from."""
    *modules, name = names_in(class_name)
    if modules[0] == "torch":
        yield f"torch.nn.{name}"
    elif modules[0] == "mindspore":
        yield f"mint.nn.{name}" if "mint" in modules else f"nn.{name}"
    elif "ms_compat" in modules or modules[:2] == ["porter", "compat"]:
        yield f"ms_compat.{name}"
    else:
        for depth in range(len(modules), 0, -1):
            yield ".".join([*modules[:depth], name])


class LayerRows:
    """Rows by the name of the original's class, and by that of each Cell that it may become."""

    def __init__(self, table: Table) -> None:
        self._layers = [*table.layers, *_of_other_target(table)]
        self._by_name = {name: row for row in table.layers for name in (*row.aliases, row.name)}
        self._sharing: dict[str, list[Row]] = defaultdict(list)
        for row in self._layers:
            for cell in row.cells:
                self._sharing[cell].append(row)
        for cell, rows in self._sharing.items():
            # Another library's layer that becomes a stock Cell must not rename the tensors of PyTorch's own.
            stock = [row for row in rows if row.name.startswith("torch.")]
            self._by_name[cell] = _merged(stock or rows)

    def named(self, name: str) -> Row | None:
        return self._by_name.get(name)

    def of_classes(self, classes: Iterable[str]) -> Row | None:
        for class_name in classes:
            for name in _table_names(class_name):
                if name in self._by_name:
                    return self._by_name[name]
        return None

    def of_layer(self, layer: Layer | None) -> Row | None:
        return self.of_classes(class_names(layer))

    def original_names(self, cell: Layer, tensor: str) -> list[str]:
        """What each of the layers that become this Cell calls one of its tensors."""
        names = [name for class_name in class_names(cell) for name in _table_names(class_name)]
        rows = [row for name in names for row in self._sharing.get(name, ())]
        return [name for row in rows for name, rule in row.parameters.items() if rule.to == tensor]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """One name for a class of the original and for all the Cells that it may become."""
        kinds: dict[str, str] = {}
        for row in self._layers:
            names = [last_name(name) for name in (*row.cells, row.name)]
            kind = kinds.get(names[0]) or kinds.get(names[-1], names[0])
            for name in names:
                kinds.setdefault(name, kind)
        return kinds

    @cached_property
    def usual_renames(self) -> dict[str, list[str]]:
        """For one of PyTorch's names of a tensor, such as `weight`, all that it becomes in some Cell."""
        renames: dict[str, list[str]] = {}
        for row in self._layers:
            for name, rule in row.parameters.items():
                known = renames.setdefault(name, [])
                if rule.to and rule.to not in known:
                    known.append(rule.to)
        return renames


def _of_other_target(table: Table) -> list[Row]:
    """A model may hold the Cells of either target, whichever the table was loaded for."""
    known = {cell for row in table.layers for cell in row.cells}
    rows = [row for target in Target for row in load_table(target=target).layers]
    with_new_cells = (replace(row, cells=tuple(cell for cell in row.cells if cell not in known)) for row in rows)
    return [row for row in with_new_cells if row.cells]


def _merged(rows: list[Row]) -> Row:
    """The first row, with the renames that only the others have."""
    merged = rows[0]
    for row in rows[1:]:
        parameters = {**row.parameters, **merged.parameters}
        merged = replace(merged, parameters=parameters, children={**row.children, **merged.children})
    return merged


@lru_cache(maxsize=4)  # a process has one table, or a few in a test suite
def layer_rows(table: Table) -> LayerRows:
    return LayerRows(table)
