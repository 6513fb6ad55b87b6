"""Reading a pickle as data. Every name in it becomes an inert record, so nothing is imported or called."""

import io
import pickle
import pickletools
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

from porter.checkpoint.storage import Damaged


class Call:
    """What the pickle would have done with a class or function: its arguments, state and items."""

    name: ClassVar[str]
    arguments: tuple[Any, ...]
    state: Any
    items: list[tuple[Any, Any]]
    elements: list[Any]

    def __new__(cls, *arguments: Any, **_keywords: Any) -> "Call":
        call = super().__new__(cls)
        call.arguments, call.state, call.items, call.elements = arguments, None, [], []
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def __call__(self, *arguments: Any) -> "Call":
        return type(self)(*arguments)

    def append(self, element: Any) -> None:
        self.elements.append(element)


def name_of(node: Any) -> str | None:
    """The dotted name, if `node` is a bare reference to a class or function."""
    return node.name if isinstance(node, type) and issubclass(node, Call) else None


class _Recorder(pickle.Unpickler):
    def __init__(self, content: bytes, load_reference: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(content), encoding="latin1")  # Python 2 wrote arrays as str
        self._load_reference = load_reference

    def find_class(self, module: str, name: str) -> Any:
        return type("Call", (Call,), {"name": f"{module.replace('__builtin__', 'builtins')}.{name}"})

    def persistent_load(self, reference: Any) -> Any:
        return self._load_reference(reference)


def read_pickle(stream: Any, load_reference: Callable[[Any], Any] = lambda reference: None) -> Any:
    """Read the next pickle of an in-memory or mapped stream, whose `read` cannot be made to over-allocate."""
    start = stream.tell()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # bad escapes in a damaged text opcode
            # The unpickler allocates whatever a size field or memo index asks for, so check those first.
            for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
                if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count + 1:
                    raise ValueError("a memo index is out of range")
                if opcode.name.startswith("EXT"):
                    raise ValueError("it uses the extension registry")
            end = stream.tell()
            stream.seek(start)
            return _Recorder(stream.read(end - start), load_reference).load()
    except (
        pickle.UnpicklingError,
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        EOFError,
        OverflowError,
    ) as error:
        raise Damaged(f"its pickle is truncated or invalid ({str(error)[:120]})") from error
