import numpy as np

from porter.mapping import settings
from tests.training.loop_runner import converted


def test_code_for_numpy_2_runs_beside_mindspore(tmp_path):
    port = converted("""
        import numpy as np
        labels = np.array(torch.tensor([1, 2]), dtype=None, copy=None)
        result = np.pow(np.concat([labels, labels.astype(np.bool)]), 2).tolist()
    """)
    assert port.ported(tmp_path) == [1, 4, 1, 1]


def test_each_older_name_exists():
    assert all(hasattr(np, name) for name in settings("numpy")["older_names"].values())
