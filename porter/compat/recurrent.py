"""Recurrent layers that take what PyTorch's do: packed and unbatched input, projections, replaced weights."""

from __future__ import annotations

import itertools
from typing import Any

import mindspore as ms
from mindspore import nn, ops

from .dropouts import dropout
from .initializers import init_uniform
from .packing import PackedSequence

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_WEIGHT_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


def _tanh(input: ms.Tensor) -> ms.Tensor:
    """ops.tanh is up to 1e-4 off on CPU, which adds up over a sequence."""
    return 2 * ops.sigmoid(2 * input) - 1


def _advance(mode: str, from_input: ms.Tensor, state: list[ms.Tensor], weight_hh: Any, bias_hh: Any) -> list[Any]:
    """One step. A state is [h], or [h, c] for an LSTM."""
    from_state = ops.dense(state[0], weight_hh, bias_hh)
    if mode == "GRU":
        (reset, keep, new), (reset_h, keep_h, new_h) = from_input.chunk(3, -1), from_state.chunk(3, -1)
        new = _tanh(new + ops.sigmoid(reset + reset_h) * new_h)
        return [new + ops.sigmoid(keep + keep_h) * (state[0] - new)]
    if mode == "LSTM":
        write, keep, new, read = (from_input + from_state).chunk(4, -1)
        memory = ops.sigmoid(keep) * state[1] + ops.sigmoid(write) * _tanh(new)
        return [ops.sigmoid(read) * _tanh(memory), memory]
    return [(_tanh if mode == "RNN_TANH" else ops.relu)(from_input + from_state)]


def _scan(mode: str, steps: ms.Tensor, state: list[ms.Tensor], weights: list[Any]) -> tuple[ms.Tensor, list[Any]]:
    weight_ih, weight_hh, bias_ih, bias_hh, projection = weights
    if (
        mode == "LSTM"
        and projection is None
        and steps.dtype == ms.float32
        and ms.get_context("device_target") != "Ascend"
    ):
        biases = (
            [] if bias_ih is None else [bias_ih + bias_hh] if ms.get_context("device_target") == "CPU" else weights[2:4]
        )
        fused = ops.LSTM(weight_ih.shape[1], weight_hh.shape[1], 1, bool(biases), False, 0.0)
        flat = ops.cat([part.reshape(-1, 1, 1) for part in (weight_ih, weight_hh, *biases)])
        output, hidden, memory, *_ = fused(steps, state[0].unsqueeze(0), state[1].unsqueeze(0), flat)
        return output, [hidden.squeeze(0), memory.squeeze(0)]
    outputs = []
    for from_input in ops.dense(steps, weight_ih, bias_ih).unbind(0):
        state = _advance(mode, from_input, state, weight_hh, bias_hh)
        state[0] = state[0] if projection is None else ops.dense(state[0], projection)
        outputs.append(state[0])
    return ops.stack(outputs), state


def _one_direction(mode: str, spans: list[Any], state: list[Any], weights: list[Any], reverse: bool) -> tuple[Any, Any]:
    """Each span has a constant batch size; the sequences beyond that size keep their state."""
    outputs = []
    for span in reversed(spans) if reverse else spans:
        size, is_whole = span.shape[1], span.shape[1] == state[0].shape[0]
        active = state if is_whole else [part[:size] for part in state]
        output, active = _scan(mode, ops.flip(span, (0,)) if reverse else span, active, weights)
        state = active if is_whole else [ops.cat([new, old[size:]]) for new, old in zip(active, state)]
        outputs.append(ops.flip(output, (0,)) if reverse else output)
    return outputs[::-1] if reverse else outputs, state


def _spans(packed: PackedSequence) -> list[ms.Tensor]:
    runs = [(len(list(steps)), size) for size, steps in itertools.groupby(packed.batch_sizes.tolist())]
    parts = packed.data.split([steps * size for steps, size in runs])
    return [part.reshape(steps, size, -1) for part, (steps, size) in zip(parts, runs)]


def _reset_uniform(layer: Any) -> None:
    for parameter in layer.get_parameters():
        init_uniform(parameter, -(layer.hidden_size**-0.5), layer.hidden_size**-0.5)


def _mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"Unknown nonlinearity {nonlinearity!r}. Select from 'tanh' or 'relu'.")
    return f"RNN_{nonlinearity.upper()}"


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
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        nn.Cell.__init__(self)
        if min(hidden_size, num_layers) <= 0 or not 0 <= proj_size < hidden_size or not 0 <= dropout <= 1:
            raise ValueError("Expected positive sizes, proj_size below hidden_size, and dropout from 0 to 1")
        self.mode, self.input_size, self.hidden_size = mode, int(input_size), int(hidden_size)
        self.num_layers, self.bias, self.batch_first = int(num_layers), bias, batch_first
        self.dropout, self.bidirectional, self.proj_size = float(dropout), bidirectional, int(proj_size)
        gates, width = _GATES[mode] * self.hidden_size, self.proj_size or self.hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights = []
        for layer, suffix in itertools.product(range(self.num_layers), suffixes):
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (gates, width * len(suffixes) if layer else self.input_size),
                "weight_hh": (gates, width),
            }
            shapes.update({"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {})
            shapes.update({"weight_hr": (width, self.hidden_size)} if proj_size else {})
            self._all_weights.append([f"{kind}_l{layer}{suffix}" for kind in shapes])
            for name, shape in zip(self._all_weights[-1], shapes.values()):
                setattr(self, name, ms.Parameter(ops.zeros(shape, dtype or ms.float32), name))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[ms.Parameter]]:
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def reset_parameters(self) -> None:
        _reset_uniform(self)

    def flatten_parameters(self) -> None:
        """Only cuDNN needs this."""

    def _first_state(self, hx: Any, like: ms.Tensor, is_batched: bool) -> list[ms.Tensor]:
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        shapes = [(len(self._all_weights), like.shape[1], width) for width in widths]
        if hx is None:
            return [ops.zeros(shape, like.dtype) for shape in shapes]
        state = [part if is_batched else part.unsqueeze(1) for part in (hx if self.mode == "LSTM" else [hx])]
        if [part.shape for part in state] != shapes:
            raise RuntimeError(f"Expected hidden sizes {shapes}, got {[part.shape for part in state]}")
        return state

    def _stacked(self, spans: list[ms.Tensor], first: list[ms.Tensor]) -> tuple[list[ms.Tensor], list[ms.Tensor]]:
        if spans[0].shape[-1] != self.input_size:
            raise RuntimeError(f"Expected {self.input_size} input features, got {spans[0].shape[-1]}")
        last: list[Any] = []
        for layer in range(self.num_layers):
            spans, directions = [dropout(span, self.dropout, self.training and layer > 0) for span in spans], []
            for suffix in ("", "_reverse") if self.bidirectional else ("",):
                weights = [getattr(self, f"{kind}_l{layer}{suffix}", None) for kind in _WEIGHT_KINDS]
                state = [part[len(last)] for part in first]
                outputs, state = _one_direction(self.mode, spans, state, weights, reverse=bool(suffix))
                directions.append(outputs)
                last.append(state)
            spans = [ops.cat(parts, -1) if self.bidirectional else parts[0] for parts in zip(*directions)]
        return spans, [ops.stack(parts) for parts in zip(*last)]

    def construct(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            spans, is_sorted = _spans(input), input.sorted_indices is None
            state = self._first_state(hx, spans[0], True)
            state = [part if is_sorted else ops.gather(part, input.sorted_indices, 1) for part in state]
            spans, state = self._stacked(spans, state)
            state = [part if is_sorted else ops.gather(part, input.unsorted_indices, 1) for part in state]
            output = input._replace(data=ops.cat([span.reshape(-1, span.shape[-1]) for span in spans]))
        elif input.ndim == 2:
            steps = input.unsqueeze(1)
            (output,), state = self._stacked([steps], self._first_state(hx, steps, False))
            output, state = output.squeeze(1), [part.squeeze(1) for part in state]
        elif input.ndim == 3:
            steps = input.swapaxes(0, 1) if self.batch_first else input
            (output,), state = self._stacked([steps], self._first_state(hx, steps, True))
            output = output.swapaxes(0, 1) if self.batch_first else output
        else:
            raise ValueError(f"{self.mode}: Expected input to be 2D or 3D, got {input.ndim}D instead")
        return output, tuple(state) if self.mode == "LSTM" else state[0]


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
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        nn.Cell.__init__(self)
        self.input_size, self.hidden_size, self.bias = int(input_size), int(hidden_size), bias
        for name, columns in zip(_WEIGHT_KINDS, [(self.input_size,), (self.hidden_size,), (), ()]):
            values = ops.zeros((num_chunks * self.hidden_size, *columns), dtype or ms.float32)
            setattr(self, name, ms.Parameter(values, name) if columns or bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_uniform(self)

    def _step(self, mode: str, input: ms.Tensor, state: Any) -> list[ms.Tensor]:
        shape = (*input.shape[:-1], self.hidden_size)
        state = [ops.zeros(shape, input.dtype) if part is None else part for part in state]
        if input.ndim > 2 or any(part.shape != shape for part in state):
            raise ValueError(f"An input of shape {input.shape} does not fit a state of shape {state[0].shape}")
        return _advance(mode, ops.dense(input, self.weight_ih, self.bias_ih), state, self.weight_hh, self.bias_hh)


class LSTMCell(RNNCellBase, nn.LSTMCell):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, dtype=dtype)

    def construct(self, input: ms.Tensor, hx: Any = None) -> tuple[ms.Tensor, ...]:
        return tuple(self._step("LSTM", input, (None, None) if hx is None else hx))


class GRUCell(RNNCellBase, nn.GRUCell):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, dtype=dtype)

    def construct(self, input: ms.Tensor, hx: Any = None) -> ms.Tensor:
        return self._step("GRU", input, [hx])[0]


class RNNCell(RNNCellBase, nn.RNNCell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, dtype=dtype)
        self.nonlinearity = nonlinearity

    def construct(self, input: ms.Tensor, hx: Any = None) -> ms.Tensor:
        return self._step(_mode_of(self.nonlinearity), input, [hx])[0]
