"""An accelerate loop with accumulation, clipping, a scheduler, evaluation and a checkpoint."""

import argparse

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.logging import get_logger
from accelerate.utils import set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--resume")
options = parser.parse_args()

accelerator = Accelerator(gradient_accumulation_steps=2, log_with="tensorboard", project_dir="logs")
accelerator.init_trackers("loop", config={"epochs": options.epochs})
set_seed(0)
get_logger(__name__).info(accelerator.state)

numbers = np.random.default_rng(0)
features = torch.tensor(numbers.normal(size=(70, 6)), dtype=torch.float32)
labels = (features[:, 0] > features[:, 1]).long()
train_loader = DataLoader(TensorDataset(features, labels), batch_size=8, shuffle=True)
test_loader = DataLoader(TensorDataset(features[:21], labels[:21]), batch_size=8)

model = nn.Sequential(nn.Linear(6, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3, gamma=0.7)
model, optimizer, train_loader, test_loader, scheduler = accelerator.prepare(
    model, optimizer, train_loader, test_loader, scheduler
)
if options.resume:
    accelerator.load_state(options.resume)

for epoch in range(options.epochs):
    model.train()
    for x, y in train_loader:
        with accelerator.accumulate(model):
            loss = nn.functional.cross_entropy(model(x.to(accelerator.device)), y)
            accelerator.backward(loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    model.eval()
    right = seen = 0
    for x, y in test_loader:
        with torch.no_grad():
            guesses = model(x).argmax(dim=-1)
        guesses, y = accelerator.gather_for_metrics((guesses, y))
        right += (guesses == y).sum().item()
        seen += len(y)
    accelerator.log({"accuracy": right / seen}, step=epoch)
    accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}, {right} of {seen}, lr {scheduler.get_last_lr()[0]:.5f}")

accelerator.wait_for_everyone()
accelerator.save_state("state")
accelerator.save_model(accelerator.unwrap_model(model), "model")
accelerator.end_training()
