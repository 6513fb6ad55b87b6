"""A write reaches what it reaches in PyTorch, and nothing else, in values and in gradients."""

import pytest

from porter.mapping import load_table, settings


@pytest.mark.parametrize(
    "code",
    [
        "x = f32(3, 3) * 1\nx.diagonal().fill_(0)\nresult = x",
        "x = f32(2, 3) * 1\nflat = x.view(-1)\nflat[4] = f32(1)[0]\nresult = [x, flat]",
        "x = f32(2, 3) * 1\nrow, turned = x[0], x.t()\nx *= f32(3)\nresult = [row, turned]",
        "x = torch.zeros(2, 3)\nleft = x[:, :2]\nleft += f32(2, 2)\nresult = x",
        "x = f32(4, 2) * 1\npicked = x[torch.tensor([3, 0])]\npicked[:, 1] = 0\nresult = [x, picked]",
        "def blank(t):\n    t[t > 0] = 0\nx = f32(6) * 1\nblank(x[x > -1])\nresult = x",
        "x = f32(3, 2) * 1\nfor i in torch.tensor([0, 2]):\n    x[i].zero_()\nresult = x",
        "q = f32(3) / positive(3)\nkept = [q]\nq += 1\nresult = kept",
        "x, y = f32(3) * 1, f32(3) * 1\nx[...] = y\ny.view(-1).add_(1)\nresult = [x, y]",
        "x = torch.zeros(3, 2)\nx[1] = f32(1, 2)\nx[2, 0] = f32(1)\nresult = x",
        "x = f32(3, 2) * 1\nx[np.array([0, -1])] = f32(2)\nresult = [x[np.int64(1) :], x[[np.int64(2)]]]",
        "x = f32(3, 4) * 1\ncorners = x[:, :2].float()\ncorners[:, 0] -= f32(3)\nresult = x",
        "def as_float(t):\n    return t.float()\nx = f32(3, 4) * 1\nas_float(x[:, 1].T).zero_()\nresult = x",
        "def turned(t):\n    return t.T\nx = f32(3, 4) * 1\nresult = turned(x).float()\nx.zero_()",
        "x = f32(2, 4) * 1\nwindows = x.unfold(1, 3, 1)\nx *= 2\nresult = windows * windows",
        "x = f32(2, 3) * 1\nturned = x.T\nturned.fill_(3)\nx.copy_(f32(2, 3))\nresult = turned",
        "result = f32(2, 3, 4)[0, :, torch.tensor([1, -1])]",
        "result = f32(3, 3)[torch.tensor([-1, 0]), torch.tensor([0, -2])]",
    ],
)
def test_views_and_copies(behaves, code):
    behaves(code)


@pytest.mark.parametrize(
    "code",
    [
        "array = np.ones(3, np.float32)\nt = torch.from_numpy(array)\nt *= 3\nresult = array.tolist()",
        "t = torch.ones(3)\narray = t.numpy()\nt += 1\nresult = array.tolist()",
        "x = torch.ones(4, 2)\ntop, bottom = x.chunk(2)\nbottom -= 3\nresult = x",
        "m = net()\nstate = m.state_dict()\nfor key in ['scale', 'offset']:\n    state[key] *= 2\nresult = [m.scale, m.offset]",
        "a, b = net(), net()\nb.scale.data = a.scale.data\na.scale.data += 1\nresult = b.scale",
        "m = net()\nold = m.scale.detach()\nm.scale.data -= 1\nresult = old",
        "import json\nbox = json.loads('{}')\nbox['t'] = torch.ones(2)\nt = box['t']\nt += 1\nresult = box['t']",
        "boxes = torch.ones(3, 4)[:0].clone()\nboxes[:, 0] = 1\nboxes[:, 2:] += boxes[:, :2]\nresult = boxes",
        "x = torch.ones(2)\np = nn.Parameter(x)\nx.add_(1)\nresult = p",
        "x = torch.ones(3)\nx[torch.arange(3)[:0]] = 5\nresult = x",
        "x = torch.ones(2)\nx += torch.from_numpy(np.ones(2))\nresult = x",
        "x = torch.ones(3)\nresult = x\nx.__imul__(2)",
        "def bump(**given):\n    given['x'] += 1\nresult = torch.ones(3)\nbump(x=result)",
        "result, source = torch.zeros(3), torch.ones(3)\nresult.set_(source)\nsource += 1",
        "result = torch.stack([torch.zeros(4), torch.ones(4)])\nF.batch_norm(f32(5, 4), *result, training=True)",
    ],
)
def test_without_gradients(behaves, code):
    behaves(code, gradients=False)


@pytest.mark.parametrize(
    "code",
    [
        "x = f32(3) * 3\nresult = [x - x.long(), x * x.bool(), x - x.to(torch.int32), x * x.type(torch.LongTensor)]",
        "h = f32(3) * 2\nwith torch.no_grad():\n    h.clamp_(-1, 1)\nresult = h * h",
        "h = f32(3) * 2\nwith torch.no_grad():\n    h += 1\nresult = h * h",
        "q = f32(3).clone()\nq.data = q.data.round()\nresult = q * q",
        "x = f32(3)\nh = x * 2\nalias = h\nh.detach_()\nresult = alias * x",
        "x = f32(3)\nstatistic = torch.zeros(3)\nstatistic.data.view(-1).add_(x)\nresult = statistic * x",
    ],
)
def test_what_keeps_and_what_cuts_the_graph(behaves, code):
    behaves(code)


def test_axes_change_in_place_only_where_another_name_sees_it(behaves):
    text = behaves(
        """
        def turned(given):
            own = given * 2
            own.unsqueeze_(0)
            given.unsqueeze_(1)
            return own, (given + 1).squeeze_(1).t_()
        x = f32(3, 2) * 1
        result = [*turned(x), x]
        """
    )
    assert text.count("ms_compat.unsqueeze_") + text.count("ms_compat.become") == 1


def test_each_step_may_use_one_clone_of_a_parameter(behaves):
    code = "w = f32(3).requires_grad_()\nstart = w.clone()\nfor _ in range(2):\n    (w * start).sum().backward()\n"
    behaves(code + "result = w.grad", gradients=False)


@pytest.mark.parametrize("handler", ["\n        continue", " continue"])
def test_recording_goes_on_after_a_caught_error(behaves, handler):
    code = (
        "norm = nn.BatchNorm1d(2)\nfor width in (3, 2):\n    try:\n        loss = norm(f32(4, width))[0].sum()\n"
        f"        loss.item()\n    except Exception:{handler}\n    loss.backward()\nresult = norm.bias.grad"
    )
    behaves(code, gradients=False)


def test_a_write_to_a_view_of_a_deeply_nested_parameter(behaves):
    nested = "nn.Sequential(" * 6 + "nn.Linear(2, 4)" + ")" * 6
    code = f"model = seeded({nested})\nmodel(f32(1, 2)).sum().backward()\n"
    code += "gate = next(model.parameters())[2:].view(-1)\n"
    behaves(code + "with torch.no_grad():\n    gate.zero_()\nresult = list(model.parameters())", gradients=False)


def test_a_hook_sees_what_an_in_place_layer_does_to_the_output_that_it_kept(behaves):
    code = "model, kept = seeded(nn.Sequential(nn.Linear(2, 6), nn.ReLU(True))), []\n"
    code += "model[0].register_forward_hook(lambda layer, inputs, output: kept.append(output))\n"
    behaves(code + "model(f32(3, 2))\nresult = kept", gradients=False)


def test_columns_of_a_selection_of_no_rows_give_zero_gradients(behaves):
    code = "w = f32(2, 3, 4).requires_grad_()\nnone = torch.arange(3)[:0]\nchosen = (none, none)\nboxes = (w * 2)[chosen]\n"
    behaves(code + "(boxes[:, 2:] - boxes[:, :2]).abs().sum().backward()\nresult = w.grad", gradients=False)


def test_zeros_like_of_a_result_can_become_a_leaf(behaves):
    code = "h = f32(3).requires_grad_() * 2\ndelta = torch.zeros_like(h, requires_grad=True)\n"
    behaves(code + "((h + delta) ** 2).sum().backward()\nresult = delta.grad", gradients=False)


VIEW_CALLS = {
    "view": "(-1)", "reshape": "(4, 3)", "view_as": "(x)", "reshape_as": "(x)", "transpose": "(0, 1)", "t": "()",
    "swapaxes": "(0, 1)", "swapdims": "(0, 1)", "permute": "(1, 0)", "movedim": "(0, 1)", "T": "", "mT": "", "H": "",
    "mH": "", "adjoint": "()", "flatten": "()", "ravel": "()", "unflatten": "(1, (2, 2))", "squeeze": "()", "data": "",
    "unsqueeze": "(1)", "expand": "(3, 4)", "expand_as": "(x)", "broadcast_to": "((3, 4))", "narrow": "(1, 1, 2)",
    "select": "(1, 1)", "diagonal": "()", "unfold": "(1, 2, 2)", "detach": "()", "split": "(2)[1]", "split_with_sizes": "([1, 2])[1]",
    "chunk": "(2)[1]", "unbind": "()[1]", "tensor_split": "(2)[1]", "hsplit": "(2)[1]", "vsplit": "(3)[1]",
}  # fmt: skip


def test_each_view_that_is_not_marked_shares_memory(behaves):
    assert all(load_table().member("torch.Tensor", name).returns in ("view", "views") for name in VIEW_CALLS)
    calls = {name: call for name, call in VIEW_CALLS.items() if name not in settings("storage")["copied_views"]}
    lines = [f"x = torch.ones(3, 4)\nx.{name}{call}.zero_()\nresult['{name}'] = x" for name, call in calls.items()]
    behaves("\n".join(["result = {}", *lines]), gradients=False)


@pytest.mark.parametrize(
    "assignment",
    [
        "norm.running_mean.data = kept.view(4)",
        "norm.running_var = kept.view(4)",
        "norm.running_var = torch.cat([kept, kept]).view(8)[2:6]",
        "norm.register_buffer('running_mean', kept.view(4))",
        "kept = kept.view(4) * 1\nnorm.running_mean = kept\nresult = [kept]",
    ],
)
def test_a_batch_norm_updates_the_statistics_that_it_was_given(behaves, assignment):
    code = f"norm, kept, result = nn.BatchNorm1d(4), torch.ones(2, 2), []\n{assignment}\nnorm(f32(5, 4))\n"
    assert "# porter:" not in behaves(f"{code}result += [norm.running_mean, norm.running_var]", gradients=False)


def test_statistics_in_a_row_of_a_table_are_marked(ported):
    code = "norm, means = nn.BatchNorm1d(4), torch.zeros(2, 4)\nnorm.running_mean = means[1]\nprint(means)"
    assert "# porter: check C002" in ported(code)


def test_an_in_place_layer_keeps_its_class_and_survives_copying_and_saving(behaves):
    code = """
        import copy, io
        model, file = nn.Sequential(nn.LeakyReLU(0.5, inplace=True), nn.Tanh()), io.BytesIO()
        torch.save(model, file)
        file.seek(0)
        result = [type(model[0]) is nn.LeakyReLU, type(model[0]).__name__]
        for twin in (model, copy.deepcopy(model), torch.load(file, weights_only=False)):
            x = f32(4) * 1
            result += [twin(x), x]
    """
    assert "in_place_layer" in behaves(code)


@pytest.mark.parametrize(("returned", "is_refused"), [("self.body(x) + x", True), ("self.body(x)", False)])
def test_a_graph_refuses_an_input_that_a_containers_first_layer_changes(behaves, returned, is_refused):
    code = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.ReLU(inplace=True), nn.Tanh())
            def forward(self, x):
                return {returned}
        result = Net()(f32(4) * 1)
    """
    assert ("changed_by_first_layer" in behaves(code)) is is_refused


@pytest.mark.parametrize(
    "code",
    [
        "def rest(t):\n    return t[1:]\nresult = torch.ones(3, 2)\nrest(result).contiguous().zero_()",
        "def packed(t):\n    return t.contiguous()\nresult = torch.ones(3, 2)\npacked(result[1]).zero_()",
    ],
)
def test_contiguous_keeps_a_view_across_functions(behaves, code):
    behaves(code, gradients=False)
