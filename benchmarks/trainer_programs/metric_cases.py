"""The common metrics of torchmetrics: each batch's value, the value over both, and the value after a reset."""

from functools import partial

import torch
import torchmetrics as tm
from cases import integers, numbers, run
from torchmetrics import classification, functional, image, retrieval, segmentation, text


def binary(seed):
    return numbers(20, seed=seed), integers(2, 20, seed=seed)


def classes(seed):
    return numbers(20, 4, seed=seed), integers(4, 20, seed=seed)


def labels(seed):
    return numbers(20, 3, seed=seed).sigmoid(), integers(2, 20, 3, seed=seed)


def values(seed):
    return numbers(20, seed=seed), numbers(20, seed=seed + 5)


def one(seed):
    return (numbers(5, seed=seed),)


def pictures(seed):
    return numbers(2, 3, 16, 16, seed=seed).sigmoid(), numbers(2, 3, 16, 16, seed=seed + 5).sigmoid()


def masks(seed):
    return integers(3, 2, 8, 8, seed=seed), integers(3, 2, 8, 8, seed=seed + 5)


def queries(seed):
    return numbers(20, seed=seed).sigmoid(), integers(2, 20, seed=seed).bool(), integers(3, 20, seed=seed + 5)


def tokens(seed):
    return numbers(2, 5, 7, seed=seed), integers(7, 2, 5, seed=seed)


def sentences(seed):
    return ["the cat sat on a mat" + " too" * seed], ["the cat sat on the mat"]


def references(seed):
    guesses, right = sentences(seed)
    return guesses, [right]


def measured(build, data):
    metric = build()
    results = [metric(*data(0)), metric(*data(1)), metric.compute()]
    metric.reset()
    metric.update(*data(2))
    return [*results, metric.compute()]


class Hits(tm.Metric):
    def __init__(self):
        super().__init__()
        self.add_state("hits", default=torch.tensor(0), dist_reduce_fx="sum", persistent=True)
        self.add_state("seen", default=[], dist_reduce_fx="cat")

    def update(self, scores, target):
        self.hits += (scores.argmax(1) == target).sum()
        self.seen.append(target)

    def compute(self):
        return self.hits / len(torch.cat(self.seen))


def collection():
    members = [tm.Precision("multiclass", num_classes=4), tm.Recall("multiclass", num_classes=4, average="macro")]
    return tm.MetricCollection([*members, tm.F1Score("multiclass", num_classes=4), Hits()]).clone(prefix="val_")


def grouped():
    """After `update`, members with equal states share them."""
    metrics = collection()
    results = []
    for _ in range(2):
        for seed in range(3):
            metrics.update(*classes(seed))
        results.append(metrics.compute())
        metrics.reset()
    return results


def as_a_loss():
    guess, target = pictures(0)
    guess.requires_grad_()
    (
        image.StructuralSimilarityIndexMeasure(data_range=1.0)(guess, target) + tm.MeanSquaredError()(guess, target)
    ).backward()
    return guess.grad[0, 0, 8]


TASKS = {"binary": (binary, {}), "multiclass": (classes, {"num_classes": 4}), "multilabel": (labels, {"num_labels": 3})}
BY_TASK = [
    tm.Accuracy, tm.Precision, tm.Recall, tm.F1Score, tm.Specificity, tm.AUROC, tm.AveragePrecision, tm.ROC,
    tm.PrecisionRecallCurve, tm.ConfusionMatrix, tm.JaccardIndex, tm.MatthewsCorrCoef, tm.HammingDistance,
]  # fmt: skip
REGRESSION = [
    tm.MeanSquaredError, tm.MeanAbsoluteError, tm.MeanAbsolutePercentageError, tm.R2Score, tm.ExplainedVariance,
    tm.PearsonCorrCoef, tm.SpearmanCorrCoef, tm.KendallRankCorrCoef,
]  # fmt: skip
METRICS = {
    **{
        f"{kind.__name__} {task}": (partial(kind, task=task, **options), data)
        for kind in BY_TASK
        for task, (data, options) in TASKS.items()
    },
    **{kind.__name__: (kind, values) for kind in REGRESSION},
    **{kind.__name__: (kind, one) for kind in (tm.MeanMetric, tm.SumMetric, tm.MaxMetric, tm.MinMetric, tm.CatMetric)},
    "top 2": (partial(classification.MulticlassAccuracy, 4, top_k=2), classes),
    "ignored class": (partial(classification.MulticlassF1Score, 4, average=None, ignore_index=1), classes),
    "binned AUROC": (partial(classification.BinaryAUROC, thresholds=9), binary),
    "CohenKappa": (partial(tm.CohenKappa, "multiclass", num_classes=4), classes),
    "CalibrationError": (partial(tm.CalibrationError, "multiclass", num_classes=4), classes),
    "PSNR": (partial(image.PeakSignalNoiseRatio, data_range=1.0), pictures),
    "SSIM": (partial(image.StructuralSimilarityIndexMeasure, data_range=1.0), pictures),
    "MeanIoU": (partial(segmentation.MeanIoU, 3, input_format="index"), masks),
    "DiceScore": (partial(segmentation.DiceScore, 3, input_format="index"), masks),
    "RetrievalMAP": (retrieval.RetrievalMAP, queries),
    "RetrievalNormalizedDCG": (retrieval.RetrievalNormalizedDCG, queries),
    "Perplexity": (text.Perplexity, tokens),
    "WordErrorRate": (text.WordErrorRate, sentences),
    "BLEUScore": (text.BLEUScore, references),
    "own metric": (Hits, classes),
    "collection": (collection, classes),
    "arithmetic": (lambda: 2 * tm.MeanSquaredError() + tm.MeanAbsoluteError(), values),
}

if __name__ == "__main__":
    cases = {name: partial(measured, build, data) for name, (build, data) in METRICS.items()}
    cases["functional"] = lambda: functional.accuracy(*classes(0), task="multiclass", num_classes=4)
    run({**cases, "shared states": grouped, "as a loss": as_a_loss})
