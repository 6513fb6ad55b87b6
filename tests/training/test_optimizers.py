"""Each optimizer beside PyTorch's, step for step, and across a saved state."""

import mindspore as ms
import numpy as np
import pytest
import torch

from porter.compat import adam, lbfgs, optimizers
from porter.compat.optimizer import Optimizer
from porter.compat.serialization import load, save
from porter.doctor.sides import plain
from tests.training.loop_runner import assert_close, converted

OURS = vars(adam) | vars(optimizers) | vars(lbfgs)
CASES = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.0, 0.9), "weight_decay": 0.1, "maximize": True}),
    ("Adam", {"amsgrad": True, "betas": (0.9, 0.5)}),
    ("AdamW", {"weight_decay": 0.3}),
    ("AdamW", {"amsgrad": True, "eps": 1e-3}),
    ("RMSprop", {"weight_decay": 0.1}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    ("Adadelta", {"weight_decay": 0.1}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("Adamax", {"weight_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"weight_decay": 0.1, "betas": (0.9, 0.99)}),
    ("ASGD", {"t0": 3, "lambd": 0.1}),
    ("Rprop", {}),
]
# The gradients of the second are small enough for eps to matter; the third has no axes.
SHAPES, SIZES = [(3, 70), (5,), (), (2,)], [1.0, 1e-7, 1.0, 1.0]


def as_mindspore(value):
    if isinstance(value, dict):
        return {key: as_mindspore(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_mindspore(item) for item in value]
    return ms.Tensor(value.numpy().copy()) if isinstance(value, torch.Tensor) else value


def build(kind, parameter, arrays, options):
    params = [parameter(array.copy()) for array in arrays]
    return params, kind([{"params": params[:2]}, {"params": params[2:], "lr": 0.02}], lr=0.05, **options)


def torch_parameter(array):
    return torch.nn.Parameter(torch.from_numpy(array))


def mindspore_parameter(array):
    return ms.Parameter(ms.Tensor(array))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("name", "options"), CASES, ids=lambda value: value if isinstance(value, str) else "")
def test_steps_and_state_equal_pytorchs(name, options, dtype, tmp_path):
    rng = np.random.default_rng(0)
    arrays = [np.asarray(rng.normal(size=shape), dtype) for shape in SHAPES]
    theirs, reference = build(getattr(torch.optim, name), torch_parameter, arrays, options)
    ours, optimizer = build(OURS[name], mindspore_parameter, arrays, options)
    for step in range(12):
        grads = [np.asarray(rng.normal(size=shape) * size, dtype) for shape, size in zip(SHAPES, SIZES, strict=True)]
        grads[3] = grads[3] if step % 3 == 1 else None
        for param, grad in zip(theirs, grads, strict=True):
            param.grad = None if grad is None else torch.from_numpy(grad.copy())
        reference.step()
        optimizer([None if grad is None else ms.Tensor(grad) for grad in grads])
        assert_close(plain(ours), plain(theirs), 3e-6)
        if step == 3:
            reference.param_groups[0]["lr"] = optimizer.param_groups[0]["lr"] = 0.01
        if step in (5, 8):  # resume from the port's own file, and then from PyTorch's state
            save(optimizer.state_dict(), tmp_path / "state.ckpt")
            state = load(tmp_path / "state.ckpt") if step == 5 else as_mindspore(reference.state_dict())
            ours, optimizer = build(OURS[name], mindspore_parameter, plain(ours), options)
            optimizer.load_state_dict(state)
    got, want = optimizer.state_dict(), reference.state_dict()
    assert got["param_groups"] == want["param_groups"] and got["state"].keys() == want["state"].keys()
    for index, state in want["state"].items():
        assert got["state"][index].keys() == state.keys()
        assert_close(plain([got["state"][index][key] for key in state]), plain(list(state.values())))


def test_a_resumed_run_equals_an_unbroken_one_exactly():
    arrays = [np.ones(shape, "f4") for shape in SHAPES]
    grads = [ms.Tensor(array * 0.3) for array in arrays]
    params, optimizer = build(adam.AdamW, mindspore_parameter, arrays, {})
    optimizer(grads)
    state, weights = optimizer.state_dict(), plain(params)
    optimizer(grads)
    resumed, second = build(adam.AdamW, mindspore_parameter, weights, {})
    second.load_state_dict(state)
    second(grads)
    assert_close(plain(resumed), plain(params), 0)


def test_the_moments_of_a_conv1d_take_its_layout():
    theirs = torch.nn.Parameter(torch.ones(2, 3, 4))
    theirs.grad, reference = torch.arange(24.0).view(2, 3, 4), torch.optim.Adam([theirs], 0.1)
    reference.step()
    ours = mindspore_parameter(plain(theirs)[:, :, None])
    optimizer = adam.Adam([ours])
    optimizer.load_state_dict(as_mindspore(reference.state_dict()))
    reference.step()
    optimizer([ms.Tensor(plain(theirs.grad)[:, :, None])])
    assert_close(plain(ours)[:, :, 0], plain(theirs))


@pytest.mark.parametrize("kind", [adam.Adam, optimizers.SGD])
def test_a_parameter_built_from_a_view_moves(kind):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    params = [ms.Parameter(ms.Tensor(values).t()), ms.Parameter(ms.Tensor(values)[1])]
    kind(params, lr=1.0)([ms.ops.ones((2, 3)).t(), ms.ops.ones(3)])
    assert_close(plain(params), [values.T - 1, values[1] - 1])


def test_wrong_arguments_raise():
    param = mindspore_parameter(np.ones(2, "f4"))
    for arguments, error in [
        (([],), "empty"),
        (([param], -1), "Invalid lr"),
        (([param], 1, (0.9, 1.0)), "decay rate"),
        (([{"params": [param]}, {"params": [param]}],), "more than one"),
    ]:
        with pytest.raises(ValueError, match=error):
            adam.Adam(*arguments)
    with pytest.raises(ValueError, match="2 gradients for 1"):
        adam.Adam([param])([param, param])
    with pytest.raises(ValueError, match="do not match"):
        adam.Adam([param]).load_state_dict({"state": {}, "param_groups": [{"params": [0, 1]}]})
    with pytest.raises(TypeError, match="no Parameter"):
        adam.Adam([ms.ops.ones(2), param])([param, param])


def test_every_stock_optimizer_steps_in_one_place():
    kinds = [kind for kind in OURS.values() if isinstance(kind, type) and issubclass(kind, Optimizer)]
    assert len(kinds) == 13 and {kind.step for kind in kinds} == {Optimizer.step}


@pytest.mark.parametrize(
    "options",
    [
        "lr=0.001, history_size=3",
        "line_search_fn='strong_wolfe', max_iter=8",
        "lr=50, line_search_fn='strong_wolfe', max_iter=4, max_eval=30",
        "lr=1e-4, line_search_fn='strong_wolfe', max_iter=3",
    ],
)
def test_lbfgs_visits_the_same_points(options, tmp_path):
    converted(f"""
        p, log = nn.Parameter(draw(4).double()), []
        def closure():
            p.grad = None
            loss = (8 * (p[1:] - p[:-1] * p[:-1]) * (p[1:] - p[:-1] * p[:-1]) + (1 - p[1:]) * (1 - p[1:])).sum()
            loss.backward()
            log.append(loss.item())
            return loss
        optimizer = torch.optim.LBFGS([p], {options})
        for _ in range(2):
            log.append(optimizer.step(closure).item())
            state, optimizer = optimizer.state_dict(), torch.optim.LBFGS([p])
            optimizer.load_state_dict(state)
        result = [p, log, state["state"][0]["func_evals"], state["state"][0]["n_iter"]]
    """).assert_trains_the_same(tmp_path, 1e-7)


def test_optimizers_that_a_user_wrote(tmp_path):
    converted("""
        class Lion(torch.optim.Optimizer):
            def __init__(self, params, lr=0.01, betas=(0.9, 0.99)):
                super().__init__(params, dict(lr=lr, betas=betas))

            @torch.no_grad()
            def step(self, closure=None):
                for group in self.param_groups:
                    for p in filter(lambda p: p.grad is not None, group["params"]):
                        grad, state, (beta1, beta2) = p.grad, self.state[p], group["betas"]
                        if len(state) == 0:
                            state["step"], state["exp_avg"] = 0, torch.zeros_like(p)
                        state["step"] += 1
                        mean = state["exp_avg"]
                        p.data.mul_(1 - group["lr"] * 0.1)
                        p.add_((mean * beta1 + grad * (1 - beta1)).sign(), alpha=-group["lr"])
                        mean.mul_(beta2).add_(grad, alpha=1 - beta2)

        class Centred(torch.optim.SGD):
            def step(self):
                for p in self.param_groups[0]["params"]:
                    if p.grad is not None:
                        p.grad.data -= p.grad.mean()
                super().step()

        result = []
        for kind in (Lion, Centred):
            model = seeded(Net())
            optimizer = kind(model.head.parameters(), lr=0.05)
            optimizer.add_param_group({"params": model.hidden.parameters(), "lr": 0.02})
            scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
            if kind is Lion:  # how often PyTorch calls a subclass's hook depends on what the process built before
                optimizer.register_step_post_hook(lambda *_: result.append(optimizer.param_groups[1]["lr"]))
            for x, y in batches():
                optimizer.zero_grad()
                F.mse_loss(model(x), y).backward()
                optimizer.step()
                scheduler.step()
                optimizer.load_state_dict(optimizer.state_dict())
            result.append(weights(model))
    """).assert_trains_the_same(tmp_path)


def test_a_users_optimizer_keeps_state_however_it_writes_it(tmp_path):
    converted("""
        class Heavy(torch.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.05})

            def advance(self, buffer, grad):
                buffer *= 0.9
                buffer += grad
                return buffer

            def step(self):
                for group in self.param_groups:
                    for p in group["params"]:
                        state = self.state[p]
                        if not state:
                            state.update(fast=torch.zeros_like(p.data), pair=[p.grad.clone(), torch.tensor(0.0)])
                        slow, count = state["pair"]
                        count += 1
                        slow.lerp_(p.grad.data, 0.5)
                        square = state.setdefault("square", torch.ones_like(p))
                        square.addcmul_(p.grad, p.grad, value=0.1)
                        fast = self.advance(state["fast"], p.grad)
                        p.data.addcdiv_(fast + slow / count, square.sqrt(), value=-group["lr"])

        class Counting(torch.optim.Adam):
            _step = 0

            def _update(self):
                self._step += 1

            def step(self):
                self._update()
                super().step()

        result = []
        for kind in (Heavy, Counting):
            model = seeded(Net())
            optimizer = kind([*model.hidden.parameters(), *model.head.parameters()])
            for x, y in batches():
                optimizer.zero_grad()
                F.mse_loss(model(x), y).backward()
                optimizer.step()
            result.append(weights(model))
    """).assert_trains_the_same(tmp_path)
