"""The few questions about a model that the frameworks answer differently."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol


class Framework(Protocol):
    name: Literal["torch", "mindspore"]

    def layers(self, model: Any) -> list[Any]:
        """The model and everything in it."""

    def tensors(self, model: Any) -> dict[str, Any]:
        """Its live parameters and buffers by key."""

    def pair(self, model: Any, shapes: Mapping[str, Sequence[int]]) -> tuple[dict[str, str], list[str]]:
        """The model's key for each of the original's, and the original's keys that should have had one."""

    def write(self, tensor: Any, array: Any) -> None: ...

    def is_grad_enabled(self) -> bool: ...

    def random_state(self) -> bytes:
        """Changes when the framework draws."""
