"""A resumed run equals an unbroken one, whichever framework wrote the checkpoint."""

import pickle

import numpy as np
import pytest
import torch

import porter
from porter.doctor.sides import plain
from tests.training.loop_runner import assert_close, converted

RUN = """
data = list(batches(9))
model = seeded(nn.Sequential(nn.Unflatten(1, (1, 3)), nn.Conv1d(1, 2, 2, bias=False), nn.BatchNorm1d(2), nn.Flatten(), Net(4)))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=10)
first, result = 0, []
if {resume!r}:
    saved = torch.load({resume!r}, map_location="cpu")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    first, result = saved["step"], saved["losses"]
for step in range(first, 9):
    if step == 4 and {save!r}:
        state = dict(model=model.state_dict(), optimizer=optimizer.state_dict(), scheduler=scheduler.state_dict())
        torch.save(state | dict(step=step, losses=result), {save!r})
    optimizer.zero_grad()
    loss = F.mse_loss(model(data[step][0]), data[step][1])
    loss.backward()
    optimizer.step()
    scheduler.step()
    result.append(loss.item())
result.append(model.eval()(data[0][0]))
"""
WHOLE_MODEL = """
class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.rnn, self.drop = nn.Embedding(5, 4), nn.LSTM(4, 4), nn.Dropout(0.1)
        self.mix = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4), 1)
        self.spare = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool1d(2))

    def forward(self, x):
        return self.mix(self.drop(self.rnn(self.words(x))[0]))

model, x = Tagger().eval(), torch.tensor([[1, 2], [3, 4]])
torch.save([model, {extra}], {path!r})
with torch.serialization.safe_globals({allowed}):
    result = [torch.load({path!r})[0](x), model(x)]
"""


def test_a_port_continues_a_pytorch_run(tmp_path):
    saved, for_port = tmp_path / "run.pt", tmp_path / "for_port.pt"
    unbroken = converted(RUN.format(resume="", save=str(saved))).original(tmp_path)
    assert_close(converted(RUN.format(resume=str(saved), save="")).ported(tmp_path / "direct"), unbroken)
    porter.convert_checkpoint(saved, for_port, to="mindspore")
    assert_close(converted(RUN.format(resume=str(for_port), save="")).ported(tmp_path), unbroken)


def test_a_port_continues_its_own_run_exactly(tmp_path):
    saved = str(tmp_path / "run.pt")
    unbroken = converted(RUN.format(resume="", save=saved)).ported(tmp_path / "first")
    assert_close(converted(RUN.format(resume=saved, save="")).ported(tmp_path), unbroken, tolerance=0)


@pytest.mark.parametrize("data", [np.arange(3.0), (torch.ones(2, 1), [torch.arange(2), "train"])])
def test_a_saved_data_set_converts_too(data, tmp_path):
    torch.save(data, tmp_path / "data.pt")
    assert porter.convert_checkpoint(tmp_path / "data.pt", tmp_path / "data.ckpt").ok
    assert_close(converted(f"result = torch.load({str(tmp_path / 'data.ckpt')!r})").ported(tmp_path), plain(data))


def test_safe_globals_admit_a_whole_model(tmp_path):
    program = WHOLE_MODEL.format(path=str(tmp_path / "model.pt"), allowed="[Tagger]", extra=0)
    assert_close(*converted(program).ported(tmp_path), tolerance=0)


@pytest.mark.parametrize(("allowed", "extra", "refused"), [("[Net]", 0, "Tagger"), ("[Tagger]", "print", "print")])
def test_safe_globals_admit_nothing_else(allowed, extra, refused, tmp_path):
    program = WHOLE_MODEL.format(path=str(tmp_path / "model.pt"), allowed=allowed, extra=extra)
    with pytest.raises(pickle.UnpicklingError, match=refused):
        converted(program).ported(tmp_path)
