"""Whether a ported program does what the original does."""

from typing import Any

import numpy as np

from porter.checkpoint.pairing import pair_tensors
from porter.doctor.sides import Side, plain
from porter.mapping.schema import Sample
from porter.runtime import to_tensor

# Of the largest expected magnitude. MindSpore's tanh alone is up to 1e-4 off on CPU.
VALUES, GRADIENTS, WITH_TANH = 2e-5, 1e-4, 5e-4
_ENOUGH_FOR_STATISTICS = 200


class Differs(Exception):
    pass


def compare(what: str, want: Any, got: Any, tolerance: float | None) -> None:
    """With no tolerance the values are random, and only their distribution is compared."""
    if isinstance(want, list):
        if not isinstance(got, list) or len(got) != len(want):
            raise Differs(f"{what}: {got!r:.80}, not a sequence of {len(want)}")
        for index, pair in enumerate(zip(want, got, strict=True)):
            compare(f"{what}[{index}]", pair[0], pair[1], tolerance)
    elif type(want) is not type(got):
        raise Differs(f"{what}: a {type(got).__name__}, not a {type(want).__name__}")
    elif isinstance(want, np.ndarray | float):
        _compare_arrays(what, np.asarray(want), np.asarray(got), tolerance)
    elif tolerance is not None and want != got:
        raise Differs(f"{what}: {got!r}, not {want!r}")


def _compare_arrays(what: str, want: Any, got: Any, tolerance: float | None) -> None:
    if (want.shape, want.dtype) != (got.shape, got.dtype):
        raise Differs(f"{what}: {got.dtype} {got.shape}, not {want.dtype} {want.shape}")
    if tolerance is None:
        _compare_distributions(what, want.astype("f8"), got.astype("f8"))
        return
    bound = 0.0
    if want.dtype.kind in "fc":
        bound = max(tolerance, 4 * np.finfo(want.dtype).eps) * np.abs(want[np.isfinite(want)]).max(initial=0) + 1e-6
    if not (np.allclose(got, want, rtol=0, atol=bound, equal_nan=True) if bound else np.array_equal(got, want)):
        raise Differs(f"{what}: values differ by up to {np.abs(got * 1.0 - want * 1.0).max():.2g}")


def _compare_distributions(what: str, want: Any, got: Any) -> None:
    """Six standard errors for the mean, and a generous band for the spread."""
    if want.size >= _ENOUGH_FOR_STATISTICS:
        margin = 6 * np.sqrt(2 / want.size) * want.std() + 1e-6
        if not (abs(want.mean() - got.mean()) <= margin and abs(want.std() - got.std()) <= margin):
            raise Differs(f"{what}: {got.mean():.3g} ± {got.std():.3g}, not {want.mean():.3g} ± {want.std():.3g}")


def _share_weights(module: Any, cell: Any) -> list[tuple[str, Any, Any]]:
    """Check the fresh weights, move them off their zeros and ones, and copy them to the Cell."""
    originals, ported = module.state_dict(keep_vars=True), cell.state_dict()
    rng, pairs = np.random.default_rng(3), []
    for slot in pair_tensors(module, cell):
        if not (slot.torch_key and slot.cell_key):
            if slot.fill is None and not slot.why:
                raise Differs(f"{slot.torch_key or slot.cell_key} has no partner")
            continue
        ours, theirs = originals[slot.torch_key], ported[slot.cell_key]
        fresh = plain(ours)
        compare(f"fresh {slot.torch_key}", fresh, plain(theirs).reshape(fresh.shape), None)
        if ours.requires_grad != bool(getattr(theirs, "requires_grad", False)):
            raise Differs(f"{slot.torch_key} trains on one side only")
        pairs.append((slot.torch_key, ours, theirs))
    for _, ours, theirs in pairs:
        values = plain(ours)
        if ours.requires_grad:
            values = np.asarray(values + rng.normal(0, 0.1, values.shape), values.dtype)
        ours.data.copy_(to_tensor(values.copy(), "torch"))
        theirs.data.copy_(to_tensor(values.reshape(theirs.shape).copy(), "mindspore"))
    return pairs


def judge(original: Side, port: Side, want: Any, sample: Sample) -> None:
    """`want` is the original's result if it has no model; a model runs as built, then in eval mode."""
    tolerance = None if sample.random else WITH_TANH if sample.uses_tanh else VALUES
    pairs = _share_weights(original.model, port.model) if original.model is not None else []
    compare("result", plain(original.run()) if original.model is not None else want, plain(port.run()), tolerance)
    trained = list({id(ours): (ours, theirs) for _, ours, theirs in pairs if ours.requires_grad}.values())
    floats = original.floats
    expected = original.gradients(floats, [ours for ours, _ in trained]) if sample.gradients else None
    if expected:
        found = port.gradients(floats, [theirs for _, theirs in trained]) or []
        reshaped = [got.reshape(one.shape) for one, got in zip(expected, found, strict=True)]
        if tolerance is not None:
            floor = max(np.abs(one[np.isfinite(one)]).max(initial=0) for one in expected)
            for index, (one, got) in enumerate(zip(expected, reshaped, strict=True)):
                # A gradient that cancels to nothing is rounding noise at the scale of the others.
                with_floor = [np.append(array, array.dtype.type(floor / 10)) for array in (one, got)]
                compare(f"gradient {index}", with_floor[0], with_floor[1], max(tolerance, GRADIENTS))
    if original.model is not None:
        for name, ours, theirs in pairs:
            compare(f"{name} afterwards", plain(ours), plain(theirs).reshape(ours.shape), tolerance)
        original.model.eval()
        port.model.set_train(False)
        compare("result in eval mode", plain(original.run()), plain(port.run()), tolerance)
