"""A pack outside the checkout, whose layer has renamed parameters and a helper, drives every command."""

import runpy
import shutil
from pathlib import Path

import pytest

import porter

EXAMPLE = Path(__file__).parents[2] / "examples" / "pack"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Its helper declares the two weights the other way round, so only the row can tell which is which."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    helper = tmp_path / "gates_pack" / "layers.py"
    lines = helper.read_text().splitlines(keepends=True)
    slope = next(number for number, line in enumerate(lines) if "self.slope =" in line)
    lines[slope], lines[slope + 1] = lines[slope + 1], lines[slope]
    helper.write_text("".join(lines))
    monkeypatch.syspath_prepend(tmp_path / "library")
    assert porter.convert(tmp_path / "project", tmp_path / "port", mappings=[tmp_path / "gates_pack"]).ok
    return tmp_path


def models(folder, port="port"):
    return f"{folder}/project/model.py:Net()", f"{folder}/{port}/model.py:Net()"


def test_the_doctor_runs_its_samples(folder):
    result = porter.run_doctor(only="gates.*", mappings=[folder / "gates_pack"], timeout=None)
    assert result.programs and not result.untried
    assert [trial.detail for trial in result.problems if not trial.program.edge] == []


def test_a_port_remembers_it_also_in_the_watched_process(folder):
    result = porter.verify_port(*models(folder), "2x3", timeout=300)
    assert result.ok and not result.warnings


def test_without_the_rows_the_weights_are_swapped(folder):
    shutil.copytree(folder / "port", folder / "bare", ignore=shutil.ignore_patterns(".*"))
    porter.record_original(models(folder)[0], folder / "net.recording", "2x3")
    recording, bare = folder / "net.recording", models(folder, "bare")[1]
    assert porter.verify_port(recording, bare).first_divergence == "gate"
    assert porter.verify_port(recording, bare, mappings=[folder / "gates_pack"]).ok


def test_the_reproducer_takes_the_rows_along(folder):
    (helper,) = (file for file in (folder / "port/ms_compat").glob("*.py") if "self.floor)" in file.read_text())
    right = helper.read_text()
    helper.write_text(right.replace("+ self.floor)", "- self.floor)"))
    assert porter.verify_port(*models(folder), "2x3", reproducer=folder / "repro.py").first_divergence == "gate"
    helper.write_text(right)
    runpy.run_path(str(folder / "repro.py"))
