"""Hugging Face's `datasets` stays the stock package. Its "torch" format gives MindSpore's tensors."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

import mindspore as ms
import numpy as np
from mindspore.dataset.dataloader import get_worker_info
from ms_compat import IterableDataset
from PIL import Image


def _as_tensors(value: Any, dtype: Any) -> Any:
    """Text and rows of unequal length stay lists."""
    if isinstance(value, dict):
        return {key: _as_tensors(item, dtype) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.kind in "biuf":
            tensor = ms.Tensor(np.array(value, order="C"))
            return tensor if dtype is None else tensor.astype(dtype)
        value = value.tolist()
    return [_as_tensors(item, dtype) for item in value] if isinstance(value, list) else value


def _tensor_formatter(numpy_formatter: Any) -> type:
    class TensorFormatter(numpy_formatter):
        def __init__(
            self, features: Any = None, token_per_repo_id: Any = None, dtype: Any = None, device: Any = None
        ) -> None:
            super().__init__(features, token_per_repo_id)
            self.dtype = dtype

        def _tensorize(self, value: Any) -> Any:
            if isinstance(value, Image.Image):
                return np.atleast_3d(np.asarray(value)).transpose(2, 0, 1)
            is_number = isinstance(value, (np.ndarray, np.number)) and value.dtype.kind in "iuf"
            if is_number and self.dtype is not None:  # not by way of float32
                return np.asarray(value)
            return super()._tensorize(np.asarray(value) if is_number else value)

        def format_row(self, pa_table: Any) -> Any:
            return _as_tensors(super().format_row(pa_table), self.dtype)

        def format_column(self, pa_table: Any) -> Any:
            return _as_tensors(super().format_column(pa_table), self.dtype)

        def format_batch(self, pa_table: Any) -> Any:
            return _as_tensors(super().format_batch(pa_table), self.dtype)

    return TensorFormatter


def _giving_arrays(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    columns = getattr(result, "data", result)  # of a tokenizer's result, or of the row that came in
    if isinstance(columns, dict):
        tensors = {name: value for name, value in columns.items() if isinstance(value, ms.Tensor)}
        for name, tensor in tensors.items():
            columns[name] = (tensor.float() if tensor.dtype == ms.bfloat16 else tensor).asnumpy()
    return result


def _taking_tensors(stock_map: Callable[..., Any]) -> Callable[..., Any]:
    """`map` refuses a column of a type that it does not know."""

    @functools.wraps(stock_map)
    def map_rows(self: Any, function: Any = None, *args: Any, **kwargs: Any) -> Any:
        if function is not None and not inspect.iscoroutinefunction(function):
            function = functools.partial(_giving_arrays, function)
        return stock_map(self, function, *args, **kwargs)

    return map_rows


def _in_one_worker(stock_iter: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock_iter)
    def __iter__(self: Any) -> Any:
        worker = get_worker_info()
        if worker is not None and worker.num_workers > 1:
            raise NotImplementedError("Each worker would repeat this whole streamed data set; use num_workers=1.")
        return stock_iter(self)

    return __iter__


@functools.cache
def add_datasets_backend() -> None:
    import datasets  # type: ignore[import-not-found, unused-ignore]

    if not hasattr(datasets, "load_dataset_builder"):  # many projects have a package of this name
        return
    datasets.config.TORCH_AVAILABLE = False
    formatting = datasets.formatting
    formatting._FORMAT_TYPES["torch"] = _tensor_formatter(formatting.NumpyFormatter)
    formatting._FORMAT_TYPES_ALIASES.update(dict.fromkeys(("torch", "pt", "pytorch"), "torch"))
    datasets.Dataset.map = _taking_tensors(datasets.Dataset.map)
    streamed = datasets.IterableDataset
    streamed.__bases__ += (IterableDataset,)
    streamed.__iter__ = _in_one_worker(streamed.__iter__)
