"""The hooks in the port's process. They cover what porter writes, and MindSpore's own optimizers in a hand port."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Literal

import mindspore as ms
import mindspore.dataset.dataloader
import mindspore.experimental.optim
import numpy as np
from mindspore.ops.composite.base import _pynative_executor

from porter.checkpoint.layout import cell_slots
from porter.checkpoint.plan import match_keys
from porter.replay.draws import argument
from porter.replay.patching import wrap
from porter.replay.session import Session
from porter.runtime import to_tensor
from porter.runtime.tensors import dtype_name

_OPTIMIZERS = ms.nn.Optimizer, ms.experimental.optim.Optimizer


def _is_scaffolding(cell: Any) -> bool:
    """TrainOneStepCell and its like hold a model and are none."""
    return isinstance(cell, _OPTIMIZERS) or type(cell).__module__.startswith("mindspore.nn.wrap")


def _squeezed(shape: Sequence[int] | None) -> list[int]:
    return [size for size in shape or () if size != 1]


class MindSpore:
    name: Literal["torch", "mindspore"] = "mindspore"

    def layers(self, model: Any) -> list[Any]:
        children = (child for child in model._cells.values() if child is not None)
        return [model, *(layer for child in children for layer in self.layers(child))]

    def tensors(self, model: Any) -> dict[str, Any]:
        return {key: tensor for key, tensor in model.state_dict().items() if isinstance(tensor, ms.Tensor)}

    def pair(self, model: Any, shapes: Mapping[str, Sequence[int]]) -> tuple[dict[str, str], list[str]]:
        """By name, and what is left by shape and order, since a hand port may rename things."""
        slots = cell_slots(model)
        found = match_keys(list(shapes), slots, "torch")
        left = [key for key in shapes if key not in found.values() and not key.endswith("num_batches_tracked")]
        for index, slot in enumerate(slots):
            if index not in found and slot.cell_key and slot.fill is None:
                fitting = [key for key in left if _squeezed(shapes[key]) == _squeezed(slot.shape)]
                if fitting:
                    found[index] = left.pop(left.index(fitting[0]))
        keys = {}
        for index, key in sorted(found.items()):
            if (own := slots[index].cell_key) and _squeezed(shapes[key]) == _squeezed(slots[index].shape):
                keys[key] = own
            elif own:
                left.append(key)
        return keys, left

    def write(self, tensor: Any, array: Any) -> None:
        tensor.data.copy_(to_tensor(np.reshape(array, tensor.shape), "mindspore", dtype_name(tensor)))

    def is_grad_enabled(self) -> bool:
        return bool(_pynative_executor.enable_grad())

    def random_state(self) -> bytes:
        raise NotImplementedError("only the original's draws are watched")


FRAMEWORK = MindSpore()


def install(session: Session) -> None:
    ms.runtime.launch_blocking()  # errors surface at the faulty call
    around = session.patcher.around
    around("mindspore.nn.Cell.__init__", partial(_build_cell, session))
    around("mindspore.nn.Cell.__call__", partial(_call_cell, session))
    for name in ("value_and_grad", "grad", "ops.value_and_grad", "ops.grad"):
        around(f"mindspore.{name}", partial(_differentiated, session))
    for kind in _OPTIMIZERS:
        wrap(kind, "__init__", partial(_build_stock_optimizer, session))
    around("ms_compat.autograd_backward", partial(_backward, session))
    around("ms_compat.GradScaler.scale", session.scale_loss)
    around("ms_compat.Optimizer.__init__", session.watch_optimizer)
    around("ms_compat.random_split", session.batches.split)
    around("mindspore.dataset.dataloader.DataLoader.__iter__", session.batches.start)
    around("mindspore.dataset.dataloader.dataloader._Iterator.__next__", session.batches.fetch)
    around("mindspore.dataset.dataloader.RandomSampler.__iter__", session.batches.shuffle)
    session.patcher.on_helper_file(partial(_share_samples, session))
    for name in session.job.settings["dropout"]["cells"]:
        around(f"{name}.construct", partial(_skip_dropout, session))


def _build_cell(session: Session, inner: Callable[..., None], cell: Any, /, *args: Any, **kwargs: Any) -> None:
    if _is_scaffolding(cell):
        inner(cell, *args, **kwargs)
    else:
        session.weights.build(inner, cell, *args, **kwargs)


def _call_cell(session: Session, inner: Callable[..., Any], cell: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(cell, _OPTIMIZERS):
        gradients = args[0] if args else next(iter(kwargs.values()))
        return session.optimize(cell, _groups(cell), lambda _: inner(cell, *args, **kwargs), None, gradients)
    return inner(cell, *args, **kwargs) if _is_scaffolding(cell) else session.call_model(inner, cell, *args, **kwargs)


def _groups(optimizer: Any) -> list[dict[str, Any]]:
    if not isinstance(optimizer, ms.nn.Optimizer):
        return list(optimizer.param_groups)
    rates = optimizer.learning_rate if optimizer.is_group_lr else [optimizer.learning_rate] * len(optimizer.parameters)
    return [
        {"params": [parameter], "lr": rate(optimizer.global_step) if isinstance(rate, ms.nn.Cell) else rate}
        for parameter, rate in zip(optimizer.parameters, rates, strict=True)
    ]


def _build_stock_optimizer(
    session: Session, inner: Callable[..., None], cell: Any, /, *args: Any, **kwargs: Any
) -> None:
    inner(cell, *args, **kwargs)
    session.build_optimizer(list(cell.parameters))


def _backward(session: Session, inner: Callable[..., Any], tensors: Any, *args: Any, **kwargs: Any) -> None:
    session.before_backward(tensors)
    inner(tensors, *args, **kwargs)
    session.after_backward(sets_grad=True)


def _differentiated(session: Session, inner: Callable[..., Any], fn: Any, *args: Any, **kwargs: Any) -> Any:
    if argument(args, kwargs, 1, "weights") is None:  # of inputs only, as torch.autograd.grad is
        return inner(fn, *args, **kwargs)

    def forward(*inputs: Any, **named: Any) -> Any:
        outputs = fn(*inputs, **named)
        session.before_backward(outputs[0] if argument(args, kwargs, 2, "has_aux") else outputs)
        return outputs

    def run(*inputs: Any, **named: Any) -> Any:
        result = differentiate(*inputs, **named)
        session.after_backward(sets_grad=False)
        return result

    differentiate = inner(forward, *args, **kwargs)
    return run


def _share_samples(session: Session, module: ModuleType) -> None:
    for kind in vars(module).values():
        if isinstance(kind, type) and kind.__module__ == module.__name__ and "sample" in vars(kind):
            wrap(kind, "sample", session.draws.sample)


def _skip_dropout(session: Session, inner: Callable[..., Any], cell: Any, /, *args: Any, **kwargs: Any) -> Any:
    if cell.training:
        session.draws.note_dropout(1 - cell.keep_prob if cell.p is None else cell.p)
    return [*args, *kwargs.values()][0]
