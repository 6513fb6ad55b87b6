"""Recording the original: its outline, its weights, and every run that a port is compared with."""

import math
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from porter.checkpoint.pairing import read_state_dict
from porter.errors import PorterError
from porter.mapping import settings
from porter.runtime import Inputs, describe_failure, imports_of, to_numpy
from porter.runtime.tensors import dtype_name
from porter.verify import probes, values
from porter.verify.archive import Archive
from porter.verify.building import arguments_from, build, title_of
from porter.verify.metrics import compare
from porter.verify.outline import Subject
from porter.verify.pairing import ancestors
from porter.verify.records import MODES, ROOT, ROOT_CALL, Manifest, Mode, Plan, Probe, Slot, Trace, last_name, shown
from porter.verify.runner import Monitor, Runner, new_trace
from porter.verify.sides.pytorch import TorchSide
from porter.verify.state import Snapshot
from porter.verify.witnesses import Follower, Recorder


class Original:
    """Builds the model, sets its weights and records it whole. A live model is put back when `cleanup` closes."""

    def __init__(
        self,
        model: Any,
        inputs: Inputs,
        *,
        root: Path | None,
        weights: Path | None,
        keep_weights: bool,
        seed: int,
        archive: Archive,
        monitor: Monitor,
        cleanup: ExitStack,
    ) -> None:
        monitor.begin("original", "building")
        side, sites = build(model, "torch", root, seed)
        assert isinstance(side, TorchSide)
        self._side, self._archive, self.arguments = side, archive, arguments_from(inputs)
        self._materialize()
        self.subject = subject = Subject(side, sites)
        if isinstance(model, str):
            self._find_drawn_tensors(model, root, seed)
        else:
            cleanup.callback(Snapshot(subject, archive).restore)
        if weights is not None:
            side.model.load_state_dict(read_state_dict(Path(weights), side.model))
        elif not keep_weights:
            self._move_constant_weights()
        snapshot = Snapshot(subject, archive)
        outline = subject.outline
        for weight in outline["weights"].values():
            weight["stored"] = snapshot.stored[weight["identity"]]
        trainable = {
            key: [(subject.tensors[key], np.asarray)] for key, w in outline["weights"].items() if w["trainable"]
        }
        self._runner = Runner(subject, snapshot, self.arguments, archive, monitor, outline, trainable)
        arguments = self.arguments(side)
        self.manifest = Manifest(
            model=title_of(model),
            torch_version=str(torch.__version__),
            seed=seed,
            weights_from=str(weights) if weights else "the original's own" if keep_weights else "freshly initialised",
            outline=outline,
            input_form=values.form_of(arguments),
            inputs=[self._input(name, tensor) for name, tensor in values.tensors_in(arguments)],
            plain={},
            plans=[],
            skipped=[],
        )
        self._record_whole()

    def _input(self, name: str, tensor: Any) -> Slot:
        stored = self._archive.put(to_numpy(tensor))
        return Slot(name=name, dtype=dtype_name(tensor), stored=stored, feed="same", differentiable=False, random=False)

    def _materialize(self) -> None:
        """Lazy layers get their weights in their first call."""
        model = self._side.model
        if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
            args, kwargs = self.arguments(self._side)
            try:
                with imports_of(model), self._side.running(False, 0):
                    model(*args, **kwargs)
            except Exception as error:
                raise _does_not_run(describe_failure(error)) from error

    def _find_drawn_tensors(self, spec: str, root: Path | None, seed: int) -> None:
        """No checkpoint holds an unsaved tensor, so the port must compute it; unless it is random, and none could."""
        unsaved = {key: w for key, w in self.subject.outline["weights"].items() if w["role"] == "unsaved"}
        if not unsaved:
            return
        twin = Subject(*build(spec, "torch", root, seed + 1)).tensors
        for key in unsaved.keys() & twin.keys():
            unsaved[key]["drawn"] = to_numpy(twin[key]).tobytes() != to_numpy(self.subject.tensors[key]).tobytes()

    def _move_constant_weights(self) -> None:
        """A bias of zeros or a scale of ones would hide the code that uses it."""
        statistics = settings("verify")["running_statistics"]
        for key, weight in self.subject.outline["weights"].items():
            value, shape = weight["mean"], tuple(weight["shape"])
            is_learned = weight["trainable"] or last_name(key) in statistics
            if is_learned and weight["identity"] == key and value is not None and weight["spread"] == 0:
                noise = probes.normal(key, shape)
                moved = value * np.exp(0.2 * noise) if value else 0.2 * noise / math.sqrt(math.prod(shape[1:]))
                self._side.assign(self.subject.tensors[key], moved)

    def _record_whole(self) -> None:
        for mode in MODES:
            trace, failure = self._record(mode, "plain", self.subject.distinct_layers(), None)
            if failure and mode == "eval":
                raise _does_not_run(failure)
            if failure:
                self.manifest["skipped"].append(f"Training mode: the original itself raised {failure}")
            else:
                self.manifest["plain"][mode] = trace
        if not self.manifest["plain"]["eval"]["calls"][ROOT_CALL]["outputs"]:
            raise PorterError("The original returns no tensor or number to compare.", "Wrap it in a model that does.")

    def record_for_any_port(self) -> None:
        """Every layer apart; and again for ports that write weightless layers, such as a ReLU, as functions."""
        outline = self.subject.outline
        weighted = {path for key in outline["weights"] for path in ancestors(key)} | {ROOT}
        for mode, plain in self.manifest["plain"].items():
            called = {call["layer"] for call in plain["calls"].values()}
            self.record_plan(mode, called)
            if called - weighted:
                self.record_plan(mode, called & weighted)

    def record_plan(self, mode: Mode, paths: Collection[str]) -> None:
        layers = {path: layer for path, layer in self.subject.layers.items() if path in paths}
        plain = self.manifest["plain"][mode]
        real, _ = self._record(mode, "real", layers, plain, with_gradients=True)
        if failed := [call for call in real["calls"].values() if call["failure"]]:
            real, _ = self._record(mode, "real", layers, plain)
            where, reason = shown(failed[-1]["layer"]), failed[-1]["failure"]
            self.manifest["skipped"].append(f"Gradients of {where}: with them on, the original raised {reason}")
        if len(layers) > 1 and not self._reproduces(real, plain):
            reason = "the original's layers share tensors in a way that cutting them apart changes"
            self.manifest["skipped"].append(f"Single layers in {mode} mode: {reason}. The model was checked whole.")
            return self.record_plan(mode, [ROOT])
        if any(call["random"] for call in real["calls"].values()):
            real["moments"] = self._runner.draw(real, layers, first_seed=1)
        traces = [real, self._record(mode, "unit", layers, real, with_gradients=True)[0]]
        if failed:
            traces.append(self._record(mode, "unit", layers, real)[0])
        if mode == "eval":
            traces.append(self._record(mode, "small", layers, real)[0])
        self.manifest["plans"].append(Plan(mode=mode, layers=list(layers), traces=traces))
        return None

    def _reproduces(self, real: Trace, plain: Trace) -> bool:
        if any(call["failure"] for call in real["calls"].values()):
            return False
        cut, whole = real["calls"][ROOT_CALL]["outputs"], plain["calls"][ROOT_CALL]["outputs"]
        return len(cut) == len(whole) and all(
            expected["random"] or _are_close(self._archive.get(expected["stored"]), self._archive.get(slot["stored"]))
            for slot, expected in zip(cut, whole, strict=True)
        )

    def _record(
        self, mode: Mode, probe: Probe, layers: dict[str, Any], fallback: Trace | None, with_gradients: bool = False
    ) -> tuple[Trace, str]:
        trace = new_trace(mode, probe, with_gradients)
        ending = self._runner.run(trace, Recorder(self._side, trace, self._archive, fallback), layers)
        if probe == "real":
            trace["changed"] = {key: self._archive.put(array) for key, array in ending.changed.items()}
        self._measure_noise(trace, layers)
        return trace, ending.failure

    def _measure_noise(self, trace: Trace, layers: dict[str, Any]) -> None:
        """PyTorch's own rounding error: how far the recorded run lies from the same run in float64."""
        follower = Follower(trace, self._archive)
        self._runner.run(trace, follower, layers, stage="rounding noise", inside=self._side.in_float64)
        for outcome in follower.outcomes.values():
            for seen in outcome.observations:
                if seen.difference:
                    trace["noise"][seen.label] = min(seen.difference.error, 1e30)


def _are_close(expected: Any, actual: Any) -> bool:
    """Loosely: with gradients on, PyTorch may choose other kernels."""
    difference = compare(expected, actual)
    return not difference.problem and difference.relative_l2 < 1e-2


def _does_not_run(failure: str) -> PorterError:
    remedy = "Check the shape, dtype and range of each input against what the model takes."
    return PorterError(f"The original does not run on this input: it raised {failure}", remedy)
