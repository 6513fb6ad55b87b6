"""`ms_compat.jit`: what a graph would freeze or drop, and the calls that stay eager."""

import copy
import random
import warnings
from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from porter.compat import compiling, graphs
from porter.compat.autocasting import autocast
from porter.compat.compiling import EagerWarning, compile, jit
from porter.compat.optimizers import SGD

X = np.arange(6, dtype=np.float32).reshape(3, 2) / 4
SCALE = 2.0


@pytest.fixture(autouse=True)
def builds(monkeypatch):
    """The graphs that were built. An eager call that a test does not expect is an error."""
    built, executor = [], graphs.graph_executor
    monkeypatch.setattr(graphs, "graph_executor", lambda *args: built.append(1) or executor(*args))
    compiling._warn_once.cache_clear()
    with warnings.catch_warnings():
        warnings.simplefilter("error", EagerWarning)
        yield built


def x(rows=3):
    return ms.tensor(X[:rows])


def same(first, second):
    np.testing.assert_allclose(first.asnumpy(), second.asnumpy(), rtol=1e-5, atol=1e-6)


class Scaled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.factor = 3
        self.settings = SimpleNamespace(shift=1.0, unread=0)
        self.register_buffer("offset", ms.tensor([1.0, 2.0]))

    def construct(self, values):
        scaled = values * self.factor * SCALE + self.settings.shift + self.offset
        return scaled if self.training else -scaled


def test_a_graph_follows_modes_attributes_globals_buffers_and_sizes(builds, monkeypatch):
    model = Scaled().set_train()
    changes = [
        lambda: None,
        lambda: model.set_train(False),
        lambda: setattr(model, "factor", 5),
        lambda: setattr(model.settings, "shift", 7.0),
        lambda: monkeypatch.setitem(globals(), "SCALE", 0.5),
        lambda: model.offset.copy_(ms.tensor([4.0, 8.0])),
    ]
    for change in changes:
        change()
        same(jit(model)(x()), model(x()))
    same(jit(model)(x(2)), model(x(2)))
    model.settings.unread = 1
    same(jit(model)(x() * 2), model(x() * 2))
    assert len(builds) == len(changes) + 1


def test_statistics_move_once_and_new_weights_are_seen(builds):
    eager = nn.BatchNorm1d(2).set_train()
    model = compile(copy.deepcopy(eager))
    for factor in (1, 2, 3):
        same(model(x() * factor), eager(x() * factor))
        for layer in (model, eager):
            layer.gamma.copy_(layer.gamma * 2)
    same(model.moving_variance, eager.moving_variance)
    assert len(builds) == 1
    for layer in (model, eager):
        layer.gamma.set_data(layer.gamma * 2)
    same(model(x()), eager(x()))
    twin = copy.deepcopy(model)
    twin.beta.set_data(twin.beta + 1)
    same(twin(x()), model(x()) + 1)


class TwoHeads(nn.Cell):
    def __init__(self):
        super().__init__()
        self.used, self.spare = nn.Dense(2, 2), nn.Dense(2, 2)

    def construct(self, batch, *, scale):
        return {"used": self.used(batch["x"]) * scale, "rest": [self.spare(batch["x"]), None]}


def test_a_result_that_the_loss_leaves_out_moves_no_weight():
    model = TwoHeads()
    before = [weight.asnumpy().copy() for weight in model.trainable_params()]
    optimizer = SGD(model.trainable_params(), lr=0.1, weight_decay=0.5)
    step = ms.value_and_grad(
        lambda values: jit(model)({"x": values}, scale=2)["used"].sum(), None, optimizer.parameters
    )
    for _ in range(2):
        loss, grads = step(x())
        optimizer(grads, loss)
    np.testing.assert_allclose(grads[0].asnumpy(), [X.sum(0) * 2] * 2)
    moved = [not np.array_equal(old, new.asnumpy()) for old, new in zip(before, optimizer.parameters, strict=True)]
    assert moved == [True, True, False, False]


def test_a_function_defined_in_each_epoch_is_compiled_once_for_two_models(builds):
    first, second = nn.Dense(2, 2), nn.Dense(2, 2)
    for _ in range(3):

        @jit
        def forward_fn(values):
            return jit(second)(first(values))

        same(forward_fn(x()), second(first(x())))
    assert len(builds) == 1
    assert first.weight.name == second.weight.name


class Leaky(nn.LeakyReLU):
    pass


def test_a_stock_layer_is_compiled_again_only_for_a_setting(builds):
    model, rows = nn.SequentialCell(nn.Embedding(3, 2), Leaky(0.1)), ms.tensor([0, 1, 2])
    for slope in (0.1, 0.1, 0.5):
        model[1].alpha = slope
        model[0].embedding_table.copy_(-x() + model[0].embedding_table)
        same(jit(model)(rows), model(rows))
    assert len(builds) == 2


def test_a_graph_follows_autocast():
    def square(values):
        return values @ values.T

    with autocast("cpu", ms.float16):
        assert jit(square)(x()).dtype == ms.float16
    assert jit(square)(x()).dtype == ms.float32


def test_a_hook_on_a_weight_runs_once_in_each_step():
    layer, calls = nn.Dense(2, 1), []

    def doubled(gradient):
        calls.append(1)
        return gradient * 2

    layer.bias.register_hook(doubled)
    step = ms.grad(lambda values: jit(layer)(values).sum(), None, [layer.bias])
    assert [step(x())[0].item() for _ in range(2)] == [6, 6]
    assert len(calls) == 2


def test_a_hook_on_a_layer_in_a_container_is_not_skipped():
    def silenced(layer, inputs, output):
        return output * 0

    model = nn.SequentialCell(nn.Dropout(p=0.5)).set_train()
    model[0].register_forward_hook(silenced)
    with pytest.warns(EagerWarning, match="forward hook"):
        assert not jit(model)(ops.ones(64)).asnumpy().any()


def test_dropout_draws_anew():
    model = compile(nn.Dropout(p=0.5).set_train())
    assert len({model(ops.ones(64)).asnumpy().tobytes() for _ in range(3)}) == 3


class Effects(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layer = nn.Dense(2, 2)
        self.calls, self.history = 0, []
        self.register_buffer("total", ms.tensor(0.0))

    def counts(self, values):
        self.calls += 1
        return self.layer(values) * self.calls

    def appends(self, values):
        self.history.append(1)
        return self.layer(values) * len(self.history)

    def adds_up(self, values):
        self.total.copy_(self.total + 1)
        return self.layer(values) * self.total

    def draws(self, values):
        return self.layer(values) * random.random()

    def draws_with_numpy(self, values):
        return self.layer(values) * np.random.rand()

    def reads(self, values):
        return self.layer(values) * values.sum().item()

    def branches(self, values):
        return self.layer(values) if values.sum() > 5 else self.layer(-values)

    def has_no_graph(self, values):
        return self.layer(values.expand(2, -1, -1))

    def differs_in_a_graph(self, values):
        return self.layer(values[:2].transpose(0, 1))


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("counts", r"line \d+ of test_compiling.py assigns `calls`"),
        ("appends", r"line \d+ of test_compiling.py changes `history`"),
        ("adds_up", r"line \d+ of test_compiling.py changes `total`"),
        ("draws", r"line \d+ of test_compiling.py uses `random`"),
        ("draws_with_numpy", r"line \d+ of test_compiling.py uses `random`"),
        ("reads", r"line \d+ of test_compiling.py needs a tensor's value"),
        ("branches", r"line \d+ of test_compiling.py needs a tensor's value"),
        ("has_no_graph", r"MindSpore cannot compile line \d+ of test_compiling.py"),
        ("differs_in_a_graph", "its graph gives other results"),
    ],
)
def test_a_call_that_no_graph_can_stand_for_stays_eager(method, reason, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the compiler's record of its failure
    layer = nn.Dense(2, 2)

    def train(wrap):
        model = Effects()
        model.layer = layer
        random.seed(0)
        np.random.seed(0)
        function = wrap(getattr(model, method))
        step = ms.value_and_grad(lambda values: function(values).sum(), None, [layer.weight])
        return ops.stack([step(x() * factor)[1][0] for factor in (1, 2, 3)])

    with pytest.warns(EagerWarning, match=reason):
        found = train(jit)
    same(found, train(lambda function: function))


def test_a_tensor_from_outside_keeps_its_gradient():
    layer = nn.Dense(2, 2)

    def loss(values):
        hidden = layer(values)

        def rest(values):
            return (values * hidden).sum()

        return jit(rest)(values)

    with pytest.warns(EagerWarning, match="would lose the gradient of `hidden`"):
        (gradient,) = ms.grad(loss, None, [layer.bias])(x())
    same(gradient, x().sum(0))


def test_a_value_that_changes_in_each_step_ends_the_compiling(builds, monkeypatch):
    monkeypatch.setattr(compiling, "_FREE_TRIALS", 2)

    def scaled(values):
        return values * step

    with pytest.warns(EagerWarning, match="`step` changes too often"):
        for step in range(4):
            same(jit(scaled)(x()), x() * step)
    assert len(builds) == 2
