"""The public functions."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.files import refuse_overwrite, staged
from porter.graph.common import require_extra
from porter.mapping import table_for
from porter.runtime.hub_models import HubModel
from porter.runtime.inputs import GivenInputs
from porter.runtime.loading import source_files
from porter.runtime.outline import title_of
from porter.runtime.paths import shown
from porter.runtime.tensors import Layer
from porter.runtime.watching import Progress, Stopped, run_job
from porter.verify.jobs import RecordedReference, RecordJob, Reference, TorchReference, VerifyJob
from porter.verify.original import OriginalSpec
from porter.verify.port import PortSpec
from porter.verify.result import Culprit, LayerFinding, VerifyResult, explain
from porter.verify.scripts import data_file
from porter.verify.tolerance import LayerTolerance, Tolerances

PathLike = str | os.PathLike[str]
_MOST_CULPRITS = 10  # in an assertion's message


def verify_port(
    original: PathLike | Layer,
    ported: str | Layer,
    inputs: GivenInputs = (),
    *,
    weights: PathLike | None = None,
    ported_weights: PathLike | None = None,
    keep_weights: bool = False,
    original_root: PathLike | None = None,
    ported_root: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    mappings: Iterable[PathLike] = (),
    rtol: float | None = None,
    atol: float = 0.0,
    layer_tolerances: Mapping[str, LayerTolerance] | None = None,
    seed: int = 0,
    reproducer: PathLike | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
    compiled: bool = False,
) -> VerifyResult:
    """Compare a MindSpore port with its original, layer by layer. Live models are left as they were.

    original: a Module, a MODEL string, the path of an .onnx file, or that of a file that `record_original` wrote.
    ported: a Cell or a MODEL string. The paths in MODEL strings are relative to the two roots.
    inputs: INPUT strings, arrays or tensors; one, a sequence, or a mapping of keywords.
    weights: a file for the original. Its weights are copied to the port, unless that loads `ported_weights`,
        or `keep_weights` says that both already hold theirs.
    name_map: from the original's layers or weights to the port's, where names and structure do not tell.
    mappings: files or packs of your own rows. Those that made the port are found without this.
    layer_tolerances: from a pattern of layers to an rtol, or to (rtol, atol).
    reproducer: where to write a script that shows the first divergence; `force` lets it replace a file.
    timeout: run MODEL strings in another process, and report a layer that kills it or takes more seconds.
    progress: is called with a stage, the steps done, and their total.
    compiled: also compare the port with itself under `ms.jit`, forward and backward, and exported to MindIR.
    """
    weights_file, ported_file = _existing(weights), _existing(ported_weights)
    reference: Reference
    if _is_onnx(original):
        if weights_file and ported_file:
            raise PorterError("An ONNX file holds its own weights.", "Give only --ported-weights.")
        reference, ported_file = _onnx_reference(Path(original), inputs, seed), weights_file or ported_file
    elif _is_recording(original):
        if weights_file or not _is_empty(inputs):
            raise PorterError(f"{original} holds its own inputs and weights.", "Leave out --input and --weights.")
        reference = RecordedReference(Path(original), _existing(original_root))
    else:
        keeps = keep_weights or ported_file is not None
        spec = OriginalSpec(original, _existing(original_root), weights_file, keeps, _checked_seed(seed))
        reference = TorchReference(spec, inputs)
    if reproducer is not None:
        _check_reproducer(Path(reproducer), original, ported, force)
    _check_movable(timeout, original, ported)
    port = PortSpec(
        model=ported,
        root=_existing(ported_root),
        weights=ported_file,
        keep_weights=keep_weights,
        name_map=dict(name_map or {}),
        tolerances=Tolerances(rtol, atol, layer_tolerances or {}),
        table=table_for(mappings, near=[*source_files(original, original_root), *source_files(ported, ported_root)]),
        compiled=compiled,
    )
    try:
        return run_job(VerifyJob(reference, port, Path(reproducer) if reproducer else None), timeout, progress)
    except Stopped as stop:
        return result_of_stop(stop, str(original), ported)


def verify_onnx(
    original: PathLike,
    ported: str | Layer,
    inputs: GivenInputs = (),
    *,
    weights: PathLike | None = None,
    keep_weights: bool = False,
    ported_root: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    mappings: Iterable[PathLike] = (),
    rtol: float | None = None,
    atol: float = 0.0,
    layer_tolerances: Mapping[str, LayerTolerance] | None = None,
    seed: int = 0,
    reproducer: PathLike | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
) -> VerifyResult:
    """Compare a Cell's layers with the tensors of an ONNX graph that belong to them, in evaluation mode.

    The port gets the graph's weights, unless it loads `weights` (of either framework) or keeps its own.
    `name_map` goes from a module path, node, tensor or weight of the graph to the port's layer or weight.
    The other arguments are those of `verify_port`, which does the same for a path that ends in .onnx.
    """
    return verify_port(
        _OnnxPath(os.fspath(original)),
        ported,
        inputs,
        ported_weights=weights,
        keep_weights=keep_weights,
        ported_root=ported_root,
        name_map=name_map,
        mappings=mappings,
        rtol=rtol,
        atol=atol,
        layer_tolerances=layer_tolerances,
        seed=seed,
        reproducer=reproducer,
        timeout=timeout,
        progress=progress,
        force=force,
    )


def assert_parity(
    original: PathLike | Layer, ported: str | Layer, inputs: GivenInputs = (), **options: Any
) -> VerifyResult:
    """For test suites: `verify_port`, raising an AssertionError that explains each guilty layer."""
    __tracebackhide__ = True
    result = verify_port(original, ported, inputs, **options)
    if result.ok:
        return result
    lines = [f"{title_of(ported)} differs from the original, first at {result.first_divergence}"]
    for culprit in result.guilty[:_MOST_CULPRITS]:
        lines += explain(culprit)
    if len(result.guilty) > _MOST_CULPRITS:
        lines.append(f"and {len(result.guilty) - _MOST_CULPRITS} more layers")
    raise AssertionError("\n".join(lines))


def record_original(
    original: str | Layer,
    target: PathLike,
    inputs: GivenInputs = (),
    *,
    weights: PathLike | None = None,
    keep_weights: bool = False,
    root: PathLike | None = None,
    mappings: Iterable[PathLike] = (),
    seed: int = 0,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
) -> None:
    """Write all that `verify_port` needs of the original to a file, for a machine that has only MindSpore."""
    refuse_overwrite(Path(target), force)
    _check_movable(timeout, original)
    spec = OriginalSpec(original, _existing(root), _existing(weights), keep_weights, _checked_seed(seed))
    table = table_for(mappings, near=source_files(original, root))
    with staged(Path(target)) as partial:
        try:
            run_job(RecordJob(spec, inputs, table, partial), timeout, progress)
        except Stopped as stop:
            raise _error_of_stop(stop) from None


class _OnnxPath(str):
    """The path of an ONNX file, whatever its name ends in."""


def _is_onnx(original: object) -> bool:
    if not isinstance(original, str | os.PathLike):
        return False
    return isinstance(original, _OnnxPath) or Path(original).suffix.lower() == ".onnx"


def _onnx_reference(file: Path, inputs: GivenInputs, seed: int) -> Reference:
    require_extra("onnx", "onnxruntime")
    from porter.verify.onnx.reference import OnnxReference

    return OnnxReference(file, inputs, _checked_seed(seed))


def _is_recording(original: object) -> bool:
    if not isinstance(original, str):
        return isinstance(original, os.PathLike)
    if os.path.isfile(original) and not original.endswith(".py"):
        return True
    looks_like_a_model = re.search(r"\.py(:|$)|^[\w.]+:", original) or HubModel.parse(original)
    return not looks_like_a_model


def _is_empty(inputs: GivenInputs) -> bool:
    return isinstance(inputs, list | tuple) and not inputs


def _check_reproducer(script: Path, original: object, ported: object, force: bool) -> None:
    is_rebuildable = _is_onnx(original) or (isinstance(original, str) and not _is_recording(original))
    if not (is_rebuildable and isinstance(ported, str)):
        raise PorterError("A reproducer builds both models.", "Give both as MODEL strings, and no recording.")
    if script.suffix != ".py":
        raise PorterError(f"The reproducer {script} is a Python script.", "Give it a name that ends in .py.")
    refuse_overwrite(script, force)
    refuse_overwrite(data_file(script), force)


def _check_movable(timeout: float | None, *models: object) -> None:
    if timeout is not None and not all(isinstance(model, str | os.PathLike) for model in models):
        raise PorterError("A live model cannot be moved to another process.", "Give MODEL strings, or no timeout.")


def _existing(path: PathLike | None) -> Path | None:
    if path is None:
        return None
    if not Path(path).exists():
        raise PorterError(f"{path} does not exist.", "Check the path.")
    return Path(path)


def _checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:  # what NumPy takes
        raise PorterError(f"The seed {seed} is out of range.", "Give a number from 0 to 4294967295.")
    return seed


def result_of_stop(stop: Stopped, original: str, ported: str) -> VerifyResult:
    """A port that stops in a layer is guilty there. Any other stop means that nothing could be verified."""
    at = stop.position
    if at.side != "port" or at.item is None:
        raise _error_of_stop(stop) from None
    layer, mode = shown(at.item), at.stage.split()[0]
    finding = LayerFinding(layer, stop.how, f"The port {stop.what} in this layer ({at.stage}).", mode)
    culprit = Culprit(layer, None, "layer", [finding])
    if stop.how == "hang":
        culprit.advice.append("If the layer is only slow, raise --timeout.")
    return VerifyResult(original, ported, guilty=[culprit], not_checked=["Everything else: the port stopped."])


def _error_of_stop(stop: Stopped) -> PorterError:
    at = stop.position
    who = "Verification" if at.side == "porter" else f"The {at.side}"
    where = "" if at.item is None else f" in {shown(at.item)}"
    remedy = "If it is only slow, raise --timeout." if stop.how == "hang" else "Run the model on its own to see why."
    return PorterError(f"{who} {stop.what}{where} ({at.stage}).", remedy)
