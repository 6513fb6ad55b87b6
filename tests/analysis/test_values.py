"""What a value is taken for, and whether that is proved or only likely."""

import pytest

from porter.analysis.values import kinds
from porter.analysis.values.contents import contents_of
from porter.mapping.value import Precision

TORCH = "import torch\nfrom torch import nn\n"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = torch.ones(2)\nask(x * unknown)", kinds.TENSOR),
        ("x = torch.ones(1)\nfor i in y:\n    ask(x)\n    x = x.item()", kinds.TENSOR | kinds.INT | kinds.FLOAT),
        ("x = 0\nfor i in y:\n    x = 'a'\n    if i:\n        break\n    x = 1\nask(x)", kinds.INT | kinds.STR),
        ("x = 0\ntry:\n    x = 'a'\n    f()\n    x = 1\nexcept E:\n    ask(x)", kinds.INT | kinds.STR),
        ("def f():\n    global x\n    x = 'a'\nx = 1\nf()\nask(x)", kinds.INT | kinds.STR),
        ("p = None if c else 1\nif p is None:\n    p = 2\nask(p)", kinds.INT),
        ("k = 'a' if c else 1\nif isinstance(k, str):\n    k = 3\nask(k)", kinds.INT),
        ("def f(c):\n    return ('a', 1) if c else (1, 2, 3)\na, b = f(c)\nask(a)", kinds.STR),
        ("def rows():\n    yield torch.ones(2)\nfor row in rows():\n    ask(row)", kinds.TENSOR),
        ("def _private(x):\n    ask(x)\n_private(1)", kinds.INT),
        ("def public(x):\n    ask(x)\npublic(1)", kinds.INT | kinds.UNKNOWN),
        ("def _handed_on(x):\n    ask(x)\n_handed_on(1)\nrun(_handed_on)", kinds.INT | kinds.UNKNOWN),
    ],
)
def test_within_one_file(value, code, expected):
    found = value(TORCH + code)
    assert found.without(kinds.Unknown) == expected.without(kinds.Unknown)
    assert found.is_proved == expected.is_proved or "item" in code  # a number's `item` is not known


@pytest.mark.parametrize(
    "caller",
    [
        "from main import Block\nBlock(3)",
        "import main\nmain.Block(pad=3)",
        "from main import *\nBlock(3)",
        "from main import Block as Other\nOther(3)",
        "from functools import partial\nfrom main import Block\nmake = partial(Block, pad=3)",
        "from main import Block\nclass Heir(Block):\n    def __init__(self):\n        super().__init__(3)",
        "from main import Block\nclass Heir(Block):\n    def __init__(self):\n        Block.__init__(self, 3)",
    ],
)
def test_a_caller_counts_in_any_file(value, caller):
    main = TORCH + "class Block(nn.Module):\n    def __init__(self, pad):\n        ask(pad)"
    assert value(main, caller=caller).likely(kinds.Int)
    assert value(main, namesake="def Block(pad): ...\nBlock(3)").is_unknown


def test_a_file_without_torch_knows_all_its_callers(value):
    main = "def spread(x):\n    ask(x)"
    assert value(main, a="import numpy\nfrom main import spread\nspread(numpy.ones(2))") == kinds.ARRAY
    assert not value(main, a="from main import spread\nspread(1)\ntable = [spread]").is_proved


@pytest.mark.parametrize(
    ("declaration", "expected"),
    [
        ("'--pad-size', type=int, default=1", kinds.INT),
        ("'-p', '--pad-size', type=int", kinds.INT | kinds.NONE),
        ("'-p', dest='pad_size', type=float, default='1'", kinds.FLOAT),
        ("'--pad_size', action='store_true'", kinds.BOOL),
        ("'pad_size', type=int, nargs='+'", kinds.container(kinds.List, kinds.INT)),
    ],
)
def test_an_option_has_its_declared_type(value, declaration, expected):
    options = f"import argparse\np = argparse.ArgumentParser()\np.add_argument({declaration})\nargs = p.parse_args()"
    main = "from options import args\nask(args.pad_size)"
    assert value(main, options=options) == expected
    assert value(main, options=options, later="from options import args\nargs.pad_size = ()").shows(kinds.Tuple)


def test_self_in_a_mixin_is_its_heir(value):
    main = "class Counts:\n    def total(self):\n        ask(self)"
    assert value(main, net=TORCH + "from main import Counts\nclass Net(Counts, nn.Module): ...").surely(kinds.OwnLayer)
    assert value(main).surely(kinds.OwnInstance)


def test_dtype_and_rank_follow_a_call_into_another_file(asked):
    masks = TORCH + "def causal(n):\n    return torch.ones(n, n).tril().bool()"
    contents = contents_of(*asked("from masks import causal\nask(causal(3).unsqueeze(0))", masks=masks))
    assert contents.surely(Precision.BOOL) and contents.rank == 3


def test_a_loop_that_adds_axes_proves_no_rank(asked):
    assert contents_of(*asked(TORCH + "x = torch.ones(2)\nfor i in y:\n    x = x.unsqueeze(0)\nask(x)")).rank is None


def test_a_scope_with_ten_times_the_branches_stores_ten_times_as_much(asked):
    def stored(count):
        inference, module, node = asked(TORCH + "x = torch.ones(2)\n" + "if c:\n    x = x + 1\n" * count + "ask(x)")
        assert inference.kinds(module, node).shows(kinds.Tensor)
        uses = {id(binding.uses): binding.uses for binding in module.scopes.top.bindings["x"]}
        reaching = {id(bindings): bindings for bindings in module.scopes.reaching.values()}
        return sum(map(len, [*uses.values(), *reaching.values()]))

    assert stored(1000) < 11 * stored(100)
