"""The public function."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from porter.errors import PorterError
from porter.exporting.job import ExportJob
from porter.exporting.result import ExportResult, Format
from porter.files import refuse_overwrite
from porter.graph.common import require_extra
from porter.runtime.inputs import GivenInputs, make_inputs
from porter.runtime.paths import shown
from porter.runtime.tensors import Layer
from porter.runtime.watching import Progress, Stopped, run_job
from porter.verify.tolerance import Tolerances

PathLike = str | os.PathLike[str]
_FORMATS: dict[str, Format] = {".mindir": "mindir", ".onnx": "onnx"}


def export_model(
    model: str | Layer,
    target: PathLike,
    inputs: GivenInputs = (),
    *,
    weights: PathLike | None = None,
    dynamic_batch: bool = False,
    root: PathLike | None = None,
    mappings: Iterable[PathLike] = (),
    rtol: float | None = None,
    atol: float = 0.0,
    timeout: float | None = None,
    progress: Progress | None = None,
    force: bool = False,
) -> ExportResult:
    """Write a Cell in eval mode as a .mindir or .onnx file, load that, and compare it with the Cell.

    model: a Cell, which is left as it was, or a MODEL string, whose path is relative to `root`.
    inputs: INPUT strings, arrays or tensors. Tensors become the file's inputs, and other values are fixed in it.
    weights: a checkpoint of either framework.
    dynamic_batch: leave the inputs' first axis open. The file is then also checked at another batch size.
    timeout: run a MODEL string in another process, and give up on a step that takes more seconds.

    A model that does not compile raises PorterError. A file that differs is not kept, and `ok` is then false.
    """
    target = Path(target)
    kind = _format_of(target)
    if target.is_dir():
        raise PorterError(f"{target} is a folder.", "Give the path of a file.")
    refuse_overwrite(target, force)
    if timeout is not None and not isinstance(model, str):
        raise PorterError("A live model cannot be moved to another process.", "Give a MODEL string, or no timeout.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".porter-export-", dir=target.parent) as folder:
            job = ExportJob(
                model=model,
                root=None if root is None else Path(root),
                inputs=make_inputs(inputs),
                weights=None if weights is None else Path(weights),
                mappings=list(mappings),
                tolerances=Tolerances(rtol, atol, {}),
                dynamic_batch=dynamic_batch,
                format=kind,
                folder=Path(folder),
                stem=target.stem,
            )
            result = run_job(job, timeout, progress)
            if result.ok:
                _keep(Path(folder), target, result, force)
    except OSError as error:
        remedy = "Check the path, its permissions and the free disk space."
        raise PorterError(f"Cannot write {target}: {error.strerror or error}.", remedy) from error
    except Stopped as stop:
        where = "" if stop.position.item is None else f" at {shown(stop.position.item)}"
        raise PorterError(f"The export {stop.what}{where}.", "If it is only slow, raise --timeout.") from None
    return result


def _format_of(target: Path) -> Format:
    if target.suffix not in _FORMATS:
        raise PorterError(f"The name {target.name} does not tell the format.", "End it in .mindir or .onnx.")
    if target.suffix == ".onnx":
        require_extra("onnxruntime")
    return _FORMATS[target.suffix]


def _keep(folder: Path, target: Path, result: ExportResult, force: bool) -> None:
    """A large model's weights are files of their own. They go first, so that the graph never lacks them."""
    entries = sorted(folder.iterdir(), key=lambda entry: entry.suffix == target.suffix)
    for entry in entries:
        refuse_overwrite(target.with_name(entry.name), force)
    for entry in entries:
        files = [file for file in (entry, *entry.rglob("*")) if file.is_file()]
        result.bytes += sum(file.stat().st_size for file in files)
        for file in files:
            file.chmod(0o644)  # MindSpore leaves them for their owner to read, and no more
        if entry.is_dir() and target.with_name(entry.name).is_dir():
            shutil.rmtree(target.with_name(entry.name))
        entry.replace(target.with_name(entry.name))
    result.file = str(target.with_name(entries[-1].name))
    if len(entries) > 1:
        result.notes.append(f"Its weights are beside it, in {', '.join(entry.name for entry in entries[:-1])}.")
