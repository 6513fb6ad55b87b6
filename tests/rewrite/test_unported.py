import pytest

from porter.compat import stand_ins
from porter.project.unresolved_imports import unresolved_imports


def imported(text):
    scope = {"ms_compat": stand_ins}
    exec(text.replace("import ms_compat\n", ""), scope)
    return scope


def test_registration_calls_leave_nothing_behind(ported):
    text = ported("""
        torch._dynamo.config.cache_size_limit = 64
        def f(x):
            torch._C._log_api_usage_once("f")
            return x
        torch._dynamo.allow_in_graph(f)
    """)
    assert text == "def f(x):\n    return x"


def test_an_unported_name_works_in_annotations_and_aliases(port_tree):
    source = """
        from typing import Optional, Union
        import torch
        if len(""):
            Mask = int
        else:
            from torch.no_such import Mask
        Alias = Union[torch.no_such.Stream, int, None]
        def f(a: int | Mask | None, b: Optional[Mask], c: Mask[int], d: Alias):
            return a
    """
    result = port_tree({"a.py": source})["a.py"]
    assert imported(result.text)["f"](1, 2, 3, 4) == 1
    assert result.findings == []


def test_a_result_that_is_kept_for_later_raises_when_it_is_used(ported):
    scope = imported(
        ported("""
            scale = torch.no_such(1)
            class Options:
                scheme = torch.no_such(2)
            def f(x, default=torch.no_such(3)):
                return x * scale
        """)
    )
    with pytest.raises(NotImplementedError, match=r"torch\.no_such"):
        scope["f"](1)


def test_a_script_raises_at_the_call(ported):
    with pytest.raises(NotImplementedError, match=r"torch\.no_such"):
        imported(ported("y = torch.no_such(1)\nprint(y)"))


OPTIONAL = """
    import torch
    try:
        {}
        FAST = True
    except ImportError:
        amp, FAST = None, False
    def f():
        return amp.initialize() if FAST else "plain"
"""


@pytest.mark.parametrize(
    "statement", ["from apex import amp", "import os, apex.amp as amp", "from torch.no import amp"]
)
def test_an_optional_import_takes_its_except_branch(port_tree, statement):
    other = "from a import amp\ndef g():\n    return amp and amp.scale_loss()\n"
    results = port_tree({"a.py": OPTIONAL.format(statement), "b.py": other})
    assert imported(results["a.py"].text)["f"]() == "plain"
    assert results["a.py"].findings == results["b.py"].findings == []
    assert results["b.py"].text == other


def test_an_import_that_is_required_or_ported_is_not_optional(port_tree):
    required = "try:\n    import deepspeed\nexcept ImportError:\n    raise SystemExit(1)\ndeepspeed.initialize()\n"
    results = port_tree({"a.py": required, "b.py": OPTIONAL.format("from torch import nn")})
    assert [finding.code for finding in results["a.py"].findings] == ["T004"]
    assert imported(results["b.py"].text)["FAST"]


def test_probes_for_packages(ported):
    text = ported(
        "from importlib.util import find_spec\nfound = find_spec('torch'), find_spec('apex'), find_spec('os')"
    )
    assert text == "found = find_spec(\"mindspore\"), None, find_spec('os')"


@pytest.mark.parametrize(
    "api", ["torch.quantize_per_channel", "torch.ao.quantization.convert", "torch.fx.symbolic_trace"]
)
def test_a_todo_names_the_very_api(port_tree, api):
    result = port_tree({"a.py": f"import torch\ndef f(x):\n    return {api}(x)\n"})["a.py"]
    assert [finding.api for finding in result.findings] == [api]
    assert f'unported("{api}")' in result.text


def test_relative_imports_that_lead_nowhere(tmp_path):
    files = {
        "fine.py": "from . import above\nfrom .above import x\nfrom .fast import y\ntry:\n    from .no import z\nexcept: pass",
        "above.py": "import os\nfrom ..utils import x\n",
        "missing.py": "from .nothing.here import x\n",
        "quoted.py": '"""\nfrom ..utils import x\n"""\n',
        "fast.pyx": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = unresolved_imports(tmp_path, files, is_one_file=False)
    assert [(one.path, one.line, one.code) for one in found] == [("above.py", 2, "F006"), ("missing.py", 1, "F006")]
    assert len(unresolved_imports(tmp_path, ["fine.py"], is_one_file=True)) == 1


def test_a_projects_own_folder_of_kernels_is_no_library(port_tree):
    files = {
        "main.py": "import torch\nfrom kernels.points import load\nload()\n",
        "kernels/points.py": "def load(): ...\n",
    }
    assert not port_tree(files)["main.py"].findings
