"""Where `--jit` puts `ms_compat.jit`, and what it reports."""

import pytest

import porter
from porter import PorterError

SCRIPT = """
import random

import torch
from torch import nn


class Inner(nn.Module):
    def forward(self, x):
        {line}
        return x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.inner = nn.Linear(2, 1), Inner()

    def forward(self, x):
        return self.inner(self.linear(x))


def try_once():
    net = Net()
    return net(torch.ones(2))


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.ones(3, 2):
    {clearing}
    loss = model(x).sum()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        score = model(x + 1)
"""


def convert(folder, line="pass", clearing="optimizer.zero_grad()", **options):
    (folder / "src").mkdir(exist_ok=True)
    (folder / "src/train.py").write_text(SCRIPT.format(line=line, clearing=clearing))
    result = porter.convert(folder / "src", folder / "out", **options)
    return result, (folder / "out/train.py").read_text()


@pytest.mark.parametrize(
    ("clearing", "step"),
    [("optimizer.zero_grad()", "@ms_compat.jit\ndef forward_fn"), ("pass", "ms_compat.jit(model)(x)")],
)
def test_the_step_and_the_evaluation_are_compiled(tmp_path, clearing, step):
    result, text = convert(tmp_path, "if x.ndim > 5: print(x)", clearing, jit=True)
    assert step in text
    assert "score = ms_compat.jit(model)(x + 1)" in text
    assert text.count("ms_compat.jit") == 2
    assert result.ok and [loop.compiled for loop in result.loops] == [True]


@pytest.mark.parametrize("line", ["self.calls += 1", "x = x * x.sum().item()", "x = x * random.random()"])
def test_the_report_names_the_line_that_keeps_a_step_eager(tmp_path, line):
    result, text = convert(tmp_path, line, jit=True)
    assert "ms_compat.jit" not in text
    assert {finding.code for finding in result.findings} == {"C030"}
    (loop,) = result.loops
    assert not loop.compiled and loop.why_eager.startswith("line 10 ")


def test_the_option_is_remembered_and_wins_over_the_settings(tmp_path):
    assert "ms_compat.jit" not in convert(tmp_path)[1]
    (tmp_path / "src/pyproject.toml").write_text("[tool.porter]\njit = true\n")
    assert "ms_compat.jit" in convert(tmp_path)[1]
    assert "ms_compat.jit" not in convert(tmp_path, jit=False)[1]
    assert "ms_compat.jit" not in convert(tmp_path)[1]
    (tmp_path / "src/pyproject.toml").write_text("[tool.porter]\njit = 'yes'\n")
    with pytest.raises(PorterError, match="jit in"):
        convert(tmp_path)
