"""Short random programs of views, copies, writes, casts, calls and `no_grad`, in two files.

Each statement is tried in PyTorch as it is drawn, so the generator knows the shapes and keeps only what is valid.
"""

import random
import textwrap
from dataclasses import dataclass, replace

import torch

LIBRARY_HEAD = """\
import torch
import torch.nn as nn

KEPT = []


def start(seed, *shape):
    count = 1
    for size in shape:
        count *= size
    return ((torch.arange(count) * (2 * seed + 3) + seed) % 11).float().reshape(shape) / 4 - 1.125


def weigh(value):
    return (value.reshape(-1) * torch.arange(1, value.numel() + 1)).sum()


class Box(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", start(7, 3, 4))
        self.plain = start(8, 3, 4)
        self.row = self.plain[1]
        self.act = nn.ReLU(inplace=True)
        self.skip = nn.Identity()

    def forward(self, rows):
        return self.table[:rows]

    def bump(self, amount):
        self.row += amount
"""

# In the templates, `{x}` is a tensor, `{y}` one of the same shape or a number, and `{i}` an index.
VIEWS = [
    "{x}", "{x}", "{x}.view(-1)", "{x}.reshape(-1)", "{x}.reshape(2, -1)", "{x}.flatten()", "{x}.t()", "{x}.T",
    "{x}.transpose(0, -1)", "{x}.unsqueeze(0)", "{x}.squeeze()", "{x}.diagonal()", "{x}.narrow(0, 1, 1)",
    "{x}.chunk(2)[0]", "{x}.split(1)[-1]", "{x}.unbind(0)[0]", "{x}.select(0, 1)", "{x}.contiguous()", "{x}.detach()",
    "{x}.data", "{x}.cpu()", "{x}.float()", "{x}[{i}]", "{x}[{i}]", "{x}[{i}]", "{x}[{i}]", "box.skip({x})",
    "box(2)", "box.table", "box.plain", "box.row", "box.state_dict()['table']", "torch.from_numpy(array)",
    "[{x}, 1][0]", "({x} if flag else {x} * 2)", "{x}.unfold(0, 1, 1)",
]  # fmt: skip
COPIES = [
    "{x}.clone()", "{x} * 2", "{x} + {y}", "{x} * {y}", "-{x}", "{x}.sin()", "{x}.abs()", "{x}.flip(0)",
    "torch.cat([{x}])", "torch.stack([{x}, {x}])", "{x}.roll(0, 0)", "{x}.repeat(1, 1)", "torch.tensor({x})",
    "{x}.double().float()", "{x}.long().float()", "{x} - {x}.to(torch.int32)", "{x} * {x}.bool()", "{x}.cumsum(0)",
    "torch.zeros_like({x})", "{x}.sum(0, keepdim=True)", "{x}.masked_fill({x} > 0, 1.0)", "start(5, 3, 4)",
]  # fmt: skip
INDICES = [
    "0", "-1", "1:", ":2", "::2", ":, 1", ":, 1:3", ":, ::2", "1, 2", "..., 0", "...", ":", "None", "[0, 2]", "[1]",
    "torch.tensor([2, 0])", "torch.tensor([-1])", "torch.tensor(1)", ":, torch.tensor([0, 3])", "np.array([2, -3])",
    "np.int64(1)", "torch.tensor([0, 1]), torch.tensor([-1, 2])", "{x} > 0.0625", "{x} > 99",
]  # fmt: skip
WRITES = [
    "{x} += {y}", "{x} += {y}", "{x} -= {y}", "{x} *= {y}", "{x} /= 2", "{x}.add_({y})", "{x}.mul_({y})",
    "{x}.mul_(2).sub_({y})", "{x}.clamp_(-0.5625, 0.5625)", "{x}.zero_()", "{x}.fill_(3)", "{x}.neg_()",
    "{x}.copy_({y} * torch.ones(1))", "{x}.masked_fill_({x} > 0.0625, 2.0)", "F.relu({x}, inplace=True)", "box.act({x})",
    "torch.add({x}, 1, out={x})", "{x}.data = {x}.data * 2", "{x}.data += 1", "{x}.detach_()",
]  # fmt: skip
ITEM_WRITES = ["{x}[{i}] = {y}", "{x}[{i}] = {y}", "{x}[{i}] += {y}", "{x}[{i}] *= {y}", "{x}[{i}].mul_({y})"]
KEEPING = ["KEPT.append({x})", "kept.append({x})", "held['key'] = {x}", "kept += [{x}]"]
KEPT_PLACES = ["KEPT[-1]", "kept[0]", "held['key']"]


@dataclass(frozen=True)
class Program:
    seed: int
    functions: tuple[str, ...]  # of the second file
    statements: tuple[str, ...]
    shown: tuple[str, ...]  # the variables that are read at the end; the others may die early
    has_gradients: bool
    is_in_function: bool

    @property
    def library(self):
        used = [text for text in self.functions if text[4 : text.index("(")] + "(" in "".join(self.statements)]
        return "\n\n".join([LIBRARY_HEAD, *used])

    @property
    def main(self):
        ending = [f"values = [{', '.join(self.shown)}] + KEPT + kept + list(held.values()) + [box.table, box.plain]"]
        if self.has_gradients:
            ending += [
                "loss = weigh(w) + sum(weigh(value) for value in values)",
                "loss.backward()",
                "values.append(w.grad)",
            ]
        ending.append("result.extend([value.tolist() for value in values] + [array.tolist()])")
        body = "\n".join([*opening(self.has_gradients), *self.statements, *ending]) + "\n"
        if self.is_in_function:
            body = f"def main():\n{textwrap.indent(body, '    ')}\nmain()\n"
        return f"{IMPORTS}result = []\n{body}"

    def simpler(self):
        for place in reversed(range(len(self.statements))):
            yield replace(self, statements=self.statements[:place] + self.statements[place + 1 :])
        for name in self.shown:
            yield replace(self, shown=tuple(other for other in self.shown if other != name))


IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom parts import *\n"


def opening(has_gradients):
    return [
        "box, kept, held, flag = Box(), [], {}, len(KEPT) == 0",
        "array = np.ones((3, 4), np.float32)",
        "w = start(1, 3, 4)" + ".requires_grad_()" * has_gradients,
        "a = w * 2",
        "b = start(2, 3, 4)",
    ]


class Generator:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.has_gradients = self.chance(0.65)
        self.names = ["a", "b"]
        self.functions = []
        self.variables = {}
        exec(IMPORTS.replace("from parts import *", LIBRARY_HEAD), self.variables)
        exec("\n".join(opening(self.has_gradients)), self.variables)

    def chance(self, share):
        return self.random.random() < share

    def tensor(self):
        """Recent variables more often, which builds chains."""
        return self.names[-1] if self.chance(0.35) else self.random.choice(self.names)

    def operand(self, target):
        """Never the target's own memory: what PyTorch gives for overlapping operands is not defined."""
        value = eval(target, self.variables)
        fitting = [name for name in ["w", *self.names] if self.variables[name].shape == value.shape]
        if self.chance(0.3):
            return self.random.choice(["2", "0.5", "-1.5"])
        if fitting and self.chance(0.7):
            name = self.random.choice(fitting)
            shares = self.variables[name].untyped_storage().data_ptr() == value.untyped_storage().data_ptr()
            return f"({name} + 1)" if shares else name
        return self.random.choice(["w[0]", "w[1, 1]", "w[:1]", "(w[2] * 2)"])

    def filled(self, template, tensor):
        index = self.random.choice(INDICES).format(x=tensor)
        target = f"{tensor}[{index}]" if "{i}" in template else tensor
        return template.format(x=tensor, i=index, y=self.operand(target) if "{y}" in template else "")

    def called(self, body, tensor):
        """The code, moved into a function of the other file."""
        name = f"step{len(self.functions)}"
        used = [other for other in dict.fromkeys([tensor, *self.names, "w", "box", "array", "flag"]) if other in body]
        imports = "import numpy as np\n" * ("np." in body) + "import torch.nn.functional as F\n" * ("F." in body)
        self.functions.append(f"def {name}({', '.join(used)}):\n{textwrap.indent(imports + body, '    ')}\n")
        exec(self.functions[-1], self.variables)
        return f"{name}({', '.join(used)})"

    def assignment(self):
        tensor = self.tensor()
        is_view = self.chance(0.65)
        value = self.filled(self.random.choice(VIEWS if is_view else COPIES), tensor)
        if not (is_view or eval(value, self.variables).is_contiguous()):
            value = f"({value}).contiguous()"  # the layout of a new tensor is an accepted difference
        if self.chance(0.1):
            value = self.random.choice(KEPT_PLACES)
        elif self.chance(0.2):
            value = self.called(f"return {value}", tensor)
        name = self.tensor() if self.chance(0.2) else f"v{len(self.names)}"
        return f"{name} = {value}", name

    def has_views(self, name):
        tensor = self.variables[name]
        others = [self.variables[other] for other in self.names] + self.variables["KEPT"] + self.variables["kept"]
        return tensor._base is not None or any(other._base is tensor for other in others)

    def write(self):
        tensor = self.tensor()
        template = self.random.choice(WRITES if self.chance(0.6) else ITEM_WRITES)
        if ("detach_" in template or ".data =" in template) and self.has_views(tensor):
            raise ValueError("PyTorch's gradient then depends on when it last rebuilt each view's history")
        if self.chance(0.05):
            return f"box.bump({self.operand('box.row')})"
        if self.chance(0.08):
            return self.filled(template, self.random.choice([*KEPT_PLACES, "box.table", "box.plain"]))
        if self.chance(0.15) and not template.startswith("{x} ") and ".data =" not in template:
            return self.filled(template, self.filled(self.random.choice(VIEWS[2:26]), tensor))
        if self.chance(0.07):
            return f"for item in [{tensor}, {self.tensor()}]:\n    item -= 1"
        code = self.filled(template, tensor)
        return self.called(code, tensor) if self.chance(0.25) else code

    def statement(self):
        """Gives its text, and the variable that it binds."""
        if self.chance(0.42):
            return self.assignment()
        if self.chance(0.12):
            code = self.random.choice(KEEPING).format(x=self.tensor())
            return (self.called(code, self.names[0]) if "KEPT" in code else code), None
        code = self.write()
        for head, share in (("with torch.no_grad():", 0.15), ("if flag:", 0.08), ("for _ in range(2):", 0.08)):
            if self.chance(share):
                code = f"{head}\n{textwrap.indent(code, '    ')}"
        return code, None

    def program(self):
        statements = []
        for _ in range(self.random.randint(4, 14)):
            try:
                code, name = self.statement()
                exec(code, self.variables)
            except (RuntimeError, IndexError, KeyError, ValueError, TypeError):
                continue
            statements.append(code)
            if name and name not in self.names and isinstance(self.variables[name], torch.Tensor):
                self.names.append(name)
        shown = tuple(name for name in self.names if self.chance(0.6))
        in_function = self.chance(0.8)
        return Program(self.seed, tuple(self.functions), tuple(statements), shown, self.has_gradients, in_function)


def random_program(seed):
    return Generator(seed).program()
