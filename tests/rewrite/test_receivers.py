"""Other objects have methods with a tensor's names."""

import pytest


@pytest.mark.parametrize(
    "code",
    [
        "a = np.ones(3)\nb = a.repeat(2).std() + a.size",
        "def f(a: np.ndarray):\n    return (a * 2)[1:].repeat(2, 0).max(1)",
        "def f(x: int):\n    from PIL import Image\n    return Image.open(x).resize((2, 2)).size",
        "def f(args):\n    return args.device, args.cuda, args.weight, args.bias, args.groups",
        "def f(line):\n    return line.split(',')",
        "def f(items):\n    items.sort(key=len)",
        "def f(a):\n    return a.astype('f4'), a.std()",
        "class Trainer:\n    def train(self):\n        self.forward()\n    def forward(self):\n        pass\nTrainer().train()",
    ],
)
def test_code_that_is_not_torchs_keeps_its_text(ported, code):
    assert ported(code) == code


def test_a_file_without_torch_is_left_alone(port_tree):
    source = "def f(model, x):\n    model.train()\n    return x.repeat(2).std(), x.view(1), x.clone()\n"
    assert port_tree({"a.py": source})["a.py"].text == source


def test_usage_is_evidence(ported):
    assert "x.shape[0]" in ported("def f(x):\n    return x.size(0)")
    assert "call_" not in ported("def f(x):\n    y = x.unsqueeze(0)\n    return x.repeat(2, 1)")


def test_a_variable_that_changes_kind(ported):
    text = ported("x = np.ones(3)\na = x.repeat(2)\nx = torch.from_numpy(x)\nb = x.repeat(2)")
    assert "a = x.repeat(2)" in text
    assert "b = x.repeat(2)" not in text


def test_an_unknown_receiver_gets_a_form_right_for_both(behaves):
    behaves("""
        def spread(box):
            return box["value"].repeat(2).std()

        def run():
            boxes = eval("[{'value': a}, {'value': b}]", {"a": f32(3), "b": np.arange(3.0)})
            return [spread(box) for box in boxes]
    """)


def test_train_on_an_unknown_receiver(behaves):
    behaves("""
        class Trainer:
            def train(self):
                return "trained"

        def start(thing):
            return thing.train()

        def run():
            first, second = map(start, [Trainer(), net().eval()])
            return [first, second.training]
    """)


def test_a_modules_own_method_wins_over_torchs(behaves):
    behaves("""
        class Counter(nn.Module):
            def size(self, axis):
                return axis + 1

        def run():
            return Counter().size(2)
    """)


def test_named_results(behaves):
    behaves("x = f32(3, 4)\nbest = x.max(dim=1)\nresult = [best.values, best.indices, torch.topk(x, 2).indices]")


def test_numpy_operands_and_formats(behaves):
    behaves(
        "x = f32(3)\nloss = x.sum()\nresult = [x.detach() * np.ones(3, 'f4'), f'{loss:.3f}', '{:.2f}'.format(loss)]"
    )


def test_a_layer_may_return_a_dict(behaves):
    code = "class Both(nn.Module):\n    def __init__(self, body):\n        super().__init__()\n        self.body = nn.Sequential(body)\n"
    code += "    def forward(self, x):\n        return list(self.body(x).values())\n"
    code += "class Named(nn.Module):\n    def forward(self, x):\n        return {'a': x * 2}\n"
    behaves(code + "result = Both(Named())(f32(2))")


def test_a_generic_in_an_annotation_can_be_evaluated(behaves):
    code = "class Gate(nn.Module):\n    fused: torch.jit.Final[bool]\n    loader: torch.utils.data.DataLoader[torch.Tensor]\n"
    behaves(code + "class Rows(torch.utils.data.Dataset[int]):\n    pass\nresult = len(Gate.__annotations__)")


def test_a_total_that_may_still_be_a_number_takes_a_format(behaves):
    code = (
        "def show(flag):\n    total = 0\n    if flag:\n        total = torch.ones(())\n    return f'{total / 2:.2f}'\n"
    )
    behaves(code + "result = [show(False), show(True)]")


def test_a_file_without_torch_is_ported_for_the_tensors_that_reach_it(port_tree):
    files = {
        "tools.py": "def spread(model, x):\n    model.eval()\n    return x.std()\n",
        "main.py": "import torch\nfrom tools import spread\nspread(torch.nn.ReLU(), torch.ones(3))\n",
    }
    text = port_tree(files)["tools.py"].text
    assert "model.set_train(False)" in text and "x.std()" not in text


def test_results_that_passed_through_unseen_code(behaves):
    behaves("""
        import json, types

        def run():
            best, spectrum = map(lambda item: item, [f32(3, 4).max(1), torch.fft.fft(f32(4))])
            other = next(map(lambda item: item, [types.SimpleNamespace(values=7)]))
            return [best.values, best.indices, other.values, abs(spectrum), abs(json.loads("-2"))]
    """)


def test_a_mixin_calls_the_methods_of_the_module_that_it_joins(behaves):
    behaves("""
        class Sized:
            def count(self):
                return sum(p.numel() for p in self.parameters()), len(list(self.children()))

        class Net(Sized, nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.BatchNorm1d(3)

        result = Net().count()
    """)


ENGINE = """
class Engine:
    def train(self, state, epochs):
        model, optimizer = state["model"], state["optimizer"]
        model.train()
        was_training = model.training
        optimizer.zero_grad()
        model.eval()
        return [was_training, model.training, model(state["x"].cuda() if state["config"].cuda else state["x"])]

class Config:
    cuda, alpha = False, 3

layer = nn.Sequential(nn.Dropout(0.5), nn.LeakyReLU(), nn.BatchNorm1d(2))
state = {"model": layer, "optimizer": torch.optim.SGD(layer.parameters(), 0.1), "config": Config(), "x": f32(3, 2)}
config = state["config"]
result = [Engine().train(state, 1), config.alpha]
"""


def test_what_shares_a_dict_is_told_by_its_name_and_use(behaves):
    assert "ms_compat.call_" not in behaves(ENGINE)


def test_an_own_method_that_fits_the_call_keeps_the_helper(behaves):
    code = """
        class Pair:
            mode = "train"

            def eval(self):
                self.mode = "eval"

        models = {"pair": Pair(), "net": nn.Dropout(0.5)}
        for name in models:
            model = models[name]
            model.eval()
        result = [models["pair"].mode == "eval", models["net"].training]
    """
    assert "ms_compat.call_eval(model)" in behaves(code)
