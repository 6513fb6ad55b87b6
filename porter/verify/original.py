"""Recording the original: its outline, its weights, and every run that a port is compared with."""

import math
import sys
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from porter.checkpoint.pairing import read_state_dict
from porter.errors import PorterError
from porter.mapping import Table, settings
from porter.runtime.adapters import Adapter, adapter_of
from porter.runtime.arguments import form_of
from porter.runtime.differences import compare
from porter.runtime.failures import describe_failure
from porter.runtime.inputs import Inputs
from porter.runtime.loading import imports_of
from porter.runtime.outline import LiveModel, build, title_of
from porter.runtime.paths import ROOT, ancestors, last_name, shown
from porter.runtime.sites import Sites
from porter.runtime.tensors import Layer, Nested, dtype_name, to_numpy
from porter.runtime.values import map_tensors, tensors_in
from porter.verify import probes
from porter.verify.records import MODES, OVERFLOW, ROOT_CALL, CutPlan, Mode, Recording, TensorRecord, Trace
from porter.verify.run import WeightCopy
from porter.verify.runner import ModelRunner, NoiseMeter, Workspace, trainables_by_layer
from porter.verify.state import Snapshot
from porter.verify.witnesses import Recorder

_SHIFT = 0.2  # how far constant weights are moved: enough to show their use, and too little to make outputs explode
_OTHER_KERNELS = 1e-2  # relative L2 error; with gradients on, PyTorch may choose other kernels


@dataclass(frozen=True)
class OriginalSpec:
    """A Module or a MODEL string, and where its weights come from."""

    model: str | Layer
    root: Path | None
    weights: Path | None
    keep_weights: bool
    seed: int
    sites: Sites = field(default_factory=dict)  # of a live model, if its building was watched

    @property
    def weights_from(self) -> str:
        if self.weights:
            return str(self.weights)
        return "the original's own" if self.keep_weights else "freshly initialised"


class TorchOriginal:
    """Builds the model, sets its weights and records it whole."""

    def __init__(self, spec: OriginalSpec, inputs: Inputs, table: Table, workspace: Workspace) -> None:
        workspace.monitor.begin("original", "building")
        self._inputs, self._archive = inputs, workspace.archive
        model, sites = build(spec.model, "torch", spec.root, spec.seed)
        self._build_lazy_layers(model)
        self._live = live = LiveModel(model, sites or spec.sites)
        if isinstance(spec.model, str):
            self._find_drawn_tensors(spec)
        else:
            workspace.cleanup.callback(Snapshot(live, workspace.scratch).restore)
        if spec.weights is not None:
            model.load_state_dict(read_state_dict(spec.weights, model, table=table))
        elif not spec.keep_weights:
            self._move_constant_weights()
        self._runner = self._make_runner(workspace)
        self.recording = self._start_recording(spec)
        self._record_whole()

    def arguments(self, adapter: Adapter) -> tuple[list[Nested], dict[str, Nested]]:
        given = self._inputs.tensors(adapter.framework)
        args, kwargs = map_tensors(given, lambda tensor: adapter.tensor(to_numpy(tensor), dtype_name(tensor)))
        return args, kwargs

    def _build_lazy_layers(self, model: Layer) -> None:
        """They get their weights in their first call."""
        adapter = adapter_of(model)
        if not any(map(adapter.is_unbuilt, (*model.parameters(), *model.buffers()))):
            return
        adapter.prepare(model)
        args, kwargs = self.arguments(adapter)
        try:
            with imports_of(model), adapter.running(model, with_gradients=False, seed=0):
                model(*args, **kwargs)
        except Exception as error:
            raise _does_not_run(describe_failure(error)) from error

    def _find_drawn_tensors(self, spec: OriginalSpec) -> None:
        """No checkpoint holds an unsaved tensor, so the port must compute it; unless it is random, and none could."""
        unsaved = {key: weight for key, weight in self._live.outline.weights.items() if not weight.is_saved}
        if not unsaved:
            return
        twin = LiveModel(*build(spec.model, "torch", spec.root, spec.seed + 1))
        for key in unsaved.keys() & twin.tensors.keys():
            unsaved[key].drawn = to_numpy(twin.tensors[key]).tobytes() != to_numpy(self._live.tensors[key]).tobytes()

    def _move_constant_weights(self) -> None:
        """A bias of zeros or a scale of ones would hide the code that uses it."""
        for key, weight in self._live.outline.distinct_weights().items():
            is_learned = weight.trainable or last_name(key) in settings("verify")["running_statistics"]
            if not is_learned or weight.mean is None or weight.spread != 0:
                continue
            shift = _SHIFT * probes.normal(key, tuple(weight.shape))
            fan_in = math.prod(weight.shape[1:])
            # A scale or a variance keeps its sign.
            moved = weight.mean * np.exp(shift) if weight.mean else shift / math.sqrt(fan_in)
            self._live.adapter.assign(self._live.tensors[key], np.asarray(moved))

    def _make_runner(self, workspace: Workspace) -> ModelRunner:
        live = self._live
        snapshot = Snapshot(live, workspace.archive)
        copies = {}
        for key, weight in live.outline.weights.items():
            weight.stored = snapshot.stored[weight.identity]
            if weight.trainable:
                copies[key] = [WeightCopy(live.tensors[key], np.asarray)]
        return ModelRunner(live, snapshot, self.arguments, workspace, trainables_by_layer(live.outline, copies))

    def _start_recording(self, spec: OriginalSpec) -> Recording:
        arguments = self.arguments(self._live.adapter)
        inputs = [
            TensorRecord(name, dtype_name(tensor), self._archive.put(to_numpy(tensor)))
            for name, tensor in tensors_in(arguments)
        ]
        return Recording(
            model=title_of(spec.model),
            torch_version=str(sys.modules["torch"].__version__),
            seed=spec.seed,
            weights_from=spec.weights_from,
            outline=self._live.outline,
            input_form=form_of(arguments),
            inputs=inputs,
            plain={},
            plans=[],
            skipped=[],
        )

    def _record_whole(self) -> None:
        for mode in MODES:
            trace = Trace(mode, "plain")
            failure = self._record(trace, self._live.distinct_layers(), fallback=None)
            if not failure:
                self.recording.plain[mode] = trace
            elif mode == "eval":
                raise _does_not_run(failure)
            else:
                self.recording.skipped.append(f"Training mode: the original itself raised {failure}")
        if not self.recording.plain["eval"].calls[ROOT_CALL].outputs:
            raise PorterError("The original returns no tensor or number to compare.", "Wrap it in a model that does.")

    def record_for_own_port(self) -> None:
        """Every layer apart, since porter keeps them all. It takes half the time and disk of the next one."""
        for mode, plain in self.recording.plain.items():
            self.record_plan(mode, set(plain.called_layers()))

    def record_for_any_port(self) -> None:
        """Every layer apart; and again for ports that write weightless layers, such as a ReLU, as functions."""
        weighted = {ROOT}.union(*map(ancestors, self._live.outline.weights))
        for mode, plain in self.recording.plain.items():
            called = set(plain.called_layers())
            self.record_plan(mode, called)
            if called - weighted:
                self.record_plan(mode, called & weighted)

    def record_plan(self, mode: Mode, paths: Collection[str]) -> None:
        """Record the runs that are cut at these layers."""
        layers = {path: layer for path, layer in self._live.layers.items() if path in paths}
        real = self._record_real(mode, layers)
        if len(layers) > 1 and not self._reproduces_whole_run(real):
            reason = "the original's layers share tensors in a way that cutting them apart changes"
            self.recording.skipped.append(f"Single layers in {mode} mode: {reason}. The model was checked whole.")
            self.record_plan(mode, [ROOT])
            return
        if any(call.random for call in real.calls.values()):
            real.moments = self._runner.draw(real, layers)
        generated = [Trace(mode, "unit", with_gradients=True)]
        if not real.with_gradients:
            generated.append(Trace(mode, "unit"))
        if mode == "eval":
            generated.append(Trace(mode, "small"))
        for trace in generated:
            self._record(trace, layers, fallback=real)
        self.recording.plans.append(CutPlan(mode, list(layers), [real, *generated]))

    def _record_real(self, mode: Mode, layers: dict[str, Layer]) -> Trace:
        """With gradients, unless they make the original raise."""
        plain, real = self.recording.plain[mode], Trace(mode, "real", with_gradients=True)
        self._record(real, layers, fallback=plain)
        failed = [call for call in real.calls.values() if call.failure]
        if not failed:
            return real
        where, reason = shown(failed[-1].layer), failed[-1].failure
        self.recording.skipped.append(f"Gradients of {where}: with them on, the original raised {reason}")
        real = Trace(mode, "real")
        self._record(real, layers, fallback=plain)
        return real

    def _reproduces_whole_run(self, real: Trace) -> bool:
        if any(call.failure for call in real.calls.values()):
            return False
        cut = real.calls[ROOT_CALL].outputs
        whole = self.recording.plain[real.mode].calls[ROOT_CALL].outputs
        return len(cut) == len(whole) and all(map(self._are_close, whole, cut))

    def _are_close(self, expected: TensorRecord, actual: TensorRecord) -> bool:
        if expected.random:
            return True
        difference = compare(self._archive.get(expected.stored), self._archive.get(actual.stored))
        return not difference.problem and difference.relative_l2 < _OTHER_KERNELS

    def _record(self, trace: Trace, layers: dict[str, Layer], fallback: Trace | None) -> str:
        """Fills the trace, and returns what the model raised."""
        ending = self._runner.run(trace, Recorder(self._live.adapter, trace, self._archive, fallback), layers)
        if trace.probe == "real":
            trace.changed = {key: self._archive.put(array) for key, array in ending.changed.items()}
        self._measure_noise(trace, layers)
        return ending.failure

    def _measure_noise(self, trace: Trace, layers: dict[str, Layer]) -> None:
        """PyTorch's own rounding error: how far the recorded run lies from the same run in float64."""
        meter = NoiseMeter(trace, self._archive)
        self._runner.run(trace, meter, layers, stage="rounding noise")
        for outcome in meter.outcomes.values():
            for seen in outcome.observations:
                if seen.difference:
                    trace.noise[seen.label] = min(seen.difference.error, OVERFLOW)


def _does_not_run(failure: str) -> PorterError:
    remedy = "Check the shape, dtype and range of each input against what the model takes."
    return PorterError(f"The original does not run on this input: it raised {failure}", remedy)
