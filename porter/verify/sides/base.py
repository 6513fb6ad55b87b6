"""What the verifier needs of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Literal
from unittest.mock import patch

from porter.runtime import Framework, to_tensor

Role = Literal["parameter", "buffer", "unsaved"]


class Side(ABC):
    framework: Framework
    base: Any  # the class of all layers
    method: str  # the name of a layer's computation
    registries: tuple[str, ...]  # the framework's own attributes that a run may change

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def children(self, layer: Any) -> dict[str, Any]: ...

    @abstractmethod
    def own_tensors(self, layer: Any) -> Iterator[tuple[str, Any, Role]]: ...

    @abstractmethod
    def is_trainable(self, tensor: Any) -> bool: ...

    @abstractmethod
    def assign(self, tensor: Any, array: Any) -> None: ...

    @abstractmethod
    def set_training(self, training: bool) -> None: ...

    @abstractmethod
    def running(self, with_gradients: bool, seed: int) -> AbstractContextManager[None]:
        """The settings of one run, which are undone afterwards."""

    @abstractmethod
    def is_tracking(self) -> bool:
        """Whether gradients are on; the model may switch them off for a part of itself."""

    @abstractmethod
    def is_differentiable(self, tensor: Any) -> bool: ...

    @abstractmethod
    def anchor(self) -> Any:
        """A scalar for sources to depend on; asking for its gradient runs their backward passes."""

    @abstractmethod
    def source(self, anchor: Any, make: Callable[[], Any], receive: Callable[[Any], None]) -> Any:
        """The tensor `make()`, whose gradient goes to `receive`. The graph holds neither."""

    @abstractmethod
    def tap(self, total: Any, tensor: Any, make: Callable[[], Any]) -> Any:
        """A new total, whose backward pass sends the gradient `make()` into `tensor`."""

    @abstractmethod
    def gradients(self, total: Any, tensors: Sequence[Any]) -> Sequence[Any]:
        """None for a tensor that `total` does not depend on."""

    @abstractmethod
    def version(self, tensor: Any) -> object:
        """Something that changes when the tensor is changed in place."""

    @abstractmethod
    def overwrite(self, tensor: Any, value: Any) -> None:
        """An in-place write that gradients follow."""

    def tensor(self, array: Any, dtype: str) -> Any:
        return to_tensor(array, self.framework, dtype)

    def random_state(self) -> object:
        return None

    def watching_functions(self, seen: Callable[[str], None]) -> AbstractContextManager[Any]:
        return nullcontext()


@contextmanager
def intercepting(layers: Iterable[Any], handler: Callable[..., Any]) -> Iterator[None]:
    """Send every call of these layers' classes to `handler(call, layer, args, kwargs)`.

    Hooks would not do: they cannot catch an error, and they run inside a Cell's `bprop` and a class's own `__call__`.
    """

    def wrap(call: Any) -> Any:
        def wrapper(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            is_outermost = type(layer).__call__ is wrapper
            return handler(call, layer, args, kwargs) if is_outermost else call(layer, *args, **kwargs)

        return wrapper

    classes = {next(c for c in cls.__mro__ if "__call__" in vars(c)) for cls in set(map(type, layers))}
    with ExitStack() as stack:
        for cls in classes:
            stack.enter_context(patch.object(cls, "__call__", wrap(vars(cls)["__call__"])))
        yield
