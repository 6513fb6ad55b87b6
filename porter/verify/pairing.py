"""Which layer of the port stands for which of the original: by the user's map, by name, then by structure and order."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property

from porter.checkpoint.layout import row_named
from porter.errors import PorterError
from porter.mapping import Row, load_table, settings
from porter.verify.records import ROOT, Layer, Outline, join, last_name, parent_of

_CONTAINER = re.compile(r"Sequential|List$|Dict$|DataParallel")


def row_of(layer: Layer) -> Row | None:
    """The table's row for a layer of the original."""
    return row_named(f"torch.nn.{layer['stock']}")


def is_container(layer: Layer) -> bool:
    return bool(_CONTAINER.search(layer["stock"]))


@cache
def _kinds() -> dict[str, str]:
    """One name for a torch class and for all the Cells that it may become."""
    kinds: dict[str, str] = {}
    for row in load_table().layers:
        names = [last_name(name) for name in (*row.cells, row.name)]
        for name in names:
            kinds.setdefault(name, kinds.get(names[0], names[0]))
    return kinds


def ancestors(path: str) -> Iterator[str]:
    while path:
        path = parent_of(path)
        yield path


class _Tree:
    def __init__(self, outline: Outline, called: Callable[[], Sequence[str]]) -> None:
        self.layers, self._called = outline["layers"], called
        largest: dict[str, int] = {}
        for key, weight in outline["weights"].items():
            if weight["role"] == "parameter" or last_name(key) in settings("verify")["running_statistics"]:
                largest[weight["layer"]] = max(largest.get(weight["layer"], 0), math.prod(weight["shape"]))
        self._owners = set(largest)
        self._sizes: dict[str, list[int]] = defaultdict(list)
        for path, size in largest.items():
            for holder in (path, *ancestors(path)):
                self._sizes[holder].append(size)

    def children(self, path: str) -> list[str]:
        return self.layers[path]["children"]

    def sizes(self, path: str) -> tuple[int, ...]:
        """The largest weight of each layer inside: a missing bias does not change this."""
        return tuple(sorted(self._sizes[path]))

    def kind(self, path: str) -> str:
        layer = self.layers[path]
        return _kinds().get(layer["type"]) or _kinds().get(layer["stock"]) or layer["type"]

    def is_stock(self, path: str) -> bool:
        return bool(self.layers[path]["stock"]) and not is_container(self.layers[path])

    def is_atom(self, path: str) -> bool:
        return self.is_stock(path) or not self.children(path)

    def shape(self, path: str) -> Hashable:
        """The same for layers that can hold each other's weights; None for a layer with none."""
        return (self.sizes(path), len(self._sizes[path]) > 1 or self.is_atom(path)) if self._sizes[path] else None

    def weighted(self) -> list[str]:
        owners = [path for path in self.layers if path in self._owners or (self.is_stock(path) and self._sizes[path])]
        return [path for path in owners if not any(map(self.is_stock, ancestors(path)))]

    @cached_property
    def order(self) -> dict[str, int]:
        """By first call, then by definition."""
        order: dict[str, int] = {}
        for path in (*self._called(), *self.layers):
            for holder in (*reversed(list(ancestors(path))), path):
                order.setdefault(holder, len(order))
        return order


class Pairing:
    """`layers` and `weights` go from the original's names to the port's; `weights` are only the user's."""

    def __init__(
        self,
        original: Outline,
        ported: Outline,
        name_map: Mapping[str, str],
        original_calls: Callable[[], Sequence[str]],
        ported_calls: Callable[[], Sequence[str]],
    ) -> None:
        self._original, self._ported = _Tree(original, original_calls), _Tree(ported, ported_calls)
        given = _expand(name_map, original, ported)
        self.weights = {key: value for key, value in given.items() if key in original["weights"]}
        self.layers = {ROOT: ROOT} | {key: value for key, value in given.items() if key not in self.weights}
        self.guessed: set[str] = set()
        self._taken = set(self.layers.values())
        for path in sorted(self.layers, key=len, reverse=True):
            self._pair_names(path)
        self._pair_leftovers(lambda tree, path: tree.shape(path) and (tree.shape(path), tree.kind(path)))
        self._pair_leftovers(_Tree.shape)
        self._pair_across_nesting()
        self._pair_leftovers(lambda tree, path: tree.is_atom(path) and (tree.kind(path), bool(tree.sizes(path))))
        self._pair_leftovers(lambda tree, path: not tree.sizes(path) and (tree.is_atom(path),))

    def _add(self, path: str, ported: str, guessed: bool) -> None:
        self.layers[path] = ported
        self._taken.add(ported)
        if guessed:
            self.guessed.add(path)
        self._pair_names(path)

    def _pair_names(self, path: str) -> None:
        ported, row = self.layers[path], row_of(self._original.layers[path])
        mine, theirs = self._original.children(path), self._ported.children(ported)
        # One layer more or less shifts every number after it.
        numbers_hold = [bool(self._original.sizes(child)) for child in mine] == [
            bool(self._ported.sizes(child)) for child in theirs
        ] or [self._original.kind(child) for child in mine] == [self._ported.kind(child) for child in theirs]
        for child in mine:
            name = last_name(child)
            if child in self.layers or (name.isdigit() and not numbers_hold):
                continue
            for spelling in (row.children.get(name, name) if row else name, name, f"{name}_"):
                if (candidate := join(ported, spelling)) in self._ported.layers and candidate not in self._taken:
                    self._add(child, candidate, guessed=False)
                    break

    def _pair_leftovers(self, key: Callable[[_Tree, str], Hashable]) -> None:
        for path in self._original.layers:  # parents come first, so new pairs are visited too
            if path in self.layers:
                children = self._original.children(path)
                if self._ported.is_stock(self.layers[path]):  # a stock layer's helpers are nobody's counterparts
                    children = list(filter(self._original.sizes, children))
                self._pair_in_order(children, self._ported.children(self.layers[path]), key)

    def _pair_in_order(self, mine: Sequence[str], theirs: Sequence[str], key: Callable[[_Tree, str], Hashable]) -> None:
        """Pair the layers with equal keys, where both sides have equally many of them."""
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for path in mine:
            if path not in self.layers:
                groups[key(self._original, path)][0].append(path)
        for path in theirs:
            if path not in self._taken:
                groups[key(self._ported, path)][1].append(path)
        for shared, (left, right) in groups.items():
            if shared and len(left) == len(right):
                if len(left) > 1:
                    left.sort(key=self._original.order.__getitem__)
                    right.sort(key=self._ported.order.__getitem__)
                for path, ported in zip(left, right, strict=True):
                    if path not in self.layers and ported not in self._taken:
                        self._add(path, ported, guessed=True)

    def _pair_across_nesting(self) -> None:
        """Pair layers with weights wherever they are, and then the layers that hold the same ones."""
        mine, theirs = self._original.weighted(), self._ported.weighted()
        self._pair_in_order(mine, theirs, lambda tree, path: (tree.sizes(path), tree.kind(path)))
        self._pair_in_order(mine, theirs, _Tree.sizes)
        held: tuple[dict[str, set[str]], ...] = defaultdict(set), defaultdict(set)
        for path in filter(self.layers.__contains__, mine):
            for side, member in zip(held, (path, self.layers[path]), strict=True):
                for holder in ancestors(member):
                    side[holder].add(path)
        self._pair_in_order(
            list(held[0]), list(held[1]), lambda tree, path: frozenset(held[tree is self._ported][path])
        )


def _expand(name_map: Mapping[str, str], original: Outline, ported: Outline) -> dict[str, str]:
    """Each `*` stands for the same name on both sides."""
    expanded: dict[str, str] = {}
    for pattern, replacement in name_map.items():
        regex = re.compile(re.escape(pattern).replace(r"\*", "([^.]+)"))
        names = [*original["layers"], *original["weights"]]
        matches = [match for name in names if name and (match := regex.fullmatch(name))]
        if not matches:
            raise _unknown(pattern, "original", names)
        for match in matches:
            target = replacement
            for part in match.groups():
                target = target.replace("*", part, 1)
            known = list(ported["weights"] if match[0] in original["weights"] else ported["layers"])
            if not target or target not in known:
                raise _unknown(target, "port", known)
            if target in expanded.values():
                raise PorterError(f"The name map uses the port's {target!r} twice.", "Map each name once.")
            expanded[match[0]] = target
    return expanded


def _unknown(name: str, side: str, known: list[str]) -> PorterError:
    near = difflib.get_close_matches(name, known)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Write ORIGINAL=PORTED, with the paths of the report."
    return PorterError(f"The name map has {name!r}, which the {side} does not have.", remedy)
