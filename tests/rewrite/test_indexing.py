import pytest


@pytest.mark.parametrize("index", [":, ::2", "..., ::2, 1::2", "::2, None, 1:, ::3", "0, 1::2, :", "::2"])
def test_steps_on_inner_axes_have_gradients(behaves, index):
    behaves(f"result = f32(3, 4, 5, 6)[{index}]")


def test_a_step_on_the_last_axis_stays_plain(ported):
    assert "x[..., ::2]" in ported("def f(x: torch.Tensor):\n    return x[..., ::2]")


def test_negative_values_in_an_index_tensor_get_gradient(behaves):
    behaves("result = f32(4, 3)[torch.tensor([-1, 0, -3])]")


@pytest.mark.parametrize(("bound", "is_plain"), [("0", True), ("-2", False)])
def test_an_index_that_is_clamped_at_zero_stays_plain(behaves, bound, is_plain):
    text = behaves(f"result = f32(4, 3)[torch.tensor([-1, 2, -3]).clamp(min={bound})]")
    assert ("indexable" not in text) is is_plain


def test_an_empty_selection_sums_to_zero(behaves):
    behaves("x = f32(5)\nnone = x[x > 99]\nresult = [none.sum(), torch.mean(x[x > 99] * 2), x[x > 0].sum()]")


def test_a_numpy_index(behaves):
    behaves(
        "x = f32(4, 3)\nresult = [x[:, np.array([2, 0])], x[range(2), [0, 1]], x.shape.numel(), x[np.argmax([1, 5])]]"
    )


def test_writes_with_steps_on_inner_axes_have_gradients(behaves):
    behaves(
        "x = f32(2, 4, 4)\nout = torch.zeros(2, 4, 4)\nout[:, ::2, ::2] = x[:, :2, :2]\nout[:, 1::2] += x[:, 2:]\nresult = out"
    )


def test_an_empty_selection_is_followed_through_a_tuple(behaves):
    code = "x = f32(4)\nlarge = x.masked_select(x > 99)\nvalues, _ = large.sort()\n"
    text = behaves(code + "result = [(1 - large.sort()[0]).sum(), values.sum()]", gradients=False)
    assert text.count("ms_compat.sum_of(") == 2


def test_view_takes_its_size_by_keyword(behaves):
    assert "view((3, -1))" in behaves("result = f32(2, 3).view(size=(3, -1))")
