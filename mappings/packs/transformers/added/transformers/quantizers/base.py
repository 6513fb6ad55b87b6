"""Written by porter: quantised layers are PyTorch kernels, so a port has no quantizers."""


class HfQuantizer:
    def __init__(self, *args, **kwargs):
        refuse_quantization()


def refuse_quantization(*args, **kwargs):
    raise NotImplementedError("Quantised models are not ported to MindSpore. Load an unquantised checkpoint.")
