"""All that touches a live model, once, for every command.

    loading, tree, inputs        MODEL and INPUT strings
    adapters/                    what differs between the two frameworks
    layers, outline, sites       walking and intercepting layers; a model as plain records
    tensors, values, arguments   finding and replacing tensors in nested values
    pairing/                     which layer or weight stands for which
    differences, distributions   error measures
    watching, child, exchange    a job in a process of its own

For example:

    model = load_model("models/resnet.py:resnet18()", root)
    args, kwargs = make_inputs(["2x3x224x224"]).tensors(framework_of(model))
    with imports_of(model):  # for imports that the model makes while it runs
        model(*args, **kwargs)

Importing this package imports neither framework.
"""

from porter.runtime.failures import describe_failure, user_line
from porter.runtime.inputs import Inputs, make_inputs
from porter.runtime.loading import imports_of, load_model
from porter.runtime.tensors import Framework, framework_of, is_tensor, to_numpy, to_tensor

__all__ = [
    "Framework",
    "Inputs",
    "describe_failure",
    "framework_of",
    "imports_of",
    "is_tensor",
    "load_model",
    "make_inputs",
    "to_numpy",
    "to_tensor",
    "user_line",
]
