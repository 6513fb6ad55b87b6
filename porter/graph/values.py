"""Attribute values and constants, from the command line's text or from Python."""

import ast
import math
from pathlib import Path
from typing import Any

import numpy as np

from porter.errors import PorterError


def literal(value: Any) -> Any:
    """`1,2`, `[1, 2]`, `0.5`, `true` and `a,b` as Python values; other text, and what is no text, as it is."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, tuple) else value
    words = {"true": True, "false": False, "inf": math.inf, "-inf": -math.inf, "nan": math.nan}
    if value.lower() in words:
        return words[value.lower()]
    try:
        parsed = ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return [literal(part.strip()) for part in value.strip("[]").split(",")] if "," in value else value
    return list(parsed) if isinstance(parsed, tuple) else parsed


def guess_kind(value: Any) -> str:
    parsed = literal(value)
    if not isinstance(parsed, list):
        return _kind_of_all([parsed])
    return f"{_kind_of_all(parsed)}s" if parsed else "ints"


def _kind_of_all(items: list[Any]) -> str:
    for kind, types in (("bool", (bool,)), ("int", (int,)), ("float", (int, float))):
        if all(isinstance(item, types) for item in items):
            return kind
    return "string"


def coerce(key: str, value: Any, kind: str) -> Any:
    """`value` as an `int`, `float`, `bool` or `string`, or as a list for the plural of one."""
    parsed = literal(value)
    if kind.endswith("s"):
        return [coerce(key, item, kind[:-1]) for item in (parsed if isinstance(parsed, list) else [parsed])]
    if kind == "string":
        return parsed if isinstance(parsed, str) else str(value)
    if kind == "int" and isinstance(parsed, int) and -(2**63) <= parsed < 2**63:
        return int(parsed)
    if kind == "float" and isinstance(parsed, int | float):
        return float(parsed)
    if kind == "bool" and parsed in (0, 1):
        return bool(parsed)
    raise PorterError(
        f"The attribute {key!r} takes {kind} values, not {value!r}.",
        "Write values like strides=1,2,2,1 or alpha=0.2 or padding=VALID.",
    )


def constant_array(value: Any, dtype: str | None, context_dtype: str | None = None) -> Any:
    """An array from a `.npy` path, an array or a literal. A literal takes the type of the tensor that it meets."""
    try:
        if isinstance(value, str | Path) and str(value).endswith(".npy"):
            value = np.load(value, allow_pickle=False)
        if isinstance(value, np.ndarray):
            array = value
        else:
            array = np.array(literal(value))
            dtype = dtype or context_dtype or ("float32" if array.dtype.kind == "f" else None)
        if array.dtype.kind not in "biuf":
            raise ValueError("it does not hold numbers")
        result = array.astype(dtype or array.dtype)
        if "float" not in result.dtype.name and not np.array_equal(result, array):
            raise ValueError(f"{result.dtype} cannot hold it")
    except (OSError, EOFError, TypeError, ValueError) as error:
        raise PorterError(
            f"Cannot make a constant of {str(value)[:60]!r}: {error}.",
            "Give a number, a list such as [[1,2],[3,4]] or a .npy file, and a NumPy name for --dtype.",
        ) from error
    return result


def plain(value: Any) -> Any:
    """A value that JSON can hold; floats are printed as the float32 that graphs store."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return float(str(np.float32(value))) if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str | None) else str(value)
