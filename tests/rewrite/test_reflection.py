import mindspore as ms
import pytest
import torch

import porter
from porter.compat.stand_ins import TORCH_VERSION
from porter.mapping import settings

LAYERS = "layers = [nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1), nn.ConvTranspose2d(1, 1, 1), nn.GELU(), nn.Linear(1, 1)]\n"


@pytest.mark.parametrize(
    "test",
    [
        "kind = type(m)\n    found = kind is nn.BatchNorm2d or kind in [nn.GELU, nn.Linear]",
        "kinds = (nn.Conv2d, nn.GELU)\n    found = type(m) in kinds",
        "found = {nn.Linear: 1, nn.ConvTranspose2d: 2}.get(m.__class__, 0)",
        "found = nn.Conv2d == type(m)",
        "found = issubclass(type(m), [(nn.BatchNorm2d, nn.GELU)][0])",
        "match m:\n        case nn.Linear():\n            found = 1\n        case _:\n            found = 0",
        "found = isinstance(m, {'norms': (nn.BatchNorm2d, nn.LayerNorm)}['norms'])",
        "found = isinstance(m, tuple(c for name, c in vars(nn).items() if name.startswith('Conv')))",
        "found = isinstance(m, tuple(c for name, c in nn.__dict__.items() if 'Norm' in name))",
        "kind = type(m)\n    found = kind.__name__ == 'ConvTranspose2d'",
        "found = type(m).__name__ in 'Linear,x'.split(',')",
    ],
)
def test_a_layers_class_is_recognised(behaves, test):
    behaves(f"{LAYERS}result = []\nfor m in layers:\n    {test}\n    result.append(found)")


def test_classes_that_are_only_tested_stay_stock(ported):
    text = ported("def f(m):\n    kinds = (nn.Conv2d, nn.GELU)\n    return isinstance(m, kinds), type(m) is int")
    assert "ms_compat" not in text


def test_tensor_and_parameter_in_variables(behaves):
    behaves("""
        Kinds = {'tensor': torch.Tensor, 'parameter': nn.Parameter}
        values = [i64(2), nn.Parameter(f32(2)), 1]
        result = [[isinstance(v, kind), type(v) is kind] for v in values for kind in Kinds.values()]
        result += [issubclass(Kinds['tensor'], int), issubclass(Kinds['parameter'], Kinds['tensor'])]
        result += [{Kinds['tensor']: 1}.get(type(f32(1)).__mro__[0])]
        result += [Kinds['tensor']([1, 2]), Kinds['parameter'](torch.ones(2), requires_grad=False).requires_grad]
    """)


@pytest.mark.parametrize(
    "code",
    [
        "x = f32(3, 4)\nresult = [getattr(x, name)() for name in ('std', 'var', 'sum')]",
        "def reduce(x: torch.Tensor, how):\n    return getattr(x, how)(dim=1)\nresult = reduce(f32(3, 4), ['std'][0])",
        "result = [getattr(p, 'grad', None) is None for p in {'a': f32(1), 'b': 2}.values()]",
        "result = [[hasattr(v, 'eval'), hasattr(v, 'cuda'), hasattr(v, 'forward')] for v in (nn.ReLU(), f32(1), 'a')]",
        "m = nn.BatchNorm1d(2)\nfor mode in ['eval']:\n    getattr(m, mode)()\nresult = m(f32(3, 2))",
        "m = nn.LayerNorm(2)\nresult = [getattr(m, name) for name, _ in m.named_parameters()]",
        "def patch(table):\n    table[0].forward = lambda x: x * 3\nm = nn.ReLU()\n[patch][0]([m])\nresult = m(f32(2))",
        "m = nn.ReLU()\nsetattr(m, 'forward', lambda x: x * 3)\nresult = m(f32(2))",
    ],
)
def test_members_go_by_pytorchs_names(behaves, code):
    behaves(code)


def test_names_that_mean_the_same_stay_plain(ported):
    source = """
        class Net(nn.Module):
            def forward(self, x, args, name):
                return getattr(self, f"layer{name}")(x), getattr(args, name), hasattr(x, "shape"), getattr(self, name)
    """
    assert "ms_compat" not in ported(source)


@pytest.mark.parametrize(("owner", "stock"), [("torch.Tensor", ms.Tensor(1.0)), ("torch.nn.Module", ms.nn.Cell())])
def test_members_said_to_be_in_both_frameworks_are(owner, stock):
    original = torch.ones(1) if owner == "torch.Tensor" else torch.nn.Module()
    for name in settings("reflection")["in_both"][owner]:
        assert hasattr(original, name) and hasattr(stock, name), name


@pytest.mark.parametrize(
    "code",
    [
        "result = [str(x.dtype) for x in (f32(1), i64(1), mask(1))] + [str(np.zeros(1).dtype)]",
        "x = f16(1)\nresult = [f'{x.dtype}', '%s' % x.dtype, '{}'.format(x.dtype), repr(x.dtype)]",
        "x = f64(1)\nresult = f32(1).to(getattr(torch, str(x.dtype).split('.')[1]))",
    ],
)
def test_dtypes_as_text(behaves, code):
    behaves(code)


@pytest.mark.parametrize(
    "code",
    [
        "def apply(lib, x):\n    return lib.cat([x, x], dim=1).std(), lib.nn.functional.gelu(x)\n"
        "result = apply(torch, f32(2, 2))",
        "result = getattr(nn, {'act': 'softplus'}['act'].capitalize())()(f32(3))",
        "result = nn.__dict__[['PixelShuffle'][0]](2)(f32(1, 4, 1, 1))",
        "p = nn.Parameter(f32(2))\nresult = getattr(torch.optim, ['Adam'][0])([p]).param_groups[0]['lr']",
        "result = [eval(text)(f32(1, 1, 4, 4)) for text in list(['nn.MaxPool2d(2)', 'F.gelu', 'torch.std'])]",
        "name = ['LeakyReLU'][0]\nresult = eval(f'nn.{name}()')(f32(5))",
        "result = getattr(nn, ['BatchNorm1d'][0])(2)(f32(3, 2))",
        "from torch.nn import LeakyReLU\n\ndef run():\n    return globals()[['LeakyReLU'][0]]()(f32(5))",
        "import importlib\nmodule, name = 'torch.nn.LeakyReLU'.rsplit('.', 1)\n"
        "result = getattr(importlib.import_module(module), name)()(f32(5))",
    ],
)
def test_names_that_are_looked_up_at_run_time(behaves, code):
    assert "# porter" not in behaves(code)


@pytest.mark.parametrize(
    "code",
    [
        "def f(name):\n    return hasattr(nn, name)",
        "def f():\n    return [torch]",
        "import operator\nspread = operator.methodcaller('std')",
        "exec('layer = nn.Linear(2, 2)')",
        "def f(x):\n    return eval('x.size(0)')",
        "def f(m):\n    return 'torch.nn' in str(type(m))",
        "def f(kind):\n    return 'forward' in vars(kind)",
        "import pydoc\npydoc.locate(input() or 'torch.nn.ReLU')",
    ],
)
def test_what_cannot_be_followed_is_marked(ported, code):
    assert "# porter: check C005" in ported(code)


def test_a_configuration_file_chooses_the_layers_and_a_rerun_follows_it(tmp_path):
    source, output = tmp_path / "source", tmp_path / "output"
    source.mkdir()
    (source / "build.py").write_text("from torch import nn\n\ndef build(text):\n    return eval(text)\n")
    for layer, other in (("Upsample", "ZeroPad2d"), ("ZeroPad2d", "Upsample")):
        (source / "model.yaml").write_text(f"head: [[-1, nn.{layer}, [2]]]  # was nn.{other}\n")
        porter.convert(source, output)
        text = (output / "build.py").read_text()
        assert f"{layer}=ms_compat.{layer}," in text and other not in text


def test_an_override_of_apply_casts_plain_tensors(behaves):
    behaves("""
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(1, 1)
                self.grid = torch.ones(2)

            def _apply(self, fn):
                self = super()._apply(fn)
                self.grid = fn(self.grid)
                return self

        def run():
            model = nn.Sequential(Head()).double()
            return model[0].grid, model[0].linear.weight.dtype == torch.float64
    """)


def test_the_version_is_stated_alike_and_compares_as_pytorchs(behaves):
    assert settings("reflection")["torch_version"] == TORCH_VERSION
    behaves("v = torch.__version__\nresult = [v >= '2.2', v < '10.0', v > (1, 13), v.split('.')[0]]")


def test_an_in_place_method_by_name_writes(behaves):
    behaves("result = f32(3) * 1\ngetattr(result, 'mul_')(2)")


def test_a_name_cut_out_of_the_text_of_a_class_is_marked(ported):
    code = "names = [str(layer.__class__).split('.')[-1] for layer in nn.Sequential(nn.Linear(1, 1))]"
    assert "# porter: check C005" in ported(code)
