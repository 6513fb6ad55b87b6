"""The target through the commands: reruns, checkpoints, verify, and the doctor's fallbacks."""

import importlib.util
import json
import sys

import mindspore as ms
import numpy as np
import pytest
import torch

import porter
from porter.errors import PorterError

MODEL = """
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(7, 2)
        self.line = nn.Sequential(nn.Conv1d(2, 4, 3, padding=1), nn.BatchNorm1d(4), nn.PReLU(), nn.LayerNorm(5))
        self.plain = nn.Sequential(nn.GroupNorm(2, 4, affine=False), nn.BatchNorm1d(4, affine=False))
        self.volume = nn.BatchNorm3d(4)

    def forward(self, x):
        x = self.plain(self.line(self.table(x).transpose(1, 2)))
        return self.volume(x.view(-1, 4, 5, 1, 1))


def step(net, optimizer, x):
    net(x).sin().sum().backward()
    optimizer.step()
    optimizer.zero_grad()


def train(x, file, resume=None):
    net = Net()
    optimizer = torch.optim.SGD(net.parameters(), 0.1, momentum=0.9)
    if resume:
        saved = torch.load(resume)
        net.load_state_dict(saved["net"])
        optimizer.load_state_dict(saved["optimizer"])
    step(net, optimizer, x)
    torch.save({"net": net.state_dict(), "optimizer": optimizer.state_dict()}, file)
    return net.eval()(x)
"""
TOKENS = np.arange(15).reshape(3, 5) % 7


@pytest.fixture
def source(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/net.py").write_text("import torch\n\nlayer = torch.nn.Conv2d(1, 1, 1)\nact = torch.nn.ReLU()\n")
    return tmp_path / "src"


def imported(folder):
    """With the ms_compat of its own folder."""
    spec = importlib.util.spec_from_file_location(f"net_{folder.name}", folder / "net.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        earlier = {name: sys.modules.pop(name) for name in list(sys.modules) if name.startswith("ms_compat")}
        try:
            spec.loader.exec_module(module)
        finally:
            for name in [name for name in sys.modules if name.startswith("ms_compat")]:
                del sys.modules[name]
            sys.modules.update(earlier)
    return module


@pytest.fixture(scope="module")
def nets(tmp_path_factory):
    root = tmp_path_factory.mktemp("nets")
    (root / "torch").mkdir()
    (root / "torch/net.py").write_text(MODEL)
    for target in ("portable", "ascend"):
        porter.convert(root / "torch", root / target, target=target)
    return {name: imported(root / name) for name in ("torch", "portable", "ascend")}


def test_a_rerun_remembers_the_target_until_another_is_given(source, tmp_path):
    out = tmp_path / "out"
    porter.convert(source, out)
    portable = (out / "net.py").read_bytes()
    assert porter.convert(source, out, target="ascend").to_json()["target"] == "ascend"
    assert not porter.convert(source, out).changes
    assert "mint.nn.Conv2d(1, 1, 1)" in (out / "net.py").read_text()
    porter.convert(source, out, target="portable")
    assert (out / "net.py").read_bytes() == portable


def test_the_project_may_name_the_target(source):
    (source / "pyproject.toml").write_text('[tool.porter]\ntarget = "ascend"\n')
    assert {use.description.target for use in porter.scan(source).apis} == {"mint.nn.Conv2d", "mint.nn.ReLU"}
    assert "nn.Conv2d" in {use.description.target for use in porter.scan(source, target="portable").apis}
    (source / "pyproject.toml").write_text('[tool.porter]\ntarget = "npu"\n')
    with pytest.raises(PorterError, match=r"pyproject.toml: target in \[tool.porter\] is 'npu'"):
        porter.scan(source)


def test_explain_gives_the_form_and_its_evidence():
    (api,) = porter.explain("nn.Conv2d", target="ascend").apis
    assert (api.description.target, api.description.evidence) == ("mint.nn.Conv2d", "stand-in")
    assert "mint.nn.Conv2d(" in api.example[1]


@pytest.mark.parametrize(("first", "second"), [("portable", "ascend"), ("ascend", "portable")])
def test_one_target_resumes_the_training_of_the_other(nets, with_stand_in, tmp_path, first, second):
    files = [str(tmp_path / name) for name in ("0.pt", "1.ckpt", "2.ckpt", "1.pt", "2.pt")]
    nets["torch"].train(torch.tensor(TOKENS), files[0])
    nets[first].train(ms.tensor(TOKENS), files[1], files[0])
    result = nets[second].train(ms.tensor(TOKENS), files[2], files[1])
    nets["torch"].train(torch.tensor(TOKENS), files[3], files[0])
    expected = nets["torch"].train(torch.tensor(TOKENS), files[4], files[3])
    np.testing.assert_allclose(result.numpy(), expected.detach(), rtol=1e-3, atol=1e-4)


def test_checkpoints_and_verify_follow_the_layers_of_the_model(nets, with_stand_in, tmp_path):
    original, port = nets["torch"].Net(), nets["ascend"].Net()
    original(torch.tensor(TOKENS))
    torch.save(original.state_dict(), tmp_path / "net.pt")
    assert porter.convert_checkpoint(tmp_path / "net.pt", tmp_path / "net.ckpt", port).ok
    port.load_state_dict(ms.load_checkpoint(str(tmp_path / "net.ckpt")))
    assert int(port.volume.num_batches_tracked) == 1

    for number, guide in enumerate([port, original, None]):
        porter.convert_checkpoint(tmp_path / "net.ckpt", tmp_path / f"{number}.pt", guide)
        back = torch.load(tmp_path / f"{number}.pt")
        assert all(torch.equal(back[key], value) for key, value in original.state_dict().items())
        assert guide is None or back.keys() == original.state_dict().keys()

    assert porter.verify_port(original, port, [TOKENS]).ok
    port.line[3].eps = 0.1
    assert porter.verify_port(original, port, [TOKENS]).to_json()["first_divergence"] == "line.3"


def test_the_doctor_falls_back_for_a_form_that_fails_here(source, tmp_path):
    """With no stand-in, this machine lacks the kernel of mint.randperm, as an Ascend machine may lack another."""
    out, file = tmp_path / "out", tmp_path / "fallbacks.toml"
    (source / "net.py").write_text("import torch\n\norder = torch.randperm(3)\nones = torch.eye(3)\n")
    porter.convert(source, out, target="ascend")
    result = porter.run_doctor(out, timeout=None, fallbacks=file)
    assert (result.target, result.fall_back, result.fallback_file) == ("ascend", ["torch.randperm"], str(file))
    json.dumps(result.to_json())

    porter.convert(source, out, mappings=[file])
    text = (out / "net.py").read_text()
    assert "mint.eye(3)" in text
    assert "mint.randperm" not in text
    assert porter.run_doctor(out, timeout=None, fallbacks=file).ok
    assert "torch.randperm" in file.read_text()

    file.write_text("# mine\n")
    with pytest.raises(PorterError, match="already exists"):
        porter.run_doctor(out, timeout=None, fallbacks=file)


@pytest.mark.parametrize(("text", "cause"), [('"torch.nn.GELU"', "portable is"), ('["nn.GELU"]', "has no row")])
def test_a_wrong_list_of_fallbacks_is_named(tmp_path, text, cause):
    (tmp_path / "rows.toml").write_text(f"portable = {text}\n")
    with pytest.raises(PorterError, match=cause):
        porter.explain("nn.GELU", mappings=[tmp_path / "rows.toml"], target="ascend")
