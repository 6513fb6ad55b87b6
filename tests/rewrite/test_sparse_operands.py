import pytest

from tests.training.loop_runner import converted


def test_a_product_in_another_file_takes_a_sparse_matrix_of_any_size(tmp_path):
    layers = """
        import torch
        from torch import nn

        class Propagate(nn.Module):
            def __init__(self, adjacency):
                super().__init__()
                self.linear = nn.Linear(2, 2)
                self.register_buffer("adjacency", adjacency, persistent=False)

            def forward(self, x):
                return torch.mm(self.adjacency, self.linear(x) * 2) if self.adjacency.is_sparse else x
    """
    program = """
        from layers import Propagate
        nodes = 200_000  # a dense matrix would take 160 GB
        edges = torch.tensor([[0, 1, 1], [nodes - 1, 0, 5]])
        model = seeded(Propagate(torch.sparse_coo_tensor(edges, draw(3), (nodes, nodes)).to("cpu")))
        copy.deepcopy(model)
        output = model(draw(nodes, 2))
        output.square().sum().backward()
        result = [output[:3], model.linear.weight.grad]
    """
    converted(program, layers=layers).assert_trains_the_same(tmp_path)


@pytest.mark.parametrize("use", ["a.abs()", "a[0]", "torch.exp(a)", "torch.cat([a, a])", "a * a"])
def test_what_is_not_ported_for_a_sparse_tensor_raises(use, tmp_path):
    with pytest.raises((NotImplementedError, TypeError, ValueError, RuntimeError)):
        converted(f"a = torch.eye(2).to_sparse()\nresult = ({use}).tolist()").ported(tmp_path)


def test_a_project_without_sparse_tensors_keeps_its_products(ported):
    assert "ops.mm(x, x)" in ported("x = torch.ones(2, 2)\ny = torch.mm(x, x)")
