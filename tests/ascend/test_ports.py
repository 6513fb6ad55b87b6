"""What an Ascend port reads like, and that it stays PyTorch's program where mint is not PyTorch."""

import pytest

WITH_TENSORS = """
def build():
    return nn.Sequential(
        nn.Conv1d(2, 4, 3, padding=1), nn.BatchNorm1d(4), nn.GroupNorm(2, 4, affine=False), nn.PReLU(), nn.LayerNorm(5)
    )
"""


def test_calls_keep_their_authors_spelling(ported):
    text = ported("""
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.conv = nn.Conv1d(width, 8, kernel_size=3, padding=1, bias=False)
                self.norm = nn.BatchNorm1d(8, momentum=0.3)
                self.act = nn.ReLU(inplace=True)
                self.norm.weight.requires_grad = False

            def forward(self, x, mask):
                x = self.act(self.norm(self.conv(x))).masked_fill(mask, float("-inf"))
                return torch.cat([F.softmax(x, dim=-1), x.tanh()], dim=1), x[mask].sum()
        """)
    for line in [
        "from mindspore.mint.nn import functional as F",
        "mint.nn.Conv1d(width, 8, kernel_size=3, padding=1, bias=False)",
        "mint.nn.BatchNorm1d(8, momentum=0.3)",
        "mint.nn.ReLU()",
        "self.norm.weight.requires_grad = False",
        "mint.cat([F.softmax(x, dim=-1), x.tanh()], dim=1), x[mask].sum()",
    ]:
        assert line in text
    assert "ms_compat" not in text


def test_f_is_left_to_an_author_who_uses_it_otherwise(ported):
    text = ported("def f(x):\n    B, F = x.shape\n    return torch.nn.functional.gelu(x) / F")
    assert "mint.nn.functional.gelu(x) / F" in text


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("F.pad(x, (1, 1), mode='circular')", "ms_compat.pad("),
        ("nn.Conv2d(1, 1, 3, padding=1, padding_mode='circular')", "ms_compat.MintConv2d("),
        ("F.interpolate(x, scale_factor=2)", "F.interpolate(x, scale_factor=2.0)"),
        ("F.interpolate(x, scale_factor=1.7)", "ms_compat.interpolate("),
        ("F.mish(x.double())", "ms_compat.mish("),
        ("nn.Conv2d(1, 1, **x.options)", "mint.nn.Conv2d(1, 1, **x.options)"),
        ("nn.Conv2d(1, 1, **{'device': None, **x.options})", "ms_compat.MintConv2d("),
        ("nn.Conv2d, nn.BatchNorm2d, F.relu", "mint.nn.Conv2d, ms_compat.MintBatchNorm2d, F.relu"),
        ("nn.Dropout(0.1, inplace=True)", "mint.nn.Dropout(0.1)"),
    ],
)
def test_mints_limits_are_conditions(ported, code, written):
    assert written in ported(f"def f(x: torch.Tensor):\n    return {code}")


def test_statistics_are_buffers_and_placeholders_are_none(behaves):
    behaves(
        WITH_TENSORS
        + """
def run(model):
    model(f32(3, 2, 5))
    names = [[name for name, _ in listing] for listing in (model.named_parameters(), model.named_buffers())]
    present = [getattr(layer, "weight") is not None for layer in model] + [layer.bias is None for layer in model[:3]]
    return [names, list(model.state_dict()), present, model[1].num_batches_tracked, model[0].weight.shape]
""",
        gradients=False,
    )


def test_classes_have_pytorchs_names(behaves):
    behaves("""
        layers = [nn.LayerNorm(2), nn.Embedding(2, 2), nn.Dropout(), nn.Conv2d(1, 1, 1, padding_mode="circular")]
        result = [type(layer).__name__ in ("LayerNorm", "Embedding", "Dropout", "Conv2d") for layer in layers]
        """)


def test_type_tests_find_the_portable_layers_too(behaves):
    behaves("""
        model = nn.Sequential(nn.LayerNorm(4), nn.TransformerEncoderLayer(4, 2, 8), nn.MaxPool2d([2, 2]), nn.MaxPool2d(2))
        norms = [layer.weight.shape for layer in model.modules() if isinstance(layer, nn.LayerNorm)]
        pools = [layer.padding for layer in model.modules() if isinstance(layer, nn.MaxPool2d)]
        linears = [layer.in_features for layer in model.modules() if isinstance(layer, nn.Linear)]
        result = [norms, pools, linears, [type(layer) is nn.MaxPool2d for layer in model]]
        """)


def test_a_subclass_and_a_class_as_a_value(behaves):
    behaves(
        """
class Scaled(nn.Conv2d):
    def forward(self, x):
        return self._conv_forward(x, self.weight * self.groups, self.bias)


def build(norm=nn.BatchNorm2d, act=nn.Tanh):
    return nn.Sequential(Scaled(2, 4, 3, groups=2), norm(4, device=None), act(), nn.ConvTranspose2d(4, 1, 2))


def run(model):
    return [model(f32(2, 2, 5, 5)), isinstance(model[0], nn.Conv2d), isinstance(model[1], nn.modules.batchnorm._BatchNorm)]
""",
        uses_tanh=True,
    )


def test_an_activation_as_a_value_works_in_place_when_asked(behaves):
    text = behaves("""
        def block(act):
            return nn.Sequential(act(inplace=True))

        x = f32(2, 3) * 4
        result = [block(act)(x + 1) for act in (nn.SiLU, nn.ReLU6, nn.ELU)]
        """)
    assert "(mint.nn.SiLU, mint.nn.ReLU6, mint.nn.ELU)" in text


def test_a_slice_with_a_step_needs_no_guard(behaves):
    assert "ms_compat.indexable" not in behaves("result = f32(2, 3, 4, 4)[:, 1:, ::2, 1::2] * 2")


def test_settings_that_change_later_take_effect(behaves):
    behaves("""
def build():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2))
    model[0].stride, model[1].momentum, model[2].ceil_mode = (2, 2), 0.5, True
    return nn.SyncBatchNorm.convert_sync_batchnorm(model)


def run(model):
    return [model(f32(2, 1, 7, 7)), model[1].running_mean]
""")


def test_spectral_norm_finds_the_output_axis(behaves):
    behaves(
        """
def build():
    return nn.utils.spectral_norm(nn.ConvTranspose2d(2, 3, 2))


def run(model):
    return list(model.weight_u.shape)
""",
        gradients=False,
        random=True,
    )
