import mindspore as ms
import pytest

from porter.compat.accelerators import to_cpu
from tests.training.stand_in_device import as_if_on_ascend


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("kept.append(y.cpu())", 'kept.append(y.to("cpu"))'),
        ("y = y.to('cpu', non_blocking=True)", 'y = y.to("cpu")'),
        ("y = (y + 1).to(torch.device('cpu'))", 'y = (y + 1).to("cpu")'),
        ("kept.append(unknown.cpu())", "kept.append(ms_compat.to_cpu(unknown))"),
        ("kept.append(y.cpu().numpy())", "kept.append(y.numpy())"),
        ("kept.append(unknown.cpu()[0].tolist())", "kept.append(unknown[0].tolist())"),
        ("kept.append(np.asarray(y.cpu()))", "kept.append(np.asarray(y))"),
        ("kept.append(y.to(unknown.device))", "kept.append(y)"),
    ],
)
def test_a_tensor_moves_unless_it_is_read_at_once(ported, code, expected):
    text = ported(f"def run(y: torch.Tensor, kept, unknown):\n    {code}")
    assert text.splitlines()[-1].strip() == expected


def test_on_cpu_a_write_still_reaches_the_base(behaves):
    behaves("x = f32(2, 3) * 1\nrow = x[1].cpu()\nrow += 1\nresult = x", gradients=False)


def test_on_a_stand_in_for_ascend_the_helper_moves_only_tensors(monkeypatch):
    tensor, layer = ms.tensor([1.0]), ms.nn.ReLU()
    assert to_cpu(tensor) is tensor
    as_if_on_ascend(monkeypatch)
    assert to_cpu(tensor) is not tensor and to_cpu(layer) is layer


def test_code_that_may_be_compiled_gets_the_helper(ported):
    text = ported("class Net(nn.Module):\n    def forward(self, x):\n        return (x + 1).cpu()")
    assert "return ms_compat.to_cpu(x + 1)" in text
