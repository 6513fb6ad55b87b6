"""Whether a port does in a graph what it does eagerly, forward and backward. It imports MindSpore."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import ModuleType

import mindspore as ms
import numpy as np
from mindspore import ops

from porter.doctor.edges import Leeway
from porter.doctor.judging import Differs, compare, compare_gradients, leeway_for_sample
from porter.doctor.programs import Program
from porter.doctor.sides import ProgramSide, plain
from porter.runtime.tensors import Nested, Tensor
from porter.runtime.values import tensor_list

_Run = Callable[..., Nested]
_REFUSALS = (RuntimeError, TypeError, ValueError, AttributeError, NameError, LookupError, SyntaxError)


# Bare operators, since each function that a graph calls is parsed again for each sample.
_ADD, _MULTIPLY, _SUM, _CAST = ops.Add(), ops.Mul(), ops.ReduceSum(), ops.Cast()


def _leaves(result: Nested) -> tuple[Nested, ...]:
    if not isinstance(result, (tuple, list)):
        return () if result is None else (result,)
    found: tuple[Nested, ...] = ()
    for item in result:
        found = found + _leaves(item)
    return found


def _without_none(result: Nested) -> Nested:
    """A whole graph leaves a None out of the tuple that it returns."""
    return _leaves(result) if isinstance(result, tuple) else result


def _weighting(result: Nested) -> tuple[tuple[int, Tensor], ...]:
    """Uneven weights for each float output, with its place, so that no gradient cancels by symmetry."""
    weights = []
    for place, leaf in enumerate(_leaves(result)):
        if isinstance(leaf, ms.Tensor) and leaf.is_floating_point() and leaf.numel():
            values = np.cos(np.arange(leaf.numel(), dtype="float32") + place)
            weights.append((place, ms.Tensor(np.asarray(values.reshape(leaf.shape)))))
    return tuple(weights)


def _forward(module: ModuleType, model: object) -> _Run:
    run_on = module.run_on

    def forward(*given: Tensor) -> Nested:
        return _without_none(run_on(model, given)), ()

    return forward


def _forward_and_backward(
    module: ModuleType, model: object, floats: tuple[int, ...], weighting: tuple[tuple[int, Tensor], ...]
) -> _Run:
    run_on, zero = module.run_on, ms.tensor(0.0)
    weights = model.trainable_params() if isinstance(model, ms.nn.Cell) else []

    def loss(*given: Tensor) -> Nested:
        result = run_on(model, given)
        leaves, total = _leaves(result), zero
        for place, weight in weighting:
            total = _ADD(total, _SUM(_MULTIPLY(_CAST(leaves[place], ms.float32), weight)))
        return total, _without_none(result)

    differentiated = ms.value_and_grad(loss, floats or None, ms.ParameterTuple(weights) or None, has_aux=True)

    def both(*given: Tensor) -> Nested:
        values, gradients = differentiated(*given)
        return values[1], gradients

    return both


def _are_equal(first: Nested, second: Nested) -> bool:
    return all(np.array_equal(*pair) for pair in zip(_leaves(first), _leaves(second), strict=True))


class _Comparison:
    """One sample in one mode of its model. Each run starts from the same inputs and the same state."""

    def __init__(self, module: ModuleType, side: ProgramSide, program: Program) -> None:
        self._module, self._side, self._program = module, side, program
        self._inputs = plain(module.make_inputs())
        self._state = list(side.adapter.saved_tensors(side.model).values()) if side.model is not None else []
        self._start = plain(self._state)
        self._varies = False  # from one eager call to the next

    def _tensors(self) -> list[Tensor]:
        return [self._side.adapter.tensor(array) for array in self._inputs]

    def _outcome(self, run: _Run) -> Nested:
        for tensor, values in zip(self._state, self._start, strict=True):
            tensor.copy_(ms.Tensor(values, tensor.dtype))  # a graph would not see new memory
        result, gradients = run(*self._tensors())
        return plain(result), plain(tensor_list(gradients)), plain(self._state)

    def _function(self, with_gradients: bool) -> _Run:
        model = self._side.model
        floats = tuple(place for place, array in enumerate(self._inputs) if array.dtype.kind == "f")
        has_sources = floats or (model is not None and model.trainable_params())
        if with_gradients and has_sources and (weighting := _weighting(self._module.run_on(model, self._tensors()))):
            both = _forward_and_backward(self._module, model, floats, weighting)
            try:
                self._outcome(both)
                return both
            except (RuntimeError, TypeError, ValueError):  # there is nothing to differentiate
                self._side.adapter.end_recording()
        return _forward(self._module, model)

    def _check(self, expected: Nested, compiled: _Run) -> None:
        result, gradients, state = self._outcome(compiled)
        leeway = leeway_for_sample(self._program, Leeway())
        compare("compiled result", expected[0], result, leeway)
        compare("compiled state afterwards", expected[2], state, leeway)
        if not leeway and self._varies and _are_equal(result, self._outcome(compiled)[0]):
            raise Differs("the compiled result is the same at each call")
        if leeway:
            compare_gradients(expected[1], gradients, replace(leeway, nan_is_undefined=True))

    def judge(self, with_gradients: bool) -> None:
        """What does not compile whole raises. `ms.jit` may then run a part in Python, which must not differ."""
        eager = self._function(with_gradients)
        expected = self._outcome(eager)
        self._varies = self._program.sample.random and not _are_equal(expected[0], self._outcome(eager)[0])
        try:
            self._check(expected, ms.jit(self._function(with_gradients), fullgraph=True))
        except _REFUSALS as error:
            with suppress(*_REFUSALS):
                self._check(expected, ms.jit(self._function(with_gradients)))
            raise error from None


def judge_compiled(module: ModuleType, program: Program, is_modal: bool) -> None:
    side = ProgramSide(module, "mindspore")
    _Comparison(module, side, program).judge(program.sample.gradients)
    if is_modal and side.model is not None:
        side.adapter.set_training(side.model, False)
        _Comparison(module, side, program).judge(with_gradients=False)
