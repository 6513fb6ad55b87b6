"""Giving the port its weights, and checking what it then holds."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from porter.errors import PorterError
from porter.runtime.differences import compare
from porter.runtime.failures import describe_failure
from porter.runtime.outline import LiveModel, WeightRecord
from porter.runtime.pairing.weights import WeightPairs, in_layout_of
from porter.runtime.paths import ROOT, last_name
from porter.runtime.tensors import Tensor, to_numpy
from porter.verify.archive import Archive
from porter.verify.judge import Judge
from porter.verify.result import LayerFinding
from porter.verify.run import WeightCopy
from porter.verify.weight_checks import structural_findings


class PortWeights:
    def __init__(self, live: LiveModel, pairs: WeightPairs, archive: Archive, judge: Judge) -> None:
        self._live, self._pairs, self._archive, self._judge = live, pairs, archive, judge
        self._original, self._ported = pairs.original.weights, pairs.ported.weights

    def set(self, file: Path | None, keep: bool, called: list[str]) -> None:
        """Copy the original's weights, or load or keep the port's own. `called` are the layers that the input uses."""
        has_own = file is not None or keep
        absent = self._load(file) if file else []
        for key, partner in self._pairs.fitting.items():
            if _must_be_copied(self._original[key], self._ported[partner], has_own):
                array = self._archive.get(self._original[key].stored)
                self._live.adapter.assign(self._live.tensors[partner], in_layout_of(self._ported[partner], array))
        self._judge.add(structural_findings(self._pairs))
        for key, partner in self._pairs.fitting.items():
            if file and partner in absent:
                message = f"{file.name} has no {partner} of the right shape."
                self._judge.add([LayerFinding(self._original[key].layer, "weights", message)])
            else:
                self._judge.add(self._wrong_values(key, partner))
        self._report_lone(has_own, called)

    def trainable_copies(self) -> dict[str, list[WeightCopy]]:
        """By the first key of each parameter of the original. A port that does not tie them has several."""
        copies: dict[str, list[WeightCopy]] = defaultdict(list)
        seen = set()
        for key, partner in self._pairs.fitting.items():
            weight, ported = self._original[key], self._ported[partner]
            if weight.trainable and ported.trainable and ported.identity not in seen:
                seen.add(ported.identity)
                copies[weight.identity].append(WeightCopy(self._live.tensors[partner], partial(in_layout_of, weight)))
        return dict(copies)

    def _load(self, file: Path) -> list[str]:
        """Returns the port's parameters that the file lacks."""
        loaded, state = read_with_mindspore(file), self._live.model.state_dict()
        usable = {key: value for key, value in loaded.items() if key in state and state[key].shape == value.shape}
        if state and not usable:
            cause = f"None of the {len(loaded)} tensors in {file} has the name and shape of one of the port's."
            raise PorterError(cause, "Convert the weights with `porter checkpoint --model`.")
        self._live.model.load_state_dict(usable, strict=False)
        if unused := [key for key in loaded if key not in state]:
            message = f"The port has no place for {len(unused)} tensors of {file.name}, such as {unused[0]}."
            self._judge.warnings.append(LayerFinding(ROOT, "weights", message))
        present = {self._ported[key].identity for key in usable if key in self._ported}
        return [key for key, one in self._ported.items() if one.role == "parameter" and one.identity not in present]

    def _wrong_values(self, key: str, partner: str) -> Iterator[LayerFinding]:
        weight, ported = self._original[key], self._ported[partner]
        if not (weight.is_saved and ported.is_saved):
            return
        expected = self._archive.get(weight.stored)
        actual = in_layout_of(weight, to_numpy(self._live.tensors[partner]))
        if (expected == actual).all():
            return
        difference = compare(expected, actual, self._judge.tolerances.atol(weight.layer))
        limit = self._judge.tolerances.limit(weight.layer, ported.dtype)
        if difference.error > limit:
            how = difference.detail or f"is up to {difference.maximum:.2g} off"
            message = f"After loading, its {last_name(key)} {how}."
            yield LayerFinding(weight.layer, "weights", message, error=difference.error, tolerance=limit)

    def _report_lone(self, has_own: bool, called: list[str]) -> None:
        def report(home: str, message: str, is_used: bool) -> None:
            finding = LayerFinding(home, "weights", message)
            # A port with weights of its own may hold them in another form, such as three projections in one.
            may_be_fused = has_own and self._pairs.original.layers[home].children
            if is_used and not may_be_fused:
                self._judge.add([finding])
            else:
                self._judge.warnings.append(finding)

        for key in self._pairs.lone_in_original():
            home, owner = self._pairs.home_of(key), self._original[key].layer
            message = f"The port has no counterpart to the original's trainable {key}."
            report(home, message, is_used=owner == home or owner in called)
        for key in self._pairs.lone_in_port():
            message = f"The original has no counterpart to the port's trainable {key}."
            report(self._pairs.home_of_ported(key), message, is_used=True)


def _must_be_copied(weight: WeightRecord, ported: WeightRecord, port_has_own: bool) -> bool:
    """A constant that the port computes itself, and no checkpoint holds, is judged by what it does."""
    if not weight.is_saved:
        return weight.drawn
    if not ported.is_saved:
        return bool(weight.spread)  # no file can give it to the port
    return not port_has_own


def read_with_mindspore(file: Path) -> dict[str, Tensor]:
    """With MindSpore's own loader, as the port's users will."""
    import mindspore

    kind = "safetensors" if file.suffix == ".safetensors" else "ckpt"
    try:
        return dict(mindspore.load_checkpoint(str(file), format=kind))
    except Exception as error:
        cause = f"MindSpore cannot load {file}: {describe_failure(error)}"
        raise PorterError(cause, "Give a .ckpt or .safetensors file, such as `porter checkpoint` writes.") from error
