"""The search for empty tensors crosses each of the project's functions by one summary."""

import pytest

from porter import convert
from porter.analysis.names.modules import LARGE_TREE
from tests.project.trees import write

NET = """import torch
from torch import nn

{functions}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv1d(2, 2, 1)
        self.second = nn.Conv1d(2, 2, 1)

    def forward(self, x: torch.Tensor):
        return self.first({first}), self.second({second})
"""


def guarded(tmp_path, functions, first, second):
    convert(write(tmp_path / "src", {"net.py": NET.format(**locals())}), tmp_path / "out")
    text = (tmp_path / "out" / "net.py").read_text()
    return [name for name in ("first", "second") if f"taking_empty(self.{name})" in text]


def test_one_calls_empty_argument_does_not_reach_another_call(tmp_path):
    assert guarded(tmp_path, "def double(v):\n    return v * 2\n", "double(x[:0])", "double(x)") == ["first"]


def test_a_result_that_ignores_the_arguments_inherits_nothing(tmp_path):
    functions = "def fresh(v):\n    return torch.ones(1, 2, 3)\n\ndef none(v):\n    return v[:0]\n"
    assert guarded(tmp_path, functions, "fresh(x[:0])", "none(x)") == ["second"]


def test_a_start_shows_from_each_function_of_a_circle(tmp_path):
    functions = (
        "def even(v, n):\n    return odd(v, n - 1) if n else v[:0] * 1\n\ndef odd(v, n):\n    return even(v, n - 1)\n"
    )
    assert guarded(tmp_path, functions, "even(x, 2)", "odd(x, 1)") == ["first", "second"]


@pytest.mark.parametrize(("fillers", "redone"), [(0, 2), (LARGE_TREE, 1)])
def test_a_large_tree_ports_a_file_without_the_other_users_of_its_function(tmp_path, fillers, redone):
    src, out = tmp_path / "src", tmp_path / "out"
    user = "import torch\nfrom scaling import scaled\n\nprint(scaled(torch.ones(3), {}).std())\n"
    files = {"scaling.py": "import torch\n\ndef scaled(v, by):\n    return v * by\n", "a.py": user.format(2)}
    files |= {"b.py": user.format(3)} | {f"filler_{number}.py": "" for number in range(fillers)}
    convert(write(src, files), out, jobs=1)
    assert "torch" not in (out / "a.py").read_text()

    assert convert(write(src, {"b.py": user.format(4)}), out, jobs=1).reused == len(files) - redone
