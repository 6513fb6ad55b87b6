"""einops stays the stock package."""

import pytest

from tests.rewrite.conftest import behaves, port_tree  # noqa: F401


@pytest.mark.parametrize(
    "expression",
    [
        "rearrange(x, 'b (h p) c -> b h (c p)', p=2)",
        "rearrange([x, 2 * x], 'n b h c -> b (n h) c')",
        "repeat(x, 'b h c -> b (h 2) r c', r=3)",
        "[reduce(x, 'b (h 2) c -> b h', how) for how in ('min', 'max', 'sum', 'mean', 'prod')]",
        "[reduce(x > 0, 'b h c -> h', how) for how in ('any', 'all')]",
        "einsum(x, x, 'b i c, b j c -> b i j')",
        "unpack(*pack([x, x[:, 0]], 'b * c'), 'b * c')",
    ],
)
def test_its_functions_give_pytorchs_values_and_gradients(expression, behaves):  # noqa: F811
    imports = "from einops import einsum, pack, rearrange, reduce, repeat, unpack"
    ported = behaves(f"{imports}\nx = f32(2, 4, 3)\nresult = {expression}")
    assert imports in ported and expression in ported


def test_a_file_sets_the_back_end_up_once_below_its_imports(port_tree):  # noqa: F811
    source = "import einops\nfrom einops import repeat\nimport os\n\nx = 1\n"
    lines = port_tree({"use.py": source})["use.py"].text.splitlines()
    assert lines[2:] == ["import os", "import ms_compat", "", "ms_compat.add_einops_backend()", "", "x = 1"]
