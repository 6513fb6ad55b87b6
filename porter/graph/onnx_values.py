"""Running onnxruntime on element types that NumPy lacks, such as bfloat16, which its usual `run` refuses."""

import ctypes
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

_LACKING_IN_NUMPY = re.compile(r"tensor\((bfloat16|float8\w+)\)")


def run(session: Any, names: list[str], feeds: Mapping[str, Any]) -> list[Any]:
    """Such values are arrays of the types that `ml_dtypes` adds, as everywhere in the onnx package."""
    asked = [output for output in session.get_outputs() if output.name in names]
    if not any(_LACKING_IN_NUMPY.fullmatch(info.type) for info in (*session.get_inputs(), *asked)):
        return list(session.run(names, dict(feeds)))
    arrays = {name: np.require(value, requirements="C") for name, value in feeds.items()}  # the runtime borrows these
    results = session.run_with_ort_values(names, {name: _runtime_value(array) for name, array in arrays.items()})
    return [_array(result) for result in results]


def _runtime_value(array: Any) -> Any:
    from onnxruntime import OrtValue

    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), element_type)


def _array(value: Any) -> Any:
    if not _LACKING_IN_NUMPY.fullmatch(value.data_type()):
        return np.array(value.numpy())
    array = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
