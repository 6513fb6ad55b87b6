"""A Lightning module with a data module, validation, metrics, callbacks and a resume, under the older import name."""

import argparse

import numpy as np
import pytorch_lightning as pl
import torch
import torchmetrics
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Points(pl.LightningDataModule):
    def setup(self, stage):
        features = torch.tensor(np.random.default_rng(0).normal(size=(96, 6)), dtype=torch.float32)
        labels = features[:, :3].argmax(dim=1)
        self.train_set = TensorDataset(features[:72], labels[:72])
        self.val_set = TensorDataset(features[72:], labels[72:])

    def train_dataloader(self):
        return DataLoader(self.train_set, batch_size=8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val_set, batch_size=10)

    test_dataloader = predict_dataloader = val_dataloader


class Classifier(pl.LightningModule):
    def __init__(self, width=16, lr=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.body = nn.Sequential(nn.Linear(6, width, bias=False), nn.BatchNorm1d(width), nn.GELU(), nn.Dropout(0.1))
        self.head = nn.Linear(width, 3)
        self.accuracy = torchmetrics.Accuracy(task="multiclass", num_classes=3)
        self.example_input_array = torch.zeros(2, 6)

    def forward(self, x):
        return self.head(self.body(x))

    def training_step(self, batch, batch_idx):
        x, y = batch
        loss = nn.functional.cross_entropy(self(x), y)
        self.log("train_loss", loss, on_epoch=True, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        x, y = batch
        logits = self(x)
        self.accuracy(logits, y)
        self.log_dict({"val_loss": nn.functional.cross_entropy(logits, y), "val_acc": self.accuracy})

    test_step = validation_step

    def predict_step(self, batch, batch_idx):
        return self(batch[0]).argmax(dim=1)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3, gamma=0.7)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--resume")
options = parser.parse_args()

pl.seed_everything(0)
best = ModelCheckpoint("checkpoints", monitor="val_loss", save_last=True)
trainer = pl.Trainer(
    max_epochs=options.epochs,
    accumulate_grad_batches=2,
    gradient_clip_val=0.5,
    log_every_n_steps=1,
    logger=[CSVLogger("logs"), TensorBoardLogger("boards")],
    callbacks=[best, EarlyStopping("val_loss", patience=5), LearningRateMonitor()],
)
data = Points()
trainer.fit(Classifier(), data, ckpt_path=options.resume)
model = Classifier.load_from_checkpoint(best.best_model_path)
print(trainer.test(model, data), torch.cat(trainer.predict(model, data)).tolist())
