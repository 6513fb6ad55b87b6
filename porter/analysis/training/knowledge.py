"""The names that the analysis of training steps knows. `mappings/settings/training.toml` says what each list means."""

from dataclasses import dataclass
from functools import cache

from porter.mapping import settings


@dataclass(frozen=True)
class Knowledge:
    needs_tape: list[str]
    sees_tape: list[str]
    observers: list[str]
    without_gradients: list[str]
    data_packages: list[str]
    detaching: list[str]
    copying: list[str]
    computed_attributes: list[str]
    returning_self: list[str]
    module_methods: list[str]
    container_methods: list[str]
    adding_methods: list[str]
    passing: list[str]
    libraries_that_train: list[str]
    optimizer_names: str
    companion_names: str
    clipping: dict[str, str]


@cache
def knowledge() -> Knowledge:
    return Knowledge(**settings("training"))


def is_tensor_member(name: str) -> bool:
    return name in settings("tensor")["members"]
