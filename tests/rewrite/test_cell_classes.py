import textwrap

import pytest


def model(init, forward="return x", extra="", base="nn.Module", call="f32(4, 3)"):
    def block(code):
        return textwrap.indent(textwrap.dedent(code).strip("\n"), " " * 8)

    return (
        f"{textwrap.dedent(extra)}\nclass Model({base}):\n    def __init__(self):\n        super().__init__()\n{block(init)}\n\n"
        f"    def forward(self, x):\n{block(forward)}\n\ndef build():\n    return Model()\n\ndef run(model):\n    return model({call})\n"
    )


@pytest.mark.parametrize("name", ["cells", "phase", "shard", "_params", "recompute"])
def test_reserved_names(behaves, name):
    behaves(model(f"self.{name} = nn.Linear(3, 2)", f"return self.{name}(x) if hasattr(self, '{name}') else x"))


def test_a_reserved_name_for_a_buffer_and_a_flag(behaves):
    behaves(model("self.register_buffer('phase', torch.ones(3))\nself.requires_grad = True", "return x * self.phase"))


def test_assignment_to_buffers(behaves):
    init = """
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("cache", None, persistent=False)
    """
    forward = """
        self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        self.steps += 1
        self.cache = x.detach()
        self.last = self.mean
        return x + self.last + self.cache
    """
    behaves(
        model(init, forward).replace("return model(f32(4, 3))", "return [model(f32(4, 3)), list(model.state_dict())]")
    )


def test_tied_weights(behaves):
    init = "self.emb, self.head = nn.Embedding(5, 3), nn.Linear(3, 5, bias=False)\nself.emb.weight = self.head.weight"
    behaves(model(init, "return self.head(self.emb(x))", call="i64(4)"))


LAYERS = "self.body = nn.Sequential(nn.Conv1d(3, 4, 1), nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.LayerNorm(5))\n"


@pytest.mark.parametrize(
    "visit",
    [
        "for m in self.modules():\n    if isinstance(m, (nn.BatchNorm1d, nn.GroupNorm)):\n        m.weight.data.fill_(3)",
        "for m in self.modules():\n    if isinstance(m, nn.Conv1d) or isinstance(m, nn.LayerNorm):\n        nn.init.constant_(m.weight, 3)",
        "for m in self.modules():\n    if hasattr(m, 'weight') and m.weight is not None:\n        m.weight.data.fill_(3)",
        "for m in self.modules():\n    if type(m) == nn.BatchNorm1d:\n        m.running_var.fill_(3)",
        "self.apply(by_name)",
        "for name, p in self.named_parameters():\n    if 'bias' in name:\n        p.data.fill_(3)",
        "kinds = (nn.BatchNorm1d, nn.LayerNorm)\nfor m in self.modules():\n    if isinstance(m, kinds):\n        m.bias.data.fill_(3)",
    ],
)
def test_weights_of_layers_met_in_a_walk(behaves, visit):
    extra = "def by_name(m):\n    if m.__class__.__name__.find('BatchNorm') != -1:\n        m.weight.data.fill_(3)\n"
    source = model(LAYERS + visit, extra=extra).partition("def build")[0]
    behaves(
        source
        + "def run():\n    m = Model()\n    return [(t == 3).sum() for t in [*m.parameters(), m.body[1].running_var]]"
    )


def test_reading_a_layers_attributes(behaves):
    behaves("""
        conv, line, emb = nn.Conv2d(4, 6, 3, padding=(1, 2), groups=2), nn.Conv1d(2, 2, 3, padding=1), nn.Embedding(5, 3)
        result = [conv.groups, conv.padding, conv.kernel_size, line.kernel_size, line.padding, line.weight.shape]
        result += [emb.num_embeddings, nn.Linear(3, 4).in_features, nn.LayerNorm(2).eps, nn.BatchNorm1d(2, affine=False).weight is None]
    """)


def test_layers_as_values(behaves):
    extra = "from functools import partial\ndef stack(norm=nn.BatchNorm1d, act=nn.LeakyReLU, **options):\n    return nn.Sequential(nn.Linear(3, 3, **options), norm(3), act())\n"
    init = "self.a, self.b = stack(), stack(partial(nn.LayerNorm, eps=1e-2), getattr(nn, 'GELU'), bias=False)\nname = 'Softplus'\nself.c = getattr(nn, name)()"
    behaves(model(init, "return self.c(self.b(self.a(x)))", extra))


def test_a_subclass_of_a_stock_layer(behaves):
    behaves("""
        class Standardised(nn.Conv2d):
            def forward(self, x):
                weight = self.weight - self.weight.mean()
                return F.conv2d(x, weight, self.bias, self.stride, self.padding, self.dilation, self.groups)

        class Norm(nn.LayerNorm):
            def forward(self, x):
                return super().forward(x) * self.weight + self.eps

        class Stage(nn.Sequential):
            def __init__(self):
                super().__init__(Standardised(2, 2, 3, padding=1))
                self.norm = Norm(4)
                self.add_module("act", nn.ELU())

        def build():
            return Stage()

        def run(model):
            return model(f32(1, 2, 4, 4))
    """)


def test_an_abstract_base_and_a_mixin(behaves):
    behaves("""
        import abc

        class Doubling:
            def forward(self, x):
                return super().forward(x) * 2

        class Base(nn.Module, abc.ABC):
            @abc.abstractmethod
            def inner(self, x): ...

            def forward(self, x):
                return self.inner(x)

        class Model(Doubling, Base):
            def inner(self, x):
                return x + 1

        def run():
            return [Model()(f32(2)), Model().forward(f32(2)), isinstance(Model(), Base), isinstance(3, Base)]
    """)


def test_a_deep_copy_has_its_own_buffers(behaves):
    behaves(
        "import copy\nmodel = net()\ntwin = copy.deepcopy(model)\ntwin.offset.add_(1)\nresult = [model.offset, twin.offset, twin(f32(4, 3))]"
    )


def test_annotations_and_jit_decorators(ported):
    source = "@torch.jit.script\ndef f(x: torch.Tensor, m: list[nn.Module]) -> torch.Tensor | None:\n    return x"
    assert (
        ported(source) == "@ms_compat.compile\ndef f(x: ms.Tensor, m: list[nn.Cell]) -> ms.Tensor | None:\n    return x"
    )


def test_a_feature_test_takes_the_ported_path(ported):
    assert (
        ported("flash = hasattr(F, 'scaled_dot_product_attention'), hasattr(torch, 'nothing')") == "flash = True, False"
    )


def test_a_convolution_takes_one_sample_unless_the_file_shows_batches(behaves, ported):
    behaves(model("self.conv = nn.Conv1d(4, 2, 3)", "return self.conv(x)"))
    assert "ms_compat" not in ported(model("self.conv = nn.Conv1d(4, 2, 3)", "return self.conv(x.transpose(1, 2))"))


def test_a_layer_called_with_keywords(behaves):
    init = "self.fc, self.loss = nn.Linear(3, 3), nn.MSELoss()"
    behaves(model(init, "return self.loss(self.fc(input=x), target=x)"))
    behaves(model(init, "given = {'input': x}\nreturn self.fc(**given)"))


def test_a_wrapper_that_delegates_attributes(behaves):
    lookup = "    def __getattr__(self, name):\n        try:\n            return super().__getattr__(name)\n        except AttributeError:\n            return getattr(self.inner, name)\n"
    behaves(
        model("self.inner = nn.Linear(3, 3)", "return self.inner(x) * self.in_features").replace(
            "    def forward", lookup + "    def forward"
        )
    )


def test_a_parameter_from_a_tensor_that_requires_grad(behaves):
    behaves(model("self.w = nn.Parameter(torch.ones(3, requires_grad=True))", "return x * self.w"))


def test_reading_the_batch_count_is_marked(ported):
    assert "# porter: check C001 num_batches_tracked" in ported("n = nn.BatchNorm1d(2).num_batches_tracked")


def test_a_mixins_forward_keeps_its_signature_even_in_a_class_of_one_line(behaves):
    behaves("""
        import inspect

        class Head:
            def forward(self, x, labels=None):
                return x * 2

        class Between(Head): ...

        class Short(Head, nn.Module): ...

        class Far(Between, nn.Module): size = 3

        class Long(Head, nn.Module):
            size = 3

        result = [kind()(f32(2)) for kind in (Short, Far, Long)], list(inspect.signature(Short().forward).parameters)
    """)


def test_a_mixin_finds_the_forward_of_an_heir_that_is_out_of_sight(behaves):
    behaves("""
        class Twice:
            def twice(self, x):
                return self.forward(self.forward(x))

        kind = type("Heir", (Twice, nn.Softsign), {})
        result = kind().twice(f32(2) + 9)
    """)
