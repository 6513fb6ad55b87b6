"""Writing a reproducer: a script, with its arrays in an .npz file beside it."""

import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from porter.files import write_whole
from porter.runtime.arguments import ValueForm, fill_form
from porter.runtime.tensors import Array, Nested
from porter.verify.result import Culprit, explain


class _Verbatim(str):
    """Text that `repr` leaves as it is."""

    def __repr__(self) -> str:
        return str(self)


def data_file(script: Path) -> Path:
    return script.with_suffix(".npz")


def root_as_code(root: Path | None) -> str:
    return f"Path({str((root or Path()).resolve())!r})"


def inputs_as_code(form: ValueForm, tensors: Iterable[str]) -> str:
    """`form` is that of [args, kwargs], and `tensors` has the code for each of its holes."""
    args, kwargs = _writable(fill_form(form, map(_Verbatim, tensors)))
    return f"Inputs({args!r}, {kwargs!r})"


def _writable(value: Nested) -> Nested:
    if isinstance(value, float) and not math.isfinite(value):
        return _Verbatim(f"float('{value}')")
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_writable, value))
    return value


def write_script(script: Path, culprit: Culprit, code: str, arrays: Mapping[str, Array]) -> None:
    header = ["Written by porter verify. It fails until the port of this layer is right.", ""]
    header += [part for line in explain(culprit) for part in line.splitlines()]
    comment = "".join(f"# {line}".rstrip() + "\n" for line in header)
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_whole(data_file(script), content.getvalue())
    write_whole(script, f"{comment}\n{code}")
