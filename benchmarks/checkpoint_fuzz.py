"""Damage small checkpoints of every format at random: each must convert or raise PorterError, and quickly.

`ms_compat.load` gets each file too, and must load it or raise ValueError.

python -m benchmarks.checkpoint_fuzz [--cases 100000] [--seed 0]
"""

import argparse
import contextlib
import itertools
import json
import pickle
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import omegaconf
import safetensors.torch
import torch

from porter import PorterError, convert_checkpoint
from porter.compat.serialization import load
from porter.report.checkpoint import checkpoint_text
from tests.checkpoint.files import settings_objects, write_distributed, write_tar

_EXTREMES = (b"\x00", b"\xff", b"\x7f", b"\x80", b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"9" * 12, b"-1")
_LARGEST_OUTPUT = 1 << 24  # a stride of 0 makes a valid tensor of any size


def seed_files(folder: Path) -> dict[Path, bytes]:
    """The content of each file to damage. A distributed checkpoint gives its metadata and its parts."""
    state = dict(torch.nn.Sequential(torch.nn.Conv1d(1, 2, 2), torch.nn.BatchNorm1d(2)).state_dict())
    write_tar(folder / "tar", state, use_views=True)
    state["view"] = torch.arange(6.0).reshape(2, 3).half().T
    tree = {"model": state, "args": argparse.Namespace(sizes=(1, {2})), "best": np.float32(1), "log": np.eye(2)}
    objects = {**settings_objects(), "dtype": torch.half, "cfg": omegaconf.OmegaConf.create({"a": ["${b}", "???"]})}
    scaled = {"fc.weight": torch.ones(4, 4).to(torch.float8_e4m3fn), "fc.weight_scale_inv": torch.ones(2, 2)}
    torch.save(tree, folder / "zip")
    torch.save(tree, folder / "protocol4", pickle_protocol=4)
    torch.save(tree, folder / "legacy", _use_new_zipfile_serialization=False)
    # In the legacy format no CRC stands between a damaged pickle and its decoder.
    with_objects = {"model": {"fc.weight": torch.ones(1)}, "loss": torch.nn.NLLLoss(torch.ones(2)), **objects}
    torch.save(with_objects, folder / "objects", _use_new_zipfile_serialization=False)
    (folder / "pickle").write_bytes(pickle.dumps(state))
    safetensors.torch.save_file(scaled, folder / "float8")
    convert_checkpoint(folder / "zip", folder / "nested.ckpt")
    convert_checkpoint(folder / "objects", folder / "objects.ckpt")
    convert_checkpoint(folder / "zip", folder / "flat.ckpt", weights_only=True)
    convert_checkpoint(folder / "zip", folder / "a.safetensors", shard_size="1GB")
    write_distributed(folder / "distributed", {"model": {"fc.weight": torch.ones(2, 3)}, "step": 1}, cut_axis=1)
    for save in (np.savez, np.savez_compressed):
        save(folder / save.__name__, a=np.eye(2), b=np.asfortranarray(np.eye(2, 3, dtype=">i2")))
    return {path: path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def damaged(content: bytes, rng: random.Random) -> bytes:
    changed = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        at, origin = rng.randrange(len(changed) + 1), rng.randrange(len(content))
        piece = rng.choice((rng.randbytes(1), rng.randbytes(1), rng.choice(_EXTREMES), content[origin : origin + 6]))
        kind = rng.random()
        if kind < 0.8:
            changed[at : at + len(piece)] = piece
        elif kind < 0.95:
            changed[at : at + rng.randrange(8)] = piece
        else:
            del changed[at:]
    return bytes(changed)


def try_file(source: Path, target: Path) -> None:
    with contextlib.suppress(ValueError, pickle.UnpicklingError, FileNotFoundError):  # an index may name another shard
        load(source)
    dtype = "bfloat16" if source.name == "float8" else None
    if convert_checkpoint(source, target, dtype=dtype, dry_run=True).tensor_bytes < _LARGEST_OUTPUT:
        result = convert_checkpoint(source, target, dtype=dtype)
        target.unlink()
        (json.dumps(result.to_json(), allow_nan=False) + checkpoint_text(result, every_tensor=True)).encode()


def fuzz(folder: Path, cases: int, seed: int) -> tuple[Counter, list[str], float]:
    """The outcomes, a traceback for each crash, and the slowest case's CPU seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of failed CRCs and unknown classes, by the thousand
        torch.manual_seed(seed)
        return _fuzz_files(seed_files(folder), folder, cases, seed)


def _fuzz_files(files: dict[Path, bytes], folder: Path, cases: int, seed: int) -> tuple[Counter, list[str], float]:
    rng = random.Random(seed)
    outcomes, crashes, slowest = Counter(), [], 0.0
    for case, (source, content) in zip(range(cases), itertools.cycle(files.items())):
        replace_content(source, damaged(content, rng))
        start = time.process_time()
        try:
            try_file(source, folder / f"out{rng.choice(('.ckpt', '.safetensors', '.pt'))}")
            outcomes["converted"] += 1
        except PorterError:
            outcomes["refused"] += 1
        except Exception:
            crashes.append(f"case {case} of seed {seed} ({source.name}):\n{traceback.format_exc(limit=-3)}")
        slowest = max(slowest, time.process_time() - start)
        replace_content(source, content)
    return outcomes, crashes, slowest


def replace_content(path: Path, content: bytes) -> None:
    path.unlink()  # overwriting in place makes some file systems flush to disk
    path.write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcomes, crashes, slowest = fuzz(Path(folder), options.cases, options.seed)
    print(*{crash.splitlines()[-1][:60]: crash for crash in crashes}.values(), sep="\n")
    print(f"{dict(outcomes)}, {len(crashes)} crashes, slowest case {slowest:.2f} s")
    sys.exit(bool(crashes))


if __name__ == "__main__":
    main()
