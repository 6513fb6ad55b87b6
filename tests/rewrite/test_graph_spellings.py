"""What `forward` gets so that its port is right in a graph too. Each program runs eagerly and compiled."""

import textwrap

import pytest

from porter.doctor.programs import Program
from porter.doctor.running import run_programs
from porter.mapping import load_table
from porter.mapping.schema import Sample

MODEL = """
import functools

def halved(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) / 2
    return wrapper

def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        result = function(*args)
        print(function.__name__)
        return result
    return wrapper

@logged
@halved
def square(x):
    return x * x

class Halve(nn.Module):
    def forward(ctx, x):
        return x / 2

class Twice(nn.Module):
    @staticmethod
    def forward(x):
        return x * 2

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({{"first": nn.Linear(3, 3)}})
        self.relu = nn.ReLU(inplace=True)
        self.twice = Twice()
        self.kinds = ["double", "half"]
        self.halve = Halve()
        self.ups = nn.ModuleList()
        self.downs = nn.ModuleList()
        for number in range(2):
            self.ups.append(nn.Linear(3, 3))
            self.downs.append(nn.Linear(3, 3))
            self.add_module(f"head{{number}}", nn.Linear(3, 3))

    def forward(self, x):
{body}

def build():
    return Model()

def run(model):
    return model(f32(3, 3))
"""

COMPILING = {
    "total = total + x": "total = 0\ntotal += x\ntotal += x * x\nreturn total * x",
    "total = total - (x + 1)": "total = torch.zeros(3, 3)\ntotal -= x + 1\ntotal += x * x\nreturn total",
    "out += x": "out = self.layers.first(x)\nout += x\nreturn self.head1(out)",
    'self.layers["first"](x)': "return self.layers.first(x)",
    "part = None": """
        for kind in self.kinds:
            if kind == "double":
                part = x * 2
            elif kind == "half":
                part = x / 2
            x = x + part
        return x
    """,
    "out = None": "if self.training:\n    x = x * 2\nelse:\n    out = x\nreturn x if self.training else out",
    "ms_compat.mul_(y, ": "y = self.head0(x)\nalias = y\ny.mul_(x)\nreturn alias",
    "@ms_compat.wraps(function)\n    def wrapper(x)": "return square(x)",
    "def construct(self, x):\n        return x * 2": "return self.halve(self.twice(x))",
    "self.update_parameters_name()": "return self.downs[0](self.ups[0](x))",
    ".swapaxes(0, 1)": "return getattr(self, 'head' + '0')(x).transpose(0, 1)",
}
RAISING = {
    "a view": "y = x * 2\nrow = y[0]\nrow.mul_(3)\nreturn y",
    "a base": "y = x * 2\nflat = y.view(-1)\ny += 1\nreturn flat",
    "an activation": "y = x * 2\nself.relu(y[:, :2])\nreturn y",
    "an integer beside a tensor": "return torch.stack([x, x])[0, :, torch.tensor([0, 1, 1])]",
}


def trials(body):
    code = MODEL.format(body=textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8))
    programs = [Program("torch.nn.Identity", "", code, Sample(), compiled=compiled) for compiled in (False, True)]
    eager, compiled = run_programs(load_table(), programs)
    assert eager.verdict == "passes", f"{eager.detail}\n{eager.ported}"
    return compiled


@pytest.mark.parametrize("spelling", COMPILING)
def test_it_is_right_in_both_modes(spelling):
    trial = trials(COMPILING[spelling])
    assert trial.verdict == "passes", f"{trial.detail}\n{trial.ported}"
    assert spelling in trial.ported


@pytest.mark.parametrize("case", RAISING)
def test_what_a_graph_would_get_wrong_raises_there(case):
    trial = trials(RAISING[case])
    assert (trial.verdict, "A compiled graph cannot" in trial.detail) == ("fails", True), trial.ported


def test_other_code_keeps_its_spelling(ported):
    code = """
class Model(nn.Module):
    def forward(self, x):
        count = 0
        count += 1
        if self.skips is True:
            before = x
        if x.ndim == 2:
            y = x
        else:
            raise ValueError(count)
        if self.skips is True:
            y = y + before
        return y

def evaluate(batches):
    total = 0
    for batch in batches:
        total += torch.sin(batch)
    return total, batch
"""
    text = ported(code)
    assert "None" not in text
    assert text.count("+=") == 2
