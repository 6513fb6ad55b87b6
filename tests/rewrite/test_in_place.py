"""MindSpore's in-place operations change nothing; PyTorch's are seen through every name of the tensor."""

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "x = f32(3)\nx.add_(f32(3)).mul_(2)\nresult = x",
        "x = f32(3)\nalias = x\nx.mul_(f32(3))\nresult = alias",
        "x = f32(3)\nalias = x\nx += f32(3)\nx *= f32(3)\nresult = alias",
        "x = f32(3)\nkept = [x]\nx -= 1\nresult = kept",
        "def bump(t):\n    t.add_(1)\n    t *= 2\nx = f32(3)\nbump(x)\nresult = x",
        "items = [f32(2), f32(2)]\nfor item in items:\n    item -= 0.5\nresult = items",
        "x = f32(3, 4)\nx[:, 1:].clamp_(min=0)\nx[0].mul_(f32(4))\nresult = x",
        "x = f32(3, 4)\nx[1] *= f32(4)\nresult = x",
        "x = f32(3, 4)\ny = F.relu(x, inplace=True)\nresult = x + y",
        "x = f32(3, 4)\nF.leaky_relu(x, 0.1, True)\nresult = x",
        "x = f32(2, 3).flatten()\nalias = x\nx.mul_(f32(6))\nresult = alias",
        "x = i64(3)\nalias = x\nx += 2\nresult = alias",
        "def bump(n):\n    n += 1\n    return n\nresult = [bump(1), bump(f32(2))]",
    ],
)
def test_the_change_is_seen(behaves, code):
    behaves(code)


@pytest.mark.parametrize(
    "change",
    [
        "model.linear.weight.data.mul_(2)",
        "model.linear.weight.data[0].zero_()",
        "model.linear.weight.data[1, :2] = 3",
        "model.linear.bias.data -= 1",
        "model.linear.bias.data = torch.ones(2)",
        "model.norm.weight.data.fill_(2)",
        "model.norm.running_var.mul_(3)",
        "model.offset.add_(1)",
        "model.offset += 1",
        "model.offset = model.offset * 2",
        "for p in model.parameters():\n    p.data.add_(1)",
        "with torch.no_grad():\n    for p in model.parameters():\n        p -= 0.5",
    ],
)
def test_changes_to_a_models_tensors(behaves, change):
    behaves(f"model = net().eval()\n{change}\nresult = model(f32(4, 3))")


def test_data_is_copied_not_aliased(behaves):
    behaves(
        "a, b = net(), net()\na.scale.data = b.scale.data.clone()\nb.scale.data.add_(1)\nresult = [a.scale, b.scale]"
    )


RESIDUAL = """
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.ReLU(True), nn.Linear(3, 3), nn.ReLU(True))

        def forward(self, x):
            return x + self.body(x)

    def build():
        return Block()

    def run(model):
        return model(f32(4, 3))
"""


def test_an_in_place_layer_changes_the_shortcut_too(behaves):
    assert behaves(RESIDUAL).count("in_place_layer") == 1


def test_what_nobody_can_observe_stays_plain(ported):
    text = ported("""
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc, self.relu, self.drop = nn.Linear(3, 3), nn.ReLU(inplace=True), nn.Dropout()

            def forward(self, x):
                identity = x
                out = self.relu(self.fc(x))
                for _ in range(2):
                    out = self.fc(out)
                    out += identity
                    out = self.relu(out)
                if self.training:
                    out = self.drop(out)
                out.mul_(2)
                return F.relu(out, inplace=True)
    """)
    assert "ms_compat" not in text
    assert "out += identity" in text


def test_only_a_write_to_a_view_that_the_port_copies_is_marked(ported):
    assert "# porter: check C002" in ported("x = torch.ones(4)\nv = x.as_strided((2, 2), (2, 1))\nv.add_(1)\nprint(x)")
    assert "# porter" not in ported("x = torch.ones(4)\nv = x.view(2, 2)\nv.add_(1)\nprint(x)")


@pytest.mark.parametrize(
    "code",
    [
        "class Holder:\n    def __init__(self):\n        self.t = f32(3)\nh = Holder()\nalias = h.t\nh.t += 1\nresult = alias",
        "x = f32(4)\nparts = {'a': x}\nparts['a'] += 1\nresult = x",
        "parts = [f32(2), f32(2)]\nfirst = parts[0]\nparts[0] += parts[1]\nresult = first",
    ],
)
def test_an_attribute_or_an_item_is_changed_in_place(behaves, code):
    behaves(code)


@pytest.mark.parametrize(
    "body",
    [
        "layers = []\n        layers += [nn.ReLU(True)]\n        self.body = nn.Sequential(*layers)",
        "self.body = nn.Sequential()\n        self.body.add_module('act', nn.ReLU(True))",
        "self.body = nn.Sequential(OrderedDict([('act', nn.ReLU(True)), ('fc', nn.Linear(3, 3))]))",
        "self.body = Stage()",
    ],
)
def test_the_first_layer_of_a_container_however_it_is_built(behaves, body):
    stage = "class Stage(nn.Sequential):\n    def __init__(self):\n        super().__init__(nn.ReLU(True), nn.Linear(3, 3))\n"
    block = f"class Block(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {body}\n"
    block += "    def forward(self, x):\n        return x + self.body(x)\n"
    behaves(f"{stage}{block}def build():\n    return Block()\ndef run(model):\n    return model(f32(4, 3))")


@pytest.mark.parametrize(
    "code",
    [
        "result = f32(4)\nresult.gt_(0)",
        "result = i64(4).logical_and_(i64(4))",
        "result = f32(4)\nresult.add_(f32(4).double())",
        "result = f32(4)\nresult *= f32(4).double()",
        "result = f32(4).half()\nresult += torch.ones(4)",
        "result = f32(4)\ntorch.relu_(input=result)",
    ],
)
def test_the_tensor_keeps_its_dtype(behaves, code):
    behaves(code, gradients=False)


def test_a_global_is_changed_though_its_file_never_reads_it_again(ported):
    assert "ms_compat.exp_(x)" in ported("x = torch.ones(2)\ny = x.exp_()")
    assert "x = x.exp()" in ported("x = torch.ones(2)\nx = x.exp_()")
