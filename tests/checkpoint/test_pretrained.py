"""A port opens what PyTorch wrote, and downloads it."""

import hashlib
import io
import pickle
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError

import mindspore as ms
import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn as tnn

from porter import convert
from porter.compat import hub
from porter.compat.serialization import load
from tests.checkpoint.files import write_tar
from tests.checkpoint.test_training_state import comparable

WRITERS = {
    "zip": torch.save,
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "tar": lambda state, path: write_tar(path, state),
    "pickle": lambda state, path: path.write_bytes(pickle.dumps(state)),
    "safetensors": lambda state, path: safetensors.torch.save_file({k: t.contiguous() for k, t in state.items()}, path),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_load_gives_what_pytorch_wrote(tmp_path, writer):
    state = {
        **tnn.Sequential(tnn.Conv1d(2, 3, 3), tnn.BatchNorm1d(3)).state_dict(),
        "view": torch.randn(5, 6)[1:, ::2].T,
    }
    WRITERS[writer](state, tmp_path / "weights")
    assert comparable(load(tmp_path / "weights")) == comparable(state)
    stream = io.BytesIO(b"skipped" + (tmp_path / "weights").read_bytes())
    stream.seek(len(b"skipped"))
    assert comparable(load(stream)) == comparable(state)


def test_types_parameters_ties_and_versions(saved):
    flat = torch.arange(6.0)
    typed = [
        torch.randn(2, 3).to(dtype) for dtype in (torch.bfloat16, torch.half, torch.double, torch.int8, torch.bool)
    ]
    typed += [typed[0].T, typed[0][0, 1], torch.empty(0, 2), torch.ones(2).expand(3, 2)]
    frozen, state = tnn.Parameter(torch.ones(2), requires_grad=False), tnn.BatchNorm1d(2).state_dict()
    loaded = load(saved({"typed": typed, "flat": flat, "part": flat[2:4], "tied": [frozen, frozen], "state": state}))
    assert comparable(loaded["typed"]) == comparable(typed)
    assert loaded["tied"][0] is loaded["tied"][1]
    assert isinstance(loaded["tied"][0], ms.Parameter) and not loaded["tied"][0].requires_grad
    assert loaded["state"]._metadata == state._metadata
    loaded["flat"][2] = 9
    assert loaded["part"].tolist() == [9, 3]


@pytest.mark.parametrize("writer", ["zip", "legacy", "tar", "safetensors"])
def test_loading_takes_one_copy_of_the_weights(tmp_path, writer):
    state = {f"layer{number}": torch.ones(2**20) for number in range(8)}
    WRITERS[writer](state, tmp_path / "weights")
    tracemalloc.start()
    try:
        loaded = load(tmp_path / "weights")
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    size = sum(tensor.nbytes for tensor in loaded.values())
    assert size <= kept <= peak < 1.15 * size  # NumPy's memory is traced, so MindSpore has made no copy of its own


class TouchesWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


class TouchesWhenFilled:
    def __init__(self, path):
        self.path = path

    def __setstate__(self, state):
        state["path"].touch()


@pytest.mark.parametrize("kind", [TouchesWhenUnpickled, TouchesWhenFilled])
def test_no_code_from_a_pytorch_file_runs(tmp_path, saved, kind):
    with pytest.warns(UserWarning, match="without their classes"):
        loaded = load(saved({"hook": kind(tmp_path / "ran"), "epoch": 3}), weights_only=False)
    assert loaded["epoch"] == 3
    assert not (tmp_path / "ran").exists()


def test_a_whole_pytorch_model_gives_its_weights_and_attributes(saved):
    module = tnn.Sequential(tnn.Conv1d(2, 3, 3, bias=False), tnn.BatchNorm1d(3), tnn.ReLU())
    module.names = ["cat", "dog"]
    stand_in = load(saved({"model": module}), weights_only=False)["model"]
    assert comparable(stand_in.state_dict()) == comparable(module.state_dict())
    assert stand_in.names == ["cat", "dog"]
    with pytest.raises(NotImplementedError, match="Build the ported model"):
        stand_in(ms.ops.ones((1, 2, 3)))


@pytest.mark.parametrize("tensor", [torch.eye(2).to_sparse(), torch.ones(2).to(torch.float8_e4m3fn)])
def test_a_tensor_that_cannot_be_loaded_raises(saved, tensor):
    with pytest.raises(ValueError, match="porter checkpoint"):
        load(saved({"t": tensor}))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `server.files` on loopback. A name that starts with `cut` loses its end on the way."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hub, "_chosen_folders", {})
    monkeypatch.setattr(torch.hub, "_hub_dir", None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/").partition("?")[0]
            self.server.requests.append(name)
            if name not in self.server.files:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.server.files[name])))
            self.end_headers()
            self.wfile.write(self.server.files[name][: 100 if name.startswith("cut") else None])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.requests, running.url = {}, [], f"http://127.0.0.1:{running.server_port}/"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def publish(server, content, stem="net"):
    name = f"{stem}-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    server.files[name] = content
    return server.url + name


def test_a_download_is_shared_with_pytorch(server, saved):
    state = {"w": torch.randn(3)}
    by_port, by_torch = (publish(server, saved(state).read_bytes(), stem) for stem in ("a", "b"))
    torch.hub.load_state_dict_from_url(by_torch, progress=False)
    for url in (by_port + "?download=1", by_port, by_torch):
        assert comparable(hub.load_state_dict_from_url(url, check_hash=True)) == comparable(state)
    assert torch.equal(torch.hub.load_state_dict_from_url(by_port)["w"], state["w"])
    assert len(server.requests) == 2


def test_a_bad_download_leaves_nothing(server, saved, tmp_path):
    content = saved({"w": torch.randn(3)}).read_bytes()
    server.files.update({"net-0123abcd.pth": content, "cut.pth": content})
    hub.set_hub_dir(tmp_path / "own")
    for name, kind, cause in [
        ("net-0123abcd.pth", RuntimeError, "invalid hash"),
        ("cut.pth", RuntimeError, "broke off"),
        ("gone.pth", HTTPError, "404"),
    ]:
        with pytest.raises(kind, match=cause):
            hub.load_state_dict_from_url(server.url + name, check_hash=True)
    assert list((tmp_path / "own" / "checkpoints").iterdir()) == []


def test_a_zipped_download(server, saved):
    state, packed = {"w": torch.randn(3)}, io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(saved(state, _use_new_zipfile_serialization=False), "net.pth")
    assert comparable(hub.load_state_dict_from_url(publish(server, packed.getvalue()))) == comparable(state)


RESUMING = """
import sys
import torch
from torch import nn
from torch.utils import model_zoo

def build():
    return nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.GroupNorm(1, 3, affine=False), nn.PReLU(3), nn.Flatten(), nn.Linear(9, 1))

def step(model, optimizer, scheduler):
    optimizer.zero_grad()
    loss = (model(torch.arange(40.0).reshape(4, 2, 5).sin()) - 3).pow(2).mean()
    loss.backward()
    optimizer.step()
    scheduler.step()
    return loss.item()

def parts(name):
    model = build()
    options = {"momentum": 0.9} if name == "SGD" else {}
    kinds = {"SGD": torch.optim.SGD, "AdamW": torch.optim.AdamW, "NAdam": torch.optim.NAdam, "Adagrad": torch.optim.Adagrad}
    optimizer = kinds[name](model.parameters(), lr=0.01, eps=1e-3) if not options else kinds[name](model.parameters(), lr=0.001, **options)
    return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])

def resume(url):
    losses = []
    for name, saved in model_zoo.load_url(url, progress=False).items():
        model, optimizer, scheduler = parts(name)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        scheduler.load_state_dict(saved["scheduler"])
        losses += [step(model, optimizer, scheduler) for _ in range(3)]
    return losses

if __name__ == "__main__":
    print(*resume(sys.argv[1]))
    assert not {"torch", "porter"} & {name for name, module in sys.modules.items() if module}
"""


def test_a_port_resumes_a_downloaded_pytorch_run(server, saved, tmp_path):
    original = {"__name__": "original"}
    exec(RESUMING, original)
    runs = {}
    torch.manual_seed(0)
    for name in ("SGD", "AdamW", "NAdam", "Adagrad"):
        parts = original["parts"](name)
        for _ in range(2):
            original["step"](*parts)
        runs[name] = {
            key: part.state_dict() for key, part in zip(("model", "optimizer", "scheduler"), parts, strict=True)
        }
    url = publish(server, saved(runs).read_bytes())
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "resume.py").write_text(RESUMING.replace('{"torch", "porter"}', '{"tor" + "ch", "porter"}'))
    convert(tmp_path / "source", tmp_path / "port")
    run = subprocess.run(
        [sys.executable, "resume.py", url], cwd=tmp_path / "port", capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stderr
    losses = list(map(float, run.stdout.splitlines()[-1].split()))
    np.testing.assert_allclose(losses, original["resume"](url), rtol=1e-4)
