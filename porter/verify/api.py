"""The public functions."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.files import refuse_overwrite, staged
from porter.verify.building import title_of
from porter.verify.records import shown
from porter.verify.reproduce import data_file
from porter.verify.result import Culprit, Finding, VerifyResult, explain
from porter.verify.runner import Monitor, Progress
from porter.verify.session import Recording, Verification
from porter.verify.worker import Stopped, run_watched

PathLike = str | os.PathLike[str]


def verify_port(
    original: Any,
    ported: Any,
    inputs: Any = (),
    *,
    weights: PathLike | None = None,
    ported_weights: PathLike | None = None,
    keep_weights: bool = False,
    original_root: PathLike | None = None,
    ported_root: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    layer_tolerances: Mapping[str, float | tuple[float, float]] | None = None,
    seed: int = 0,
    reproducer: PathLike | None = None,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
) -> VerifyResult:
    """Compare a MindSpore port with its PyTorch original, layer by layer. Live models are left as they were.

    original: a Module, a MODEL string, or the path of a file that `record_original` wrote.
    ported: a Cell or a MODEL string. The paths in MODEL strings are relative to the two roots.
    inputs: INPUT strings, arrays or tensors; one, a sequence, or a mapping of keywords.
    weights: a file for the original. Its weights are copied to the port, unless that loads `ported_weights`,
        or `keep_weights` says that both already hold theirs.
    name_map: from the original's layers or weights to the port's, where names and structure do not tell.
    layer_tolerances: from a pattern of layers to an rtol, or to (rtol, atol).
    reproducer: where to write a script that shows the first divergence; `force` lets it replace a file.
    timeout: run MODEL strings in another process, and report a layer that kills it or takes more seconds.
    progress: is called with a stage, the steps done, and their total.
    """
    if _is_recording(original):
        original = Path(original)
        if weights is not None or not (isinstance(inputs, (list, tuple)) and not inputs):
            raise PorterError(f"{original} holds its own inputs and weights.", "Leave out --input and --weights.")
    if reproducer is not None:
        if not (isinstance(original, str) and isinstance(ported, str)):
            raise PorterError("A reproducer builds both models.", "Give both as MODEL strings, and no recording.")
        if Path(reproducer).suffix != ".py":
            raise PorterError(f"The reproducer {reproducer} is a Python script.", "Give it a name that ends in .py.")
        for path in (Path(reproducer), data_file(Path(reproducer))):
            refuse_overwrite(path, force)
    job = Verification(
        original=original,
        ported=ported,
        inputs=inputs,
        weights=_existing(weights),
        ported_weights=_existing(ported_weights),
        keep_weights=keep_weights,
        original_root=_existing(original_root),
        ported_root=_existing(ported_root),
        name_map=dict(name_map or {}),
        rtol=rtol,
        atol=atol,
        layer_tolerances=dict(layer_tolerances or {}),
        seed=_checked_seed(seed),
        reproducer=None if reproducer is None else Path(reproducer),
    )
    try:
        result: VerifyResult = _run(job, (original, ported), timeout, progress)
    except Stopped as stop:
        if stop.side != "port" or stop.layer is None:
            raise _stopped(stop) from None
        layer = shown(stop.layer)
        finding = Finding(layer, stop.how, f"The port {stop.what} in this layer ({stop.stage}).", stop.stage.split()[0])
        advice = ["If the layer is only slow, raise --timeout."] if stop.how == "hang" else []
        culprit = Culprit(layer, None, "layer", [finding], advice=advice)
        return VerifyResult(str(original), ported, guilty=[culprit], not_checked=["Everything else: the port stopped."])
    return result


def assert_parity(original: Any, ported: Any, inputs: Any = (), **options: Any) -> VerifyResult:
    """For test suites: `verify_port`, raising an AssertionError that explains each guilty layer."""
    __tracebackhide__ = True
    result = verify_port(original, ported, inputs, **options)
    if not result.ok:
        lines = [line for culprit in result.guilty[:10] for line in explain(culprit)]
        more = [f"and {len(result.guilty) - 10} more layers"] if len(result.guilty) > 10 else []
        head = f"{title_of(ported)} differs from the original, first at {result.first_divergence}"
        raise AssertionError("\n".join([head, *lines, *more]))
    return result


def record_original(
    original: Any,
    target: PathLike,
    inputs: Any = (),
    *,
    weights: PathLike | None = None,
    keep_weights: bool = False,
    root: PathLike | None = None,
    seed: int = 0,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
) -> None:
    """Write all that `verify_port` needs of the original to a file, for a machine that has only MindSpore."""
    refuse_overwrite(Path(target), force)
    with staged(Path(target)) as partial:
        job = Recording(
            original, inputs, _existing(weights), keep_weights, _existing(root), _checked_seed(seed), partial
        )
        try:
            _run(job, (original,), timeout, progress)
        except Stopped as stop:
            raise _stopped(stop) from None


def _run(
    job: Verification | Recording, models: tuple[Any, ...], timeout: float | None, progress: Progress | None
) -> Any:
    if timeout is None:
        return job.run(Monitor(progress))
    if not timeout > 0:
        raise PorterError(f"The timeout is {timeout}.", "Give a positive number of seconds.")
    if not all(isinstance(model, (str, Path)) for model in models):
        raise PorterError("A live model cannot be moved to another process.", "Give MODEL strings, or no timeout.")
    return run_watched(job, timeout, progress)


def _is_recording(original: Any) -> bool:
    if isinstance(original, str):
        is_model = re.search(r"\.py(:|$)|^[\w.]+:", original)
        return not is_model or (os.path.isfile(original) and not original.endswith(".py"))
    return isinstance(original, os.PathLike)


def _existing(path: PathLike | None) -> Path | None:
    if path is not None and not Path(path).exists():
        raise PorterError(f"{path} does not exist.", "Check the path.")
    return None if path is None else Path(path)


def _checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise PorterError(f"The seed {seed} is out of range.", "Give a number from 0 to 4294967295.")
    return seed


def _stopped(stop: Stopped) -> PorterError:
    where = "" if stop.layer is None else f" in {shown(stop.layer)}"
    who = "Verification" if stop.side == "porter" else f"The {stop.side}"
    remedy = "If it is only slow, raise --timeout." if stop.how == "hang" else "Run the model on its own to see why."
    return PorterError(f"{who} {stop.what}{where} ({stop.stage}).", remedy)
