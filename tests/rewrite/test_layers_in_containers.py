"""Layers in plain lists, tests of Python's protocols on PyTorch's lists, and models cast to float64."""

import pytest


def test_a_layer_in_a_plain_container_starts_in_training_mode(behaves):
    behaves("""
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.BatchNorm1d(2)
            def forward(self, x):
                return self.norm(x)
        def make():
            return Block()
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.a = []
                self.a.append(Block())
                self.b = [make() for _ in range(2)]
                block = Block()
                self.c = {"k": block}
                steps = []
                for i in range(2):
                    steps.append(nn.BatchNorm1d(2))
                self.d = steps
                self.e = tuple(Block() for _ in range(1))
                more = [Block()]
                more += [Block()]
                self.f = more
            def forward(self, x):
                return [self.a[0](x), self.b[0](x), self.c["k"](x), self.d[0](x), self.e[0](x), self.f[1](x)]
        result = Net()(f32(3, 2))
    """)


@pytest.mark.parametrize(
    "code",
    [
        "self.steps = [nn.Linear(2, 2) for _ in range(2)]",
        "self.steps = [nn.Dropout(), nn.ReLU()]",
        "steps = [nn.Dropout()]; self.steps = nn.ModuleList(steps); self.steps.append(steps[0])",
    ],
)
def test_other_containers_need_no_helper(ported, code):
    text = ported(f"class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n        {code}")
    assert "start_training" not in text


def test_a_module_list_is_iterable_and_no_list(behaves):
    text = behaves("""
        from collections.abc import Iterable, Sequence

        def probe(s):
            return [isinstance(s, Iterable), isinstance(s, (list, tuple)), isinstance(s, Sequence), hasattr(s, "__iter__")]

        relu = nn.ReLU()
        result = [probe(s) for s in (nn.Sequential(relu), nn.ModuleList([relu]), relu, [relu])], isinstance(relu, list)
    """)
    assert "isinstance(relu, list)" in text


@pytest.mark.parametrize(
    ("code", "is_marked"),
    [
        ("nn.Conv2d(1, 1, 2).double()", True),
        ("nn.Sequential(nn.BatchNorm1d(2)).to(torch.float64)", True),
        ("nn.Conv1d(1, 1, 2, dtype=torch.double)", True),
        ("nn.Sequential(nn.Linear(2, 2)).double()", False),
        ("nn.Linear(2, 2).double(), nn.Conv2d(1, 1, 2).to(torch.half), torch.ones(2).double()", False),
    ],
)
def test_a_float64_model_is_marked_where_a_kernel_is_missing(ported, code, is_marked):
    assert ("TypeError in float64" in ported(f"model = {code}")) == is_marked
