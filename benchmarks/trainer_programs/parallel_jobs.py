"""Data parallel with accelerate or Lightning, for torchrun or msrun. Each rank writes its own results."""

import sys

import accelerate_cases
import lightning_cases
import torch
from cases import loader, numbers, run


def with_accelerate():
    job = accelerate_cases.Job(gradient_accumulation_steps=2, cpu=True)
    accelerator = job.accelerator
    trained = job.train()
    gathered = [accelerator.gather_for_metrics(y) for _, y in job.data]
    accelerator.save_state("state")
    accelerator.wait_for_everyone()
    accelerator.load_state("state")
    shuffled = accelerator.prepare(torch.utils.data.DataLoader(range(12), batch_size=3, shuffle=True))
    seen = sorted(torch.cat([accelerator.gather(batch) for batch in shuffled]).tolist())
    mean = accelerator.reduce(numbers(2, seed=accelerator.process_index), "mean")
    return accelerator.process_index, [trained, gathered, seen, mean]


def with_lightning():
    class Contrastive(lightning_cases.Net):
        def training_step(self, batch, batch_idx):
            everyone = self.all_gather(self(batch[0]), sync_grads=True)
            return super().training_step(batch, batch_idx)["loss"] + everyone.prod(0).mean() * (self.global_rank + 1)

        def train_dataloader(self):
            data = loader().dataset  # each framework's DistributedSampler shuffles in its own way
            sampler = torch.utils.data.DistributedSampler(data, shuffle=False)
            return torch.utils.data.DataLoader(data, batch_size=4, sampler=sampler)

    model = Contrastive()
    options = {"accumulate_grad_batches": 2, "enable_checkpointing": True}
    runner = lightning_cases.trainer(devices=2, strategy="ddp", **options)
    runner.fit(model, val_dataloaders=loader(10))
    return runner.global_rank, [runner.callback_metrics, list(model.parameters()), runner.test(model, loader(8))]


if __name__ == "__main__":
    rank, results = {"accelerate": with_accelerate, "lightning": with_lightning}[sys.argv.pop()]()
    run({"data parallel": lambda: results}, f"results-{rank}.json")
