"""A plain training step reads no tensor on the host, apart from the author's own `.item()`."""

import pytest

from tests.training.host_reads import host_reads
from tests.training.loop_runner import converted
from tests.training.stand_in_device import as_if_off_the_cpu

STEPS = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.1))
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = self.encoder(self.stem(x).flatten(2))
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        x = F.scaled_dot_product_attention(x, x, x, torch.eye(4) == 0)
        return self.head(x.mean(1))

model, x, y, result = Model(), draw(2, 1, 6, 6), torch.tensor([0, 2]), []
optimizer = torch.optim.OPTIMIZER
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
for step in range(3):
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    CLIP(model.parameters(), 0.1)
    optimizer.step()
    scheduler.step()
    result.append(loss.item())
"""


@pytest.mark.parametrize(
    ("form", "optimizer", "clip"),
    [
        ("value_and_grad", "SGD(model.parameters(), 0.1, 0.9)", "nn.utils.clip_grad_norm_"),
        ("tape", "AdamW(model.parameters())", "model.head.bias.grad *= 2; nn.utils.clip_grad_norm_"),
    ],
)
def test_a_step_with_clipping_makes_only_the_authors_read(form, optimizer, clip, tmp_path, monkeypatch):
    as_if_off_the_cpu(monkeypatch)  # on CPU a read is free, and gradients are clipped by NumPy
    port = converted(STEPS.replace("OPTIMIZER", optimizer).replace("CLIP", clip))
    assert port.forms == {form}
    with host_reads() as readers:
        port.ported(tmp_path)
    after_first_step = readers[readers.index("main.py:<module>") + 1 :]
    assert after_first_step == ["main.py:<module>"] * 2
