"""SyncBatchNorm in two processes on loopback, against PyTorch's BatchNorm on both batches together."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

JOB = """
import json
import mindspore as ms
import numpy as np
from mindspore import nn
from porter.compat.distributed import get_rank, init_process_group
from porter.compat.synchronized_norm import convert_sync_batchnorm

init_process_group()
share = slice(0, 2) if get_rank() == 0 else slice(2, 5)
x, probe = (ms.tensor(array[share]) for array in np.load("data.npy"))
layer = convert_sync_batchnorm(nn.BatchNorm2d(3).set_train())
(_, output), gradient = ms.value_and_grad(lambda x: ((y := layer(x)).mul(probe).sum(), y), has_aux=True)(x)
with open(f"rank{get_rank()}.json", "w") as file:
    json.dump([tensor.tolist() for tensor in (output, gradient, layer.moving_mean, layer.moving_variance)], file)
"""


def run_two_processes(folder):
    (folder / "job.py").write_text(JOB)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--worker_num=2 --local_worker_num=2 --master_addr=127.0.0.1 --master_port={port} --join=True"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (folder / "msrun.log").open("w") as log:
        command = ["msrun", *options.split(), "job.py"]
        job = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        assert job.wait(600) == 0, (folder / "worker_0.log").read_text()[-3000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def test_unequal_batches_are_normalised_as_one(tmp_path):
    data = np.random.default_rng(0).normal(1, 2, (2, 5, 3, 2, 2)).astype("f4")
    np.save(tmp_path / "data.npy", data)
    first, second = run_two_processes(tmp_path)

    x, layer = torch.tensor(data[0], requires_grad=True), torch.nn.BatchNorm2d(3)
    output = layer(x)
    (output * torch.tensor(data[1])).sum().backward()
    np.testing.assert_allclose(first[0] + second[0], output.detach(), atol=1e-5)
    np.testing.assert_allclose(first[1] + second[1], x.grad, atol=1e-5)
    for report in (first, second):
        np.testing.assert_allclose(report[2:], [layer.running_mean, layer.running_var], atol=1e-5)
