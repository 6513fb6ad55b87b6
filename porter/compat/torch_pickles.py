"""Turning the inert records of a PyTorch pickle into tensors and plain values. No code that the file names is run."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Callable

from .byte_sources import BytesInMemory, DamagedFile
from .inert_pickles import PickledCall, pickled_name
from .stored_values import TYPE_BY_NAME, SavedObject, StateForm, StoredValues, ValueBuilder
from .torch_files import TorchStorage, read_torch_stream

_MAX_NODES = 20_000_000  # shared references can make a small pickle unfold without end
_DEFAULT_FACTORIES = {f"builtins.{kind.__name__}": kind for kind in (dict, list, set, int, float)}
# Classes of the standard library whose constructors only store their arguments.
PLAIN_VALUE_CLASSES = frozenset(
    {
        *("builtins.complex", "builtins.range", "builtins.slice", "collections.deque"),
        *("datetime.date", "datetime.time", "datetime.datetime", "datetime.timedelta", "datetime.timezone"),
    }
)
OMEGACONF_CLASSES = frozenset({"omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig"})
_RENAMED_IN_PICKLES = {"xrange": "range"}  # protocol 2 keeps Python 2's names
_NOT_ENUM_PACKAGES = frozenset({"torch", "numpy", "subprocess", *getattr(sys, "stdlib_module_names", ())})


def stored_array(array: Any) -> StoredValues:
    content = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return StoredValues.over(BytesInMemory(content), TYPE_BY_NAME[array.dtype.name], array.shape)


def _looks_like_enum(call: PickledCall) -> bool:
    """A member is pickled as `Class(value)`. Without the class itself, only the spelling tells."""
    is_class = call.qualname.rpartition(".")[2].lstrip("_")[:1].isupper()
    is_authors = call.module.partition(".")[0] not in _NOT_ENUM_PACKAGES
    has_one_value = len(call.arguments) == 1 and isinstance(call.arguments[0], (int, float, str, tuple, type(None)))
    return is_class and is_authors and has_one_value


def _attributes_of(state: Any) -> tuple[dict[Any, Any] | None, StateForm]:
    """None if the class has a state of its own design, which only its `__setstate__` understands."""
    if state is None or isinstance(state, dict):
        return state or {}, StateForm.DICT
    if isinstance(state, list):
        return {str(index): value for index, value in enumerate(state)}, StateForm.LIST
    if isinstance(state, tuple) and len(state) == 2 and all(isinstance(part or {}, dict) for part in state):
        ordinary, in_slots = state
        return {**(ordinary or {}), **(in_slots or {})}, StateForm.SLOTS
    return None, StateForm.DICT


class TorchPickleDecoder:
    def __init__(self, builder: ValueBuilder) -> None:
        self._builder = builder
        self._unfinished: set[int] = set()
        self._tensors: dict[int, tuple[Any, Any]] = {}  # with each record, so that its id is not used again
        self._nodes = 0

    def decode(self, node: Any) -> Any:
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise DamagedFile("its pickle unfolds into too many objects")
        if node is None or isinstance(node, (bool, int, float, str, bytes)):
            return node
        if id(node) in self._tensors:
            return self._tensors[id(node)][1]
        if id(node) in self._unfinished:
            return self._builder.unreadable_object("a reference to its own container")
        self._unfinished.add(id(node))
        try:
            return self._object(node)
        finally:
            self._unfinished.remove(id(node))

    def _object(self, node: Any) -> Any:
        if isinstance(node, dict):
            return self._dict(node.items())
        if isinstance(node, (list, tuple, set)):
            return type(node)(map(self.decode, node))
        if isinstance(node, frozenset):
            return set(map(self.decode, node))
        if isinstance(node, bytearray):
            return bytes(node)
        if isinstance(node, StoredValues):
            return self._once(node, self._builder.tensor(node))
        if isinstance(node, PickledCall):
            name = node.name.replace("numpy._core.", "numpy.core.").replace("pathlib._local.", "pathlib.")
            return _DECODERS.get(name, TorchPickleDecoder._instance)(self, node)
        return self._bare_name(pickled_name(node) or "a bare storage")

    def _bare_name(self, name: str) -> Any:
        package, _, last = name.partition(".")
        if package == "torch" and last in TYPE_BY_NAME:
            return self._builder.dtype(TYPE_BY_NAME[last])
        return self._builder.unreadable_object(name)

    def _once(self, record: Any, tensor: Any) -> Any:
        """A tensor that the pickle names twice is one tensor."""
        self._tensors[id(record)] = (record, tensor)
        return tensor

    def _dict(self, items: Iterable[Any]) -> dict[Any, Any]:
        # Old versions of Lightning key their callbacks by class.
        return {pickled_name(key) or self.decode(key): self.decode(value) for key, value in items}

    def _instance(self, call: PickledCall) -> Any:
        qualname = _RENAMED_IN_PICKLES.get(call.qualname, call.qualname)
        attributes, state_form = _attributes_of(call.state)
        is_plain_value = f"{call.module}.{qualname}" in PLAIN_VALUE_CLASSES
        is_dict_subclass = bool(call.items)
        runs_code = call.is_called and not (is_plain_value or is_dict_subclass or _looks_like_enum(call))
        if runs_code or (attributes is None and not is_dict_subclass):
            return self._builder.unreadable_object(call.name)
        saved = SavedObject(call.module, qualname, call.is_called and not is_dict_subclass, state_form=state_form)
        saved.arguments = () if is_dict_subclass else self.decode(call.arguments)
        saved.attributes = self._dict((attributes or {}).items())
        saved.items = self._dict(call.items)
        saved.elements = self.decode(call.elements)
        return self._builder.instance(saved)

    def _first_argument(self, call: PickledCall) -> Any:
        return self.decode(call.arguments[0])

    def _tensor(self, call: PickledCall) -> Any:
        storage, offset, shape, strides, *rest = call.arguments
        if isinstance(storage, PickledCall) and storage.name == "torch.storage._load_from_bytes":
            storage = read_torch_stream(BytesInMemory(self._first_argument(storage)))  # `pickle.dump` of a tensor
        if not isinstance(storage, TorchStorage):
            raise DamagedFile("a tensor has no storage")
        dtype = storage.dtype
        if call.name.endswith("_v3"):
            _requires_grad, _hooks, named_type, *_ = rest
            dtype = TYPE_BY_NAME.get(str(pickled_name(named_type)).removeprefix("torch."))
        if dtype is None:
            return self._builder.unreadable_tensor("a tensor of a type that MindSpore does not have")
        if rest and isinstance(rest[-1], dict) and any(rest[-1].values()):
            return self._builder.unreadable_tensor("a lazily negated or conjugated tensor")
        return self._once(call, self._builder.tensor(storage.values(dtype, offset, shape, strides)))

    def _tensor_subclass(self, call: PickledCall) -> Any:
        rebuild, _subclass, arguments, _attributes = call.arguments
        return self._once(call, self.decode(rebuild(*arguments)))

    def _tensor_from_numpy(self, call: PickledCall) -> Any:
        """How tensors of devices without storage, such as XLA, are saved."""
        return self._builder.tensor(stored_array(self._ndarray(call.arguments[0])))

    def _other_tensor(self, call: PickledCall) -> Any:
        return self._builder.unreadable_tensor(call.name)

    def _parameter(self, call: PickledCall) -> Any:
        if call.arguments:
            data, *rest = call.arguments
            requires_grad = rest[0] if rest else True
        else:  # up to PyTorch 0.3, a Variable kept both in its state
            data, _grad, _hooks, requires_grad, *_ = call.state
        return self._once(call, self._builder.parameter(self.decode(data), bool(requires_grad)))

    def _device(self, call: PickledCall) -> str:
        return ":".join(str(self.decode(part)) for part in call.arguments)

    def _ordered_dict(self, call: PickledCall) -> Any:
        given = call.arguments[0] if call.arguments else ()  # Python 2 passed the items as an argument
        ordered = OrderedDict(self._dict([*given, *call.items]))
        if isinstance(call.state, dict) and "_metadata" in call.state:  # the versions of a state dict's layers
            vars(ordered)["_metadata"] = self.decode(call.state["_metadata"])
        return ordered

    def _default_dict(self, call: PickledCall) -> Any:
        factory = _DEFAULT_FACTORIES.get(str(pickled_name(call.arguments[0]))) if call.arguments else None
        return defaultdict(factory, self._dict(call.items))

    def _namespace(self, call: PickledCall) -> Any:
        return Namespace(**self.decode(call.state or {}))

    def _omegaconf(self, call: PickledCall) -> Any:
        content = self._omegaconf_content(call) if call.state else self._first_argument(call)
        return self._builder.instance(SavedObject(call.module, call.qualname, True, (content,)))

    def _omegaconf_content(self, node: PickledCall) -> Any:
        """As `OmegaConf.to_container` gives it: `${...}` and `???` stay text."""
        if "_val" in node.state:
            return self.decode(node.state["_val"])
        content = node.state["_content"]
        if isinstance(content, dict):
            return {self.decode(key): self._omegaconf_content(child) for key, child in content.items()}
        if isinstance(content, list):
            return [self._omegaconf_content(child) for child in content]
        return self.decode(content)

    def _numpy_scalar(self, call: PickledCall) -> Any:
        array = self._flat_array(*call.arguments[:2])
        if array is None:
            return self._builder.unreadable_object("a NumPy object")
        return array.item()

    def _numpy_array(self, call: PickledCall) -> Any:
        array = self._ndarray(call)
        if array is None:
            return self._builder.unreadable_object("a NumPy array of objects")
        if array.dtype.name not in TYPE_BY_NAME:
            return array.tolist()
        return self._builder.array(stored_array(array))

    def _ndarray(self, call: PickledCall) -> Any:
        if call.name.endswith("_frombuffer"):
            content, dtype, shape, order = call.arguments[:4]
        else:
            _version, shape, dtype, is_fortran, content = call.state
            order = "F" if is_fortran else "C"
        array = self._flat_array(dtype, content)
        return None if array is None else array.reshape(shape, order=order)

    def _flat_array(self, dtype: PickledCall, content: Any) -> Any:
        """None unless the elements are numbers or text."""
        import numpy as np  # most files need none, and it is slow to import

        code, byte_order = dtype.arguments[0], dtype.state[1]
        if code[0] not in "biufcU" or not code[1:].isdigit() or byte_order not in ("<", ">", "|", "="):
            return None
        content = self.decode(content)
        if isinstance(content, str):
            content = content.encode("latin1")
        return np.frombuffer(content, byte_order + code)

    def _posix_path(self, call: PickledCall) -> Any:
        return self._builder.path(str(PurePosixPath(*call.arguments)))

    def _windows_path(self, call: PickledCall) -> Any:
        return self._builder.path(str(PureWindowsPath(*call.arguments)))


_DECODERS: dict[str, Callable[[TorchPickleDecoder, PickledCall], Any]] = {
    "torch._utils._rebuild_tensor": TorchPickleDecoder._tensor,
    "torch._utils._rebuild_tensor_v2": TorchPickleDecoder._tensor,
    "torch._utils._rebuild_tensor_v3": TorchPickleDecoder._tensor,
    "torch._tensor._rebuild_from_type_v2": TorchPickleDecoder._tensor_subclass,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": TorchPickleDecoder._first_argument,
    "torch._utils._rebuild_device_tensor_from_numpy": TorchPickleDecoder._tensor_from_numpy,
    "torch._utils._rebuild_sparse_tensor": TorchPickleDecoder._other_tensor,
    "torch._utils._rebuild_qtensor": TorchPickleDecoder._other_tensor,
    "torch._utils._rebuild_nested_tensor": TorchPickleDecoder._other_tensor,
    "torch._utils._rebuild_meta_tensor_no_storage": TorchPickleDecoder._other_tensor,
    "torch._utils._rebuild_wrapper_subclass": TorchPickleDecoder._other_tensor,
    "torch._utils._rebuild_parameter": TorchPickleDecoder._parameter,
    "torch._utils._rebuild_parameter_with_state": TorchPickleDecoder._parameter,
    "torch.nn.parameter.Parameter": TorchPickleDecoder._parameter,
    "torch.autograd.variable.Variable": TorchPickleDecoder._parameter,
    "torch.Size": TorchPickleDecoder._first_argument,
    "torch.torch_version.TorchVersion": TorchPickleDecoder._first_argument,
    "torch.device": TorchPickleDecoder._device,
    "collections.OrderedDict": TorchPickleDecoder._ordered_dict,
    "collections.defaultdict": TorchPickleDecoder._default_dict,
    "collections.Counter": lambda decoder, call: Counter(decoder._first_argument(call)),
    "argparse.Namespace": TorchPickleDecoder._namespace,
    "types.SimpleNamespace": TorchPickleDecoder._namespace,
    "builtins.set": lambda decoder, call: set(decoder._first_argument(call)),
    "builtins.frozenset": lambda decoder, call: set(decoder._first_argument(call)),
    "builtins.bytes": lambda decoder, call: b"",
    "_codecs.encode": lambda decoder, call: call.arguments[0].encode("latin1"),
    "pathlib.PosixPath": TorchPickleDecoder._posix_path,
    "pathlib.PurePosixPath": TorchPickleDecoder._posix_path,
    "pathlib.WindowsPath": TorchPickleDecoder._windows_path,
    "numpy.core.multiarray.scalar": TorchPickleDecoder._numpy_scalar,
    "numpy.core.multiarray._reconstruct": TorchPickleDecoder._numpy_array,
    "numpy.core.numeric._frombuffer": TorchPickleDecoder._numpy_array,
    **dict.fromkeys(OMEGACONF_CLASSES, TorchPickleDecoder._omegaconf),
}
