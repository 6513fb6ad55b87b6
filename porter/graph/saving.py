"""Saving the tensors of a run."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from porter.errors import PorterError
from porter.files import refuse_overwrite, staged


def check_destination(target: Path, force: bool) -> None:
    if target.suffix not in (".npz", ".npy"):
        raise PorterError(f"Cannot save tensors as {target}.", "Name a .npz file, or a .npy file for one tensor.")
    refuse_overwrite(target, force)


def as_arrays(values: Mapping[str, Any]) -> dict[str, Any]:
    """A sequence becomes `name[0]`, `name[1]`, …, and strings need no pickle."""
    arrays: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            arrays |= as_arrays({f"{name}[{key}]": item for key, item in items})
        elif value is not None:
            array = np.asarray(value)
            arrays[name] = array.astype(str) if array.dtype == object else array
    return arrays


def widened(array: Any) -> Any:
    """NumPy's files do not know bfloat16 and float8. Their values fit a float32 exactly."""
    is_added_float = array.dtype.name.startswith(("bfloat", "float8"))
    return array.astype(np.float32) if is_added_float else array


def save_arrays(arrays: Mapping[str, Any], target: Path) -> None:
    if target.suffix == ".npy" and len(arrays) != 1:
        raise PorterError(f"A .npy file holds one tensor, not {len(arrays)}.", "Name a .npz file.")
    with staged(target) as temporary, temporary.open("wb") as stream:
        if target.suffix == ".npy":
            np.save(stream, *map(widened, arrays.values()))
            return
        with zipfile.ZipFile(stream, "w") as archive:  # numpy.savez fails on a tensor named "file"
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, widened(array))
