"""accelerate's features, one a case."""

import torch
import torch.nn.functional as F
from accelerate import Accelerator, find_executable_batch_size, load_checkpoint_in_model
from accelerate.utils import DataLoaderConfiguration, set_seed
from cases import cases_of, loader, numbers, run, seeded
from torch import nn
from torch.utils.data import DataLoader, IterableDataset


def net():
    return seeded(nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3)))


class Job:
    def __init__(self, data=None, **options):
        self.accelerator = Accelerator(**options)
        model = net()
        optimizer = torch.optim.AdamW(model.parameters(), 0.05)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
        prepared = self.accelerator.prepare(model, optimizer, loader() if data is None else data, scheduler)
        self.model, self.optimizer, self.data, self.scheduler = prepared

    def train(self, data=None):
        for x, y in self.data if data is None else data:
            with self.accelerator.accumulate(self.model):
                self.accelerator.backward(F.cross_entropy(self.model(x), y))
                if self.accelerator.sync_gradients:
                    self.accelerator.clip_grad_norm_(self.model.parameters(), 0.3)
                self.optimizer.step()
                self.scheduler.step()
                self.optimizer.zero_grad()
        return self.accelerator.get_state_dict(self.model), self.scheduler.get_last_lr()


def case_accumulation():
    return Job(gradient_accumulation_steps=4).train()


def case_resuming():
    first, second = Job(), Job()
    first.train()
    hooks = []
    first.accelerator.register_save_state_pre_hook(lambda models, weights, folder: hooks.append(folder))
    first.accelerator.save_state("state")
    second.accelerator.load_state("state")
    return hooks, second.train(second.accelerator.skip_first_batches(second.data, 2))


def case_saving_a_model():
    job = Job()
    job.train()
    job.accelerator.save_model(job.model, "shards", max_shard_size=200)
    model = net()
    load_checkpoint_in_model(model, "shards")
    return model.state_dict()


def case_stream():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(loader().dataset[index] for index in range(11))

    return Job(DataLoader(Stream(), batch_size=4)).train()


def case_seedable_sampler():
    orders = []
    for seed in (1, 2):
        set_seed(seed)
        accelerator = Accelerator(dataloader_config=DataLoaderConfiguration(use_seedable_sampler=True, data_seed=5))
        data = accelerator.prepare(DataLoader(range(30), batch_size=30, shuffle=True))
        orders.append([[batch.tolist() for batch in data] for _ in range(2)])
    return orders[0] == orders[1], orders[0][0] != orders[0][1]


def case_collecting():
    accelerator, x = Accelerator(), numbers(2, 3)
    return accelerator.gather({"x": x}), accelerator.reduce(x, "mean"), accelerator.pad_across_processes(x, 1)


def case_finding_a_batch_size():
    @find_executable_batch_size(starting_batch_size=16)
    def attempt(batch_size):
        if batch_size > 10:
            raise RuntimeError("CUDA out of memory.")
        return batch_size

    return attempt()


if __name__ == "__main__":
    run(cases_of(globals()))
