"""One run of a script: finding where each step ends, and writing down what it did."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Protocol

import numpy as np

from porter.mapping import settings
from porter.replay.batches import Batches
from porter.replay.draws import Draws
from porter.replay.loaded import LoadedWeights
from porter.replay.patching import Hooked, argument, switch_hooks_off, wrap
from porter.replay.records import GroupSettings, Sketches, StepFault, StepRecord, sketch
from porter.replay.state import RunState
from porter.replay.user_files import FileJournal
from porter.replay.weights import SharedWeights
from porter.runtime.exchange import write_record
from porter.runtime.sites import calling_line
from porter.runtime.tensors import Layer, Nested, Tensor, is_tensor, to_numpy
from porter.runtime.watching import Monitor

Closure = Callable[[], Tensor]
CallListener = Callable[[Layer, tuple[Nested, ...], dict[str, Nested]], None]


class Finished(BaseException):
    """Unwinds the script after its last step."""


class Observer(Protocol):
    """Learns more from a run than its steps. It must pickle, and leaves what it finds in files."""

    def start(self, session: "Session") -> None:
        """Before the script."""

    def finish(self, session: "Session", monitor: Monitor) -> None:
        """After the script, however that ended, and with the replay's hooks switched off."""


class Session:
    def __init__(self, state: RunState, monitor: Monitor, observers: Sequence[Observer]) -> None:
        self.state, self._monitor, self._observers = state, monitor, observers
        self.weights = SharedWeights(state)
        self.draws = Draws(state)
        self.batches = Batches(state, self.draws)
        self.has_optimizer = False
        self.failure = ""  # what the script raised
        self._is_inside_model = self._is_inside_step = False
        self.call_listeners: list[CallListener] = []  # told of each outermost call of a model, or of a part of one
        self._has_differentiated = self._is_finished = False
        self._inference_calls: Counter[int] = Counter()  # by the layer's id
        self._optimizer_lines: dict[int, str] = {}  # where each was built, by its id
        # The latest scaled loss and its source, by the former's id.
        self._unscaled: dict[int, tuple[Tensor, Tensor]] = {}
        self._before_update: Sketches | None = None
        journal = FileJournal(state.order.folder, state.order.script.stage)
        for name, position in settings("replay")["savers"].items():
            state.patcher.around(name, _saver(journal, self.weights.loaded, position))

    def call_model(self, call: Callable[..., Nested], model: Layer, /, *args: Nested, **kwargs: Nested) -> Nested:
        if self._is_inside_model or self.draws.is_paused:
            return call(model, *args, **kwargs)
        self.close_hand_step()
        if self.weights.meet(model):
            self._count_inference_call(model)
            self.state.step.modes.add(bool(model.training))
            self.state.step.lines |= dict.fromkeys(("model", "first weights", "dropout"), calling_line())
            for listener in self.call_listeners:
                listener(model, args, kwargs)
        self._is_inside_model = True
        try:
            return call(model, *args, **kwargs)
        finally:
            self._is_inside_model = False

    def _count_inference_call(self, model: Layer) -> None:
        limit = self.state.order.inference_calls
        may_train = model.training and self.state.adapter.is_grad_enabled()
        if not limit or may_train or self.has_optimizer or self._has_differentiated:
            return
        self._inference_calls[id(model)] += 1
        if self._inference_calls[id(model)] > limit:
            self._close_step(is_last=True)

    def close_script(self) -> None:
        """The script has come to its own end."""
        self.close_hand_step()
        if self.state.order.inference_calls and self.state.number == 1 and self.state.step.modes:
            self._close_step(is_last=True)

    def conclude(self, failure: str) -> None:
        """The failure is written first, since an observer may kill the process."""
        self.failure = "" if self._is_finished else failure
        write_record(self.state.order.folder / "ending", self.failure)
        switch_hooks_off()
        for observer in self._observers:
            observer.finish(self, self._monitor)
        (self.state.order.folder / "concluded").touch()

    def scale_loss(self, scale: Callable[..., Nested], scaler: Hooked, loss: Tensor) -> Tensor:
        scaled = scale(scaler, loss)
        self._unscaled = {id(scaled): (scaled, loss)}
        return scaled

    def before_backward(self, losses: Nested) -> None:
        self.close_hand_step()
        self._has_differentiated = True
        self.state.step.lines |= dict.fromkeys(("loss", "gradient"), calling_line())
        for loss in losses if isinstance(losses, list | tuple) else [losses]:
            loss = self._unscaled.get(id(loss), (None, loss))[1]
            self.state.step.loss = (self.state.step.loss or 0.0) + float(to_numpy(loss).sum(dtype=np.float64))

    def after_backward(self, *, sets_grad: bool) -> None:
        if not self.has_optimizer:
            self._before_update = self.weights.sketches(parameters_only=True)
            self.state.step.gradients = self._gradients(self.weights.parameters()) if sets_grad else None

    def close_hand_step(self) -> None:
        """With no optimizer, a step is over once the weights have changed after a backward pass."""
        if self._before_update is None or self.has_optimizer:
            return
        before, now = self._before_update, self.weights.sketches(parameters_only=True)
        if before and all(np.array_equal(now[name], before[name], equal_nan=True) for name in before):
            return
        self._before_update = None
        self._close_step()

    def build_optimizer(self, parameters: Sequence[Tensor]) -> None:
        self.has_optimizer = True
        self.weights.meet_optimizer(parameters)

    def watch_optimizer(
        self, construct: Callable[..., None], optimizer: Hooked, /, *args: Nested, **kwargs: Nested
    ) -> None:
        """Around the constructor of an optimizer with `param_groups` and `step`, which any subclass may override."""
        construct(optimizer, *args, **kwargs)
        self._optimizer_lines[id(optimizer)] = calling_line()
        kind = type(optimizer)
        if "porter_watches" not in vars(kind):
            wrap(kind, "step", self._take_step)
            kind.porter_watches = kind.step.hooked = True  # or PyTorch wraps it again for each new optimizer
        self.build_optimizer([parameter for group in optimizer.param_groups for parameter in group["params"]])

    def _take_step(self, step: Callable[..., Nested], optimizer: Hooked, /, *args: Nested, **kwargs: Nested) -> Nested:
        def update(closure: Closure | None) -> Nested:
            if closure is None:
                return step(optimizer, *args, **kwargs)
            if args:
                return step(optimizer, closure, *args[1:], **kwargs)
            return step(optimizer, **{**kwargs, "closure": closure})

        given = argument(args, kwargs, 0, "closure")
        return self.optimize(optimizer, optimizer.param_groups, update, given if callable(given) else None)

    def optimize(
        self,
        optimizer: Hooked,
        groups: Sequence[dict[str, Nested]],
        update: Callable[[Closure | None], Nested],
        closure: Closure | None = None,
        gradients: Sequence[Tensor] | None = None,
    ) -> Nested:
        """`update(closure)` takes the step. With a closure, its first evaluation gives the loss and the gradients."""
        if self._is_inside_step:
            return update(closure)
        step, names = self.state.step, self.weights.names()
        step.optimizer = type(optimizer).__name__
        step.lines["weight"] = calling_line()
        step.lines["setting"] = self._optimizer_lines.get(id(optimizer), step.lines["weight"])
        parameters = []
        for group in groups:
            parameters += group["params"]
            numbers = group_numbers(group)
            step.settings |= {name: numbers for tensor in group["params"] for name in names.get(id(tensor), ())}
        step.gradients = self._gradients(parameters, gradients)
        first: list[float | None] = []

        def observed_closure() -> Tensor:
            assert closure
            loss = closure()
            if not first:
                first.append(step.loss)
                step.gradients = self._gradients(parameters)
            return loss

        self._is_inside_step = True
        try:
            result = update(observed_closure if closure else None)
        finally:
            self._is_inside_step = False
        step.loss = first[0] if first else step.loss
        self._close_step()
        return result

    def _gradients(self, parameters: Sequence[Tensor], given: Sequence[Tensor] | None = None) -> Sketches:
        names, sketches = self.weights.names(), Sketches()
        gradients = given or [getattr(parameter, "grad", None) for parameter in parameters]
        for parameter, gradient in zip(parameters, gradients, strict=False):
            if gradient is not None:
                sketches |= dict.fromkeys(names.get(id(parameter), ()), sketch(to_numpy(gradient)))
        return sketches

    def _close_step(self, *, is_last: bool = False) -> None:
        state, order = self.state, self.state.order
        if self._is_finished:  # the script has swallowed Finished
            self.conclude("")
            sys.stdout.flush()
            os._exit(0)
        state.step.weights = self.weights.catch_up() if order.lockstep else self.weights.sketches()
        self.draws.close_step()
        if order.compiled and not state.step.counts["graphs"]:
            state.step.faults.append(StepFault("compiled", None, "the step ran no graph; convert with --jit"))
        write_record(order.folder / f"step-{state.number}", state.step)
        self._monitor.enter(f"step {state.number}")
        state.step, state.number = StepRecord(), state.number + 1
        self._is_finished = is_last or state.number > order.steps
        if self._is_finished:
            raise Finished
        self.weights.jitter(self.weights.parameters())


def group_numbers(group: dict[str, Nested]) -> GroupSettings:
    found = {}
    for key, value in group.items():
        parts = value if isinstance(value, list | tuple) else [value]
        if key != "params" and parts and all(map(_is_number, parts)):
            found[key] = tuple(map(_as_float, parts))
    return found


def _is_number(value: Nested) -> bool:
    return isinstance(value, Real) or (is_tensor(value) and value.numel() == 1)


def _as_float(number: Nested) -> float:
    return float(to_numpy(number).item() if is_tensor(number) else number)


def _saver(journal: FileJournal, loaded: LoadedWeights, position: int) -> Callable[..., Nested]:
    def save(inner: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
        target = argument(args, kwargs, position, "f", kwargs.get("ckpt_file_name"))
        journal.before_saving(target)
        loaded.has_saved = True
        return inner(*args, **kwargs)

    return save
