SAVE_AND_LOAD = """
import io
model, other, file = Net(), Net(), io.BytesIO()
seeded(model)
torch.save(model.state_dict(), file)
other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
result = other(f32(2, 3))
"""
NET = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
        self.tied = self.fc
        self.register_buffer("where", torch.empty(0))
        self.register_buffer("scale", torch.tensor(2))
    def forward(self, x):
        return self.tied(x) * self.scale
"""


def test_a_state_dict_alone_gets_the_small_writer(behaves):
    assert "ms_compat.save_weights(model.state_dict(), file)" in behaves(NET + SAVE_AND_LOAD, gradients=False)


def test_a_state_that_may_hold_other_values_gets_the_whole_writer(ported):
    extra = "    def get_extra_state(self):\n        return {'calls': 1}\n"
    assert "ms_compat.save(" in ported(NET + extra + "torch.save(Net().state_dict(), 'f')")
    assert "ms_compat.save(" in ported("def keep(thing):\n    torch.save(thing.state_dict(), 'f')")


def test_a_loading_hook_that_spells_renamed_keys_is_marked(ported):
    hook = "    def _load_from_state_dict(self, state, prefix, *rest):\n        state.pop(prefix + {!r})\n"
    assert "# porter: check" in ported(NET + hook.format("norm1.weight"))
    assert "# porter: check" not in ported(NET + hook.format("fc.weight"))
