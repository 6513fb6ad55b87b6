import json
import pickle
import zipfile
from argparse import Namespace

import mindspore as ms
import numpy as np
import pytest
import safetensors.torch
import torch

from porter import PorterError
from porter.checkpoint import tensors
from porter.compat import ckpt_files
from tests.checkpoint.common import assert_identical, raw, statuses, stock_load

MINDSPORE_TYPES = ["float64", "float32", "float16", "bfloat16", "bool"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def random_bits(name, shape):
    """Every bit pattern, so NaN payloads, infinities and subnormals too."""
    dtype = getattr(torch, name)
    content = torch.randint(2 if name == "bool" else 256, (int(np.prod(shape)) * dtype.itemsize,), dtype=torch.uint8)
    return content.view(dtype).reshape(shape)


def weights():
    return {"fc.weight": torch.randn(3, 4), "fc.bias": torch.randn(3)}


@pytest.mark.parametrize("suffix", [".ckpt", ".safetensors"])
def test_every_type_loads_in_mindspore_and_comes_back_bit_exact(saved, convert, suffix):
    torch.manual_seed(0)
    state = {f"{name}_{len(shape)}": random_bits(name, shape) for name in MINDSPORE_TYPES for shape in [(), (7, 33)]}
    result, there = convert(saved(state), suffix)
    assert result.ok
    loaded = stock_load(there, format=suffix[1:])
    for key, tensor in state.items():
        got = loaded[key]
        assert (str(got.dtype).lower(), got.shape) == (key.rpartition("_")[0], tuple(tensor.shape))
        assert got.asnumpy().tobytes() == raw(tensor), key
    _, back = convert(there, ".pt")
    assert_identical(torch.load(back, weights_only=True), state)
    assert_identical(torch.load(back, weights_only=True, mmap=True), state)


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "complex64"])
def test_types_that_a_ckpt_lacks_are_refused_but_fit_safetensors(saved, convert, name):
    state = {"t": random_bits(name, (4, 5))}
    with pytest.raises(PorterError, match=f"t is {name}"):
        convert(saved(state))
    _, there = convert(saved(state), ".safetensors")
    assert_identical(safetensors.torch.load_file(there), state)
    assert_identical(torch.load(convert(there, ".pt")[1]), state)


@pytest.mark.parametrize(
    "options", [{}, {"_use_new_zipfile_serialization": False}, {"pickle_protocol": 4}, {"pickle_protocol": 5}]
)
def test_views_and_shared_storage(saved, convert, options, monkeypatch):
    monkeypatch.setattr(tensors, "_BLOCK", 64)
    base = torch.randn(6, 8, 10)
    state = {
        "whole": torch.nn.Parameter(base),
        "permuted": base.permute(2, 0, 1),
        "stepped": base[1::2, ::3, 2:],
        "column": base[:, :, 3],
        "expanded": base[0, 0].expand(5, 10),
        "scalar": base[2, 3, 4],
        "windows": base.reshape(-1).unfold(0, 7, 3),
        "channels_last": torch.randn(2, 3, 4, 5).half().to(memory_format=torch.channels_last),
        "empty": base[:0],
    }
    _, there = convert(saved(state, **options))
    assert_identical({key: torch.from_numpy(value.asnumpy()) for key, value in stock_load(there).items()}, state)


def test_tensors_saved_on_cuda(saved, convert, monkeypatch):
    state = weights()
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
    path = saved(state)
    assert b"cuda:3" in path.read_bytes()
    assert_identical(torch.load(convert(path, ".pt")[1]), state)


def test_content_decides_and_not_the_suffix(tmp_path, saved, convert):
    state = weights()
    safetensors.torch.save_file(state, tmp_path / "a.pt")
    lightning = saved({"state_dict": state, "epoch": 1}).rename(tmp_path / "b.ckpt")
    mindspore = convert(lightning, weights_only=True)[1].rename(tmp_path / "c.safetensors")
    for path, kind in [(tmp_path / "a.pt", "safetensors"), (lightning, "torch"), (mindspore, "ckpt")]:
        result, target = convert(path, ".pt", weights_only=True)
        assert result.source_format == kind
        assert_identical(torch.load(target), state)


def test_a_recompressed_torch_archive(tmp_path, saved, convert):
    state = {**weights(), "view": torch.randn(9, 9)[3:].T}
    with zipfile.ZipFile(saved(state)) as old, zipfile.ZipFile(tmp_path / "z.pt", "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert_identical(torch.load(convert(tmp_path / "z.pt", ".pt")[1]), state)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, "pickle"])
def test_numpy_files(tmp_path, convert, save):
    plain = np.arange(24, dtype="f4").reshape(2, 3, 4)
    arrays = {"c": plain, "fortran": np.asfortranarray(plain), "big": plain.astype(">f4"), "one": np.array(3)}
    path = tmp_path / "a.npz"
    path.write_bytes(pickle.dumps(arrays)) if save == "pickle" else save(path, **arrays)
    loaded = stock_load(convert(path)[1])
    back = torch.load(convert(path, ".pt")[1], weights_only=True)
    for key, array in arrays.items():
        np.testing.assert_array_equal(loaded[key].asnumpy(), array)
        np.testing.assert_array_equal(back[key].numpy(), array)


def test_mindspore_s_own_slices_crc_and_extras(tmp_path, convert, monkeypatch):
    monkeypatch.setattr(ms.train.serialization, "SLICE_SIZE", 1)  # KiB
    values, path = np.random.default_rng(0).random((50, 31), "f4"), tmp_path / "a.ckpt"
    extras = {"epoch": 3, "name": "小网"}
    ms.save_checkpoint([{"name": "t", "data": ms.Tensor(values)}], str(path), append_dict=extras, crc_check=True)
    assert path.read_bytes().count(b"Float32") > 1
    back = torch.load(convert(path, ".pt")[1])
    np.testing.assert_array_equal(back["t"].numpy(), values)
    assert (back["epoch"].item(), back["name"]) == (3, "小网")
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    (tmp_path / "b.ckpt").write_bytes(content)
    with pytest.raises(PorterError, match="CRC"):
        convert(tmp_path / "b.ckpt", ".pt")


def test_our_slices_load_in_mindspore_and_cast(saved, convert, monkeypatch):
    monkeypatch.setattr(ckpt_files, "_SLICE_BYTES", 102)  # ends inside an element
    state = {"t": torch.randn(20, 11)}
    _, there = convert(saved(state))
    assert there.read_bytes().count(b"Float32") == 9
    np.testing.assert_array_equal(stock_load(there)["t"].asnumpy(), state["t"].numpy())
    assert_identical(torch.load(convert(there, ".pt", dtype="fp16")[1]), {"t": state["t"].half()})


def test_shards_both_ways(tmp_path, saved, convert):
    state = {f"t{number}": torch.randn(100) for number in range(5)}
    result, folder = convert(saved(state), "", shard_size="1KB")
    assert len(result.written) == 4
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == 2000
    for key, shard in index["weight_map"].items():
        np.testing.assert_array_equal(stock_load(folder / shard, format="safetensors")[key].asnumpy(), state[key])
    for source in (folder, folder / "model.safetensors.index.json"):
        assert_identical(torch.load(convert(source, ".pt")[1]), state)


def test_torch_shards_behind_links(tmp_path, saved, convert):
    state, folder = weights(), tmp_path / "snapshot"
    folder.mkdir()
    for number, key in enumerate(state):
        (folder / f"{number}.bin").symlink_to(saved({key: state[key]}))
    shard_of = {key: f"{number}.bin" for number, key in enumerate(state)}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shard_of}))
    assert_identical(torch.load(convert(folder, ".pt")[1]), state)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_cast_counts_overflow_and_leaves_integers(saved, convert, dry_run):
    state = {"big": torch.tensor([1e5, -1e6, float("inf"), 1.0]), "fine": torch.randn(5), "steps": torch.arange(3)}
    result, target = convert(saved(state), ".pt", dtype="float16", dry_run=dry_run)
    assert statuses(result) == {"big": "overflowed", "fine": "cast", "steps": "kept"}
    assert result.problems[0].note.startswith("2 of 4")
    assert not result.ok
    assert target.exists() != dry_run
    if not dry_run:
        assert_identical(torch.load(target), {**state, "big": state["big"].half(), "fine": state["fine"].half()})


@pytest.mark.parametrize("key", ["state_dict", "model", "net", "anything"])
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod."])
def test_nesting_and_wrappers(saved, convert, key, prefix):
    state = {prefix + name: tensor for name, tensor in weights().items()}
    extras = {"args": Namespace(lr=0.1), "best": np.float64(0.5), "scores": {"loss": torch.tensor(1.0)}}
    result, target = convert(saved({**extras, key: state, "rng": {"cpu": torch.get_rng_state()}}))
    assert (result.ok, result.key) == (True, key)
    assert list(stock_load(target)) == ["fc.weight", "fc.bias"]


def test_several_state_dicts_need_a_key(saved, convert):
    average = weights()
    path = saved({"model": weights(), "extra": {"ema": average}})
    with pytest.raises(PorterError, match=r"model, extra\.ema"):
        convert(path)
    with pytest.raises(PorterError, match=r"Choices: model, extra\.ema"):
        convert(path, key="ema")
    np.testing.assert_array_equal(
        stock_load(convert(path, key="extra.ema")[1])["fc.bias"].asnumpy(), average["fc.bias"]
    )
