"""A SequentialCell runs the children that it was built with, whatever is assigned later."""

import pytest


@pytest.mark.parametrize(
    "change",
    [
        "block.extra = nn.ReLU()",
        "setattr(block, '0', nn.ReLU())",
        "block._modules['0'] = nn.ReLU()",
        "block.add_module('extra', nn.ReLU())",
        "block.append(nn.ReLU()).append(nn.Sigmoid())",
        "block[0] = nn.ReLU()",
        "for name, child in block.named_children():\n    setattr(block, name, nn.ReLU())",
    ],
)
def test_a_child_added_later_runs(behaves, change):
    behaves(f"def make():\n    return nn.Sequential(nn.Softsign())\nblock = make()\n{change}\nresult = block(f32(8))")


def test_a_layer_in_a_plain_list_keeps_training(behaves):
    behaves("""
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.hidden = [nn.Dropout()]

        def run():
            return Model().eval().hidden[0].training
    """)


def test_weights_tied_between_layers_of_unknown_class(behaves):
    behaves("""
        def tie(a, b):
            a.weight = b.weight

        def run():
            parts = eval("x", {"x": [nn.Embedding(4, 2), seeded(nn.Linear(2, 4))]})
            tie(*parts)
            return parts[0](i64(3, high=4))
    """)


def test_keys_that_a_cell_reserves(behaves):
    behaves(
        "parts = nn.ModuleDict({'cells': nn.ReLU()})\nsteps = nn.Sequential(OrderedDict(phase=parts['cells']))\nresult = steps(f32(4))"
    )


def test_a_numpy_integer_picks_a_layer(behaves):
    behaves("layers = nn.ModuleList([nn.ReLU(), nn.Sigmoid()])\nresult = [layers[i](f32(3)) for i in np.arange(2)]")


def test_a_recursive_walk_replaces_the_children_of_a_sequential(behaves):
    behaves("""
        class Fusable(nn.Module):
            def forward(self, x):
                return x + 1

            def fuse(self):
                return nn.ReLU()

        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.body = nn.Sequential(Fusable())

            def fuse_all(self):
                def visit(net):
                    for name, child in net.named_children():
                        if hasattr(child, "fuse"):
                            setattr(net, name, child.fuse())
                        else:
                            visit(child)

                visit(self)

        def run():
            model = Model()
            model.fuse_all()
            return model.body(f32(8))
    """)
