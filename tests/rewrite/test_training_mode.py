"""A new Module trains; a new Cell does not."""

NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = nn.Dropout()
"""


def test_a_model_starts_where_it_is_built(ported):
    assert ported(NET + "model = Net()").endswith("model = Net().set_train()")
    assert ported(NET + "model = Net().eval()").endswith("model = Net().set_train(False)")


def test_a_model_built_out_of_sight_starts_itself(ported):
    assert ported(NET).endswith("        self.set_train()")
    assert ported(NET + "if __name__ == '__main__':\n    Net()").count("set_train") == 1


def test_parts_take_their_mode_from_the_whole(ported):
    text = ported("def part():\n    return nn.Sequential(nn.Dropout())\n" + NET + "        self.part = part()\nNet()")
    assert text.count("set_train") == 1


def test_a_class_from_a_registry(behaves):
    behaves(NET + "MODELS = {'net': Net}\ndef run():\n    return MODELS['net']().drop.training")


def test_a_layer_built_inside_forward(behaves):
    behaves("result = nn.BatchNorm1d(3)(f32(4, 3))")


def test_a_part_frozen_in_init_stays_in_eval(behaves):
    behaves(
        NET
        + "        self.frozen = nn.Dropout().eval()\ndef run():\n    m = Net()\n    return [m.drop.training, m.frozen.training]"
    )


def test_a_wrapper_leaves_its_backbones_mode(behaves):
    behaves(
        "backbone = net()\nbackbone.eval()\nwhole = nn.Sequential(backbone, nn.Dropout())\nresult = [backbone.training, whole[1].training]"
    )


def test_an_overridden_train_is_called_by_the_parent(behaves):
    behaves("""
        class Backbone(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm = nn.BatchNorm1d(2)

            def train(self, mode=True):
                super().train(mode)
                self.norm.eval()
                return self

        def run():
            whole = nn.Sequential(Backbone())
            fresh = whole[0].norm.training
            whole.train()
            return [fresh, whole[0].training, whole[0].norm.training, whole[0].train(False).training]
    """)
