"""torch_scatter needs a compiler to install, so each port is compared with a loop over the groups in PyTorch."""

import numpy as np
import pytest

from tests.training.loop_runner import assert_close, converted

PROGRAM = """
{imports}
x, index = draw(6, 2).requires_grad_(), torch.tensor([0, 0, 2, 2, 2, 3])
groups = [x[index == group] for group in range(4)]
each = lambda reduce: torch.stack([reduce(rows) if len(rows) else torch.zeros(2) for rows in groups])
output = {call}
(output * draw(*output.shape)).sum().backward()
result = [output, x.grad]
"""


@pytest.mark.parametrize(
    ("call", "loop"),
    [
        ("scatter_add(x, index, 0)", "each(lambda rows: rows.sum(0))"),
        ("scatter_add(x, index, 0, out=torch.ones(4, 2))", "each(lambda rows: rows.sum(0)) + 1"),
        ("scatter_mean(x.t(), index).t()", "each(lambda rows: rows.mean(0))"),
        ("scatter_max(x, index, dim=0)[0]", "each(lambda rows: rows.amax(0))"),
        ("scatter(x, index[:, None], 0, dim_size=5, reduce='min')[:4]", "each(lambda rows: rows.amin(0))"),
        ("scatter_mul(x, index, 0)", "torch.stack([rows.prod(0) for rows in groups])"),
        ("scatter_softmax(x, index, 0)", "torch.cat([rows.softmax(0) for rows in groups])"),
        ("scatter_log_softmax(x, index, 0)", "torch.cat([rows.log_softmax(0) for rows in groups])"),
        ("scatter_std(x, index * 0, 0)", "x.std(0, keepdim=True)"),
        ("segment_coo(x, index, reduce='mean')", "each(lambda rows: rows.mean(0))"),
        ("segment_csr(x, torch.tensor([0, 2, 2, 5, 6]), reduce='max')", "each(lambda rows: rows.amax(0))"),
    ],
)
def test_a_reduction_is_the_loop_over_groups(call, loop, tmp_path):
    port = converted(PROGRAM.format(imports="import torch_scatter", call=f"torch_scatter.{call}"))
    assert_close(port.ported(tmp_path), converted(PROGRAM.format(imports="", call=loop)).original(tmp_path))


def test_the_first_of_equal_values_wins_and_an_empty_group_points_past_the_end(tmp_path):
    port = converted("""
        from torch_scatter import scatter_max
        result = scatter_max(torch.tensor([-3, -1, -1, 4]), torch.tensor([0, 0, 0, 2]))
    """)
    assert np.array_equal(port.ported(tmp_path), [[-1, 0, 4], [1, 4, 3]])
