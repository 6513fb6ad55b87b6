"""A user's pack in the commands that run no code, and how a port remembers it."""

import shutil
from pathlib import Path

import pytest

import porter
from porter.mapping import load_table, table_for

pytestmark = pytest.mark.usefixtures("example")
HELPERS = Path("gates_pack/layers.py")
SHIPPED = Path("port/ms_compat/gates_pack_layers.py")


def convert(**options):
    return porter.convert("project", "port", **options)


def append(path, text):
    path.write_text(path.read_text() + text)


def test_a_port_gets_what_it_uses_of_a_pack():
    append(HELPERS, "\n\ndef unused():\n    pass\n")
    assert convert(mappings=["gates_pack"]).ok
    assert "ms_compat.SigmoidGate(4, floor=0.1)" in Path("port/model.py").read_text()
    assert "class SigmoidGate" in SHIPPED.read_text() and "unused" not in SHIPPED.read_text()


def test_a_helper_brings_the_helpers_that_it_imports():
    Path("gates_pack/sizes.py").write_text("def doubled(width):\n    return 2 * width\n")
    imports = "from ms_compat import manual_seed\nfrom .sizes import doubled\nimport mindspore as ms"
    text = HELPERS.read_text().replace("import mindspore as ms", imports)
    HELPERS.write_text(text.replace("self.floor = floor", "self.floor = manual_seed, doubled"))
    convert(mappings=["gates_pack"])
    assert "from .gates_pack_sizes import doubled" in SHIPPED.read_text()
    assert "def doubled" in Path("port/ms_compat/gates_pack_sizes.py").read_text()
    assert "from .seeding import manual_seed" in SHIPPED.read_text()


def test_scan_and_explain_read_a_pack():
    apis = {use.description.api: use.description.status for use in porter.scan("project", mappings="gates_pack").apis}
    assert apis["gates.Gate"] == "helper"
    (explained,) = porter.explain("gates.Gate", mappings=["gates_pack"]).apis
    assert explained.signatures == {"ms_compat.SigmoidGate": "width, floor=0.0"}


def test_a_rerun_follows_a_changed_helper_without_being_told_again():
    convert(mappings=["gates_pack"])
    HELPERS.write_text(HELPERS.read_text().replace("ops.ones", "2 * ops.ones"))
    assert [change.path for change in convert().changes] == ["ms_compat/gates_pack_layers.py"]


def test_a_rerun_on_a_machine_without_the_pack_uses_the_ports_copy():
    convert(mappings=["gates_pack"])
    shutil.move("gates_pack", "elsewhere")
    assert convert().changes == [] and convert().changes == []
    shutil.move("elsewhere", "gates_pack")
    append(HELPERS, "        # reviewed\n\n    kind = 1\n")
    assert convert().changes


def test_rows_that_leave_the_settings_leave_the_port():
    settings = Path("project/pyproject.toml")
    settings.write_text('[tool.porter]\nmappings = ["../gates_pack"]\n')
    convert()
    assert table_for(near=["port/model.py"]).get("gates.Gate") and table_for(near=["project"]).get("gates.Gate")
    settings.unlink()
    convert()
    assert table_for(near=["port/model.py"]).get("gates.Gate") is None


def test_a_pack_wins_over_the_copy_of_it():
    convert(mappings=["gates_pack"])
    assert table_for(["gates_pack"], near=["port/model.py"]).sources == [Path("gates_pack").resolve()]


@pytest.mark.parametrize(
    ("addition", "cause"),
    [
        ("import torch\n", "layers.py:16: a helper imports torch"),
        ("print('loaded')\n", "layers.py:16: this statement would not reach a port"),
        ("import ms_compat\n", "does not say which helpers it needs"),
        ("from ms_compat import absent\n", "ms_compat has no helper absent"),
        ("def manual_seed(): pass\n", "defines manual_seed, and so does"),
        ("def broken(:\n", "Cannot read the helpers in"),
    ],
)
def test_a_wrong_helper_is_named(addition, cause):
    append(HELPERS, addition)
    with pytest.raises(porter.PorterError, match=cause):
        load_table(["gates_pack"])


def test_a_row_without_its_helper_is_named():
    HELPERS.unlink()
    with pytest.raises(porter.PorterError, match=r'\["gates.Gate"\]: there is no ms_compat.SigmoidGate'):
        convert(mappings=["gates_pack"])


def test_a_folder_without_rows_is_no_pack():
    with pytest.raises(porter.PorterError, match="is no pack"):
        convert(mappings=["library"])
