"""apex installs only beside CUDA, so each port is compared with the same training in plain PyTorch."""

import pytest

from tests.training.loop_runner import assert_close, converted

TRAINING = """
{imports}
model = seeded(nn.Sequential(nn.Linear(3, 4), {norm}(4), nn.Linear(4, 2)))
norm, optimizer = model[1], {optimizer}
{start}
for x, y in batches():
    loss = F.mse_loss(model(x), y)
    {backward}
    optimizer.step()
    optimizer.zero_grad()
result = [*weights(model), norm.weight]
"""
PLAIN = {"imports": "", "norm": "nn.LayerNorm", "start": "", "backward": "loss.backward()"}
APEX = {**PLAIN, "imports": "import apex\nfrom apex import amp\nfrom apex.parallel.LARC import LARC"}
BY_THE_PAPERS = """
class Larc(torch.optim.SGD):
    def step(self):
        for p in self.param_groups[0]["params"]:
            rate = 0.02 * p.norm() / (p.grad.norm() + 0.1 * p.norm() + 1e-8)
            p.grad = ((p.grad + 0.1 * p) * min(rate / 0.05, 1)).detach()
        super().step()

class Lamb(torch.optim.Adam):
    @torch.no_grad()
    def step(self):
        params = self.param_groups[0]["params"]
        nn.utils.clip_grad_norm_(params, 0.5)
        before = [p.clone() for p in params]
        super().step()
        for p, old in zip(params, before):
            update = old - p + 0.01 * old
            p.copy_(old - 0.1 * old.norm() / update.norm() * update)
"""


def assert_same(folder, with_apex, plain):
    port = converted(TRAINING.format(**APEX | with_apex))
    assert not [finding for finding in port.findings if finding.level == "todo"]
    assert_close(port.ported(folder), converted(TRAINING.format(**PLAIN | plain)).original(folder), 1e-4)


def test_amp_trains_at_full_precision(tmp_path):
    sgd = {"optimizer": "torch.optim.SGD(model.parameters(), 0.1)"}
    with_amp = {
        "norm": "apex.normalization.FusedLayerNorm",
        "start": "model, optimizer = amp.initialize(model, optimizer, opt_level='O1')",
        "backward": "with amp.scale_loss(loss, optimizer) as scaled:\n        scaled.backward()\n"
        "    nn.utils.clip_grad_norm_(amp.master_params(optimizer), 0.1)",
    }
    assert_same(
        tmp_path,
        sgd | with_amp,
        sgd | {"backward": "loss.backward(); nn.utils.clip_grad_norm_(model.parameters(), 0.1)"},
    )


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("apex.optimizers.FusedAdam({}, 0.01, weight_decay=0.1)", "torch.optim.AdamW({}, 0.01, weight_decay=0.1)"),
        (
            "apex.optimizers.FusedAdam({}, adam_w_mode=False, weight_decay=0.1)",
            "torch.optim.Adam({}, weight_decay=0.1)",
        ),
        ("apex.optimizers.FusedSGD({}, 0.1, momentum=0.9)", "torch.optim.SGD({}, 0.1, momentum=0.9)"),
        ("apex.optimizers.FusedLAMB({}, 0.1, max_grad_norm=0.5)", "Lamb({}, 1.0, eps=1e-6)"),
        ("LARC(torch.optim.SGD({}, 0.05, 0.9, weight_decay=0.1))", "Larc({}, 0.05, 0.9)"),
    ],
)
def test_optimizers_follow_their_recipes(fused, plain, tmp_path):
    given = "model.parameters()"
    assert_same(
        tmp_path, {"optimizer": fused.format(given)}, {"optimizer": plain.format(given), "imports": BY_THE_PAPERS}
    )
