"""The flags of MindSpore Lite's `benchmark`, as aliases of porter's."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from porter.errors import PorterError
from porter.graph.common import unknown
from porter.measure.cores import cores_for_bind_mode


def parse_shapes(text: str) -> list[tuple[int, ...]]:
    """`1,32,32,1:1,8`."""
    try:
        shapes = [tuple(int(size) for size in shape.split(",")) for shape in text.split(":")]
    except ValueError:
        shapes = [(0,)]
    if min(min(shape) for shape in shapes) < 1:
        raise PorterError(f"{text!r} is not a list of shapes.", "Write 1,32,32,1 or, for two inputs, 1,32,32,1:1,8.")
    return shapes


def _boolean(text: str) -> bool:
    return ("false", "0", "true", "1").index(text.lower()) > 1


_ALIASES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "modelFile": ("model", str),
    "inDataFile": ("input_files", lambda text: text.split(",")),
    "inputShapes": ("input_shapes", parse_shapes),
    "benchmarkDataFile": ("golden", str),
    "accuracyThreshold": ("threshold", float),
    "cosineDistanceThreshold": ("min_cosine", float),
    "loopCount": ("loops", int),
    "warmUpLoopCount": ("warmup", int),
    "numThreads": ("threads", int),
    "cpuBindMode": ("bind_mode", lambda text: ("0", "1", "2").index(text)),
    "enableFp16": ("half", _boolean),
    "timeProfiling": ("profile", _boolean),
    "perfProfiling": ("perf", _boolean),
    "perfEvent": ("event", str.lower),
}
_SWITCHES = {name for name, (_, convert) in _ALIASES.items() if convert is _boolean}
_WITHOUT_EFFECT = {
    "modelType": "the file's suffix gives its type",
    "benchmarkDataType": "golden values are read as numbers of any type",
    **dict.fromkeys(("configFile", "delegateMode", "provider", "enableGLTexture"), "it configures Lite's own runtime"),
    **dict.fromkeys(("decryptKey", "decryptMode", "cryptoLibPath"), "porter reads no encrypted models"),
    **dict.fromkeys(
        (
            *("enableParallel", "interOpParallelNum", "enableParallelPredict", "parallelNum", "parallelTaskNum"),
            *("workersNum", "coreList", "threadNumLimitPerWorker", "threadNumRemainingPerWorker"),
        ),
        "porter runs one prediction at a time",
    ),
}


@dataclass
class LiteArguments:
    models: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_arguments(arguments: Sequence[str], threads: int, own_flags: Sequence[str]) -> LiteArguments:
    """Sort what the command line's own options left over into models and Lite's flags."""
    found, rest = LiteArguments(), list(arguments)
    while rest:
        argument = rest.pop(0)
        if not argument.startswith("-"):
            found.models.append(argument)
            continue
        name, equals, text = argument.lstrip("-").partition("=")
        if name not in _ALIASES and name not in _WITHOUT_EFFECT:
            raise unknown("option", f"--{name}", [*own_flags, *(f"--{flag}" for flag in _ALIASES)])
        if not equals:
            is_bare = name in _SWITCHES and (not rest or rest[0].lower() not in ("true", "false"))
            text = "true" if is_bare else rest.pop(0) if rest else ""
        if name in _WITHOUT_EFFECT:
            found.notes.append(f"--{name} does not apply: {_WITHOUT_EFFECT[name]}.")
        else:
            _set(found, name, text)
    _combine(found, threads)
    return found


def _set(found: LiteArguments, name: str, text: str) -> None:
    option, convert = _ALIASES[name]
    try:
        if not text:
            raise ValueError
        value = convert(text)
    except ValueError as error:
        remedy = "Give true or false." if name in _SWITCHES else "`porter bench --help` lists the options."
        raise PorterError(f"--{name} cannot be {text!r}.", remedy) from error
    if option == "model":
        found.models.append(value)
    else:
        found.options[option] = value


def _combine(found: LiteArguments, threads: int) -> None:
    options = found.options
    event = options.pop("event", None)
    if options.pop("perf", False):
        options["counters"] = event or "cycle"
    elif event:
        found.notes.append("--perfEvent does not apply without --perfProfiling=true.")
    if mode := options.pop("bind_mode", 0):
        options["cores"] = cores_for_bind_mode(mode, options.get("threads", threads))
    if options.get("min_cosine", 0) < -1:  # Lite's way to switch it off
        del options["min_cosine"]


def dump_from_environment() -> str | None:
    """Take Lite's variable away from MindSpore, which reads the same one and stops at Lite's form of the file."""
    return os.environ.pop("MINDSPORE_DUMP_CONFIG", None) or None
