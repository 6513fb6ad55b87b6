"""A small script that shows the first divergence from an ONNX graph. It needs neither ONNX nor PyTorch."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from porter.runtime.arguments import ValueForm, form_of
from porter.runtime.layers import CallHandler, LayerCall
from porter.runtime.outline import LiveModel
from porter.runtime.paths import ROOT, ancestors, is_inside
from porter.runtime.tensors import Array, Nested, to_numpy
from porter.runtime.values import tensor_list
from porter.verify.onnx.calls import Segment
from porter.verify.onnx.verdict import GraphVerdict
from porter.verify.port import PortSpec
from porter.verify.scripts import inputs_as_code, root_as_code, write_script

_SCRIPT = """\
from pathlib import Path

import numpy as np

from porter.runtime import Inputs, to_numpy
from porter.runtime.differences import compare
from porter.runtime.layers import evaluating
from porter.runtime.outline import LiveModel, build
from porter.runtime.values import tensor_list

port = LiveModel(*build({ported!r}, "mindspore", {root}, seed=0))
layer = port.layers[{path!r}]

saved = dict(np.load(Path(__file__).with_suffix(".npz")))
for key, tensor in port.tensors.items():
    if "weight " + key in saved:
        port.adapter.assign(tensor, saved["weight " + key])

# The inputs of each call, and the graph's outputs for them.
calls = [
{calls}
]
for inputs, expected in calls:
    args, kwargs = inputs.tensors("mindspore")
    with evaluating(port.model, "the layer"):
        outputs = [to_numpy(tensor) for tensor in tensor_list(layer(*args, **kwargs))]
    assert len(outputs) == len(expected), f"It returns {{len(outputs)}} tensor(s), the graph {{len(expected)}}."
    for wanted, got in zip(expected, outputs):
        difference = compare(wanted, got, atol={atol!r})
        how = difference.detail or f"is up to {{difference.maximum:.2g}} off"
        assert difference.error <= {limit:.3g}, f"Its output {{how}}."
print("The layer matches.")
"""


@dataclass
class _SavedCall:
    form: ValueForm | None = None
    inputs: list[Array] = field(default_factory=list)
    outputs: list[Array] | None = None  # None if the port raised


class LayerExample:
    """The calls of a guilty layer and of those around it, on the graph's values."""

    def __init__(self, guilty: str, segments: Mapping[str, list[Segment]], model_outputs: list[Array]) -> None:
        # A layer with a folded BatchNorm has a border on one side only.
        whole = {path for path, calls in segments.items() if calls[0].inputs and calls[0].outputs}
        self._candidates = [path for path in (guilty, *ancestors(guilty)) if path in whole]
        self._model_outputs = model_outputs
        self._calls: dict[str, list[_SavedCall]] = defaultdict(list)

    def watch(self, call: LayerCall, force: CallHandler) -> Nested:
        if call.path != ROOT and call.path not in self._candidates:
            return force(call)
        saved = _SavedCall()
        self._calls[call.path].append(saved)

        def save_inputs(layer: Nested, /, *args: Nested, **kwargs: Nested) -> Nested:
            saved.form, saved.inputs = form_of([list(args), kwargs]), _arrays([args, kwargs])
            return call.function(layer, *args, **kwargs)

        result = force(replace(call, function=save_inputs))
        saved.outputs = _arrays(result)
        return result

    def innermost(self) -> tuple[str, list[_SavedCall]]:
        """The nearest layer whose calls can all be written down; the model itself always can."""
        for path in self._candidates:
            calls = self._calls[path]
            if calls and all(call.form and call.outputs is not None for call in calls):
                return path, calls
        return ROOT, [replace(self._calls[ROOT][0], outputs=self._model_outputs)]


def _arrays(value: Nested) -> list[Array]:
    return [np.array(to_numpy(tensor)) for tensor in tensor_list(value)]


def write_reproducer(
    script: Path, example: LayerExample, spec: PortSpec, port: LiveModel, verdict: GraphVerdict
) -> None:
    path, calls = example.innermost()
    arrays = {
        f"weight {key}": to_numpy(port.tensors[key])
        for key, weight in port.outline.weights.items()
        if weight.is_saved and is_inside(key, path)
    }

    def save(title: str, values: list[Array]) -> list[str]:
        named = {f"{title} {index}": array for index, array in enumerate(values)}
        arrays.update(named)
        return [f"saved[{name!r}]" for name in named]

    lines, dtypes = [], ["float32"]
    for number, call in enumerate(calls):
        assert call.form and call.outputs is not None
        inputs = inputs_as_code(call.form, save(f"call {number} input", call.inputs))
        lines.append(f"    ({inputs}, [{', '.join(save(f'call {number} output', call.outputs))}]),")
        dtypes += [str(array.dtype) for array in call.outputs]
    code = _SCRIPT.format(
        ported=spec.model,
        root=root_as_code(spec.root),
        path=path,
        calls="\n".join(lines),
        atol=spec.tolerances.atol(verdict.result.guilty[0].layer),
        limit=max(verdict.limit_with_children(path, dtype) for dtype in dtypes),
    )
    write_script(script, verdict.result.guilty[0], code, arrays)
