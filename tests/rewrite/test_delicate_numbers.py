"""-inf, values near 0 and 1, float64 and NaN, on which MindSpore's plain forms go wrong."""

import importlib

import mindspore as ms
import numpy as np
import pytest
import torch

from porter.compat.class_losses import cross_entropy
from porter.runtime.adapters import adapter_named

SCORES = "scores = f32(3, 6, 6)\nhidden = torch.arange(6)[:, None] == 1\n"


@pytest.mark.parametrize(
    "code",
    [
        "weights = F.softmax(scores + torch.zeros(6, 6).masked_fill(hidden, -math.inf), -1)",
        "scores[:, 1] = float('-inf')\nweights = scores.softmax(2)",
        "scores.masked_fill_(hidden, -np.inf)\nweights = nn.Softmax(-1)(scores)",
        "weights = nn.Sequential(nn.Identity(), nn.Softmax(2))(scores + (~hidden).float().log())",
        "def attend(x):\n    return torch.softmax(x, -1)\nweights = attend(torch.where(hidden, -torch.inf, scores))",
    ],
)
def test_a_wholly_masked_row_leaves_the_others_alone(behaves, code):
    behaves(f"{SCORES}{code}\nresult = [weights, weights.masked_fill(hidden, 0.0)]", gradients=False)


def test_a_banned_class_leaves_losses_and_gradients_finite(behaves):
    behaves("""
        logits = f32(5, 4).masked_fill(torch.arange(4) == 3, -math.inf)
        target = torch.tensor([0, -100, 2, 1, 1])
        result = [
            F.cross_entropy(logits, target),
            nn.CrossEntropyLoss(reduction="none")(logits, target),
            nn.NLLLoss()(F.log_softmax(logits, 1), target),
        ]
    """)


def test_cross_entropy_beyond_the_range_of_the_fused_kernel(behaves):
    behaves("""
        ignored = torch.tensor([-100, -100])
        result = [F.cross_entropy(f32(6, 3) * 200, i64(6, high=3)), F.cross_entropy(f32(2, 3).detach(), ignored)]
    """)


def test_cross_entropy_in_a_training_step(behaves):
    behaves(
        """
        model = seeded(nn.Linear(4, 3))
        loss = nn.CrossEntropyLoss()(model(f32(6, 4)), torch.tensor([0, 2, -100, 1, 1, 0]))
        loss.backward()
        result = [loss.item(), model.weight.grad, torch.linalg.eigvals(model.weight[:, :3]).abs().sum().item()]
    """,
        gradients=False,
    )


def test_cross_entropy_compiles():
    logits, classes = np.array([[1, 2, 0], [0, 3, 1]], "f4"), np.array([0, 2])
    expected = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(classes))
    assert ms.jit(cross_entropy)(ms.tensor(logits), ms.tensor(classes)).item() == pytest.approx(expected.item(), 1e-5)


def test_cross_entropy_refuses_the_second_derivative_that_its_kernel_gets_wrong():
    first = ms.grad(lambda x: cross_entropy(x, ms.tensor([0])))
    try:
        with pytest.raises(RuntimeError, match=r"bprop not defined|is null"):
            ms.grad(lambda x: first(x).square().sum())(ms.tensor([[1.0, 2.0]]))
    finally:
        adapter_named("mindspore").end_recording()


def test_tanh_stays_below_one_before_a_logarithm(behaves):
    behaves("""
        raw = torch.linspace(4.5, 5.5, 99)
        squash = nn.Tanh()
        result = [torch.log(1.001 - torch.tanh(raw) ** 2).round(decimals=1), (squash(raw) > 1).sum(), raw.tanh() <= 1]
    """)


def test_a_gelu_written_with_tanh_vanishes_for_a_negative_input(behaves):
    behaves("""
        x = torch.linspace(-5, -3, 99)
        gelu = 0.5 * x * (1.0 + torch.tanh(0.79788456 * (x + 0.044715 * torch.pow(x, 3.0))))
        result = gelu * torch.full((99,), 10.0)
    """)


def test_small_arguments_keep_their_digits(behaves):
    behaves(
        """
        x = positive(9) * 1e-7
        result = [x.log1p() / x, torch.expm1(-x) / x, F.softplus(x.log()).log(), (-F.logsigmoid(-x.log())).log()]
    """,
        gradients=False,
    )


def test_python_numbers_beside_float64_keep_their_digits(behaves):
    behaves("""
        def shrink(values, rate=0.1):
            return values * rate
        x = torch.tensor([0.1, 0.7, 3.0], dtype=torch.float64)
        y = x.clone()
        y[1] = 0.3
        y -= 0.1
        exact = [shrink(x), y, x.clamp(min=0.3), torch.where(x > 1, x, 0.2), math.pi / x, F.mse_loss(x, y)]
        result = [[repr(value.tolist()) for value in exact], x == 0.1, shrink(torch.ones(())), x >= 0.7]
    """)


def test_numpy_integers_as_axes_and_counts(behaves):
    behaves("""
        x, axis = f32(4, 6), np.argmax([0, 1])
        result = [torch.stack([x, x], axis), x.split(list(np.array([2, 4])), axis), x.flatten(axis)]
    """)


def test_a_test_for_nan_is_marked_only_where_one_may_be_lost(ported):
    assert "check C004" in ported("loss = F.relu(torch.randn(3)).sum()\nassert not torch.isnan(loss)")
    assert "check C004" in ported("import math\ndef stop(loss):\n    return not math.isfinite(loss.item())")
    assert "check C004" not in ported("x = torch.randn(3).log()\nknown = x[~x.isnan()]")


def test_ordinary_attention_and_gates_keep_the_plain_forms(ported):
    text = ported("""
        class Attention(nn.Module):
            def __init__(self):
                super().__init__()
                self.score = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Softmax(dim=-1))
                self.scale = 0.3

            def forward(self, x, mask):
                scores = (x @ x.transpose(-2, -1) * self.scale).masked_fill(mask == 0, -1e9)
                return scores.softmax(-1) @ (torch.tanh(x) * self.score(x))
    """)
    assert "ms_compat" not in text


def test_methods_are_spelled_so_that_they_also_compile(ported, tmp_path, monkeypatch):
    source = """
        def compute(x: torch.Tensor):
            wide = x[:1].expand(3, -1).transpose(0, 1)
            return wide.max(1)[0] + x.min(0)[0] + x.chunk(3, dim=0)[1][0] + x.split(1, dim=0)[2].cumsum(dim=1)[0]
    """
    (tmp_path / "compiled_methods.py").write_text(f"import mindspore as ms\n{ported(source)}\n")
    original = {"torch": torch}
    exec(source.strip(), original)
    values = np.random.default_rng(0).normal(size=(3, 3)).astype("f4")
    monkeypatch.syspath_prepend(tmp_path)  # ms.jit needs the source in a module
    compiled = ms.jit(importlib.import_module("compiled_methods").compute)
    expected = original["compute"](torch.tensor(values)).numpy()
    np.testing.assert_allclose(compiled(ms.tensor(values)).asnumpy(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "powers",
    ["sum(x**i for i in range(3))", "x.pow(0) + torch.pow(x, 1)", "x[:, None] ** torch.arange(3.0)"],
)
def test_the_zeroth_power_of_zero_has_a_gradient(behaves, powers):
    code = f"x = torch.tensor([0.0, 2.0], requires_grad=True)\ny = {powers}\ny.sum().backward()\nresult = [y, x.grad]"
    behaves(code, gradients=False)
