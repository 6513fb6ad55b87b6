"""The public interface as a set of one-line facts. A release's facts must all hold in every later one."""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import onnx
import typer.main
from typer.testing import CliRunner

import porter
from porter.cli import build_app

PROGRAM = Path(__file__).parent / "program"
INPUT = "--input 2x7:int64:0..4"
ORIGINAL, PORTED = "source/model.py:Net()", "port/model.py:Net()"
JSON_COMMANDS = {
    "convert": "convert source -o port",
    "convert with a todo": "convert unported.py -o todo/unported.py",
    "scan": "scan source",
    "explain": "explain torch.nn.BatchNorm2d",
    "doctor": "doctor --only torch.abs",
    "record": f"record {ORIGINAL} {INPUT} -o net.recording",
    "verify": f"verify net.recording {PORTED}",
    "checkpoint": f"checkpoint net.ckpt -o net.pt --model {ORIGINAL}",
    "migrate": "migrate source -o migrated",
    "replay": "replay source/train.py port/train.py --steps 2",
    "stats": f"stats {ORIGINAL} {INPUT}",
    "stats of two": f"stats {ORIGINAL} {PORTED} {INPUT}",
    "bench": "bench net.onnx --loops 1 --profile",
    "graph show": "graph show net.onnx",
    "graph run": "graph run net.onnx",
    "graph remove": "graph remove net.onnx hidden -o shorter.onnx",
}
GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
net (float[2] x) => (float[2] y) { hidden = Relu(x)  y = Neg(hidden) }
"""


def python_facts():
    for name in porter.__all__:
        value = getattr(porter, name)
        yield f"porter.{name}"
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            yield from _parameter_facts(f"porter.{name}", inspect.signature(value))


def _parameter_facts(owner, signature):
    for place, parameter in enumerate(signature.parameters.values()):
        yield f"{owner} takes {parameter.name}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{owner} takes {parameter.name} in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{owner} has {parameter.name}={parameter.default!r}"


def command_facts(command=None, name="porter"):
    command = command or typer.main.get_command(build_app())
    yield name
    for parameter in command.params:
        if parameter.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_facts(inner, f"{name} {word}")


def json_facts(weights):
    """Runs each command in the current folder."""
    shutil.copytree(PROGRAM, "source")
    shutil.copy(weights, "net.ckpt")
    Path("unported.py").write_text("import torch\n\ntorch.no_such_function()\n")
    onnx.save(onnx.parser.parse_model(GRAPH), "net.onnx")
    for title, line in JSON_COMMANDS.items():
        result = CliRunner().invoke(build_app(), [*line.split(), "--json"], catch_exceptions=False)
        yield from (f"{title}: {key}" for key in _keys(json.loads(result.stdout)))


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")
