import pytest

from porter.compat.stand_ins import unported


def test_a_todo_stays_readable_under_its_mark(port_tree):
    result = port_tree({"a.py": "import torch\ndef f(x):\n    if x: return torch.no_such_thing(x, 2)\n"})["a.py"]
    mark, line = result.text.splitlines()[2:]
    assert mark.startswith("    # porter: todo T001 torch.no_such_thing is not ported")
    assert line == '    if x: return ms_compat.unported("torch.no_such_thing")(x, 2)'
    assert [(finding.line, finding.column, finding.code) for finding in result.findings] == [(3, 18, "T001")]


def test_a_library_that_needs_torch_is_a_todo_but_its_tokenizer_is_not(port_tree):
    source = "from transformers import AutoModel, AutoTokenizer\nAutoModel.from_pretrained('x')\n"
    result = port_tree({"a.py": source})["a.py"]
    assert "from transformers import AutoTokenizer\n" in result.text
    assert [finding.code for finding in result.findings] == ["T004"]


def test_an_import_by_name_is_a_todo(port_tree):
    result = port_tree({"a.py": "import importlib\nimportlib.import_module('torch.nn')\n"})["a.py"]
    assert [finding.code for finding in result.findings] == ["T005"]


def test_a_file_with_todos_still_imports(ported):
    text = ported("""
        class Quantised(torch.no_such.Base):
            pass

        @torch.no_such_decorator(1)
        def fast(x: torch.no_such.Type):
            return x
    """)
    scope = {"ms_compat": type("ms_compat", (), {"unported": staticmethod(unported)})}
    exec(text, scope)
    with pytest.raises(NotImplementedError, match=r"torch\.no_such\.Base"):
        scope["Quantised"]()
    with pytest.raises(NotImplementedError, match=r"torch\.no_such_decorator"):
        scope["fast"](1)


@pytest.mark.parametrize("use", [bool, iter, float, lambda value: value.member(), lambda value: value == 1])
def test_every_use_of_a_stand_in_names_the_api(use):
    with pytest.raises(NotImplementedError, match=r"torch\.thing"):
        use(unported("torch.thing"))


def test_spelled_out_state_keys_are_marked(ported):
    assert "# porter: check C003" in ported("mean = torch.load('net.pt')['bn1.running_mean']")
    assert "# porter" not in ported("weight = torch.load('net.pt')['fc.weight']")
    assert "# porter" not in ported("def f(model: nn.Module):\n    return model.state_dict()['bn1.running_mean']")
