"""`porter explain`, the reference pages, and the page of finding codes."""

import json
import re
from pathlib import Path

import pytest

from porter import PorterError
from porter.explanation.api import explain
from porter.explanation.example import example_of
from porter.findings import Reason
from porter.mapping import load_table
from porter.mapping.parsed_files import parsed_files
from porter.mapping.toml_files import read_toml
from porter.reference import stale_files, table_pages
from tests.project.trees import write


@pytest.mark.parametrize(
    ("name", "api"),
    [
        ("torch.nn.Conv2d", "torch.nn.Conv2d"),
        ("nn.Conv2d(3, 8)", "torch.nn.Conv2d"),
        ("Conv2d", "torch.nn.Conv2d"),
        ("torch.nn.modules.conv.Conv2d", "torch.nn.Conv2d"),
        ("F.relu", "torch.nn.functional.relu"),
        ("x.view", "torch.Tensor.view"),
        ("add_", "torch.add_"),
        ("named_modules", "torch.nn.Module.named_modules"),
        ("mindspore.nn.Cell", "torch.nn.Module"),
        ("nn.SequentialCell", "torch.nn.Sequential"),
        ("CellList", "torch.nn.ModuleList"),
        ("Cell.set_train", "torch.nn.Module.eval"),
        ("timm.create_model", "timm.create_model"),
    ],
)
def test_either_frameworks_name_finds_the_api(name, api):
    assert api in [found.description.api for found in explain(name).apis]


def test_both_signatures_and_a_real_example(cli):
    shown = cli("explain", "nn.Conv2d").stdout
    assert "groups=1, bias=True" in shown and "pad_mode='same', padding=0" in shown
    example = json.loads(cli("explain", "nn.Conv2d", "--json").stdout)["apis"][0]["example"]
    assert "has_bias=True" in example["mindspore"] and "has_bias" not in example["pytorch"]


@pytest.mark.parametrize(
    ("name", "hint"), [("nn.Conv2D", r"torch\.nn\.Conv2d"), ("F.rellu", "relu"), ("", "add a row")]
)
def test_a_near_miss_gets_suggestions(name, hint):
    with pytest.raises(PorterError, match=hint):
        explain(name)


def test_own_rows_in_the_current_project_are_explained(tmp_path, monkeypatch, cli):
    rows = '["mylib.f"]\nsignature = "x, dim"\nto = "ops.cumsum($x, axis=$dim)"\nsamples = ["f32(2), 0"]\n'
    monkeypatch.chdir(write(tmp_path, {"pyproject.toml": '[tool.porter]\nmappings = ["r.toml"]', "r.toml": rows}))
    shown = cli("explain", "mylib.f").stdout
    assert "result = ops.cumsum(x, axis=0)" in shown and "dim → axis" in shown


def test_no_example_keeps_torch():
    table = load_table()
    examples = [example for row in table.rows.values() if (example := example_of(table, row))]
    assert len(examples) > len(table.rows) / 2
    assert [after for _, after in examples if re.search(r"(?m)^[^#\"'\n]*\b(?:torch|F)\.", after)] == []


def test_the_reference_has_every_row_and_notices_a_stale_page(tmp_path):
    table = load_table()
    pages = table_pages(table)
    assert set(re.findall(r"(?m)^\| `([^`]+)` \|", "".join(pages.values()))) == table.rows.keys()
    assert stale_files(write(tmp_path, pages), pages) == {}
    write(tmp_path, {"module.md": "old", "gone.md": pages["module.md"], "by-hand.md": "mine"})
    assert stale_files(tmp_path, pages) == {tmp_path / "module.md": pages["module.md"], tmp_path / "gone.md": None}


def test_every_finding_code_is_documented():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"(?m)^\| ([TCF]\d{3}) \|", page)) == sorted(reason.value for reason in Reason)


def test_the_cached_table_follows_its_files_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    file = write(tmp_path, {"a.toml": "a = 1"}) / "a.toml"
    assert parsed_files([file], read_toml) == parsed_files([file], pytest.fail) == [{"a": 1}]
    file.write_text("a = 2")
    assert parsed_files([file], read_toml) == [{"a": 2}]
    next(tmp_path.glob("porter/*")).write_text("[1")
    assert parsed_files([file], read_toml) == [{"a": 2}]
