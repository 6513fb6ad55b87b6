"""Which layer of the port stands for which of the original: by the user's map, by name, then by structure and order."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property

from porter.errors import PorterError
from porter.mapping import Row, settings
from porter.runtime.outline import LayerRecord, ModelOutline
from porter.runtime.pairing.keys import alike_groups
from porter.runtime.pairing.rows import LayerRows
from porter.runtime.paths import ROOT, ancestors, join, last_name


def row_of(layer: LayerRecord, rows: LayerRows) -> Row | None:
    """The table's row for a layer of the original."""
    return rows.of_classes(layer.classes or [f"torch.nn.{layer.stock}"])


class LayerTree:
    """One model's layers, with the traits that they can be recognised by in the other.

    `calls` gives their paths in the order of their calls. It may run the model, so it is asked only if need be.
    """

    def __init__(self, outline: ModelOutline, rows: LayerRows, calls: Callable[[], Sequence[str]]) -> None:
        self.outline, self._rows, self._calls = outline, rows, calls
        self._largest: dict[str, int] = {}  # of each layer's own weights: a missing bias does not change this
        for key, weight in outline.weights.items():
            if weight.role == "parameter" or last_name(key) in settings("verify")["running_statistics"]:
                self._largest[weight.layer] = max(self._largest.get(weight.layer, 0), math.prod(weight.shape))
        self._sizes: dict[str, list[int]] = defaultdict(list)
        for path, size in self._largest.items():
            for holder in (path, *ancestors(path)):
                self._sizes[holder].append(size)

    def children(self, path: str) -> list[str]:
        return self.outline.layers[path].children

    def sizes(self, path: str) -> tuple[int, ...]:
        """The largest weight of each layer inside."""
        return tuple(sorted(self._sizes[path]))

    def has_weights(self, path: str) -> bool:
        return bool(self._sizes[path])

    def kind(self, path: str) -> str:
        layer, kinds = self.outline.layers[path], self._rows.kinds
        return kinds.get(layer.type) or kinds.get(layer.stock) or layer.type

    def is_atom(self, path: str) -> bool:
        return self.outline.layers[path].is_stock or not self.children(path)

    def weight_owners(self) -> list[str]:
        """A stock layer owns the weights of its parts."""
        owners = []
        for path, layer in self.outline.layers.items():
            owns = path in self._largest or (layer.is_stock and self.has_weights(path))
            if owns and not self.outline.is_inside_stock_layer(path):
                owners.append(path)
        return owners

    @cached_property
    def order(self) -> dict[str, int]:
        """By first call, then by definition."""
        order: dict[str, int] = {}
        for path in (*self._calls(), *self.outline.layers):
            for holder in reversed([path, *ancestors(path)]):
                order.setdefault(holder, len(order))
        return order


# Layers with an equal trait may be partners. A layer whose trait is None is left for a later one.
Trait = Callable[[LayerTree, str], Hashable | None]


def _capacity(tree: LayerTree, path: str) -> Hashable | None:
    """Equal for layers that can hold each other's weights; a wrapper around one layer is not that layer."""
    if not tree.has_weights(path):
        return None
    is_wrapper = len(tree.sizes(path)) == 1 and not tree.is_atom(path)
    return tree.sizes(path), is_wrapper


def _capacity_and_kind(tree: LayerTree, path: str) -> Hashable | None:
    return (_capacity(tree, path), tree.kind(path)) if tree.has_weights(path) else None


def _sizes_and_kind(tree: LayerTree, path: str) -> Hashable:
    return tree.sizes(path), tree.kind(path)


def _kind_of_atom(tree: LayerTree, path: str) -> Hashable | None:
    return (tree.kind(path), tree.has_weights(path)) if tree.is_atom(path) else None


def _weightless(tree: LayerTree, path: str) -> Hashable | None:
    return None if tree.has_weights(path) else tree.is_atom(path)


class LayerPairs:
    """`layers` and `named_weights` go from the original's names to the port's; the latter are the user's."""

    def __init__(self, original: LayerTree, ported: LayerTree, rows: LayerRows, name_map: Mapping[str, str]) -> None:
        self._original, self._ported, self._rows = original, ported, rows
        self.layers = {ROOT: ROOT}
        self.named_weights: dict[str, str] = {}
        self.guessed: set[str] = set()
        for name, partner in _expand(name_map, original.outline, ported.outline).items():
            pairs = self.named_weights if name in original.outline.weights else self.layers
            pairs[name] = partner
        self._taken = set(self.layers.values())
        for path in sorted(self.layers, key=len, reverse=True):
            self._pair_children_by_name(path)
        # From the surest sign to the weakest.
        self._pair_siblings(_capacity_and_kind)
        self._pair_siblings(_capacity)
        self._pair_across_nesting()
        self._pair_siblings(_kind_of_atom)
        self._pair_siblings(_weightless)

    def _add(self, path: str, partner: str) -> None:
        self.layers[path] = partner
        self._taken.add(partner)
        self._pair_children_by_name(path)

    def _pair_children_by_name(self, path: str) -> None:
        row = row_of(self._original.outline.layers[path], self._rows)
        renamed = row.children if row else {}
        numbers_hold = self._numbers_hold(path)
        for child in self._original.children(path):
            name = last_name(child)
            if child in self.layers or (name.isdigit() and not numbers_hold):
                continue
            for spelling in (renamed.get(name, name), name, f"{name}_"):
                partner = join(self.layers[path], spelling)
                if partner in self._ported.outline.layers and partner not in self._taken:
                    self._add(child, partner)
                    break

    def _numbers_hold(self, path: str) -> bool:
        """One layer more or less shifts every number after it."""
        for trait in (LayerTree.has_weights, LayerTree.kind):
            original = [trait(self._original, child) for child in self._original.children(path)]
            ported = [trait(self._ported, child) for child in self._ported.children(self.layers[path])]
            if original == ported:
                return True
        return False

    def _pair_siblings(self, trait: Trait) -> None:
        for path in self._original.outline.layers:  # parents come first, so new pairs are visited too
            if path not in self.layers:
                continue
            children, partner = self._original.children(path), self.layers[path]
            if self._ported.outline.layers[partner].is_stock:  # its weightless parts are nobody's counterparts
                children = list(filter(self._original.has_weights, children))
            self._pair_by(trait, children, self._ported.children(partner))

    def _pair_by(self, trait: Trait, originals: Sequence[str], ported: Sequence[str]) -> None:
        self._pair_alike(
            {path: trait(self._original, path) for path in originals if path not in self.layers},
            {path: trait(self._ported, path) for path in ported if path not in self._taken},
        )

    def _pair_alike(self, original_traits: Mapping[str, Hashable], ported_traits: Mapping[str, Hashable]) -> None:
        for paths, partners in alike_groups(original_traits, ported_traits):
            if original_traits[paths[0]] is None:
                continue
            if len(paths) > 1:
                paths.sort(key=self._original.order.__getitem__)
                partners.sort(key=self._ported.order.__getitem__)
            for path, partner in zip(paths, partners, strict=True):
                if path not in self.layers and partner not in self._taken:
                    self.guessed.add(path)
                    self._add(path, partner)

    def _pair_across_nesting(self) -> None:
        """Pair layers with weights wherever they are, and then the layers that hold the same ones."""
        owners, ported_owners = self._original.weight_owners(), self._ported.weight_owners()
        self._pair_by(_sizes_and_kind, owners, ported_owners)
        self._pair_by(LayerTree.sizes, owners, ported_owners)
        held: dict[str, set[str]] = defaultdict(set)
        held_in_port: dict[str, set[str]] = defaultdict(set)
        for owner in owners:
            if owner not in self.layers:
                continue
            for holder in ancestors(owner):
                held[holder].add(owner)
            for holder in ancestors(self.layers[owner]):
                held_in_port[holder].add(owner)
        self._pair_alike(
            {path: frozenset(inside) for path, inside in held.items() if path not in self.layers},
            {path: frozenset(inside) for path, inside in held_in_port.items() if path not in self._taken},
        )


def _expand(name_map: Mapping[str, str], original: ModelOutline, ported: ModelOutline) -> dict[str, str]:
    """Each `*` stands for the same name on both sides."""
    expanded: dict[str, str] = {}
    names = [name for name in (*original.layers, *original.weights) if name]
    for pattern, replacement in name_map.items():
        regex = re.compile(re.escape(pattern).replace(r"\*", "([^.]+)"))
        matches = [match for name in names if (match := regex.fullmatch(name))]
        if not matches:
            raise _unknown(pattern, "original", names)
        for match in matches:
            partner = replacement
            for part in match.groups():
                partner = partner.replace("*", part, 1)
            known = ported.weights if match[0] in original.weights else ported.layers
            if not partner or partner not in known:
                raise _unknown(partner, "port", list(known))
            if partner in expanded.values():
                raise PorterError(f"The name map uses the port's {partner!r} twice.", "Map each name once.")
            expanded[match[0]] = partner
    return expanded


def _unknown(name: str, side: str, known: list[str]) -> PorterError:
    near = difflib.get_close_matches(name, known)
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Write ORIGINAL=PORTED, with the paths of the report."
    return PorterError(f"The name map has {name!r}, which the {side} does not have.", remedy)
