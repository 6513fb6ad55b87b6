"""Saying why weights do not fit a model, and which rule would make them."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from porter.checkpoint.account import ERRORS, CheckpointMismatch, CheckpointResult, TensorEntry
from porter.checkpoint.tree import Side
from porter.runtime.pairing.slots import Slot

_SEARCHED = 25  # a fuzzy search for each of thousands of keys would take minutes
_LISTED = 5


def add_nearest_names(entries: Sequence[TensorEntry], slots: Sequence[Slot], side: Side, to: Side) -> None:
    sought = {slot.key(to): slot.key(side) for slot in slots}
    unused = [entry.source for entry in entries if entry.source and entry.status == "unused"]
    names = unused or [entry.source for entry in entries if entry.source]
    for count, entry in enumerate(entry for entry in entries if entry.status == "missing"):
        key = sought.get(entry.target) or str(entry.target)
        entry.note = "not in the checkpoint" if key == entry.target else f"the checkpoint has no {key}"
        if count < _SEARCHED and (nearest := difflib.get_close_matches(key, names, 1, 0)):
            entry.note += f"; the nearest name is {nearest[0]}"


def mismatch_error(result: CheckpointResult, slots: Sequence[Slot], side: Side, to: Side) -> CheckpointMismatch:
    errors = [entry for entry in result.tensors if entry.status in ERRORS]
    counts = " and ".join(f"{count} {status}" for status, count in Counter(e.status for e in errors).items())
    lines = [f"  {entry.target}: {entry.note}" for entry in errors[1:_LISTED]]
    if len(errors) > _LISTED:
        lines.append(f"  and {len(errors) - _LISTED} more")
    hints = [*_prefix_hint(result.tensors, slots, side, to), *_transpose_hint(result.tensors)]
    error = CheckpointMismatch(
        f"{result.source} does not fit the model ({counts}). {errors[0].target}: {errors[0].note}.",
        "\n".join([*lines, *(hints or ["Check that the weights belong to this model; --rename maps other names."])]),
    )
    error.result = result
    return error


def _prefix_hint(entries: Sequence[TensorEntry], slots: Sequence[Slot], side: Side, to: Side) -> list[str]:
    targets = {entry.target for entry in entries if entry.status == "missing"}
    missing = {key for slot in slots if slot.key(to) in targets and (key := slot.key(side))}
    unused = {entry.source for entry in entries if entry.source and entry.status == "unused"}
    votes = Counter(f"^={prefix}" for prefix in _prefixes(missing, unused))
    votes += Counter(f"^{re.escape(prefix)}=" for prefix in _prefixes(unused, missing))
    return [f"--rename '{rule}' would match {count} of the missing tensors." for rule, count in votes.most_common(1)]


def _prefixes(longer: set[str], shorter: set[str]) -> list[str]:
    cuts = ((key, dot.end()) for key in sorted(longer) for dot in re.finditer(r"\.", key))
    return [key[:cut] for key, cut in cuts if key[cut:] in shorter]


def _transpose_hint(entries: Sequence[TensorEntry]) -> list[str]:
    matrices = [
        e for e in entries if e.source_shape and e.shape and len(e.shape) == 2 and "transposed" not in e.actions
    ]
    flipped = [e for e in matrices if e.status == "misshapen" and e.shape and e.source_shape == e.shape[::-1]]
    if not flipped:
        return []
    endings = sorted({re.escape(".".join(str(entry.source).split(".")[-2:])) for entry in flipped})
    return [
        f"{len(flipped)} matrices would fit transposed: --transpose '({'|'.join(endings)})$'. "
        "A square matrix fits either way, so check that the pattern covers those of the same layer class."
    ]
