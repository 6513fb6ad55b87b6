import numpy as np
import pytest

from porter.replay.compare import judge, step_errors
from porter.replay.records import StepRecord, sketch


def run(*losses):
    return [StepRecord(loss) for loss in losses]


def failing_steps(original, ported, *noise):
    return [one.step for one in judge(original, ported, [step_errors(original, n) for n in noise], 1e-4).differences]


def test_noise_excuses_an_error_only_from_the_step_at_which_it_shows():
    original, ported = run(1, 1, 1, 1), run(1.00005, 1.001, 1.001, 1.1)
    assert failing_steps(original, ported) == [2, 3, 4]
    assert failing_steps(original, ported, run(1, 1, 1.0005, 1)) == [2, 4]


def test_nan_agrees_only_with_nan_and_excuses_nothing():
    nan = float("nan")
    assert failing_steps(run(1, nan, nan), run(nan, 1, nan), run(nan, 1, 1)) == [1, 2]


@pytest.mark.parametrize("where", [0, 12_345, -1])
def test_a_sketch_keeps_every_entry_and_the_size_of_a_difference(where):
    weights, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    changed = weights.copy()
    changed[where] += 0.5
    assert np.linalg.norm(sketch(changed) - sketch(weights)) == pytest.approx(0.5)
    assert np.linalg.norm(sketch(noise)) == pytest.approx(np.linalg.norm(noise), rel=0.05)
