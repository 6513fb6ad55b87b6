"""Telling which of the original's weights it has loaded from a file. The port must have loaded the same."""

from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

import numpy as np

from porter.replay.records import sketch
from porter.runtime.tensors import Array, Layer, Nested, Tensor, is_dense, to_numpy
from porter.runtime.values import tensor_list


class LoadedWeights:
    def __init__(self) -> None:
        self.has_saved = False  # from then on, a file may hold the script's own random weights
        self._from_files: WeakValueDictionary[int, Tensor] = WeakValueDictionary()
        self._sketches: dict[int, Array] = {}  # of the values that a model's tensors were given, by their ids

    def read_file(self, load: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
        """Around `torch.load`, and safetensors' `load_file`."""
        content = load(*args, **kwargs)
        if not self.has_saved:
            self._from_files.update({id(tensor): tensor for tensor in tensor_list(content)})
        return content

    def fill_model(
        self,
        fill: Callable[..., Nested],
        model: Layer,
        /,
        state_dict: Mapping[str, Nested],
        *args: Nested,
        **kwargs: Nested,
    ) -> Nested:
        """Around `load_state_dict`."""
        outcome = fill(model, state_dict, *args, **kwargs)
        for key, tensor in model.state_dict(keep_vars=True).items():
            if id(state_dict.get(key)) in self._from_files and is_dense(tensor) and not tensor.is_meta:
                self._sketches[id(tensor)] = sketch(to_numpy(tensor))
        return outcome

    def load_pretrained(self, load: Callable[..., Nested], /, *args: Nested, **kwargs: Nested) -> Nested:
        """Around transformers' `from_pretrained`, which draws the weights that the file lacks."""
        wants_account = kwargs.pop("output_loading_info", False)
        model, account = load(*args, **kwargs, output_loading_info=True)
        misfits = (entry if isinstance(entry, str) else entry[0] for entry in account["mismatched_keys"])
        drawn = {*account["missing_keys"], *misfits}
        for key, tensor in model.state_dict(keep_vars=True).items():
            is_read = key not in drawn and is_dense(tensor) and not tensor.is_meta
            if is_read and not self.has_saved:
                self._sketches[id(tensor)] = sketch(to_numpy(tensor))
        return (model, account) if wants_account else model

    def is_loaded(self, tensor: Tensor) -> bool:
        """And has not been changed since."""
        given = self._sketches.get(id(tensor))
        return given is not None and np.array_equal(given, sketch(to_numpy(tensor)))
