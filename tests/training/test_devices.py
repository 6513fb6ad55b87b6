"""Ports of code that today's PyTorch runs only with a GPU, or no longer runs."""

import math

import numpy as np
import pytest

from tests.training.loop_runner import assert_close, converted


def test_a_prefetcher_on_its_own_stream_gives_the_batches(tmp_path):
    port = converted("""
        torch.cuda.init()
        stream, result = torch.cuda.Stream(), []
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for step in range(2):
            torch.cuda.nvtx.range_push("load")
            with torch.cuda.stream(stream):
                batch = torch.full((1,), float(step)).cuda(non_blocking=True)
            torch.cuda.current_stream().wait_stream(stream)
            result.append(batch.item())
        end.record()
        torch.cuda.set_stream(stream)
        torch.cuda.reset_accumulated_memory_stats()
        result += [start.elapsed_time(end) > 0, torch.cuda.utilization(0), "allocated" in torch.cuda.memory_summary()]
    """)
    assert port.ported(tmp_path) == [0, 1, True, 0, True]


@pytest.mark.parametrize("question", ["get_device_properties(0)", "get_device_capability()", "mem_get_info()"])
def test_the_cpu_is_no_accelerator_to_describe(question, tmp_path):
    with pytest.raises(RuntimeError, match="no accelerator"):
        converted(f"result = torch.cuda.{question}").ported(tmp_path)


def test_data_parallel_by_hand_gives_the_whole_batchs_gradients(tmp_path):
    program = """
        from torch.nn import parallel
        model, x = seeded(nn.Linear(3, 2)), draw(5, 3)
        output = {}
        output.square().sum().backward()
        result = [output, model.weight.grad]
    """
    by_hand = (
        "parallel.gather(parallel.parallel_apply(parallel.replicate(model, [0, 1]), parallel.scatter(x, [0, 1])), 0)"
    )
    assert_close(
        converted(program.format(by_hand)).ported(tmp_path), converted(program.format("model(x)")).original(tmp_path)
    )


def test_statistics_are_added_up_over_replicas(tmp_path):
    port = converted("""
        from torch.nn.parallel._functions import Broadcast, Gather, ReduceAddCoalesced, Scatter
        parts = Scatter.apply([0, 1, 2, 3], None, 0, torch.tensor([1.0, 2.0, 30.0, 40.0]))
        result = Gather.apply(0, 0, *Broadcast.apply([0, 1], *ReduceAddCoalesced.apply(0, 2, *parts)))
    """)
    assert np.array_equal(port.ported(tmp_path), [31, 42, 31, 42])


def test_six_is_plain_python(tmp_path):
    port = converted("""
        from torch._six import PY2, PY3, container_abcs, inf, int_classes, nan, string_classes
        kinds = [string_classes, int_classes, container_abcs.Mapping]
        result = [inf, nan != nan, PY2, PY3, *(isinstance(value, kind) for value, kind in zip((b"", 1, {}), kinds))]
    """)
    assert port.ported(tmp_path) == [math.inf, True, False, True, True, True, True]


def test_a_child_process_computes_after_its_parent_has(tmp_path):
    port = converted("""
        import torch.multiprocessing as mp

        class Worker(mp.Process):
            def run(self):
                queue.put((x * 2).sum().item())

        x, queue = torch.ones(3) + 1, mp.Queue()
        worker = Worker(daemon=True)
        worker.start()
        result = queue.get(timeout=120)
        worker.join()
    """)
    assert port.ported(tmp_path) == 12
