"""Reading a pickle as data. Every name in it becomes an inert record, so nothing is imported or called."""

from __future__ import annotations

import pickle
import pickletools
import warnings
from typing import Any, BinaryIO, Callable, ClassVar

from .byte_sources import DamagedFile

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_INVALID_PICKLE = (pickle.UnpicklingError, ValueError, TypeError, AttributeError, LookupError, EOFError, OverflowError)


class PickledCall:
    """What the pickle would have done with a class or function. Each name in the pickle gets a subclass."""

    module: ClassVar[str]
    qualname: ClassVar[str]
    name: ClassVar[str]
    arguments: tuple[Any, ...]
    state: Any
    items: list[tuple[Any, Any]]
    elements: list[Any]
    is_called = False

    def __new__(cls, *arguments: Any, **_keywords: Any) -> PickledCall:
        call = super().__new__(cls)
        call.arguments = arguments
        call.state = None
        call.items = []
        call.elements = []
        return call

    def __init__(self, *_arguments: Any) -> None:
        self.is_called = True  # an ordinary instance is unpickled by `__new__` alone

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items.append((key, value))

    def __call__(self, *arguments: Any) -> PickledCall:
        return type(self)(*arguments)

    def append(self, element: Any) -> None:
        self.elements.append(element)


def pickled_name(node: Any) -> str | None:
    """The dotted name, if `node` is a bare reference to a class or function."""
    if isinstance(node, type) and issubclass(node, PickledCall):
        return node.name
    return None


def _record_class(module: str, qualname: str) -> type[PickledCall]:
    return type("PickledCall", (PickledCall,), {"module": module, "qualname": qualname, "name": f"{module}.{qualname}"})


def _record_getattr(owner: Any, attribute: Any) -> Any:
    """Before protocol 4, this is how a pickle names a class inside a class."""
    if pickled_name(owner):
        return _record_class(owner.module, f"{owner.qualname}.{attribute}")
    return _record_class("builtins", "getattr")(owner, attribute)


class _Recorder(pickle.Unpickler):
    def __init__(self, file: BinaryIO, load_reference: Callable[[Any], Any]) -> None:
        super().__init__(file, encoding="latin1")  # Python 2 wrote arrays as str
        self._load_reference = load_reference

    def find_class(self, module: str, name: str) -> Any:
        module = _PYTHON_2_MODULES.get(module, module)
        if (module, name) == ("builtins", "getattr"):
            return lambda owner, attribute: _record_getattr(owner, attribute)  # fresh, as a pickle can set attributes
        return _record_class(module, name)

    def persistent_load(self, reference: Any) -> Any:
        return self._load_reference(reference)


def _check_opcodes(file: BinaryIO) -> None:
    """The unpickler allocates whatever a size field or a memo index asks for, so those are checked first."""
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count + 1:
            raise ValueError("a memo index is out of range")
        if opcode.name.startswith("EXT"):
            raise ValueError("it uses the extension registry")


def read_inert_pickle(file: BinaryIO, load_reference: Callable[[Any], Any] = lambda reference: None) -> Any:
    """The next pickle of a file from `source_as_file`, whose `read` cannot be made to allocate too much."""
    start = file.tell()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # bad escapes in a damaged text opcode
            _check_opcodes(file)
            end = file.tell()
            file.seek(start)
            records = _Recorder(file, load_reference).load()
    except _INVALID_PICKLE as error:
        raise DamagedFile(f"its pickle is truncated or invalid ({str(error)[:120]})") from error
    file.seek(end)
    return records
