"""The main job: code, weights, verification and one report."""

import json
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from porter.checkpoint import CheckpointResult, convert_checkpoint
from porter.checkpoint.reading import open_checkpoint
from porter.errors import PorterError
from porter.files import write_whole
from porter.mapping import Target, load_table
from porter.mapping.choices import Choices
from porter.mapping.project_settings import listed
from porter.mapping.remembered import remembered_arguments
from porter.project.convert import convert, output_root
from porter.project.extras import record_extras, refuse_foreign
from porter.project.facts import adding_facts
from porter.project.options import PathLike, read_options
from porter.project.result import ConvertResult
from porter.project.reuse import Progress
from porter.proving.command import parse_command
from porter.proving.recording import GivenWeights
from porter.proving.trial import ProvingRun, TrialOrder
from porter.report.migrate import REPORT_HTML, REPORT_JSON, MigrateResult, migrate_html
from porter.runtime import describe_failure, framework_of, imports_of, load_model, make_inputs
from porter.runtime.hub_models import HubModel
from porter.runtime.watching import Patience
from porter.verify import VerifyResult, verify_port

_RUN_TIMEOUT = 120.0  # as on the command line; a script always runs in a watched process


def migrate(
    source: PathLike,
    output: PathLike,
    *,
    run: str | None = None,
    steps: int = 10,
    model: str | None = None,
    inputs: Any = (),
    weights: PathLike | None = None,
    ported_model: str | None = None,
    key: str | None = None,
    rename: Mapping[str, str] | Sequence[str] = (),
    transpose: Sequence[str] = (),
    drop: Sequence[str] = (),
    target: str | None = None,
    jit: bool | None = None,
    mappings: Iterable[PathLike] = (),
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    also: Iterable[str] = (),
    libraries: Iterable[str] = (),
    no_libraries: bool = False,
    architectures: Iterable[str] = (),
    jobs: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> MigrateResult:
    """Port `source` into `output`, convert the weights, prove the port, and write the report.

    `run` is the command that starts the project, such as "train.py --epochs 1". It runs for `steps` optimizer steps,
    which give the models, a batch and the weights, and is replayed in the port. Or name a `model`, as a MODEL string
    relative to `source`, and its `inputs`; `ported_model` is the port's, if the expression names torch.
    The other arguments are those of `convert`, `convert_checkpoint` and `verify_port`. A fault in the original, the
    inputs or the weights raises PorterError before anything is written; a fault in the port is part of the result.
    """
    source, output = Path(source), Path(output)
    root = output_root(source, output)
    _check_arguments(model, inputs, ported_model, run, steps)
    mappings = listed(mappings)
    if from_hub := HubModel.parse(model, source if source.is_dir() else source.parent):
        architectures = [*listed(architectures), from_hub.model_type()]
        ported_model = ported_model or from_hub.name
    porting = partial(
        convert,
        source,
        output,
        target=target,
        jit=jit,
        mappings=mappings,
        include=include,
        also=also,
        libraries=libraries,
        no_libraries=no_libraries,
        architectures=architectures,
        jobs=jobs,
        force=force,
        progress=progress,
    )
    rules = {"key": key, "rename": rename, "transpose": transpose, "drop": drop}
    source_root = source if source.is_dir() else source.parent
    choices = Choices.given(target, jit).over(Choices.read(root))
    options = read_options(source_root, mappings or remembered_arguments(root), choices=choices)
    migration = _Migration(
        source_root=source_root,
        root=root,
        convert=porting,
        exclude=listed(exclude),
        rows=options.mappings,
        target=options.target,
        weights=GivenWeights(Path(weights), rules) if weights else None,
        timeout=timeout,
        force=force,
        progress=progress,
    )
    if run is not None:
        result = migration.by_run(run, steps)
    else:
        if model and not ported_model:
            ported_model = model if root == output else model.replace(source.name, output.name, 1)
        result = migration.by_model(model, ported_model, inputs)
    write_whole(root / REPORT_HTML, migrate_html(result))
    write_whole(root / REPORT_JSON, json.dumps(result.to_json(), indent=2, allow_nan=False) + "\n")
    record_extras(root, [REPORT_HTML, REPORT_JSON])
    return result


@dataclass(frozen=True)
class _Migration:
    source_root: Path
    root: Path  # of the output
    convert: Callable[..., ConvertResult]
    exclude: list[str]
    rows: list[Path]  # the user's mapping files and packs
    target: Target
    weights: GivenWeights | None
    timeout: float | None
    force: bool
    progress: Progress | None

    def _refuse_foreign(self, checkpoints: Sequence[str]) -> None:
        refuse_foreign(self.root, [REPORT_HTML, REPORT_JSON, *checkpoints], self.force)

    def _port_code(self, checkpoints: Sequence[str]) -> ConvertResult:
        own_files = [f"/{_escaped(name)}" for name in (REPORT_HTML, REPORT_JSON, *checkpoints)]
        return self.convert(exclude=[*self.exclude, *own_files])  # so that no copy takes their place

    def by_run(self, command: str, steps: int) -> MigrateResult:
        source = self.source_root.resolve()
        self._refuse_foreign([])
        weights = self.weights and replace(self.weights, file=self.weights.file.absolute())
        if weights:
            open_checkpoint(weights.file, False)  # so that a wrong path costs no run
        timeout = Patience.of(self.timeout or _RUN_TIMEOUT).for_building
        table = load_table([row.absolute() for row in self.rows], self.target)
        order = TrialOrder(parse_command(command, source), source, steps, table, weights, timeout, self.progress)
        with tempfile.TemporaryDirectory(prefix="porter-run-") as folder:
            trial = ProvingRun(order, Path(folder).resolve())
            checkpoints = trial.checkpoint_names()
            self._refuse_foreign(checkpoints)
            with adding_facts(self.root, trial.facts):
                code = self._port_code(checkpoints)
            run = trial.prove(code)
        record_extras(self.root, [Path(account.target).name for account in run.checkpoints])
        return MigrateResult.of_run(code, run)

    def by_model(self, model: str | None, ported_model: str | None, inputs: Any) -> MigrateResult:
        checkpoints = [f"{self.weights.file.absolute().stem}.ckpt"] if self.weights else []
        checkpoint = self.root / checkpoints[0] if checkpoints else None
        self._refuse_foreign(checkpoints)
        original = _try_original(model, self.source_root, inputs) if model else None
        self._convert_weights(checkpoint, original, dry_run=True)
        result = MigrateResult(self._port_code(checkpoints), model, ported_model)
        try:
            # The Cell is the better guide; without it, the Module tells what a port will be called.
            cell = _built_port(ported_model, self.root) if checkpoint else None
            result.weights = self._convert_weights(checkpoint, original if cell is None else cell)
            del cell, original
            if model:
                result.verification = self._verify(model, ported_model, inputs, checkpoint)
        except PorterError as error:
            result.stopped = error.cause
        finally:
            record_extras(self.root, checkpoints if result.weights else [])
        return result

    def _convert_weights(self, target: Path | None, guide: Any, *, dry_run: bool = False) -> CheckpointResult | None:
        if self.weights is None or target is None:
            return None
        return convert_checkpoint(
            self.weights.file,
            target,
            guide,
            dry_run=dry_run,
            force=True,
            progress=None if dry_run else self.progress,
            mappings=self.rows,
            **self.weights.rules,
        )

    def _verify(self, model: str, ported_model: str | None, inputs: Any, checkpoint: Path | None) -> VerifyResult:
        has_rules = self.weights and any(self.weights.rules.values())  # they apply to the original too
        return verify_port(
            model,
            ported_model,
            inputs,
            weights=self.weights.file if self.weights and not has_rules else checkpoint,
            ported_weights=checkpoint,
            original_root=self.source_root,
            ported_root=self.root,
            mappings=self.rows,
            timeout=self.timeout,
            progress=self.progress,
        )


def _escaped(name: str) -> str:
    return re.sub(r"([\[\]*?\\])", r"\\\1", name)


def _check_arguments(model: str | None, inputs: Any, ported_model: str | None, run: str | None, steps: int) -> None:
    has_inputs = not (isinstance(inputs, list | tuple) and not inputs)
    if run is not None and (model or has_inputs or ported_model):
        raise PorterError("--run finds the models and their inputs itself.", "Leave out --model and --input, or --run.")
    if steps < 1:
        raise PorterError(f"--steps is {steps}.", "Give 1 or more.")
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
