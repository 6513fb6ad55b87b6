"""Values that outlive the line that made them: views across steps, masks, and results of NumPy."""

import pytest

TRAINING = """
weight = nn.Parameter(f32(2, 3))
kept = {view}
optimizer = torch.optim.SGD([weight], 0.1)
for _ in range(3):
    optimizer.zero_grad()
    (kept * kept).sum().backward()
    optimizer.step()
result = [weight.tolist(), kept.tolist()]
"""


@pytest.mark.parametrize("view", ["weight.t()", "weight[:, 1:]", "weight[1].expand(2, 3)"])
def test_a_view_of_a_parameter_trains_it_in_every_step(behaves, view):
    behaves(TRAINING.format(view=view), gradients=False)


def test_a_conv1d_is_pruned_with_a_mask_of_pytorchs_rank(behaves):
    code = """
conv = nn.Conv1d(2, 3, 3)
seeded(conv)
mask = (conv.weight.abs() > 0.2).float()
conv.weight.data.mul_(mask)
conv.weight.data += mask
result = conv(f32(1, 2, 4)).tolist()
"""
    behaves(code, gradients=False)


def test_numpys_functions_give_a_tensor_for_a_tensor(behaves, ported):
    behaves("y = np.exp(np.abs(torch.arange(6.0).view(2, 3)))\nresult = [y.std(), y.max(1)[0]]", gradients=False)
    assert "asnumpy" not in ported("import matplotlib.pyplot as plt\nplt.imshow(np.transpose(torch.ones(3, 2, 2)))")


def test_a_sequential_grows_by_another(behaves):
    behaves("net = nn.Sequential(nn.Sigmoid())\nnet += nn.Sequential(nn.ReLU())\nresult = net(f32(2))")


@pytest.mark.parametrize("optimizer", ["AdamW(weights, 0.1)", "SGD(weights, 0.1, momentum=0.9)"])
def test_a_parameter_in_the_memory_of_a_reshaped_tensor_is_trained(behaves, optimizer):
    code = f"""
weights = [nn.Parameter(f32(6).view(2, 3)), nn.Parameter(f32(2, 3))]
weights[1].data = f32(2, 1, 3).squeeze(1)
optimizer = torch.optim.{optimizer}
for _ in range(3):
    optimizer.zero_grad()
    (weights[0] * weights[1]).sum().backward()
    optimizer.step()
result = [weight.tolist() for weight in weights]
"""
    behaves(code, gradients=False)
