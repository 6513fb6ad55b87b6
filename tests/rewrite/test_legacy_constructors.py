import pytest

from porter.compat.creation import LongTensor


@pytest.mark.parametrize(
    "code",
    [
        "names, counts = zip(*[('a', 3), ('b', 1), ('c', 2)])\nresult = torch.IntTensor(counts)",
        "result = [torch.Tensor(column) for column in zip([1, 2], [3, 4])]",
        "def pack(*ids):\n    return torch.LongTensor(ids[1:])\nresult = pack(1, 2, 3, 4)",
        "def pack(ids):\n    return torch.FloatTensor(ids)\nresult = pack(tuple(range(3)))",
        "a, b = 2, 3\nresult = torch.DoubleTensor((a, b, a))",
        "result = torch.LongTensor(tuple(f32(2, 3).shape))",
        "image = np.ones((4, 5, 3))\nresult = torch.Tensor(image.shape[:2])",
        "pair = (2, 3)\nresult = f32(1).new(pair)",
        "Tensor = torch.cuda.LongTensor if torch.cuda.is_available() else torch.LongTensor\nresult = Tensor((2, 3))",
    ],
)
def test_a_plain_tuple_is_data(behaves, code):
    assert "# porter" not in behaves(code, gradients=False)


@pytest.mark.parametrize(
    "code",
    [
        "made = torch.ByteTensor(f32(2, 3).size())",
        "x = f32(2, 3)\nmade = x.new(x.shape[:1] + (4,))",
        "def blank(size):\n    return torch.FloatTensor(size)\nmade = blank(f32(2, 3).shape)",
        "def blank(x, size):\n    return x.new(size)\nmade = blank(f32(1), torch.Size([2, 3]))",
        "Tensor = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor\nmade = Tensor(f32(2, 3).shape)",
    ],
)
def test_a_shape_is_a_size(behaves, code):
    assert "# porter" not in behaves(f"{code}\nresult = made.shape", gradients=False)


def test_a_tuple_that_could_be_either_is_marked_and_raises(ported):
    assert "check C001" in ported("def make(x, flag):\n    return torch.LongTensor(x.size() if flag else (1, 2))")
    with pytest.raises(TypeError, match="could be data or a shape"):
        LongTensor((1, 2))
