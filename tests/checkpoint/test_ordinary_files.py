"""Files as training scripts and model hubs leave them, compared with what PyTorch reads from them."""

import io
import json
import pickle
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import omegaconf
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch import nn as tnn

from porter import PorterError
from porter.checkpoint import scaling
from porter.compat.serialization import load, save
from tests.checkpoint.common import assert_identical, statuses, stock_load
from tests.checkpoint.files import Point, settings_objects, write_distributed, write_tar

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:TypedStorage")
STATS = {"mean": torch.ones(300), "std": torch.ones(300)}


def weights():
    return {"fc.weight": torch.randn(3, 4), "fc.bias": torch.randn(3)}


@pytest.mark.parametrize(
    ("nest", "key"),
    [
        (lambda state: {**state, "epoch": 3, "stats": {"mean": torch.ones(3), "std": torch.ones(3)}}, None),
        (lambda state: {"model": {**state, "version": 2}, "stats": STATS}, "model"),
        (lambda state: {"state_dict": state, **STATS}, "state_dict"),
        (lambda state: {"generator": state, "mean": torch.ones(3)}, "generator"),
        (lambda state: Point(3, state), "1"),
    ],
)
def test_statistics_beside_the_weights_are_not_the_model(saved, convert, nest, key):
    result, target = convert(saved(nest(weights())))
    assert (result.ok, result.key) == (True, key)
    assert list(stock_load(target)) == ["fc.weight", "fc.bias"]


@pytest.mark.parametrize("small", [{"mean": torch.ones(2)}, {"weight": torch.ones(2)}])
def test_weights_without_telling_names_need_a_key(saved, convert, small):
    path = saved({"W": torch.ones(4, 4, 1, 1), "epoch": 3, "stats": small})
    with pytest.raises(PorterError, match=r"(?s)\(top level\), stats.*--key \."):
        convert(path)
    result, target = convert(path, key=".")
    assert list(stock_load(target)) == ["W"]
    assert "stats" in result.carried


def test_a_port_s_own_save_shows_mindspore_the_model_too(tmp_path):
    save({"fc.weight": ms.ops.ones((3, 4)), "epoch": 3, "stats": {"mean": ms.ops.ones(3)}}, tmp_path / "a.ckpt")
    assert list(stock_load(tmp_path / "a.ckpt")) == ["fc.weight"]


def quantized(shape, block):
    """Float8 values, their scales, and the weight that the two stand for."""
    values = (torch.randn(shape) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    scale = torch.rand([-(-size // length) for size, length in zip(shape, block, strict=True)]) / 1000
    spread = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[: shape[0], : shape[1]]
    return values, scale, values.float() * spread


@pytest.mark.parametrize(
    ("name", "block", "stored"),
    [
        ("weight_scale_inv", (128, 128), lambda scale: scale),
        ("weight_scale_inv", (30, 65), lambda scale: scale),
        ("weight_scale", (1, 130), lambda scale: scale),
        ("weight_scale", (1, 130), torch.flatten),
        ("scale_weight", (300, 130), torch.squeeze),
    ],
)
def test_scaled_float8_weights_are_multiplied_by_their_scale(saved, convert, monkeypatch, name, block, stored):
    monkeypatch.setattr(scaling, "CHUNK_BYTES", 20_000)
    values, scale, expected = quantized((300, 130), block)
    path = saved({"0.weight": values, f"0.{name}": stored(scale), "0.bias": torch.ones(300)})
    result, target = convert(path, ".pt", dtype="bfloat16")
    assert statuses(result) == {"0.weight": "cast", "0.bias": "cast", f"0.{name}": "dropped"}
    assert_identical(torch.load(target), {"0.weight": expected.bfloat16(), "0.bias": torch.ones(300).bfloat16()})
    _, target = convert(path, model=tnn.Sequential(tnn.Linear(130, 300)))
    np.testing.assert_array_equal(stock_load(target)["0.weight"].asnumpy(), expected)
    _, target = convert(path, ".pt", transpose=["0.weight"], dtype="float32")
    assert torch.equal(torch.load(target)["0.weight"], expected.T)


def test_a_model_that_applies_its_own_scale_keeps_it(saved, convert):
    values, scale, _ = quantized((4, 4), (4, 4))
    module = tnn.Sequential(tnn.Linear(4, 4, bias=False))
    module[0].register_buffer("weight_scale", scale)
    state = {"0.weight": values, "0.weight_scale": scale}
    assert_identical(
        torch.load(convert(saved(state), ".pt", module, dtype="fp32")[1]), {**state, "0.weight": values.float()}
    )


def test_a_scale_that_is_not_understood_is_refused(tmp_path, saved, convert):
    values, scale, expected = quantized((50, 50), (16, 16))
    with pytest.raises(PorterError, match=r"how fc\.qscale scales"):
        convert(saved({"fc.weight": values, "fc.qscale": scale}), dtype="fp32")
    path = saved({"fc.weight": values, "fc.weight_scale_inv": scale})
    with pytest.raises(PorterError, match="block size is unknown"):
        convert(path, dtype="fp32")
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": {"weight_block_size": [16, 16]}}))
    assert torch.equal(torch.load(convert(path, ".pt", dtype="fp32")[1])["fc.weight"], expected)


@pytest.mark.parametrize("cut_axis", [None, 0, 1])
def test_a_distributed_checkpoint(tmp_path, convert, cut_axis):
    module = tnn.Sequential(tnn.Linear(3, 4), tnn.BatchNorm1d(4))
    state = {"model": module.state_dict(), "step": 7, "groups": [{"lr": 0.1, "seen": torch.ones(1)}]}
    folder = write_distributed(tmp_path / "step-7", state, cut_axis)
    by_torch = {"model": {key: torch.empty_like(tensor) for key, tensor in state["model"].items()}}
    dcp.load(by_torch, checkpoint_id=folder, no_dist=True)
    for source in (folder, folder / "__0_0.distcp"):
        converted = torch.load(convert(source, ".pt")[1])
        assert_identical(converted["model"], by_torch["model"])
        assert (converted["step"], converted["groups"]) == (7, state["groups"])


def test_a_part_of_a_distributed_checkpoint_is_refused(tmp_path, convert):
    folder = write_distributed(tmp_path / "run", {**weights(), "a": torch.ones(9), "b": torch.ones(9)})
    renamed = (folder / "__0_1.distcp").rename(tmp_path / "part.pt")
    with pytest.raises(PorterError, match=r"shard __0_1\.distcp is missing"):
        convert(folder)
    with pytest.raises(PorterError, match="several archives end to end"):
        convert(renamed)
    (folder / ".metadata").unlink()
    with pytest.raises(PorterError, match=r"\.metadata is not beside it"):
        convert(folder / "__0_0.distcp")


def folder_of(tmp_path, names):
    """Each weights file holds one tensor, called as the file is."""
    for name in names:
        state = {name: torch.ones(2)}
        if name.endswith(".json"):
            (tmp_path / name).write_text(json.dumps({"weight_map": {"kernel": "absent"}}))
        elif name.endswith(".safetensors"):
            safetensors.torch.save_file(state, tmp_path / name)
        else:
            torch.save(state, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    "names",
    [
        ["adapter_model.bin", "optimizer.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin", "scaler.pt"],
        ["model.safetensors", "flax_model.msgpack.index.json", "tf_model.h5.index.json", "pytorch_model.bin"],
        ["model.safetensors", "pytorch_model.bin.index.json", "pytorch_model-00001-of-00002.bin"],
        ["pytorch_model.bin", "model-00001-of-00002.safetensors"],
        ["unet.safetensors", "unet.fp16.safetensors", "unet.bin"],
    ],
)
def test_a_folder_gives_its_model(tmp_path, convert, names):
    assert list(statuses(convert(folder_of(tmp_path, names), ".pt")[0])) == names[:1]


@pytest.mark.parametrize("names", [["adapter_model.bin", "model.safetensors"], ["best.pt", "last.pth"]])
def test_a_folder_of_several_models_is_refused(tmp_path, convert, names):
    with pytest.raises(PorterError, match=f"several checkpoints: {', '.join(names)}"):
        convert(folder_of(tmp_path, names))


@pytest.mark.parametrize("use_views", [False, True])
@pytest.mark.parametrize("trust_pickle", [False, True])
def test_the_tar_format(tmp_path, convert, use_views, trust_pickle):
    state = {**weights(), "view": torch.randn(5, 6)[1:, ::2].T, "steps": torch.arange(3)}
    path = write_tar(tmp_path / "resnet.pth", state, use_views)
    assert_identical(torch.load(path, weights_only=False), state)
    assert_identical(torch.load(convert(path, ".pt", trust_pickle=trust_pickle)[1]), state)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("trust_pickle", [False, True])
def test_a_plain_pickle_of_tensors(tmp_path, convert, protocol, trust_pickle):
    state = {**weights(), "half": tnn.Parameter(torch.randn(4, 4).half()[1:].T)}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(state, protocol))
    assert_identical(torch.load(convert(tmp_path / "a.pkl", ".pt", trust_pickle=trust_pickle)[1]), state)


@pytest.mark.parametrize("trust_pickle", [False, True])
def test_a_loss_layer_beside_the_weights(saved, convert, trust_pickle):
    path = saved({"model_state_dict": weights(), "loss": tnn.CrossEntropyLoss(torch.rand(3), label_smoothing=0.1)})
    result, target = convert(path, trust_pickle=trust_pickle)
    assert result.ok
    assert list(stock_load(target)) == ["fc.weight", "fc.bias"]
    assert load(target)["loss"].label_smoothing == 0.1
    original, back = (torch.load(file, weights_only=False)["loss"] for file in (path, convert(target, ".pt")[1]))
    scores, labels = torch.randn(4, 3), torch.tensor([0, 1, 2, 2])
    assert back(scores, labels) == original(scores, labels)


def test_a_whole_model_is_not_passed_over_for_a_dict_beside_it(saved, convert):
    path = saved({"net": tnn.Linear(2, 2), "stats": STATS, "ema": weights()})
    with pytest.raises(PorterError, match=r"(?s)whole pickled model.*--key"):
        convert(path)
    assert list(stock_load(convert(path, key="ema")[1])) == ["fc.weight", "fc.bias"]


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}])
@pytest.mark.parametrize("trust_pickle", [False, True])
def test_objects_beside_the_weights_keep_their_values_and_classes(saved, convert, options, trust_pickle):
    objects = settings_objects()
    path = saved({"model": weights(), "dtype": torch.bfloat16, **objects}, **options)
    result, target = convert(path, trust_pickle=trust_pickle)
    assert result.ok
    back = torch.load(convert(target, ".pt")[1], weights_only=False)
    for loaded, dtype in [(load(target), ms.bfloat16), (load(path), ms.bfloat16), (back, torch.bfloat16)]:
        assert loaded["dtype"] == dtype
        assert repr({key: loaded[key] for key in objects}) == repr(objects)


def test_objects_whose_classes_are_absent_keep_their_data(saved, convert, monkeypatch):
    _, target = convert(saved({"model": weights(), **settings_objects()}))
    monkeypatch.delitem(sys.modules, Point.__module__)
    with pytest.warns(UserWarning, match="without their classes.*Mode"):
        loaded = load(target)
    assert (loaded["settings"].rate, loaded["settings"].origin, loaded["mode"]) == (0.1, (1, 2.5), "fast")
    assert Point.__module__ not in sys.modules


@pytest.mark.parametrize("trust_pickle", [False, True])
def test_omegaconf_settings_keep_their_interpolations(saved, convert, trust_pickle):
    settings = {"width": 8, "head": {"width": "${width}", "at": "${now:%H}"}, "data": "???", "sizes": [1, "${width}"]}
    result, target = convert(
        saved({"state_dict": weights(), "cfg": omegaconf.OmegaConf.create(settings)}), trust_pickle=trust_pickle
    )
    assert result.ok
    back = convert(target, ".pt")[1]
    for loaded in (load(target), torch.load(back, weights_only=False), load(back)):
        assert omegaconf.OmegaConf.to_container(loaded["cfg"]) == settings
        assert loaded["cfg"].head.width == 8


def test_a_complex_tensor_as_the_first_version_spelled_it():
    buffer = io.BytesIO()
    save({"t": ms.Tensor(np.array([1j], "c8"))}, buffer)
    assert b"complex64" in buffer.getvalue()
    assert load(io.BytesIO(buffer.getvalue().replace(b"complex64", b"Complex64")))["t"].asnumpy() == 1j


def test_a_file_without_the_newer_kinds_says_version_1():
    for tree, version in [({"epoch": 1}, b"1"), ({"dtype": ms.float16}, b"2")]:
        buffer = io.BytesIO()
        save(tree, buffer)
        assert b'"schema_version":' + version in buffer.getvalue()
        assert load(io.BytesIO(buffer.getvalue())) == tree


@pytest.mark.parametrize("writer", ["porter", "port"])
def test_the_next_run_removes_what_a_killed_one_left(tmp_path, saved, convert, writer):
    beyond_any_pid = 2**22 + 1
    abandoned, in_use = (tmp_path / f".converted0.ckpt.{pid}.partial" for pid in (beyond_any_pid, 1))
    abandoned.touch()
    in_use.touch()
    if writer == "porter":
        convert(saved(weights()))
    else:
        save({}, tmp_path / "converted0.ckpt")
    assert (abandoned.exists(), in_use.exists()) == (False, True)


def test_a_pack_s_rows_rename_its_layer(saved, convert, monkeypatch):
    example = Path(__file__).parents[2] / "examples" / "pack"
    monkeypatch.syspath_prepend(example / "library")
    path = saved(
        {
            "dense.weight": torch.ones(4, 3),
            "dense.bias": torch.ones(4),
            "gate.weight": torch.rand(4),
            "gate.bias": torch.rand(4),
        }
    )
    model = f"{example / 'project' / 'model.py'}:Net()"
    assert "gate.weight" in stock_load(convert(path, model=model)[1])
    _, target = convert(path, model=model, mappings=[example / "gates_pack"])
    assert list(stock_load(target)) == ["dense.weight", "dense.bias", "gate.slope", "gate.shift"]
