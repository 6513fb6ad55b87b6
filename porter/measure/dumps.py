"""Dumps of layers' inputs and outputs, with MindSpore Lite's configuration and file names."""

import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.graph.common import read_bytes, unknown

_FORM = 'Write {"common_dump_settings": {"dump_mode": 0, "path": "dumps", "net_name": "net", "input_output": 0}}.'


@dataclass(frozen=True)
class DumpSettings:
    folder: Path
    sides: tuple[str, ...]
    kernels: tuple[str, ...] | None  # None for all


def read_dump_settings(path: Path) -> DumpSettings:
    try:
        settings = json.loads(read_bytes(path))["common_dump_settings"]
        sides = {0: ("input", "output"), 1: ("input",), 2: ("output",)}[settings.get("input_output", 0)]
        kernels = settings["kernels"] if {0: False, 1: True}[settings.get("dump_mode", 0)] else None
        if kernels is not None and not (isinstance(kernels, list) and kernels):
            raise ValueError("dump_mode 1 needs a list of kernels")
        folder = Path(settings["path"]).expanduser() / _file_name(settings.get("net_name") or "default")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"{error} is missing or not allowed" if isinstance(error, KeyError) else error
        raise PorterError(f"{path} is not a dump configuration: {reason}.", _FORM) from error
    return DumpSettings(folder, sides, None if kernels is None else tuple(map(str, kernels)))


def _file_name(name: str) -> str:
    return re.sub(r"[/\\\0]", ".", name)


class Dump:
    def __init__(self, settings: DumpSettings, staging: Path) -> None:
        self.folder: Path | None = None
        self._settings, self._staging = settings, staging
        self.offered: Counter[tuple[str, str]] = Counter()

    def wants(self, name: str, side: str) -> bool:
        """Ask once for each call of a layer, before `write`."""
        self.offered[name, side] += 1
        return side in self._settings.sides and name in (self._settings.kernels or (name,))

    def write(self, name: str, side: str, arrays: Sequence[Any]) -> None:
        """A layer's second call is `name@2`; None keeps the place of an input that is left out."""
        call = self.offered[name, side]
        stem = _file_name(name) + (f"@{call}" if call > 1 else "")
        for index, array in enumerate(arrays):
            if array is not None:
                shape = "".join(f"{size}_" for size in array.shape)
                dtype = str(array.dtype).capitalize().replace("Uint", "UInt")
                array.tofile(self._staging / f"{stem}_{side}_{index}_shape_{shape}{dtype}_NCHW.bin")


@contextmanager
def dumping(settings: DumpSettings) -> Iterator[Dump]:
    """The files appear together, in the first free numbered folder."""
    existing = next(folder for folder in (settings.folder, *settings.folder.absolute().parents) if folder.exists())
    try:
        with tempfile.TemporaryDirectory(dir=existing, prefix=".porter-") as temporary:
            (staging := Path(temporary, "dump")).mkdir()
            yield (dump := Dump(settings, staging))
            names = dict.fromkeys(name for name, _ in dump.offered)
            for kernel in settings.kernels or ():
                if kernel not in names:
                    raise unknown("layer to dump named", kernel, names)
            settings.folder.mkdir(parents=True, exist_ok=True)
            dump.folder = next(path for number in count() if not (path := settings.folder / str(number)).exists())
            os.rename(staging, dump.folder)
    except OSError as error:
        raise PorterError(
            f"Cannot write to {settings.folder}: {error.strerror}.", "Check the path and disk."
        ) from error
