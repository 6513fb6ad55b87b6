"""What porter needs of a framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NamedTuple

from porter.runtime.tensors import Array, Framework, Layer, Tensor, to_tensor

Role = Literal["parameter", "buffer", "unsaved"]  # no checkpoint holds an unsaved tensor


class OwnTensor(NamedTuple):
    name: str
    tensor: Tensor
    role: Role


class Adapter(ABC):
    framework: Framework
    layer_class: Layer  # the base of all layers
    method: str  # the name of a layer's computation
    registries: tuple[str, ...]  # a layer's attributes that belong to the framework, and that a run may change

    # Layers and their tensors

    @abstractmethod
    def children(self, layer: Layer) -> dict[str, Layer]: ...

    @abstractmethod
    def own_tensors(self, layer: Layer) -> Iterator[OwnTensor]:
        """Those of the layer itself, without its children's."""

    @abstractmethod
    def saved_tensors(self, model: Layer) -> dict[str, Tensor]:
        """The live tensors of its state dict."""

    @abstractmethod
    def is_trainable(self, tensor: Tensor) -> bool: ...

    @abstractmethod
    def is_unbuilt(self, tensor: Tensor) -> bool:
        """Whether it belongs to a lazy layer that has not run, and so has no shape yet."""

    @abstractmethod
    def set_training(self, layer: Layer, training: bool) -> None: ...

    @abstractmethod
    def prepare(self, model: Layer) -> None:
        """Before the adapter runs this model, or makes tensors for it."""

    # Values

    def tensor(self, array: Array, dtype: str | None = None) -> Tensor:
        return to_tensor(array, self.framework, dtype)

    @abstractmethod
    def assign(self, tensor: Tensor, array: Array) -> None:
        """Give a layer's tensor other values, in the array's shape."""

    @abstractmethod
    def write(self, tensor: Tensor, array: Array) -> None:
        """Write into the tensor's memory, so that its views change too. Gradients do not notice."""

    @abstractmethod
    def write_tracked(self, tensor: Tensor, value: Tensor) -> None:
        """An in-place write that gradients follow."""

    @abstractmethod
    def version(self, tensor: Tensor) -> object:
        """Something that changes when the tensor is changed in place."""

    # Running

    @abstractmethod
    def running(self, model: Layer, with_gradients: bool, seed: int) -> AbstractContextManager[None]:
        """The settings of one run in which each layer is seen, which are undone afterwards."""

    def seeded(self, seed: int) -> AbstractContextManager[None]:
        """The framework's random stream starts from `seed`, and is put back. Only an original's needs to."""
        return nullcontext()

    def in_float64(self, model: Layer) -> AbstractContextManager[None]:
        """The model runs in float64 for a while. Only an original must, to measure its rounding."""
        raise NotImplementedError

    def random_state(self) -> bytes:
        """Changes when the framework draws. Only an original's draws are watched."""
        return b""

    def watching_functions(self, seen: Callable[[str], None]) -> AbstractContextManager[object]:
        """`seen` gets the name of each function that an original calls."""
        return nullcontext()

    def raise_errors_at_once(self) -> None:  # noqa: B027
        """From now on, an error surfaces at the call that causes it. MindSpore heeds this only before its first op."""

    def keep_full_precision(self) -> None:  # noqa: B027
        """From now on, the device rounds no float32 operand to save time."""

    @abstractmethod
    def wait(self) -> None:
        """Until the device has finished."""

    def end_recording(self) -> None:  # noqa: B027
        """Drop what a backward pass, or one that failed, has left behind for the next program."""

    # Gradients

    @abstractmethod
    def is_grad_enabled(self) -> bool:
        """False inside `no_grad`."""

    @abstractmethod
    def is_tracking(self) -> bool:
        """Whether operations are being recorded for a backward pass."""

    @abstractmethod
    def is_differentiable(self, tensor: Tensor) -> bool: ...

    @abstractmethod
    def differentiate(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], parameters: Sequence[Tensor]
    ) -> list[Tensor]:
        """The gradients of `function(*inputs)` for the inputs and then the parameters, by the public interface."""

    @abstractmethod
    def anchor(self) -> Tensor:
        """A scalar for sources to depend on; asking for its gradient runs their backward passes."""

    @abstractmethod
    def source(self, anchor: Tensor, make: Callable[[], Tensor], receive: Callable[[Tensor], None]) -> Tensor:
        """The tensor `make()`, whose gradient goes to `receive`. The graph holds neither."""

    @abstractmethod
    def tap(self, total: Tensor, tensor: Tensor, make: Callable[[], Tensor]) -> Tensor:
        """A new total, whose backward pass sends the gradient `make()` into `tensor`."""

    @abstractmethod
    def gradients(self, total: Tensor, tensors: Sequence[Tensor]) -> Sequence[Tensor | None]:
        """In the midst of a forward pass. None for a tensor that `total` does not depend on."""
