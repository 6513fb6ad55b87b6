"""Pin a release: `python -m tests.promises.snapshot tests/promises/released/COMMIT`, with that release installed."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import porter
from tests.promises.interface import PROGRAM, command_facts, json_facts, python_facts

HAND_EDIT = "# Reviewed by the port's owner.\n"
ROWS = """\
version = 1

["mylib.doubled"]
signature = "input, times=2"
to = "ops.mul($input, $times)"
samples = ["f32(2, 3)"]
"""


def printed_by(script, *arguments):
    return subprocess.run([sys.executable, "-B", script, *arguments], capture_output=True, text=True, check=True).stdout


def store_files(folder):
    porter.convert(shutil.copytree(PROGRAM, "original"), "edited")
    model = Path("edited/model.py")
    model.write_text(HAND_EDIT + model.read_text())
    shutil.make_archive(folder / "edited_port", "gztar", "edited")
    (folder / "rows.toml").write_text(ROWS)
    (folder / "run.txt").write_text(printed_by("edited/train.py", "--save", folder / "run.pt"))
    (folder / "whole.txt").write_text(printed_by("edited/whole.py", folder / "whole.pt"))
    net = runpy.run_path("original/model.py")["Net"]()  # a relative name keeps this folder out of the recording
    torch.save(net.state_dict(), folder / "net.pt")
    porter.convert_checkpoint(folder / "net.pt", folder / "net.ckpt", "edited/model.py:Net()")
    porter.record_original(net, folder / "net.recording", ["2x7:int64:0..4"])


def store_interface(folder):
    for name, facts in (
        ("python.txt", python_facts()),
        ("commands.txt", command_facts()),
        ("json_keys.txt", json_facts(folder / "net.ckpt")),
    ):
        (folder / name).write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))


if __name__ == "__main__":
    release = Path(sys.argv[1]).resolve()
    release.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        store_files(release)
        store_interface(release)
