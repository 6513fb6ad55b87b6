"""Native forms that rest on a proof: each with a case where the proof fails and the helper must stay."""

import textwrap
from pathlib import PurePosixPath

import pytest

from porter.analysis.names.modules import Project
from porter.analysis.source.file import Source
from porter.mapping import load_table
from porter.rewrite.file import port_file

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 2)
        self.norm = nn.BatchNorm1d(2)

    def forward(self, x):
        return self.norm(self.fc(x))
"""


def with_net(code):
    return NET + textwrap.dedent(code)


def script(code):
    body = textwrap.indent(textwrap.dedent(code).strip("\n"), "    ")
    return f"{NET}\ndef main():\n{body}\n\nif __name__ == '__main__':\n    parser.parse_args()\n    main()\n"


def test_stock_listings_of_parameters_give_pytorchs_answers(behaves):
    code = """
        model, other = Net(), Net()
        for p in model.fc.parameters():
            p.requires_grad = False
        for p in other.parameters():
            p.requires_grad = False
        trained = list(filter(lambda p: p.requires_grad, model.parameters()))
        result = [len(trained), ops_free(next(model.parameters()).dtype), len([p for p in other.parameters() if p.requires_grad])]
    """
    text = behaves("ops_free = lambda dtype: dtype == torch.float32\n" + with_net(code))
    assert "list(model.trainable_params())" in text
    assert "ms_compat.parameters" not in text


@pytest.mark.parametrize(
    ("setup", "is_stock"),
    [
        ("x = torch.zeros(2, requires_grad=False)", True),
        ("model.fc.weight.requires_grad = False", False),
        ("model.fc.requires_grad_(flag)", False),
        ("model.scale = nn.Parameter(\n    torch.ones(1),\n    requires_grad=False,\n)", False),
    ],
)
def test_groups_get_trainable_parameters_unless_one_may_be_frozen(ported, setup, is_stock):
    text = ported(f"{NET}\nmodel = Net()\n{setup}\ntorch.optim.Adam([{{'params': model.parameters()}}])")
    assert ("model.trainable_params()" in text) is is_stock


def test_freezing_in_another_script_does_not_count(port_tree):
    train = "import torch\nfrom torch import nn\n" + script("torch.optim.Adam(Net().parameters())")
    freezing = "def freeze(p):\n    p.requires_grad = False\n"
    assert "trainable_params" in port_tree({"train.py": train, "tune.py": freezing})["train.py"].text
    assert (
        "trainable_params" not in port_tree({"train.py": f"import tune\n{train}", "tune.py": freezing})["train.py"].text
    )


EVALUATION = """
model = Net()
with torch.no_grad():  # only a look
    print(model(torch.ones(2, 3)))
"""
STEP = """
optimizer = torch.optim.Adam(model.parameters())
for _ in range(2):
    optimizer.zero_grad()
    out = model(torch.randn(4, 3))
    {}
    loss = (out - goal).sum()
    loss.backward()
    optimizer.step()
"""


def test_no_grad_goes_where_nothing_records(ported):
    text = ported(script(EVALUATION + STEP.format("goal = 1")))
    assert "    # only a look\n    print(model(ops.ones((2, 3))))\n" in text
    assert "no_grad" not in text


@pytest.mark.parametrize(
    "code",
    [
        script(EVALUATION + "model(torch.ones(2, 3)).sum().backward()"),
        script("model = Net()" + STEP.format("with torch.no_grad():\n        goal = out * 2")),
        "@torch.no_grad()\ndef twice(x):\n    return x * 2\n"
        + script("model = Net()" + STEP.format("goal = twice(out)")),
        NET + "def evaluate(model, x):\n    with torch.no_grad():\n        return model(x)\n",
        script(EVALUATION).replace("parser.parse_args()", "pass"),
        "@torch.no_grad()\ndef twice(x):\n    return x * 2\n" + script("Net()").replace("self.fc(x)", "twice(x)"),
    ],
    ids=["tape", "in the step", "called by the step", "no script", "a library's demonstration", "called by a layer"],
)
def test_no_grad_stays_where_something_may_record(ported, code):
    assert "ms_compat.no_grad()" in ported(code)


def test_a_device_is_its_name(ported):
    code = """
        def run(device: torch.device, rank):
            print(device, torch.device("cuda", rank))
        available = torch.accelerator.is_available()
        if available:
            device = torch.accelerator.current_accelerator()
        else:
            device = torch.device("cpu")
        run(device, 0)
    """
    text = ported(code)
    assert 'def run(device: str, rank):\n    print(device, f"cuda:{rank}")' in text
    assert 'if available:\n    device = "cuda"\nelse:\n    device = "cpu"' in text


@pytest.mark.parametrize("name", ["device", "where"])
def test_a_device_whose_type_is_read_stays_an_object(behaves, name):
    behaves(f"{name} = torch.device('cuda:1')\nresult = [{name}.type, {name}.index]")


def test_the_accelerator_is_seeded_once(ported):
    code = "torch.manual_seed(seed)\nif torch.cuda.is_available():\n    torch.cuda.manual_seed_all({})\nprint(1)"
    assert ported(code.format("seed")) == "ms_compat.manual_seed(seed)\nprint(1)"
    assert "seed_accelerator" in ported(code.format("seed + 1"))


def test_data_parallel_goes_where_nothing_sees_the_wrapper(ported):
    code = "model = nn.DataParallel(Net())\nprint({})"
    assert "model = Net().set_train()" in ported(script(code.format("model(torch.ones(2, 3))")))
    for use in ("model.module", "model.state_dict()"):
        assert "ms_compat.DataParallel" in ported(script(code.format(use)))


def test_branches_that_became_equal_are_one(ported):
    code = "def f(x, flag):\n    if flag:\n        y = torch.relu(x).cuda()\n    else:\n        y = torch.relu(x)\n    return y"
    assert ported(code) == "def f(x, flag):\n    y = ops.relu(x)\n    return y"


def test_layers_picked_by_their_class_name_are_initialized_natively(behaves):
    code = """
        def fill(m):
            name = m.__class__.__name__
            if name.find("Conv") != -1 or "Linear" in name:
                nn.init.constant_(m.weight, 0.5)
            elif name.find("BatchNorm") != -1:
                nn.init.constant_(m.weight, 2.0)

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), nn.BatchNorm1d(2), nn.Linear(3, 2, False))

        model = Model()
        model.apply(fill)
        result = [model.layers(f32(4, 2, 3)), len(list(model.parameters()))]
    """
    text = behaves(textwrap.dedent(code))
    assert "m.weight.set_data(" in text
    assert "m.gamma.set_data(" in text


def test_a_batch_norm_of_the_projects_keeps_the_helper(ported):
    code = "class FrozenBatchNorm(nn.Module):\n    pass\ndef f(m):\n    if 'BatchNorm' in type(m).__name__:\n        m.weight.data.fill_(1)"
    assert "layer_parameter" in ported(code)


def test_a_cell_loads_another_cells_state_itself(behaves):
    code = """
        model, target = Net(), Net()
        seeded(model)
        model(f32(4, 3))
        target.load_state_dict(model.state_dict())
        model(f32(4, 3) * 5)
        result = [target.eval()(f32(4, 3)), model.eval()(f32(4, 3))]
    """
    assert "target.load_state_dict(model.state_dict())" in behaves(with_net(code), gradients=False)


def test_einsum_as_a_product_or_a_permutation(behaves):
    code = """
        a, b, c = f32(2, 3, 4), f32(2, 5, 4), f32(4, 3)
        result = [
            torch.einsum("bid,bjd->bij", a, b), torch.einsum("b i d, b j d -> b j i", [a, b]),
            torch.einsum("bid,dk->bik", a, c), torch.einsum("bid,bid->bi", a, a + 1), torch.einsum("abc->cab", a),
        ]
    """
    assert "einsum" not in behaves(textwrap.dedent(code))


@pytest.mark.parametrize("equation", ["ibd,jbd->ijb", "bid,bjd->ij", "bii,bij->bij", "bid,cjd->bij"])
def test_any_other_einsum_keeps_the_helper(ported, equation):
    assert "ms_compat.einsum" in ported(f"y = torch.einsum('{equation}', a, b)")


@pytest.mark.parametrize(("use", "is_stock"), [("Squares()", True), ("train_set + Squares()", False)])
def test_a_data_set_derives_from_mindspores(behaves, use, is_stock):
    code = f"""
        class Squares(torch.utils.data.Dataset):
            def __init__(self):
                super().__init__()
            def __getitem__(self, i):
                return i * i
            def __len__(self):
                return 3
        train_set = Squares()
        loader = torch.utils.data.DataLoader({use}, 2)
        result = [list(loader), isinstance(loader, torch.utils.data.DataLoader), isinstance(train_set, torch.utils.data.Dataset)]
    """
    assert ("(ms.dataset.dataloader.Dataset):" in behaves(textwrap.dedent(code), gradients=False)) is is_stock


def test_a_row_takes_a_value_with_few_enough_axes_natively(behaves):
    code = """
        table = torch.zeros(3, 4)
        for i in range(3):
            table[i, 1:3] = i + torch.arange(2)
        rows = torch.zeros(2, 4)
        rows[1] = f32(1, 4)
        result = [table, rows]
    """
    text = behaves(textwrap.dedent(code))
    assert "writable(table)" not in text
    assert "writable(rows)" in text


def test_one_numpy_number_is_a_float(behaves):
    assert "float(np.sqrt(2))" in behaves("result = np.sqrt(2) * torch.ones(2)")


def test_a_bare_module_takes_children_by_assignment(behaves):
    code = "holder = nn.Module()\nholder.fc = nn.Linear(3, 2)\nresult = seeded(holder).fc(f32(2, 3))"
    assert "holder.fc = nn.Dense(3, 2)" in behaves(code)


@pytest.mark.parametrize(
    ("part", "keeps_some"),
    [
        ("x[nearest(x) + torch.arange(3)]", True),
        ("x[x.sort(0).indices]", True),
        ("x[-n:]", True),
        ("x[: args.k]", True),
        ("x[i : i + n]", True),
        ("x[torch.max(x > 0, x < -1)[1]]", False),
        ("x[x.topk(2)[0]]", False),
        ("x[: int((x > 0).sum())]", False),
        ("x[i : i + 1 - n]", False),
    ],
)
def test_positions_and_slices_of_some_length_are_no_sign_of_emptiness(ported, part, keeps_some):
    code = f"""
        def nearest(x):
            _, positions = x.topk(3)
            return positions.view(-1)

        def f(x: torch.Tensor, n, args):
            for i in range(0, len(x), n):
                print({part}.mean())
    """
    assert ("mean_of" not in ported(code)) is keeps_some


BLOCKS = """
class Block(nn.Module):
    def __init__(self, width, norm_layer=None):
        super().__init__()
        self.norm = norm_layer({arguments})

    def forward(self, x):
        return self.norm(x)

class Model(nn.Module):
    def __init__(self, norm_layer=None):
        super().__init__()
        if norm_layer is None:
            norm_layer = nn.BatchNorm1d
        self._norm_layer = norm_layer
        self.block = Block(3, self._norm_layer)

model = Model()
model.block(f32(4, 3))
result = model.eval().block(f32(4, 3))
"""


@pytest.mark.parametrize(("arguments", "home"), [("width", "nn"), ("width, momentum=0.3", "ms_compat")])
def test_a_norm_class_that_only_gets_a_width_is_stock(behaves, arguments, home):
    assert f"norm_layer = {home}.BatchNorm1d" in behaves(BLOCKS.format(arguments=arguments))


@pytest.mark.parametrize(("labels", "is_plain"), [("y.cuda()", True), ("y[y > 0]", False), ("y.max()", False)])
def test_a_comparison_with_a_batch_has_elements(ported, labels, is_plain):
    code = f"for x, y in loader:\n    labels = {labels}\n    print(torch.relu(unseen.model(x)).eq(labels).sum())"
    assert ("sum_of" not in ported(code)) is is_plain


def test_a_list_of_likely_numbers_is_cast(behaves):
    code = "def make(v=0.5):\n    return torch.FloatTensor([v, 1])\nresult = [make(), globals().get('f', make)(torch.ones(1))]"
    assert "FloatTensor" not in behaves(code, gradients=False)


@pytest.mark.parametrize(("use", "is_stock"), [("print(p.numel())", True), ("kept.append(p.data)", False)])
def test_a_late_initializer_is_stock_unless_listed_parameters_are_kept(ported, use, is_stock):
    code = f"""
        def reset(layer: nn.Linear):
            nn.init.zeros_(layer.bias)

        def look(model: nn.Module, kept):
            for p in model.parameters():
                {use}
    """
    assert ("layer.bias.set_data(" in ported(code)) is is_stock


@pytest.mark.parametrize(
    ("use", "is_stock"), [("act(x)", True), ("act is F.relu", False), ("[act(x, True), x]", False)]
)
def test_an_activation_as_a_value(behaves, use, is_stock):
    code = f"x = f32(3) * 1\nchoices = {{'relu': F.relu, 'gelu': F.gelu}}\nact = choices['relu']\nresult = [{use}, choices['gelu'](x)]"
    assert ("'relu': ops.relu" in behaves(code, gradients=False)) is is_stock


def test_another_objects_device_gets_its_type_where_it_is_read(behaves):
    code = """
        class Runner:
            def __init__(self):
                self.device = torch.device("cuda:1")

        result = Runner().device.type
    """
    assert 'self.device = "cuda:1"' in behaves(textwrap.dedent(code))


@pytest.mark.parametrize(("base", "is_stock"), [("object", True), ("nn.Module", False)])
def test_what_is_called_is_a_model_beside_a_trainers_own_methods(ported, base, is_stock):
    code = f"""
        class Trainer({base}):
            def train(self, model, x):
                model.train()
                return model(x)

            def eval(self, model=None, x=None):
                model.eval()
                return model(x)
    """
    text = ported(code)
    assert "model.set_train()" in text
    assert ("model.set_train(False)" in text) is is_stock


def test_a_cast_to_a_legacy_type_names_the_dtype(behaves):
    code = """
        x = f32(3) * 4
        result = [(x > 0).type(torch.FloatTensor), x.type(torch.LongTensor) * x, x.type(torch.DoubleTensor)]
    """
    assert "ms_compat" not in behaves(code)


BLOCK = """
class Block(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(width, width), nn.BatchNorm1d(width))
"""


@pytest.mark.parametrize(
    "change",
    [
        "block = Block(3)",
        "block = Block(3)\nblock.add_module('gate', nn.Sigmoid())",
        "block = Block(3)\nblock.gate = nn.Sigmoid()",
        "block = Block(3)\nblock.append(nn.Sigmoid())",
        "class Gated(Block):\n    def __init__(self):\n        super().__init__(3)\n        self.gate = nn.Sigmoid()\nblock = Gated()",
        "class Gated(Block):\n    def __init__(self):\n        super().__init__(3)\n        self.add_module('gate', nn.Sigmoid())\nblock = Gated()",
        "class Gated(Block):\n    def __init__(self, gate):\n        super().__init__(3)\n        self.gate = gate\nblock = Gated(*[nn.Sigmoid()])",
        "def gated(model, gate):\n    model.gate = gate\n    return model\nblock = gated(Block(3), nn.Sigmoid())",
    ],
)
def test_a_sequence_of_fixed_children_derives_from_the_stock_class_and_runs_later_ones(behaves, change):
    assert "class Block(nn.SequentialCell)" in behaves(f"{BLOCK}{change}\nresult = seeded(block)(f32(4, 3))")


def test_a_sequence_that_adds_its_own_children_keeps_the_helper(behaves):
    code = f"{BLOCK}        self.gate = nn.Sigmoid()\nresult = seeded(Block(3))(f32(4, 3))"
    assert "class Block(ms_compat.Sequential)" in behaves(code)


@pytest.mark.parametrize(("other", "is_stock"), [("InstanceNorm1d", True), ("BatchNorm1d", False)])
def test_a_norm_class_that_is_compared(behaves, other, is_stock):
    code = f"""
        import functools
        def block(norm_layer=nn.BatchNorm1d):
            if type(norm_layer) == functools.partial:
                bias = norm_layer.func == nn.{other}
            else:
                bias = norm_layer == nn.{other}
            return nn.Sequential(nn.Linear(3, 2, bias=bias), norm_layer(2))
        model = seeded(block())
        result = [model(f32(4, 3)), model[0].bias is None]
    """
    assert ("norm_layer=nn.BatchNorm1d" in behaves(code)) is is_stock


@pytest.mark.parametrize(("use", "is_plain"), [("x.to(device)", True), ("place(device)", False)])
def test_a_device_that_only_places_tensors_is_a_name(ported, use, is_plain):
    code = f"def place(dev):\n    return dev.type\ndef run():\n    device = torch.device('cpu')\n    x = torch.ones(2)\n    return {use}"
    assert ("ms_compat.Device" not in ported(code)) is is_plain


@pytest.mark.parametrize(("made", "is_plain"), [("item['boxes'].copy()", True), ("copy.copy(item['boxes'])", False)])
def test_what_a_copy_method_gives_is_no_tensor(ported, made, is_plain):
    code = f"import copy\ndef scale(item):\n    boxes = {made}\n    boxes[:, 0] = 1\n    return boxes, torch.ones(1)"
    assert ("writable" not in ported(code)) is is_plain


WITH_NORM_CLASS = """
class Block(nn.Module):
    def __init__(self, norm_layer=nn.GroupNorm):
        super().__init__()
        self.norm = norm_layer(1, 2)
        nn.init.constant_(self.norm.weight, 0.5)

result = [Block().norm(f32(3, 2))]
"""


def test_what_a_norm_class_builds_has_a_gamma(behaves, ported):
    assert "self.norm.gamma.set_data(" in behaves(WITH_NORM_CLASS)
    assert "layer_parameter" in ported(WITH_NORM_CLASS + "class FrozenBatchNorm(nn.Module): ...")


KEEPERS = """
import copy, pickle

class Vocabulary:
    def __init__(self):
        self.numbers = {"a": 1}

class Holder:
    def __init__(self, kept):
        self.kept = kept

class NetConfig:
    def __init__(self):
        self.widths = [2]

    def as_dict(self):
        return copy.deepcopy(self.__dict__)

words = pickle.loads(pickle.dumps(Vocabulary()))
holder = pickle.loads(pickle.dumps(Holder(seeded(nn.Linear(2, 2)))))
result = [words.numbers["a"], holder.kept(f32(1, 2)), NetConfig().as_dict()["widths"]]
"""


def test_only_what_may_hold_a_layer_is_pickled_and_copied_by_helpers(ported):
    text = ported(KEEPERS)
    assert text.count("ms_compat.picklable(") == text.count("ms_compat.picklable(Holder(") == 1
    assert "ms_compat.deepcopy" not in text


@pytest.mark.parametrize(
    ("call", "is_stock"), [("", True), ("def retrain(model):\n    model.apply(init_weights)", False)]
)
def test_an_initializer_that_the_project_never_runs_may_give_new_memory(ported, call, is_stock):
    code = """
        def init_weights(m):
            if isinstance(m, nn.Linear):
                nn.init.zeros_(m.bias)

        def kept(model):
            return [p.data for p in model.parameters()]
    """
    assert ("m.bias.set_data(" in ported(textwrap.dedent(code) + call)) is is_stock


def test_an_argument_that_no_tensor_takes_keeps_the_call(ported):
    code = """
        def store(table, matrix, x):
            table.put(b"key", torch.zeros(1))
            return matrix.dot(np.eye(2)), matrix.dot(x)
    """
    text = ported(code)
    assert 'table.put(b"key"' in text and "matrix.dot(np.eye(2)), ms_compat.call_dot(matrix, x)" in text


@pytest.mark.parametrize(("layer", "is_stock"), [("nn.Linear(2, 2)", True), ("nn.Conv1d(2, 2, 1)", False)])
def test_a_script_with_no_1d_convolution_shows_shapes_as_they_are(ported, layer, is_stock):
    code = f"""
        model = {layer}
        for p in model.parameters():
            print(p.shape)
        print(sum(p.numel() for p in model.parameters() if p.requires_grad))
    """
    text = ported(script(code))
    assert ("torch_layout" not in text) is is_stock
    assert "for p in model.get_parameters() if" in text


@pytest.mark.parametrize(("library", "is_plain"), [("torchvision", True), ("other", False)])
def test_a_library_that_is_known_to_be_harmless_leaves_the_script_native(library, is_plain):
    files = {
        f"{library}/datasets/digits.py": "class Digits:\n    def __init__(self, device):\n        self.kind = device.type\n",
        "main.py": f"import torch\nfrom {library}.datasets.digits import Digits\ndevice = torch.device('cpu')\nprint(device)\n",
    }
    sources = {PurePosixPath(path): Source(text) for path, text in files.items()}
    project = Project(sources, sources.__getitem__, ported_along=[library])
    text = port_file(project, load_table(), PurePosixPath("main.py")).text
    assert ("ms_compat.Device" not in text) is is_plain
