"""The processor is described by a file here, as the test machine may have no AVX-512."""

import os

import pytest
from mindspore import nn

import porter
from porter.compat.processor import avoid_slow_convolutions
from porter.runtime import load_model

LIMIT = "ONEDNN_MAX_CPU_ISA"


@pytest.fixture
def with_avx512(tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text("flags : avx2 avx512f")
    monkeypatch.setattr(avoid_slow_convolutions, "__defaults__", (tmp_path / "cpuinfo",))
    for name in (LIMIT, "DNNL_MAX_CPU_ISA"):
        monkeypatch.setenv(name, "")  # so that whatever the test sets is undone
        monkeypatch.delenv(name)


def test_a_command_that_is_given_a_live_cell_sets_the_limit(with_avx512):
    porter.count_operations(nn.Dense(2, 2), "1x2")
    assert os.environ[LIMIT] == "AVX2"


def test_it_is_set_before_a_model_is_built(with_avx512, tmp_path):
    (tmp_path / "net.py").write_text(
        f"import os\nfrom mindspore import nn\ndef net():\n    cell = nn.ReLU()\n    cell.seen = os.environ.get({LIMIT!r})\n    return cell\n"
    )
    assert load_model("net.py:net()", tmp_path).seen == "AVX2"
