"""Putting a model back as it was, so that every run starts alike and a caller's model is left unchanged."""

import zlib
from typing import Any

import numpy as np

from porter.runtime import to_numpy
from porter.verify.archive import Archive
from porter.verify.outline import Subject


def _fingerprint(tensor: Any) -> tuple[Any, ...]:
    array = np.ascontiguousarray(to_numpy(tensor))
    # Large weights are checked after every run, and a sum is several times faster than a checksum.
    is_large = array.nbytes > 1 << 16 and array.nbytes % 4 == 0
    return array.shape, int(array.reshape(-1).view("uint32").sum(dtype="uint32")) if is_large else zlib.crc32(array)


class Snapshot:
    """The layers' attributes in memory, and their tensors on disk."""

    def __init__(self, subject: Subject, archive: Archive) -> None:
        self._subject, self._archive = subject, archive
        self._internal = set(vars(subject.side.base())) - set(subject.side.registries)
        self._attributes = [(layer, self._attributes_of(layer)) for layer in subject.distinct_layers().values()]
        self._contents = [
            (value, value.copy())
            for _, attributes in self._attributes
            for value in attributes.values()
            if isinstance(value, (list, dict, set))
        ]
        keys = [key for key, weight in subject.outline["weights"].items() if weight["identity"] == key]
        self.stored = {key: archive.put(to_numpy(subject.tensors[key])) for key in keys}
        self._fingerprints = {key: _fingerprint(subject.tensors[key]) for key in keys}

    def _attributes_of(self, layer: Any) -> dict[str, Any]:
        return {name: value for name, value in vars(layer).items() if name not in self._internal}

    def restore(self) -> dict[str, Any]:
        """Undo all changes, and return the values of the tensors that had changed."""
        subject, changed, overwritten = self._subject, {}, []
        for key, fingerprint in self._fingerprints.items():
            tensor, current = subject.tensors[key], subject.current(key)
            if _fingerprint(tensor) != fingerprint:
                overwritten.append(key)
            if key in overwritten[-1:] or (current is not tensor and _fingerprint(current) != fingerprint):
                changed[key] = to_numpy(current).copy()
        for layer, attributes in self._attributes:
            for name in self._attributes_of(layer).keys() - attributes.keys():
                del vars(layer)[name]
            vars(layer).update(attributes)
        for container, content in self._contents:
            container.clear()
            container.extend(content) if isinstance(container, list) else container.update(content)
        for key in overwritten:
            subject.side.assign(subject.tensors[key], self._archive.get(self.stored[key]))
        return changed
