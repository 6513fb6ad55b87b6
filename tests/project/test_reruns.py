"""Reruns skip what has not changed, and keep hand edits."""

import json
import random

import pytest

from porter import convert
from porter.project.merge import merge_file
from tests.project.trees import MODEL, TODO, codes, edit, snapshot, write

CHILD = "from base import Net\n\n\nclass Child(Net):\n    def forward(self, x):\n        return x\n"


def _actions(result):
    return {change.path: change.action for change in result.changes}


def test_nothing_changed_means_nothing_ported_or_written(src, out):
    first = convert(write(src, {"net.py": MODEL, "todo.py": TODO, "a.yaml": "x: 1\n"}), out)
    times = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    again = convert(src, out)
    assert (again.reused, again.changes, again.files, again.helpers) == (2, [], first.files, first.helpers)
    assert times == {path: path.stat().st_mtime_ns for path in out.rglob("*")}


@pytest.mark.parametrize("imports", ["from base import Net", "from base import *"])
def test_a_change_in_an_imported_file_reaches_its_importers_only(src, out, imports):
    child = CHILD.replace("from base import Net", imports).replace("def forward(self, x)", "def apply_to(self, x)")
    write(src, {"base.py": "other = 1\n", "child.py": child + "\n\nmodel = Child()\n", "alone.py": MODEL})
    convert(src, out)
    assert "set_train" not in (out / "child.py").read_text()
    write(src, {"base.py": MODEL})
    assert convert(src, out).reused == 1 and "set_train" in (out / "child.py").read_text()


def test_a_new_file_reaches_only_the_files_that_name_it(src, out):
    convert(write(src, {"use.py": "from base import nn\n\nlayer = nn.Conv2d(1, 2, 3)\n", "alone.py": MODEL}), out)
    assert convert(write(src, {"base.py": MODEL}), out).reused == 1
    assert "has_bias=True" in (out / "use.py").read_text()


def test_own_rows_and_the_version_count_as_changes(src, out, tmp_path, monkeypatch):
    rows = write(tmp_path, {"rows.toml": '["torch.no_such_api"]\nsignature = "x"\nto = "ops.sin"\n'}) / "rows.toml"
    convert(write(src, {"todo.py": TODO}), out)
    assert convert(src, out, mappings=[rows]).ok and not (out / "ms_compat").exists()
    edit(rows, "sin", "cos")
    convert(src, out, mappings=[rows])
    assert "ops.cos(1)" in (out / "todo.py").read_text()
    monkeypatch.setattr("porter.project.reuse.VERSION", "99")
    assert convert(src, out, mappings=[rows]).reused == 0


def test_edits_and_upstream_changes_are_merged_run_after_run(src, out):
    convert(write(src, {"net.py": MODEL, "a.yaml": "a: 1\nb: 2\nc: 3\n"}), out)
    edit(out / "net.py", "return self.conv(x)", "return self.conv(x) * 2")
    edit(out / "a.yaml", "a: 1", "a: mine")
    assert convert(src, out, force=True).changes == []
    for width in (16, 32):
        write(src, {"net.py": MODEL.replace("3, 8", f"3, {width}"), "a.yaml": f"a: 1\nb: 2\nc: {width}\n"})
        result = convert(src, out)
        assert result.ok and _actions(result) == {"net.py": "merged", "a.yaml": "merged"}
        assert f"Conv2d(3, {width}," in (out / "net.py").read_text() and "* 2" in (out / "net.py").read_text()
        assert (out / "a.yaml").read_text() == f"a: mine\nb: 2\nc: {width}\n"


def test_a_conflict_shows_both_sides_until_it_is_resolved(src, out):
    convert(write(src, {"net.py": MODEL}), out)
    clean = (out / "net.py").read_text()
    edit(out / "net.py", "width = 8", "width = 100")
    edit(src / "net.py", "width = 8", "width = 200")
    result, text = convert(src, out), (out / "net.py").read_text()
    assert codes(result) == [("net.py", "F003")] and "width = 100" in text and "width = 200" in text
    assert text.splitlines()[result.findings[0].line - 1] == "<<<<<<< your edit"
    assert codes(convert(src, out)) == [("net.py", "F003")] and (out / "net.py").read_text() == text
    write(out, {"net.py": clean.replace("width = 8", "width = 300")})
    assert convert(src, out).ok and "width = 300" in (out / "net.py").read_text()


def test_a_binary_file_changed_on_both_sides_stays_the_users(src, out):
    convert(write(src, {"net.py": MODEL, "a.npy": b"\0old"}), out)
    write(src, {"a.npy": b"\0new"})
    write(out, {"a.npy": b"\0mine"})
    assert codes(convert(src, out)) == codes(convert(src, out)) == [("a.npy", "F003")]
    assert (out / "a.npy").read_bytes() == b"\0mine"
    (out / "a.npy").unlink()
    assert convert(src, out).ok and (out / "a.npy").read_bytes() == b"\0new"


def test_changed_line_ends_are_no_conflict():
    assert merge_file("a.py", b"a\nb\nc\n", b"A\r\nb\r\nc\r\n", b"a\nb\nC\n") == b"A\r\nb\r\nC\r\n"


@pytest.mark.parametrize("seed", range(5))
def test_a_merge_loses_no_line_that_either_side_added(seed):
    generator = random.Random(seed)
    for _ in range(200):
        base = [generator.choice([b"\n", b"pass\n", b"line %d\n" % index]) for index in range(generator.randrange(12))]
        sides = []
        for side in (b"mine", b"new"):
            lines = [line for line in base if generator.random() > 0.1]
            for index in range(generator.randrange(3)):
                lines.insert(generator.randint(0, len(lines)), b"%s %d\n" % (side, index))
            sides.append(lines)
        old, mine, new = map(b"".join, (base, *sides))
        merged = merge_file("a.py", old, mine, new).splitlines(keepends=True)
        assert all(merged.count(line) == 1 for lines in sides for line in lines if line not in base)
        assert (merge_file("a.py", old, mine, old), merge_file("a.py", old, old, new)) == (mine, new)


def test_files_deleted_upstream_go_unless_edited(src, out, cli):
    convert(write(src, {"net.py": MODEL, "old/plain.py": MODEL, "edited.py": TODO}), out)
    edit(out / "edited.py", "value", "mine")
    (src / "old/plain.py").unlink()
    (src / "old").rmdir()
    (src / "edited.py").unlink()
    shown = cli("convert", src, "-o", out).stdout
    assert "removed: old/plain.py" in shown and "edited.py:1:1: F004" in shown
    assert not (out / "old").exists() and "mine" in (out / "edited.py").read_text()
    assert convert(src, out).helpers == ["unported"] and convert(src, out).ok


def test_another_source_or_a_narrower_run_removes_nothing(src, out, tmp_path):
    convert(write(src, {"net.py": MODEL, "todo.py": TODO}), out)
    before = snapshot(out)
    assert convert(src, out, include=["net.py"]).changes == []
    other = write(tmp_path / "other", {"new.py": MODEL})
    assert codes(convert(other, out)) == [("net.py", "F004"), ("todo.py", "F004")]
    assert convert(other, out).ok and before.items() <= snapshot(out).items()


def test_a_source_that_is_broken_for_a_moment_keeps_its_port(src, out):
    convert(write(src, {"todo.py": TODO}), out)
    before = snapshot(out)
    assert codes(convert(write(src, {"todo.py": "def (\n"}), out)) == [("todo.py", "F001")]
    assert snapshot(out) == before


def test_deleting_a_mark_settles_its_finding(src, out):
    convert(write(src, {"todo.py": TODO + "other = torch.no_such_thing\n"}), out)
    lines = (out / "todo.py").read_text().splitlines(keepends=True)
    write(out, {"todo.py": "".join(line for line in lines if "no_such_api" not in line)})
    assert [finding.api for finding in convert(src, out).findings] == ["torch.no_such_thing"]


def test_helpers_stay_while_hand_written_code_uses_them(src, out):
    convert(write(src, {"net.py": TODO}), out)
    write(out, {"tools/mine.py": "import ms_compat\n\nlater = ms_compat.unported('x')\n"})
    write(src, {"net.py": MODEL})
    assert convert(src, out).helpers == convert(src, out).helpers == ["unported"]
    (out / "tools/mine.py").unlink()
    assert convert(src, out).helpers == [] and list(snapshot(out)) == ["net.py"]


def test_check_and_diff_write_nothing(src, out, cli):
    write(src, {"net.py": MODEL, "todo.py": TODO})
    assert cli("convert", src, "-o", out, "--check").exit_code == 1 and not out.exists()
    assert cli("convert", src, "-o", out).exit_code == 1
    assert cli("convert", src, "-o", out, "--check").exit_code == 0
    edit(src / "net.py", "depth = 2", "depth = 3")
    before = snapshot(out, state=True)
    shown = cli("convert", src, "-o", out, "--diff")
    assert shown.exit_code == 1 and "-        self.depth = 2\n+        self.depth = 3\n" in shown.stdout
    document = json.loads(cli("convert", src, "-o", out, "--check", "--json").stdout)
    assert (document["written"], document["changes"][0]["action"]) == (False, "updated")
    assert snapshot(out, state=True) == before


def test_the_form_of_each_training_step_is_reported_also_when_reused(src, out, cli):
    step = "import torch\n\ndef step(loss: torch.Tensor):\n    loss.backward()\n"
    write(src, {"step.py": step})
    for _ in range(2):
        (loop,) = json.loads(cli("convert", src, "-o", out, "--json", "--html", out / "r.html").stdout)["loops"]
        assert (loop["path"], loop["line"], loop["form"]) == ("step.py", 4, "tape")
        assert "step.py:4" in (out / "r.html").read_text(encoding="utf-8").replace("<wbr>", "")


def test_the_output_does_not_depend_on_the_workers(src, tmp_path):
    write(src, {"base.py": MODEL, "todo.py": TODO} | {f"child{index}.py": CHILD for index in range(6)})
    for jobs in (1, 3):
        convert(src, tmp_path / str(jobs), jobs=jobs)
    assert snapshot(tmp_path / "1", state=True) == snapshot(tmp_path / "3", state=True)
