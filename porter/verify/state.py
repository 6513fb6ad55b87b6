"""Putting a model back as it was, so that every run starts alike and a caller's model is left unchanged."""

import zlib

import numpy as np

from porter.runtime.outline import LiveModel
from porter.runtime.tensors import Array, Layer, Nested, Shape, Tensor, to_numpy
from porter.verify.archive import Archive

_LARGE_BYTES = 1 << 16  # weights are checked after every run, and from here on a sum is much faster than a checksum


def _fingerprint(tensor: Tensor) -> tuple[Shape, int]:
    array = np.ascontiguousarray(to_numpy(tensor))
    if array.nbytes > _LARGE_BYTES and array.nbytes % 4 == 0:
        return array.shape, int(array.reshape(-1).view("uint32").sum(dtype="uint32"))
    return array.shape, zlib.crc32(array)


class Snapshot:
    """The layers' attributes in memory, and their tensors on disk."""

    def __init__(self, live: LiveModel, archive: Archive) -> None:
        self._live, self._archive = live, archive
        self._internal = set(vars(live.adapter.layer_class())) - set(live.adapter.registries)
        self._attributes = [(layer, self._attributes_of(layer)) for layer in live.distinct_layers().values()]
        values = [value for _, attributes in self._attributes for value in attributes.values()]
        self._contents = [(value, value.copy()) for value in values if isinstance(value, list | dict | set)]
        keys = live.outline.distinct_weights()
        self.stored = {key: archive.put(to_numpy(live.tensors[key])) for key in keys}
        self._fingerprints = {key: _fingerprint(live.tensors[key]) for key in keys}

    def _attributes_of(self, layer: Layer) -> dict[str, Nested]:
        return {name: value for name, value in vars(layer).items() if name not in self._internal}

    def restore(self) -> dict[str, Array]:
        """Undo all changes, and return the values of the tensors that had changed."""
        changed, overwritten = {}, []
        for key, fingerprint in self._fingerprints.items():
            tensor, current = self._live.tensors[key], self._live.current(key)
            is_overwritten = _fingerprint(tensor) != fingerprint
            if is_overwritten:
                overwritten.append(key)
            if is_overwritten or (current is not tensor and _fingerprint(current) != fingerprint):
                changed[key] = to_numpy(current).copy()
        self._restore_attributes()
        for key in overwritten:
            self._live.adapter.assign(self._live.tensors[key], self._archive.get(self.stored[key]))
        return changed

    def _restore_attributes(self) -> None:
        for layer, attributes in self._attributes:
            for name in self._attributes_of(layer).keys() - attributes.keys():
                del layer.__dict__[name]
            layer.__dict__.update(attributes)
        for container, content in self._contents:
            container.clear()
            if isinstance(container, list):
                container.extend(content)
            else:
                container.update(content)
