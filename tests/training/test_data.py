"""Seeds, loader workers and questions about the device, where a sample cannot compare with PyTorch."""

import numpy as np
import pytest

from tests.training.loop_runner import converted


def test_a_seed_fixes_the_order_and_each_epoch_has_its_own(tmp_path):
    program = """
        import random
        from torch.utils.data import DataLoader, random_split

        def epochs(seed, **options):
            torch.manual_seed(seed)
            loader = DataLoader(range(20), 20, shuffle=True, **options)
            return [next(iter(loader)).tolist() for _ in range(2)] + [random_split(range(20), [9, 11])[0].indices]

        own = [epochs(seed, generator=torch.Generator().manual_seed(5))[:2] for seed in (1, 2)]
        before = random.getstate()
        result = [epochs(1), epochs(1), epochs(2), own, before == random.getstate()]
    """
    first, again, other, own, leaves_python_alone = converted(program).ported(tmp_path)
    assert first == again and own[0] == own[1] and leaves_python_alone
    assert first[0] != first[1] and all(ours != theirs for ours, theirs in zip(first, other, strict=True))


def test_workers_draw_afresh_in_each_epoch_although_the_author_seeds_numpy(tmp_path):
    program = """
        import numpy as np
        from torch.utils import data
        from torchvision import transforms

        class Crops(data.Dataset):
            def __getitem__(self, index):
                image = transforms.ToTensor()(np.arange(10_000, dtype="float32").reshape(100, 100))
                return transforms.RandomCrop(1)(image).flatten() * 1, data.get_worker_info().id, np.random.randint(99)

            def __len__(self):
                return 4

        def epochs():
            torch.manual_seed(0)
            loader = data.DataLoader(Crops(), 2, num_workers=2, pin_memory=True, worker_init_fn=np.random.seed)
            return [[torch.cat(column).flatten() for column in zip(*loader)] for _ in range(2)]

        result = [epochs(), epochs()]
    """
    first, again = np.array(converted(program).ported(tmp_path))
    assert np.array_equal(first, again)
    assert len(set(first[:, 0].ravel())) == 8
    assert first[:, 1].tolist() == [[0, 0, 1, 1]] * 2
    assert first[0, 2, 0] == first[1, 2, 0] == np.random.RandomState(0).randint(99)


def test_a_saved_random_state_continues_every_stream(tmp_path):
    program = """
        def draws():
            return [torch.randn(2), torch.randperm(9), nn.Linear(2, 1).weight, F.dropout(torch.ones(40))]

        torch.manual_seed(3)
        draws()
        state = torch.get_rng_state()
        unbroken = draws()
        torch.manual_seed(4)
        torch.set_rng_state(state)
        result = [unbroken, draws()]
    """
    assert all(np.array_equal(*pair) for pair in zip(*converted(program).ported(tmp_path), strict=True))


def test_pytorchs_own_random_state_is_taken_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="cannot continue PyTorch's random stream"):
        converted("result = torch.set_rng_state(torch.ones(5056, dtype=torch.uint8))").ported(tmp_path)


def test_code_for_a_gpu_runs_on_the_device_that_there_is(tmp_path):
    program = """
        import torch.backends.cudnn as cudnn

        cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
        torch.set_num_interop_threads(2)
        torch.cuda.set_device("cuda:1")
        torch.cuda.reset_peak_memory_stats()
        with torch.cuda.device(0):
            result = [torch.cuda.current_device(), torch.cuda.get_device_name(0), torch.cuda.is_bf16_supported()]
        result.append(torch.accelerator.current_accelerator())
    """
    port = converted(program)
    assert port.ported(tmp_path) == [0, "CPU", False, None]
    assert not any(word in port.text for word in ("benchmark", "precision", "_ =", "\nNone"))


def test_a_batch_and_an_item_may_be_tensors(tmp_path):
    port = converted("""
        device, result = torch.device("cpu"), []
        items = torch.utils.data.TensorDataset(draw(4, 3), draw(4))
        for x, y in torch.utils.data.DataLoader(items, 2):
            x, y = x.to(device), y.to(device)  # placed
            result += [x.std(), y.repeat(2), items[0][0].var(), items.tensors[1].std()]
    """)
    assert "2):\n    # placed\n    result +=" in port.text
    port.assert_trains_the_same(tmp_path)


def test_a_meter_prints_the_tensors_that_it_holds(tmp_path):
    converted("""
    class Meter:
        def __init__(self, val):
            self.val, self.count, self.total = val, 2, 0
            self.total += val * 2

        def __str__(self):
            pattern = "{val:" + "6.2f} {count:3d}"
            return pattern.format(**self.__dict__)

    loss = draw(3).sum()
    meter, style = Meter(loss), "%s{:.1f}" % "a"
    result = [str(meter), style.format(loss), "{1:.2f} {0} {x:.1f}".format("a", loss, x=loss), "{}{:.1f}".format(1, loss)]
    result += [f"{meter.total:.2f}", "{m.val:.3f} "  # the last one
               "{0[0]:.2f}".format(
                   [loss], m=meter)]
    """).assert_trains_the_same(tmp_path)


ROWS = """
import numpy as np
from torch.utils import data

class Rows(data.Dataset):
    def __init__(self, values):
        self.values = values
    def __len__(self):
        return 6
    def __getitem__(self, index):
        return self.values[index]

rows, picks = Rows(torch.arange(12.0).view(6, 2)), np.array([5, 0, 3])
"""


def test_numpy_indices_reach_a_data_set_of_tensors(tmp_path):
    converted(f"""{ROWS}
class Backwards(data.Sampler):
    def __iter__(self):
        return iter(np.arange(6, dtype="i4")[::-1])

loaders = [
    data.DataLoader(data.Subset(data.Subset(rows, picks), [np.int64(2), 0]), 2),
    data.DataLoader(rows, 2, sampler=picks),
    data.DataLoader(rows, 4, sampler=Backwards()),
    data.DataLoader(rows, batch_sampler=np.array_split(picks, 2)),
    data.DataLoader(rows, None, sampler=data.BatchSampler(picks, 2, False)),
    data.DataLoader(rows, sampler=data.SubsetRandomSampler(picks[:1])),
]
result = [[batch for batch in loader] for loader in loaders], data.Subset(rows, picks)[1:], data.Subset(rows, picks)[0]
""").assert_trains_the_same(tmp_path)


@pytest.mark.parametrize(("batch_size", "attribute"), [(4, "batch_sampler"), (None, "sampler")])
def test_a_subclass_may_replace_the_sampler(batch_size, attribute, tmp_path):
    converted(f"""{ROWS}
class Twice:
    def __init__(self, once):
        self.once = once
    def __iter__(self):
        return iter([*self.once, *self.once])
    def __len__(self):
        return 2 * len(self.once)

class Loader(data.DataLoader):
    def __init__(self, *args):
        super().__init__(*args)
        self._DataLoader__initialized = False
        self.{attribute} = Twice(self.{attribute})
        self._DataLoader__initialized = True

loader = Loader(rows, {batch_size})
result = len(loader), list(loader)
""").assert_trains_the_same(tmp_path)
