"""Convert a fetched project and verify correct ports, to count false alarms and to measure time and memory.

Usage: python benchmarks/verify_ports.py cifar PATH/TO/pytorch-cifar [NAME...]
       python benchmarks/verify_ports.py gpt2 PATH/TO/nanoGPT PATH/TO/gpt2/model.safetensors
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import porter

# One model of each family. ShuffleNet (version 1) does not run in PyTorch.
CIFAR = [
    "lenet.py:LeNet()",
    "vgg.py:VGG('VGG11')",
    "resnet.py:ResNet18()",
    "preact_resnet.py:PreActResNet18()",
    "googlenet.py:GoogLeNet()",
    "densenet.py:densenet_cifar()",
    "resnext.py:ResNeXt29_2x64d()",
    "mobilenet.py:MobileNet()",
    "mobilenetv2.py:MobileNetV2()",
    "dpn.py:DPN26()",
    "senet.py:SENet18()",
    "shufflenetv2.py:ShuffleNetV2(0.5)",
    "efficientnet.py:EfficientNetB0()",
    "regnet.py:RegNetX_200MF()",
    "pnasnet.py:PNASNetB()",
    "dla.py:DLA()",
    "dla_simple.py:SimpleDLA()",
]


def verify(model, source, output, inputs, weights=None):
    start = time.process_time()
    result = porter.verify_port(model, model, inputs, weights=weights, original_root=source, ported_root=output)
    compared = [layer for layer in result.layers if layer.tolerance]
    closest = max(layer.error / layer.tolerance for layer in compared)
    gradient = max(layer.gradient_error / layer.gradient_tolerance for layer in compared if layer.gradient_tolerance)
    verdict = "ok" if result.ok else f"blamed on {[culprit.layer for culprit in result.guilty]}"
    print(f"{model}: {verdict}; {len(compared)} layers in {time.process_time() - start:.0f} CPU s;", end=" ")
    print(f"at most {closest:.2f} of a tolerance, gradients {gradient:.2f}", flush=True)
    return result.ok


def nanogpt_weights(source, target):
    """Hugging Face's GPT-2 holds its matrices transposed."""
    from safetensors.numpy import load_file, save_file

    tensors = {key: array for key, array in load_file(source).items() if not key.endswith(".attn.bias")}
    renamed = {f"transformer.{key}": array.T.copy() if ".c_" in key else array for key, array in tensors.items()}
    save_file(renamed | {"lm_head.weight": tensors["wte.weight"]}, target)
    return target


def main():
    if len(sys.argv) < 3 or sys.argv[1] not in ("cifar", "gpt2"):
        sys.exit(__doc__)
    suite, source, *rest = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "port"
        porter.convert(Path(source), output)
        if suite == "cifar":
            models = [model for model in CIFAR if not rest or model.partition(".")[0] in rest]
            verdicts = [verify(f"models/{model}", source, output, "2x3x32x32") for model in models]
        else:
            weights = nanogpt_weights(rest[0], Path(folder) / "gpt2.safetensors")
            model = "model.py:GPT(GPTConfig(vocab_size=50257))"
            verdicts = [verify(model, source, output, "1x128:int64:0..50256", weights)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{verdicts.count(False)} of {len(verdicts)} blamed; peak memory {peak:.2f} GiB")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
