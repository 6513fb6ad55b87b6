"""A training step of a PyTorch Module."""

from collections.abc import Sequence
from functools import cached_property

import torch

from porter.measure.steps import TimedStep
from porter.runtime.tensors import Tensor


class TorchStep(TimedStep):
    @cached_property
    def _optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.weights, lr=0)

    def run(self) -> list[float]:
        optimizer, clock = self._optimizer, [self.now()]
        with torch.enable_grad():
            loss = self.loss_of(self.model(*self.args, **self.kwargs))
        clock.append(self.now())
        loss.backward()
        clock.append(self.now())
        optimizer.step()
        optimizer.zero_grad()
        return [*clock, self.now()]

    def differentiate(self, results: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
        seeds = [result.detach() for result in results]
        torch.autograd.grad(results, sources, seeds, retain_graph=True, allow_unused=True)
