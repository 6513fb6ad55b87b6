"""Counting a PyTorch or MindSpore model, by running it once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from porter.checkpoint.layout import cell_slots
from porter.errors import PorterError
from porter.mapping import settings
from porter.measure.counting import Operation, count, is_bias, rules_of
from porter.measure.dispatch import observing_ops
from porter.measure.live import evaluating, layers_of, map_tensors, watching
from porter.measure.sources import Source
from porter.measure.tally import LayerStats, ModelStats
from porter.runtime import Inputs, framework_of, is_tensor
from porter.verify.records import join, parent_of
from porter.verify.sides import side_of
from porter.verify.values import tensors_in


def count_model(source: Source, inputs: Inputs) -> ModelStats:
    if not inputs.args and not inputs.kwargs:
        raise PorterError(f"Counting {source.label} needs its inputs.", "Give them, such as --input 1x3x224x224.")
    counter = _Counter(source)
    args, kwargs = counter.placed(inputs)
    with evaluating(source.model, source.label), watching(source.model, counter.layer):
        with observing_ops(source.format, counter.op):
            source.model(*args, **kwargs)
        counter.add_sizes()  # afterwards, when lazy layers have their weights
    return counter.stats


class _Counter:
    def __init__(self, source: Source) -> None:
        self.stats = ModelStats(source.label, source.format)
        self._side, self._rules = side_of(source.model), rules_of(source.format)
        self._layers = layers_of(source.model)
        self._rows = {path: LayerStats(path, type(layer).__name__) for path, layer in self._layers.items()}
        self._current = self._rows[""]
        # Parameters and views of them. Holding each keeps its key from being reused.
        owned = (entry for layer in self._layers.values() for entry in self._side.own_tensors(layer))
        self._weights = {self._key(tensor): tensor for _, tensor, role in owned if role == "parameter"}
        self._products: dict[int, Any] = {}  # the latest product that has no bias yet, and views of it

    def _key(self, value: Any) -> int:
        """MindSpore wraps a tensor anew for every op, so only its memory tells which it is."""
        return int(value.data_ptr()) if self._side.framework == "mindspore" and is_tensor(value) else id(value)

    def placed(self, inputs: Inputs) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = inputs.tensors(framework_of(self._side.model))
        if self._side.framework == "torch" and self._weights:
            device = next(iter(self._weights.values())).device
            args, kwargs = map_tensors([args, kwargs], lambda tensor: tensor.to(device))
        return args, kwargs

    def layer(self, path: str, layer: Any, arguments: Any, run: Callable[[], Any]) -> Any:
        if self._side.framework == "mindspore" and type(layer).__name__ == "GraphCell":
            raise PorterError("The ops inside a GraphCell cannot be seen.", "Count the Cell that it was exported from.")
        outer, self._current = self._current, self._rows[path]
        try:
            result = run()
        finally:
            self._current = outer
        self._rows[path].output_shape = next((tuple(tensor.shape) for _, tensor in tensors_in(result)), None)
        return result

    def op(self, name: str, args: Sequence[Any], options: dict[str, Any], result: Any) -> None:
        results = [tensor for _, tensor in tensors_in(result)]
        if not results:
            return  # a question about a tensor, such as its type
        rule = self._rules.get(name)
        if rule == "view":
            for group in (self._weights, self._products):
                if args and self._key(args[0]) in group:
                    group.update({self._key(tensor): tensor for tensor in results})
            return
        shapes = [tuple(value.shape) if is_tensor(value) else None for value in args]
        operation = Operation(shapes, tuple(results[0].shape), options)
        counted = self._bias(args, operation) if rule == "add" else count(rule, operation)
        self._current.operations.update(counted)
        if not counted:
            self.stats.not_counted[name] += 1
        elif counted.keys() & {"matmul", "convolution", "bias"}:
            self._products = {} if "bias" in counted else {self._key(results[0]): results[0]}

    def _bias(self, args: Sequence[Any], operation: Operation) -> dict[str, int]:
        """`x @ w + b` is the same work as a layer with a bias."""
        for product, weight in (args[:2], args[1::-1]):
            if (
                self._key(product) in self._products
                and self._key(weight) in self._weights
                and is_bias(weight.shape, operation.output)
            ):
                return {"bias": operation.results}
        return {}

    def add_sizes(self) -> None:
        slots = cell_slots(self._side.model) if self._side.framework == "mindspore" else []
        placeholders = {slot.cell_key for slot in slots if slot.fill is not None}
        statistics, seen = settings("operations")["size"]["statistics"], set()
        for path, layer in self._layers.items():
            for name, tensor, role in self._side.own_tensors(layer):
                if id(tensor) in seen or "Uninitialized" in type(tensor).__name__:
                    continue
                seen.add(id(tensor))
                elements = math.prod(tensor.shape)
                if role != "parameter" or name in statistics or join(path, name) in placeholders:
                    self.stats.buffer_bytes += elements * tensor.itemsize
                else:
                    self._rows[path].parameters += elements
                    self._rows[path].parameter_bytes += elements * tensor.itemsize
        for slot in slots:
            if slot.cell_key and slot.torch_key and (row := self._rows.get(parent_of(slot.cell_key))):
                row.original_name = parent_of(slot.torch_key)
        self.stats.layers = [row for row in self._rows.values() if row.flops or row.parameters]
