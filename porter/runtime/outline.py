"""A model's layers and weights by path, as plain records that outlive the model. Recordings store them as JSON."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from porter.errors import PorterError
from porter.mapping import settings
from porter.runtime.adapters import OwnTensor, Role, adapter_named, adapter_of
from porter.runtime.layers import class_names, layers_by_path
from porter.runtime.loading import load_model
from porter.runtime.paths import ancestors, join, last_name, parent_of
from porter.runtime.sites import Sites, assigning_line, first_line_of, noting_sites
from porter.runtime.tensors import Array, Framework, Layer, Tensor, dtype_name, framework_of, is_dense, to_numpy

_CONTAINER = re.compile(r"Sequential|List$|Dict$|DataParallel")
_ENOUGH_FOR_STATISTICS = 1_000_000  # elements; larger tensors are sampled


@dataclass
class LayerRecord:
    type: str
    stock: str  # the framework's class that it is or extends
    canonical: str  # the first path of a shared layer
    children: list[str]
    training: bool
    built_at: str
    code_at: str  # where its forward is, if the user wrote that
    attributes: dict[str, float]  # settings such as epsilon, under names that both frameworks share
    classes: list[str] = field(default_factory=list)  # older recordings lack them

    @property
    def is_container(self) -> bool:
        return bool(_CONTAINER.search(self.stock))

    @property
    def is_stock(self) -> bool:
        """A layer of the framework's that computes something itself."""
        return bool(self.stock) and not self.is_container


@dataclass
class WeightRecord:
    layer: str
    shape: list[int]
    dtype: str
    role: Role
    trainable: bool
    identity: str  # the first key of a tied tensor
    mean: float | None  # as built
    spread: float | None
    drawn: bool = False  # unsaved, and different each time that the model is built
    stored: str = ""  # its values, in the archive

    @property
    def is_saved(self) -> bool:
        return self.role != "unsaved"


@dataclass
class ModelOutline:
    layers: dict[str, LayerRecord] = field(default_factory=dict)
    weights: dict[str, WeightRecord] = field(default_factory=dict)

    def distinct_layers(self) -> list[str]:
        return [path for path, layer in self.layers.items() if layer.canonical == path]

    def distinct_weights(self) -> dict[str, WeightRecord]:
        return {key: weight for key, weight in self.weights.items() if weight.identity == key}

    def is_inside_stock_layer(self, path: str) -> bool:
        return any(self.layers[above].is_stock for above in ancestors(path))


class LiveModel:
    """A Module or a Cell with its outline, and its live layers and tensors under the same names."""

    def __init__(self, model: Layer, sites: Sites | None = None) -> None:
        self.model, self.adapter = model, adapter_of(model)
        self.adapter.prepare(model)
        self.layers = layers_by_path(model)
        self.tensors: dict[str, Tensor] = {}
        self.outline = ModelOutline()
        self._first_paths: dict[int, str] = {}
        for path, layer in self.layers.items():
            self._add_layer(path, layer, sites or {})
            for own in self.adapter.own_tensors(layer):
                self._add_weight(path, own)

    def distinct_layers(self) -> dict[str, Layer]:
        return {path: self.layers[path] for path in self.outline.distinct_layers()}

    def current(self, key: str) -> Tensor:
        """The tensor under `key` now: a layer may have assigned a new one."""
        layer = self.layers[self.outline.weights[key].layer]
        found = getattr(layer, last_name(key), None)
        return found if is_dense(found) else self.tensors[key]

    def _add_layer(self, path: str, layer: Layer, sites: Sites) -> None:
        framework = self.adapter.framework
        stock = next(kind for kind in type(layer).__mro__ if kind.__module__.startswith(f"{framework}."))
        code_at = first_line_of(getattr(type(layer), self.adapter.method))
        built_at = sites.get(id(layer), "")
        if path:
            self.outline.layers[parent_of(path)].children.append(path)
            built_at = built_at or assigning_line(self.layers, path)
        self.outline.layers[path] = LayerRecord(
            type=type(layer).__name__,
            stock="" if stock is self.adapter.layer_class else stock.__name__,
            canonical=self._first_paths.setdefault(id(layer), path),
            children=[],
            training=bool(layer.training),
            built_at=built_at,
            code_at=code_at,
            attributes={} if code_at else _attributes(layer, framework),
            classes=class_names(layer),
        )

    def _add_weight(self, path: str, own: OwnTensor) -> None:
        key = join(path, own.name)
        mean, spread = _statistics(to_numpy(own.tensor))
        self.tensors[key] = own.tensor
        self.outline.weights[key] = WeightRecord(
            layer=path,
            shape=list(own.tensor.shape),
            dtype=dtype_name(own.tensor),
            role=own.role,
            trainable=self.adapter.is_trainable(own.tensor),
            identity=self._first_paths.setdefault(id(own.tensor), key),
            mean=mean,
            spread=spread,
        )


def build(model: str | Layer, framework: Framework, root: Path | None, seed: int) -> tuple[Layer, Sites]:
    """A MODEL string is built, with a note of the line that makes each layer. A live model is only checked."""
    role, base = ("original", "torch.nn.Module") if framework == "torch" else ("port", "mindspore.nn.Cell")
    sites = Sites()
    if isinstance(model, str):
        try:
            adapter = adapter_named(framework)
        except ImportError as error:
            remedy = "Install it, or run `porter record` where PyTorch is, and verify that file where MindSpore is."
            raise PorterError(f"The {role} needs {framework}, which does not import: {error}.", remedy) from error
        adapter.raise_errors_at_once()
        adapter.keep_full_precision()
        with adapter.seeded(seed), noting_sites(adapter.layer_class) as sites:
            model = load_model(model, root)
    if framework_of(model) != framework:
        cause = f"The {role} must be a {base}, but is a {framework_of(model)} model."
        raise PorterError(cause, "Give the PyTorch model first and the MindSpore model second.")
    return model, sites


def title_of(model: str | Layer) -> str:
    return model if isinstance(model, str) else type(model).__name__


def _statistics(array: Array) -> tuple[float | None, float | None]:
    step = 1 + 2 * (array.size // _ENOUGH_FOR_STATISTICS)  # odd, so that it does not line up with an axis
    sample = array.reshape(-1)[::step].real.astype("float64")
    if not sample.size or not np.isfinite(sample).all():
        return None, None
    is_constant = sample.min() == sample.max()
    return float(sample.mean()), 0.0 if is_constant else float(sample.std())


def _attributes(layer: Layer, framework: Framework) -> dict[str, float]:
    found = {}
    for title, spellings in settings("verify")["attributes"].items():
        for spelling in spellings[framework]:
            name = spelling.removeprefix("1 - ")
            value = vars(layer).get(name)
            if isinstance(value, int | float) and math.isfinite(value):
                found[title] = float(value if name == spelling else 1 - value)
                break
    return found
