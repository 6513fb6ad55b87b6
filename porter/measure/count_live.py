"""Counting a PyTorch or MindSpore model, by running it once."""

import math
from collections.abc import Sequence

from porter.errors import PorterError
from porter.mapping import Table, settings
from porter.measure.counting import Operation, count, is_bias, rules_of
from porter.measure.dispatch import observing_ops
from porter.measure.sources import ModelSource
from porter.measure.tally import LayerStats, ModelStats
from porter.runtime import Inputs, is_tensor
from porter.runtime.adapters import adapter_of
from porter.runtime.layers import LayerCall, distinct_layers, evaluating, watching
from porter.runtime.pairing.slots import cell_slots
from porter.runtime.paths import join, parent_of
from porter.runtime.tensors import Nested, Tensor
from porter.runtime.values import map_tensors, tensor_list


def count_model(source: ModelSource, inputs: Inputs, table: Table) -> ModelStats:
    if not inputs.args and not inputs.kwargs:
        raise PorterError(f"Counting {source.label} needs its inputs.", "Give them, such as --input 1x3x224x224.")
    counter = _OperationCounter(source)
    args, kwargs = counter.placed(inputs)
    with evaluating(source.model, source.label), watching(source.model, counter.layer):
        with observing_ops(source.format, counter.op):
            source.model(*args, **kwargs)
        counter.add_sizes(table)  # afterwards, when lazy layers have their weights
    return counter.stats


class _OperationCounter:
    def __init__(self, source: ModelSource) -> None:
        self.stats = ModelStats(source.label, source.format)
        self._model, self._rules = source.model, rules_of(source.format)
        self._adapter = adapter_of(source.model)
        self._adapter.prepare(source.model)
        self._layers = distinct_layers(source.model)
        self._rows = {path: LayerStats(path, type(layer).__name__) for path, layer in self._layers.items()}
        self._current = self._rows[""]
        # Parameters and views of them. Holding each keeps its key from being reused.
        owned = (entry for layer in self._layers.values() for entry in self._adapter.own_tensors(layer))
        self._weights = {self._key(tensor): tensor for _, tensor, role in owned if role == "parameter"}
        self._products: dict[int, Tensor] = {}  # the latest product that has no bias yet, and views of it

    def _key(self, value: Nested) -> int:
        """MindSpore wraps a tensor anew for every op, so only its memory tells which it is."""
        return int(value.data_ptr()) if self._adapter.framework == "mindspore" and is_tensor(value) else id(value)

    def placed(self, inputs: Inputs) -> tuple[list[Nested], dict[str, Nested]]:
        args, kwargs = inputs.tensors(self._adapter.framework)
        if self._adapter.framework == "torch" and self._weights:
            device = next(iter(self._weights.values())).device
            args, kwargs = map_tensors([args, kwargs], lambda tensor: tensor.to(device))
        return args, kwargs

    def layer(self, call: LayerCall) -> Nested:
        if self._adapter.framework == "mindspore" and type(call.layer).__name__ == "GraphCell":
            raise PorterError("The ops inside a GraphCell cannot be seen.", "Count the Cell that it was exported from.")
        outer, self._current = self._current, self._rows[call.path]
        try:
            result = call.run()
        finally:
            self._current = outer
        self._rows[call.path].output_shape = next((tuple(tensor.shape) for tensor in tensor_list(result)), None)
        return result

    def op(self, name: str, args: Sequence[Nested], options: dict[str, Nested], result: Nested) -> None:
        results = tensor_list(result)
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

    def _bias(self, args: Sequence[Nested], operation: Operation) -> dict[str, int]:
        """`x @ w + b` is the same work as a layer with a bias."""
        for product, weight in (args[:2], args[1::-1]):
            if (
                self._key(product) in self._products
                and self._key(weight) in self._weights
                and is_bias(weight.shape, operation.output)
            ):
                return {"bias": operation.results}
        return {}

    def add_sizes(self, table: Table) -> None:
        slots = cell_slots(self._model, table) if self._adapter.framework == "mindspore" else []
        placeholders = {slot.cell_key for slot in slots if slot.fill is not None}
        statistics, seen = settings("operations")["size"]["statistics"], set()
        for path, layer in self._layers.items():
            for name, tensor, role in self._adapter.own_tensors(layer):
                if id(tensor) in seen or self._adapter.is_unbuilt(tensor):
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
