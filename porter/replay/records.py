"""What the processes of one replay hand each other, in a temporary folder. Their NumPy versions may differ."""

import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

Role = Literal["original", "port", "noise"]
_SKETCH_WIDTH = 4093  # a prime, so that the rows do not line up with a tensor's own


@dataclass
class Job:
    role: Role
    script: str
    arguments: list[str]
    steps: int
    shared: Path  # the original's weights, draws and batches
    folder: Path  # this run's own results
    settings: dict[str, Any]
    keep_weights: bool = False
    seed: int = 0
    lockstep: bool = False


@dataclass
class Step:
    """Tensors are sketches, under the original's names."""

    loss: float | None = None
    optimizer: str = ""
    gradients: dict[str, Any] | None = None  # None where they cannot be seen
    weights: dict[str, Any] = field(default_factory=dict)
    first_weights: dict[str, Any] = field(default_factory=dict)  # of the models that this step used first
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)  # of each tensor's group, "lr" among them
    dropout_rates: set[float] = field(default_factory=set)
    modes: set[bool] = field(default_factory=set)  # `training`, in each call of a model
    faults: list[tuple[str, str, str]] = field(default_factory=list)  # kind, tensor, message
    counts: dict[str, int] = field(default_factory=dict)

    def count(self, what: str) -> None:
        self.counts[what] = self.counts.get(what, 0) + 1


def sketch(array: Any) -> Any:
    """A tensor folded into a few thousand sums with random signs. Every entry counts, and distances keep their size."""
    flat = np.asarray(array).reshape(-1)
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    if flat.size <= _SKETCH_WIDTH:
        return flat.astype(np.float64)
    rows, rest = divmod(flat.size, _SKETCH_WIDTH)
    signs = np.random.RandomState(0).randint(2, size=rows) * 2.0 - 1
    folded = np.einsum("r,rc->c", signs, flat[: flat.size - rest].reshape(rows, -1), dtype=np.float64)
    folded[:rest] += flat[flat.size - rest :]
    return folded


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return value.dtype.str, value.shape, value.tobytes(), isinstance(value, np.generic)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, saved: Any) -> Any:
        dtype, shape, content, is_scalar = saved
        array = np.frombuffer(content, dtype).reshape(shape).copy()
        return array[()] if is_scalar else array


def write_record(path: Path, value: Any) -> None:
    content = io.BytesIO()
    _Pickler(content, protocol=4).dump(value)
    path.write_bytes(content.getvalue())


def read_record(path: Path) -> Any:
    """None if there is none."""
    return _Unpickler(io.BytesIO(path.read_bytes())).load() if path.exists() else None
