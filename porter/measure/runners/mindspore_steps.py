"""A training step of a Cell, as a port takes it."""

from collections.abc import Sequence
from functools import cached_property

import mindspore

from porter.compat import compiling
from porter.compat.adam import AdamW
from porter.compat.internals import run_backward
from porter.compat.model_inputs import as_inputs
from porter.measure.steps import TimedStep
from porter.runtime.layers import uncompiled
from porter.runtime.tensors import Nested, Tensor


class CellStep(TimedStep):
    @cached_property
    def _optimizer(self) -> AdamW:
        return AdamW(self.weights, lr=0)

    def _call(self) -> Nested:
        with uncompiled():
            return self.model(*self.args, **self.kwargs)

    def run(self) -> list[float]:
        as_inputs([self.args, self.kwargs])
        optimizer, clock = self._optimizer, [self.now()]

        def forward() -> Tensor:
            loss = self.loss_of(self._call())
            clock.append(self.now())
            return loss

        try:
            loss, gradients = mindspore.value_and_grad(forward, None, self.weights)()
        except Exception:
            self.adapter.end_recording()
            raise
        clock.append(self.now())
        optimizer(gradients, loss)
        optimizer.zero_grad()
        return [*clock, self.now()]

    def differentiate(self, results: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
        seeds = tuple(map(mindspore.ops.stop_gradient, results))
        run_backward(results, seeds, list({id(one): one for one in sources}.values()), True, False)


class CompiledCellStep(CellStep):
    mode = "compiled"

    def _call(self) -> Nested:
        with compiling.eager_calls() as reasons:
            result = compiling.jit(self.model)(*self.args, **self.kwargs)
        self.why_eager = next(iter(reasons), "")
        return result
