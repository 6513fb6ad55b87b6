"""Tensors from data of every kind, through the converter, so that a native form is tried wherever it is chosen."""

import pytest

from tests.training.loop_runner import converted

COLUMN = '''
import collections
import numpy as np

class Column:
    """Like a pandas Series: it has NumPy's dtype, but is no array."""
    def __init__(self, values):
        self.values, self.dtype = values, values.dtype
    def __len__(self):
        return len(self.values)
    def __getitem__(self, index):
        return self.values[index]
'''
DATA = [
    "Column(np.array([0.1, 0.2]))",
    "Column(np.array([1, 2], 'i4'))",
    "[Column(np.array([0.1, 0.2]))] * 2",
    "Column(np.array([0.1, 2], object))",
    "collections.deque([0.5, 1])",
    "[1.0, np.float64(0.1)]",
    "[np.float32(0.1), 1.0]",
    "[np.float16(1), 1]",
    "[np.ones(2), np.ones(2)]",
    "[torch.ones(1), torch.zeros(1)]",
    "[(torch.tensor(1), 2.5)]",
    "[row.sum(0, keepdim=True) for row in torch.ones(2, 3)]",
    "[]",
    "range(3)",
]


@pytest.mark.parametrize("call", ["torch.tensor({})", "torch.as_tensor({})", "torch.tensor({}, dtype=torch.float64)"])
def test_values_shapes_and_dtypes_equal_pytorchs(call, tmp_path):
    made = ", ".join(call.format(data) for data in DATA)
    port = converted(f"{COLUMN}\nresult = [{made}]\n")
    for data, got, want in zip(DATA, port.ported(tmp_path), port.original(tmp_path), strict=True):
        assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist()), data


def test_plain_numbers_need_no_helper():
    text = converted("sizes = [[n, 0.5] for n in range(3)]\nresult = torch.tensor(sizes), torch.Tensor(sizes)").text
    assert "ms_compat" not in text
