"""Two real processes under msrun on loopback, against one PyTorch process with the doubled batch."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import porter
from porter.project.launchers import msrun_lines
from tests.training.loop_runner import converted

TRAINING = """
from contextlib import nullcontext
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

def train(wrap, rank, size):
    model, data = seeded(Net()), TensorDataset(draw(24, 3), draw(24, 2))
    with torch.no_grad():
        model.head.bias += rank  # the wrapper must start from rank 0's weights
    model = wrap(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
    loader = DataLoader(data, 4 // size, sampler=DistributedSampler(data, size, rank, shuffle=False))
    for index, (x, y) in enumerate(loader):
        with model.no_sync() if size > 1 and index % 2 == 0 else nullcontext():
            F.mse_loss(model(x), y).backward()
        if index % 2:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
    return [p.tolist() for p in model.parameters()]
"""
JOB = """
import json, os
import mindspore
from collective_calls import collective_calls
from host_reads import host_reads
from pytest import MonkeyPatch
from stand_in_device import as_if_off_the_cpu
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.nn.functional import all_gather
from torch.nn.parallel import DistributedDataParallel

def collectives(rank):
    found = {}
    for op in ("SUM", "AVG", "MAX", "PRODUCT"):
        value = torch.tensor(rank + 2.0)
        dist.all_reduce(value, op=getattr(dist.ReduceOp, op), async_op=True).wait()
        found[op] = value.item()
    count, exact = torch.tensor([2**40 + rank]), torch.tensor([0.1 + rank], dtype=torch.float64)
    dist.reduce(count, dst=1)
    dist.broadcast(exact, src=1)
    flags, rows = [torch.zeros(3, dtype=torch.bool) for _ in range(2)], torch.zeros(2, 1)
    dist.all_gather(flags, torch.tensor([True, rank == 1, False]))
    dist.all_gather_into_tensor(rows, torch.tensor([rank * 1.5]))
    firsts = [torch.zeros(1), torch.zeros(1)] if rank == 0 else None
    dist.gather(torch.tensor([rank + 5.0]), firsts)
    objects, told, heard = [None, None], [{"from": rank}], [None, None] if rank == 0 else None
    dist.all_gather_object(objects, "ab" * (rank + 1))
    dist.broadcast_object_list(told, src=1)
    dist.gather_object(rank, heard)
    dist.barrier()
    tensors = [count, exact, *flags, rows, *(firsts or [])]
    return found | {"tensors": [tensor.tolist() for tensor in tensors], "objects": [objects, told, heard]}

def statistics(rank):
    model = DistributedDataParallel(nn.BatchNorm1d(1), find_unused_parameters=False)
    model(torch.tensor([[0.0], [2.0 + 8 * rank]]))
    model.eval()
    model(torch.ones(2, 1))
    return model.module.running_mean.item()

class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(1, 1, bias=False) for _ in range(3))

    def forward(self, x, which):
        return self.heads[which](x)

def branch_gradients(rank):
    model = DistributedDataParallel(Branches(), find_unused_parameters=True)
    for _ in range(2):
        model(torch.tensor([[rank + 1.0]]), rank).sum().backward()
    return [None if p.grad is None else p.grad.item() for p in model.parameters()]

def in_groups(rank):
    alone, both = dist.new_group([1]), dist.new_group([0, 1])
    values = [torch.tensor(rank + 1.0), torch.tensor(rank + 1.0)]
    dist.all_reduce(values[0], group=alone)
    dist.all_reduce(values[1], group=both)
    return [dist.get_rank(alone), dist.get_world_size(alone), *(value.item() for value in values)]

def traffic():
    layers = [layer for _ in range(10) for layer in (nn.Linear(4, 4), nn.BatchNorm1d(4))]
    model = DistributedDataParallel(nn.Sequential(*layers), bucket_cap_mb=600 / 2**20)  # of 1,120 bytes
    model.module.register_buffer("steps", torch.tensor([2**40 + dist.get_rank()]))
    model.module.register_buffer("flags", torch.tensor([True, dist.get_rank() == 1, False]))
    x = draw(3, 4)
    model(x).sum().backward()
    with collective_calls() as calls, host_reads() as reads, MonkeyPatch.context() as patch:
        as_if_off_the_cpu(patch)  # on CPU a read is free, and gradients are added by NumPy
        with model.no_sync():
            model(x).sum().backward()
        calls.append("no_sync has ended")
        model(x).sum().backward()
    return [calls, reads, model.module.steps.item(), model.module.flags.tolist()]

def other_gradients(rank):
    x = torch.tensor([[rank + 1.0]])
    wide = DistributedDataParallel(nn.Linear(1, 1, bias=False, dtype=torch.float64))
    wide(x.double() + 2**-40).sum().backward()
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    (own,) = torch.autograd.grad(model(x).sum(), model.module.weight)
    (by_hand,) = mindspore.grad(lambda: model(x).sum(), None, [model.module.weight])()
    return [wide.module.weight.grad.item(), own.item(), by_hand.item()]

def gathered_gradient(rank):
    share = torch.tensor([rank + 1.0], requires_grad=True)
    shares = torch.cat(all_gather(share))
    (shares * torch.tensor([1.0, 10.0]) * (rank + 1)).sum().backward()
    return [shares.tolist(), share.grad.item()]

def work(local_rank):
    seen = [int(os.environ["RANK"]), int(os.getenv("LOCAL_RANK", default=-1)), os.environ.get("WORLD_SIZE"), local_rank]
    dist.init_process_group("nccl")
    rank, size = dist.get_rank(), dist.get_world_size()
    report = {"seen": seen, "backend": dist.get_backend(), "sampled": list(DistributedSampler(range(6)))}
    report |= {"weights": train(DistributedDataParallel, rank, size), "mean": statistics(rank), **collectives(rank)}
    report["branches"] = branch_gradients(rank)
    report |= {"traffic": traffic(), "other": other_gradients(rank)}
    report |= {"groups": in_groups(rank), "gathered": gathered_gradient(rank)}
    dist.destroy_process_group()
    with open(f"rank{rank}.json", "w") as file:
        json.dump(report, file)

if "RANK" in os.environ:
    mp.spawn(work, nprocs=2)
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    source, port = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("job") / "port"
    for name, text in converted(TRAINING + JOB).sources.items():
        (source / name).write_text(text)
    porter.convert(source, port)
    for tool in ("collective_calls.py", "host_reads.py", "stand_in_device.py"):
        shutil.copy(Path(__file__).with_name(tool), port)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"--master_addr=127.0.0.1 --master_port={probe.getsockname()[1]}"
    (launch,) = msrun_lines(f"torchrun --nproc_per_node=2 {address} main.py")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (port / "msrun.log").open("w") as log:
        job = subprocess.Popen(
            shlex.split(launch.msrun), cwd=port, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        assert job.wait(600) == 0, (port / "worker_0.log").read_text()[-3000:]
    finally:
        with suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    return [json.loads((port / f"rank{rank}.json").read_text()) for rank in range(2)]


def test_two_processes_train_as_one_with_the_doubled_batch(reports, tmp_path):
    expected = converted(TRAINING + "result = train(lambda model: model, 0, 1)").original(tmp_path)
    assert reports[0]["weights"] == reports[1]["weights"]
    for got, want in zip(reports[0]["weights"], expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6)


def test_the_job_sees_torchruns_variables_and_its_share(reports):
    assert [report["seen"] for report in reports] == [[0, 0, "2", 0], [1, 1, "2", 1]]
    assert sorted(reports[0]["sampled"] + reports[1]["sampled"]) == list(range(6))
    assert reports[0]["backend"] == "nccl"


def test_processes_may_use_different_parameters(reports):
    assert [report["branches"] for report in reports] == [[1, 2, None]] * 2


def test_gradients_and_buffers_travel_in_buckets_and_stay_on_the_device(reports):
    calls = ["Broadcast"] * 3 + ["no_sync has ended"] + ["DistributedGradReducer"] * 2  # a broadcast for each dtype
    assert [report["traffic"] for report in reports] == [[calls, [], 2**40, [True, False, False]]] * 2


def test_float64_and_value_and_grad_are_averaged_but_autograd_grad_is_not(reports):
    assert [report["other"] for report in reports] == [[1.5 + 2**-40, 1, 1.5], [1.5 + 2**-40, 2, 1.5]]


def test_a_collective_stays_inside_its_group(reports):
    assert [report["groups"] for report in reports] == [[-1, -1, 1, 3], [0, 1, 2, 3]]


def test_a_gathered_share_gets_the_gradients_of_every_process(reports):
    assert [report["gathered"] for report in reports] == [[[1, 2], 3], [[1, 2], 30]]


def test_buffers_follow_rank_0(reports):
    assert [report["mean"] for report in reports] == pytest.approx([0.1, 0.1])


def test_collectives_are_exact_in_every_dtype(reports):
    shared = [[1.1], [True, False, False], [True, True, False], [[0.0], [1.5]]]
    assert reports[0]["tensors"] == [[2**40], *shared, [5.0], [6.0]]
    assert reports[1]["tensors"] == [[2**41 + 1], *shared]
    for report, heard in zip(reports, ([0, 1], None), strict=True):
        assert [report[op] for op in ("SUM", "AVG", "MAX", "PRODUCT")] == [5, 2.5, 3, 6]
        assert report["objects"] == [["ab", "abab"], [{"from": 1}], heard]


def test_one_process_needs_no_launcher(tmp_path):
    program = """
        torch.distributed.init_process_group("gloo", rank=0, world_size=1)
        model, x = seeded(Net()), draw(2, 3)
        wrapped = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        wrapped.load_state_dict(model.state_dict())  # as `porter checkpoint` writes it, without "module."
        total = torch.tensor([3])
        torch.distributed.all_reduce(total)
        result = [wrapped(x), nn.parallel.data_parallel(model, x), total]
    """
    port = converted(program)
    wrapped, plain, total = port.ported(tmp_path)
    assert np.array_equal(wrapped, plain) and total == 3


@pytest.mark.parametrize(
    "call",
    ["torch.distributed.init_process_group('gloo', rank=0, world_size=4)", "torch.multiprocessing.spawn(print, (), 4)"],
)
def test_several_processes_without_msrun_are_refused(call, tmp_path):
    with pytest.raises(RuntimeError, match="msrun --worker_num=4"):
        converted(call).ported(tmp_path)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("torchrun --standalone --nproc_per_node 4 a.py --lr=1 2>&1 | tee log", "4 4 --join=True a.py --lr=1"),
        (
            "X=1 /opt/bin/torchrun \\\n --nnodes=2 --nproc-per-node=8 --node_rank=$R a.py",
            "16 8 --node_rank=$R --join=True a.py",
        ),
        ('torchrun --nnodes $N --nproc_per_node="$G" a.py "$@" # go', '$(($N * $G)) "$G" --join=True a.py "$@"'),
        (
            "python3 -u -m torch.distributed.run --nproc_per_node=2 -m pkg.a 'b c'; ls",
            "2 2 --join=True python -m pkg.a 'b c'",
        ),
        (
            "torchrun --rdzv_id=1 --rdzv_endpoint=${H:-node}:29 a.py",
            "1 1 --master_addr=${H:-node} --master_port=29 --join=True a.py",
        ),
    ],
)
def test_each_torchrun_gets_its_msrun_line(script, expected):
    workers, local, rest = expected.replace(" * ", "*").split(" ", 2)
    (launch,) = msrun_lines(f"#!/bin/sh\n# torchrun old.py\necho starting torchrun now\n{script}\n")
    assert launch.line == 4
    assert launch.msrun == f"msrun --worker_num={workers.replace('*', ' * ')} --local_worker_num={local} {rest}"


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("python -m torch.distributed.launch a.py", "no --local-rank"),
        ("torchrun --nproc_per_node=gpu a.py", "set DEVICES"),
        ("torchrun --nnodes=1:4 --node_rank=0 a.py", "not elastic"),
        ("torchrun --nnodes=2 a.py", "--node_rank"),
        ("torchrun --max_restarts 3 a.py", "--max_restarts"),
        ("torchrun $OPTIONS a.py", "$OPTIONS"),
    ],
)
def test_what_msrun_lacks_is_noted(script, note):
    assert [note in text for text in msrun_lines(script)[0].notes] == [True]
