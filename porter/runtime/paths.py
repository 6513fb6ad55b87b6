"""Dotted paths of layers and weights, such as `blocks.0.norm.weight`."""

from collections.abc import Iterator

ROOT = ""  # the path of the model itself


def join(*parts: str) -> str:
    return ".".join(part for part in parts if part)


def parent_of(path: str) -> str:
    return path.rpartition(".")[0]


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def names_in(path: str) -> list[str]:
    return path.split(".") if path else []


def ancestors(path: str) -> Iterator[str]:
    """From the parent up to the model."""
    while path:
        path = parent_of(path)
        yield path


def is_inside(path: str, holder: str) -> bool:
    return holder in ancestors(path)


def relative_to(path: str, holder: str) -> str:
    return path.removeprefix(f"{holder}.") if holder else path


def shown(path: str) -> str:
    return path or "(model)"
