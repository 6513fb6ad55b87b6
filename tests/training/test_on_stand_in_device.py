"""The paths that helpers take on Ascend, against PyTorch. Each kernel that only Ascend has is a stand-in, which
checks the limits in MindSpore's documentation and computes the documented result on the CPU.
"""

import math
from collections import Counter

import mindspore as ms
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from mindspore import mint, ops

from porter.compat import attention, convolving, fused_attention, ordering, pooling, scattering
from tests.training.stand_in_device import as_if_on_ascend

RNG = np.random.default_rng(0)


def draw(*shape):
    return RNG.normal(size=shape).astype("float32")


def stand_in_flash_attention(query, key, value, head_num, *, attn_mask, scalar_value, input_layout, sparse_mode):
    assert query.dtype == key.dtype == value.dtype == ms.float16 and key.shape == value.shape
    assert input_layout == "BNSD" and head_num == query.shape[1] and query.shape[3] % 16 == 0
    assert isinstance(scalar_value, float)
    samples, heads, queries, keys = *query.shape[:3], key.shape[2]
    key, value = (tensor.float().repeat_interleave(heads // key.shape[1], 1) for tensor in (key, value))
    scores = query.float() @ key.swapaxes(2, 3) * scalar_value
    if sparse_mode == 2:
        assert np.array_equal(attn_mask.asnumpy(), np.triu(np.ones((2048, 2048), bool), 1))
        scores = scores.masked_fill(ms.tensor(np.triu(np.ones((queries, keys), bool), 1)), -math.inf)
    elif attn_mask is not None:
        assert attn_mask.shape in [(samples, heads, queries, keys), (samples, 1, queries, keys)]
        assert not attn_mask.all(-1).any()
        scores = scores.masked_fill(attn_mask, -math.inf)
    return (ops.softmax(scores, -1) @ value).half()


def stand_in_from(function):
    """mint documents PyTorch's meaning for these. Values only: the gradient would be the kernel's own."""

    def run(*arguments):
        given = [torch.from_numpy(one.asnumpy()) if isinstance(one, ms.Tensor) else one for one in arguments]
        return ms.tensor(function(*given).numpy())

    return run


@pytest.fixture
def kernels(monkeypatch):
    """How often each stand-in has run."""
    as_if_on_ascend(monkeypatch)
    monkeypatch.setattr(fused_attention, "ascend_chip", lambda: "ascend910b")
    calls = Counter()

    def install(namespace, name, stand_in):
        def counted(*args, **kwargs):
            calls[name] += 1
            return stand_in(*args, **kwargs)

        monkeypatch.setattr(namespace, name, counted)

    install(ops, "flash_attention_score", stand_in_flash_attention)
    install(mint, "scatter", stand_in_from(torch.scatter))
    install(mint, "scatter_add", stand_in_from(torch.scatter_add))
    install(mint.nn.functional, "conv3d", stand_in_from(F.conv3d))
    install(mint.nn.functional, "avg_pool2d", stand_in_from(F.avg_pool2d))
    return calls


def assert_same(helper, function, arguments, options, tolerance=1e-5):
    def call(run, tensor):
        return run(*(tensor(one) if isinstance(one, np.ndarray) else one for one in arguments), **options)

    got, want = call(helper, ms.tensor).asnumpy(), call(function, torch.tensor).numpy()
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(got, want, atol=tolerance)


def heads(count, length, width=16, dtype="float16"):
    return draw(2, count, length, width).astype(dtype)


SOME_BLIND = np.array([[True, False, True, True, False], [False] * 5, [True] * 5])


@pytest.mark.parametrize(
    ("arguments", "options", "is_fused"),
    [
        ([heads(2, 3), heads(2, 5), heads(2, 5)], {"scale": 1}, True),
        ([heads(4, 3), heads(2, 5), heads(2, 5)], {"is_causal": True, "enable_gqa": True}, True),
        ([heads(2, 3), heads(2, 5), heads(2, 5), SOME_BLIND], {}, True),
        ([heads(2, 3), heads(2, 5), heads(2, 5), draw(2, 1, 5) > -1], {}, True),
        ([heads(2, 3), heads(2, 5), heads(2, 5), draw(3, 5).astype("float16")], {}, False),
        ([heads(2, 3), heads(2, 5), heads(2, 5)], {"dropout_p": 1.0}, False),
        ([heads(2, 3), heads(2, 5), heads(2, 5, 32)], {}, False),
        ([heads(2, 3, 8)] * 3, {}, False),
        ([heads(2, 3, dtype="float32")] * 3, {}, False),
        ([heads(2, 3)[0]] * 3, {}, False),
    ],
)
def test_attention_is_fused_where_the_kernel_allows(kernels, arguments, options, is_fused):
    assert_same(attention.scaled_dot_product_attention, F.scaled_dot_product_attention, arguments, options, 4e-3)
    assert kernels["flash_attention_score"] == is_fused


def test_multihead_attention_is_fused_unless_its_weights_are_wanted(kernels):
    layer = attention.MultiheadAttention(32, 2, dtype=ms.float16)
    tokens, padding = ms.tensor(draw(3, 2, 32)).half(), ms.tensor([[False, False, True], [False] * 3])
    fused, plain = (layer(tokens, tokens, tokens, padding, need_weights=wanted)[0] for wanted in (False, True))
    assert kernels["flash_attention_score"] == 1
    np.testing.assert_allclose(fused.asnumpy(), plain.asnumpy(), atol=4e-3)


def test_a_chip_without_the_kernel_builds_the_scores(kernels, monkeypatch):
    monkeypatch.setattr(fused_attention, "ascend_chip", lambda: "ascend910")
    assert_same(attention.scaled_dot_product_attention, F.scaled_dot_product_attention, [heads(2, 3)] * 3, {}, 4e-3)
    assert not kernels


VOLUMES = draw(2, 4, 3, 4, 5)


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize(
    ("helper", "arguments", "kernel"),
    [
        (pooling.avg_pool2d, [draw(2, 3, 7, 8), 3, 2, 1, True, False], "avg_pool2d"),
        (pooling.avg_pool1d, [draw(3, 9), 3, None, 1], "avg_pool2d"),
        (convolving.conv3d, [VOLUMES, draw(6, 2, 3, 2, 2), draw(6), 2, (1, 1, 0), 1, 2], "conv3d"),
        (convolving.conv3d, [VOLUMES, draw(6, 4, 2, 2, 3), None, 1, "same"], "conv3d"),
        (convolving.conv_transpose3d, [VOLUMES, draw(4, 3, 3, 2, 2), draw(6), 2, (1, 1, 0), 1, 2, 2], "conv3d"),
        (convolving.conv_transpose3d, [VOLUMES, draw(4, 3, 1, 2, 3), None, (3, 1, 2), 1], "conv3d"),
        (scattering.scatter_add, [draw(2, 5), -1, np.array([[0, 0, 4], [1, 2, 1]]), draw(2, 4)], "scatter_add"),
        (scattering.scatter, [np.zeros((2, 3), "int64"), 1, np.array([[2], [0]]), 7], "scatter"),
    ],
)
def test_what_the_operators_of_ops_refuse_goes_to_mint(kernels, helper, arguments, kernel):
    function = getattr(F, helper.__name__, None) or getattr(torch, helper.__name__)
    assert_same(helper, function, arguments, {})
    assert kernels == {kernel: 1}


def test_only_the_last_axis_is_sorted(monkeypatch):
    argsort = ops.argsort

    def last_axis_only(input, axis=-1, descending=False):
        assert axis == -1
        return argsort(input, axis, descending)

    monkeypatch.setattr(ops, "argsort", last_axis_only)
    assert_same(ordering.argsort, torch.argsort, [draw(3, 4, 2), 0, True], {})
