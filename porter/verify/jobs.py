"""A verification or a recording from start to end. Each is a job that may run in a watched process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from porter.errors import PorterError
from porter.mapping import Table
from porter.runtime.adapters import Adapter
from porter.runtime.arguments import fill_form
from porter.runtime.inputs import GivenInputs, make_inputs
from porter.runtime.tensors import Nested
from porter.runtime.watching import Monitor
from porter.verify.archive import Archive
from porter.verify.graph_verdict import add_graph_findings
from porter.verify.original import OriginalSpec, TorchOriginal
from porter.verify.port import PortSpec, PortUnderTest
from porter.verify.reproduce import write_reproducer
from porter.verify.result import VerifyResult
from porter.verify.runner import Workspace
from porter.verify.verdict import conclude


class Reference(Protocol):
    """What a port is compared with: a PyTorch model, a recording of one, or an ONNX file."""

    def verify(self, spec: PortSpec, workspace: Workspace, reproducer: Path | None) -> VerifyResult: ...


@dataclass(frozen=True)
class TorchReference:
    original: OriginalSpec
    inputs: GivenInputs

    def verify(self, spec: PortSpec, workspace: Workspace, reproducer: Path | None) -> VerifyResult:
        original = TorchOriginal(self.original, make_inputs(self.inputs, self.original.seed), spec.table, workspace)
        spec.tolerances.check_patterns(original.recording.outline.layers)
        port = PortUnderTest(spec, original.recording, original.arguments, workspace)
        port.survey()
        for mode, survey in port.surveys.items():
            original.record_plan(mode, set(survey.cuts))
        port.compare()
        workspace.monitor.begin("porter", "concluding")
        result = conclude(port)
        if reproducer and not result.ok:
            write_reproducer(reproducer, self.original, port, workspace.archive, result.guilty[0])
            result.reproducer = str(reproducer)
        if spec.compiled:
            add_graph_findings(result, port.live, original.arguments(port.live.adapter), spec, workspace.monitor)
        for culprit in result.guilty:
            culprit.original_source = _relative(culprit.original_source, self.original.root)
        return result


@dataclass(frozen=True)
class RecordedReference:
    file: Path
    root: Path | None  # of the source lines in it

    def verify(self, spec: PortSpec, workspace: Workspace, reproducer: Path | None) -> VerifyResult:
        with closing(Archive(self.file, "r")) as archive:
            recording = archive.read_recording()

            def arguments(adapter: Adapter) -> tuple[list[Nested], dict[str, Nested]]:
                assert recording.input_form
                tensors = (adapter.tensor(archive.get(one.stored), one.dtype) for one in recording.inputs)
                args, kwargs = fill_form(recording.input_form, tensors)
                return args, kwargs

            spec.tolerances.check_patterns(recording.outline.layers)
            port = PortUnderTest(spec, recording, arguments, replace(workspace, archive=archive))
            port.survey()
            port.compare()
            workspace.monitor.begin("porter", "concluding")
            result = conclude(port)
            if spec.compiled:
                add_graph_findings(result, port.live, arguments(port.live.adapter), spec, workspace.monitor)
        for culprit in result.guilty:
            culprit.original_source = _relative(culprit.original_source, self.root)
        return result


@dataclass(frozen=True)
class VerifyJob:
    reference: Reference
    port: PortSpec
    reproducer: Path | None

    def run(self, monitor: Monitor) -> VerifyResult:
        with _workspace(monitor) as workspace:
            result = self.reference.verify(self.port, workspace, self.reproducer)
        for culprit in result.guilty:
            culprit.ported_source = _relative(culprit.ported_source, self.port.root)
        return result


@dataclass(frozen=True)
class RecordJob:
    original: OriginalSpec
    inputs: GivenInputs
    table: Table
    target: Path
    is_for_own_port: bool = False  # one that porter made, and not one written by hand

    def run(self, monitor: Monitor) -> None:
        inputs = make_inputs(self.inputs, self.original.seed)
        with _workspace(monitor) as workspace, closing(Archive(self.target, "w")) as archive:
            original = TorchOriginal(self.original, inputs, self.table, replace(workspace, archive=archive))
            if original.recording.input_form is None:
                cause = "The inputs hold an object that cannot be recorded."
                raise PorterError(cause, "Use tensors, numbers and strings, in lists, tuples and dicts.")
            if self.is_for_own_port:
                original.record_for_own_port()
            else:
                original.record_for_any_port()
            archive.write_recording(original.recording)


@contextmanager
def _workspace(monitor: Monitor) -> Iterator[Workspace]:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="porter-verify-")))
        archive = cleanup.enter_context(closing(Archive(folder / "arrays.zip", "w")))
        yield Workspace(archive, archive, monitor, cleanup)


def _relative(lines: list[str], root: Path | None) -> list[str]:
    prefix = os.path.abspath(root or ".") + os.sep
    return [line.removeprefix(prefix) for line in lines]
