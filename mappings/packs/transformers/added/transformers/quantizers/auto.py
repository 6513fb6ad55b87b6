"""Written by porter: a checkpoint or a call that asks for quantisation raises."""

from .. import __version__
from .base import refuse_quantization

register_quantizer = register_quantization_config = refuse_quantization


class AutoHfQuantizer:
    from_config = from_dict = from_pretrained = supports_quant_method = staticmethod(refuse_quantization)


AutoQuantizationConfig = AutoHfQuantizer


def _check(config, *requests):
    configs = config, config.get_text_config(decoder=True)
    if any(requests) or any(getattr(one, "quantization_config", None) for one in configs):
        refuse_quantization()


def _for_release_4(config, quantization_config, dtype, from_tf, from_flax, device_map, weights_only, user_agent):
    _check(config, quantization_config is not None)
    return None, config, dtype, device_map


def _for_release_5(config, quantization_config, device_map, weights_only, user_agent, gguf_file=None):
    _check(config, quantization_config is not None, gguf_file)
    return None, config, device_map


get_hf_quantizer = _for_release_4 if __version__.startswith("4.") else _for_release_5
