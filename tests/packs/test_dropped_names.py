"""Names that old scripts import from transformers, and that its new releases lack."""

import numpy as np
import pytest

import porter
from tests.libraries.conftest import write
from tests.training.loop_runner import converted

TRAINING = """
weight = nn.Parameter(torch.tensor([1.0, -2.0]))
optimizer = AdamW([weight], lr=0.1, weight_decay=0.5, correct_bias={corrects})
for _ in range(3):
    optimizer.zero_grad()
    (weight**2 * torch.tensor([1.0, 1e-5])).sum().backward()
    optimizer.step()
result = weight
"""


def by_formula(corrects):
    weight, mean, square = np.array([1.0, -2.0]), 0, 0
    for step in (1, 2, 3):
        gradient = 2 * weight * [1.0, 1e-5]  # so small that eps counts
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        rate = 0.1 * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step) if corrects else 0.1
        weight = (weight - rate * mean / (square**0.5 + 1e-6)) * (1 - 0.1 * 0.5)
    return weight


@pytest.mark.parametrize("corrects", [True, False])
def test_adamw_follows_the_old_formula(corrects, tmp_path):
    program = converted("from transformers import AdamW\n" + TRAINING.format(corrects=corrects))
    np.testing.assert_allclose(program.ported(tmp_path), by_formula(corrects), rtol=1e-5)


@pytest.mark.parametrize(("release", "callee"), [("", "ms_compat.TransformersAdamW"), ("class AdamW: ...", "AdamW")])
def test_the_row_stands_in_only_where_the_release_lacks_the_name(release, callee, tmp_path):
    script = "from transformers import AdamW, Kept\n\noptimizer = AdamW([])\n"
    write(tmp_path / "src", {"transformers/__init__.py": f"Kept = 1\n{release}\n", "run.py": script})
    porter.convert(tmp_path / "src", tmp_path / "out")
    text = (tmp_path / "out/run.py").read_text()
    assert f"optimizer = {callee}([])" in text and ("import AdamW" in text) == bool(release)
