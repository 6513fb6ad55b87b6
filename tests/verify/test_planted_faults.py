"""Faults in different layers are planted together, which is both faster and harder than one at a time."""

import subprocess
import sys

import pytest

from porter.verify import verify_port
from tests.verify.building import guilty
from tests.verify.planting import FAULTS, INPUTS, ZOO, models


def batches():
    source, found = (ZOO / "ported.py").read_text(), []

    def clash(one, other):
        spans = [range(source.index(fault.old), source.index(fault.old) + len(fault.old)) for fault in (one, other)]
        hides = "option not passed" in (one.kind, other.kind) and "layer.attention" in (one.layer, other.layer)
        return one.model != other.model or one.layer == other.layer or set(spans[0]) & set(spans[1]) or hides

    for fault in FAULTS:
        batch = next((batch for batch in found if not any(clash(fault, other) for other in batch)), None)
        found.append([fault]) if batch is None else batch.append(fault)
    return found


@pytest.mark.parametrize("faults", batches(), ids=lambda faults: f"{faults[0].model}-{faults[0].kind}")
def test_every_guilty_layer_is_listed_and_no_other(faults, tmp_path):
    result = verify_port(*models(faults[0].model, tmp_path, *faults))
    assert sorted(guilty(result)) == sorted(fault.layer for fault in faults)


def test_no_fault_is_missed_in_a_process_whose_kernels_run_in_the_background(tmp_path):
    """`launch_blocking` does nothing once an operation has run, as in a user's own test suite."""
    program = f"""
import pathlib, mindspore
mindspore.ops.ones(1).asnumpy()
from tests.verify import test_planted_faults as here
here.test_every_guilty_layer_is_listed_and_no_other(here.batches()[0], pathlib.Path({str(tmp_path)!r}))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ZOO.parents[2], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", INPUTS)
def test_the_correct_port_passes(name, tmp_path):
    result = verify_port(*models(name, tmp_path))
    assert (result.ok, result.first_divergence) == (True, None)
    assert {layer.status for layer in result.layers} == {"ok"}
    assert all(layer.gradient_error is not None for layer in result.layers)


def test_the_first_divergence_is_explained(tmp_path):
    faults = [f for f in FAULTS if f.layer in ("layer.act", "norm")]
    result = verify_port(*models("Transformer", tmp_path, *faults))
    first, second = result.guilty
    assert (result.first_divergence, second.layer) == ("layer.act", "norm")
    assert result.max_error < 1e-3
    assert first.original_source[0].endswith("self.act = nn.GELU()")
    assert first.ported_source[0].startswith(f"{tmp_path / 'ported.py'}:")
    assert "approximate=False" in first.advice[0]
    assert "1e-06 in the port and 1e-05 in the original" in second.advice[0]
