"""pytorch/cnn.py with MindSpore's stock layers, fused loss and fused optimizer."""

import mindspore as ms
from mindspore import nn, ops


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 32, 3)
        self.norm1 = nn.BatchNorm2d(32)
        self.conv2 = nn.Conv2d(32, 64, 3)
        self.norm2 = nn.BatchNorm2d(64)
        self.conv3 = nn.Conv2d(64, 64, 3)
        self.norm3 = nn.BatchNorm2d(64)
        self.hidden = nn.Dense(64 * 4 * 4, 128)
        self.head = nn.Dense(128, 10)
        self.largest, self.average = nn.MaxPool2d(2, 2), nn.AvgPool2d(2, 2)

    def construct(self, x):
        x = self.largest(ops.relu(self.norm1(self.conv1(x))))
        x = self.largest(ops.relu(self.norm2(self.conv2(x))))
        x = self.average(ops.relu(self.norm3(self.conv3(x))) + x)
        return self.head(ops.relu(self.hidden(x.flatten(1))))


model = Net().set_train()
criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
optimizer = nn.SGD(model.trainable_params(), 0.01, momentum=0.9, weight_decay=5e-4)
grad_fn = ms.value_and_grad(lambda images, labels: criterion(model(images), labels), None, optimizer.parameters)


def train(batches):
    for batch in batches:
        images, labels = ms.tensor(batch[0]), ms.tensor(batch[1])
        loss, grads = grad_fn(images, labels)
        optimizer(grads)
        yield loss.item()
