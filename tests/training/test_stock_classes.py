"""MindSpore's own optimizers, schedulers and loader, where they are faithful, and the helpers where they are not."""

import pytest

from tests.training.loop_runner import PARTS, converted

TRAINING = """
def train(model, optimizer):
    for x, y in batches(3):
        optimizer.zero_grad()
        out = model(x)
        {extra}
        loss = F.mse_loss(out * {scale}, y)
        loss.backward()
        optimizer.step()

if __name__ == "__main__":
    model = Net()
    seeded(model)
    optimizer = torch.optim.{optimizer}
    scheduler = torch.optim.lr_scheduler.{scheduler}
    for _ in range(3):
        train(model, optimizer)
        scheduler.step()
        seeded(model.head)
    {ending}
    result = weights(model)
"""
PLAIN = {
    "optimizer": "SGD(model.parameters(), 0.1, 0.9, nesterov=True)",
    "scheduler": "StepLR(optimizer, 2, 0.5)",
    "scale": 1,
    "extra": "",
    "ending": "",
}


def training(**changes):
    parts = PARTS.replace("p.data = draw(*p.shape) * 0.5", "p.data.copy_(draw(*p.shape) * 0.5)")
    return converted(TRAINING.format(**PLAIN | changes), parts=parts)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"optimizer": "Adadelta(model.parameters(), rho=0.8)", "scheduler": "ExponentialLR(optimizer, 0.7)"},
        {"optimizer": "RMSprop(model.parameters(), momentum=0.5, centered=True)", "scale": 1e-6},
    ],
    ids=["SGD", "Adadelta", "RMSprop on tiny gradients"],
)
def test_a_stock_optimizer_trains_as_pytorchs(changes, tmp_path):
    port = training(**changes)
    assert port.text.count("ms.experimental.optim.") == 2
    assert "optimizer(grads)" in port.text
    port.assert_trains_the_same(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": "Adam(model.parameters())"},
        {"optimizer": "SGD(model.parameters(), 0.1, weight_decay=0.1)"},
        {"scheduler": "OneCycleLR(optimizer, 0.1, 10)"},
        {"extra": "out = out + model.unused(x[:, :1]) if x.sum() > 0 else out"},
        {"ending": "optimizer.param_groups[0]['lr'] = 0.5"},
        {"ending": "print(optimizer.state_dict())"},
        {"ending": "print(scheduler.get_last_lr())"},
        {"ending": "model.head.bias.requires_grad = False"},
        {"ending": "model.head.bias.data = draw(2)"},
        {"ending": "model.head = nn.Linear(4, 2)"},
    ],
    ids=lambda changes: str(*changes.values()),
)
def test_any_other_optimizer_is_the_helper(changes):
    text = training(**changes).text
    assert "optimizer(grads, loss)" in text
    assert "experimental" not in text


LOADING = """
torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.arange(20.0), torch.arange(20))
options = {'batch_size': 20, 'shuffle': True}

def order():
    return next(iter(torch.utils.data.DataLoader(data,**options)))[1].tolist()

first, second = order(), order()
torch.manual_seed(0)
result = [first == second, first == order(), sorted(first), list(torch.utils.data.DataLoader(data, 8))]
"""


def test_the_stock_loader_follows_the_seed(tmp_path):
    port = converted(LOADING)
    assert "ms.dataset.dataloader.DataLoader(data, 8)" in port.text
    assert "ms_compat.DataLoader" not in port.text
    port.assert_trains_the_same(tmp_path)


DRAWING = """
class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.randperm(30)

def epochs():
    torch.manual_seed(0)
    loader = torch.utils.data.DataLoader(Draws(), num_workers=2)
    return [tuple(batch[0].tolist()) for _ in range(2) for batch in loader]

draws = epochs()
result = [len(set(draws)), draws == epochs()]
"""


def test_each_worker_of_a_stock_loader_draws_its_own_numbers(tmp_path):
    port = converted(DRAWING)
    assert "ms_compat.DataLoader" not in port.text
    assert port.ported(tmp_path) == [4, True]


def test_items_that_may_be_numpy_scalars_keep_the_helper():
    assert "ms_compat.DataLoader" in converted(DRAWING.replace("torch.randperm(30)", "self.values[index]")).text
