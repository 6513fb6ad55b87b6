"""What is recorded of the original. A recording holds these as JSON: a new field needs a default, or a new version."""

from dataclasses import dataclass, field
from typing import Any, Literal

from porter.runtime.arguments import PlainOption, ValueForm
from porter.runtime.distributions import Moments
from porter.runtime.outline import LayerRecord, ModelOutline, WeightRecord
from porter.runtime.tensors import Shape

Mode = Literal["eval", "train"]
MODES: tuple[Mode, ...] = ("eval", "train")
# plain: the model as it is. The others isolate each layer, on its real input or on generated values.
Probe = Literal["plain", "real", "unit", "small"]
PROBE_NAMES = {"plain": "whole model", "real": "real input", "unit": "unit-scale input", "small": "small input"}
Direction = Literal["in", "out"]

ROOT_CALL = "#0"
OVERFLOW = 1e30  # the noise of a tensor that is finite only in float64; JSON has no infinity


def call_key(path: str, number: int = 0) -> str:
    return f"{path}#{number}"


def layer_of(key: str) -> str:
    return key.rpartition("#")[0]


def tensor_label(key: str, direction: Direction, index: int) -> str:
    """Names one tensor that enters or leaves a call. Generated values depend on it, so it must stay as it is."""
    return f"{key} {direction} {index}"


def split_label(label: str) -> tuple[str, str, int]:
    key, direction, index = label.rsplit(" ", 2)
    return key, direction, int(index)


def stored_shape(stored: str) -> Shape:
    """An array's name in the archive is `digest dtype shape`."""
    return tuple(int(size) for size in stored.split(" ")[2].split(",") if size)


@dataclass
class TensorRecord:
    """One tensor that enters or leaves a layer."""

    name: str
    dtype: str
    stored: str
    feed: Literal["same", "signed", "positive"] = "same"  # what a probe with generated values puts in its place
    differentiable: bool = False
    random: bool = False

    @property
    def shape(self) -> Shape:
        return stored_shape(self.stored)


@dataclass
class CallRecord:
    """One call of a layer, under the key `path#number`."""

    layer: str
    parent: str | None
    children: list[str]
    entered: int  # this and `left` count all the entries and returns of the run
    input_form: ValueForm | None
    options: dict[str, PlainOption]
    called_at: str
    tracked: bool  # gradients were on
    left: int = 0
    inputs: list[TensorRecord] = field(default_factory=list)
    outputs: list[TensorRecord] = field(default_factory=list)
    output_form: ValueForm | None = None
    functions: list[str] = field(default_factory=list)  # of the framework, that its own code called
    random: bool = False
    in_place: bool = False
    tied: bool = False  # it was given equal values, where a maximum or a kink has no one gradient
    gradients: dict[str, str] | None = None  # stored arrays by label; None if none were taken
    raised: bool = False
    failure: str = ""  # what it raised, or that generated values left its domain
    gradient_failure: str = ""


@dataclass
class Trace:
    """One run of the model."""

    mode: Mode
    probe: Probe
    with_gradients: bool = False
    calls: dict[str, CallRecord] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)  # each tensor's scaled error against a run in float64
    changed: dict[str, str] = field(default_factory=dict)  # weights that the run updated
    moments: dict[str, list[Moments]] = field(default_factory=dict)  # of random tensors, over repeated runs

    def called_layers(self) -> list[str]:
        """One entry for each call, in order."""
        return [call.layer for call in self.calls.values()]


@dataclass
class CutPlan:
    """The runs that isolate one choice of layers. Any other layer counts as its parent's own code."""

    mode: Mode
    layers: list[str]
    traces: list[Trace]


@dataclass
class Recording:
    model: str
    torch_version: str
    seed: int
    weights_from: str
    outline: ModelOutline
    input_form: ValueForm | None
    inputs: list[TensorRecord]
    plain: dict[Mode, Trace]
    plans: list[CutPlan]
    skipped: list[str]

    def called_layers(self) -> list[str]:
        return [path for trace in self.plain.values() for path in trace.called_layers()]


Json = dict[str, Any]


def recording_from_json(fields: Json) -> Recording:
    """Raises KeyError, TypeError or AttributeError for a document of another shape."""
    outline = ModelOutline(
        layers={path: LayerRecord(**layer) for path, layer in fields["outline"]["layers"].items()},
        weights={key: WeightRecord(**weight) for key, weight in fields["outline"]["weights"].items()},
    )
    recording = Recording(**fields)
    recording.outline = outline
    recording.inputs = [TensorRecord(**tensor) for tensor in fields["inputs"]]
    recording.plain = {mode: _trace_from_json(trace) for mode, trace in fields["plain"].items()}
    recording.plans = [
        CutPlan(plan["mode"], plan["layers"], list(map(_trace_from_json, plan["traces"]))) for plan in fields["plans"]
    ]
    return recording


def _trace_from_json(fields: Json) -> Trace:
    trace = Trace(**fields)
    trace.calls = {key: _call_from_json(call) for key, call in fields["calls"].items()}
    trace.moments = {label: [Moments(*draw) for draw in draws] for label, draws in fields["moments"].items()}
    return trace


def _call_from_json(fields: Json) -> CallRecord:
    call = CallRecord(**fields)
    call.inputs = [TensorRecord(**tensor) for tensor in fields["inputs"]]
    call.outputs = [TensorRecord(**tensor) for tensor in fields["outputs"]]
    call.options = {name: PlainOption(*option) for name, option in fields["options"].items()}
    return call
