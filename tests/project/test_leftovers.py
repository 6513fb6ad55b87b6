import os
import subprocess

import pytest

from porter import convert
from porter.files import write_whole
from tests.project.trees import write


@pytest.fixture
def ended():
    """The id of a process that is gone."""
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_even_a_run_with_nothing_to_do_removes_the_staging_of_a_killed_one(src, out, ended):
    convert(write(src, {"a.py": ""}), out)
    running = f"staging-{os.getppid()}-abc"
    write(out / ".porter", {f"staging-{ended}-abc/0": "", f"{running}/0": "", "staging-old/0": ""})
    os.utime(out / ".porter/staging-old", (0, 0))
    assert not convert(src, out).changes
    assert [folder.name for folder in (out / ".porter").glob("staging-*")] == [running]


def test_writing_a_file_removes_what_a_killed_run_left_of_it(tmp_path, ended):
    kept = {f".net[1].ckpt.{os.getppid()}.partial", ".net[1].ckpt.mine.partial", f".other.{ended}.partial"}
    write(tmp_path, dict.fromkeys([*kept, f".net[1].ckpt.{ended}.partial"], ""))
    write_whole(tmp_path / "net[1].ckpt", b"whole")
    assert {file.name for file in tmp_path.iterdir()} == kept | {"net[1].ckpt"}
