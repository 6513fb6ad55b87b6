"""The nesting of a training checkpoint as JSON. `ms_compat.save` and `load` speak the same format.

A value is a JSON scalar, or a pair of a kind and its content. docs/checkpoints.md lists the kinds.
"""

import base64
import json
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from porter.checkpoint.tensors import StoredTensor
from porter.checkpoint.tree import KeyPath, Unread
from porter.errors import PorterError

VERSION = 1
_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


def encode_manifest(tree: Any, refer: Callable[[KeyPath, StoredTensor], str | int]) -> bytes:
    """`refer` gives a tensor's name among the weights, or its number among the other tensors."""

    def encode(node: Any, path: KeyPath) -> Any:
        if isinstance(node, StoredTensor):
            return ["ndarray" if node.is_numpy else "tensor", refer(path, node)]
        if isinstance(node, dict | Namespace):
            kind = "namespace" if isinstance(node, Namespace) else "counter" if isinstance(node, Counter) else "dict"
            items = (vars(node) if isinstance(node, Namespace) else node).items()
            return [kind, [[encode(key, (*path, None)), encode(value, (*path, key))] for key, value in items]]
        if isinstance(node, list | tuple | set):
            return [type(node).__name__, [encode(element, (*path, index)) for index, element in enumerate(node)]]
        if isinstance(node, bytes):
            return ["bytes", base64.b64encode(node).decode()]
        return node

    return json.dumps({"schema_version": VERSION, "tree": encode(tree, ())}, separators=(",", ":")).encode()


def decode_manifest(content: bytes, tensors: dict[Any, Any]) -> Any:
    def decode(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        kind, value = node
        if kind in ("tensor", "ndarray"):
            return replace(tensors[value], is_numpy=kind == "ndarray")
        if kind in ("dict", "ordered_dict", "counter", "namespace"):
            items = {decode(key): decode(element) for key, element in value}
            return Namespace(**items) if kind == "namespace" else Counter(items) if kind == "counter" else items
        if kind == "bytes":
            return base64.b64decode(value)
        if kind == "path":
            return str(value)
        if kind == "pickle":
            return Unread("a pickled object")
        return _SEQUENCES[kind](map(decode, value))

    document = json.loads(content)
    if document["schema_version"] != VERSION:
        raise PorterError(f"The checkpoint has format version {document['schema_version']}.", "Upgrade porter.")
    return decode(document["tree"])
