"""The entry for verifying a port against an ONNX file. It imports without the `graphs` extra."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.graph.common import require_extra
from porter.verify import VerifyResult, verify_port
from porter.verify.tolerance import Tolerances

PathLike = str | os.PathLike[str]
_SHARED_OPTIONS = ("keep_weights", "name_map", "rtol", "atol", "layer_tolerances", "seed")


def verify_onnx(
    original: PathLike,
    ported: Any,
    inputs: Any = (),
    *,
    weights: PathLike | None = None,
    keep_weights: bool = False,
    ported_root: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    layer_tolerances: Mapping[str, float | tuple[float, float]] | None = None,
    seed: int = 0,
) -> VerifyResult:
    """Compare a Cell's layers with the tensors of an ONNX graph that belong to them, in evaluation mode.

    The port gets the graph's weights, unless it loads `weights` (of either framework) or keeps its own.
    `name_map` goes from a module path, node, tensor or weight of the graph to the port's layer or weight.
    The other arguments are those of `verify_port`.
    """
    require_extra("onnx", "onnxruntime")
    from porter.measure.onnx_verify import OnnxVerification

    if seed < 0:
        raise PorterError(f"The seed {seed} is out of range.", "Give 0 or more.")
    tolerances = Tolerances(rtol, atol, layer_tolerances or {})
    job = OnnxVerification(Path(original), ported, Path(ported_root) if ported_root else None, seed, tolerances)
    return job.run(inputs, Path(weights) if weights else None, keep_weights, name_map or {})


def verify_original(original: str, ported: str, inputs: Any, **options: Any) -> VerifyResult:
    """`porter verify`: `verify_port`, or `verify_onnx` with the options that it shares."""
    if Path(original).suffix.lower() != ".onnx":
        return verify_port(original, ported, inputs, **options)
    if options.get("reproducer"):
        raise PorterError("A reproducer builds both models from code.", "`porter graph run` saves the graph's tensors.")
    if options.get("weights") and options.get("ported_weights"):
        raise PorterError("An ONNX file holds its own weights.", "Give only --ported-weights.")
    shared = {name: options[name] for name in _SHARED_OPTIONS if name in options}
    return verify_onnx(
        original, ported, inputs, weights=options.get("weights") or options.get("ported_weights"), **shared
    )
