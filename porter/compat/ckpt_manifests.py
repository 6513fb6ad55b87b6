"""The nesting of a training checkpoint as JSON. A value is a JSON scalar, or a pair of a kind and its content.

Training state goes into two more fields of a .ckpt: this manifest, and the tensors that are not the model's weights.
Protobuf skips fields that it does not know, so stock MindSpore sees exactly the weights.
"""

from __future__ import annotations

import base64
import json
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict
from pathlib import PurePath
from typing import Any, Callable

from .byte_sources import DamagedFile
from .stored_values import TYPE_BY_NAME, ElementType, SavedObject, StateForm, StoredValues, ValueBuilder

# Version 2 added the kinds `dtype` and `object`. A file without them says 1, so that older readers open it.
_NEWEST_VERSION = 2
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}
_MAPPINGS = {"dict": dict, "ordered_dict": OrderedDict, "counter": Counter}
_KIND_OF_MAPPING: dict[type, str] = {
    dict: "dict",
    defaultdict: "dict",
    OrderedDict: "ordered_dict",
    Counter: "counter",
}


class NewerFormat(ValueError):
    """The text goes on from the file's name."""


class ManifestEncoder:
    def __init__(self, encode_other: Callable[[Any, tuple[Any, ...]], Any]) -> None:
        """`encode_other` gets each value that is not plain, such as a tensor, and the keys that lead to it."""
        self._encode_other = encode_other
        self._version = 1

    def write(self, tree: Any) -> bytes:
        encoded = self.encode(tree, ())
        return json.dumps({"schema_version": self._version, "tree": encoded}, separators=(",", ":")).encode()

    def encode(self, value: Any, path: tuple[Any, ...]) -> Any:
        kind = type(value)  # a subclass is not plain: it would lose its class
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in _KIND_OF_MAPPING:
            return [_KIND_OF_MAPPING[kind], self._pairs(value, path)]
        if kind is Namespace:
            return ["namespace", self._pairs(vars(value), path)]
        if kind in _SEQUENCES.values():
            return [kind.__name__, self._elements(value, path)]
        if kind is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if isinstance(value, PurePath):
            return ["path", str(value)]
        if kind is ElementType:
            self._version = 2
            return ["dtype", value.name]
        if kind is SavedObject:
            self._version = 2
            return ["object", self._object(value, path)]
        return self._encode_other(value, path)

    def _pairs(self, mapping: dict[Any, Any], path: tuple[Any, ...]) -> list[Any]:
        return [[self.encode(key, (*path, None)), self.encode(value, (*path, key))] for key, value in mapping.items()]

    def _elements(self, elements: Any, path: tuple[Any, ...], first_index: int = 0) -> list[Any]:
        return [self.encode(element, (*path, index)) for index, element in enumerate(elements, first_index)]

    def _object(self, saved: SavedObject, path: tuple[Any, ...]) -> dict[str, Any]:
        return {
            "module": saved.module,
            "qualname": saved.qualname,
            "is_called": saved.is_called,
            "arguments": self._elements(saved.arguments, path),
            "elements": self._elements(saved.elements, path, first_index=len(saved.arguments)),
            "attributes": self._pairs(saved.attributes, path),
            "items": self._pairs(saved.items, path),
            "state_form": saved.state_form.value,
        }


class ManifestDecoder:
    def __init__(self, records: dict[str | int, Any], builder: ValueBuilder) -> None:
        self._records = records
        self._builder = builder

    def read(self, manifest: bytes) -> Any:
        document = json.loads(manifest)
        if document["schema_version"] not in range(1, _NEWEST_VERSION + 1):
            raise NewerFormat(f"has format version {document['schema_version']}")
        return self._decode(document["tree"])

    def _decode(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, content = node
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self._decode, content))
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](self._dict(content))
        if kind == "namespace":
            return Namespace(**self._dict(content))
        if kind == "tensor":
            return self._builder.tensor(self._stored(content))
        if kind == "ndarray":
            return self._builder.array(self._stored(content))
        if kind == "bytes":
            return base64.b64decode(content)
        if kind == "path":
            return self._builder.path(str(content))
        if kind == "dtype":
            return self._builder.dtype(TYPE_BY_NAME[content])
        if kind == "object":
            return self._builder.instance(self._object(content))
        if kind == "pickle":
            return self._builder.pickled(base64.b64decode(content), self._records)
        raise DamagedFile(f"its manifest has a value of the unknown kind {kind!r}")

    def _dict(self, pairs: list[Any]) -> dict[Any, Any]:
        return {self._decode(key): self._decode(value) for key, value in pairs}

    def _stored(self, key: str | int) -> StoredValues:
        stored = self._records.get(key)
        if not isinstance(stored, StoredValues):
            raise DamagedFile(f"it is truncated: the entry {key!r} is missing")
        return stored

    def _object(self, fields: dict[str, Any]) -> SavedObject:
        saved = SavedObject(str(fields["module"]), str(fields["qualname"]), bool(fields["is_called"]))
        saved.arguments = tuple(map(self._decode, fields["arguments"]))
        saved.elements = list(map(self._decode, fields["elements"]))
        saved.attributes = self._dict(fields["attributes"])
        saved.items = self._dict(fields["items"])
        saved.state_form = StateForm(fields["state_form"])
        return saved
