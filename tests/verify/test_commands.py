"""`porter verify` and `porter record` as users run them."""

import json
import runpy
import sys
import zipfile

import pytest
from mindspore import nn, ops
from torch import nn as tn

from porter import PorterError, verify_port
from porter.cli import main
from porter.verify import record_original
from tests.verify.building import cell, checks, guilty, module
from tests.verify.planting import FAULTS, models

TANH_GELU = next(fault for fault in FAULTS if fault.layer == "layer.act")
PORT = """\
import os, time
from mindspore import nn
class Act(nn.Cell):
    def construct(self, x):
        print("noise on stdout")
        {}
net = nn.SequentialCell(nn.ReLU(), Act())
"""


@pytest.fixture
def recording(tmp_path):
    record_original(tn.Sequential(tn.ReLU(), tn.Identity()), tmp_path / "net.recording", "2x4")
    return tmp_path / "net.recording"


def test_a_recording_verifies_without_torch(porter_cli, tmp_path):
    original, ported, ids = models("Transformer", tmp_path, TANH_GELU)
    assert porter_cli("record", original, "--input", ids, "-o", "net.recording", cwd=tmp_path).returncode == 0
    (tmp_path / "torch.py").write_text("raise ImportError('not on this machine')")  # `-m` looks here first
    run = porter_cli("verify", "net.recording", ported, "--json", "--report", "report.html", cwd=tmp_path)
    document = json.loads(run.stdout)
    assert (run.returncode, document["ok"], document["first_divergence"]) == (1, False, "layer.act")
    assert document["guilty"][0]["original_source"][0].endswith("self.act = nn.GELU()")
    assert "first at layer.act" in (tmp_path / "report.html").read_text()


def test_a_recording_serves_a_port_with_functions_for_layers(tmp_path):
    layers = {"fc": tn.Linear(8, 8), "act": tn.ReLU(), "drop": tn.Dropout(0.5)}
    record_original(module(lambda self, x: self.drop(self.act(self.fc(x))), **layers), tmp_path / "r", "32x8")

    def port(between, rate):
        return cell(lambda self, x: ops.dropout(between(ops.relu(self.fc(x))), rate, self.training), fc=nn.Dense(8, 8))

    assert verify_port(tmp_path / "r", port(lambda x: x, 0.5)).ok
    assert checks(verify_port(tmp_path / "r", port(ops.stop_gradient, 0.5))) == [("(model)", "gradient")]
    assert checks(verify_port(tmp_path / "r", port(lambda x: x, 0.1))) == [("(model)", "random")]


def test_bad_recordings(recording, tmp_path):
    with pytest.raises(PorterError, match="already exists"):
        record_original(tn.ReLU(), recording, "2")
    with pytest.raises(PorterError, match="holds its own inputs"):
        verify_port(recording, nn.ReLU(), "2x4")
    content = recording.read_bytes()
    with zipfile.ZipFile(tmp_path / "newer", "w") as newer:
        newer.writestr("manifest.json", json.dumps({"format": "porter recording", "schema_version": 2}))
    (tmp_path / "short").write_bytes(content[:-40])
    (tmp_path / "flipped").write_bytes(content[:80] + bytes([content[80] ^ 1]) + content[81:])
    for name, message in (("newer", "version 2"), ("short", "cut short"), ("flipped", "damaged"), ("gone", "No such")):
        with pytest.raises(PorterError, match=message):
            verify_port(str(tmp_path / name), nn.SequentialCell(nn.ReLU(), nn.Identity()))


@pytest.mark.parametrize(("line", "check"), [("os._exit(3)", "crash"), ("time.sleep(3600)", "hang")])
def test_a_port_that_dies_or_hangs(recording, tmp_path, line, check):
    (tmp_path / "port.py").write_text(PORT.format(line))
    result = verify_port(recording, "port.py:net", ported_root=tmp_path, timeout=5 if check == "hang" else 300)
    assert checks(result) == [("1", check)]


def test_the_reproducer_fails_until_the_port_is_right(tmp_path):
    script = tmp_path / "repro.py"
    assert guilty(verify_port(*models("Transformer", tmp_path, TANH_GELU), reproducer=script)) == ["layer.act"]
    with pytest.raises(AssertionError, match="Its output is up to"):
        runpy.run_path(str(script))
    arguments = models("Transformer", tmp_path)
    runpy.run_path(str(script))
    with pytest.raises(PorterError, match="already exists"):
        verify_port(*arguments, reproducer=script)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tolerance", "1e-3"], "no tolerance for layers"),
        (["--name-map", "gone.json"], "Cannot read the name map"),
        (["--weights", "gone.pt"], "gone.pt does not exist"),
        (["-i", "2", "-i", "3", "4"], "Put --input before each input"),
        (["--report", "mine.html"], "already exists"),
        (["--timeout", "0"], "positive number"),
    ],
)
def test_bad_options(arguments, message, tmp_path, monkeypatch, capfd):
    (tmp_path / "mine.html").write_text("<p>")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["porter", "verify", "a.py:A", "b.py:B", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capfd.readouterr().err
