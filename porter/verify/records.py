"""What is recorded of the original. These are stored as JSON, so a change needs a new `FORMAT_VERSION`."""

from typing import Any, Literal, TypedDict

ROOT = ""  # the path of the model itself
ROOT_CALL = "#0"
Mode = Literal["eval", "train"]
MODES: tuple[Mode, ...] = ("eval", "train")
# plain: the model as it is. The others isolate each layer, on its real input or on generated values.
Probe = Literal["plain", "real", "unit", "small"]


class Layer(TypedDict):
    type: str
    stock: str  # the torch.nn class that it is or extends
    canonical: str  # the first path of a shared layer
    children: list[str]
    training: bool
    built_at: str
    code_at: str  # where its forward is, if the user wrote that
    attributes: dict[str, float]


class Weight(TypedDict):
    layer: str
    shape: list[int]
    dtype: str
    role: Literal["parameter", "buffer", "unsaved"]
    trainable: bool
    identity: str  # the first key of a tied tensor
    mean: float | None  # as built
    spread: float | None
    drawn: bool  # unsaved, and different each time that the model is built
    stored: str


class Outline(TypedDict):
    layers: dict[str, Layer]
    weights: dict[str, Weight]


class Slot(TypedDict):
    """One tensor that enters or leaves a layer."""

    name: str
    dtype: str
    stored: str
    feed: Literal["same", "signed", "positive"]  # what a probe with generated values puts in its place
    differentiable: bool
    random: bool


class Call(TypedDict):
    """One call of a layer, under the key `path#number`."""

    layer: str
    parent: str | None
    children: list[str]
    entered: int
    left: int
    inputs: list[Slot]
    outputs: list[Slot]
    input_form: Any
    output_form: Any
    options: dict[str, Any]  # plain arguments, as name: [value, whether it was passed]
    called_at: str
    functions: list[str]
    random: bool
    in_place: bool
    tied: bool  # it was given equal values, where a maximum or a kink has no one gradient
    tracked: bool  # gradients were on
    gradients: dict[str, str | None] | None
    raised: bool
    failure: str  # what it raised, or that generated values left its domain
    gradient_failure: str


class Trace(TypedDict):
    """One run of the model."""

    mode: Mode
    probe: Probe
    with_gradients: bool
    calls: dict[str, Call]
    noise: dict[str, float]
    changed: dict[str, str]  # weights that the run updated
    moments: dict[str, list[list[float]]]  # of random tensors, over repeated runs


class Plan(TypedDict):
    """The runs that isolate one choice of layers. Any other layer counts as its parent's own code."""

    mode: Mode
    layers: list[str]
    traces: list[Trace]


class Manifest(TypedDict):
    model: str
    torch_version: str
    seed: int
    weights_from: str
    outline: Outline
    input_form: Any
    inputs: list[Slot]
    plain: dict[Mode, Trace]
    plans: list[Plan]
    skipped: list[str]


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def parent_of(path: str) -> str:
    return path.rpartition(".")[0]


def last_name(path: str) -> str:
    return path.rpartition(".")[2]


def layer_of(call: str) -> str:
    return call.rpartition("#")[0]


def shown(path: str) -> str:
    return path or "(model)"
