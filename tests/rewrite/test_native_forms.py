"""Stock MindSpore in place of a helper, where the program is the same; and the helper where it would not be."""

import pytest

from porter.mapping import load_table

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}
        {line}
result = Net().layer.weight
"""


@pytest.mark.parametrize(
    "line",
    [
        "nn.init.normal_(self.layer.weight, 2, 0.1)",
        "self.layer.weight.data.normal_(std=3)",
        "bound = 0.3; self.layer.weight.data.uniform_(-bound, bound)",
        "nn.init.trunc_normal_(self.layer.weight, 1, 2, 0, 2)",
        "nn.init.trunc_normal_(self.layer.weight, std=0.02)",
        "nn.init.xavier_uniform_(self.layer.weight.data, 2)",
        "nn.init.xavier_normal_(self.layer.weight)",
        "nn.init.kaiming_uniform_(self.layer.weight, 2)",
        "nn.init.kaiming_normal_(self.layer.weight, mode='fan_out', nonlinearity='relu')",
        "nn.init.orthogonal_(self.layer.weight, 3)",
    ],
)
def test_a_stock_initializer_has_pytorchs_distribution(behaves, line):
    text = behaves(NET.format(layer="nn.Conv1d(10, 60, 3)", line=line), random=True, gradients=False)
    assert "self.layer.weight.set_data(init.initializer(" in text


def test_constants_keep_the_dtype_and_the_parameter_trains(behaves):
    text = behaves(
        """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.gain = nn.Parameter(torch.zeros((), dtype=torch.float64))
        self.register_parameter("shift", None)
        nn.init.ones_(self.layer.weight)
        self.layer.bias.data.zero_()
        nn.init.constant_(self.gain, 0.1)
net = Net()
(net.layer(torch.ones(1, 3)).sum() * net.gain).backward()
result = [net.layer.weight.grad, net.layer.bias.data, net.gain.item() == 0.1, net.shift]
""",
        gradients=False,
    )
    assert text.count(".set_data(") == 3
    assert "self.shift = None" in text


@pytest.mark.parametrize(
    "code",
    [
        "layer = nn.Linear(2, 2)\nrow = layer.weight.data[0]\nnn.init.ones_(layer.weight)\nresult = row",
        "layer = nn.Linear(2, 2)\nstate = layer.state_dict()\nnn.init.ones_(layer.weight)\nresult = state['weight']",
        "a, b = nn.Linear(2, 2), nn.Linear(2, 2)\nb.weight.data = a.weight.data\na.weight.data.fill_(2)\nresult = b.weight",
        "layer = nn.utils.weight_norm(nn.Linear(2, 2))\nlayer.weight.data.fill_(2)\nresult = layer.weight.shape",
        "layer = nn.Linear(2, 2)\nflat = [p.data.view(-1) for p in layer.parameters()]\nlayer.weight.data.fill_(2)\nresult = flat[0]",
    ],
)
def test_a_parameter_with_a_view_is_written_in_place(behaves, code):
    assert ".set_data(init" not in behaves(code, gradients=False)


def test_a_subclass_of_sequential_runs_the_children_that_it_adds(behaves):
    text = behaves(
        """
class Block(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Tanh())
        self.add_module("norm", nn.LayerNorm(3))
block = Block()
result = [block(f32(2, 3)), list(block.state_dict())]
""",
        uses_tanh=True,
    )
    assert 'self.insert_child_to_cell("norm"' in text


@pytest.mark.parametrize("annotation", ["", ": bool"])
def test_a_bias_flag_may_be_any_value(behaves, annotation):
    behaves(f"""
def make(bias{annotation}):
    return nn.Linear(2, 2, bias=bias), nn.Conv2d(2, 2, 1, bias=bias)
options = __import__("json").loads('{{"bias": 1}}')
layers = [*make(1), *make(0), nn.Linear(2, 2, bias=1), nn.Linear(2, 2, bias=options["bias"])]
result = [layer.bias is None for layer in layers]
""")


TRAINING = """
model = seeded(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.GroupNorm(2, 4, affine=False), nn.Linear(4, 1)))
{before}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
{after}
model(f32(5, 3).detach()).pow(2).sum().backward()
optimizer.step()
result = [model[0].weight.data, [tuple(p.shape) for p in optimizer.param_groups[0]["params"]]]
"""


def test_an_optimizer_gets_the_trainable_parameters_where_nothing_is_frozen(behaves):
    assert "model.trainable_params()" in behaves(TRAINING.format(before="", after=""), gradients=False)


def test_a_parameter_that_thaws_later_is_in_the_optimizer(behaves):
    code = TRAINING.format(before="model[0].requires_grad_(False)", after="model[0].weight.requires_grad = True")
    assert "trainable_params" not in behaves(code, gradients=False)


def test_a_typed_tensor_in_an_annotation_needs_no_helper(ported):
    assert ported("def f(ids: torch.LongTensor) -> None: ...") == "def f(ids: ms.Tensor) -> None: ..."


@pytest.mark.parametrize(
    ("helper", "unreachable"),
    [("save", "torch_files"), ("load", "in_place"), ("Linear", "in_place"), ("BatchNorm2d", "in_place")],
)
def test_a_helper_ships_without_what_it_cannot_reach(helper, unreachable):
    assert unreachable not in load_table().helpers.closure([helper])
