"""A batch must count as an input, or the backward pass of a convolution keeps a kernel for each one."""

import mindspore as ms
import numpy as np
import pytest

from porter.compat.data_loading import DataLoader
from porter.compat.internals import grad_node, is_tracked
from porter.compat.model_inputs import as_inputs

MODEL = "model = seeded(nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)))\n"
SCRIPT = """
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
model = nn.Conv2d(1, 1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
loader = DataLoader(TensorDataset(torch.ones(4, 1, 2, 2)), 2)
for {target} in loader:
    optimizer.zero_grad()
    loss = model({batch}).sum()
    loss.backward()
    {before_step}
    optimizer.step()
"""


def is_input(tensor):
    return grad_node(tensor) is not None and not is_tracked(tensor)


class Sample:
    def __init__(self):
        self.views = {"left": [ms.Tensor(np.ones(2, "f4"))]}


def test_the_tensors_inside_a_batch_become_inputs():
    batch = (Sample(), ms.tensor([1]), "name")
    assert not is_input(batch[0].views["left"][0])
    assert as_inputs(batch) is batch and is_input(batch[0].views["left"][0])


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loaders_batches_are_inputs(workers):
    batches = iter(DataLoader([{"x": np.ones(2, "f4")}] * 4, 2, num_workers=workers))
    assert len(batches) == 2
    assert [is_input(batch["x"]) for batch in batches] == [True, True]


@pytest.mark.parametrize(
    ("making", "is_marked"),
    [
        ("x = torch.from_numpy(np.arange(12.0).reshape(2, 2, 3) ** 2).float()", True),
        ("x = model(f32(2, 2, 3)).data", True),
        ("with torch.no_grad():\n    x = model(f32(2, 2, 3))[:, :, :2]", True),
        ("x = f32(2, 2, 3).detach() * 2", False),
    ],
)
def test_on_the_tape_a_constant_is_marked_and_keeps_its_meaning(behaves, making, is_marked):
    steps = "(model(x) ** 3).sum().backward()\nrow = x[0]\nx *= 2\n"
    text = behaves(f"{MODEL}{making}\n{steps}result = [model[1].weight.grad, row, x.requires_grad]", gradients=False)
    assert ("as_inputs(x)" in text) is is_marked


def test_a_loaders_batch_takes_a_write_with_a_gradient(behaves):
    code = """
        from torch.utils.data import DataLoader, TensorDataset
        token = nn.Parameter(torch.ones(3))
        for (x,) in DataLoader(TensorDataset(f32(4, 2, 3).detach()), 2):
            x[:, 0] = token
            x += token
            (x * x).sum().backward()
        result = token.grad
    """
    assert "ms_compat.DataLoader" in behaves(code, gradients=False)


@pytest.mark.parametrize(
    ("target", "batch", "before_step", "expected"),
    [
        ("(x,)", "x", "", ["dataloader.DataLoader(", "grad_fn(x)"]),
        ("batch", "batch[0]", "", ["dataloader.DataLoader(", "grad_fn(ms_compat.as_inputs(batch))"]),
        ("(x,)", "x", "print(model.weight.grad)", ["ms_compat.DataLoader(", "model(x)"]),
    ],
)
def test_each_form_of_step_gets_its_batch_as_an_input(port_tree, target, batch, before_step, expected):
    text = port_tree({"train.py": SCRIPT.format(target=target, batch=batch, before_step=before_step)})["train.py"].text
    assert [part for part in expected if part not in text] == []
