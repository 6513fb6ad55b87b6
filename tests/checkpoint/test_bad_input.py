import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn as tnn

from porter import PorterError
from porter.checkpoint import convert_checkpoint
from tests.checkpoint.common import stock_load

STATE = {"fc.weight": torch.ones(30, 40), "fc.bias": torch.ones(30)}


class TouchesWhenUnpickled:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_in_a_checkpoint_runs(tmp_path, saved, convert, zipped):
    marker, options = tmp_path / "ran", {"_use_new_zipfile_serialization": zipped}
    with pytest.raises(PorterError, match="--trust-pickle"):
        convert(saved(TouchesWhenUnpickled(marker), **options))
    path = saved({"model": STATE, "hook": TouchesWhenUnpickled(marker)}, **options)
    result, target = convert(path)
    assert not result.ok
    assert result.warnings[0].startswith("hook is")
    assert list(stock_load(target)) == list(STATE)
    assert convert(path, weights_only=True)[0].ok
    assert not marker.exists()
    convert(path, trust_pickle=True)
    assert marker.exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("nest", [lambda model: model, lambda model: {"model": model, "epoch": 1}])
def test_a_whole_model_needs_trust_and_then_tells_its_own_layers(saved, convert, nest, zipped):
    path = saved(nest(tnn.Sequential(tnn.Embedding(3, 2))), _use_new_zipfile_serialization=zipped)
    with pytest.raises(PorterError, match=r"(?s)whole pickled model.*Sequential.*state_dict\(\).*--trust-pickle"):
        convert(path)
    result, target = convert(path, trust_pickle=True)
    assert result.ok
    assert list(stock_load(target)) == ["0.embedding_table"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_needs_trust(tmp_path, convert):
    torch.jit.trace(tnn.Linear(2, 2), torch.ones(2)).save(tmp_path / "script.pt")
    with pytest.raises(PorterError, match="whole pickled model"):
        convert(tmp_path / "script.pt")
    assert list(stock_load(convert(tmp_path / "script.pt", trust_pickle=True)[1])) == ["weight", "bias"]


def test_a_tensor_that_cannot_be_read_is_in_the_account(saved, convert):
    result, _ = convert(saved({**STATE, "graph": torch.eye(3).to_sparse()}))
    assert [(entry.source, "sparse" in entry.note) for entry in result.problems] == [("graph", True)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html><title>403</title>", "HTML page"),
        (b'{"error": "Not found"}', "no shard index"),
        (b"\x1f\x8b\x08\x00", "compressed file"),
        (b"Entry not found", "no format that porter knows"),
        (struct.pack("<Q", 2**60) + b'{"a":{}}', "larger than the file"),
        (b"\n\xff\xff\xff\xff\x7f\n\x01a", "size field"),
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**40) + b"abc.", "truncated"),
        (b"\x80\x02Nr\xff\xff\xff\x7f.", "memo index"),
        (pickle.dumps([1, 2]), "no named tensors"),
    ],
)
def test_files_that_are_no_checkpoint(tmp_path, convert, content, cause):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(PorterError, match=cause):
        convert(tmp_path / "model.pt")


@pytest.mark.parametrize("share", [0.02, 0.5, 0.999])
def test_truncated_files(tmp_path, saved, convert, share):
    legacy = saved(STATE, _use_new_zipfile_serialization=False)
    for path in (saved(STATE), legacy, convert(legacy)[1], convert(legacy, ".safetensors")[1]):
        content = path.read_bytes()
        (tmp_path / "cut").write_bytes(content[: int(len(content) * share)])
        with pytest.raises(PorterError, match="truncated"):
            convert(tmp_path / "cut")


def test_a_zip_member_that_claims_more_than_the_file(saved, convert):
    path = saved(STATE)
    content = bytearray(path.read_bytes())
    entry = content.rindex(b"PK\x01\x02", 0, content.rindex(b"/data/0"))
    struct.pack_into("<I", content, entry + 24, 2**31)
    path.write_bytes(content)
    with pytest.raises(PorterError, match=r"size field .* larger than the file"):
        convert(path)


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        ("gone.safetensors", "shard gone.safetensors is missing"),
        ("../beside.safetensors", "outside its folder"),
        ("{beside}", "outside its folder"),
        ("inside.safetensors", "lacks 'other'"),
    ],
)
def test_bad_shard_indexes(tmp_path, convert, shard, cause):
    folder, beside = tmp_path / "model", tmp_path / "beside.safetensors"
    folder.mkdir()
    for path in (beside, folder / "inside.safetensors"):
        safetensors.torch.save_file(STATE, path)
    index = {"weight_map": {"other": shard.format(beside=beside)}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(PorterError, match=cause):
        convert(folder)


def test_paths(tmp_path, saved):
    source, target = saved(STATE), tmp_path / "mine.ckpt"
    target.write_text("mine")
    (tmp_path / "empty").mkdir()
    for arguments, options, cause in [
        ((tmp_path / "gone.pt", target), {}, "does not exist"),
        ((tmp_path / "empty", target), {}, "holds no checkpoint"),
        ((source, target), {}, "--force"),
        ((source, source), {"force": True}, "is the input"),
        ((source, tmp_path), {"force": True}, "is a folder"),
        ((source, target / "below.ckpt"), {}, "Cannot write"),
    ]:
        with pytest.raises(PorterError, match=cause):
            convert_checkpoint(*arguments, **options)
    assert target.read_text() == "mine"


@pytest.mark.parametrize(("name", "options"), [("a.ckpt", {}), ("a.pt", {}), ("a.safetensors", {"shard_size": 200})])
def test_an_interrupted_or_failed_write_keeps_the_earlier_output(tmp_path, saved, name, options):
    resource = pytest.importorskip("resource")
    target, source = tmp_path / "out" / name, saved({key: 2 * tensor for key, tensor in STATE.items()})
    convert_checkpoint(saved(STATE), target, **options)
    earlier = {path: path.read_bytes() for path in target.parent.iterdir()}

    def interrupt_at_the_end(stage, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert_checkpoint(source, target, force=True, progress=interrupt_at_the_end, **options)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(PorterError, match="Cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))  # the write fails as on a full disk
        try:
            convert_checkpoint(source, target, force=True, **options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in target.parent.iterdir()} == earlier


def test_an_output_larger_than_the_disk_is_refused_at_once(saved, convert):
    with pytest.raises(PorterError, match="disk space"):
        convert(saved({"t": torch.ones(1).expand(2**30, 2**28)}))


def test_a_flipped_bit_in_a_torch_file_is_reported(saved, convert):
    path = saved(STATE)
    content = bytearray(path.read_bytes())
    content[content.index(struct.pack("<100f", *[1] * 100))] ^= 1
    path.write_bytes(content)
    assert [warning.split()[0] for warning in convert(path)[0].warnings] == ["fc.weight"]


def test_a_torch_file_without_checksums_is_fine(saved, convert):
    torch.serialization.set_crc32_options(False)
    try:
        assert convert(saved(STATE))[0].ok
    finally:
        torch.serialization.set_crc32_options(True)


def test_a_killed_conversion_keeps_the_earlier_output(tmp_path, saved):
    target = tmp_path / "a.ckpt"
    target.write_text("earlier")
    code = (
        "import os, sys, porter; porter.convert_checkpoint(*sys.argv[1:], force=True, progress=lambda *_: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", code, saved(STATE), target], check=False).returncode == 9
    assert target.read_text() == "earlier"
