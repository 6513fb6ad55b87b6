"""Written by porter: which packages this port can use, and what stands for the models that it left out."""

import json
import sys
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).parent
_TORCH_RELEASE = "2.13.0"  # whose behaviour the port keeps

# An installed copy of one of these would bring PyTorch, or another framework, into the process.
_NEED_TORCH = """
    accelerate apex aqlm auto_gptq auto_round awq bitsandbytes causal_conv1d compressed_tensors deepspeed diffusers
    executorch fbgemm_gpu fla flash_attn flash_attn_3 flash_attn_interface flax gptqmodel habana_frameworks hqq
    intel_extension_for_pytorch jax kernels liger_kernel mamba_ssm mambapy natten optimum peft tensorflow timm
    torch_mlu torch_musa torch_neuronx torch_npu torch_supa torch_tensorrt torch_xla torchao torchaudio torchcodec
    torchdistx torchvision triton xformers xlstm
""".split()  # noqa: SIM905


def probe(package):
    """Whether the port has the package, and its version; None where what is installed decides."""
    if package == "torch":
        return True, _TORCH_RELEASE
    if package.partition(".")[0] not in _NEED_TORCH:
        return None
    versions = _left_out()["libraries"]
    return package in versions, versions.get(package, "N/A")


@cache
def _left_out():
    return json.loads((_PACKAGE / "left_out.json").read_text("utf-8"))


@cache
def _architectures_by_name():
    return {name: folder for folder, names in _left_out()["architectures"].items() for name in names}


def _advice(what, architecture):
    return f"{what} was left out of this port. Convert again with --architecture {architecture}."


class _LeftOut(type):
    """The Auto classes list every model, so naming one must work. Using it raises."""

    def __call__(cls, *args, **kwargs):
        raise ImportError(cls._advice)

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        raise ImportError(cls._advice)


@cache
def stand_in(name):
    """None for a name that is in the port, or that transformers does not have."""
    architecture = _architectures_by_name().get(name)
    if architecture is None:
        return None
    return _LeftOut(name, (), {"_advice": _advice(name, architecture), "__module__": "transformers"})


class _LeftOutModules:
    """Asked last, for the modules that nothing else finds."""

    def find_spec(self, name, path=None, target=None):
        parts = name.split(".")
        if parts[0] != "transformers" or PathFinder.find_spec(name, path):
            return None
        if name in _left_out()["modules"]:
            advice = "Use one of its names in the project, or pass --library transformers, and convert again."
            raise ModuleNotFoundError(f"{name} was left out of this port. {advice}", name=name)
        if parts[1:2] != ["models"] or len(parts) < 3 or parts[2] not in _left_out()["architectures"]:
            return None
        if len(parts) > 3:
            raise ModuleNotFoundError(_advice(name, parts[2]), name=name)
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        def __getattr__(name):
            if name not in _left_out()["architectures"][module.__name__.rpartition(".")[2]]:
                raise AttributeError(f"module {module.__name__} has no attribute {name}")
            return stand_in(name)

        module.__getattr__ = __getattr__


sys.meta_path.append(_LeftOutModules())
