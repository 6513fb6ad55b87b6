"""What accelerate, Lightning and Trainer rely on. benchmarks/trainers.py runs the libraries themselves."""

import sys

import pytest

import porter
from porter.libraries.recipes import read_recipes
from porter.mapping.packs import built_in_packs
from porter.project.launchers import msrun_lines
from tests.libraries.conftest import write
from tests.training.loop_runner import converted


def same_result(code, tmp_path):
    program = converted(code)
    expected = program.original(tmp_path)
    assert program.ported(tmp_path) == expected
    return expected


def test_a_loader_shows_the_classes_and_settings_that_libraries_rebuild_it_from(tmp_path):
    code = """
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler
    loader = DataLoader(range(6), 2, shuffle=True)
    known = [BatchSampler]
    again = DataLoader(range(6), batch_sampler=loader.batch_sampler, multiprocessing_context=loader.multiprocessing_context)
    result = [
        isinstance(loader.sampler, RandomSampler), type(loader.batch_sampler) is known[0], loader.sampler.generator is None,
        loader.batch_sampler.sampler is loader.sampler, sorted(torch.cat(list(again)).tolist()) == list(range(6)),
    ]
    """
    assert all(same_result(code, tmp_path))


def test_overrides_of_moving_and_casting_run_and_give_the_layer_back(tmp_path):
    code = """
    class Noting(nn.Linear):
        def cpu(self):
            return super().cpu()

        def to(self, *args):
            return super().to(*args)

        def double(self):
            self.is_wide = True
            return super().double()

    layer = Noting(2, 2)
    result = [layer.to("cpu").cpu().double() is layer, layer.is_wide, layer.weight.dtype == torch.float64]
    """
    assert all(same_result(code, tmp_path))


def test_no_layer_is_a_scripted_one(tmp_path):
    code = """
    from torch.jit import ScriptModule
    result = [isinstance(Net(), torch.jit.ScriptModule), isinstance(Net(), (int, ScriptModule))]
    """
    assert not any(same_result(code, tmp_path))


def test_a_module_dict_with_an_update_of_its_own_can_be_built(tmp_path):
    code = """
    class Meters(nn.ModuleDict):
        def update(self, value):
            self.total += value
    result = len(Meters())
    """
    assert same_result(code, tmp_path) == 0


def test_what_prepare_gives_back_keeps_the_kind_of_its_argument(tmp_path):
    library = "import torch\n\nclass Accelerator:\n    def prepare(self, *parts) -> torch.nn.Module: ...\n"
    script = """
        import torch
        from accelerate.accelerator import Accelerator

        model = torch.nn.Linear(2, 2)
        model, optimizer = Accelerator().prepare(model, torch.optim.SGD(model.parameters()))
        model.eval()
        optimizer.zero_grad()
        """
    write(tmp_path / "src", {"accelerate/__init__.py": "", "accelerate/accelerator.py": library, "run.py": script})
    porter.convert(tmp_path / "src", tmp_path / "out")
    assert (tmp_path / "out/run.py").read_text().endswith("model.set_train(False)\noptimizer.zero_grad()\n")


def test_a_change_in_a_pack_can_call_a_helper_and_reaches_a_library_that_contains_it(tmp_path, monkeypatch):
    pack = """
        [libraries.bundle]
        contains = { inner = "part" }

        [[libraries.part.changes]]
        file = "probe.py"
        old = "None"
        new = "[ms_compat.package_version(name) for name in ('torch', 'bundle')], ms_compat.find_package('torchgen')"
        why = "it asks the port"
        """
    library = {"bundle/__init__.py": "__version__ = '7'", "bundle/inner/__init__.py": ""}
    library["bundle/inner/probe.py"] = "FOUND = None\n"
    monkeypatch.syspath_prepend(write(tmp_path / "site", library))
    write(tmp_path, {"pack/pack.toml": pack, "src/run.py": "from bundle.inner.probe import FOUND\nprint(FOUND)\n"})
    assert porter.convert(tmp_path / "src", tmp_path / "out", mappings=[tmp_path / "pack"]).ok
    monkeypatch.syspath_prepend(tmp_path / "out")
    try:
        assert __import__("run").FOUND == (["2.13.0", "7"], None)
    finally:
        for name in [name for name in sys.modules if name.startswith(("bundle", "ms_compat")) or name == "run"]:
            del sys.modules[name]


def test_lightning_has_the_changes_of_both_its_parts():
    files = {change.file for change in read_recipes(built_in_packs())["lightning"].changes}
    assert {"pytorch/core/saving.py", "fabric/utilities/rank_zero.py"} <= files


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--multi_gpu --num_processes 4", "msrun --worker_num=4 --local_worker_num=4 --join=True a.py --lr 1"),
        ("--config_file c.yaml", "msrun --worker_num=$DEVICES --local_worker_num=$DEVICES --join=True a.py --lr 1"),
        (
            "--num_processes=16 --num_machines=2 --machine_rank $R --mixed_precision bf16",
            "ACCELERATE_MIXED_PRECISION=bf16 msrun --worker_num=16 --local_worker_num=8 --node_rank=$R "
            "--join=True a.py --lr 1",
        ),
    ],
)
def test_accelerate_launch_gets_an_msrun_line(options, expected):
    (launch,) = msrun_lines(f"accelerate launch {options} a.py --lr 1")
    assert launch.msrun == expected


def test_a_package_with_a_fallback_that_also_needs_torch_is_the_first(tmp_path):
    code = """
    def pooled(x):
        try:
            from torch.nn import functional
        except ImportError:
            import apex as functional
        return functional.relu(x)
    result = pooled(torch.tensor([-1.0, 2.0])).tolist()
    """
    assert same_result(code, tmp_path) == [0, 2]


def test_a_layer_that_is_picked_by_its_mixin_keeps_the_methods_of_a_module(tmp_path):
    code = """
    class Adapter:
        pass

    adapted = type("Adapted", (nn.Sequential, Adapter), {})(nn.ReLU())
    for layer in adapted.modules():
        if isinstance(layer, Adapter):
            result = len(list(layer.modules()))
    """
    assert same_result(code, tmp_path) == 2


def test_a_wrapper_leaves_the_mode_of_a_layer_that_came_from_elsewhere(tmp_path):
    code = """
    class Adapter(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

    def adapted(target: nn.Module):
        return Adapter(target)

    model = adapted(nn.Dropout().train(False))
    result = [model.training, model.inner.training]
    """
    assert same_result(code, tmp_path) == [True, False]


def test_random_states_have_one_size_so_that_processes_can_broadcast_them(tmp_path):
    code = """
    states = [torch.Generator().manual_seed(seed).get_state() for seed in (1, 10**15)]
    result = len({len(state) for state in [*states, torch.get_rng_state()]})
    """
    assert same_result(code, tmp_path) == 1


def test_a_whole_model_with_its_own_state_loads_from_an_untrusted_file(tmp_path):
    code = """
    import io
    import parts

    class Cached(nn.Module):
        def __getstate__(self):
            return {**vars(self), "cache": 2}

    parts.Cached, Cached.__module__, Cached.__qualname__ = Cached, "parts", "Cached"
    file = io.BytesIO()
    torch.save(Cached(), file)
    file.seek(0)
    with torch.serialization.safe_globals([Cached]):
        result = torch.load(file).cache
    """
    assert same_result(code, tmp_path) == 2
