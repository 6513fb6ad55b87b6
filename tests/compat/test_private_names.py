"""MindSpore's private names stand in porter/compat/internals.py and nowhere else."""

import ast
import re
from pathlib import Path

import mindspore as ms
import pytest
from mindspore import nn

import porter.compat
from porter.compat import internals
from porter.mapping import load_table

FOLDER = Path(porter.compat.__file__).parent
HELPERS = [*FOLDER.glob("*.py"), *(FOLDER.parent.parent / "mappings" / "packs").glob("*/*.py")]
# PyTorch has these too, so helper layers define them, and ported code overrides and calls them.
SHARED_WITH_PYTORCH = {"_save_to_state_dict", "_load_from_state_dict", "_reset_parameters", "_apply"}
OWNERS = (ms, ms.Tensor, ms.Parameter(ms.tensor(1.0)), nn.Cell(), nn.SequentialCell())
PRIVATE = {name for owner in OWNERS for name in dir(owner) if re.match(r"_[a-zA-Z]", name)} - SHARED_WITH_PYTORCH
PRIVATE |= {"_unique_id", "_input_metadata", "parent_tensor_", "index_of_parent_"}


def private_names(source):
    tree = ast.parse(source)
    own = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    stored = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    own |= {node.attr for node in stored if ast.unparse(node.value) == "self"} - {"_cells", "_params", "_buffers"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in PRIVATE - own:
            yield node.attr
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
            yield from (name for name in names if name.startswith("mindspore") and "._" in name)


def test_the_search_finds_each_way_to_use_one():
    source = "from mindspore.nn.layer.conv import _Conv\nimport mindspore._c_expression\nms._no_grad(cell._cells)"
    assert len(list(private_names(source))) == 4


def test_no_other_helper_has_one():
    others = [path for path in HELPERS if path.name != "internals.py"]
    found = {path.name: names for path in others if (names := set(private_names(path.read_text(encoding="utf-8"))))}
    assert found == {}


def test_no_row_writes_one():
    rows = load_table().rows.values()
    templates = [(row.name, text) for row in rows for text in [*(f.to for f in row.forms), *row.attributes.values()]]
    assert [(name, text) for name, text in templates if PRIVATE.intersection(re.findall(r"\.(\w+)", text))] == []


@pytest.mark.parametrize("name, owner", [("mindspore._gone.name", None), ("_gone", ms.Tensor)])
def test_a_missing_name_says_which_version_to_install(name, owner):
    with pytest.raises(ImportError, match=rf"{name}, which MindSpore {ms.__version__} lacks. Install MindSpore 2.10"):
        internals._private(name, owner)
