"""Lightning's features, one a case."""

import csv
import os

import lightning as L
import torch
import torch.nn.functional as F
import torchmetrics
from cases import cases_of, loader, numbers, run, seeded
from lightning.pytorch import callbacks, loggers
from lightning.pytorch.utilities import grad_norm
from torch import nn
from torch.utils.data import DataLoader, IterableDataset


class Net(L.LightningModule):
    def __init__(self, width=8, lr=0.05):
        super().__init__()
        self.save_hyperparameters()
        self.body = nn.Sequential(nn.Linear(6, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())
        self.head = nn.Linear(width, 3)
        self.accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=3)
        seeded(self)

    def forward(self, x):
        return self.head(self.body(x))

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = F.cross_entropy(self(x), y)
        self.log("loss", loss, on_epoch=True, prog_bar=True)
        self.log("largest", loss, on_step=False, on_epoch=True, reduce_fx="max")
        return {"loss": loss, "size": len(x)}

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        x, y = batch
        logits = self(x)
        self.accuracy(logits, y)
        self.log("val_loss", F.cross_entropy(logits, y), sync_dist=True)
        self.log("val_acc", self.accuracy)

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr, momentum=0.9)


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return L.Trainer(**{**quiet, "enable_model_summary": False, "max_epochs": 2, **options})


def fitted(model=None, train=None, **options):
    model, runner = model or Net(), trainer(**options)
    runner.fit(model, train or loader(), loader(10))
    return runner.callback_metrics, runner.global_step, dict(model.state_dict(), **{"body.1.num_batches_tracked": 0})


def case_accumulation():
    return fitted(accumulate_grad_batches=4)


def case_clipping():
    return fitted(gradient_clip_val=0.1), fitted(gradient_clip_val=0.01, gradient_clip_algorithm="value")


def case_limits():
    return fitted(max_steps=7, val_check_interval=2, limit_val_batches=1), fitted(fast_dev_run=True)


def case_order_of_hooks():
    seen = []
    names = [name for name in dir(L.Callback) if name.startswith("on_")]
    recorder = callbacks.LambdaCallback(**{name: lambda *a, name=name, **k: seen.append(name) for name in names[:12]})

    class Hooked(Net):
        def on_before_optimizer_step(self, optimizer):
            seen.append(grad_norm(self, 2))

        def on_after_backward(self):
            seen.append(self.head.weight.grad.sum())

        def on_validation_epoch_end(self):
            seen.append([self.training, torch.is_grad_enabled(), self.device.type, self.current_epoch])

    fitted(Hooked(), callbacks=[recorder], max_epochs=1)
    return seen


def case_plateau_and_early_stopping():
    class Scheduled(Net):
        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters(), lr=0.3)
            plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)
            return [optimizer], [{"scheduler": plateau, "monitor": "val_loss"}]

    stop = callbacks.EarlyStopping("val_loss", min_delta=0.3, patience=2, verbose=True)
    result = fitted(Scheduled(), max_epochs=9, callbacks=[stop])
    return result[:2], stop.stopped_epoch, stop.best_score


def case_resuming():
    keep = callbacks.ModelCheckpoint("kept", "{epoch}-{val_loss:.2f}", "val_loss", save_top_k=2, save_last=True)
    fitted(callbacks=[keep], enable_checkpointing=True, max_epochs=3)
    names = sorted(os.listdir("kept"))
    model, runner = Net(), trainer(max_epochs=4, callbacks=[keep], enable_checkpointing=True)
    runner.fit(model, loader(), loader(10), ckpt_path="kept/last.ckpt")
    return names, runner.global_step, model.head.weight, runner.test(dataloaders=loader(7), ckpt_path="best")


def case_loading_a_module():
    runner = trainer(max_epochs=1)
    runner.fit(Net(width=5), loader())
    runner.save_checkpoint("module.ckpt")
    model = Net.load_from_checkpoint("module.ckpt", lr=0.01)
    return dict(model.hparams), [layer.training for layer in model.modules()], fitted(model)


def case_modes_after_validation():
    class Frozen(Net):
        def __init__(self):
            super().__init__()
            self.volume = nn.BatchNorm3d(1)
            self.body[1].eval()

        def forward(self, x):
            return super().forward(self.volume(x.view(-1, 1, 1, 2, 3)).flatten(1))

    model = Frozen()
    return fitted(model)[0], model.volume.running_mean, model.body[1].running_mean


def case_predicting():
    return trainer().predict(Net(), DataLoader(numbers(5, 6), batch_size=2))


def case_two_optimizers():
    class Gan(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.maker, self.judge = seeded(nn.Linear(6, 6)), seeded(nn.Linear(6, 1))

        def training_step(self, batch):
            for optimizer, sign in zip(self.optimizers(), (1, -1), strict=True):
                self.toggle_optimizer(optimizer)
                loss = F.softplus(sign * self.judge(self.maker(batch[0]))).mean()
                optimizer.zero_grad()
                self.manual_backward(loss)
                self.clip_gradients(optimizer, 0.2, "norm")
                optimizer.step()
                self.untoggle_optimizer(optimizer)
            self.lr_schedulers().step()

        def configure_optimizers(self):
            optimizers = [torch.optim.Adam(part.parameters(), 0.1) for part in (self.maker, self.judge)]
            return optimizers, [torch.optim.lr_scheduler.ExponentialLR(optimizers[0], 0.9)]

    model = Gan()
    trainer().fit(model, loader())
    return model.state_dict()


def case_several_loaders():
    class Stream(IterableDataset):
        def __iter__(self):
            return iter(loader().dataset[index] for index in range(12))

    class Paired(Net):
        def training_step(self, batch, batch_idx):
            return sum(F.cross_entropy(self(x), y) for x, y in batch.values())

    model, runner = Paired(), trainer()
    runner.fit(model, {"a": loader(), "b": DataLoader(Stream(), batch_size=3)})
    return model.head.weight, runner.validate(model, [loader(6), loader(9)], verbose=True)


def case_workers():
    return fitted(train=loader(num_workers=1, persistent_workers=True))


def case_loggers_and_bars():
    model, table, board = Net(), loggers.CSVLogger("table"), loggers.TensorBoardLogger("board")
    model.example_input_array = numbers(2, 6)
    extras = [callbacks.LearningRateMonitor(log_momentum=True), callbacks.TQDMProgressBar(), callbacks.Timer()]
    options = {"enable_progress_bar": True, "enable_model_summary": True, "log_every_n_steps": 2, "profiler": "simple"}
    fitted(model, logger=[table, board], callbacks=extras, **options)
    with open(os.path.join(table.log_dir, "metrics.csv")) as stream:
        return [{name: float(text) for name, text in row.items() if text} for row in csv.DictReader(stream)]


def case_summary():
    model = Net()
    model.example_input_array = numbers(2, 6)
    summary = L.pytorch.utilities.model_summary.ModelSummary(model, max_depth=-1)
    return summary.layer_names, summary.layer_types, summary.param_nums, summary.out_sizes, summary.training_modes


def case_freezing_and_casting():
    model = Net()
    model.freeze()
    frozen = [parameter.requires_grad for parameter in model.parameters()], model.training
    model.unfreeze()
    moved = model.to("cpu").cpu().double()
    return frozen, moved is model, model.dtype == model.head.weight.dtype == torch.float64, fitted(model.float())


def case_finetuning():
    class Staged(Net):
        def __init__(self):
            super().__init__()
            self.backbone = seeded(nn.Sequential(nn.Linear(6, 6, bias=False), nn.BatchNorm1d(6)))

        def forward(self, x):
            return super().forward(self.backbone(x))

        def configure_optimizers(self):
            return torch.optim.SGD([parameter for parameter in self.parameters() if parameter.requires_grad], lr=0.05)

    model = Staged()
    fitted(model, callbacks=[callbacks.BackboneFinetuning(1)], max_epochs=3)
    return list(model.parameters()), model.backbone[1].running_mean


def case_weight_averaging():
    return fitted(callbacks=[callbacks.WeightAveraging()])


def case_stochastic_weight_averaging():
    return fitted(callbacks=[callbacks.StochasticWeightAveraging(0.02, swa_epoch_start=2)], max_epochs=4)


def case_finding_a_rate():
    model = Net()
    finder = L.pytorch.tuner.Tuner(trainer()).lr_find(model, loader(), num_training=14)
    return finder.results["loss"], model.head.weight


def case_fabric():
    fabric = L.Fabric()
    fabric.launch()
    model = seeded(nn.Sequential(nn.Linear(6, 3), nn.LayerNorm(3)))
    model, optimizer = fabric.setup(model, torch.optim.AdamW(model.parameters(), 0.1))
    model.train()
    for x, y in fabric.setup_dataloaders(loader()):
        optimizer.zero_grad()
        fabric.backward(F.cross_entropy(model(x), y))
        fabric.clip_gradients(model, optimizer, max_norm=0.3)
        optimizer.step()
    fabric.save("fabric.ckpt", {"model": model, "optimizer": optimizer, "step": 6})
    again = nn.Sequential(nn.Linear(6, 3), nn.LayerNorm(3))
    rest = fabric.load("fabric.ckpt", {"model": again})
    return model.state_dict(), again.state_dict(), rest["step"]


if __name__ == "__main__":
    run(cases_of(globals()))
