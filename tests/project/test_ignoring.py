import subprocess

import pytest

from porter import convert, scan
from tests.project.trees import codes, notebook, snapshot, write


def _git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


def test_an_allow_list_keeps_the_code_of_subfolders(src, out):
    write(src, {".gitignore": "*\n!*/\n!*.py\n", "a.py": "", "pkg/deep/b.py": "", "pkg/c.txt": "", "logs/d.txt": ""})
    convert(src, out)
    assert snapshot(out).keys() == {"a.py", "pkg/deep/b.py"}


@pytest.mark.parametrize("outer_pattern", ["data/", "third_party/"])
def test_a_submodule_follows_its_own_patterns_and_index(src, out, outer_pattern):
    library = {".gitignore": "*.gen.py\n", "data/load.py": "", "kept.gen.py": ""}
    inner = write(src / "third_party/lib", library | {"stray.gen.py": ""})
    for command in (["init"], ["add", "-f", *library], ["commit", "-m", "Start"]):
        _git(inner, *command)
    write(src, {".gitignore": outer_pattern, "a.py": ""})
    for command in (["init"], ["add", "-f", "third_party/lib"]):
        _git(src, *command)
    convert(src, out)
    assert snapshot(out).keys() == {".gitignore", "a.py", *(f"third_party/lib/{name}" for name in library)}


def test_patterns_above_the_source_do_not_count(src, out):
    write(src, {".gitignore": "*", "inner/a.py": "", "inner/.gitignore": "\ufeff*.log\r\n", "inner/a.log": ""})
    _git(src, "init")
    convert(src / "inner", out)
    assert snapshot(out).keys() == {"a.py", ".gitignore"}


def test_without_git_nothing_is_ignored_and_a_note_says_so(src, out, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = convert(write(src, {".gitignore": "*.log", "a.py": "", "a.log": ""}), out)
    assert "a.log" in result.copied and "git is not installed" in result.notes[0]


@pytest.mark.parametrize(
    ("importer", "text", "missed"),
    [
        ("a.py", "import local", "local.py"),
        ("tools/a.py", "def f():\n    from data import (\n        load,\n    )", "data/load.py"),
        ("pkg/a.py", "from .local import x", "pkg/local.py"),
        ("a.ipynb", notebook("import os, pkg.local"), "pkg/local.py"),
        ("a.py", "import wandb", None),
        ("a.py", "from elsewhere import local  # import data.load", None),
    ],
)
def test_a_left_out_file_that_is_imported_is_a_finding(src, out, importer, text, missed):
    files = dict.fromkeys(["local.py", "data/load.py", "pkg/__init__.py", "pkg/local.py", "wandb/run/train.py"], "")
    write(src, files | {".gitignore": "local.py\ndata/\nwandb/\n", importer: text})
    for result in (convert(src, out), scan(src)):
        found = [finding.path for finding in result.findings if finding.code == "F005"]
        assert found == ([missed] if missed else [])


def test_an_excluded_import_is_not_missed_once_the_output_has_it(src, out):
    write(src, {"a.py": "import b", "b.py": ""})
    assert codes(convert(src, out, exclude=["b.py"])) == [("b.py", "F005")]
    assert convert(src, out).ok and convert(src, out, include=["a.py"]).ok
