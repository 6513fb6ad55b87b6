"""What layers do around their forward pass: state dicts, copies, seeds, odd sizes and late settings."""

import pytest

SAME_AS_PYTORCH = {
    "a state dict has the names, order and shapes of named_parameters": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.cells = nn.Sequential(nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.BatchNorm3d(2, affine=False))
                self.words = nn.Embedding(4, 2)
                self.block = nn.TransformerEncoderLayer(4, 2, 8)

        model = Net()
        result = [[key, list(value.shape)] for key, value in model.state_dict().items()]
        result.append([name in model.state_dict() for name, _ in model.named_parameters()])
        """,
    "a filtered state dict loads, and the report has PyTorch's names": """
        def matching(model, state):
            own = model.state_dict()
            return {key: value for key, value in state.items() if key in own and own[key].shape == value.shape}

        model = nn.Sequential(nn.Conv1d(1, 2, 2), nn.LayerNorm(2), nn.BatchNorm3d(2))
        state = {"0.weight": f32(2, 1, 2), "1.weight": f32(2), "1.bias": f32(5), "2.running_var": f32(2)}
        report = model.load_state_dict({**matching(model, state), "extra": f32(1)}, strict=False)
        result = [report.missing_keys, report.unexpected_keys, model[0].weight, model[1].weight, model[2].running_var]
        """,
    "a strict load raises, and a wrong size always does": """
        layer, result = nn.LayerNorm(2), []
        for state, strict in (({"weight": f32(2)}, True), ({"weight": f32(3)}, False)):
            try:
                layer.load_state_dict(state, strict)
            except RuntimeError as error:
                result.append("bias" in str(error))
        """,
    "the author's own loading sees PyTorch's keys": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.LayerNorm(2)

            def _load_from_state_dict(self, state, prefix, *rest):
                state[prefix + "norm.weight"] = state.pop(prefix + "scale")
                super()._load_from_state_dict(state, prefix, *rest)

            def load_state_dict(self, state, strict=True):
                return super().load_state_dict({key.lower(): value for key, value in state.items()}, strict)

        model = Net()
        model.load_state_dict({"SCALE": f32(2), "NORM.BIAS": f32(2)})
        result = [model.norm.weight, model.norm.bias]
        """,
    "an average of weights is written through state dicts": """
        model, average = (seeded(nn.Sequential(nn.Conv1d(1, 2, 2), nn.BatchNorm1d(2))) for _ in range(2))
        for key, value in average.state_dict().items():
            if value.dtype.is_floating_point:
                value.copy_(0.5 * value + model.state_dict()[key])
        result = list(average.state_dict().values())
        """,
    "a cumulative average goes on after loading": """
        first, second = nn.BatchNorm3d(2, momentum=None), nn.BatchNorm3d(2, momentum=None)
        first(f32(3, 2, 1, 1, 2))
        first(f32(3, 2, 1, 1, 2))
        second.load_state_dict(first.state_dict())
        second(f32(3, 2, 1, 1, 2))
        result = second.running_var
        """,
    "code that picks weights by rank sees a Conv1d's as 3": """
        model = seeded(nn.Sequential(nn.Conv1d(2, 3, 2), nn.Conv2d(3, 1, 1), nn.ConvTranspose1d(2, 1, 3)))
        result = [len([p for p in model.parameters() if len(p.shape) == 4])]
        for name, p in model.named_parameters():
            if p.ndim == 3:
                result += [p.size(2), list(p.shape), p.abs().sum((1, 2)), p[:, :, 0]]
        """,
    "copies of a Dropout draw their own masks": """
        import copy
        import pickle

        torch.manual_seed(1)
        block = nn.Sequential(nn.Dropout(0.5))
        copies = [copy.deepcopy(block) for _ in range(2)] + [pickle.loads(pickle.dumps(block)) for _ in range(2)]
        result = len({tuple(layer(torch.ones(64)).tolist()) for layer in (block, *copies)})
        """,
    "a seed rewinds a Dropout that exists already": """
        layer, masks = nn.Dropout(0.5), []
        for seed in (1, 1, 2):
            torch.manual_seed(seed)
            masks.append(layer(torch.ones(64)).tolist())
        state = torch.get_rng_state()
        following = layer(torch.ones(64)).tolist()
        torch.set_rng_state(state)
        result = [masks[0] == masks[1], masks[0] == masks[2], following == masks[2], following == layer(torch.ones(64)).tolist()]
        """,
    "seeding and building leave NumPy's stream alone": """
        np.random.seed(3)
        weights = []
        for _ in range(2):
            torch.manual_seed(0)
            weights.append([nn.Conv2d(1, 2, 2).weight.tolist(), nn.Embedding(2, 2).weight.tolist()])
        result = [np.random.randint(10**6), weights[0] == weights[1]]
        """,
    "a model is pickled": """
        import pickle

        def stored(model):
            return pickle.dumps({"model": model})

        model = seeded(nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 2)))
        model(f32(3, 1, 3, 3))
        result = pickle.loads(stored(model.eval()))["model"](f32(2, 1, 3, 3))
        """,
    "a constructor probes its layers in training mode": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                loose = nn.BatchNorm1d(2)
                self.first = loose(f32(3, 2))
                self.norm = nn.BatchNorm1d(2)
                self.frozen = nn.BatchNorm1d(2).eval()
                self.second = self.measured()
                self.was_training = self.training

            def measured(self):
                return self.frozen(self.norm(f32(3, 2)))

        model = Net()
        result = [model.first, model.second, model.was_training, model.norm.running_mean, model.frozen.training]
        """,
    "settings change on whatever a function is given": """
        def soften(layer):
            layer.momentum *= 3
            setattr(layer, "eps", 0.3)

        norm = nn.BatchNorm1d(2)
        [soften][0](norm)
        result = [norm(f32(3, 2)), norm.running_mean]
        """,
    "a linear layer gains and loses its bias": """
        without, having = seeded(nn.Linear(2, 2, bias=False)), seeded(nn.Linear(2, 2))
        without.bias = having.bias
        having.register_parameter("bias", None)
        result = [without(f32(2)), having(f32(2)), without.in_features, isinstance(without, nn.Linear)]
        """,
    "sizes come from an object that the code does not show": """
        import types

        space = types.SimpleNamespace(**dict(zip("nk", np.array([4, 3]))))
        def layers(width, window):
            return [nn.Linear(2, width), nn.Conv2d(width // 2, 2, window), nn.GroupNorm(2, width), nn.Embedding(width, 2)]

        result = [list(layer.weight.shape) for layer in layers(space.n, space.k)]
        """,
}
WITH_GRADIENTS = {
    "a width rounds down to 0": """
        class Squeeze(nn.Module):
            def __init__(self, channels, reduction=16):
                super().__init__()
                self.width = int(channels / reduction)
                self.steps = nn.Sequential(nn.Linear(channels, self.width), nn.ReLU(), nn.Linear(self.width, channels))
                self.unused = nn.Sequential(nn.Conv2d(channels, self.width, 1), nn.BatchNorm2d(self.width))

            def forward(self, x):
                return x * self.steps(x).sigmoid() + x

        result = seeded(Squeeze(4))(f32(2, 4))
        """,
    "a momentum above 1": """
        def norm(momentum):
            return nn.BatchNorm1d(2, momentum=momentum)

        layer = norm(4)
        result = [layer(f32(3, 2)), layer.running_var]
        """,
    "one part of a tensor": """
        layer = seeded(nn.Conv2d(2, 1, 2))
        result = [layer(parts[..., 0]) for parts in [f32(2, 3, 3, 2)]]
        """,
    "the caller picks the size of a transposed convolution": """
        def grown(layer, x):
            return layer(x, output_size=[6])

        first, second = seeded(nn.ConvTranspose2d(2, 1, 3, 2, 1)), seeded(nn.ConvTranspose1d(2, 1, 3, 2, 1))
        result = [first(f32(1, 2, 3, 3), (6, 5)), [grown][0](second, f32(1, 3, 2).permute(0, 2, 1))]
        """,
    "a head gets no regions": """
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
                self.scores = nn.Linear(2, 3)

            def forward(self, features, keep):
                return self.scores(self.body(features[keep > 9])).sum() + features.sum()

        def build():
            return Head()

        def run(model):
            return model(f32(3, 1, 3, 3), f32(3))
        """,
    "a single picture": """
        model = seeded(nn.Sequential(nn.Conv2d(1, 2, 2), nn.MaxPool2d(2), nn.ConvTranspose2d(2, 1, 2)))
        result = model(torch.ones(1, 5, 5))
        """,
}


@pytest.mark.parametrize("name", SAME_AS_PYTORCH)
def test_the_port_gives_the_same_values(behaves, name):
    behaves(SAME_AS_PYTORCH[name], gradients=False)


@pytest.mark.parametrize("name", WITH_GRADIENTS)
def test_the_port_gives_the_same_gradients(behaves, name):
    behaves(WITH_GRADIENTS[name])


@pytest.mark.parametrize(
    "code",
    [
        "def block(channels, reduction=16):\n    return nn.Linear(channels, channels // reduction)\nblock(64)",
        "def head(width, classes=0):\n    return nn.Linear(width, classes) if classes else None",
        "def head(config):\n    return nn.Linear(config.width, config.text.classes)",
        "def decayed(model: nn.Module):\n    return [p for p in model.get_parameters() if p.dim() > 1]",
        "def tune(args):\n    args.momentum = 0.5",
    ],
)
def test_ordinary_code_needs_no_helper_and_no_cast(ported, code):
    text = ported(code)
    assert "ms_compat" not in text and "int(" not in text


def test_a_state_dict_that_is_only_stored_stays_as_written(ported):
    text = ported("model = nn.LayerNorm(2)\nstate = {'model': model.state_dict()}\ntorch.save(state, 'run.pt')")
    assert "model.state_dict()" in text


def test_a_buffer_is_registered(ported):
    code = (
        "class Net(nn.Module):\n    def __init__(self, steps):\n        self.steps = nn.Buffer(steps, persistent=False)"
    )
    assert 'self.register_buffer("steps", steps, persistent=False)' in ported(code)
