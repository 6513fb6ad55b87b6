import textwrap

import pytest

MPS = "torch.backends.mps.is_available()"


def in_function(body):
    return "def f(a, b):\n" + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("if not hasattr(F, 'gelu'):\n    a()\nb()", "b()"),
        (f"if a and {MPS} and {MPS}:\n    a()\nelse:\n    # plain\n    b()", "# plain\nb()"),
        (f"if a:\n    a()\nelif {MPS}:\n    b(1)\nelse:\n    b(2)", "if a:\n    a()\nelse:\n    b(2)"),
        (f"if a:\n    a()\nelif not {MPS}:\n    b(1)\nelse:\n    b(2)", "if a:\n    a()\nelse:\n    b(1)"),
        (f"if {MPS}:\n    a()\nelif b:\n    b()", "if b:\n    b()"),
        (f"if {MPS}: a()\nelse: b()", "b()"),
        (f"if {MPS}:\n    a()", "pass"),
        (f"if a or {MPS} or b:\n    a()", "if a or b:\n    a()"),
        (f"return a if {MPS} else b", "return b"),
        (f"return a() and {MPS}", "return a() and False"),
        (f"return a or {MPS}", "return a or False"),
        (f"use = not a and {MPS}\nif use:\n    a()\nb()", "b()"),
        ("if hasattr(F, 'gelu'):\n    return a\nb()\nreturn b", "return a"),
        (f"if not {MPS}:\n    a('''x\n    y''')", "a('''x\n    y''')"),
        (f"if {MPS}:\n    yield a", "if False:\n    yield a"),
        (f"if False:\n    a()\nb({MPS})", "if False:\n    a()\nb(False)"),
        ("if a:\n    b()\nelse:\n    b = b.cuda()", "if a:\n    b()"),
        ("if a:\n    # faster\n    b = b.cuda()\nelse:\n    b = b.cpu()\nreturn b", "# faster\nreturn b"),
        ("if torch.__version__ >= '2.2':\n    a()\nelse:\n    b()", "a()"),
    ],
)
def test_constant_conditions_are_folded(ported, body, wanted):
    found, expected = ported(in_function(body)), in_function(wanted)
    assert found.replace("\n        y", "\n    y") == expected.replace("\n        y", "\n    y")


def test_a_string_in_a_moved_branch_keeps_its_text(behaves):
    behaves(f"if not {MPS}:\n    result = '''x\n    y'''")


def test_a_todo_and_its_helpers_go_with_a_dead_branch(port_tree):
    source = f"import torch\ndef f(x):\n    if {MPS}:\n        torch.no_such(x)\n    return x\n"
    result = port_tree({"a.py": source})["a.py"]
    assert (result.text, result.findings, result.helpers) == ("def f(x):\n    return x\n", [], set())


def test_a_device_that_nothing_reads_goes_and_its_option_stays(ported):
    text = ported("""
        def main(parser, model: nn.Module):
            parser.add_argument("--no-cuda")
            args = parser.parse_args()
            use_cuda = not args.no_cuda and torch.cuda.is_available()
            if use_cuda:
                device = torch.device("cuda")
            else:
                device = torch.device("cpu")
            return model.to(device)
    """)
    assert text.splitlines()[1:] == [
        '    parser.add_argument("--no-cuda")',
        "    args = parser.parse_args()",
        "    return model",
    ]


def test_a_global_device_stays_for_the_file_that_imports_it(port_tree):
    source = "import torch\ndevice = torch.device('cpu')\nx = torch.ones(1).to(device)\n"
    assert "device" not in port_tree({"a.py": source})["a.py"].text
    assert "device = " in port_tree({"a.py": source, "b.py": "from a import device\n"})["a.py"].text


def test_imports_that_porting_made_useless_go(port_tree):
    source = """
        import json
        import torch
        from packaging import version
        NEW = version.parse(torch.__version__) >= version.parse("1.10")
    """
    assert port_tree({"a.py": source})["a.py"].text == "import json\nNEW = True\n"


def test_a_message_shows_mindspores_version(ported):
    assert ported("print(f'on {torch.__version__}')") == "print(f'on {ms.__version__}')"


def test_a_handler_for_lack_of_memory_lets_other_errors_pass(behaves):
    behaves("""
        def attempt(error):
            try:
                try:
                    raise error
                except (KeyError, torch.cuda.OutOfMemoryError):
                    return 'memory'
            except RuntimeError:
                return 'other'
        result = [attempt(RuntimeError('shapes differ')), attempt(torch.cuda.OutOfMemoryError())]
    """)


def test_a_global_constant_is_folded_unless_other_code_may_set_it(port_tree):
    source = f"import torch\nuse_mps = {MPS}\nif use_mps:\n    print(1)\nprint(2)\n"
    assert port_tree({"a.py": source})["a.py"].text == "print(2)\n"
    assert "if use_mps" in port_tree({"a.py": source, "b.py": "import a\na.use_mps = True\n"})["a.py"].text
    assert "if use_mps" in port_tree({"a.py": source + "exec(open('options.py').read())\n"})["a.py"].text


def test_a_device_that_only_a_helper_got_goes(ported):
    text = ported("def f(data):\n    device = torch.device('cpu')\n    return torch.tensor(data, device=device)")
    assert text == "def f(data):\n    return ms_compat.tensor(data)"


def test_a_pair_keeps_the_part_that_does_something(behaves):
    code = """
        device = "cpu"
        x, y = f32(2), f32(2, 1)
        x, y = x.to(device), y.to(device).squeeze()
        result = [x, y]
    """
    assert "\n    y = y.squeeze()\n" in behaves(code)


def test_a_read_on_the_host_needs_no_detach(behaves):
    code = """
        x = f32(2, 3)
        y = x * 2
        result = [y.detach().cpu().numpy(), y.T.detach().tolist(), y.sum().detach().item(), y.detach().sum() * x]
    """
    assert behaves(code).count("stop_gradient") == 1
