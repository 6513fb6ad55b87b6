from pathlib import Path

import mindspore
import numpy as np
import pytest
from packaging.requirements import Requirement

from porter.project.requirements import port_requirements

ADDED = "mindspore>=2.10,<2.11\nnumpy<2\n"


def _ported(text, still_imported=()):
    return port_requirements(text.encode(), still_imported).decode()


@pytest.mark.parametrize(
    "line",
    [
        "torch==2.1+cu118  # gpu",
        "Torch>=2; sys_platform == 'linux'",
        "torch>=1.7.*",
        "pytorch=1.13.1=py3.9_0",
        "timm",
        "pytorch-lightning[extra]~=2.0",
        "torch @ https://example.org/whl/torch-2.1.0%2Bcu118-cp311-cp311-linux_x86_64.whl",
        "https://example.org/whl/torchvision-0.16.0%2Bcpu-cp311-cp311-linux_x86_64.whl ; python_version > '3'",
        "./wheels/torch_scatter-2.1.2-cp311-cp311-linux_x86_64.whl",
        "torch-2.1.0-cp311-none-any.whl",
        "git+https://example.org/pytorch/vision.git@v0.16.0",
        "git+ssh://git@example.org/NVIDIA/apex",
        "-e git+https://example.org/someone/fork.git#egg=timm",
        "https://example.org/huggingface/pytorch-image-models/archive/main.zip",
    ],
)
def test_mindspore_takes_the_place_of_whatever_needs_torch(line):
    assert _ported(f"six\n{line}\n") == f"six\n{ADDED}# {line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "torchlike",
        "# torch",
        "numpy>=2",
        "-r torch.txt",
        "-e .",
        "--index-url https://example.org/simple",
        "git+https://example.org/pytorch/tensordict-docs.git",
    ],
)
def test_other_lines_stay(line):
    assert _ported(line) == line


@pytest.mark.parametrize("option", ["--index-url ", "--index-url=", "-i ", "--extra-index-url ", "-f "])
def test_the_index_of_pytorch_goes(option):
    line = f"{option}https://pytorch.example.org/whl/cu118"
    assert _ported(f"{line}\ntorch") == f"# {line}\n{ADDED}# torch"


def test_where_torch_stays_its_index_no_longer_hides_mindspore():
    ported = _ported("-i https://pytorch.example.org/whl\ntorch", {"torch"})
    assert ported == f"--extra-index-url https://pytorch.example.org/whl\n{ADDED}torch"


@pytest.mark.parametrize(
    ("numpy", "expected"),
    [
        ("numpy>=1.21", f"numpy>=1.21\n{ADDED}"),
        ("numpy==2.1.0", f"# numpy==2.1.0\n{ADDED}"),
        ("numpy==1.16.4", f"# numpy==1.16.4\n{ADDED}"),
        ("numpy==1.24.3", "numpy==1.24.3\nmindspore>=2.10,<2.11\n"),
    ],
)
def test_numpy_is_one_that_mindspore_runs_with(numpy, expected):
    ported = _ported(f"{numpy}\ntransformers")
    assert ported == f"{expected}transformers" and _ported(ported) == ported


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_is_saved_as_it_was(encoding, newline):
    before = "torch==2 \\\n  --hash=sha256:1\n\nsix  # 兼容\n"
    after = f"{ADDED}# torch==2 \\\n#   --hash=sha256:1\n\nsix  # 兼容\n"
    ported = port_requirements(before.replace("\n", newline).encode(encoding), ())
    assert ported == after.replace("\n", newline).encode(encoding)


def test_porter_and_its_ports_admit_the_tested_versions_and_no_later_series():
    own = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8").splitlines()
    own = [line.strip(' ",') for line in own if line.startswith(('    "mindspore>', '    "numpy>'))]
    for lines in (own, _ported("torch").splitlines()[:2]):
        for_mindspore, for_numpy = (Requirement(line).specifier for line in lines)
        assert mindspore.__version__ in for_mindspore and np.__version__ in for_numpy
        assert "2.9.0" not in for_mindspore and "2.11.0" not in for_mindspore and "2.0.0" not in for_numpy
