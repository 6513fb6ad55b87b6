"""A helper in a graph gives the eager values and gradients, or raises. It never gives another number."""

import inspect

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from porter.compat import adjustable, attention, casting, class_losses, custom_gradients, in_place
from porter.compat.compiled_layers import is_compiling, shares_memory
from porter.compat.empty_tensors import sum_of
from porter.compat.grad_mode import no_grad
from porter.compat.tensor_reads import indexable

DENSE = nn.Dense(3, 3)
WRITING_BACK = in_place.in_place_layer(nn.ReLU())
ROWS = ms.tensor([0, -1])
LABELS = ms.tensor([2, -100])


class Doubling(custom_gradients.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 5


class Teacher(nn.Cell):
    @no_grad()
    def construct(self, x, scale=2):
        return x * scale


TEACHER = Teacher()


def guards(x):
    return sum_of(indexable(adjustable.taking_empty(DENSE)(x))[ROWS], 0)


def losses(x):
    attended = attention.scaled_dot_product_attention(x, x, x, is_causal=True)
    return class_losses.cross_entropy(attended, LABELS)


def updating(x):
    y = DENSE(x)
    alias = y
    in_place.update(y, "*=", x)
    return alias


def writing_back(x):
    y = DENSE(x)
    return WRITING_BACK(y) + y


def decorated(x):
    return TEACHER(x) * x


def casts(x):
    return casting.to(casting.cast_or_name(x, "torch.DoubleTensor"), "cpu", x)


def assigning_items(x):
    y = x * 2
    in_place.writable(y)[0] = 1
    return y


def updating_a_constant(x):
    total = ops.zeros((2, 3))
    in_place.update(total, "+=", x)
    return total


def updating_a_view(x):
    y = x * 2
    in_place.update(shares_memory(y[0]), "+=", 1)
    return y


def in_a_block(x):
    with no_grad():
        y = x * 2
    return y * x


def own_backward(x):
    return Doubling.apply(x)


def sample():
    return ms.tensor(np.random.default_rng(0).normal(size=(2, 3)), ms.float32)


def with_gradient(function):
    def loss(x):
        return function(x).square().sum()

    def run(x):
        return ms.value_and_grad(loss)(x)

    return run


@pytest.mark.parametrize("function", [guards, losses, updating, writing_back, decorated, casts])
def test_values_and_gradients_are_the_eager_ones(function):
    run = with_gradient(function)
    for found, wanted in zip(ms.jit(run, fullgraph=True)(sample()), run(sample()), strict=True):
        np.testing.assert_allclose(found.asnumpy(), wanted.asnumpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("function", [assigning_items, updating_a_constant, updating_a_view, in_a_block, own_backward])
def test_what_would_be_another_number_raises(function):
    with pytest.raises(RuntimeError, match="A compiled graph cannot"):
        ms.jit(with_gradient(function))(sample())


@pytest.mark.parametrize("function", [in_a_block, own_backward])
def test_inference_needs_no_backward_pass(function):
    with no_grad():
        found = ms.jit(function, fullgraph=True)(sample())
    np.testing.assert_allclose(found.asnumpy(), function(sample()).asnumpy())


def test_a_graph_made_without_gradients_is_not_differentiated_later():
    @ms.jit
    def compiled(x):
        return in_a_block(x)

    with no_grad():
        compiled(sample())
    with pytest.raises(RuntimeError, match="A compiled graph cannot"):
        ms.grad(compiled)(sample())


@pytest.mark.parametrize("label", [3, -1])
def test_a_bad_label_raises_in_both_modes(label):
    def loss(x):
        return class_losses.cross_entropy(x, ms.tensor([label, 0]))

    for function in (loss, ms.jit(loss)):
        with pytest.raises(RuntimeError, match=r"must be in|should be in"):
            function(sample()).asnumpy()


def test_eager_code_sees_no_compiler():
    assert not is_compiling()
    assert list(inspect.signature(TEACHER.construct).parameters) == ["x", "scale"]
