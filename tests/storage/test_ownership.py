"""Where a write stays plain, and where it must not."""

import sys
import textwrap

import pytest

OTHER_FILE = """
    SEEN = []
    def remember(t):
        SEEN.append(t)
    def size_of(t):
        return t.sum().item()
    def flat(t):
        return t.view(-1)
    def doubled(t):
        return t * 2
    def latest():
        return SEEN[-1]
"""


@pytest.fixture
def port_function(port_tree):
    def run(body):
        head = "import torch\nfrom other import *\n\ndef f(given: torch.Tensor, flag):\n    x = given * 2\n"
        return port_tree({"other.py": OTHER_FILE, "main.py": head + textwrap.indent(body, "    ")})["main.py"].text

    return run


@pytest.mark.parametrize(
    "body",
    [
        "x += given\nreturn x",
        "size_of(x)\nx += 1\nreturn x",
        "y = doubled(given)\ny += 1\nreturn y",
        "y = flat(x)\ny += 1\nreturn y",
        "y = x\ntotal = y.sum()\nx += 1\nreturn x, total",
        "for _ in range(3):\n    x += 1\nremember(x)",
        "for _ in range(3):\n    y = x * 2\n    y += 1\n    remember(y)",
        "i = 0\nfor _ in given:\n    i += 1\nreturn i",
        "total = 0\nfor row in given:\n    total += row.sum().item()\nreturn total",
        "flag += 1\nreturn list(range(flag))",
        "x[x > 0] = 0\nreturn x",
        "return x[x > 0]",
        "return x[given.long()]",
    ],
)
def test_a_write_that_nothing_can_see_stays_plain(port_function, body):
    text = port_function(body)
    assert "update" not in text and "writable" not in text and "stop_gradient" not in text


@pytest.mark.parametrize(
    "body",
    [
        "given += 1",
        "flag *= 0.5",
        "remember(x)\nx += 1",
        "y = flat(x)\nx += 1\nreturn y",
        "y = flat(x)\ny += 1\nreturn x",
        "y = latest()\ny += given",
        "y = z = x * 2\ny += 1\nreturn z",
        "for _ in range(3):\n    x += 1\n    remember(x)",
        "y = None\nfor _ in range(3):\n    x += 1\n    print(y)\n    y = x",
        "items = []\nitems.append(given)\ny = items[0]\ny += 1",
        "items = [x] * 2\nitems[0] += 1\nreturn items",
        "with torch.no_grad():\n    x += 1\nreturn x",
        "def keep():\n    remember(x)\nkeep()\nx += 1",
    ],
)
def test_a_write_that_something_may_see_goes_to_a_helper(port_function, body):
    assert "ms_compat.update" in port_function(body)


@pytest.mark.parametrize(
    "code",
    [
        "a = np.zeros((2, 3))\nt = torch.from_numpy(a[:, 1])\nt += 1\nprint(a)",
        "flat = torch.ones(4)\np = nn.Parameter(torch.ones(2))\np.data = flat[:2]\nflat.mul_(2)",
    ],
)
def test_memory_that_the_port_cannot_share_is_marked(ported, code):
    assert "# porter: check C002" in ported(code)


def test_each_of_several_writes_to_an_unknown_value(port_function):
    assert port_function("flag *= 0.5\nflag -= 0.1").count("ms_compat.update") == 2


@pytest.mark.parametrize(
    "built, applied",
    [
        ("def make():\n    return nn.ReLU(True)", "def f(x):\n    return x + make()(x)"),
        ("ACT = nn.ReLU(True)", "def f(x):\n    return x + ACT(x)"),
        (
            "class Base(nn.Module):\n    def __init__(self):\n        self.act = nn.ReLU(True)",
            "class Child(Base):\n    def forward(self, x):\n        return x + self.act(x)",
        ),
    ],
)
def test_an_in_place_layer_that_another_file_applies(port_tree, built, applied):
    ports = port_tree(
        {"built.py": f"from torch import nn\n{built}\n", "applied.py": f"from built import *\n{applied}\n"}
    )
    assert "in_place_layer" in ports["built.py"].text


def test_an_in_place_layer_behind_one_that_passes_its_input_on(ported):
    text = ported(
        "def f(x):\n    return x + nn.Sequential(nn.Dropout(), nn.ReLU(True), nn.Linear(2, 2), nn.ELU(1, True))(x)"
    )
    assert text.count("in_place_layer") == 1


@pytest.mark.parametrize("write", ["x.add_(1)", "x += 1", "x[0] = 1", "y = x[0]; y.mul_(2)"])
def test_the_work_is_linear_in_the_writes_of_one_scope(ported, write):
    def calls_for(writes):
        calls = []
        sys.setprofile(lambda *_: calls.append(None))
        try:
            ported("def f():\n    x = torch.ones(3)\n" + f"    {write}\n" * writes + "    return x")
        finally:
            sys.setprofile(None)
        return len(calls)

    calls_for(1)  # loads the table and the rules
    assert calls_for(200) < 12 * calls_for(20)
