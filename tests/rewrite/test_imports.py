import pytest


@pytest.mark.parametrize(
    "source",
    [
        "import torch as th\nlayer = th.nn.Linear(2, 3)\n",
        "import torch.nn\nlayer = torch.nn.Linear(2, 3)\n",
        "from torch import nn as layers\nlayer = layers.Linear(2, 3)\n",
        "from torch.nn import Linear as L\nlayer = L(2, 3)\n",
        "from torch.nn import *\nlayer = Linear(2, 3)\n",
        "from torch import *\nlayer = nn.Linear(2, 3)\n",
        "from torch.nn.modules.linear import Linear\nlayer = Linear(2, 3)\n",
    ],
)
def test_every_spelling_gives_the_same_port(port_tree, source):
    assert port_tree({"a.py": source})["a.py"].text == "from mindspore import nn\nlayer = nn.Dense(2, 3)\n"


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from pkg import *", "nn.Linear"),
        ("from pkg import L", "L"),
        ("from pkg.common import nn as n", "n.Linear"),
        ("import pkg.common", "pkg.common.nn.Linear"),
        ("from pkg import common", "common.L"),
    ],
)
def test_re_exports_through_the_projects_modules(port_tree, statement, name):
    files = {
        "pkg/__init__.py": "from .common import *\n",
        "pkg/common.py": "from torch import nn\nfrom torch.nn import Linear as L\n",
        "main.py": f"{statement}\nlayer = {name}(2, 3)\n",
    }
    text = port_tree(files)["main.py"].text
    assert text.endswith("layer = nn.Dense(2, 3)\n")
    assert "from mindspore import nn\n" in text
    assert "import L" not in text and "import nn as" not in text


def test_a_shadowing_name_is_left_alone(ported):
    assert ported("def f(torch, F):\n    return torch.cat(F.relu)") == "def f(torch, F):\n    return torch.cat(F.relu)"


def test_a_namespace_steps_aside_for_the_users_name(behaves):
    text = behaves("ops, ms = [f32(2), f32(2)], 3\nresult = torch.cat(ops).to(torch.float64) * ms")
    assert "import mindspore as ms_\n" in text


def test_other_names_of_a_statement_and_its_comments_stay(port_tree):
    text = port_tree({"a.py": "import os, torch\nimport torch.nn as nn  # layers\nx = nn.Linear(1, 1)\n"})["a.py"].text
    assert text == "import os\nfrom mindspore import nn\n# layers\nx = nn.Dense(1, 1)\n"


def test_an_import_with_a_fallback_keeps_a_value(behaves):
    behaves("""
        try:
            from no_such_package import Norm
        except ImportError:
            from torch.nn import LayerNorm as Norm

        def run():
            return Norm(3)(f32(2, 3))
    """)


def test_an_import_inside_a_function_leaves_a_valid_block(port_tree):
    text = port_tree(
        {"a.py": '"""Doc."""\ndef f():\n    import torch\n\ndef g():\n    import torch\n    return torch.int64\n'}
    )
    assert (
        text["a.py"].text == '"""Doc."""\nimport mindspore as ms\ndef f():\n    pass\n\ndef g():\n    return ms.int64\n'
    )


def test_all_loses_only_torchs_names(port_tree):
    text = port_tree({"a.py": "from torch.nn import Linear\n__all__ = ['Linear', 'mine']\nmine = 1\n"})["a.py"].text
    assert text == "__all__ = ['mine']\nmine = 1\n"


def test_a_module_subclass_is_found_through_another_file(port_tree):
    files = {
        "base.py": "import torch\nclass Base(torch.nn.Module):\n    pass\n",
        "net.py": "from base import Base\nclass Net(Base):\n    def forward(self, x):\n        return x.size(0)\n",
    }
    assert "def construct(self, x):\n        return x.shape[0]\n" in port_tree(files)["net.py"].text


def test_a_projects_own_module_does_not_hide_torch(port_tree):
    files = {"pkg/__init__.py": "", "pkg/torch.py": "import torch\nkind = torch.int64\n"}
    assert port_tree(files)["pkg/torch.py"].text == "import mindspore as ms\nkind = ms.int64\n"


def test_a_feature_test_through_two_namespaces(behaves):
    behaves("off = getattr(getattr(torch, 'compiler', None), 'disable', None) or 0\nresult = off(abs)(-1)")


@pytest.mark.parametrize("earlier", ["import torch.functional as F", "from torch.functional import F"])
def test_the_later_import_of_a_name_counts(port_tree, earlier):
    source = f"{earlier}\nimport torch.nn.functional as F\n\ndef f(x):\n    return F.relu(x)\n"
    assert (
        port_tree({"a.py": source})["a.py"].text == "from mindspore import ops\n\ndef f(x):\n    return ops.relu(x)\n"
    )


@pytest.mark.parametrize("name", ["f'MaxPool{rank}d'", "'MaxPool%dd' % rank", "'MaxPool{}d'.format(rank)", "name"])
def test_a_layer_whose_name_is_put_together(behaves, name):
    behaves(f"rank = 2\nname = 'MaxPool' + str(rank) + 'd'\nresult = getattr(nn, {name})(2)(f32(1, 1, 4, 4))")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("first = second = torch.nn\nthird = second.functional\ny = third.relu(x)", "ops.relu(x)"),
        ("def f(x):\n    return later.relu(x)\nlater = torch.nn.functional", "ops.relu(x)"),
        ("from copy import deepcopy as clone\ny = clone(x)", "ms_compat.deepcopy(x)"),
        ("from importlib import import_module as load\ny = load('torch')", "ms_compat.unported("),
        ("from os import getenv as read\ny = read('RANK')", "ms_compat.launch_environ().get('RANK')"),
    ],
)
def test_a_name_is_followed_through_its_aliases(ported, code, expected):
    assert expected in ported(code)


def test_the_part_of_a_kept_library_that_needs_torch_is_not_imported(port_tree):
    source = "import safetensors.torch\nstate = safetensors.torch.load_file('a')\n"
    ports = port_tree({"a.py": source, "b.py": source + "print(safetensors.__version__)\n"})
    assert "import safetensors" not in ports["a.py"].text
    assert "import safetensors\n" in ports["b.py"].text and "safetensors.torch" not in ports["b.py"].text
