"""Files as people save them, and the rest of the tree."""

import os
import subprocess
import sys

import pytest

from porter import PorterError, convert
from porter.analysis.source.file import MAX_BYTES, MAX_DEPTH
from tests.project.trees import MODEL, TODO, codes, snapshot, write

CHINESE = MODEL.replace("self.width = 8", "self.宽度 = '宽'; self.act = nn.Conv2d(1, 1, 1)  # 通道数")
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "gbk": lambda text: f"# -*- coding: gbk -*-\n{text}".encode("gbk"),
    "gbk on the coding line": lambda text: f"# coding=gbk 编码\n{text}".encode("gbk"),
    "latin-1": lambda text: b"# coding: latin-1\n# caf\xe9\n" + text.encode("ascii", "replace").replace(b"?", b"w"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_port_is_saved_as_its_source_was(src, out, form):
    assert convert(write(src, {"plain.py": CHINESE, "模型 1.py": SAVED[form](CHINESE)}), out).ok
    assert (out / "模型 1.py").read_bytes() == SAVED[form]((out / "plain.py").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"import torch\nprint 'hello'\n", "Python 2"),
        ("import torch\n# 通道数\n".encode("gbk"), "coding: gbk"),
        ("import torch\n".encode("utf-16"), "UTF-16"),
        (b"import torch\nx = t'{future}' ?? 1\n", "cannot parse"),
        (b"# coding: nonsense\n", "coding line"),
        (b"# coding: hex\n", "coding line"),
        (b"x = 1\0", "null bytes"),
        (b"x = " + b"(" * 500 + b")" * 500, "nested"),
        (b"x = 1" + b" + 1" * MAX_DEPTH, "nested"),
        (b"x = 1" + b" + 1" * 100_000, "nested"),
        (b"#" * (MAX_BYTES + 1), "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_and_copied_and_the_rest_goes_on(src, out, data, cause):
    result = convert(write(src, {"bad.py": data, "net.py": MODEL}), out)
    assert codes(result) == [("bad.py", "F001")] and cause in result.findings[0].message
    assert (out / "bad.py").read_bytes() == data and "nn.Cell" in (out / "net.py").read_text()


@pytest.mark.parametrize("chain", [" + x" * (MAX_DEPTH - 10), ".relu()" * 150], ids=["sums", "calls"])
def test_a_chain_within_the_limits_is_ported(src, out, chain):
    result = convert(write(src, {"long.py": f"import torch\nx = torch.ones(1)\ny = x{chain}\n"}), out)
    assert result.counts["ported"] == 1


def test_what_comes_along_and_what_does_not(src, out, cli):
    kept = {
        "net.py": MODEL,
        "conf/a.yaml": "a: 1",
        "tiny.pt": b"\0",
        "logs/keep.log": "",
        ".gitignore": "*.log\nruns/\n",
    }
    kept["logs/.gitignore"] = "!keep.log\n"
    left = {".git/config": "", "env/pyvenv.cfg": "", "env/lib/a.py": MODEL, "a.log": "", "runs/a.py": MODEL}
    left |= {"big.pth": bytes(2**21), "big.csv": bytes(11 * 2**20), "__pycache__/a.pyc": ""}
    write(src, kept | left)
    (src / "checkpoints").mkdir()
    os.mkfifo(src / "pipe.py")
    shown = cli("convert", src, "-o", out).stdout
    assert snapshot(out).keys() == kept.keys() and (out / "checkpoints").is_dir()
    for line in ("(ignored): a.log, runs/.", "(weights): big.pth", "(large): big.csv", "(environment): env/", ".git/"):
        assert line in shown
    convert(src, out, also=["*.pth", "runs/a.py"])
    assert snapshot(out).keys() - kept.keys() == {"big.pth", "runs/a.py"}


def test_a_data_set_stays_behind(src, out, monkeypatch):
    monkeypatch.setattr("porter.project.tree.MAX_DATA_FOLDER_FILES", 3)
    write(src, {"data/load.py": MODEL} | {f"data/images/{n % 2}/{n}.png": "" for n in range(4)})
    assert [(item.path, item.reason) for item in convert(src, out).left_out] == [("data/images/", "data set")]


def test_code_that_is_committed_in_spite_of_gitignore_comes_along(src, out):
    write(src, {".gitignore": "data/\n", "data/load.py": MODEL, "data/raw.txt": ""})
    for command in (["init", "-q"], ["add", "-f", "data/load.py"]):
        subprocess.run(["git", *command], cwd=src, check=True)
    convert(src, out)
    assert snapshot(out).keys() == {".gitignore", "data/load.py"}


def test_excluded_files_still_explain_imports(src, out):
    write(src, {"lib/base.py": MODEL, "use.py": "from lib.base import nn\n\nlayer = nn.Conv2d(1, 2, 3)\n", "a.md": ""})
    convert(src, out, exclude=["lib", "*.md"])
    assert list(snapshot(out)) == ["use.py"] and "has_bias" in (out / "use.py").read_text()


def test_settings_come_from_the_nearest_pyproject(src, out):
    settings = '[tool.porter]\nmappings = ["rows.toml"]\nexclude = ["/pkg/old.py"]\n'
    rows = '["torch.no_such_api"]\nsignature = "x"\nto = "ops.sin"\n'
    write(src, {"pyproject.toml": settings, "rows.toml": rows, "pkg/todo.py": TODO, "pkg/old.py": TODO})
    assert convert(src / "pkg", out).ok and list(snapshot(out)) == ["todo.py"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pyproject.toml": "[tool.porter]\nexlude = []"}, "no key 'exlude'"),
        ({"pyproject.toml": "[tool.porter]\nexclude = 3"}, r"exclude in \[tool.porter\] is 3"),
        ({"pyproject.toml": "[tool.porter"}, "not valid TOML"),
        ({}, r"Cannot read .*rows\.toml"),
        ({"rows.toml": '["torch.f"]\nsignature = "x"\nto = "ops.sin($y)"'}, r'rows\.toml: \["torch.f"\]'),
        ({"rows.toml": '["torch.f"]\nsignature = "x"\nhelper = "nothing"'}, r'rows\.toml: \["torch.f"\]'),
        ({"rows.toml": '["torch.f"]\nsignature = "x y"\nto = "ops.sin"'}, r'rows\.toml: \["torch.f"\]'),
        ({"rows.toml": '[torch.f]\nsignature = "x"\nto = "ops.sin"'}, "in quotes"),
    ],
)
def test_wrong_settings_and_rows_are_named(src, out, files, cause):
    write(src, {"net.py": MODEL, "pyproject.toml": '[tool.porter]\nmappings = "rows.toml"'} | files)
    with pytest.raises(PorterError, match=cause):
        convert(src, out)
    assert not out.exists()


def test_links_and_run_bits(src, out, tmp_path):
    write(tmp_path, {"outside/secret.py": MODEL})
    write(src, {"net.py": MODEL, "bin/train": f"#!/usr/bin/env python3\n{MODEL}", "run.sh": "", "conf/a.yaml": "a"})
    links = {
        "data": "../outside",
        "far.py": "../outside/secret.py",
        "same.py": "net.py",
        "cfg": src / "conf",
        "me": "me",
    }
    for name, target in links.items():
        (src / name).symlink_to(target)
    for name in ("bin/train", "run.sh"):
        (src / name).chmod(0o755)
    result = convert(src, out)
    assert codes(result) == [("far.py", "F001")] and {item.path for item in result.left_out} == {"data", "far.py", "me"}
    assert os.readlink(out / "cfg") == "conf" and (out / "same.py").read_bytes() == (out / "net.py").read_bytes()
    assert "nn.Cell" in (out / "bin/train").read_text()
    assert [bool((out / name).stat().st_mode & 0o100) for name in ("bin/train", "run.sh", "net.py")] == [
        True,
        True,
        False,
    ]
    (src / "run.sh").chmod(0o644)
    assert [change.path for change in convert(src, out).changes] == ["run.sh"] and not (
        out / "run.sh"
    ).stat().st_mode & 0o100


def test_dependencies_and_launchers_are_reported(src, out, cli):
    files = {"net.py": MODEL, "requirements/dev.txt": "torch\n", "setup.cfg": "install_requires =\n    torch\n"}
    write(src, files | {"run.sh": "set -e\ntorchrun --nproc_per_node=2 net.py\n"})
    shown = cli("convert", src, "-o", out).stdout
    assert "setup.cfg still asks for torch" in shown and "run.sh:2 starts PyTorch's launcher. Write: msrun" in shown
    assert (out / "requirements/dev.txt").read_text().startswith("mindspore")


def test_a_name_that_the_terminal_cannot_show_is_escaped(src, out):
    write(src, {"模型.py": TODO, os.fsdecode(b"\xc4\xa3\xff\x1b[2J.py"): TODO})
    check = "from porter.cli import main\nimport sys\ntry: main()\nfinally: assert not {'torch', 'mindspore'} & set(sys.modules)"
    command = [sys.executable, "-c", check, "convert", src, "-o", out, "--html", out / "report.html"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=False)
    assert (done.returncode, done.stderr) == (1, b"") and b"\x1b" not in done.stdout
    assert b".py:3:9: T001 torch.no_such_api" in done.stdout
