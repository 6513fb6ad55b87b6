"""Giving the port the original's weights, and running it against the recording."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from porter.errors import PorterError
from porter.runtime import describe_failure, to_numpy
from porter.verify import cuts
from porter.verify.archive import Archive
from porter.verify.building import build
from porter.verify.judge import Judge
from porter.verify.metrics import compare
from porter.verify.outline import Subject
from porter.verify.pairing import Pairing, ancestors
from porter.verify.records import ROOT, Manifest, Mode, Plan, Trace, last_name
from porter.verify.result import Finding
from porter.verify.runner import MakeArguments, Monitor, Runner, new_trace
from porter.verify.state import Snapshot
from porter.verify.tolerance import Tolerances
from porter.verify.weights import WeightPairs, in_layout_of
from porter.verify.witnesses import Follower, Outcome


class Port:
    """A live model is put back when `cleanup` closes. `scratch` takes what is not part of the recording."""

    def __init__(
        self,
        model: Any,
        manifest: Manifest,
        arguments: MakeArguments,
        *,
        root: Path | None,
        name_map: Mapping[str, str],
        tolerances: Tolerances,
        archive: Archive,
        scratch: Archive,
        monitor: Monitor,
        cleanup: ExitStack,
    ) -> None:
        monitor.begin("port", "building")
        self.subject = Subject(*build(model, "mindspore", root, manifest["seed"]))
        self.manifest, self._tolerances, self._archive, self._scratch = manifest, tolerances, archive, scratch
        self._original = manifest["outline"]
        self._new_runner = partial(
            Runner, self.subject, arguments=arguments, archive=archive, monitor=monitor, original=self._original
        )
        if not isinstance(model, str):
            cleanup.callback(Snapshot(self.subject, scratch).restore)
        called = [call["layer"] for trace in manifest["plain"].values() for call in trace["calls"].values()]
        self.pairing = Pairing(self._original, self.subject.outline, name_map, lambda: called, self._calls_in_order)
        self.weights = WeightPairs(self._original, self.subject.outline, self.pairing)
        self.judge = Judge(tolerances)
        self.merged: dict[Mode, dict[str, str]] = {}  # paired layers that were not cut at, with the reason
        self.whole: dict[Mode, dict[str, Outcome]] = {}
        self._failures: dict[Mode, str] = {}
        self.called_at: dict[str, str] = {}
        ported = self.subject.outline["layers"]
        self.layers = {
            path: self.subject.layers[other]
            for path, other in self.pairing.layers.items()
            if self._original["layers"][path]["canonical"] == path and ported[other]["canonical"] == other
        }

    def _calls_in_order(self) -> list[str]:
        trace = new_trace("eval", "plain")
        follower = Follower(trace, self._archive)
        runner = self._new_runner(Snapshot(self.subject, self._scratch), parameters={})
        runner.run(trace, follower, self.subject.distinct_layers())
        return [outcome.frame.layer for outcome in follower.outcomes.values()]

    def set_weights(self, file: Path | None, keep: bool) -> None:
        """Copy the original's weights, or load or keep the port's own; then check what the port holds."""
        mine, theirs, side = self._original["weights"], self.subject.outline["weights"], self.subject.side
        absent = self._load(file) if file else set()
        for key, other in self.weights.keys.items():
            weight = mine[key]
            # A constant that the port computes itself, and no checkpoint holds, is judged by what it does.
            is_saved = weight["role"] != "unsaved" and theirs[other]["role"] != "unsaved"
            is_free = weight["drawn"] or (weight["role"] != "unsaved" and not is_saved and bool(weight["spread"]))
            if (is_saved and not (file or keep)) or is_free:
                side.assign(
                    self.subject.tensors[other], in_layout_of(theirs[other], self._archive.get(weight["stored"]))
                )
        self.judge.add(self.weights.findings())
        self.judge.add(self._wrong_weights(absent, file))
        self.judge.add(self._lone_weights(has_own=bool(file or keep)))
        parameters: dict[str, dict[int, tuple[Any, Callable[[Any], Any]]]] = defaultdict(dict)
        owners: dict[int, str] = {}
        for key, other in self.weights.keys.items():
            tensor, identity = self.subject.tensors[other], mine[key]["identity"]
            trains = mine[key]["trainable"] and theirs[other]["trainable"]
            if trains and owners.setdefault(id(tensor), identity) == identity:
                parameters[identity][id(tensor)] = tensor, partial(in_layout_of, mine[key])
        copies = {key: list(tensors.values()) for key, tensors in parameters.items()}
        self._runner = self._new_runner(Snapshot(self.subject, self._scratch), parameters=copies)

    def _load(self, file: Path) -> set[str]:
        """With MindSpore's own loader, as the port's users will. Returns the port's tensors that the file lacks."""
        import mindspore

        try:
            loaded = mindspore.load_checkpoint(
                str(file), format=file.suffix[1:] if file.suffix == ".safetensors" else "ckpt"
            )
        except Exception as error:
            cause = f"MindSpore cannot load {file}: {describe_failure(error)}"
            raise PorterError(
                cause, "Give a .ckpt or .safetensors file, such as `porter checkpoint` writes."
            ) from error
        state, theirs = self.subject.side.model.state_dict(), self.subject.outline["weights"]
        usable = {key: value for key, value in loaded.items() if key in state and state[key].shape == value.shape}
        if state and not usable:
            cause = f"None of the {len(loaded)} tensors in {file} has the name and shape of one of the port's."
            raise PorterError(cause, "Convert the weights with `porter checkpoint --model`.")
        self.subject.side.model.load_state_dict(usable, strict=False)
        if unused := [key for key in loaded if key not in state]:
            message = f"The port has no place for {len(unused)} tensors of {file.name}, such as {unused[0]}."
            self.judge.warnings.append(Finding(ROOT, "weights", message))
        present = {theirs[key]["identity"] for key in usable if key in theirs}
        return {
            key for key, weight in theirs.items() if weight["role"] == "parameter" and weight["identity"] not in present
        }

    def _wrong_weights(self, absent: set[str], file: Path | None) -> Iterator[Finding]:
        theirs = self.subject.outline["weights"]
        for key, other in self.weights.keys.items():
            weight = self._original["weights"][key]
            if other in absent:
                yield Finding(weight["layer"], "weights", f"{file and file.name} has no {other} of the right shape.")
            elif "unsaved" not in (weight["role"], theirs[other]["role"]):
                expected = self._archive.get(weight["stored"])
                actual = in_layout_of(weight, to_numpy(self.subject.tensors[other]))
                if not (expected == actual).all():
                    difference = compare(expected, actual, self._tolerances.atol(weight["layer"]))
                    limit = self._tolerances.limit(weight["layer"], theirs[other]["dtype"], "real", False, False, 0)
                    if difference.error > limit:
                        how = difference.detail or f"is up to {difference.maximum:.2g} off"
                        message = f"After loading, its {last_name(key)} {how}."
                        yield Finding(weight["layer"], "weights", message, None, difference.error, limit)

    def _lone_weights(self, has_own: bool) -> Iterator[Finding]:
        layers, paired = self._original["layers"], self.pairing.layers
        called = {call["layer"] for trace in self.manifest["plain"].values() for call in trace["calls"].values()}
        mine, theirs = self.weights.without_partner()
        lone = [(next(p for p in ancestors(key) if p in paired), key, "port", "original") for key in mine]
        lone += [(self.weights.home_of_ported(key), key, "original", "port") for key in theirs]
        for home, key, lacking, having in lone:
            finding = Finding(home, "weights", f"The {lacking} has no counterpart to the {having}'s trainable {key}.")
            owner = self._original["weights"][key]["layer"] if having == "original" else home
            is_unused = owner not in paired and owner not in called
            # A port with weights of its own may hold them in another form, such as three projections in one.
            if is_unused or (has_own and layers[home]["children"]):
                self.judge.warnings.append(finding)
            else:
                yield finding

    def survey(self) -> dict[Mode, list[str]]:
        """Run the port whole, and return the layers to cut at in each mode."""
        chosen: dict[Mode, list[str]] = {}
        unlike: dict[str, str] = {}
        for mode, plain in self.manifest["plain"].items():
            follower = self._follower(plain)
            self._failures[mode] = self._runner.run(plain, follower, self.layers).failure
            self.whole[mode] = follower.outcomes
            unlike |= cuts.unlike_boundaries(plain, follower.outcomes, self.pairing.guessed)
            if self._failures[mode]:  # on the original's values it gets further, so that calls can be counted
                cut = plain.copy()
                cut["probe"] = "real"
                follower = self._follower(cut)
                self._runner.run(cut, follower, self.layers)
            self.merged[mode] = unlike | cuts.uncuttable(plain, follower.outcomes, self.layers)
            chosen[mode] = [path for path in self.layers if path not in self.merged[mode]]
        return chosen

    def _follower(self, trace: Trace) -> Follower:
        return Follower(trace, self._archive, self._tolerances.atol)

    def compare(self, chosen: Mapping[Mode, Collection[str]]) -> None:
        for mode in chosen:
            first, *coarser = (plan for plan in self.manifest["plans"] if plan["mode"] == mode)
            pending = self._follow(first, chosen[mode], None)
            for plan in coarser:
                # A guilty layer that this plan merges into its parent would convict the parent too.
                guilty = {fault.finding.layer for fault in self.judge.faults} - set(plan["layers"])
                innocent = {path for path in pending if not any(path in ancestors(layer) for layer in guilty)}
                if innocent := innocent & set(plan["layers"]):
                    pending = pending - innocent | self._follow(plan, chosen[mode], innocent)
            reason = "Gradients, random code and generated inputs, where the port divides the work differently"
            self.judge.gaps[reason].update(dict.fromkeys(sorted(pending)))
        self.judge.count_gradient_votes()
        self.judge.add(self._dropout_rates())
        for mode, plain in self.manifest["plain"].items():
            self.judge.whole(plain, self.whole[mode], self._failures[mode], chosen[mode])

    def _follow(self, plan: Plan, chosen: Collection[str], only: Collection[str] | None) -> set[str]:
        layers = {path: self.layers[path] for path in set(plan["layers"]).intersection(chosen)}
        unaligned = set()
        for trace in plan["traces"]:
            follower = self._follower(trace)
            ending = self._runner.run(trace, follower, layers)
            unaligned_here = self.judge.isolated(trace, follower, only)
            if trace["probe"] != "real":
                continue
            unaligned = unaligned_here
            self.called_at |= {key: outcome.called_at for key, outcome in follower.outcomes.items()}
            if only is None and not ending.failure:
                self._compare_updates(trace, ending.changed, follower)
            if trace["moments"] and not ending.failure:
                self.judge.random(trace, self._runner.draw(trace, layers, first_seed=1), only)
        return unaligned

    def _compare_updates(self, trace: Trace, changed: Mapping[str, Any], follower: Follower) -> None:
        mine, theirs = self._original["weights"], self.subject.outline["weights"]
        skipped = {call["layer"] for call in trace["calls"].values() if call["random"]}
        skipped |= {outcome.frame.layer for outcome in follower.outcomes.values() if not outcome.returned}
        cut = {outcome.frame.layer for outcome in follower.outcomes.values()}
        for key, weight in mine.items():
            other = self.weights.keys.get(key)
            stored = trace["changed"].get(key)
            home = next(path for path in ancestors(key) if path in cut or path == ROOT)
            if weight["identity"] != key or home in skipped or self.weights.is_dropped(key):
                continue
            if other is None:
                if stored:
                    self.judge.gaps["Updates of tensors that have no counterpart in the port"][key] = None
            elif stored or theirs[other]["identity"] in changed:
                expected = self._archive.get(stored or weight["stored"])
                actual = changed.get(theirs[other]["identity"], to_numpy(self.subject.tensors[other]))
                if expected.shape == tuple(weight["shape"]) and actual.shape == tuple(theirs[other]["shape"]):
                    actual = in_layout_of(weight, actual)
                states = bool(stored), theirs[other]["identity"] in changed
                self.judge.updated(trace, weight["layer"], key, expected, actual, states)

    def _dropout_rates(self) -> Iterator[Finding]:
        """Read off the layers, since a few draws cannot tell 0.1 from 0.11."""
        calls = self.manifest["plain"].get("train", new_trace("train", "plain"))["calls"].values()
        random = {path for call in calls if call["random"] for path in (call["layer"],)}
        for path in dict.fromkeys(call["layer"] for call in calls):
            if path in self.layers and "Loss" not in self._original["layers"][path]["stock"]:
                rate = self._original["layers"][path]["attributes"].get("dropout rate")
                other = self.subject.outline["layers"][self.pairing.layers[path]]["attributes"].get("dropout rate")
                if path in random and rate is not None and other is not None and abs(rate - other) > 1e-6:
                    yield Finding(
                        path, "dropout", f"Its dropout rate is {other:.4g}, the original's {rate:.4g}.", "train"
                    )
