"""Autocast in float16 against PyTorch's on CPU. The accelerators' lists run on CPU too, under a stand-in device."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from porter.compat import autocast_lists
from porter.compat.autocasting import autocast, cuda_autocast, is_autocast_enabled
from tests.training.loop_runner import assert_close, converted
from tests.training.stand_in_device import as_if_on_ascend

GPT = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.LayerNorm(16), nn.LayerNorm(16)
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        q, k, v = self.qkv(self.first(x)).view(2, 6, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        is_half.extend(t.dtype == torch.float16 for t in (q, q @ k.transpose(-2, -1), attended, self.mlp(x), x))
        x = x + self.out(attended.transpose(1, 2).reshape(2, 6, 16))
        return x + self.mlp(self.second(x))

is_half, losses, scales = [], [], []
model = seeded(nn.Sequential(nn.Embedding(11, 16), Block(), Block(), nn.LayerNorm(16), nn.Linear(16, 11)))
optimizer = torch.optim.SGD(model.parameters(), 0.02)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**26, backoff_factor=2.0**-18, growth_interval=3)
tokens = torch.arange(14).view(2, 7) % 11
for step in range(6):
    with torch.autocast("cpu", dtype=torch.float16):
        logits = model(tokens[:, :-1])
        loss = F.cross_entropy(logits.view(-1, 11), tokens[:, 1:].reshape(-1))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    is_half.extend([logits.dtype == torch.float16, loss.dtype == torch.float16])
    losses.append(loss.item())
    scales.append(scaler.get_scale())
result = [is_half, scales, losses, weights(model)]
"""
CALLS = """
images, rows, classes = draw(2, 4, 5, 5), draw(4, 4), torch.tensor([0, 1, 2, 3])
conv, norm = seeded(nn.Conv2d(4, 4, 3)), nn.BatchNorm2d(4)
reflecting = seeded(nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"))
upward = seeded(nn.ConvTranspose2d(4, 2, 2, 2))
attention = seeded(nn.MultiheadAttention(4, 2))
with torch.autocast("cpu", dtype=torch.float16):
    half = F.linear(rows, rows, rows[0])
    outputs = [
        half, conv(images), norm(conv(images)), reflecting(images), upward(images), F.conv1d(images[0], images[1, :, :, :2]),
        torch.einsum("ij,jk->ik", rows, rows), torch.bmm(images[0], images[1]), attention(rows, rows, rows)[0],
        half.softmax(-1), half.abs().sum(), half + rows, torch.cat([half * 1, rows]), F.max_pool2d(conv(images), 2),
        F.mse_loss(half, rows), F.mse_loss(half, half * 2), F.cross_entropy(half, classes), nn.CrossEntropyLoss()(half, classes),
        F.binary_cross_entropy_with_logits(half, rows.sigmoid()), F.l1_loss(half, rows),
        nn.BCEWithLogitsLoss()(half, rows.sigmoid()), nn.SmoothL1Loss()(half, rows), nn.MSELoss()(half, rows),
        F.interpolate(images, size=7, mode="bicubic"), torch.linalg.svdvals(rows), F.layer_norm(half, (4,), rows[0], rows[1]),
    ]
    with torch.autocast("cpu", enabled=False):
        outputs.append(rows @ rows)
        states = [torch.is_autocast_enabled("cpu")]
    with torch.cuda.amp.autocast(enabled=False):
        outputs.append(rows @ rows)
    states += [torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled(), torch.get_autocast_dtype("cpu") == torch.half]
with torch.cuda.amp.autocast():
    outputs.append(rows @ rows)
result = [states, [t.dtype == torch.float16 for t in outputs], [t.float() for t in outputs]]
"""


def test_a_gpt_follows_pytorch_through_an_overflow(tmp_path):
    port = converted(GPT)
    (is_half, scales, *numbers), (was_half, wanted_scales, *wanted) = port.ported(tmp_path), port.original(tmp_path)
    assert port.findings == []
    assert is_half == was_half and is_half[:5] == [True, True, True, True, False]
    assert scales == wanted_scales == [256, 256, 256, 512, 512, 512]  # the first step overflows
    assert numbers[0][0] == numbers[0][1] > numbers[0][-1]  # and is skipped
    assert_close(numbers, wanted, 2e-3)


@pytest.mark.filterwarnings("ignore")
def test_each_call_has_pytorchs_dtype(tmp_path):
    port = converted(CALLS)
    (*kinds, values), (*wanted_kinds, wanted) = port.ported(tmp_path), port.original(tmp_path)
    assert kinds[0] == wanted_kinds[0] and kinds[1] == wanted_kinds[1]
    assert_close(values, wanted, 4e-3)


def test_an_accelerator_also_widens_sums_and_norms(monkeypatch):
    as_if_on_ascend(monkeypatch)
    rows = ops.ones((2, 2))
    with cuda_autocast():
        half = nn.Dense(2, 2)(rows)
        widened = [half.sum(), ops.softmax(half), half.exp(), half**2, nn.LayerNorm((2,))(half), ops.cumsum(half, 0)]
        assert is_autocast_enabled()
    assert half.dtype == ms.float16 and {tensor.dtype for tensor in widened} == {ms.float32}


def test_a_graph_takes_an_idle_block_and_refuses_one_that_casts():
    def product(rows, enabled):
        with autocast("cpu", ms.float16, enabled):
            return rows @ rows

    class Decorated(nn.Cell):
        @autocast("cpu", enabled=False)
        def construct(self, rows):
            return rows @ rows

    rows = ops.ones((2, 2))
    assert ms.jit(product)(rows, False).dtype == ms.jit(as_function(Decorated()))(rows).dtype == ms.float32
    for call in (
        lambda: ms.jit(product)(rows, True),
        lambda: ms.jit(autocast("cpu", ms.float16)(product))(rows, False),
    ):
        with pytest.raises(RuntimeError, match="cannot switch `autocast`"):
            call()


def as_function(cell):
    def run(rows):
        return cell(rows)

    return run


def test_a_group_norm_takes_half_precision_beside_its_float32_weights():
    with autocast("cpu", ms.float16):
        normal = ops.group_norm(ms.tensor([[[1, 3]]], ms.float16), 1, ops.ones(1), ops.zeros(1))
    np.testing.assert_allclose(normal.asnumpy(), [[[-1, 1]]], atol=1e-3)


def test_an_error_ends_the_block():
    rows = ops.ones((2, 2))
    with pytest.raises(ZeroDivisionError), autocast("cpu", ms.float16):
        rows / (1 / 0)
    assert (rows @ rows).dtype == ms.float32 and not is_autocast_enabled("cpu")


def test_bfloat16_on_cpu_warns_and_keeps_float32():
    rows = ms.tensor(np.eye(2, dtype="float32"))
    with pytest.warns(UserWarning, match="no bfloat16 kernels"), autocast("cpu"):
        assert (rows @ rows).dtype == ms.float32


@pytest.mark.parametrize(
    ("block", "model", "marked"),
    [
        ("torch.autocast('cpu')", "", "bfloat16"),
        ("torch.autocast(device, dtype)", "", "bfloat16"),
        ("torch.autocast(device, torch.half)", "", None),
        ("torch.autocast('cuda', torch.bfloat16)", "", None),
        ("torch.autocast(device, enabled=False)", "table = torch.ones(2).double()", None),
        ("torch.cuda.amp.autocast()", "table = torch.ones(2).double()", "float64"),
    ],
)
def test_a_block_is_marked_where_it_may_differ(block, model, marked):
    port = converted(
        f"import model\ndef run(device, dtype):\n    with {block}:\n        pass", model=f"import torch\n{model}"
    )
    assert [marked in finding.message for finding in port.findings] == ([True] if marked else [])


def test_the_lists_name_mindspores_operators():
    names = {name for key, text in vars(autocast_lists).items() if "OPERATORS" in key for name in text.split()}
    assert {name for name in names if not (hasattr(ops, name) or hasattr(ops.auto_generate, name))} == set()
