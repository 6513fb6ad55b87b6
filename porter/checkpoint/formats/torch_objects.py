"""Turning the records of a PyTorch pickle into a tree of tensors and plain values."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from porter.checkpoint.dtypes import BY_NAME, DType
from porter.checkpoint.formats.pickles import Call, name_of
from porter.checkpoint.storage import Damaged, Storage
from porter.checkpoint.tensors import StoredTensor, from_numpy
from porter.checkpoint.tree import Unread

_MAX_NODES = 20_000_000  # shared references can make a small pickle unfold without end


class WholeModel(Exception):
    """The pickle holds a model object; the argument is its class."""


@dataclass(frozen=True)
class StorageReference:
    key: str
    dtype: DType | None  # None for quantized storage
    count: int


class TreeBuilder:
    def __init__(self, open_storage: Callable[[StorageReference], Storage]) -> None:
        self._open_storage = open_storage
        self._open: set[int] = set()
        self._nodes = 0

    def build(self, node: Any) -> Any:
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise Damaged("its pickle unfolds into too many objects")
        if node is None or isinstance(node, bool | int | float | str | bytes):
            return node
        if id(node) in self._open:
            return Unread("a reference to its own container")
        self._open.add(id(node))
        try:
            return self._build_object(node)
        finally:
            self._open.remove(id(node))

    def _build_object(self, node: Any) -> Any:
        if isinstance(node, dict):
            return self._dict(node.items())
        if isinstance(node, list | tuple | set | frozenset):
            return (set if isinstance(node, frozenset) else type(node))(map(self.build, node))
        if isinstance(node, bytearray):
            return bytes(node)
        if not isinstance(node, Call):
            return Unread(name_of(node) or "a bare storage")
        if builder := _BUILDERS.get(node.name.replace("numpy._core.", "numpy.core.").replace("._local.", ".")):
            return builder(self, node)
        if node.name.startswith("__torch__.") or (isinstance(node.state, dict) and "_modules" in node.state):
            raise WholeModel(node.name)
        if node.items:  # a subclass of dict, such as Lightning's AttributeDict
            return self._dict(node.items)
        return Unread(node.name)

    def _dict(self, items: Any) -> dict[Any, Any]:
        return {self._key(key): self.build(value) for key, value in items}

    def _key(self, key: Any) -> Any:
        built = self.build(key)
        return built.what if isinstance(built, Unread) else built  # old Lightning keys callbacks by class

    def ordered_dict(self, call: Call) -> Any:
        return self._dict([*(call.arguments[0] if call.arguments else ()), *call.items])

    def tensor(self, call: Call) -> Any:
        reference, offset, shape, strides, *rest = call.arguments
        dtype = reference.dtype
        if call.name.endswith("_v3"):
            dtype = BY_NAME.get(str(name_of(rest[2])).removeprefix("torch."))
        if dtype is None:
            return Unread("a tensor of a type that MindSpore does not have")
        if rest and isinstance(rest[-1], dict) and any(rest[-1].values()):
            return Unread("a lazily negated or conjugated tensor")
        if type(offset) is not int:
            raise Damaged("a tensor has an impossible offset")
        return StoredTensor.over(self._open_storage(reference), dtype, shape, strides, offset * dtype.size)

    def tensor_subclass(self, call: Call) -> Any:
        rebuild, _, arguments, _ = call.arguments
        return self.build(rebuild(*arguments))

    def first_argument(self, call: Call) -> Any:
        return self.build(call.arguments[0])

    def namespace(self, call: Call) -> Any:
        return Namespace(**self.build(call.state or {}))

    def numpy_scalar(self, call: Call) -> Any:
        array = self._array(call.arguments[0], call.arguments[1])
        return Unread("a NumPy object") if array is None else array.item()

    def numpy_array(self, call: Call) -> Any:
        if call.name.endswith("_frombuffer"):
            content, dtype, shape, order = call.arguments[:4]
        else:
            _, shape, dtype, fortran, content = call.state
            order = "F" if fortran else "C"
        array = self._array(dtype, content)
        if array is None:
            return Unread("a NumPy array of objects")
        array = array.reshape(shape, order=order)
        return from_numpy(array) if array.dtype.name in BY_NAME else array.tolist()

    def _array(self, dtype: Call, content: Any) -> Any:
        import numpy as np

        code, byte_order = dtype.arguments[0], dtype.state[1]
        if code[0] not in "biufcU" or not code[1:].isdigit():
            return None
        content = self.build(content)
        return np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, byte_order + code)


_BUILDERS: dict[str, Callable[[TreeBuilder, Call], Any]] = {
    "torch._utils._rebuild_tensor": TreeBuilder.tensor,
    "torch._utils._rebuild_tensor_v2": TreeBuilder.tensor,
    "torch._utils._rebuild_tensor_v3": TreeBuilder.tensor,
    "torch._tensor._rebuild_from_type_v2": TreeBuilder.tensor_subclass,
    "torch._utils._rebuild_parameter": TreeBuilder.first_argument,
    "torch._utils._rebuild_parameter_with_state": TreeBuilder.first_argument,
    "torch.nn.parameter.Parameter": TreeBuilder.first_argument,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": TreeBuilder.first_argument,
    "torch._utils._rebuild_device_tensor_from_numpy": lambda builder, call: replace(
        builder.first_argument(call), is_numpy=False
    ),
    "torch.Size": TreeBuilder.first_argument,
    "torch.torch_version.TorchVersion": TreeBuilder.first_argument,
    "torch.device": lambda builder, call: ":".join(str(builder.build(part)) for part in call.arguments),
    "collections.OrderedDict": TreeBuilder.ordered_dict,
    "collections.defaultdict": lambda builder, call: builder._dict(call.items),
    "collections.Counter": lambda builder, call: Counter(builder.first_argument(call)),
    "argparse.Namespace": TreeBuilder.namespace,
    "types.SimpleNamespace": TreeBuilder.namespace,
    "builtins.set": lambda builder, call: set(builder.first_argument(call)),
    "builtins.bytes": lambda builder, call: b"",
    "_codecs.encode": lambda builder, call: call.arguments[0].encode("latin1"),
    "pathlib.PosixPath": lambda builder, call: str(PurePosixPath(*call.arguments)),
    "pathlib.WindowsPath": lambda builder, call: str(PureWindowsPath(*call.arguments)),
    "numpy.core.multiarray.scalar": TreeBuilder.numpy_scalar,
    "numpy.core.multiarray._reconstruct": TreeBuilder.numpy_array,
    "numpy.core.numeric._frombuffer": TreeBuilder.numpy_array,
}
