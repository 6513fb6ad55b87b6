"""The doctor is also the engine of the generic test, so these show that each of its checks can fail."""

import json

import pytest

import porter
from porter.report.doctor import doctor_text

WRONG_ROWS = {
    "embedding_table has no partner": """["torch.nn.Embedding"]
signature = "n, d"
to = "nn.Embedding($n, $d)"
cells = ["nn.Embedding"]
samples = [{ init = "40, 8", call = "i64(3)" }]""",
    "values differ": '["torch.sin"]\nsignature = "input"\nto = "ops.cos"\nsamples = ["f32(3)"]',
    "gradient 0": '["torch.sin"]\nsignature = "input"\nto = "ops.sin(ops.stop_gradient($input))"\nsamples = ["f32(3)"]',
    "not int64": '["torch.argsort"]\nsignature = "input"\nto = "ops.argsort"\nsamples = ["f32(3)"]',
    "AttributeError": '["torch.sin"]\nsignature = "input"\nto = "ops.no_such_thing"\nsamples = ["f32(3)"]',
    "±": '["torch.rand"]\nsignature = "size"\nto = "ops.randn"\nsamples = [{ call = "(500,)", random = true }]',
    "fresh weight": """["torch.nn.Embedding"]
signature = "n, d"
to = "nn.Embedding($n, $d)"
cells = ["nn.Embedding"]
parameters = { weight = "embedding_table" }
samples = [{ init = "40, 8", call = "i64(3)" }]""",
    "running_mean afterwards": """["torch.nn.BatchNorm1d"]
signature = "num_features"
to = "nn.BatchNorm1d($num_features, momentum=0.1)"
cells = ["nn.BatchNorm1d"]
parameters = { weight = "gamma", bias = "beta", running_mean = "moving_mean", running_var = "moving_variance", num_batches_tracked = { why = "it counts nothing" } }
modal = true
samples = [{ init = "3", call = "f32(4, 3)" }]""",
}


@pytest.mark.parametrize("detail", WRONG_ROWS)
def test_a_wrong_row_is_found(tmp_path, detail):
    rows = tmp_path / "rows.toml"
    rows.write_text(WRONG_ROWS[detail], encoding="utf-8")
    api = WRONG_ROWS[detail].split('"')[1]
    result = porter.run_doctor(only=[api], mappings=[rows], timeout=None)
    assert result.failing_apis == [api]
    assert detail in result.problems[0].detail


def test_a_source_narrows_it_to_the_apis_in_use(tmp_path, porter_cli):
    (tmp_path / "a.py").write_text("import torch\nx = torch.ones(2)\nx.add_(1)\n")
    done = porter_cli("doctor", tmp_path, "--json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["ok"], document["apis"], document["device"]) == (0, True, 2, "CPU")


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(porter.PorterError, match="No row matches"):
        porter.run_doctor(only=["torch.nothing"])


FRAGILE_HELPERS = """
import os, signal, time
from mindspore import ops

def fragile_sin(x):
    if x.shape == (5,):
        os.kill(os.getpid(), signal.SIGSEGV)
    if x.shape == (7,):
        time.sleep(3600)
    return ops.sin(x)
"""
FRAGILE_ROW = """["torch.sin"]
signature = "input"
helper = "fragile_sin"
samples = [{ code = "result = torch.sin(f32(5))" }, { code = "result = torch.sin(f32(7))" }, { code = "result = torch.sin(f32(3))" }]
"""


def test_a_kernel_that_crashes_or_hangs_is_named_and_the_rest_still_run(tmp_path, monkeypatch):
    monkeypatch.setattr("porter.doctor.checkup.edge_programs_of", lambda table, row: ())
    (tmp_path / "rows.toml").write_text(FRAGILE_ROW)
    (tmp_path / "fragile.py").write_text(FRAGILE_HELPERS)
    result = porter.run_doctor(only="torch.sin", mappings=[tmp_path], timeout=8)
    assert [trial.verdict for trial in result.problems] == ["crashes", "hangs"]
    assert result.programs == 3
    assert "Segmentation fault" in doctor_text(result) and "torch.sin(f32(5))" in doctor_text(result)
