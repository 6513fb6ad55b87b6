"""Pairing the weights of two models whose layers have been paired."""

from collections.abc import Hashable, Iterator

from porter.mapping.schema import ParameterRule
from porter.runtime.outline import ModelOutline, WeightRecord
from porter.runtime.pairing.keys import alike_groups, squeezed
from porter.runtime.pairing.rows import LayerRows
from porter.runtime.pairing.structure import LayerPairs, row_of
from porter.runtime.paths import ancestors, join, last_name
from porter.runtime.tensors import Array


def _fits(weight: WeightRecord, partner: WeightRecord) -> bool:
    shape, partners_shape = squeezed(weight.shape), squeezed(partner.shape)
    return shape == partners_shape or (len(shape) == 2 and shape == partners_shape[::-1])


def in_layout_of(target: WeightRecord, array: Array) -> Array:
    """A Conv1d's weight has one more axis in MindSpore, and a hand-written layer may hold its matrix transposed."""
    array = array.squeeze()
    if array.shape != squeezed(target.shape):
        array = array.T
    return array.reshape(target.shape)


class WeightPairs:
    """`partners` goes from the original's keys to the port's; `fitting` has those of them whose shapes fit."""

    def __init__(self, original: ModelOutline, ported: ModelOutline, layers: LayerPairs, rows: LayerRows) -> None:
        self.original, self.ported, self._rows = original, ported, rows
        self._layers = layers.layers
        self._original_layers = {partner: path for path, partner in self._layers.items()}
        self.partners = dict(layers.named_weights)
        self._pair_by_name()
        self._pair_by_shape()
        self.fitting = {
            key: partner
            for key, partner in self.partners.items()
            if _fits(original.weights[key], ported.weights[partner])
        }

    def is_dropped(self, key: str) -> bool:
        """Whether the table says that MindSpore's layer needs no such tensor."""
        rule = self._rule(key)
        return rule is not None and rule.to is None

    def home_of(self, key: str) -> str:
        """The paired layer that answers for a tensor of the original."""
        return next(path for path in ancestors(key) if path in self._layers)

    def home_of_ported(self, key: str) -> str:
        """The original's layer that answers for a tensor of the port."""
        return next(self._original_layers[path] for path in ancestors(key) if path in self._original_layers)

    def lone_in_original(self) -> list[str]:
        return _lone(self.original, list(self.partners))

    def lone_in_port(self) -> list[str]:
        return _lone(self.ported, list(self.partners.values()))

    def _rule(self, key: str) -> ParameterRule | None:
        row = row_of(self.original.layers[self.original.weights[key].layer], self._rows)
        return row.parameters.get(last_name(key)) if row else None

    def _spellings(self, key: str) -> Iterator[str]:
        """Best first. A hand port may use a stock Cell for a class of the user's, or the other way round."""
        rule, name = self._rule(key), last_name(key)
        if rule and rule.to:
            yield rule.to
        yield name
        yield f"{name}_"
        yield from self._rows.usual_renames.get(name, ())

    def _pair_by_name(self) -> None:
        free = self.ported.weights.keys() - self.partners.values()
        for key, weight in self.original.weights.items():
            if key in self.partners or weight.layer not in self._layers:
                continue
            for spelling in self._spellings(key):
                partner = join(self._layers[weight.layer], spelling)
                if partner in free:
                    self.partners[key] = partner
                    free.remove(partner)
                    break

    def _pair_by_shape(self) -> None:
        """Within the nearest paired layer, tensors of one shape pair in order."""
        taken = set(self.partners.values())
        original_traits = {
            key: _trait(weight, self.home_of(key))
            for key, weight in self.original.weights.items()
            if weight.is_saved and key not in self.partners and not self.is_dropped(key)
        }
        ported_traits = {
            key: _trait(weight, self.home_of_ported(key))
            for key, weight in self.ported.weights.items()
            if weight.is_saved and key not in taken
        }
        for keys, partners in alike_groups(original_traits, ported_traits):
            self.partners.update(zip(keys, partners, strict=True))


def _trait(weight: WeightRecord, home: str) -> Hashable:
    return home, tuple(sorted(squeezed(weight.shape))), weight.trainable


def _lone(outline: ModelOutline, paired: list[str]) -> list[str]:
    """The trainable tensors that have a partner under none of their keys."""
    identities = {outline.weights[key].identity for key in paired}
    return [key for key, weight in outline.distinct_weights().items() if weight.trainable and key not in identities]
