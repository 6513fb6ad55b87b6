"""The port is the author's text: comments, line breaks and spacing stay."""

import pytest


def test_the_example_of_the_manual(ported):
    assert ported("""
        class Head(nn.Module):
            def __init__(self, width, classes):
                super().__init__()
                self.conv = nn.Conv2d(width, 64, 3, padding=1)
                self.act = nn.GELU()  # smoother
                self.drop = nn.Dropout(0.1)

            def forward(self, x):
                x = self.act(self.conv(x))
                return self.drop(x).view(x.size(0), -1)

        head = Head(32, 10)
    """).splitlines() == [
        "class Head(nn.Cell):",
        "    def __init__(self, width, classes):",
        "        super().__init__()",
        '        self.conv = nn.Conv2d(width, 64, 3, pad_mode="pad", padding=1, has_bias=True)',
        "        self.act = nn.GELU(approximate=False)  # smoother",
        "        self.drop = nn.Dropout(p=0.1)",
        "",
        "    def construct(self, x):",
        "        x = self.act(self.conv(x))",
        "        return self.drop(x).view(x.shape[0], -1)",
        "",
        "head = Head(32, 10).set_train()",
    ]


def test_one_argument_a_line_stays_so(ported):
    source = "nn.Conv2d(\n    3,  # rgb\n    8,\n    3,\n    bias=False,  # a norm follows\n)"
    expected = (
        'nn.Conv2d(\n    3,  # rgb\n    8,\n    3,\n    pad_mode="valid",\n    has_bias=False,  # a norm follows\n)'
    )
    assert ported(source) == expected


def test_the_comment_of_a_dropped_argument_moves_above(ported):
    assert ported("act = nn.ReLU(\n    inplace=True  # saves memory\n)") == "# saves memory\nact = nn.ReLU()"


def test_a_chain_keeps_its_line_breaks(ported):
    source = "def f(x: torch.Tensor):\n    return (x\n            .view(2, 2)  # square\n            .size(0))"
    assert ported(source).endswith("(x\n            .view(2, 2)  # square\n            .shape[0])")


def test_parentheses_appear_only_where_needed(ported):
    assert "momentum=1 - (m + 0.1)" in ported("def f(m=0.2):\n    return nn.BatchNorm2d(3, momentum=m + 0.1)")
    assert "momentum=0.3)" in ported("nn.BatchNorm2d(3, momentum=0.7)")


@pytest.mark.parametrize(
    "expression",
    [
        'f"{x.size(0)} 行 {x.size(1)}"',
        'f"""\n{x.size(0)}\n  é {x.size(1):>3}"""',
        '(f"{x.size(0)}"\n f" {{}} {x.size(1)}")',
    ],
)
def test_fields_of_f_strings(behaves, expression):
    behaves(f"def run():\n    x = f32(2, 3)\n    return {expression}")


def test_arguments_with_effects_run_once_and_in_order(behaves):
    behaves("""
        log = []
        def noted(value):
            log.append(value)
            return value
        layer = nn.Conv2d(bias=noted(False), in_channels=noted(2), out_channels=noted(4), padding=noted((1, 2)), kernel_size=noted(3))
        result = [log, layer(f32(1, 2, 4, 4)).shape]
    """)


def test_a_branch_that_only_chose_a_device_goes(ported):
    function = "def f(m: nn.Module, cuda):\n    if cuda:{}\n        m.cuda()\n    else:\n        m = m.cpu()\n{}"
    assert ported(function.format("", "    return m")) == "def f(m: nn.Cell, cuda):\n    return m"
    assert ported(function.format("  # fast", "    return m")) == "def f(m: nn.Cell, cuda):\n    # fast\n    return m"
    assert ported(function.format("", "")) == "def f(m: nn.Cell, cuda):\n    pass"
