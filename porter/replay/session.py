"""One run of a script: finding where each step ends, and writing down what it did."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from porter.replay.batches import Batches
from porter.replay.draws import Draws
from porter.replay.patching import Patcher, wrap
from porter.replay.records import Job, Step, sketch, write_record
from porter.replay.sides.base import Framework
from porter.replay.user_files import FileJournal
from porter.replay.weights import Weights
from porter.runtime import is_tensor, to_numpy


class Finished(BaseException):
    """Unwinds the script after its last step."""


class Session:
    def __init__(self, job: Job, framework: Framework) -> None:
        self.job, self.framework = job, framework
        self.leads = job.role == "original"
        self.step, self.number = Step(), 1
        self.patcher = Patcher(framework.name)
        self.weights: Weights = Weights(self)
        self.draws: Draws = Draws(self)
        self.batches: Batches = Batches(self)
        self.has_optimizer = False
        self._is_inside_model = self._is_inside_step = False
        self._unscaled: dict[int, tuple[Any, Any]] = {}
        self._before_update: dict[str, Any] | None = None
        journal = FileJournal(job.folder)
        for name, position in job.settings["savers"].items():
            self.patcher.around(name, _saver(journal, position))

    def call_model(self, call: Callable[..., Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_inside_model or self.draws.is_paused:
            return call(model, *args, **kwargs)
        self.close_hand_step()
        if self.weights.meet(model):
            self.step.modes.add(bool(model.training))
        self._is_inside_model = True
        try:
            return call(model, *args, **kwargs)
        finally:
            self._is_inside_model = False

    def scale_loss(self, scale: Callable[..., Any], scaler: Any, loss: Any) -> Any:
        scaled = scale(scaler, loss)
        self._unscaled = {id(scaled): (scaled, loss)}
        return scaled

    def before_backward(self, losses: Any) -> None:
        self.close_hand_step()
        for loss in losses if isinstance(losses, list | tuple) else [losses]:
            loss = self._unscaled.get(id(loss), (None, loss))[1]
            self.step.loss = (self.step.loss or 0.0) + float(to_numpy(loss).sum(dtype=np.float64))

    def after_backward(self, *, sets_grad: bool) -> None:
        if not self.has_optimizer:
            self._before_update = self.weights.sketches(parameters_only=True)
            self.step.gradients = self._gradients(self.weights.parameters()) if sets_grad else None

    def close_hand_step(self) -> None:
        """With no optimizer, a step is over once the weights have changed after a backward pass."""
        if self._before_update is not None and not self.has_optimizer:
            before, now = self._before_update, self.weights.sketches(parameters_only=True)
            if not before or any(not np.array_equal(now[name], before[name], equal_nan=True) for name in before):
                self._before_update = None
                self._close_step()

    def build_optimizer(self, parameters: Sequence[Any]) -> None:
        self.has_optimizer = True
        self.weights.meet_optimizer(parameters)

    def watch_optimizer(self, construct: Callable[..., None], optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        """Around the constructor of an optimizer with `param_groups` and `step`, which any subclass may override."""
        construct(optimizer, *args, **kwargs)
        kind = type(optimizer)
        if "porter_watches" not in vars(kind):
            wrap(kind, "step", self._take_step)
            kind.porter_watches = kind.step.hooked = True  # or PyTorch wraps it again for each new optimizer
        self.build_optimizer([parameter for group in optimizer.param_groups for parameter in group["params"]])

    def _take_step(self, step: Callable[..., Any], optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        def update(closure: Any) -> Any:
            if closure and args:
                return step(optimizer, closure, *args[1:], **kwargs)
            return step(optimizer, *args, **(kwargs | {"closure": closure} if closure else kwargs))

        given = args[0] if args else kwargs.get("closure")
        return self.optimize(optimizer, optimizer.param_groups, update, given if callable(given) else None)

    def optimize(
        self,
        optimizer: Any,
        groups: Sequence[dict[str, Any]],
        update: Callable[[Any], Any],
        closure: Any = None,
        gradients: Sequence[Any] | None = None,
    ) -> Any:
        """`update(closure)` takes the step. With a closure, its first evaluation gives the loss and the gradients."""
        if self._is_inside_step:
            return update(closure)
        parameters, step = [parameter for group in groups for parameter in group["params"]], self.step
        names = self.weights.names()
        step.optimizer = type(optimizer).__name__
        step.settings = {name: _numbers(g) for g in groups for p in g["params"] for name in names.get(id(p), ())}
        step.gradients = self._gradients(parameters, gradients)
        first: list[float | None] = []

        def observed_closure() -> Any:
            loss = closure()
            if not first:
                first.append(step.loss)
                step.gradients = self._gradients(parameters)
            return loss

        self._is_inside_step = True
        try:
            result = update(closure and observed_closure)
        finally:
            self._is_inside_step = False
        step.loss = first[0] if first else step.loss
        self._close_step()
        return result

    def _gradients(self, parameters: Iterable[Any], given: Sequence[Any] | None = None) -> dict[str, Any]:
        names = self.weights.names()
        pairs = zip(parameters, given, strict=False) if given else ((p, getattr(p, "grad", None)) for p in parameters)
        return {
            name: sketch(to_numpy(gradient))
            for parameter, gradient in pairs
            if gradient is not None
            for name in names.get(id(parameter), ())
        }

    def _close_step(self) -> None:
        if self.number > self.job.steps:  # the script has swallowed Finished
            write_record(self.job.folder / "failure", "")
            sys.stdout.flush()
            os._exit(0)
        self.step.weights = self.weights.catch_up() if self.job.lockstep else self.weights.sketches()
        self.draws.close_step()
        write_record(self.job.folder / f"step-{self.number}", self.step)
        self.step, self.number = Step(), self.number + 1
        if self.number > self.job.steps:
            raise Finished
        self.weights.jitter(self.weights.parameters())


def _numbers(group: dict[str, Any]) -> dict[str, Any]:
    def is_number(value: Any) -> bool:
        return isinstance(value, Real) or (is_tensor(value) and value.numel() == 1)

    found = {}
    for key, value in group.items():
        parts = value if isinstance(value, list | tuple) else [value]
        if key != "params" and parts and all(map(is_number, parts)):
            found[key] = tuple(float(to_numpy(part).item() if is_tensor(part) else part) for part in parts)
    return found


def _saver(journal: FileJournal, position: int) -> Callable[..., Any]:
    def save(inner: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        target = args[position] if len(args) > position else kwargs.get("f", kwargs.get("ckpt_file_name"))
        journal.before_saving(target)
        return inner(*args, **kwargs)

    return save
