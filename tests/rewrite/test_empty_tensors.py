"""An image with no objects: wherever the empty tensor comes from, and whatever is done with it."""

import pytest

NOTHING = "rows = f32(5, 4)\nnone = rows[rows[:, 0] > 99]\n"


@pytest.mark.parametrize(
    "result",
    [
        "[none.sum(), none[:, 0].sum(0), none.mean(0), none.prod(), (none > 0).any(), (none < 0).all(), none.norm()]",
        "[none.max(1).values, torch.argmin(none, 1), none.repeat(2, 1, 3), none.flip(1), F.pad(none, (0, 0, 1, 1))]",
        "[torch.min(rows[:, None], none), none.T @ none, torch.einsum('ni,nj->ij', none, none), none.softmax(1)]",
        "[nn.MSELoss(reduction='sum')(none, none + 1), F.smooth_l1_loss(none, none), nn.L1Loss()(none, none * 2)]",
        "[F.cross_entropy(none, none[:, 0].long(), reduction='sum'), F.binary_cross_entropy(none, none)]",
    ],
)
def test_operations_on_a_selection_of_nothing(behaves, result):
    behaves(f"{NOTHING}result = {result}")


def test_the_layer_behind_no_matches_gets_zero_gradients(behaves):
    code = """
        head = seeded(nn.Linear(4, 4))
        matches = (torch.zeros(0, dtype=torch.long), torch.zeros(0, dtype=torch.long))
        boxes = head(f32(2, 5, 4))[matches]
        loss = F.l1_loss(boxes, torch.zeros(0, 4), reduction="none").sum()
        loss.backward()
        result = [loss.item(), head.weight.grad, head.bias.grad]
    """
    behaves(code, gradients=False)


def test_what_an_empty_loss_was_computed_from_gets_zeros(behaves):
    behaves(
        """
        model = seeded(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)))
        scale = torch.ones(2, requires_grad=True)
        hidden = model[0](f32(5, 4).detach())
        loss = (model[1](hidden.index_select(0, torch.nonzero(hidden[:, 0] > 99)[:, 0])) * scale).abs().sum()
        loss.backward()
        result = [loss.item(), scale.grad, [parameter.grad for parameter in model.parameters()]]
    """,
        gradients=False,
    )


@pytest.mark.parametrize(
    "source",
    [
        "def make(n):\n    return torch.ones(n, 2)\nvalues = [make(n) for n in (2, 0)][1]",
        "values = torch.tensor([x for x in (1.0, 2.0) if x > 5])",
        "values = torch.from_numpy(np.zeros((0, 3), 'f4'))",
        "values = {'a': f32(3)[f32(3) > 99]}['a']",
        "values = f32(4)[torch.where(f32(4) > 99)[0]]",
        "values = f32(4, 3)[:, 3:]",
    ],
)
def test_each_source_of_emptiness_reaches_a_sum(behaves, source):
    text = behaves(f"{source}\ndef total(x):\n    return (x + 1).sum()\nresult = total(values)", gradients=False)
    assert "sum_of(x + 1)" in text


def test_a_selection_is_followed_into_a_layer_of_another_file(port_tree):
    files = port_tree({
        "spread.py": """
            from torch import nn
            class Spread(nn.Module):
                def __init__(self):
                    super().__init__()
                def forward(self, x):
                    return x.mean()
        """,
        "train.py": """
            import torch
            from spread import Spread
            spread = Spread()
            scores = torch.randn(8)
            print(spread(scores[scores > 2]))
        """,
    })  # fmt: skip
    assert "ms_compat.mean_of(x)" in files["spread.py"].text


def test_a_seed_is_followed_through_a_base_class(behaves):
    behaves("""
        class Cache:
            def __init__(self):
                self.keys = torch.empty(0)
        class Growing(Cache):
            def add(self, keys):
                self.keys = torch.cat((self.keys.to(keys.dtype), keys), 1)
                return self.keys
        cache = Growing()
        result = [cache.add(f32(2, 1, 3)), cache.add(f32(2, 2, 3))]
    """)


def test_tensors_that_have_elements_keep_the_plain_forms(ported):
    text = ported("""
        weight = nn.Parameter(torch.randn(3, 3))
        penalty = weight.abs().sum() + torch.ones(2, 3).repeat(2, 1).mean()
        for x, y in train_loader:
            correct = ((x @ weight).argmax(1) == y).sum()
    """)
    assert "ms_compat" not in text


def test_only_a_clear_sign_wraps_a_layer_call(ported):
    block = """
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.project, self.criterion = nn.Linear(2, 2), nn.MSELoss()

            def forward(self, x, other):
                idx = {}
                return self.criterion(self.project({})[other > 0], other[other > 0])
    """
    for index, rows in [("other.to(x.device).view(-1)", "x[idx]"), ("None", "x[1:]"), ("None", "x")]:
        assert "taking_empty" not in ported(block.format(index, rows))
    assert "taking_empty(self.project)" in ported(block.format("x[:, 0] > 0", "x[idx]"))


def test_a_layer_that_its_owner_was_given_takes_an_empty_batch(behaves):
    code = """
        class Heads(nn.Module):
            def __init__(self, **parts):
                super().__init__()
                self.other = nn.Linear(4, 4)
                for name, part in parts.items():
                    setattr(self, name, part)

            def forward(self, rows):
                return self.head(rows[rows[:, 0] > 99]).sum() + self.other(rows).sum()

        model = seeded(Heads(head=nn.Linear(4, 2)))
        model(f32(5, 4)).backward()
        result = model.head.weight.grad
    """
    ported = behaves(code, gradients=False)
    assert "taking_empty(self.head)" in ported and "taking_empty(self.other)" not in ported


def test_a_number_is_assigned_to_all_of_nothing(behaves):
    behaves("rows = f32(3)\nresult = rows[rows > 99].repeat(1, 1)\nresult[:] = -1.5", gradients=False)


@pytest.mark.parametrize(
    ("code", "is_guarded"),
    [
        ("def error(output, gt):\n    return torch.flip(output - gt, [0])", False),
        ("def error(output, gt, anchors):\n    return torch.flip(output - gt, [0])", True),
        ("def piece(i, n):\n    return torch.ones(8)[i * n : (i + 1) * n].flip(0)", False),
        ("def piece(i, n):\n    return torch.ones(8)[i * n : (i + 1) * n].sum()", True),
        ("def piece(i, n):\n    return torch.ones(8)[i * n : n * n].flip(0)", True),
        ("def pick(idx: torch.Tensor):\n    return torch.ones(8)[idx].flip(0)", False),
        ("def pick(pos_inds: torch.Tensor):\n    return torch.ones(8)[pos_inds].flip(0)", True),
        ("idx = torch.ones(8) > 2\nprint(torch.ones(8)[idx].flip(0))", True),
        ("idx = torch.ones(8).nonzero()\nprint(torch.ones(8)[idx].flip(0))", True),
        ("def best(topk):\n    return [torch.ones(8)[:k].flip(0) for k in topk]", False),
    ],
)
def test_a_ground_truth_image_an_equal_piece_and_an_order_are_no_sign(ported, code, is_guarded):
    assert any(name in ported(code) for name in ("ms_compat.flip", "sum_of")) is is_guarded
