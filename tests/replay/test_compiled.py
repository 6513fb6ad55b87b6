"""`convert --jit`, and the replay of what it compiles."""

import shutil

import pytest

import porter

pytestmark = pytest.mark.usefixtures("forked")
SCRIPT = """
import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4)
        self.drop, self.last = nn.Dropout(0.25), nn.Linear(4, 1)

    def forward(self, x):
        hidden = self.drop(self.norm(self.first(x)))
        return self.last(hidden + 0.1 * torch.randn_like(hidden))


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
data = torch.linspace(-2, 3, 21).reshape(7, 3).sin()
for epoch in range(2):
    model.train(epoch == 0)
    for x in data.split(4):
        optimizer.zero_grad()
        loss = (model(x) ** 2).mean()
        loss.backward()
        optimizer.step()
    scheduler.step()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("compiled")
    (root / "original").mkdir()
    (root / "original/train.py").write_text(SCRIPT)
    porter.convert(root / "original", root / "port", jit=True)
    return root


def test_a_compiled_step_follows_modes_rates_draws_and_a_last_batch(folder):
    result = porter.replay_training(folder / "original/train.py", folder / "port/train.py", compiled=True)
    assert result.ok, (result.differences, result.ported_output)
    assert len(result.steps) == 4


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("@ms_compat.jit", "", "ran no graph"),
        ("        return self.last", "        self.seen = 1\n        return self.last", "assigns `seen`"),
    ],
)
def test_an_eager_step_fails(folder, tmp_path, old, new, words):
    shutil.copytree(folder / "port", tmp_path / "port")
    (tmp_path / "port/train.py").write_text((folder / "port/train.py").read_text().replace(old, new))
    result = porter.replay_training(folder / "original/train.py", tmp_path / "port/train.py", steps=1, compiled=True)
    assert result.first_divergence.kind == "compiled"
    assert words in result.first_divergence.message
