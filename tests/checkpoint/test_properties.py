"""Seeded properties of the parsers and writers, with PyTorch and MindSpore as the oracles."""

import io
import math
import tempfile
from argparse import Namespace
from pathlib import Path

import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.checkpoint_fuzz import fuzz
from porter.checkpoint import convert_checkpoint
from porter.compat.serialization import load, save
from tests.checkpoint.common import assert_identical, raw, stock_load

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)


@st.composite
def views(draw):
    dtype = draw(st.sampled_from([torch.float32, torch.bfloat16, torch.float64, torch.uint8, torch.int16]))
    shape = draw(st.lists(st.integers(1, 4), max_size=4))
    strides = [draw(st.integers(0, 9)) for _ in shape]
    return torch.arange(130).to(dtype).as_strided(shape, strides, draw(st.integers(0, 20)))


names = st.text("abé层_0", min_size=1, max_size=200)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
nestings = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.text() | st.tuples(st.integers()), inner, max_size=3)
        | st.dictionaries(names, inner, max_size=3).map(lambda items: Namespace(**items))
    ),
    max_leaves=8,
)


@seeded
@given(st.dictionaries(names, views(), min_size=1, max_size=4), st.booleans(), st.sampled_from([2, 4]))
def test_any_views_survive_every_format(state, zipped, protocol):
    with tempfile.TemporaryDirectory() as name:
        chain = [Path(name, file) for file in ("a.pt", "b.ckpt", "c.safetensors", "d.pt")]
        torch.save(state, chain[0], pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
        for step in range(3):
            convert_checkpoint(chain[step], chain[step + 1])
        loaded = stock_load(chain[1])
        assert {key: (t.shape, t.asnumpy().tobytes()) for key, t in loaded.items()} == {
            key: (tuple(t.shape), raw(t)) for key, t in state.items()
        }
        assert_identical(safetensors.torch.load_file(chain[2]), state)
        assert_identical(torch.load(chain[3]), state)


@seeded
@given(nestings, st.sampled_from([2, 3, 4, 5]))
def test_any_nesting_survives_porter_and_ms_compat(extra, protocol):
    with tempfile.TemporaryDirectory() as name:
        source, there, again, back = (Path(name, file) for file in ("a.pt", "b.ckpt", "c.pth", "d.pt"))
        torch.save({"model": {"t": torch.ones(2)}, "extra": extra, "nan": math.nan}, source, pickle_protocol=protocol)
        assert convert_checkpoint(source, there).ok
        loaded = load(io.BytesIO(there.read_bytes()))
        assert loaded["extra"] == extra
        save(loaded, again)
        convert_checkpoint(again, back)
        returned = torch.load(back, weights_only=False)
        assert returned["extra"] == extra
        assert math.isnan(returned["nan"])


def test_damaged_files_convert_or_are_refused(tmp_path):
    outcomes, crashes, _ = fuzz(tmp_path, cases=900, seed=0)
    assert crashes == []
    assert min(outcomes["converted"], outcomes["refused"]) > 50
