"""Fine-tunes a text classifier with `Trainer`, whole or through LoRA, and saves it with some logits."""

import argparse

import numpy as np
import torch
from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
parser.add_argument("--lora", action="store_true")
parser.add_argument("--output", default="finetuned")
options = parser.parse_args()

moods = ["dull", "great", "slow", "moving", "a mess", "a joy to watch"]
things = ["the film", "this plot", "her acting", "the very last scene"]
rows = [{"text": f"{thing} was {mood}", "label": index % 2} for thing in things for index, mood in enumerate(moods)]
tokenizer = AutoTokenizer.from_pretrained(options.model)
data = Dataset.from_list(rows).map(lambda batch: tokenizer(batch["text"]), batched=True)

model = AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=2)
if options.lora:
    from peft import LoraConfig, get_peft_model

    settings = LoraConfig(task_type="SEQ_CLS", r=4, lora_dropout=0.1, target_modules=["q_lin", "v_lin"])
    model = get_peft_model(model, settings)


def accuracy(prediction):
    return {"accuracy": float(np.mean(prediction.predictions.argmax(-1) == prediction.label_ids))}


arguments = TrainingArguments(
    options.output,
    max_steps=10,
    per_device_train_batch_size=4,
    learning_rate=1e-3 if options.lora else 2e-5,
    warmup_steps=2,
    weight_decay=0.01,
    eval_strategy="steps",
    eval_steps=5,
    logging_steps=1,
    save_strategy="no",
)
trainer = Trainer(
    model,
    arguments,
    train_dataset=data,
    eval_dataset=data.select(range(6)),
    processing_class=tokenizer,
    compute_metrics=accuracy,
)
trainer.train()
trainer.save_model()
model.eval()
with torch.no_grad():
    logits = model(**tokenizer("the film was great", return_tensors="pt")).logits
np.save(f"{options.output}/logits.npy", logits.numpy())
