"""The runs behind `porter migrate --run`: first the original, and, once the code is converted, the port."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from porter.checkpoint import CheckpointResult
from porter.errors import PorterError
from porter.files import staged
from porter.mapping import Table
from porter.project.diffs import readable_lines
from porter.project.result import ConvertResult
from porter.proving.checking import ModelChecker, ModelProof
from porter.proving.command import RunCommand
from porter.proving.first_line import TracePair, ValueGap, first_repeatable
from porter.proving.noticing import FactNoter
from porter.proving.reach import measure_reach
from porter.proving.recording import CalledPart, GivenWeights, LearnedModel, ModelRecorder
from porter.proving.result import DifferingLine, RunResult
from porter.proving.tracing import LineTrace, LineTracer
from porter.replay import StepDifference
from porter.replay.api import Replay
from porter.replay.launch import ScriptRun
from porter.replay.patching import wrap
from porter.replay.session import Session
from porter.replay.stage import ScriptStage
from porter.runtime.sites import split_quote
from porter.runtime.watching import Monitor, Progress
from porter.verify import VerifyResult
from porter.verify.api import result_of_stop

_AFTER_A_DIVERGENCE = 1e-4  # the replay's own tolerance for a loss
_IN_INFERENCE = 1e-3  # here a value decides the verdict, and a deep model's rounding adds up
_BESIDE_TRAINING = 3e-2  # here it is only a warning, and many steps have amplified the rounding


@dataclass(frozen=True)
class TrialOrder:
    command: RunCommand
    source: Path  # a folder, with links resolved
    steps: int
    table: Table
    weights: GivenWeights | None
    timeout: float
    progress: Progress | None


class ProvingRun:
    """Making one runs the original. `folder` is a temporary one, and must last until `prove` has returned."""

    def __init__(self, order: TrialOrder, folder: Path) -> None:
        self._order, self._folder = order, folder
        self._shared = folder / "replay"
        self._shared.mkdir()
        script = order.command.on(ScriptStage(folder / "original", order.source), order.command.file)
        arguments, steps = order.command.arguments, order.steps
        self._replay = Replay(script, script, arguments, steps, order.table, order.timeout, order.progress)
        self._replay = replace(self._replay, inference_calls=steps)
        tracer = LineTracer(self._shared / "original-trace")
        recorder = ModelRecorder(self._shared / "models", order.table, order.weights)
        noter = FactNoter(self._shared / "facts", order.table, tracer)
        self._original = self._replay.run_script(self._shared, "original", steps, observers=[tracer, noter, recorder])
        self._require_a_model()
        self._trace, self.facts = tracer.read(), noter.read()
        self._models = recorder.read()
        if order.weights and not any(model.is_given for model in self._models):
            raise recorder.misfit() or PorterError("The run used no model for the weights.", "Leave out --weights.")

    def _require_a_model(self) -> None:
        run, name = self._original, self._order.command.text
        if run.failure:
            remedy = f"Check that the command runs in {self._order.source}. It printed:\n{run.output}"
            raise PorterError(f"The original, {name}, failed after {len(run.steps)} steps: {run.failure}.", remedy)
        if not run.steps:
            remedy = "Give a command that trains or runs a model, and does so in its own process."
            raise PorterError(f"The original, {name}, ended without calling a model.", remedy)
        if run.stop:
            cause = f"The original {run.stop.what} while its models were recorded ({run.stop.position.stage})."
            raise PorterError(cause, "If it is only slow, raise --timeout. Or try a smaller model.")

    def checkpoint_names(self) -> list[str]:
        return [_checkpoint_name(model) for model in self._models]

    def prove(self, code: ConvertResult) -> RunResult:
        """Runs the port, and writes the checkpoints into it."""
        paths = {file.path: code.output_path(file.path).relative_to(code.output_root).as_posix() for file in code.files}
        stage = ScriptStage(self._folder / "port", self._order.source, code.output_root.resolve())
        script = self._order.command.file.as_posix()
        if script not in paths:
            raise PorterError(f"{script} is not among the converted files.", "Check SRC, --include and --exclude.")
        self._replay = replace(self._replay, ported=self._order.command.on(stage, Path(paths[script])))
        tracer = LineTracer(self._shared / "port-trace", set(paths.values()))
        checker = ModelChecker(self._shared / "proofs", self._order.table, self._models)
        port = self._replay.run_port(self._shared, self._original, observers=[tracer, checker])
        trace = tracer.read()
        result = RunResult(
            command=self._order.command.text,
            trains=any(step.loss is not None for step in self._original.steps),
            replay=self._replay.compare(self._shared, self._original, port),
            models=self._proofs(checker, port),
            checkpoints=self._write_checkpoints(checker, code.output_root),
            reach=measure_reach(code, paths, self._trace.reached, trace.reached),
            problems=[f"The weights of {one.label}: {one.problem}" for one in self._models if one.problem],
        )
        if not result.trains:
            result.replay.notes = [note for note in result.replay.notes if not note.startswith("The original ends")]
        self._find_lines(result, TracePair(self._trace, trace, code.source_root, code.output_root, paths), port)
        if result.trains and result.replay.ok and any(loop.compiled for loop in code.loops):
            result.replay = replace(self._replay, compiled=True).run()
        return result

    # The models

    def _proofs(self, checker: ModelChecker, port: ScriptRun) -> list[ModelProof]:
        proofs, stop = [], port.stop
        for model in self._models:
            for part in model.parts:
                proof = checker.proof_of(part)
                if proof is None:
                    proof = _missing_proof(part, replace(port, stop=stop))
                    stop = stop if part.problem else None  # only the first that was left unfinished caused it
                if proof.verification:
                    self._tidy(proof.verification, proof.title, model)
                proofs.append(proof)
        return proofs

    def _tidy(self, verification: VerifyResult, title: str, model: LearnedModel) -> None:
        verification.original = verification.ported = title
        verification.weights = self._origin_of_weights(model)
        for culprit in verification.guilty:
            culprit.original_source = list(map(self._unstaged, culprit.original_source))
            culprit.ported_source = list(map(self._unstaged, culprit.ported_source))
            culprit.findings = [replace(one, message=self._unstaged(one.message)) for one in culprit.findings]

    def _unstaged(self, text: str) -> str:
        for script in (self._replay.original, self._replay.ported):
            assert script.stage
            text = script.stage.unstaged(text)
        return text

    def _origin_of_weights(self, model: LearnedModel) -> str:
        return str(model.weights.file) if model.is_given else f"{model.label} at the end of the run"

    def _write_checkpoints(self, checker: ModelChecker, root: Path) -> list[CheckpointResult]:
        accounts = []
        for model in self._models:
            if account := checker.account_of(model):
                target = root / _checkpoint_name(model)
                with staged(target) as partial:
                    shutil.move(model.checkpoint, partial)
                account.notes = [note.replace(str(model.checkpoint), str(target)) for note in account.notes]
                origin = self._origin_of_weights(model)
                accounts.append(replace(account, source=origin, target=str(target), written=[str(target)]))
        return accounts

    # The first line that differs

    def _find_lines(self, result: RunResult, traces: TracePair, port: ScriptRun) -> None:
        steps = len(self._original.steps)
        if first := result.replay.first_divergence:
            line = None
            if first.kind not in ("stopped", "model", "first weights"):  # whose own line is the cause
                line = self._first_line(list(traces.gaps(first.step, _AFTER_A_DIVERGENCE)), _AFTER_A_DIVERGENCE)
            result.first_line = line or self._line_of(first, port)
        elif not result.trains:
            gaps = [gap for gap in traces.gaps(steps, _IN_INFERENCE) if gap.is_from_a_tensor]
            result.first_line = self._first_line(gaps, _IN_INFERENCE)
        elif not result.replay.lockstep:  # or the traces are of runs that have drifted apart
            gaps = [gap for gap in traces.gaps(steps + 1, _BESIDE_TRAINING) if gap.is_from_a_tensor]
            result.stray_value = self._first_line(gaps, _BESIDE_TRAINING)

    def _first_line(self, gaps: list[ValueGap], tolerance: float) -> DifferingLine | None:
        if not gaps:
            return None
        steps = min(gaps[-1].original.step, self._order.steps)
        if gaps[-1].original.step > len(self._original.steps):  # the script's last lines
            steps = self._order.steps
        gap = first_repeatable(gaps, self._control_trace(steps), tolerance)
        if gap is None:
            return None
        assert self._replay.ported.stage and self._replay.ported.stage.port
        seen, port = gap.original, self._replay.ported.stage.port
        original = f"{seen.path}:{seen.line}: {_text_at(self._order.source / seen.path, seen.line)}"
        code = _text_at(port / gap.ported_path, gap.ported_line)
        return DifferingLine(gap.ported_path, gap.ported_line, code, gap.message, seen.step, original)

    def _control_trace(self, steps: int) -> LineTrace:
        tracer = LineTracer(self._shared / "control-trace")
        self._replay.run_script(self._shared, "noise", steps, seed=0, observers=[_OtherChance(), tracer])
        return tracer.read()

    def _line_of(self, difference: StepDifference, port: ScriptRun) -> DifferingLine | None:
        """Where no variable shows a difference: the line at which the replay met it."""
        if difference.kind == "stopped":
            quoted, message = port.raised_at, difference.message
        else:
            quoted = port.steps[difference.step - 1].lines.get(difference.kind)
            message = f"{difference.subject}: {difference.message}"
        quote = split_quote(self._unstaged(quoted or ""))
        return DifferingLine(*quote, message, difference.step) if quote else None


class _OtherChance:
    """An observer that gives a run of the original other draws, wherever the port is not given the original's."""

    def start(self, session: Session) -> None:
        import torch

        wrap(torch, "manual_seed", lambda manual_seed, seed: manual_seed(int(seed) ^ 1))
        torch.manual_seed(0)

    def finish(self, session: Session, monitor: Monitor) -> None:
        pass


def _missing_proof(part: CalledPart, port: ScriptRun) -> ModelProof:
    if part.problem:
        return ModelProof(part.title, problem=part.problem)
    if port.stop is None or port.stop.position.stage == "training":
        return ModelProof(part.title, problem="The port's run did not get that far.", is_ports_fault=True)
    try:
        return ModelProof(part.title, result_of_stop(port.stop, part.title, part.title))
    except PorterError as error:
        return ModelProof(part.title, problem=error.cause, is_ports_fault=True)


def _checkpoint_name(model: LearnedModel) -> str:
    return f"{model.weights.file.stem}.ckpt" if model.is_given else model.checkpoint.name


def _text_at(file: Path, line: int) -> str:
    return readable_lines(file.name, file.read_bytes())[line - 1].strip()
