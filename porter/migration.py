"""The main job: code, weights, verification and one report."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from porter.checkpoint import convert_checkpoint
from porter.errors import PorterError
from porter.files import write_whole
from porter.project.convert import convert, output_root
from porter.project.extras import record_extras, refuse_foreign
from porter.project.options import PathLike
from porter.project.reuse import Progress
from porter.report.migrate import REPORT_HTML, REPORT_JSON, MigrateResult, migrate_html
from porter.runtime import describe_failure, framework_of, imports_of, load_model, make_inputs
from porter.verify import verify_port


def migrate(
    source: PathLike,
    output: PathLike,
    *,
    model: str | None = None,
    inputs: Any = (),
    weights: PathLike | None = None,
    ported_model: str | None = None,
    key: str | None = None,
    rename: Mapping[str, str] | Sequence[str] = (),
    transpose: Sequence[str] = (),
    drop: Sequence[str] = (),
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
    libraries: Iterable[str] = (),
    no_libraries: bool = False,
    jobs: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> MigrateResult:
    """Port `source` into `output`, convert `weights`, compare `model` with its port on `inputs`, and write the report.

    `model` is a MODEL string relative to `source`; `ported_model` is the port's, if the expression names torch.
    The other arguments are those of `convert`, `convert_checkpoint` and `verify_port`. A fault in the model, the inputs
    or the weights raises PorterError before anything is written; a fault in the port is part of the result.
    """
    source, output = Path(source), Path(output)
    root, source_root = output_root(source, output), source if source.is_dir() else source.parent
    _check_arguments(model, inputs, ported_model)
    checkpoint = root / f"{Path(os.path.abspath(weights)).stem}.ckpt" if weights else None
    extras = [REPORT_HTML, REPORT_JSON, *([checkpoint.name] if checkpoint else [])]
    refuse_foreign(root, extras, force)
    rules: dict[str, Any] = {"key": key, "rename": rename, "transpose": transpose, "drop": drop}
    original = _try_original(model, source_root, inputs) if model else None
    if weights and checkpoint:
        convert_checkpoint(weights, checkpoint, original, dry_run=True, force=True, **rules)

    exclude = [*exclude, *(f"/{_escaped(name)}" for name in extras)]  # so that no copy takes their place
    code = convert(
        source,
        output,
        mappings=mappings,
        include=include,
        exclude=exclude,
        also=also,
        libraries=libraries,
        no_libraries=no_libraries,
        jobs=jobs,
        force=force,
        progress=progress,
    )
    result = MigrateResult(code, model)
    if model:
        result.ported_model = ported_model or (model if root == output else model.replace(source.name, output.name, 1))
    try:
        if weights and checkpoint:
            # The Cell is the better guide; without it, the Module tells what a port will be called.
            cell = _built_port(result.ported_model, root)
            target = original if cell is None else cell
            result.weights = convert_checkpoint(weights, checkpoint, target, force=True, progress=progress, **rules)
            del cell, target
        del original
        if model:
            result.verification = verify_port(
                model,
                result.ported_model,
                inputs,
                weights=checkpoint if any(rules.values()) else weights,  # the rules apply to the original too
                ported_weights=checkpoint,
                original_root=source_root,
                ported_root=root,
                timeout=timeout,
                progress=progress,
            )
    except PorterError as error:
        result.stopped = error.cause
    finally:
        record_extras(root, [checkpoint.name] if checkpoint and result.weights else [])
    write_whole(root / REPORT_HTML, migrate_html(result))
    write_whole(root / REPORT_JSON, json.dumps(result.to_json(), indent=2, allow_nan=False) + "\n")
    record_extras(root, [REPORT_HTML, REPORT_JSON])
    return result


def _escaped(name: str) -> str:
    return re.sub(r"([\[\]*?\\])", r"\\\1", name)


def _check_arguments(model: str | None, inputs: Any, ported_model: str | None) -> None:
    has_inputs = not (isinstance(inputs, list | tuple) and not inputs)
    if model and not has_inputs:
        raise PorterError("The model needs an input to be verified on.", "Add one such as --input 2x3x224x224.")
    if not model and (has_inputs or ported_model):
        raise PorterError("There is no model to verify.", "Add one such as --model 'models/resnet.py:resnet18()'.")


def _try_original(spec: str, root: Path, inputs: Any) -> Any:
    """Build it and run it once, so that a wrong expression or shape is known before any file is written."""
    import torch

    model = load_model(spec, root)
    if framework_of(model) != "torch":
        raise PorterError(
            f"{spec} is a MindSpore model already.", "To compare it with its original, use porter verify."
        )
    args, kwargs = make_inputs(inputs).tensors("torch")
    try:
        with imports_of(model), torch.no_grad():
            model.eval()(*args, **kwargs)
    except Exception as error:
        given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        shapes = ", ".join(f"{'x'.join(map(str, value.shape))}:{str(value.dtype)[6:]}" for value in given)
        cause = f"On the input {shapes}, the PyTorch model itself raised {describe_failure(error)}"
        raise PorterError(cause, "Check each --input's shape, type and range, as in 2x128:int64:0..50256.") from error
    return model


def _built_port(spec: str | None, root: Path) -> Any:
    try:
        return load_model(spec, root) if spec else None
    except PorterError:  # verification reports it
        return None
