"""Recurrent layers that take what PyTorch's do: packed and unbatched input, projections, replaced weights."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .dropouts import dropout
from .initializers import reset_uniformly
from .linear_layers import linear
from .packing import PackedSequence
from .sizes import filled_parameter, zeros_made_from

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}

# [h], or [h, c] for an LSTM.
_State = list[ms.Tensor]

# Of one layer in one direction: weight_ih, weight_hh, bias_ih, bias_hh and weight_hr, each None if there is none.
_Weights = tuple[ms.Tensor, ...]

# Steps of a packed sequence that all have one batch size. A plain input is a single span.
_Spans = list[ms.Tensor]


def _tanh(input: ms.Tensor) -> ms.Tensor:
    """ops.tanh is up to 1e-4 off on CPU, which adds up over a sequence."""
    return 2 * ops.sigmoid(2 * input) - 1


def _advance(mode: str, from_input: ms.Tensor, state: _State, weight_hh: ms.Tensor, bias_hh: ms.Tensor) -> _State:
    """One step."""
    from_state = linear(state[0], weight_hh, bias_hh)
    if mode == "GRU":
        reset, keep, new = ops.chunk(from_input, 3, -1)
        reset_h, keep_h, new_h = ops.chunk(from_state, 3, -1)
        new = _tanh(new + ops.sigmoid(reset + reset_h) * new_h)
        return [new + ops.sigmoid(keep + keep_h) * (state[0] - new)]
    if mode == "LSTM":
        write, keep, new, read = ops.chunk(from_input + from_state, 4, -1)
        memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(write) * _tanh(new)
        return [ops.sigmoid(read) * _tanh(memory), memory]
    if mode == "RNN_TANH":
        return [_tanh(from_input + from_state)]
    return [ops.relu(from_input + from_state)]


# Where ms.jit compiles the caller, this is a constant of the graph.
_device_target = ops.constexpr(lambda: ms.get_current_device().device_target, reuse_result=False)


def _fused_lstm(steps: ms.Tensor, state: _State, weights: _Weights) -> tuple[ms.Tensor, _State]:
    weight_ih, weight_hh, bias_ih, bias_hh, _ = weights
    parts = [weight_ih, weight_hh]
    if bias_ih is not None:
        parts += [bias_ih + bias_hh] if _device_target() == "CPU" else [bias_ih, bias_hh]
    flat = ops.cat([part.reshape(-1, 1, 1) for part in parts])
    operator = ops.LSTM(weight_ih.shape[1], weight_hh.shape[1], 1, bias_ih is not None, False, 0.0)
    results = operator(steps, state[0].unsqueeze(0), state[1].unsqueeze(0), flat)
    return results[0], [results[1].squeeze(0), results[2].squeeze(0)]


def _scan(mode: str, steps: ms.Tensor, state: _State, weights: _Weights) -> tuple[ms.Tensor, _State]:
    weight_ih, weight_hh, bias_ih, bias_hh, projection = weights
    if 0 in steps.shape[:2]:
        return zeros_made_from(steps.shape[:2] + state[0].shape[-1:], steps, *weights), state
    if mode == "LSTM" and projection is None and steps.dtype == ms.float32 and _device_target() != "Ascend":
        return _fused_lstm(steps, state, weights)
    outputs = []
    for from_input in linear(steps, weight_ih, bias_ih).unbind(0):
        state = _advance(mode, from_input, state, weight_hh, bias_hh)
        if projection is not None:
            state = [linear(state[0], projection), state[1]]
        outputs.append(state[0])
    return ops.stack(outputs), state


def _scan_span(mode: str, span: ms.Tensor, state: _State, weights: _Weights) -> tuple[ms.Tensor, _State]:
    """The sequences beyond the span's batch size keep their state."""
    size = span.shape[1]
    if size == state[0].shape[0]:
        return _scan(mode, span, state, weights)
    output, advanced = _scan(mode, span, [part[:size] for part in state], weights)
    return output, [ops.cat([new, old[size:]]) for new, old in zip(advanced, state)]


def _backwards(spans: _Spans) -> _Spans:
    return [span if 0 in span.shape else ops.flip(span, (0,)) for span in spans[::-1]]


def _one_direction(mode: str, spans: _Spans, state: _State, weights: _Weights, reverse: bool) -> tuple[_Spans, _State]:
    outputs = []
    for span in _backwards(spans) if reverse else spans:
        output, state = _scan_span(mode, span, state, weights)
        outputs.append(output)
    return (_backwards(outputs) if reverse else outputs), state


def _spans(packed: PackedSequence) -> _Spans:
    runs = [(len(list(steps)), size) for size, steps in itertools.groupby(packed.batch_sizes.tolist())]
    parts = packed.data.split([steps * size for steps, size in runs])
    return [part.reshape(steps, size, -1) for part, (steps, size) in zip(parts, runs)]


def _in_order(state: _State, indices: ms.Tensor | None) -> _State:
    return state if indices is None else [ops.gather(part, indices, 1) for part in state]


def _reset_uniform(layer: nn.Cell) -> None:
    bound = layer.hidden_size**-0.5
    for parameter in layer.get_parameters():
        reset_uniformly(parameter, bound)


def _mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"Unknown nonlinearity {nonlinearity!r}. Select from 'tanh' or 'relu'.")
    return "RNN_TANH" if nonlinearity == "tanh" else "RNN_RELU"


class RNNBase(nn.Cell):
    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        nn.Cell.__init__(self)
        if hidden_size <= 0 or num_layers <= 0:
            raise ValueError("hidden_size and num_layers must be greater than zero")
        if not 0 <= proj_size < hidden_size:
            raise ValueError("proj_size has to be 0, or positive and smaller than hidden_size")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout has to be between 0 and 1, but got {dropout}")
        self.mode = mode
        self.input_size = int(input_size)
        self.hidden_size = int(hidden_size)
        self.num_layers = int(num_layers)
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = int(proj_size)
        self.training = True  # as a new Module is
        self._all_weights = []
        for layer, suffix in itertools.product(range(self.num_layers), self._suffixes()):
            shapes = {f"{kind}_l{layer}{suffix}": shape for kind, shape in self._weight_shapes(layer).items()}
            self._all_weights.append(list(shapes))
            for name, shape in shapes.items():
                setattr(self, name, filled_parameter(name, shape, 0, dtype))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _suffixes(self) -> tuple[str, ...]:
        """Of the weights' names, one for each direction."""
        return ("", "_reverse") if self.bidirectional else ("",)

    def _weight_shapes(self, layer: int) -> dict[str, tuple[int, ...]]:
        gates = _GATES[self.mode] * self.hidden_size
        width = self.proj_size or self.hidden_size
        inputs = width * len(self._suffixes()) if layer else self.input_size
        shapes: dict[str, tuple[int, ...]] = {"weight_ih": (gates, inputs), "weight_hh": (gates, width)}
        if self.bias:
            shapes["bias_ih"] = shapes["bias_hh"] = (gates,)
        if self.proj_size:
            shapes["weight_hr"] = (width, self.hidden_size)
        return shapes

    def _weights(self, ending: str) -> _Weights:
        """Read at each call, since code may replace them."""
        bias_ih = getattr(self, "bias_ih" + ending) if self.bias else None
        bias_hh = getattr(self, "bias_hh" + ending) if self.bias else None
        projection = getattr(self, "weight_hr" + ending) if self.proj_size else None
        return getattr(self, "weight_ih" + ending), getattr(self, "weight_hh" + ending), bias_ih, bias_hh, projection

    @property
    def all_weights(self) -> list[list[ms.Parameter]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def reset_parameters(self) -> None:
        _reset_uniform(self)

    def flatten_parameters(self) -> None:
        """Only cuDNN needs this."""

    def _given_state(self, hx: Any) -> _State | None:
        if hx is None:
            return None
        return list(hx) if self.mode == "LSTM" else [hx]

    def _first_state(self, given: _State | None, steps: ms.Tensor) -> _State:
        leading = (len(self._all_weights), steps.shape[1])
        shapes = [(*leading, self.proj_size or self.hidden_size)]
        if self.mode == "LSTM":
            shapes.append((*leading, self.hidden_size))
        if given is None:
            return [ops.zeros(shape, steps.dtype) for shape in shapes]
        for part, shape in zip(given, shapes):
            if part.shape != shape:
                raise RuntimeError(f"Expected hidden size {shape}, got {part.shape}")
        return given

    def _run_layers(self, spans: _Spans, given: _State | None) -> tuple[_Spans, _State]:
        if spans[0].shape[-1] != self.input_size:
            raise RuntimeError(f"Expected {self.input_size} input features, got {spans[0].shape[-1]}")
        first = self._first_state(given, spans[0])
        last_states: list[_State] = []
        for layer in range(self.num_layers):
            if layer > 0:
                spans = [dropout(span, self.dropout, self.training) for span in spans]
            directions = []
            for suffix in self._suffixes():
                state = [part[len(last_states)] for part in first]
                weights = self._weights(f"_l{layer}{suffix}")
                outputs, state = _one_direction(self.mode, spans, state, weights, suffix == "_reverse")
                directions.append(outputs)
                last_states.append(state)
            spans = directions[0]
            if self.bidirectional:
                spans = [ops.cat([ahead, back], -1) for ahead, back in zip(directions[0], directions[1])]
        return spans, [ops.stack([state[index] for state in last_states]) for index in range(len(first))]

    def _run_packed(self, input: PackedSequence, given: _State | None) -> tuple[PackedSequence, _State]:
        if given is not None:
            given = _in_order(given, input.sorted_indices)
        spans, state = self._run_layers(_spans(input), given)
        data = ops.cat([span.reshape(-1, span.shape[-1]) for span in spans])
        return input._replace(data=data), _in_order(state, input.unsorted_indices)

    def _run_one_sequence(self, input: ms.Tensor, given: _State | None) -> tuple[ms.Tensor, _State]:
        if given is not None:
            given = [part.unsqueeze(1) for part in given]
        spans, state = self._run_layers([input.unsqueeze(1)], given)
        return spans[0].squeeze(1), [part.squeeze(1) for part in state]

    def _run_batch(self, input: ms.Tensor, given: _State | None) -> tuple[ms.Tensor, _State]:
        if not self.batch_first:
            spans, state = self._run_layers([input], given)
            return spans[0], state
        spans, state = self._run_layers([input.swapaxes(0, 1)], given)
        return spans[0].swapaxes(0, 1), state

    def construct(self, input: ms.Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        given = self._given_state(hx)
        if not isinstance(input, ms.Tensor):
            output, state = self._run_packed(input, given)
        elif input.ndim == 2:
            output, state = self._run_one_sequence(input, given)
        elif input.ndim == 3:
            output, state = self._run_batch(input, given)
        else:
            raise ValueError(f"{self.mode}: Expected input to be 2D or 3D, got {input.ndim}D instead")
        return output, (tuple(state) if self.mode == "LSTM" else state[0])


class LSTM(RNNBase, nn.LSTM):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class GRU(RNNBase, nn.GRU):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class RNN(RNNBase, nn.RNN):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_mode_of(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class RNNCellBase(nn.Cell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        nn.Cell.__init__(self)
        self.input_size = int(input_size)
        self.hidden_size = int(hidden_size)
        self.bias = bias
        gates = num_chunks * self.hidden_size
        self.weight_ih = filled_parameter("weight_ih", (gates, self.input_size), 0, dtype)
        self.weight_hh = filled_parameter("weight_hh", (gates, self.hidden_size), 0, dtype)
        self.bias_ih = filled_parameter("bias_ih", (gates,), 0, dtype) if bias else None
        self.bias_hh = filled_parameter("bias_hh", (gates,), 0, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_uniform(self)

    def _step(self, mode: str, input: ms.Tensor, given: Sequence[ms.Tensor | None]) -> _State:
        shape = (*input.shape[:-1], self.hidden_size)
        state = [ops.zeros(shape, input.dtype) if part is None else part for part in given]
        for part in state:
            if input.ndim > 2 or part.shape != shape:
                raise ValueError(f"An input of shape {input.shape} does not fit a state of shape {part.shape}")
        if 0 in shape:
            weights = (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
            return [zeros_made_from(shape, input, *weights) for _ in state]
        return _advance(mode, linear(input, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh)


class LSTMCell(RNNCellBase, nn.LSTMCell):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: object = None, dtype: ms.Type = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["LSTM"], dtype=dtype)

    def construct(self, input: ms.Tensor, hx: Sequence[ms.Tensor] | None = None) -> tuple[ms.Tensor, ...]:
        return tuple(self._step("LSTM", input, (None, None) if hx is None else hx))


class GRUCell(RNNCellBase, nn.GRUCell):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: object = None, dtype: ms.Type = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["GRU"], dtype=dtype)

    def construct(self, input: ms.Tensor, hx: ms.Tensor | None = None) -> ms.Tensor:
        return self._step("GRU", input, [hx])[0]


class RNNCell(RNNCellBase, nn.RNNCell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: object = None,
        dtype: ms.Type = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["RNN_TANH"], dtype=dtype)
        self.nonlinearity = nonlinearity

    def construct(self, input: ms.Tensor, hx: ms.Tensor | None = None) -> ms.Tensor:
        return self._step(_mode_of(self.nonlinearity), input, [hx])[0]
