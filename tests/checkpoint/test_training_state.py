import io
import pickle
from argparse import Namespace
from collections import Counter, OrderedDict
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import torch
from mindspore import nn
from torch import nn as tnn

from porter.compat import ckpt_files
from porter.compat.serialization import load, save
from tests.checkpoint.common import statuses, stock_load


def comparable(node):
    if isinstance(node, torch.Tensor | ms.Tensor):
        return "tensor", str(node.dtype).lower().removeprefix("torch."), node.float().numpy().tolist()
    if isinstance(node, np.ndarray):
        return "ndarray", node.dtype.name, node.tolist()
    if isinstance(node, dict):
        return isinstance(node, Counter), {key: comparable(value) for key, value in node.items()}
    return type(node)(map(comparable, node)) if isinstance(node, list | tuple) else node


@pytest.fixture
def run():
    """A PyTorch run after three steps, and its checkpoint."""
    torch.manual_seed(0)
    module = tnn.Sequential(tnn.Conv1d(2, 3, 3), tnn.BatchNorm1d(3))
    optimizer = torch.optim.AdamW(module.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
    for _ in range(3):
        module(torch.randn(4, 2, 5)).pow(3).sum().backward()
        optimizer.step()
        scheduler.step()
    return module, {
        "model": module.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "epoch": 3,
        "best": np.float32(0.5),
        "worst": float("inf"),
        "args": Namespace(lr=0.1, sizes=(1, 2), name="实验", tags={"a"}, blob=b"\x00\xff"),
        "random": np.random.RandomState(0).get_state(),
    }


def test_one_file_serves_stock_mindspore_and_a_resuming_script(saved, convert, run):
    module, checkpoint = run
    cell = nn.SequentialCell(nn.Conv1d(2, 3, 3, has_bias=True), nn.BatchNorm1d(3))
    result, target = convert(saved(checkpoint), model=cell)
    assert result.ok
    assert result.carried == list(checkpoint)[1:]
    assert statuses(result)["optimizer.state.0.exp_avg"] == "kept"
    cell.load_state_dict(stock_load(target))
    loaded = load(target, map_location="cpu")
    assert comparable(loaded.pop("model")) == comparable(cell.state_dict())
    np.testing.assert_array_equal(cell[1].gamma.asnumpy(), module[1].weight.detach())
    assert comparable(loaded) == comparable({key: checkpoint[key] for key in result.carried})


def test_a_ported_run_goes_back_with_its_moments_in_torch_s_layout(tmp_path, saved, convert, run):
    module, checkpoint = run
    ported = load(convert(saved(checkpoint), model=module)[1])
    moments = ported["optimizer"]["state"][0]
    moments["exp_avg"] = moments["exp_avg"].unsqueeze(2)  # as the optimizer of a Conv1d keeps it
    save(ported, tmp_path / "last.pth")
    result, back = convert(tmp_path / "last.pth", ".pt", module)
    assert result.ok
    checkpoint["model"]["1.num_batches_tracked"].zero_()
    assert comparable(torch.load(back, weights_only=False)) == comparable(checkpoint)


def test_an_average_and_a_second_network_are_converted_too(saved, convert):
    module, critic = tnn.Sequential(tnn.Embedding(3, 2)), tnn.Sequential(tnn.Linear(2, 2), tnn.LayerNorm(2))
    path = saved({"net": module.state_dict(), "ema": module.state_dict(), "critic": critic.state_dict()})
    result, target = convert(path, model=module, key="net")
    loaded = load(target)
    assert result.ok
    assert list(loaded["ema"]) == ["0.embedding_table"]
    assert list(loaded["critic"]) == ["0.weight", "0.bias", "1.gamma", "1.beta"]


@pytest.mark.parametrize(("suffix", "options"), [(".ckpt", {"weights_only": True}), (".safetensors", {})])
def test_state_that_is_left_out_is_accounted_for(saved, convert, run, suffix, options):
    module, checkpoint = run
    result, target = convert(saved(checkpoint), suffix, module, **options)
    assert statuses(result)["optimizer.state.0.exp_avg"] == "dropped"
    assert "epoch" in result.notes[0]
    assert comparable(load(target)) == comparable(stock_load(target, format=suffix[1:]))


def test_moments_of_transposed_weights_need_a_person(saved, convert):
    module = tnn.Linear(2, 2)
    path = saved({"model": module.state_dict(), "optimizer": torch.optim.Adam(module.parameters()).state_dict()})
    assert "moments" in convert(path, transpose=["weight"])[0].warnings[0]


def test_the_shape_that_stock_mindspore_cannot_load(saved, convert):
    result, target = convert(saved({"device_marker": torch.empty(0), "t": torch.ones(2)}))
    assert "device_marker" in result.notes[0]
    assert list(stock_load(target)) == ["t"]
    assert load(target)["device_marker"].shape == (0,)


def test_load_opens_shards(saved, convert):
    state = {"a": torch.randn(9).bfloat16(), "b": torch.tensor(True), "c": torch.arange(9)}
    _, folder = convert(saved(state), "", shard_size=20)
    assert comparable(load(folder)) == comparable(state)


def test_save_keeps_a_state_dict_plain_under_any_name(tmp_path, monkeypatch):
    monkeypatch.setattr(ckpt_files, "_SLICE_BYTES", 8)
    cell = nn.SequentialCell(nn.Dense(3, 2), nn.BatchNorm1d(2))
    save(cell.state_dict(), tmp_path / "best.pth")
    assert comparable(load(str(tmp_path / "best.pth"))) == comparable(cell.state_dict())
    assert b"schema_version" not in (tmp_path / "best.pth").read_bytes()
    assert comparable(stock_load((tmp_path / "best.pth").rename(tmp_path / "a.ckpt"))) == comparable(cell.state_dict())


@pytest.mark.parametrize(
    "make",
    [
        lambda: ms.ops.arange(6).reshape(2, 3).T,
        dict,
        lambda: [ms.Tensor(1.5, ms.bfloat16), ms.Tensor([True]), ms.ops.zeros((0,)), None, -(2**70), "é"],
        lambda: {0: {(1, 2): np.eye(2).T}, "path": Path("a/b"), "count": Counter("aab"), "order": OrderedDict(b=1)},
    ],
)
def test_save_and_load_any_nesting(make):
    buffer = io.BytesIO()
    save(make(), buffer)
    buffer.seek(0)
    assert comparable(load(buffer)) == comparable(make())


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, 2, "pad", 1, has_bias=True), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)
        )
        self.rnn, self.first, self.second = nn.LSTM(4, 4), nn.Dense(4, 4), nn.Dense(4, 4)
        self.second.weight = self.first.weight
        self.norm, self.drop = nn.LayerNorm((4,)), nn.Dropout(p=0.5)
        self.register_buffer("shift", ms.ops.ones(4))

    def construct(self, x):
        x = self.rnn(self.features(x).reshape(2, 4, 4))[0]
        return self.drop(self.norm(self.second(self.first(x)))) + self.shift


def test_a_whole_model_needs_trust_and_then_works(tmp_path):
    net, x = Net(), ms.ops.randn(2, 1, 8, 8)
    expected = net(x).asnumpy()
    save(net, tmp_path / "model.ckpt")
    with pytest.raises(pickle.UnpicklingError, match="weights_only=False"):
        load(tmp_path / "model.ckpt")
    again = load(tmp_path / "model.ckpt", weights_only=False)
    np.testing.assert_array_equal(again(x).asnumpy(), expected)
    assert again.second.weight is again.first.weight
    assert [p.name for p in again.trainable_params()] == [p.name for p in net.trainable_params()]
    gradients = [ms.grad(lambda x, m=m: (m(x) ** 3).sum(), None, m.trainable_params())(x) for m in (net, again)]
    assert comparable(gradients[0]) == comparable(gradients[1])
    Net().load_state_dict(stock_load(tmp_path / "model.ckpt"))


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    save({"epoch": 1}, tmp_path / "last.pt")
    with pytest.raises((pickle.PicklingError, AttributeError)):
        save({"epoch": lambda: 2}, tmp_path / "last.pt")
    assert load(tmp_path / "last.pt") == {"epoch": 1}
    assert len(list(tmp_path.iterdir())) == 1


def test_load_notices_every_truncation():
    buffer = io.BytesIO()
    save({"model": {"a": ms.ops.ones(2), "b": ms.ops.ones(2)}, "step": ms.Tensor(3)}, buffer)
    for length in range(len(buffer.getvalue())):
        with pytest.raises(ValueError, match="truncated"):
            load(io.BytesIO(buffer.getvalue()[:length]))
