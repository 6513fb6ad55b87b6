"""The flags of MindSpore Lite's `benchmark`, as aliases of porter's."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from porter.errors import PorterError
from porter.graph.common import unknown
from porter.measure.cores import cores_for_bind_mode, parse_cores


def parse_shapes(text: str) -> list[tuple[int, ...]]:
    """`1,32,32,1:1,8`."""
    try:
        shapes = [tuple(int(size) for size in shape.split(",")) for shape in text.split(":")]
    except ValueError:
        shapes = [(0,)]
    if min(min(shape) for shape in shapes) < 1:
        raise PorterError(f"{text!r} is not a list of shapes.", "Write 1,32,32,1 or, for two inputs, 1,32,32,1:1,8.")
    return shapes


def parse_named_shapes(text: str) -> dict[str, tuple[int, ...]]:
    """`image:1,32,32,1;mask:1,8`. A name may have colons of its own, as TensorFlow's `image:0` does."""
    shapes = {}
    for part in filter(None, text.split(";")):
        name, _, sizes = part.rpartition(":")
        if not name or name in shapes:
            raise PorterError(
                f"{text!r} does not name each input once.", 'Write "image:1,32,32,1;mask:1,8", in quotes.'
            )
        (shapes[name],) = parse_shapes(sizes)
    return shapes


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "1")


def _bind_mode(text: str) -> int:
    if text not in ("0", "1", "2"):
        raise ValueError(text)
    return int(text)


class _Alias(NamedTuple):
    option: str
    parse: Callable[[str], Any]


_ALIASES = {
    "modelFile": _Alias("model", str),
    "inDataFile": _Alias("input_files", lambda text: re.split(r"[\s,]+", text.strip())),
    "inputShape": _Alias("named_shapes", parse_named_shapes),
    "inputShapes": _Alias("input_shapes", parse_shapes),
    "benchmarkDataFile": _Alias("golden", str),
    "accuracyThreshold": _Alias("threshold", float),
    "cosineDistanceThreshold": _Alias("min_cosine", float),
    "loopCount": _Alias("loops", int),
    "warmUpLoopCount": _Alias("warmup", int),
    "numThreads": _Alias("threads", int),
    "cpuBindMode": _Alias("bind_mode", _bind_mode),
    "cpuCoreList": _Alias("cores", parse_cores),
    "enableFp16": _Alias("half", _boolean),
    "timeProfiling": _Alias("profile", _boolean),
    "perfProfiling": _Alias("perf", _boolean),
    "perfEvent": _Alias("event", str.lower),
}
_RUNTIME_FLAGS = ("configFile", "groupInfoFile", "delegateMode", "provider", "enableGLTexture")
_ENCRYPTION_FLAGS = ("decryptKey", "decryptMode", "cryptoLibPath")
_PARALLEL_FLAGS = (
    *("enableParallel", "interOpParallelNum", "enableParallelPredict", "parallelNum", "parallelTaskNum", "workersNum"),
    *("coreList", "enableSharedThreadPool", "threadNumLimitPerWorker", "threadNumRemainingPerWorker"),
)
_WITHOUT_EFFECT = {
    "modelType": "the file's suffix gives its type",
    "benchmarkDataType": "golden values are read as numbers of any type",
    **dict.fromkeys(_RUNTIME_FLAGS, "it configures Lite's own runtime"),
    **dict.fromkeys(_ENCRYPTION_FLAGS, "porter reads no encrypted models"),
    **dict.fromkeys(_PARALLEL_FLAGS, "porter runs one prediction at a time"),
}
_SWITCHES = {name for name, alias in _ALIASES.items() if alias.parse is _boolean}
_SWITCHES |= {name for name in _WITHOUT_EFFECT if name.startswith("enable")}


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
            text = _take_value(name, rest)
        if name in _WITHOUT_EFFECT:
            found.notes.append(f"--{name} does not apply: {_WITHOUT_EFFECT[name]}.")
        else:
            _set(found, name, text)
    _combine(found, threads)
    return found


def _take_value(name: str, rest: list[str]) -> str:
    """For a flag without `=`. A switch needs no value."""
    following = rest[0].lower() if rest else ""
    if name in _SWITCHES and following not in ("true", "false"):
        return "true"
    return rest.pop(0) if rest else ""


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
    if "named_shapes" in options:  # as in Lite, the newer flag wins
        options["input_shapes"] = options.pop("named_shapes")
    mode = options.pop("bind_mode", 0)
    if mode and "cores" not in options:
        options["cores"] = cores_for_bind_mode(mode, options.get("threads", threads))
    if options.get("min_cosine", 0) < -1:  # Lite's way to switch it off
        del options["min_cosine"]


def dump_from_environment() -> str | None:
    """Take Lite's variable away from MindSpore, which reads the same one and stops at Lite's form of the file."""
    return os.environ.pop("MINDSPORE_DUMP_CONFIG", None) or None
