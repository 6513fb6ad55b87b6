"""A verification or a recording, from start to end, in this process."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.runtime import make_inputs
from porter.verify.archive import Archive
from porter.verify.building import title_of
from porter.verify.port import Port
from porter.verify.records import Manifest
from porter.verify.reproduce import write_reproducer
from porter.verify.result import VerifyResult
from porter.verify.runner import MakeArguments, Monitor
from porter.verify.sides import Side
from porter.verify.tolerance import Override, Tolerances
from porter.verify.values import fill_form
from porter.verify.verdict import conclude


@dataclass(frozen=True)
class Verification:
    """The arguments of `verify_port`. A recording is a Path."""

    original: Any
    ported: Any
    inputs: Any
    weights: Path | None
    ported_weights: Path | None
    keep_weights: bool
    original_root: Path | None
    ported_root: Path | None
    name_map: Mapping[str, str]
    rtol: float | None
    atol: float
    layer_tolerances: Mapping[str, Override]
    seed: int
    reproducer: Path | None

    def run(self, monitor: Monitor) -> VerifyResult:
        tolerances = Tolerances(self.rtol, self.atol, self.layer_tolerances)
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="porter-verify-")))
            archive = scratch = cleanup.enter_context(closing(Archive(folder / "arrays.zip", "w")))
            original = None
            if isinstance(self.original, Path):
                archive = cleanup.enter_context(closing(Archive(self.original, "r")))
                manifest = archive.read_manifest()
                arguments = _recorded_arguments(manifest, archive)
            else:
                keep = self.keep_weights or self.ported_weights is not None
                recording = Recording(self.original, self.inputs, self.weights, keep, self.original_root, self.seed)
                original = recording.start(archive, monitor, cleanup)
                manifest, arguments = original.manifest, original.arguments
            tolerances.check_patterns(manifest["outline"]["layers"])
            port = Port(
                self.ported,
                manifest,
                arguments,
                root=self.ported_root,
                name_map=self.name_map,
                tolerances=tolerances,
                archive=archive,
                scratch=scratch,
                monitor=monitor,
                cleanup=cleanup,
            )
            port.set_weights(self.ported_weights, self.keep_weights)
            chosen = port.survey()
            if original:
                for mode, paths in chosen.items():
                    original.record_plan(mode, set(paths))
            port.compare(chosen)
            monitor.begin("porter", "concluding")
            result = conclude(port, title_of(self.ported), compares_initialization=not self.keep_weights)
            if self.reproducer and not result.ok:
                models = (self.original, self.original_root), (self.ported, self.ported_root)
                result.reproducer = str(write_reproducer(self.reproducer, port, archive, models, result))
            for culprit in result.guilty:
                culprit.original_source = _relative(culprit.original_source, self.original_root)
                culprit.ported_source = _relative(culprit.ported_source, self.ported_root)
            return result


@dataclass(frozen=True)
class Recording:
    model: Any
    inputs: Any
    weights: Path | None
    keep_weights: bool
    root: Path | None
    seed: int
    target: Path | None = None

    def start(self, archive: Archive, monitor: Monitor, cleanup: ExitStack) -> Any:
        inputs = make_inputs(self.inputs, self.seed)
        try:
            from porter.verify.original import Original
        except ImportError as error:
            remedy = "Install it, or run `porter record` where PyTorch is, and verify that file here."
            raise PorterError(f"The original needs PyTorch, which does not import: {error}.", remedy) from error
        return Original(
            self.model,
            inputs,
            root=self.root,
            weights=self.weights,
            keep_weights=self.keep_weights,
            seed=self.seed,
            archive=archive,
            monitor=monitor,
            cleanup=cleanup,
        )

    def run(self, monitor: Monitor) -> None:
        assert self.target
        with ExitStack() as cleanup:
            archive = cleanup.enter_context(closing(Archive(self.target, "w")))
            original = self.start(archive, monitor, cleanup)
            if original.manifest["input_form"] is None:
                cause = "The inputs hold an object that cannot be recorded."
                raise PorterError(cause, "Use tensors, numbers and strings, in lists, tuples and dicts.")
            original.record_for_any_port()
            archive.write_manifest(original.manifest)


def _relative(lines: list[str], root: Path | None) -> list[str]:
    return [line.removeprefix(os.path.abspath(root or ".") + os.sep) for line in lines]


def _recorded_arguments(manifest: Manifest, archive: Archive) -> MakeArguments:
    def make(side: Side) -> tuple[list[Any], dict[str, Any]]:
        tensors = (side.tensor(archive.get(slot["stored"]), slot["dtype"]) for slot in manifest["inputs"])
        args, kwargs = fill_form(manifest["input_form"], tensors)
        return args, kwargs

    return make
