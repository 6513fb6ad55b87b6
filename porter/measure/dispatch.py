"""Seeing every op that a framework runs, however the code spells it: layer, function, method or `@`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from porter.errors import PorterError
from porter.measure.counting import rules_of

# Called with the op's name, its positional arguments, its options and its result.
Observer = Callable[[str, Sequence[Any], dict[str, Any], Any], None]


def observing_ops(framework: str, observer: Observer) -> AbstractContextManager[None]:
    return _torch_ops(observer) if framework == "torch" else _mindspore_ops(observer)


@contextmanager
def _torch_ops(observer: Observer) -> Iterator[None]:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    rules = rules_of("torch")

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        depth = 0
        found_work = False

        def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = function.overloadpacket.__name__, kwargs or {}
            if name not in rules and (result := self._decomposed(function, name, args, kwargs)) is not NotImplemented:
                return result
            result = function(*args, **kwargs)
            if name in rules and rules[name] not in ("view", "add"):
                self.found_work = True
            elif self.depth and rules.get(name) != "view":
                return result
            observer(name, *_torch_operands(function, rules.get(name), args, kwargs), result)
            return result

        def _decomposed(self, function: Any, name: str, args: Any, kwargs: Any) -> Any:
            """Look inside an op such as einsum. One with nothing to count inside is reported under its own name."""
            earlier, self.found_work = self.found_work, False
            self.depth += 1
            try:
                with self:
                    result = function.decompose(*args, **kwargs)
            finally:
                self.depth -= 1
            if result is not NotImplemented and not self.found_work and not self.depth:
                observer(name, args, {}, result)
            self.found_work |= earlier
            return result

    # Below autograd, `linear` and attention arrive whole and not yet taken apart.
    with torch._C._AutoDispatchBelowAutograd(), Mode():
        yield


def _torch_operands(function: Any, rule: str | None, args: Any, kwargs: Any) -> tuple[Sequence[Any], dict[str, Any]]:
    named = {argument.name: value for argument, value in zip(function._schema.arguments, args, strict=False)} | kwargs
    if rule == "recurrent":
        weights = named.get("params") or [named.get(name) for name in ("w_ih", "w_hh", "b_ih", "b_hh")]
        return [args[0], *weights], {}
    if rule == "pooling":
        kernel, axes = named["kernel_size"], int(function.overloadpacket.__name__.partition("pool")[2][0])
        return args, {"kernel": list(kernel) * axes if len(kernel) == 1 else kernel}
    return args, {"transposed": named.get("transposed")}


@contextmanager
def _mindspore_ops(observer: Observer) -> Iterator[None]:
    import mindspore

    if not hasattr(mindspore, "MsDispatchMode"):
        raise PorterError(
            f"MindSpore {mindspore.__version__} cannot show which ops a Cell runs.",
            "Count with a MindSpore that has MsDispatchMode, such as 2.10.",
        )
    rules = rules_of("mindspore")

    class Mode(mindspore.MsDispatchMode):  # type: ignore[misc]
        def __ms_dispatch__(self, function: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = function(*args, **(kwargs or {}))
            attributes = {}
            if args and isinstance(args[0], mindspore.ops.Primitive):  # the older calling convention
                attributes, args = args[0].attrs, args[2]
            observer(function.name, args, _mindspore_options(function.name, rules, args, attributes), result)
            return result

    with Mode():
        yield


def _mindspore_options(name: str, rules: dict[str, str], args: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    rule = rules.get(name)
    if rule == "matmul":
        return {"transpose_a": args[2] if len(args) > 2 else attributes.get("transpose_a")}
    if rule == "either_convolution":
        return {"transposed": args[6]}
    if rule == "pooling":
        kernel = attributes.get("kernel_size") or attributes.get("ksize") or args[1]
        sizes = [kernel] if isinstance(kernel, int) else list(kernel)
        return {"kernel": sizes * (args[0].ndim - 2) if len(sizes) == 1 else sizes}
    return attributes
