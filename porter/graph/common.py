"""Messages and small jobs that both graph formats share."""

from collections.abc import Container, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from porter.errors import PorterError


def require_extra(*packages: str) -> None:
    missing = [package for package in packages if find_spec(package) is None]
    if missing:
        raise PorterError(
            f"This needs {' and '.join(missing)}, from porter's `graphs` extra.",
            "Install it with: pip install 'porter-mindspore[graphs]'",
        )


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PorterError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error


def unknown(what: str, name: str, known: Iterable[str]) -> PorterError:
    names = list(dict.fromkeys(filter(None, known)))
    containing = [other for other in names if name.lower() in other.lower()]
    similar = get_close_matches(name, names, n=5, cutoff=0.4) or get_close_matches(name, names, n=3, cutoff=0)
    nearest = list(dict.fromkeys([*containing[:3], *similar]))[:5]
    return PorterError(f"There is no {what} {name!r}.", f"Nearest: {', '.join(nearest)}." if nearest else "")


def taken(name: str) -> PorterError:
    return PorterError(f"The name {name!r} is already used in this graph.", "Choose another with --name.")


def broken(reason: str) -> PorterError:
    return PorterError(
        f"The edit breaks the graph: {one_line(reason)}",
        "Nothing was written. `porter graph show` lists each node's inputs, attributes and shapes.",
    )


def one_line(text: object) -> str:
    words = " ".join(str(text).split())
    return words if len(words) <= 500 else words[:500] + "…"


def fresh_name(wanted: str, used: Container[str]) -> str:
    return next(name for number in count() if (name := f"{wanted}_{number}" if number else wanted) not in used)
