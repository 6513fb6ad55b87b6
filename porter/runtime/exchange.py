"""Files that porter's own processes hand each other in a temporary folder. Their NumPy versions may differ."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from porter.mapping import Table, load_table
from porter.runtime.tensors import Array, Shape

_PROTOCOL = 4  # the other process may have an older Python
_PlainArray = tuple[str, Shape, bytes, bool]  # dtype, shape, content, and whether it is a scalar


class _ArrayPickler(pickle.Pickler):
    """NumPy's own pickles name modules that it has moved between versions."""

    def persistent_id(self, value: object) -> _PlainArray | None:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
            return None
        return value.dtype.str, value.shape, value.tobytes(), isinstance(value, np.generic)

    def reducer_override(self, value: object) -> Any:
        """A table travels as the paths of the user's rows, and is built again from them."""
        if isinstance(value, Table):
            return load_table, (value.sources, value.target, value.kept_portable)
        return NotImplemented


class _ArrayUnpickler(pickle.Unpickler):
    def persistent_load(self, saved: _PlainArray) -> Array:
        dtype, shape, content, is_scalar = saved
        array = np.ndarray(shape, dtype, content).copy()
        return array[()] if is_scalar else array


def write_record(path: Path, value: object) -> None:
    content = io.BytesIO()
    _ArrayPickler(content, _PROTOCOL).dump(value)
    path.write_bytes(content.getvalue())


def read_record(path: Path) -> Any:
    """None if there is none."""
    if not path.exists():
        return None
    return _ArrayUnpickler(io.BytesIO(path.read_bytes())).load()
