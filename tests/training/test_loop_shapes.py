"""Loops that must stay on the tape. Most would lose a gradient in silence if they were given to value_and_grad."""

import pytest

from tests.training.loop_runner import converted

SETUP = """
model, other = seeded(Net()), seeded(Net(3, 3))
optimizer = torch.optim.SGD(weights(model, other), lr=0.05, momentum=0.9, weight_decay=0.1)
log = []
"""
STEP = """
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
"""
SHAPES = {
    "accumulation": """
for index, (x, y) in enumerate(batches(6)):
    (F.mse_loss(model(x), y) / 2).backward()
    if index % 2:
        log.append(nn.utils.clip_grad_norm_(model.parameters(), 0.5))
        optimizer.step()
        optimizer.zero_grad()
""",
    "gradients that are never cleared": "for x, y in batches():" + STEP.replace("optimizer.zero_grad()", "pass"),
    "gradients cleared to zero, which decay then sees": """
for index, (x, y) in enumerate(batches()):
    optimizer.zero_grad(set_to_none=False)
    loss = F.mse_loss(model(x if index else other(x)), y)
    loss.backward()
    optimizer.step()
""",
    "an earlier result under the name of a tensor's method": """
class Meter:
    sum = None

meter = Meter()
for x, y in batches():
    meter.sum = other(x).sum()
    log.append(1)
    if len(log):
        optimizer.zero_grad()
        loss = model(x).sum() + meter.sum
        loss.backward()
        optimizer.step()
""",
    "an earlier result among the options": """
import argparse

def work(args):
    for x, y in batches(1):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y) + args.extra
        loss.backward()
        optimizer.step()

args = argparse.ArgumentParser().parse_args([])
for run in (work, work):
    args.extra = other(draw(1, 3)).sum()
    run(args)
args.extra = other(draw(1, 3)).sum()
work(args)
""",
    "two backwards and one step": """
for x, y in batches():
    optimizer.zero_grad()
    out = model(x)
    F.mse_loss(out, y).backward(retain_graph=True)
    out.abs().mean().backward()
    optimizer.step()
""",
    "two optimizers that share a forward pass": """
critic_steps, maker_steps = torch.optim.Adam(model.parameters(), 0.01), torch.optim.Adam(other.parameters(), 0.01)
label = torch.ones(5, 2)
for real, _ in batches():
    model.zero_grad()
    label.fill_(1)
    F.mse_loss(model(real), label).backward()
    fake = other(draw(5, 3))
    label.fill_(0)
    F.mse_loss(model(fake.detach()), label).backward()
    critic_steps.step()
    other.zero_grad()
    label.fill_(1)
    F.mse_loss(model(fake), label).backward()
    maker_steps.step()
""",
    "a loss built across functions": """
saved = []
def act(x):
    saved.append(model(x).sum())

def learn():
    optimizer.zero_grad()
    loss = torch.stack(saved).mean() + other(draw(1, 3)).sum()
    loss.backward()
    optimizer.step()
    del saved[:]

for _ in range(2):
    for x, _ in batches(2):
        act(x)
    learn()
""",
    "updates by hand": """
for x, y in batches():
    model.zero_grad()
    F.mse_loss(model(x), y).backward()
    for p in model.hidden.parameters():
        p.data.add_(p.grad, alpha=-0.1)
    with torch.no_grad():
        for p in model.parameters():
            if p.grad is not None:
                p.grad.data.clamp_(-0.1, 0.1)
                p.grad /= 2
                p.grad.data *= 3
                p -= 0.1 * p.grad
""",
    "plain tensors as weights": """
w, b = draw(3, 2).requires_grad_(), torch.zeros(2, requires_grad=True)
held = [torch.ones(2, requires_grad=True)]
for x, y in batches():
    ((x @ w * held[0] + b - y) ** 2).mean().backward()
    with torch.no_grad():
        w -= 0.1 * w.grad
        b.sub_(0.1 * b.grad)
        held[0] -= 0.1 * held[0].grad
        w.grad.zero_()
        b.grad = None
log = [w, b, held]
""",
    "a plain tensor in an optimizer": """
picture = draw(5, 3)
picture.requires_grad = True
optimizer = torch.optim.Adam([picture], lr=0.1)
for _, y in batches():"""
    + STEP.replace("model(x)", "model(picture)")
    + "log = [picture]\n",
    "gradients that share memory in MindSpore": """
a, b = nn.Parameter(draw(3)), nn.Parameter(draw(3))
seed = draw(3)
(a + b).backward(seed)
a.grad.mul_(2)
log = [a.grad, b.grad, seed]
""",
    "a gradient penalty": """
for x, y in batches():
    mixed = other(x).detach().requires_grad_(True)
    score = model(mixed)
    (slope,) = torch.autograd.grad(score, mixed, torch.ones_like(score), create_graph=True)
    optimizer.zero_grad()
    loss = F.mse_loss(score, y) + ((slope * slope).sum(1) - 1).pow(2).mean()
    loss.backward()
    optimizer.step()
""",
    "an inner step that is differentiated": """
for x, y in batches(2):
    (inner,) = torch.autograd.grad(((x @ model.hidden.weight.t()) ** 2).mean(), model.hidden.weight, create_graph=True)
    optimizer.zero_grad()
    F.mse_loss(model.head(x @ (model.hidden.weight - 0.1 * inner).t()), y).backward()
    optimizer.step()
""",
    "a closure": """
x, y = draw(5, 3), draw(5, 2)
def closure():
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)
    loss.backward()
    return loss

log = [optimizer.step(closure) for _ in range(3)]
""",
    "a scaler, autocast and compile": """
scaler, fast = torch.amp.GradScaler("cpu"), torch.compile(model, disable=True)
for x, y in batches():
    with torch.autocast("cpu", enabled=False):
        loss = F.mse_loss(fast(x), y)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 0.3)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
""",
    "clipping of more than the optimizer holds": """
optimizer = torch.optim.SGD(model.head.parameters(), lr=0.1)
for x, y in batches():"""
    + STEP.replace("    optimizer.step", "    nn.utils.clip_grad_norm_(model.parameters(), 0.1)\n    optimizer.step"),
    "a generator that runs a model": """
def features():
    for x, y in batches():
        yield other(x), y

for x, y in features():"""
    + STEP,
    "a model mapped over the batches": "for x, y in zip(map(other, [draw(5, 3)] * 3), [draw(5, 2)] * 3):" + STEP,
    "a loader class that runs a model": """
class Loader:
    def __iter__(self):
        return ((other(x), y) for x, y in batches())

for x, y in Loader():"""
    + STEP,
    "a forward pass made at the end of the pass before": """
x = other(draw(5, 3))
for _, y in batches():"""
    + STEP
    + "    x = other(draw(5, 3))\n",
    "an argument that a caller computed": "def step(x, y):"
    + STEP
    + "for x, y in batches():\n    step(x, y)\n    step(other(x), y)\n",
    "a result kept on the model": """
class Conditioned(nn.Module):
    def condition(self, code):
        self.code = code

    def forward(self, x):
        return x + self.code

front = Conditioned()
for x, y in batches():
    front.condition(other(x))"""
    + STEP.replace("model(x)", "model(front(x))"),
    "a result kept in a global": """
def shifted(x):
    return x + shift

def prepare(x):
    global shift
    shift = other(x)

for x, y in batches():
    prepare(x)"""
    + STEP.replace("model(x)", "model(shifted(x))"),
    "a result written into a tensor": """
for x, y in batches():
    mixed = torch.zeros(5, 3)
    mixed[:2] = other(x)[:2]
    for _ in range(1):"""
    + STEP.replace("model(x)", "model(mixed)").replace("\n    ", "\n        "),
    "a list filled by a function": """
def fill(into, x):
    into.append(other(x))

made = []
fill(made, draw(5, 3))
for x, y in batches(1):"""
    + STEP.replace("model(x)", "model(made[0])"),
    "a model that changes its input": """
def masked(x):
    x[:, 0] = 0
    return x

for x, y in batches():"""
    + STEP.replace("model(x)", "model(masked(x))"),
    "a parameter made from another": """
model.head.weight = nn.Parameter(other.hidden.weight.t()[:2].clone())
optimizer = torch.optim.Adam(weights(model), lr=0.05)
for x, y in batches():
    F.mse_loss(model(other(x)), y).backward()
    optimizer.step()
""",
    "a thread": """
import threading

def train():
    for x, y in batches():
        F.mse_loss(model(x), y).backward()
        optimizer.step()

thread = threading.Thread(target=train)
thread.start()
thread.join()
""",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_tape_trains_the_same(shape, tmp_path):
    port = converted(f"{SETUP}{SHAPES[shape]}result = [log, weights(model, other)]\n")
    port.assert_trains_the_same(tmp_path)
    assert port.forms == {"tape"} and all(loop.why for loop in port.loops)


def test_the_backward_pass_may_be_in_a_file_that_never_imports_torch(tmp_path):
    helper = "def descend(loss, model, optimizer):\n    model.zero_grad()\n    loss.backward()\n    optimizer.step()\n"
    for place in ("from engine import descend\nfor x, y in batches():\n    h = other(x)\n",
                  "for x, y in batches():\n    h = other(x)\n    from engine import descend\n"):  # fmt: skip
        main = f"{SETUP}{place}    descend(F.mse_loss(model(h), y), model, optimizer)\nresult = weights(model, other)\n"
        port = converted(main, engine=helper)
        assert [(loop.path, loop.form) for loop in port.loops] == [("engine.py", "tape")]
        port.assert_trains_the_same(tmp_path / str(len(main)) / place[:3])


def test_a_forward_pass_may_run_while_a_file_is_imported(tmp_path):
    early = "from parts import Net, draw, seeded\nfirst = seeded(Net(3, 3))\nh = first(draw(5, 3))\n"
    main = "from early import first, h\nseeded(Net())(h).sum().backward()\nresult = first.head.weight.grad\n"
    converted(main, early=early).assert_trains_the_same(tmp_path)


@pytest.mark.parametrize("depth", [30, 110])
def test_that_file_may_be_far_down_the_imports(depth):
    early = "from parts import Net, draw, seeded\nfirst = Net(3, 3)\nh = first(draw(5, 3))\n"
    chain = {f"link{number}": f"import link{number + 1}\n" for number in range(depth)} | {f"link{depth}": early}
    text = converted("import link0\nNet()(draw(5, 3)).sum().backward()\n", **chain).text
    assert text.index("record_gradients()") < text.index("import link0")


def test_a_step_in_one_file_and_the_tape_in_another(tmp_path):
    warm = "import torch\nimport torch.nn.functional as F\nfrom parts import batches\n\ndef warm(model):\n"
    warm += "    optimizer = torch.optim.SGD(model.parameters(), 0.1)\n    for x, y in batches():"
    warm += STEP.replace("\n    ", "\n        ").replace("model(x)", "net(x)")
    warm = warm.replace("def warm(model):\n", "def warm():\n    model = net = seeded(Net())\n")
    warm = warm.replace("import batches", "import Net, batches, seeded") + "    return model\n"
    main = f"from warm import warm\n{SETUP}h = other(draw(5, 3))\nwarm()(other(h)).sum().backward()\n"
    port = converted(main + "result = other.head.weight.grad\n", warm=warm)
    assert {(loop.path, loop.form) for loop in port.loops} == {("warm.py", "value_and_grad"), ("main.py", "tape")}
    port.assert_trains_the_same(tmp_path)


def test_a_port_with_no_backward_pass_has_no_tape():
    port = converted("model = Net()\nwith torch.no_grad():\n    result = model(draw(2, 3)).requires_grad\n")
    assert port.loops == [] and not port.ports["main.py"].helpers & {"record_gradients", "backward"}


def test_the_search_for_leaves_passes_over_the_result_of_a_failed_operation(tmp_path):
    failure = "try:\n    float((draw(2) + draw(3)).sum())\nexcept (RuntimeError, ValueError):\n    pass\n"
    main = f"{failure}model = seeded(Net())\nmodel(draw(5, 3)).sum().backward()\nresult = model.head.weight.grad\n"
    converted(main).assert_trains_the_same(tmp_path)


@pytest.mark.parametrize("question", ["y.requires_grad", "y.is_leaf", "y.grad_fn is None"])
def test_a_program_with_no_backward_pass_may_ask_about_the_graph(question, tmp_path):
    converted(f"y = torch.ones(2, requires_grad=True) * 2\nresult = {question}\n").assert_trains_the_same(tmp_path)
