"""Damage small checkpoints of every format at random: each must convert or raise PorterError, and quickly.

`ms_compat.load` gets each file too, and must load it or raise ValueError.

python benchmarks/checkpoint_fuzz.py [--cases 100000] [--seed 0]
"""

import argparse
import contextlib
import io
import json
import pickle
import random
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from porter import PorterError, convert_checkpoint
from porter.compat.serialization import load
from porter.report.checkpoint import checkpoint_text

_EXTREMES = (b"\x00", b"\xff", b"\x7f", b"\x80", b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"9" * 12, b"-1")
_LARGEST_OUTPUT = 1 << 24  # a stride of 0 makes a valid tensor of any size


def seed_files(folder: Path) -> dict[str, bytes]:
    state = dict(torch.nn.Sequential(torch.nn.Conv1d(1, 2, 2), torch.nn.BatchNorm1d(2)).state_dict())
    state["view"] = torch.arange(6.0).reshape(2, 3).half().T
    tree = {"model": state, "args": argparse.Namespace(sizes=(1, {2})), "best": np.float32(1), "log": np.eye(2)}
    torch.save(tree, folder / "zip")
    torch.save(tree, folder / "protocol4", pickle_protocol=4)
    torch.save(tree, folder / "legacy", _use_new_zipfile_serialization=False)
    convert_checkpoint(folder / "zip", folder / "nested.ckpt")
    convert_checkpoint(folder / "zip", folder / "flat.ckpt", weights_only=True)
    convert_checkpoint(folder / "zip", folder / "a.safetensors", shard_size="1GB")
    files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    for save in (np.savez, np.savez_compressed):
        buffer = io.BytesIO()
        save(buffer, a=np.eye(2), b=np.asfortranarray(np.eye(2, 3, dtype=">i2")))
        files[save.__name__] = buffer.getvalue()
    return files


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


def fuzz(folder: Path, cases: int, seed: int) -> tuple[Counter, list[str], float]:
    """The outcomes, a traceback for each crash, and the slowest case's CPU seconds."""
    torch.manual_seed(seed)
    files, rng = list(seed_files(folder).items()), random.Random(seed)
    outcomes, crashes, slowest = Counter(), [], 0.0
    for case in range(cases):
        name, content = files[case % len(files)]
        source, target = folder / "case", folder / f"out{rng.choice(('.ckpt', '.safetensors', '.pt'))}"
        source.unlink(missing_ok=True)
        source.write_bytes(damaged(content, rng))
        start = time.process_time()
        try:
            with contextlib.suppress(ValueError, pickle.UnpicklingError):
                load(source)
            if convert_checkpoint(source, target, dry_run=True).tensor_bytes < _LARGEST_OUTPUT:
                result = convert_checkpoint(source, target)
                target.unlink()
                (json.dumps(result.to_json(), allow_nan=False) + checkpoint_text(result, every_tensor=True)).encode()
            outcomes["converted"] += 1
        except PorterError:
            outcomes["refused"] += 1
        except Exception:
            crashes.append(f"case {case} of seed {seed} ({name}):\n{traceback.format_exc(limit=-3)}")
        slowest = max(slowest, time.process_time() - start)
    return outcomes, crashes, slowest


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
