"""The PyTorch program that the benchmark ports: `run.py FOLDER SIDE MODEL_TYPE...`.

The side "original" makes the weights. The side "port" loads them, and saves them again for the side "again".
"""

import os
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers
from architectures import ARCHITECTURES, tiny_config
from transformers import BertModel, GenerationMixin  # noqa: F401 (imported once, for every fork)


def inputs_for(kind):
    random = np.random.default_rng(0)

    def floats(*shape):
        return torch.from_numpy(random.standard_normal(shape).astype("float32"))

    def integers(low, high, *shape):
        return torch.from_numpy(random.integers(low, high, shape))

    ids, images = integers(3, 60, 2, 7), floats(2, 3, 32, 32)
    text = {"input_ids": ids, "attention_mask": torch.tensor([[1] * 7, [0] * 2 + [1] * 5])}
    if kind == "chat":
        ids = torch.cat([ids, torch.full((2, 16), 63), ids], dim=1)
        return {"input_ids": ids, "pixel_values": images}, {"labels": ids}
    boxes = [{"class_labels": integers(0, 2, n), "boxes": floats(n, 4).sigmoid() / 2 + 0.1} for n in (2, 1)]
    return {
        "text": (text, {"labels": ids.masked_fill(ids > 50, -100)}),
        "pair": ({"input_ids": ids, "pixel_values": images}, {"return_loss": True}),
        "image": ({"pixel_values": images}, {"labels": torch.tensor([0, 1])}),
        "pixels": ({"pixel_values": images}, {"labels": integers(0, 2, 2, 32, 32)}),
        "boxes": ({"pixel_values": floats(2, 3, 64, 64)}, {"labels": boxes}),
        "waveform": ({"input_values": floats(2, 80)}, {"labels": ids[:, :4]}),
        "spectrogram": ({"input_features": floats(2, 8, 16)}, {"labels": ids}),
    }[kind]


def spread_of_first_weights(model):
    state = model.state_dict()
    return {f"first/{name}": np.array([value.float().mean().item(), value.float().std().item()])
            for name, value in state.items() if value.numel() >= 256}  # fmt: skip


def gradients(model, inputs, title):
    model.zero_grad()
    output = model(**inputs)
    output.loss.backward()
    logits = output["logits"] if "logits" in output else output["logits_per_image"]
    results = {f"{title}/logits": logits.detach().numpy(), f"{title}/loss": output.loss.detach().numpy()}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            results[f"{title}/gradient/{name}"] = np.array(parameter.grad.tolist()).squeeze()
    return results


def measure(model_type, folder, side):
    name, kind, _ = ARCHITECTURES[model_type]
    model_class = getattr(transformers, name)
    inputs, targets = inputs_for(kind)
    if side == "again":
        model, report = model_class.from_pretrained(folder / "port", output_loading_info=True)
        assert not report["missing_keys"] and not report["unexpected_keys"], report
        return gradients(model, {**inputs, **targets}, "eval")
    torch.manual_seed(0)
    fresh = model_class(tiny_config(model_type))
    results = spread_of_first_weights(fresh)
    if side == "original":
        with torch.no_grad():  # fresh weights would hide faults: biases are zero, and attention is nearly uniform
            for parameter in fresh.parameters():
                parameter.add_(0.1 * torch.randn(parameter.shape))
        fresh.save_pretrained(folder / "original")
    model = model_class.from_pretrained(folder / "original")
    model.save_pretrained(folder / "port" if side == "port" else folder / "unused")
    results.update(gradients(model, {**inputs, **targets}, "eval"))
    if model.can_generate():
        for beams in (1, 2):
            tokens = model.generate(**inputs, max_new_tokens=5, num_beams=beams, do_sample=False)
            results[f"tokens/{beams}"] = tokens.numpy()
    if model.supports_gradient_checkpointing:
        model.gradient_checkpointing_enable()
    results.update(gradients(model.train(), {**inputs, **targets}, "train"))
    return results


def main():
    work, side, *model_types = sys.argv[1:]
    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for model_type in model_types:
        folder = Path(work, model_type)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob(f"{side}.*"):
            stale.unlink()
        if os.fork() == 0:  # so that a crash costs only this model
            try:
                np.savez(folder / f"{side}.npz", **measure(model_type, folder, side))
            except Exception:
                (folder / f"{side}.error").write_text(traceback.format_exc())
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    main()
