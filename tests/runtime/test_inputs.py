import numpy as np
import pytest
import torch

from porter import PorterError
from porter.runtime import make_inputs, to_numpy


def test_strings_give_seeded_arrays():
    texts = ["2x3", "500:int64:3..5", "mask=2x2:bool", "gain=4:0.5..0.75", "steps=value:3", "cache=None"]
    inputs = make_inputs(texts)
    assert (inputs.args[0].shape, inputs.args[0].dtype) == ((2, 3), "float32")
    assert set(inputs.args[1]) == {3, 4, 5}
    assert inputs.kwargs["mask"].dtype == bool
    assert ((inputs.kwargs["gain"] >= 0.5) & (inputs.kwargs["gain"] <= 0.75)).all()
    assert (inputs.kwargs["steps"], inputs.kwargs["cache"]) == (3, None)
    assert (make_inputs(texts).args[0] == inputs.args[0]).all()
    assert (make_inputs(texts, seed=1).args[0] != inputs.args[0]).all()


def test_files(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3))
    np.savez(tmp_path / "batch.npz", np.zeros(1), np.zeros(2), mask=np.ones(4))
    inputs = make_inputs([str(tmp_path / "batch.npz"), f"ids={tmp_path / 'x.npy'}"])
    assert [array.size for array in inputs.args] == [1, 2]
    assert {name: array.size for name, array in inputs.kwargs.items()} == {"mask": 4, "ids": 3}


@pytest.mark.parametrize("framework", ["torch", "mindspore"])
def test_tensors_keep_dtype_and_own_their_memory(framework):
    array = np.ones(2, "int32")
    (first, [second]), _ = make_inputs([array, [torch.ones(2).bfloat16()]]).tensors(framework)
    array[0] = 7
    assert to_numpy(first).tolist() == to_numpy(second).tolist() == [1, 1]
    assert str(first.dtype).lower().endswith("int32") and str(second.dtype).lower().endswith("bfloat16")


@pytest.mark.parametrize("text", ["2,3", "2x", "2:flaot", "2:int64:5..1", "2:uint8:0..999", "2:1..0", "no.npy", ""])
def test_bad_input_is_named(text):
    with pytest.raises(PorterError, match=text or "is not an INPUT"):
        make_inputs([text])
