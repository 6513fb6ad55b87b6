"""`safetensors.torch` and `safe_open`, with MindSpore's tensors. Keys and layouts in a file stay as they are."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mindspore as ms
import safetensors
from ms_compat import (
    ByteRanges,
    BytesInMemory,
    BytesInOpenFile,
    MindSporeValues,
    SafetensorsEntry,
    SafetensorsReader,
    StoredValues,
    element_type_of,
    errors_naming,
    load_state_dict,
    state_dict,
    tensor_bytes,
    write_safetensors,
    written_whole,
)

_TORCH_FRAMEWORKS = ("pt", "torch", "pytorch")


@contextmanager
def _as_library_errors(name: str) -> Iterator[None]:
    try:
        with errors_naming(name):
            yield
    except ValueError as error:
        raise safetensors.SafetensorError(str(error)) from error


def _entry(name: str, tensor: Any) -> SafetensorsEntry:
    if not isinstance(tensor, ms.Tensor):
        raise ValueError(f"Key `{name}` is invalid, expected a Tensor but received {type(tensor)}")
    dtype = element_type_of(tensor.dtype)
    if dtype.safetensors is None:
        raise ValueError(f"Key `{name}` is {dtype.name}, which safetensors cannot hold")
    return SafetensorsEntry(dtype, tensor.shape, tensor.size * dtype.size, lambda: [tensor_bytes(tensor)])


def _write(file: Any, tensors: Mapping[str, Any], metadata: Mapping[str, str] | None) -> None:
    if not all(isinstance(text, str) for item in (metadata or {}).items() for text in item):
        raise TypeError("The keys and values of metadata must be strings.")
    write_safetensors(file, {name: _entry(name, tensors[name]) for name in sorted(tensors)}, metadata)


def safetensors_save(tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> bytes:
    content = io.BytesIO()
    _write(content, tensors, metadata)
    return content.getvalue()


def safetensors_save_file(tensors: Mapping[str, Any], filename: Any, metadata: Mapping[str, str] | None = None) -> None:
    with written_whole(filename) as file:
        _write(file, tensors, metadata)


def safetensors_load(data: bytes) -> dict[str, Any]:
    with _as_library_errors("The data"):
        return SafetensorsReader(BytesInMemory(data)).tensors(MindSporeValues("The data"))


def safetensors_load_file(filename: Any, device: Any = "cpu", *, backend: str = "mmap") -> dict[str, Any]:
    with _OpenSafetensors(filename) as file:
        return file.get_tensors()


def _tied_keys(model: Any) -> list[list[str]]:
    """PyTorch's keys of each tensor that has several."""
    own = model.state_dict()
    keys_of = defaultdict(list)
    for key, own_key in state_dict(model).mindspore_keys.items():
        if own_key in own:
            keys_of[id(own[own_key])].append(key)
    return [sorted(keys) for keys in keys_of.values() if len(keys) > 1]


def safetensors_save_model(
    model: Any, filename: Any, metadata: Mapping[str, str] | None = None, force_contiguous: bool = True
) -> None:
    """A tied tensor is saved once, and the metadata says under which name."""
    kept_as = {other: first for first, *others in _tied_keys(model) for other in others}
    tensors = {key: tensor for key, tensor in state_dict(model).items() if key not in kept_as}
    safetensors_save_file(tensors, filename, {**kept_as, **(metadata or {})} or None)


def safetensors_load_model(
    model: Any, filename: Any, strict: bool = True, device: Any = "cpu", *, backend: str = "mmap"
) -> tuple[set[str], list[str]]:
    """The missing and the unexpected keys. A tied tensor needs only one of its names."""
    tensors = safetensors_load_file(filename)
    report = load_state_dict(model, tensors, strict=False)
    missing, unexpected = set(report.missing_keys), list(report.unexpected_keys)
    for keys in _tied_keys(model):
        present = [key for key in keys if key not in missing]
        missing -= set(keys if present else keys[1:])
        unexpected += present[1:]
    if strict and (missing or unexpected):
        raise RuntimeError(
            f"Error(s) in loading state_dict for {type(model).__name__}:\n"
            f"    Missing key(s) in state_dict: {sorted(missing)}\n"
            f"    Unexpected key(s) in state_dict: {sorted(unexpected)}"
        )
    return missing, unexpected


class _RowValues(MindSporeValues):
    """Reads only some rows of a tensor."""

    def __init__(self, rows: range) -> None:
        super().__init__("A slice")
        self._rows = rows

    def tensor(self, stored: StoredValues) -> Any:
        row_bytes = stored.storage.size // max(stored.shape[0], 1)
        content = ByteRanges(stored.storage, [(self._rows.start * row_bytes, len(self._rows) * row_bytes)])
        return super().tensor(StoredValues.over(content, stored.stored_dtype, (len(self._rows), *stored.shape[1:])))


class _TensorSlices:
    def __init__(self, file: _OpenSafetensors, name: str) -> None:
        self._file = file
        self._name = name
        self._entry = file.entry(name)

    def get_shape(self) -> list[int]:
        return list(self._entry["shape"])

    def get_dtype(self) -> str:
        return self._entry["dtype"]

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not (isinstance(first, slice) and first.step in (None, 1) and self.get_shape()):  # not a run of rows
            return self._file.get_tensor(self._name)[index]
        rows = self._file.read(self._name, _RowValues(range(self.get_shape()[0])[first]))
        return rows[(slice(None), *rest)] if rest else rows


class _OpenSafetensors:
    """An open file, of which a tensor is read only when it is asked for."""

    def __init__(self, filename: Any) -> None:
        self._name = str(filename)
        self._file = open(filename, "rb")  # noqa: SIM115 (a slice may be read after the `with` block)
        with _as_library_errors(self._name):
            self._reader = SafetensorsReader(BytesInOpenFile(self._file, self._name))

    def __enter__(self) -> _OpenSafetensors:
        return self

    def __exit__(self, *_error: object) -> None:
        """The file stays open for as long as this object or one of its slices lives."""

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def keys(self) -> list[str]:
        return sorted(self._reader.entries)

    def offset_keys(self) -> list[str]:
        return sorted(self._reader.entries, key=lambda name: self._reader.entries[name]["data_offsets"])

    def metadata(self) -> dict[str, str] | None:
        return self._reader.metadata

    def get_slice(self, name: str) -> _TensorSlices:
        return _TensorSlices(self, name)

    def get_tensor(self, name: str) -> Any:
        return self.read(name, MindSporeValues(self._name))

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def entry(self, name: str) -> dict[str, Any]:
        if name not in self._reader.entries:
            raise safetensors.SafetensorError(f"File does not contain tensor {name}")
        return self._reader.entries[name]

    def read(self, name: str, values: MindSporeValues) -> Any:
        self.entry(name)
        with _as_library_errors(self._name):
            return self._reader.tensor(name, values)


def safetensors_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
    if framework in _TORCH_FRAMEWORKS:
        return _OpenSafetensors(filename)
    return safetensors.safe_open(filename, framework, device, **options)
