"""The features of transformers' Trainer, of peft and of datasets, one a case, on tiny models."""

import os

import numpy as np
import peft
import torch
import torch.nn.functional as F
import transformers
from cases import cases_of, integers, numbers, run, seeded
from datasets import Dataset
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from transformers import DistilBertForSequenceClassification, GPT2LMHeadModel, Trainer, TrainingArguments

TOKENS, LABELS = integers(30, 14, 6), integers(2, 14)


def classifier():
    sizes = {"vocab_size": 30, "dim": 8, "n_layers": 1, "n_heads": 2, "hidden_dim": 12, "max_position_embeddings": 8}
    config = transformers.DistilBertConfig(**sizes, dropout=0, attention_dropout=0, seq_classif_dropout=0)
    return seeded(DistilBertForSequenceClassification(config))


def language_model():
    sizes = {"vocab_size": 30, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16}
    config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, bos_token_id=0, eos_token_id=0)
    return seeded(GPT2LMHeadModel(config))


def rows(labels=LABELS):
    return Dataset.from_dict({"input_ids": TOKENS.tolist(), "labels": labels.tolist(), "unused": ["text"] * 14})


class InOrder(Trainer):
    """Each framework shuffles in its own way."""

    def _get_train_sampler(self, *args):
        return torch.utils.data.SequentialSampler(self.train_dataset)


def trainer(model, data=None, kind=InOrder, parts=None, folder="out", **options):
    usual = {"per_device_train_batch_size": 4, "learning_rate": 0.01, "num_train_epochs": 2, "logging_steps": 1}
    quiet = {"save_strategy": "no", "disable_tqdm": True, "report_to": []}
    data = rows() if data is None else data
    arguments = TrainingArguments(folder, **{**usual, **quiet, **options})
    return kind(model, arguments, train_dataset=data, eval_dataset=data, **(parts or {}))


def logits(model):
    model.eval()
    with torch.no_grad():
        return model(input_ids=TOKENS[:2]).logits


def trained(runner, **options):
    runner.train(**options)
    timeless = ("loss", "grad_norm", "learning_rate", "step", "eval_loss", "eval_accuracy")
    history = [{name: entry[name] for name in timeless if name in entry} for entry in runner.state.log_history]
    return history, logits(runner.model)


def accuracy(prediction):
    return {"accuracy": float(np.mean(prediction.predictions.argmax(-1) == prediction.label_ids))}


def case_accumulation_and_clipping():
    options = {"gradient_accumulation_steps": 3, "max_grad_norm": 0.1, "weight_decay": 0.5, "warmup_steps": 1}
    return trained(trainer(language_model(), rows(TOKENS), lr_scheduler_type="cosine", **options))


def case_evaluation():
    runner = trainer(classifier(), parts={"compute_metrics": accuracy}, eval_strategy="epoch", disable_tqdm=False)
    return trained(runner), runner.predict(rows()).predictions


def case_resuming():
    options = {"save_strategy": "steps", "save_steps": 3, "save_total_limit": 2, "folder": "kept"}
    whole = trained(trainer(language_model(), rows(TOKENS), **options))
    runner = trainer(language_model(), rows(TOKENS), **options)
    return sorted(os.listdir("kept")), whole, trained(runner, resume_from_checkpoint="kept/checkpoint-6")


def case_best_model_and_early_stopping():
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True, "folder": "best"}
    parts = {"callbacks": [transformers.EarlyStoppingCallback(1)]}
    runner = trainer(classifier(), parts=parts, num_train_epochs=5, greater_is_better=True, **options)
    return trained(runner), runner.state.best_model_checkpoint


def case_own_loss_and_callback():
    seen = []

    class Weighted(InOrder):
        def compute_loss(self, model, inputs, return_outputs=False, **kwargs):
            labels = inputs.pop("labels")
            outputs = model(**inputs)
            loss = F.cross_entropy(outputs.logits, labels, weight=torch.tensor([1.0, 3.0], device=model.device))
            return (loss, outputs) if return_outputs else loss

    class Watcher(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
            seen.append([model.training, model.classifier.weight.grad[0, 0].item()])

    return trained(trainer(classifier(), kind=Weighted, parts={"callbacks": [Watcher()]})), seen


def case_plain_module():
    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.norm, self.head = nn.Embedding(30, 4), nn.LayerNorm(4), nn.Linear(4, 2)

        def forward(self, input_ids, labels=None):
            scores = self.head(self.norm(self.words(input_ids).mean(1)))
            loss = None if labels is None else F.cross_entropy(scores, labels)
            return transformers.modeling_outputs.SequenceClassifierOutput(loss, scores)

    options = {"weight_decay": 0.5, "save_strategy": "epoch", "folder": "plain"}
    whole = trained(trainer(seeded(Plain()), **options))
    return whole, trained(trainer(Plain(), **options), resume_from_checkpoint="plain/checkpoint-4")


def case_options():
    options = {"label_smoothing_factor": 0.1, "optim": "adafactor", "gradient_checkpointing": True}
    return trained(trainer(classifier(), report_to=["tensorboard"], **options))


def case_own_optimizer():
    model = classifier()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 8)
    return trained(trainer(model, parts={"optimizers": (optimizer, schedule)}))


def case_shuffled_resume():
    """The order is the framework's own, but a resumed run must repeat it."""
    options = {"save_strategy": "steps", "save_steps": 5, "folder": "shuffled", "kind": Trainer}
    _, whole = trained(trainer(classifier(), **options))
    _, resumed = trained(trainer(classifier(), **options), resume_from_checkpoint="shuffled/checkpoint-5")
    return bool((whole - resumed).abs().max() < 1e-6)


def case_streaming():
    return trained(trainer(classifier(), rows().to_iterable_dataset(), kind=Trainer, max_steps=5))


def with_lora(model, **options):
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, **options))
    with torch.no_grad():
        for name, parameter in adapted.named_parameters():
            if "lora_A" in name or "lora_embedding_B" in name:
                parameter.copy_(numbers(*parameter.shape))
    return adapted


def case_lora():
    model = with_lora(classifier(), task_type="SEQ_CLS", target_modules=["q_lin", "v_lin"])
    result = trained(trainer(model))
    with model.disable_adapter():
        without = logits(model)
    model.save_pretrained("adapter")
    loaded = peft.PeftModel.from_pretrained(classifier(), "adapter")
    keys = sorted(peft.get_peft_model_state_dict(model))
    counts = model.get_nb_trainable_parameters(), loaded.get_nb_trainable_parameters()
    return result, without, keys, counts, logits(loaded), logits(model.merge_and_unload())


def case_lora_resuming_and_generating():
    options = {"save_strategy": "steps", "save_steps": 5, "folder": "adapters", "gradient_checkpointing": True}
    results = []
    for resume in (None, "adapters/checkpoint-5"):
        model = with_lora(language_model(), task_type="CAUSAL_LM", target_modules="all-linear")
        results.append(trained(trainer(model, rows(TOKENS), **options), resume_from_checkpoint=resume))
    return results, model.generate(input_ids=TOKENS[:1], max_new_tokens=4, do_sample=False)


def case_dora_and_embeddings():
    model = with_lora(classifier(), task_type="SEQ_CLS", target_modules=["lin1", "word_embeddings"], bias="all")
    dora = peft.LoraConfig(r=2, target_modules=["lin1"], use_dora=True)
    untrained = peft.get_peft_model(classifier(), dora)
    return trained(trainer(model)), logits(model.merge_and_unload()), logits(untrained)


def case_lora_on_a_plain_model():
    plain = seeded(nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.Flatten(), nn.Linear(32, 3), nn.LayerNorm(3)))
    model, x = with_lora(plain, target_modules=["0", "2"], modules_to_save=["3"]), numbers(2, 1, 4, 4)
    optimizer = torch.optim.SGD([parameter for parameter in model.parameters() if parameter.requires_grad], 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(model(x), LABELS[:2]).backward()
        optimizer.step()
    return model(x), peft.get_peft_model_state_dict(model), model.merge_and_unload()(x)


def case_lora_dropout_is_on():
    model = peft.get_peft_model(classifier().eval(), peft.LoraConfig(target_modules=["lin1"], lora_dropout=0.5))
    return {name: layer.training for name, layer in model.named_modules() if "lin1" in name}


def case_torch_format():
    pictures = [Image.new("RGB", (2, 1), (1, 2, 3))] * 2
    columns = {"x": [[0.5, 1], [2, 3]], "n": [1, 2], "ragged": [[1], [2, 3]], "text": ["a", "b"], "flag": [True, False]}
    data = Dataset.from_dict({**columns, "picture": pictures}).with_format("torch")
    doubled = data.map(lambda batch: {"y": batch["x"] * 2}, batched=True)
    batch = next(iter(DataLoader(doubled.remove_columns("ragged"), batch_size=2)))
    kinds = [batch["x"].dtype == torch.float32, batch["n"].dtype == torch.int64, torch.is_tensor(data[0]["n"])]
    return data[0], data[:], batch, kinds


if __name__ == "__main__":
    run(cases_of(globals()))
