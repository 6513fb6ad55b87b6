"""Layers as real code uses them: subclassed, inspected, changed after they are built. Both frameworks run each program."""

import pytest

from porter.doctor.programs import Program, code_body
from porter.doctor.running import run_programs
from porter.mapping import load_table
from porter.mapping.schema import Sample

WITH_GRADIENTS = {
    "a convolution's subclass reads and changes its settings": """
        class Same(nn.Conv1d):
            def __init__(self, *args):
                super().__init__(*args)
                self.padding = (self.dilation[0] * (self.kernel_size[0] - 1) // 2,)

            def forward(self, x):
                return self._conv_forward(x, self.weight * self.groups, self.bias) + super().forward(x)

        def build():
            return Same(4, 2, 3, 1, 0, 2, 2)

        def run(model):
            return model(f32(2, 4, 7))
        """,
    "a transposed convolution takes an output size": """
        layer = seeded(nn.ConvTranspose2d(*[2, 3, 3, 2, 1]))
        result = layer(f32(1, 2, 3, 3), output_size=(6, 5))
        """,
    "an overridden reset_parameters gives the first weights": """
        class Ones(nn.Linear):
            def reset_parameters(self):
                super().reset_parameters()
                nn.init.ones_(self.weight)

        class Twos(nn.Conv2d):
            def reset_parameters(self):
                nn.init.constant_(self.weight, 2)

        class Threes(nn.LayerNorm):
            def reset_parameters(self):
                super().reset_parameters()
                nn.init.constant_(self.weight, 3)

        result = [Ones(2, 2, False)(f32(2)), Twos(1, 1, 2, bias=False)(f32(1, 1, 2, 2)), Threes(3)(f32(3))]
        """,
    "a convolution's settings change": """
        def build():
            model = nn.Sequential(nn.Conv2d(2, 2, 3, 2, 1), nn.Conv2d(2, 2, 3, padding=1, bias=False))
            for layer in model.modules():
                if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
                    layer.stride, layer.dilation, layer.padding = (1, 1), (2, 2), (2, 2)
            model[1].padding_mode = "circular"
            model[1].bias = nn.Parameter(torch.ones(2))
            return model

        def run(model):
            return model(f32(1, 2, 5, 5))
        """,
    "a norm's settings change": """
        def build():
            model = nn.Sequential(nn.BatchNorm3d(2), nn.Flatten(2), nn.BatchNorm1d(2), nn.LayerNorm(4))
            for layer in model.modules():
                if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                    layer.momentum = 0.6
                    layer.eps = 0.2
            model[3].eps = 0.5
            return model

        def run(model):
            return model(f32(3, 2, 1, 2, 2))
        """,
    "a pool's and a dropout's settings change": """
        pool, mean, drop = nn.MaxPool2d(2, padding=1), nn.AvgPool1d(3, 2, 1, count_include_pad=False), nn.Dropout(0.5)
        pool.ceil_mode = True
        pool.kernel_size = 3
        mean.stride = (1,)
        drop.p = 1.0
        result = [pool(f32(1, 1, 6, 6)), mean(f32(1, 1, 6)), drop(f32(9))]
        """,
    "settings that are assigned later count": """
        def unreduced(loss):
            loss.reduction = "none"
            return loss

        soft, unit = nn.Softmax(1), nn.ELU()
        soft.dim, unit.alpha = 0, 0.5
        result = [unreduced(nn.MSELoss())(f32(3), f32(3)), soft(f32(2, 3)), unit(f32(6))]
        """,
    "a byte mask from another function is inverted bit by bit": """
        def positive_part(x):
            return (x > 0).byte()

        result = (~positive_part(f32(6))).float()
        """,
    "a NumPy function of a tensor is assigned to it": """
        result = torch.arange(6.0).view(2, 3)
        result[:, ::2] = np.sin(result[:, ::2])
        """,
    "1-D pools take a single sample": """
        pools = [nn.AdaptiveAvgPool1d(1), nn.AdaptiveMaxPool1d(1), nn.AvgPool1d(2), nn.MaxPool1d(2)]
        result = [pool(f32(3, 4)) for pool in pools]
        """,
    "a negative amount pads alike on every call": """
        amount = -1
        result = [F.pad(f32(2, 4), (amount, 2)) for _ in range(3)] + [F.pad(f32(1, 2, 4), (-1, 2), "circular")]
        """,
    "a class that is masked out does not spoil the loss": """
        scores = f32(4, 3).masked_fill(torch.arange(3) == 2, -math.inf)
        result = nn.CrossEntropyLoss()(scores, i64(4, high=2))
        """,
    "a weight-normed layer is copied with its hook": """
        import copy

        with torch.no_grad():
            layer = nn.utils.weight_norm(seeded(nn.Conv1d(2, 2, 1)))
        twin = copy.deepcopy(layer)
        nn.init.ones_(twin.weight_g)
        result = [layer(f32(1, 2, 3)), twin(f32(1, 2, 3)), [name for name, _ in twin.named_parameters()]]
        """,
    "an LSTM runs in float64": """
        result = seeded(nn.LSTM(2, 2)).double()(f64(3, 1, 2))
        """,
}
WITHOUT_GRADIENTS = {
    "stock layers show PyTorch's attributes": """
        convs = [nn.Conv1d(2, 2, 3, 2, 1), nn.Conv2d(2, 2, 3, padding=(1, 2)), nn.Conv3d(2, 2, 1), nn.ConvTranspose3d(2, 2, 3, 2, 1)]
        pools = [nn.MaxPool1d(3, 2, 1), nn.MaxPool2d((2, 3)), nn.MaxPool3d(3, 2, 1), nn.AvgPool1d(2), nn.AvgPool2d(3, 1, 1, True)]
        norm, table = nn.BatchNorm2d(2, affine=False), nn.Embedding(3, 2)
        result = [
            [[c.kernel_size, c.stride, c.padding, c.dilation, c.output_padding, c.padding_mode, c.transposed] for c in convs],
            [[p.kernel_size, p.stride, p.padding, p.ceil_mode] for p in pools],
            [norm.affine, norm.track_running_stats, norm.momentum, table.max_norm, table.padding_idx],
            [nn.LeakyReLU(0.3).negative_slope, nn.PReLU(2).num_parameters, nn.MSELoss(reduction="sum").reduction],
        ]
        """,
    "an instance norm lists only the tensors that PyTorch has": """
        plain, full = nn.InstanceNorm2d(2), nn.InstanceNorm2d(2, affine=True, track_running_stats=True)
        result = [plain.weight is None, dict(plain.named_parameters()), dict(full.named_parameters()), full.running_var]
        """,
}
RANDOM = {
    "reset_parameters starts a stock layer again": """
        model = nn.Sequential(nn.Linear(20, 300), nn.Conv1d(9, 300, 2), nn.Embedding(30, 30), nn.BatchNorm3d(300), nn.ReLU())
        for parameter in model.parameters():
            nn.init.constant_(parameter, 7)
        for layer in model.modules():
            if hasattr(layer, "reset_parameters"):
                layer.reset_parameters()
        result = [parameter.flatten() for parameter in model.parameters()]
        """,
}
PROGRAMS = [
    Program("layers", name, code_body(code), sample)
    for group, sample in (
        (WITH_GRADIENTS, Sample()),
        (WITHOUT_GRADIENTS, Sample(gradients=False)),
        (RANDOM, Sample(gradients=False, random=True)),
    )
    for name, code in group.items()
]


@pytest.fixture(scope="module")
def trials():
    return {trial.program.spelling: trial for trial in run_programs(load_table(), PROGRAMS)}


@pytest.mark.parametrize("name", [program.spelling for program in PROGRAMS])
def test_the_port_does_what_pytorch_does(trials, name):
    assert trials[name].verdict == "passes", f"{trials[name].detail}\n{trials[name].ported}"


def test_common_spellings_use_stock_layers_and_operators():
    code = """
        model = nn.Sequential(nn.Conv2d(2, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(3, 2, 1), nn.Dropout(0.0))
        x = F.interpolate(F.pad(seeded(model)(f32(2, 2, 6, 6)), (1, 1)), scale_factor=2)
        x = F.adaptive_avg_pool2d(F.max_pool2d(F.gelu(x), 3, 2), 1).flatten(1)
        result = F.log_softmax(x, dim=1)
        """
    (trial,) = run_programs(load_table(), [Program("layers", "stock", code_body(code), Sample())])
    assert trial.verdict == "passes", trial.detail
    assert "ms_compat." not in trial.ported.partition("def run")[2]
