"""The input is never changed, the output appears whole or not at all, and one bad file does not stop the others."""

import errno
import os
import signal
from pathlib import Path

import pytest

from porter import PorterError, convert
from porter.project import porting
from porter.project.extras import record_extras, refuse_foreign
from tests.project.trees import MODEL, TODO, codes, edit, snapshot, write


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("missing", "out", "does not exist"),
        ("src", "src", "is the source"),
        ("src", "src/ported/deep", "is inside the source"),
        ("src", "link/ported", "is inside the source"),
        ("src", ".", "is inside the output"),
        ("src", "file.txt", "is not a folder"),
        ("src", "file.txt/out", "is not a folder"),
        ("src", "out.py", "is a folder, and the output"),
        ("src/net.py", "src", "would replace the source"),
        ("src/net.py", "link/net.py", "would replace the source"),
        ("src/net.py", "net.ipynb", "not of one kind"),
        ("file.txt", "out", "not a Python file"),
        ("docs", "out", "has no Python file"),
    ],
)
def test_bad_paths_are_refused_with_nothing_written(tmp_path, source, output, cause):
    write(tmp_path, {"src/net.py": MODEL, "file.txt": "text", "docs/a.md": "text"})
    (tmp_path / "link").symlink_to("src")
    before = sorted(tmp_path.rglob("*")), snapshot(tmp_path)
    with pytest.raises(PorterError, match=cause):
        convert(tmp_path / source, tmp_path / output, force=True)
    assert (sorted(tmp_path.rglob("*")), snapshot(tmp_path)) == before


def test_a_users_file_is_replaced_only_with_force(src, out):
    write(src, {"a.py": MODEL, "net.py": MODEL})
    write(out, {"net.py": "mine", "notes.txt": "mine too"})
    with pytest.raises(PorterError, match=r"net\.py would be overwritten"):
        convert(src, out)
    assert snapshot(out, state=True) == {"net.py": b"mine", "notes.txt": b"mine too"}
    convert(src, out, force=True)
    assert b"nn.Cell" in snapshot(out)["net.py"] and snapshot(out)["notes.txt"] == b"mine too"


def test_nothing_is_written_through_a_link_in_the_output(src, out):
    write(src, {"models/net.py": MODEL})
    out.mkdir()
    (out / "models").symlink_to(src / "models")
    with pytest.raises(PorterError, match="is a link"):
        convert(src, out, force=True)
    assert snapshot(src) == {"models/net.py": MODEL.encode()}


def test_one_file_goes_to_a_folder_or_a_name_with_its_helpers_beside_it(src, out):
    child = "from base import Net\n\n\nclass Child(Net):\n    def forward(self, x):\n        return x\n"
    write(src, {"base.py": MODEL, "child.py": child, "todo.py": TODO})
    convert(src / "todo.py", out / "renamed.py")
    convert(src / "child.py", out)
    files = snapshot(out)
    assert b"def construct" in files["child.py"] and "base.py" not in files
    assert b"ms_compat.unported" in files["renamed.py"] and b"unported" in files["ms_compat/__init__.py"]


def test_one_file_may_go_beside_its_source(src):
    write(src, {"net.py": MODEL})
    assert convert(src / "net.py", src / "net_ms.py").ok
    assert (src / "net.py").read_text() == MODEL and "nn.Cell" in (src / "net_ms.py").read_text()


def _failing_on(monkeypatch, name, fail):
    real = porting.port_file
    monkeypatch.setattr(porting, "port_file", lambda *args: fail() if args[2].name == name else real(*args))


def _endless():
    return _endless()


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("fail", [lambda: {}["key"], _endless, lambda: compile("(", "port", "exec")])
def test_a_crash_costs_one_file_and_is_tried_again(src, out, monkeypatch, fail, jobs):
    write(src, {"a.py": MODEL, "b.py": MODEL, "c.py": MODEL})
    _failing_on(monkeypatch, "b.py", fail)
    result = convert(src, out, jobs=jobs)
    assert codes(result) == [("b.py", "F002")]
    assert [b"nn.Cell" in data for _, data in sorted(snapshot(out).items())] == [True, False, True]
    monkeypatch.undo()
    assert convert(src, out).ok and b"nn.Cell" in snapshot(out)["b.py"]


def test_a_worker_that_dies_costs_one_file(src, out, monkeypatch):
    write(src, {f"{name}.py": MODEL for name in "abcde"})
    _failing_on(monkeypatch, "b.py", lambda: os.kill(os.getpid(), signal.SIGKILL))
    result = convert(src, out, jobs=2)
    assert codes(result) == [("b.py", "F002")] and result.counts["ported"] == 4


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize(("owner", "function"), [(Path, "write_bytes"), (os, "replace")])
@pytest.mark.parametrize("rerun", [False, True])
def test_a_full_disk_or_ctrl_c_leaves_the_output_as_it_was(src, out, monkeypatch, error, owner, function, rerun):
    write(src, {"a.py": MODEL, "gone.py": MODEL})
    if rerun:
        convert(src, out)
    (src / "gone.py").unlink()
    write(src, {"a.py": MODEL + "x = 1\n", "new/b.py": MODEL, "new/c.py": TODO})
    before, real, calls = (sorted(out.rglob("*")), snapshot(out, state=True)), getattr(owner, function), []

    def failing(*args):
        calls.append(args)
        if len(calls) == 4:
            raise error
        return real(*args)

    monkeypatch.setattr(owner, function, failing)
    with pytest.raises(PorterError if isinstance(error, OSError) else KeyboardInterrupt):
        convert(src, out)
    assert (sorted(out.rglob("*")), snapshot(out, state=True)) == before and out.exists() == rerun


def test_extra_files_may_be_replaced_only_while_they_are_porters(src, out):
    convert(write(src, {"net.py": MODEL}), out)
    write(out, {"net.ckpt": "weights", "users.ckpt": "trained"})
    record_extras(out, ["net.ckpt"])
    edit(src / "net.py", "8", "9")
    convert(src, out)
    refuse_foreign(out, ["net.ckpt", "absent.html"], force=False)
    with pytest.raises(PorterError, match="is not porter's"):
        refuse_foreign(out, ["users.ckpt"], force=False)
    write(out, {"net.ckpt": "trained further"})
    with pytest.raises(PorterError, match="has changed"):
        refuse_foreign(out, ["net.ckpt"], force=False)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"version":2', '"version":3', "version 3"), ('"files"', "", "damaged"), ('"net.py":', '"../net.py":', "damaged")],
)
def test_a_state_that_cannot_be_trusted_stops_the_run(src, out, old, new, cause):
    convert(write(src, {"net.py": MODEL}), out)
    edit(out / ".porter/state.json", old, new)
    with pytest.raises(PorterError, match=cause):
        convert(src, out)


def test_the_command_exits_2_without_a_traceback(porter_cli, src):
    done = porter_cli("convert", src, "-o", src / "out")
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith(f"error: {src} does not exist.\n")
