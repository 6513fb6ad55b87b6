"""What code around a model does to tensors and layers, in spellings that a plain port would get wrong."""

import pytest

PROGRAMS = {
    "loss of a selection of nothing": """
        scores = f32(3, 4).requires_grad_()
        wanted = scores[:, 0] > 99
        F.l1_loss(scores[wanted], torch.zeros(0, 4), reduction="sum").backward()
        result = scores.grad
    """,
    "expert that gets no token": """
        experts = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])
        x, route = f32(3, 2), torch.tensor([1, 1, 1])
        out = torch.zeros(3, 2)
        for number, expert in enumerate(experts):
            out[route == number] = expert(x[route == number])
        out.sum().backward()
        result = [expert.weight.grad for expert in experts]
    """,
    "floats written into integers": """
        w = (f32(3) * 3).requires_grad_()
        cells = torch.zeros(3, dtype=torch.long)
        cells[:] = w
        (cells * w).sum().backward()
        result = w.grad
    """,
    "cast to the dtype of either tensor": """
        def like(x, other):
            return x.type_as(other)
        w = (f32(3) * 3).requires_grad_()
        (w * like(w, torch.tensor([1, 2])) + like(w, torch.ones(1))).sum().backward()
        result = w.grad
    """,
    "sum that keeps its dtype": """
        def add_up(parts):
            total = torch.zeros(2)
            for part in parts:
                total += part
            return total
        import json
        result = add_up([torch.as_tensor(row) for row in np.array(json.loads("[[0.5, 1.5]]"))])
    """,
    "operator.iadd": """
        import functools, operator
        parts = [f32(2), f32(2)]
        result = [functools.reduce(operator.iadd, parts), parts[0], functools.reduce(operator.iadd, [[1], [2]])]
    """,
    "gradient of a Conv1d": """
        conv = nn.Conv1d(2, 2, 3)
        nn.init.ones_(conv.weight)
        conv(f32(1, 2, 5)).sum().backward()
        conv.weight.grad[:, :, 0] = 0
        with torch.no_grad():
            conv.weight -= 0.1 * conv.weight.grad
        result = [conv.weight.grad.sum(2), conv.weight.detach()]
    """,
    "axes of a Conv1d's parameter": """
        conv = nn.Conv1d(2, 2, 3, bias=False)
        conv.weight.data.copy_(f32(2, 2, 3))
        result = [[p.detach().abs().sum((1, 2)), p.data[:, :, 0]] for p in conv.parameters()]
    """,
    "count of batches": """
        norm = nn.BatchNorm1d(2, momentum=None)
        other = nn.BatchNorm1d(2)
        for _ in range(2):
            other(norm(f32(4, 2)))
        norm.num_batches_tracked.data.zero_()
        norm(f32(4, 2))
        result = [other.num_batches_tracked.item(), norm.num_batches_tracked.item(), norm.running_mean]
    """,
    "pruned and retyped parameters": """
        linear = nn.Linear(3, 3)
        linear(f32(2, 3))
        linear.weight.data = f32(3, 3)
        linear.weight.data = linear.weight.data[:2].double()
        linear.bias.data = f64(2)
        result = linear(f64(2, 3)).detach()
    """,
    "a train that is no layer's": """
        class Agent:
            steps = 0
            def train(self):
                self.steps += 1
        things = [Agent(), nn.Dropout().eval()]
        for thing in things:
            thing.train()
        result = [things[0].steps, things[1].training]
    """,
    "dispatch on a layer's class": """
        import functools
        @functools.singledispatch
        def cost(layer):
            return 0
        @cost.register(nn.Linear)
        def _(layer):
            return 1
        result = [cost(nn.Linear(1, 1)), cost(nn.ReLU())]
    """,
    "magnitude of an unknown transform": """
        def power(x, transform):
            return transform(x).abs()
        result = [power(f32(4), one) for one in (torch.fft.rfft, torch.neg)]
    """,
    "whole batches from a data set": """
        from torch.utils.data import DataLoader, Subset
        class Rows:
            def __len__(self):
                return 4
            def __getitem__(self, index):
                return index
            def __getitems__(self, indices):
                return [10 * index for index in indices]
        result = [list(DataLoader(rows, batch_size=2)) for rows in (Rows(), Subset(Rows(), [3, 1]))]
    """,
    "a gradient that code holds": """
        w = torch.ones(2, requires_grad=True)
        (w * 20).sum().backward()
        held, result = w.grad.data, []
        (w * 30).sum().backward()
        result.append(held.clone())
        nn.utils.clip_grad_norm_([w], 1.0)
        result.append(held.clone())
        torch.optim.SGD([w], 0.1).zero_grad(set_to_none=False)
        result.append(held)
    """,
    "weights that code holds while others are loaded": """
        model = nn.Sequential(nn.Linear(2, 1), nn.BatchNorm3d(1))
        model[0].weight.data.fill_(2)
        model[1].weight.data.fill_(2)
        result = [model[0].weight.data, model[1].weight.data]
        model.load_state_dict({key: torch.ones_like(value) for key, value in model.state_dict().items()})
    """,
    "parameter from a result": """
        w = f32(2).requires_grad_()
        p = nn.Parameter(w * 2)
        (p * w).sum().backward()
        result = [w.grad, p.grad]
    """,
    "parameters from what a caller gives": """
        class Copy(nn.Module):
            def __init__(self, layer, scale):
                super().__init__()
                self.weight = nn.Parameter(layer.weight.t() * 2)
                self.scale = nn.Parameter(scale.clone())
                self.shift = nn.Parameter(torch.ones(2, requires_grad=True) * 0.1)
        source = nn.Linear(2, 2)
        source.weight.data.fill_(1)
        (model,) = map(Copy, [source], [source.weight.sum(0)])
        (model.weight * model.scale + model.shift).sum().backward()
        result = [source.weight.grad, model.weight.grad, model.scale.grad, model.shift.grad]
    """,
    "copy of a trained tensor": """
        import copy
        w = f32(2).requires_grad_()
        twin = copy.deepcopy(w)
        (twin * w * w).sum().backward()
        result = [w.grad, twin.grad]
    """,
    "one tensor under each key": """
        totals = dict.fromkeys("ab", torch.zeros(1))
        totals["a"] += torch.ones(1)
        result = totals["b"]
    """,
    "wrapper that forwards to a model": """
        class Wrapper:
            def __init__(self, model):
                self.model = model
            def __getattr__(self, name):
                return getattr(self.model, name)
        wrapper = Wrapper(nn.Sequential(nn.BatchNorm1d(2)))
        wrapper.eval()
        result = [wrapper.training, len(list(wrapper.parameters()))]
    """,
    "layers by path and by name": """
        import functools
        model = nn.Sequential(nn.Linear(1, 2), nn.LayerNorm(2))
        result = [functools.reduce(getattr, ["1", "weight"], model).detach(), [m._get_name() for m in model]]
    """,
    "list repeated by a tensor": """
        result = [7] * torch.tensor([1, 1]).sum()
    """,
    "a Conv1d's parameters against a state dict": """
        conv = nn.Conv1d(2, 2, 2, bias=False)
        conv.weight.data.copy_(f32(2, 2, 2))
        state = {key: value.flip(0) for key, value in conv.state_dict().items()}
        result = [sum((p.detach() - state[name]).pow(2).sum() for name, p in conv.named_parameters())]
        for name, p in conv.named_parameters():
            state[name].add_(p.detach(), alpha=0.5)
        result.append(state["weight"])
    """,
    "gradient handed to a shared model": """
        shared = nn.Parameter(torch.ones(2))
        shared._grad = torch.ones(2)
        torch.optim.SGD([shared], 0.5).step()
        result = [shared.detach(), shared._grad]
    """,
    "write to a slice made contiguous": """
        result = f32(3, 4)
        row = result.narrow(0, 1, 1).contiguous()
        row[::2] *= 0.5
        column = result[:, 1].contiguous()
        column += 1
    """,
    "counter on a bare object": """
        class State:
            pass
        def bump(state):
            state.count += 1
        state = State()
        state.count = torch.zeros(1)
        result = state.count
        list(map(bump, [state]))
    """,
    "pruned convolution": """
        conv = nn.Conv2d(1, 3, 1, bias=False)
        conv.weight.data = f32(2, 1, 1, 1)
        conv.out_channels = 2
        result = conv(f32(1, 1, 2, 2)).detach()
    """,
    "one tensor as weight and statistic": """
        ones = torch.ones(2)
        result = F.instance_norm(f32(1, 2, 3), ones, ones.clone(), ones, ones)
    """,
    "order in an optimizer's saved group": """
        optimizer = torch.optim.Optimizer([nn.Parameter(torch.ones(1))], {"rate": 1.0})
        result = list(optimizer.state_dict()["param_groups"][0])
    """,
    "format": """
        result = format(torch.tensor(12), "05d")
    """,
    "NumPy integers as axes": """
        result = f32(2, 3)
        result.transpose_(np.int64(0), np.int64(1))
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_behaves_as_in_pytorch(behaves, name):
    behaves(PROGRAMS[name])


def test_optimizers_keep_the_precision_of_float64(behaves):
    behaves("""
        start, result = f64(3), []
        for build in (
            lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1, nesterov=True),
            lambda p: torch.optim.AdamW(p, 0.1, eps=0.1),
            lambda p: torch.optim.Adamax(p, 0.1, eps=0.1),
            lambda p: torch.optim.RAdam(p, 0.1),
            lambda p: torch.optim.RMSprop(p, 0.1, momentum=0.9, eps=0.1),
            lambda p: torch.optim.Adadelta(p, 0.1, eps=0.1),
            lambda p: torch.optim.Adagrad(p, 0.1, eps=0.1, initial_accumulator_value=0.1),
        ):
            w = nn.Parameter(start.clone())
            optimizer = build([w])
            for _ in range(3):
                optimizer.zero_grad()
                (w * w).sum().backward()
                optimizer.step()
            result.append([int(value * 1e10) % 1000 for value in w.tolist()])  # digits that float32 does not have
    """)


@pytest.mark.parametrize(
    ("code", "mark"),
    [
        ("x = torch.zeros(2, 3)\nrow = x[0].numpy()\nrow[1] = 5\nprint(x)", "C002"),
        ("x = torch.zeros(2, 3)\nx.t().numpy()[0] += 1\nprint(x)", "C002"),
        ("def f(m):\n    match m:\n        case nn.Linear(in_features=n):\n            return n", "C001"),
        ("def f(x: torch.Tensor):\n    return type(x).__module__.startswith('torch')", "C005"),
        ("def f(model: nn.Module):\n    return [m for m in model.modules() if 'Linear' in str(m)]", "C005"),
        ("def f(model: nn.Module):\n    return [list(m._parameters) for m in model.modules()]", "C005"),
        ("import operator\nscale = operator.attrgetter('norm.weight')", "C005"),
    ],
)
def test_what_cannot_be_kept_is_marked(ported, code, mark):
    assert f"porter: check {mark}" in ported(code)


def test_a_parameter_of_fresh_values_needs_no_stop(ported):
    assert "stop_gradient" not in ported("p = nn.Parameter(torch.randn(3, requires_grad=True))")


@pytest.mark.parametrize(
    "code",
    [
        "x = torch.zeros(2, 3)\nwhole = x.numpy()\nwhole[1] = 5\nprint(x)",
        "x = torch.zeros(2, 3)\nrow = x[0].numpy().copy()\nrow[1] = 5\nprint(x)",
        "x = torch.zeros(2, 3)\nprint(x[0].numpy(), x)",
        "def f(x: torch.Tensor):\n    return x[x > 0]",
        "def f(x: torch.Tensor, y: torch.Tensor):\n    return x.type_as(y).abs()",
    ],
)
def test_ordinary_code_stays_plain(ported, code):
    assert "porter:" not in ported(code)
    assert "ms_compat" not in ported(code)


def test_a_write_passes_through_contiguous_of_a_view_that_an_attribute_holds(behaves):
    code = """
        class Box:
            def __init__(self):
                self.table = torch.ones(3, 4)
                self.row = self.table[1]

        box = Box()
        flat = box.row.reshape(-1).contiguous()
        flat.add_(1.5)
        result = box.table
    """
    behaves(code, gradients=False)


def test_a_tensor_with_a_leading_axis_fills_a_slice_of_something_unknown(behaves):
    code = """
        store = {}
        store.update(sigma=torch.ones(1), items=[0, 0])
        target, items = store.get("sig" + "ma"), store.get("it" + "ems")
        target[:] = torch.full((1, 1), 3.0)
        items[:] = torch.arange(2)
        result = target, items
    """
    behaves(code, gradients=False)
