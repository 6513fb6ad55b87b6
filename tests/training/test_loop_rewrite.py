"""Steps that become value_and_grad: they must train as the original does, and read as if written by hand."""

import ast

import pytest

from tests.training.loop_runner import IMPORTS, converted

SETUP = """
model = seeded(Net())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, weight_decay=0.3)
log = []
"""
LOCAL = {
    "metrics between forward and backward": """
for x, y in batches():
    optimizer.zero_grad()
    out = model(x)
    loss = F.mse_loss(out, y)
    log.append(loss.item())
    loss.backward()
    log.append(out.mean().item())
    optimizer.step()
""",
    "batches that are copied from an unknown source": """
def train(source):
    for pair in source:
        x, y = torch.tensor(pair[0]), torch.from_numpy(pair[1])
        optimizer.zero_grad()
        F.mse_loss(model(x), y).backward()
        optimizer.step()

globals()["train"]([(x.numpy(), y.numpy()) for x, y in batches()])
""",
    "a meter with the name of a tensor's method": """
class Meter:
    def update(self, value):
        self.sum = value

meter = Meter()
for x, y in batches():
    optimizer.zero_grad()
    loss = ((model(x) - y) ** 2).sum()
    loss.backward()
    optimizer.step()
    meter.update(loss)
log.append(meter.sum.item())
""",
    "options that reach a worker through a launcher": """
import argparse

def work(args):
    for x, y in batches():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y) * args.scale
        loss.backward()
        optimizer.step()

parser = argparse.ArgumentParser()
parser.add_argument("--scale", default=0.5)
args = parser.parse_args([])
work(args)
list(map(work, [args]))
""",
    "cleared late": """
for x, y in batches():
    loss = F.mse_loss(model(x), y)
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    optimizer.step()
""",
    "cleared after the step": """
for x, y in batches():
    loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    loss = loss.item()
    model.zero_grad()
    log.append(loss)
""",
    "a loss with no name": """
for x, y in batches():
    optimizer.zero_grad()
    (F.mse_loss(model(x), y) + model.head.weight.abs().sum()).backward()
    optimizer.step()
""",
    "clipping": """
def train(model, optimizer, limit):
    for x, y in batches():
        model.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        if limit:
            nn.utils.clip_grad_norm_(model.parameters(), max_norm=limit)
        nn.utils.clip_grad_value_(model.parameters(), 0.05)
        optimizer.step()

train(model, optimizer, 0.2)
""",
    "a layer used in some steps, frozen in others, and with a gradient of zero": """
for index, (x, y) in enumerate(batches(6)):
    model.hidden.weight.requires_grad = index > 2
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    if index % 2:
        loss = loss + model.unused(y[:, :1]).sum() * (index - 1)
    loss.backward()
    optimizer.step()
""",
    "side effects keep their order": """
def note(what, value):
    log.append(what)
    return value

for x, y in batches(2):
    optimizer.zero_grad()
    x = note("before", x)
    out = note("forward", model(x))
    loss = F.mse_loss(out, y)
    note("between", 0)
    loss.backward()
    note("after", 0)
    optimizer.step()
""",
    "truncated recurrence": """
state = torch.zeros(5, 2)
for x, y in batches():
    optimizer.zero_grad()
    out = model(x) + state
    state = out.detach()
    loss = F.mse_loss(out, y)
    loss.backward()
    optimizer.step()
log.append(state)
""",
    "a sum that the forward pass adds to": """
total = 0.0
for x, y in batches():
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), x[:, :2])
    total += loss.item()
    loss /= 2
    loss.backward()
    optimizer.step()
log.append(total)
""",
    "a skipped step": """
for index, (x, y) in enumerate(batches()):
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    if index == 1:
        continue
    loss.backward()
    optimizer.step()
""",
    "a trainer class": """
class Trainer:
    def __init__(self, model, optimizer):
        self.model, self.optimizer = model, optimizer

    def loss(self, x, y):
        return F.mse_loss(self.model(x), y)

    def step(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward()
        self.optimizer.step()
        return loss.item()

trainer = Trainer(model, optimizer)
log = [trainer.step(x, y) for x, y in batches()]
""",
    "a teacher and a moving average": """
teacher = copy.deepcopy(model)
for x, y in batches():
    with torch.no_grad():
        target = teacher(x + 1)
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), target)
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        for mean, p in zip(teacher.parameters(), model.parameters()):
            mean.mul_(0.9).add_(p, alpha=0.1)
log = weights(teacher)
""",
    "names that the rewrite wants": """
grads, forward_fn = 2.0, 3.0
for x, y in batches():
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y) * grads
    loss.backward()
    optimizer.step()
log = [grads, forward_fn]
""",
    "a new optimizer in each pass": """
for x, y in batches():
    optimizer = torch.optim.SGD(list(model.parameters())[len(log) :], lr=0.1)
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    log.append(loss.item())
""",
    "epochs with a weight that changes": """
for epoch in range(2):
    weight = epoch + 1
    with open(__file__):
        for x, y in batches():
            optimizer.zero_grad()
            loss = F.mse_loss(
                model(x),
                y,
            ) * weight
            loss.backward()
            optimizer.step()
""",
    "a new optimizer in each epoch": """
for epoch in range(2):
    optimizer = torch.optim.SGD(list(model.parameters())[epoch:], lr=0.1)
    for x, y in batches():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
""",
    "one loop for training and evaluation": """
def run(optimizer=None):
    for x, y in batches():
        if optimizer is not None:
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()

run(optimizer)
run()
""",
    "evaluation that leaves the pass early": """
def run(optimizer=None):
    for x, y in batches():
        if optimizer is None:
            continue
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()

run(optimizer)
run()
""",
    "the same tensor as input and target": """
for x, _ in batches():
    y = x
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y[:, 1:])
    loss.backward()
    optimizer.step()
""",
}


@pytest.mark.parametrize("case", LOCAL)
def test_a_local_step_becomes_value_and_grad(case, tmp_path):
    port = converted(f"{SETUP}{LOCAL[case]}result = [log, weights(model)]\n")
    assert [loop.why for loop in port.loops if loop.form != "value_and_grad"] == []
    assert "ms.value_and_grad(" in port.text and "record_gradients" not in port.text
    loops = [node for node in ast.walk(ast.parse(port.text)) if isinstance(node, ast.For)]
    assert not any(isinstance(inner, ast.FunctionDef) for loop in loops for inner in ast.walk(loop))
    port.assert_trains_the_same(tmp_path)


def test_the_rewrite_reads_as_if_written_by_hand():
    port = converted("""
        def train(epochs):
            model = Net()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for x, y in batches():
                optimizer.zero_grad()  # start afresh
                out = model(x)  # scores
                # the error
                loss = (out - y).sum()
                loss.backward()
                optimizer.step()
                print(out.shape)
    """)
    assert port.text.partition("lr=0.1)\n")[2] == (
        "\n"
        "    def forward_fn(x, y):\n"
        "        out = model(x)  # scores\n"
        "        # the error\n"
        "        loss = (out - y).sum()\n"
        "        return loss, out\n"
        "\n"
        "    grad_fn = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True)\n"
        "    for x, y in batches():\n"
        "        # start afresh\n"
        "        (loss, out), grads = grad_fn(x, y)\n"
        "        optimizer(grads, loss)\n"
        "        print(out.shape)\n"
    )
    assert [(loop.path, loop.line, loop.form) for loop in port.loops] == [("main.py", 16, "value_and_grad")]


@pytest.mark.parametrize("case", ["metrics between forward and backward", "a trainer class"])
def test_tabs_and_line_ends_stay(case):
    port = converted("", main2=(IMPORTS + SETUP + LOCAL[case]).replace("    ", "\t").replace("\n", "\r\n"))
    text = port.ports["main2.py"].text
    assert "value_and_grad" in text and "    " not in text and "\n" not in text.replace("\r\n", "")


def test_a_mark_moves_with_its_line():
    port = converted(f"""{SETUP}
for x, y in batches():
    optimizer.zero_grad()
    with torch.autocast("cpu"):
        loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
""")
    lines = port.text.partition("def forward_fn(x, y):\n")[2].splitlines()
    assert lines[0].startswith("    # porter: check C001") and lines[1].startswith("    with ms_compat.autocast")


def test_a_loss_that_no_parameter_feeds_raises(tmp_path):
    port = converted(SETUP + LOCAL["cleared late"].replace("model(x)", "model(x).detach()"))
    assert port.forms == {"value_and_grad"}
    with pytest.raises(RuntimeError, match="none of this optimizer's trainable parameters"):
        port.ported(tmp_path)


def test_a_step_that_is_not_ported_is_marked_and_raises(tmp_path):
    port = converted(SETUP.replace("AdamW", "Muon") + LOCAL["cleared late"])
    assert [finding.api for finding in port.findings if finding.level == "todo"] == ["torch.optim.Muon"]
    with pytest.raises(NotImplementedError, match="Muon"):
        port.ported(tmp_path)
