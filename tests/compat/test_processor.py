import os

import pytest

import porter
from porter.compat.processor import avoid_slow_convolutions

VARIABLE = "ONEDNN_MAX_CPU_ISA"


@pytest.mark.parametrize(
    ("flags", "chosen", "expected"),
    [("avx2 avx512f", None, "AVX2"), ("avx2", None, None), ("avx2 avx512f", "AVX512_CORE", "AVX512_CORE")],
)
def test_only_an_affected_processor_is_limited_and_only_if_the_user_has_not_chosen(
    flags, chosen, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "environ", {VARIABLE: chosen} if chosen else {})
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
    avoid_slow_convolutions(tmp_path / "cpuinfo")
    assert os.environ.get(VARIABLE) == expected


@pytest.mark.parametrize(
    ("code", "advised"),
    [
        ("torch.nn.Conv2d(1, 2, 3)", True),
        ("torch.nn.Flatten()", False),
        ("torch.nn.Conv2d(1, 2, 3), torch.manual_seed(0)", False),
    ],
)
def test_a_port_with_convolutions_sets_the_limit_or_gets_the_advice(code, advised, tmp_path):
    (tmp_path / "net.py").write_text(f"import torch\n\nlayer = {code}\n")
    result = porter.convert(tmp_path / "net.py", tmp_path / "port")
    assert any(VARIABLE in note for note in result.notes) == advised
    if result.helpers:
        assert (tmp_path / "port/ms_compat/__init__.py").read_text().endswith("\navoid_slow_convolutions()\n")
