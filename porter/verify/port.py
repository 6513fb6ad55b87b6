"""Running the port against the recording of its original."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from porter.mapping import Table
from porter.runtime.outline import LiveModel, build
from porter.runtime.pairing.rows import layer_rows
from porter.runtime.pairing.structure import LayerPairs, LayerTree
from porter.runtime.pairing.weights import WeightPairs, in_layout_of
from porter.runtime.paths import ROOT, ancestors, is_inside
from porter.runtime.sites import Sites
from porter.runtime.tensors import Array, Layer, to_numpy
from porter.verify import cuts
from porter.verify.judge import Judge
from porter.verify.port_weights import PortWeights
from porter.verify.records import CutPlan, Mode, Recording, Trace
from porter.verify.result import LayerFinding
from porter.verify.runner import MakeArguments, ModelRunner, Workspace, trainables_by_layer
from porter.verify.state import Snapshot
from porter.verify.tolerance import Tolerances
from porter.verify.witnesses import Follower, Outcome

_SAME_RATE = 1e-6  # `1 - keep_prob` is rounded


@dataclass(frozen=True)
class PortSpec:
    """A Cell or a MODEL string, where its weights come from, and how it is to be compared."""

    model: str | Layer
    root: Path | None
    weights: Path | None
    keep_weights: bool
    name_map: Mapping[str, str]
    tolerances: Tolerances
    table: Table
    sites: Sites = field(default_factory=dict)  # of a live model, if its building was watched
    compiled: bool = False  # also compare it with itself in graphs

    def build(self, seed: int, workspace: Workspace) -> LiveModel:
        workspace.monitor.begin("port", "building")
        model, sites = build(self.model, "mindspore", self.root, seed)
        live = LiveModel(model, sites or self.sites)
        if not isinstance(self.model, str):
            workspace.cleanup.callback(Snapshot(live, workspace.scratch).restore)
        return live


@dataclass
class Survey:
    """What the uncut port did in one mode."""

    outcomes: dict[str, Outcome]
    failure: str
    merged: dict[str, str] = field(default_factory=dict)  # paired layers that cannot be cut at, with the reason
    cuts: list[str] = field(default_factory=list)  # all the other paired layers


class PortUnderTest:
    """Call `survey`, have the original recorded for those cuts if it is not yet, and then call `compare`."""

    def __init__(self, spec: PortSpec, recording: Recording, arguments: MakeArguments, workspace: Workspace) -> None:
        self.spec, self.recording = spec, recording
        self._arguments, self._workspace = arguments, workspace
        self.live = spec.build(recording.seed, workspace)
        self.rows = layer_rows(spec.table)
        self.judge = Judge(spec.tolerances)
        self.surveys: dict[Mode, Survey] = {}
        self.called_at: dict[str, str] = {}
        original_tree = LayerTree(recording.outline, self.rows, recording.called_layers)
        ported_tree = LayerTree(self.live.outline, self.rows, self._calls_in_order)
        self.pairs = LayerPairs(original_tree, ported_tree, self.rows, spec.name_map)
        self.weight_pairs = WeightPairs(recording.outline, self.live.outline, self.pairs, self.rows)
        self.layers = self._paired_layers()
        weights = PortWeights(self.live, self.weight_pairs, workspace.archive, self.judge)
        weights.set(spec.weights, spec.keep_weights, recording.called_layers())
        self._runner = self._new_runner()
        self._runner.trainables = trainables_by_layer(recording.outline, weights.trainable_copies())

    def _new_runner(self) -> ModelRunner:
        snapshot = Snapshot(self.live, self._workspace.scratch)
        return ModelRunner(self.live, snapshot, self._arguments, self._workspace, trainables={})

    def _calls_in_order(self) -> list[str]:
        trace = Trace("eval", "plain")
        follower = Follower(trace, self._workspace.archive)
        self._new_runner().run(trace, follower, self.live.distinct_layers())
        return [outcome.call.layer for outcome in follower.outcomes.values()]

    def _paired_layers(self) -> dict[str, Layer]:
        """The port's live layers by the original's paths, each once."""
        distinct, distinct_in_port = set(self.recording.outline.distinct_layers()), self.live.distinct_layers()
        return {
            path: distinct_in_port[partner]
            for path, partner in self.pairs.layers.items()
            if path in distinct and partner in distinct_in_port
        }

    def _follower(self, trace: Trace) -> Follower:
        return Follower(trace, self._workspace.archive, self.spec.tolerances.atol)

    def survey(self) -> None:
        """Run the port whole, and choose the layers to cut at in each mode."""
        unlike: dict[str, str] = {}
        for mode, plain in self.recording.plain.items():
            follower = self._follower(plain)
            survey = Survey(follower.outcomes, self._runner.run(plain, follower, self.layers).failure)
            unlike |= cuts.unlike_boundaries(plain, follower.outcomes, self.pairs.guessed)
            if survey.failure:  # on the original's values it gets further, so that calls can be counted
                forced = replace(plain, probe="real")
                follower = self._follower(forced)
                self._runner.run(forced, follower, self.layers)
            survey.merged = unlike | cuts.uncuttable(plain, follower.outcomes, self.layers)
            survey.cuts = [path for path in self.layers if path not in survey.merged]
            self.surveys[mode] = survey

    def is_merged(self, path: str) -> bool:
        return any(path in survey.merged for survey in self.surveys.values())

    def compare(self) -> None:
        for mode in self.surveys:
            self._compare_layers(mode)
        self.judge.count_gradient_votes()
        self.judge.add(self._other_dropout_rates())
        for mode, survey in self.surveys.items():
            self.judge.whole(self.recording.plain[mode], survey.outcomes, survey.failure, survey.cuts)

    def _compare_layers(self, mode: Mode) -> None:
        """By the finest plan, and by a coarser one for the layers whose code that one divides differently."""
        finest, *coarser = (plan for plan in self.recording.plans if plan.mode == mode)
        unaligned = self._follow(finest, only=None)
        for plan in coarser:
            # A guilty layer that this plan merges into its parent would convict the parent too.
            merged_guilty = self.judge.guilty_layers().difference(plan.layers)
            retried = {
                path
                for path in unaligned.intersection(plan.layers)
                if not any(is_inside(guilty, path) for guilty in merged_guilty)
            }
            if retried:
                unaligned = (unaligned - retried) | self._follow(plan, only=retried)
        for path in sorted(unaligned):
            what = "Gradients, random code and generated inputs, where the port divides the work differently"
            self.judge.note_unchecked(what, path)

    def _follow(self, plan: CutPlan, only: Collection[str] | None) -> set[str]:
        """Returns the layers whose own code is not the same part of the model on both sides."""
        layers = {path: self.layers[path] for path in set(plan.layers).intersection(self.surveys[plan.mode].cuts)}
        unaligned: set[str] = set()
        for trace in plan.traces:
            follower = self._follower(trace)
            ending = self._runner.run(trace, follower, layers)
            unaligned_here = self.judge.isolated(trace, follower, only)
            if trace.probe != "real":
                continue
            unaligned = unaligned_here
            self.called_at |= {key: outcome.called_at for key, outcome in follower.outcomes.items()}
            if ending.failure:
                continue
            if only is None:
                self._compare_updates(trace, ending.changed, follower)
            if trace.moments:
                self.judge.random(trace, self._runner.draw(trace, layers), only)
        return unaligned

    def _compare_updates(self, trace: Trace, changed: Mapping[str, Array], follower: Follower) -> None:
        cut = {outcome.call.layer for outcome in follower.outcomes.values()} | {ROOT}
        random = {call.layer for call in trace.calls.values() if call.random}
        crashed = {outcome.call.layer for outcome in follower.outcomes.values() if not outcome.returned}
        for key in self.recording.outline.distinct_weights():
            home = next(path for path in ancestors(key) if path in cut)
            if home in random or home in crashed or self.weight_pairs.is_dropped(key):
                continue
            if key in self.weight_pairs.fitting:
                self._compare_update(trace, key, changed)
            elif key in trace.changed:
                self.judge.note_unchecked("Updates of tensors that have no counterpart in the port", key)

    def _compare_update(self, trace: Trace, key: str, changed: Mapping[str, Array]) -> None:
        partner = self.weight_pairs.fitting[key]
        weight, ported = self.recording.outline.weights[key], self.live.outline.weights[partner]
        changed_in_port = ported.identity in changed
        if key not in trace.changed and not changed_in_port:
            return
        expected = self._workspace.archive.get(trace.changed.get(key, weight.stored))
        actual = changed[ported.identity] if changed_in_port else to_numpy(self.live.tensors[partner])
        if expected.shape == tuple(weight.shape) and actual.shape == tuple(ported.shape):
            actual = in_layout_of(weight, actual)
        self.judge.updated(trace, key, expected, actual, changed_in_port)

    def _other_dropout_rates(self) -> Iterator[LayerFinding]:
        """Read off the layers, since a few draws cannot tell 0.1 from 0.11."""
        if "train" not in self.recording.plain:
            return
        calls = self.recording.plain["train"].calls.values()
        for path in dict.fromkeys(call.layer for call in calls if call.random and call.layer in self.layers):
            layer, ported = self.recording.outline.layers[path], self.live.outline.layers[self.pairs.layers[path]]
            rate, ported_rate = layer.attributes.get("dropout rate"), ported.attributes.get("dropout rate")
            if rate is None or ported_rate is None or "Loss" in layer.stock:  # a loss's `p` is a norm's degree
                continue
            if abs(rate - ported_rate) > _SAME_RATE:
                message = f"Its dropout rate is {ported_rate:.4g}, the original's {rate:.4g}."
                yield LayerFinding(path, "dropout", message, "train")
