"""Count the collectives and host reads of one ported ResNet-50 step, with two workers on loopback.

    python -m benchmarks.data_parallel_traffic

Exits with 1 if the step makes more than 10 collective calls, or any host read.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import porter

MOST_COLLECTIVES = 10
PROGRAM = """
import json

import torch
import torch.distributed as dist
import torch.nn.functional as F
from tests.training.collective_calls import collective_calls
from tests.training.host_reads import host_reads
from torch import nn


def conv(inputs, outputs, size, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            conv(inputs, width, 1), nn.ReLU(), conv(width, width, 3, stride), nn.ReLU(), conv(width, 4 * width, 1)
        )
        self.shortcut = nn.Identity() if inputs == 4 * width else conv(inputs, 4 * width, 1, stride)

    def forward(self, x):
        return F.relu(self.body(x) + self.shortcut(x))


def step():
    optimizer.zero_grad()
    F.cross_entropy(model(images), labels).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()


dist.init_process_group("gloo")
layers, channels = [conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
    for index in range(count):
        layers.append(Bottleneck(channels, width, 2 if index == 0 and width > 64 else 1))
        channels = 4 * width
resnet = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))
model = nn.parallel.DistributedDataParallel(resnet)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
images, labels = torch.randn(2, 3, 64, 64), torch.tensor([dist.get_rank(), 7])
step()
with collective_calls() as collectives, host_reads() as reads:
    step()
size = sum(parameter.numel() for parameter in model.parameters())
with open(f"rank{dist.get_rank()}.json", "w") as file:
    json.dump({"parameters": size, "collectives": collectives, "reads": reads}, file)
"""


def main() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = ["--master_addr=127.0.0.1", f"--master_port={probe.getsockname()[1]}"]
    with tempfile.TemporaryDirectory() as folder:
        source, port = Path(folder, "step.py"), Path(folder, "port")
        source.write_text(PROGRAM)
        porter.convert(source, port)
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)}
        command = ["msrun", "--worker_num=2", "--local_worker_num=2", *address, "--join=True", "step.py"]
        job = subprocess.run(command, cwd=port, env=environment, capture_output=True, check=False)
        if job.returncode:
            sys.exit((port / "worker_0.log").read_text())
        reports = [json.loads((port / f"rank{rank}.json").read_text()) for rank in range(2)]
    for rank, report in enumerate(reports):
        print(f"rank {rank}: {report}")
    return int(any(len(report["collectives"]) > MOST_COLLECTIVES or report["reads"] for report in reports))


if __name__ == "__main__":
    sys.exit(main())
