"""Whether a ported program does what the original does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from porter.doctor.edges import Leeway
from porter.doctor.programs import Program
from porter.doctor.sides import ProgramSide, plain
from porter.mapping import Table
from porter.runtime.differences import largest_gap, peak
from porter.runtime.distributions import gap_between_samples
from porter.runtime.pairing.keys import pair_tensors
from porter.runtime.tensors import Array, Nested, Tensor

# These two are relative to the largest expected magnitude.
_GRADIENTS = 1e-4  # long sums, which the frameworks add up in different orders
_WITH_TANH = 5e-4  # MindSpore's tanh alone is up to 1e-4 off on CPU
_ONLY_FLOAT64_REACHES = 1e-9  # a relative leeway below this is meant for float64 values
_LAST_PLACES = 4  # no dtype is held to fewer units in its last place
_SHIFT_OF_WEIGHTS = 0.1  # enough for a wrong use of a bias or a scale to show


class Differs(Exception):
    """The port's values are not the original's."""


class _WeightPair(NamedTuple):
    name: str
    original: Tensor
    ported: Tensor


def compare(what: str, expected: Nested, actual: Nested, leeway: Leeway | None) -> None:
    """With no leeway the values are random, and only their distribution is compared."""
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            raise Differs(f"{what}: {actual!r:.80}, not a sequence of {len(expected)}")
        for index, item in enumerate(expected):
            compare(f"{what}[{index}]", item, actual[index], leeway)
    elif type(expected) is not type(actual):
        raise Differs(f"{what}: a {type(actual).__name__}, not a {type(expected).__name__}")
    elif isinstance(expected, np.ndarray | float):
        _compare_arrays(what, np.asarray(expected), np.asarray(actual), leeway)
    elif leeway is not None and expected != actual:
        raise Differs(f"{what}: {actual!r}, not {expected!r}")


def _compare_arrays(what: str, expected: Array, actual: Array, leeway: Leeway | None) -> None:
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        raise Differs(f"{what}: {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}")
    if leeway is None:
        if gap := gap_between_samples(_finite_part(expected), _finite_part(actual)):
            raise Differs(f"{what}: {gap}")
        return
    if expected.dtype.kind not in "biufc":
        if not np.array_equal(expected, actual):
            raise Differs(f"{what}: {actual!r:.80}, not {expected!r:.80}")
        return
    if leeway.nan_is_undefined:
        defined = ~np.isnan(expected)
        expected, actual = expected[defined], actual[defined]
    largest = largest_gap(expected, actual)
    if largest and largest > _allowed_gap(expected, leeway):
        raise Differs(f"{what}: values differ by up to {largest:.2g}, as in {_worst_pair(expected, actual)}")


def _finite_part(values: Array) -> Array:
    """An infinity has no place in a mean or a spread."""
    return values[np.isfinite(values)] if values.dtype.kind == "f" else values


def _worst_pair(expected: Array, actual: Array) -> str:
    are_same = (expected == actual) | ((expected != expected) & (actual != actual))
    with np.errstate(invalid="ignore"):
        place = np.argmax(np.where(are_same, 0, np.abs(expected * 1.0 - actual * 1.0)))  # NaN counts as the largest
    return f"{actual.flat[place]} not {expected.flat[place]}"


def _allowed_gap(expected: Array, leeway: Leeway) -> float:
    if expected.dtype.kind not in "fc":
        return 0.0
    precision = np.finfo(expected.dtype)
    if leeway.relative < _ONLY_FLOAT64_REACHES and precision.bits < 64:
        leeway = Leeway()
    relative = max(leeway.relative, _LAST_PLACES * float(precision.eps))
    return relative * peak(expected) + leeway.absolute


def leeway_for_sample(program: Program, leeway: Leeway) -> Leeway | None:
    if program.sample.random:
        return None
    if program.sample.uses_tanh and leeway.relative >= _ONLY_FLOAT64_REACHES:
        return replace(leeway, relative=max(leeway.relative, _WITH_TANH))
    return leeway


def judge_function(original: ProgramSide, port: ProgramSide, expected: Nested, program: Program) -> None:
    """For a program without a model, whose original has given `expected`."""
    compare("result", expected, plain(port.run()), leeway_for_sample(program, program.leeway))
    _judge_gradients(original, port, [], program)


def judge_model(original: ProgramSide, port: ProgramSide, program: Program, table: Table) -> None:
    """The models run as built, and then in eval mode."""
    leeway = leeway_for_sample(program, program.leeway)
    pairs = _pair_weights(original, port, table)
    _share_weights(original, port, pairs)
    compare("result", plain(original.run()), plain(port.run()), leeway)
    trained = {id(pair.original): pair for pair in pairs if pair.original.requires_grad}
    _judge_gradients(original, port, list(trained.values()), program)
    for pair in pairs:
        after = plain(pair.ported).reshape(pair.original.shape)
        compare(f"{pair.name} afterwards", plain(pair.original), after, _with_undefined_nan(program))
    for side in (original, port):
        side.adapter.set_training(side.model, False)
    compare("result in eval mode", plain(original.run()), plain(port.run()), leeway)


def _with_undefined_nan(program: Program) -> Leeway | None:
    """For what is no result: the usual leeway, whatever the edge case."""
    return leeway_for_sample(program, Leeway(nan_is_undefined=program.leeway.nan_is_undefined))


def _pair_weights(original: ProgramSide, port: ProgramSide, table: Table) -> list[_WeightPair]:
    """Also checks that the fresh weights are drawn alike."""
    originals = original.adapter.saved_tensors(original.model)
    ported = port.adapter.saved_tensors(port.model)
    pairs = []
    for slot in pair_tensors(original.model, port.model, table):
        if not (slot.torch_key and slot.cell_key):
            if slot.fill is None and not slot.why:
                raise Differs(f"{slot.torch_key or slot.cell_key} has no partner")
            continue
        pair = _WeightPair(slot.torch_key, originals[slot.torch_key], ported[slot.cell_key])
        fresh = plain(pair.original)
        compare(f"fresh {pair.name}", fresh, plain(pair.ported).reshape(fresh.shape), None)
        if pair.original.requires_grad != bool(getattr(pair.ported, "requires_grad", False)):
            raise Differs(f"{pair.name} trains on one side only")
        pairs.append(pair)
    return pairs


def _share_weights(original: ProgramSide, port: ProgramSide, pairs: list[_WeightPair]) -> None:
    """Move the weights off their zeros and ones, and give both models the same."""
    random = np.random.default_rng(3)
    for pair in pairs:
        values = plain(pair.original)
        if pair.original.requires_grad:
            values = np.asarray(values + random.normal(0, _SHIFT_OF_WEIGHTS, values.shape), values.dtype)
        original.adapter.write(pair.original, values)
        port.adapter.write(pair.ported, values)


def _judge_gradients(original: ProgramSide, port: ProgramSide, trained: list[_WeightPair], program: Program) -> None:
    if not program.sample.gradients:
        return
    floats = original.floats
    try:
        expected = original.gradients(floats, [pair.original for pair in trained])
    except (RuntimeError, TypeError, ValueError):
        if port.model is not None:
            port.run()  # PyTorch's has run once more too, which a batch count shows
        return  # PyTorch has nothing to differentiate
    found = port.gradients(floats, [pair.ported for pair in trained])
    actual = [gradient.reshape(wanted.shape) for wanted, gradient in zip(expected, found, strict=True)]
    if leeway := _with_undefined_nan(program):
        compare_gradients(expected, actual, leeway)


def compare_gradients(expected: list[Array], actual: list[Array], leeway: Leeway) -> None:
    leeway = replace(leeway, relative=max(leeway.relative, _GRADIENTS))
    # A gradient that cancels to nothing is rounding noise at the scale of the others, so each gets an element
    # of a tenth of the largest.
    floor = max(map(peak, expected), default=0) / 10
    for index, pair in enumerate(zip(expected, actual, strict=True)):
        wanted, got = (np.append(array, array.dtype.type(floor)) for array in pair)
        compare(f"gradient {index}", wanted, got, leeway)
