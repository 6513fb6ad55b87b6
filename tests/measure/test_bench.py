"""Set PORTER_TEST_LITE to a Python that has mindspore_lite to run a `.ms` file too."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import mindspore
import numpy as np
import pytest
import torch

from porter import PorterError
from porter.graph import replace_node
from porter.measure import BenchOptions, benchmark, counters
from porter.measure.golden import compare_with_golden, read_golden
from porter.measure.lite_flags import read_arguments
from porter.report.bench import bench_html, bench_text
from tests.measure import networks

IMAGES = ["2x3x8x8"]
LITE = os.environ.get("PORTER_TEST_LITE")


def bench(model, inputs=(), other=None, **options):
    return benchmark(model, inputs, other=other, options=BenchOptions(threads=1, warmup=1, **options))


@pytest.fixture(scope="module")
def golden(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("golden")
    bench(original, IMAGES, write_golden=folder)
    return folder


@pytest.fixture(scope="module")
def against(golden):
    return {"golden": golden / "golden.txt", "input_files": [golden / "input_0.bin"]}


@pytest.fixture(scope="module")
def mindir(golden):
    cell = networks.NetPort()
    cell.load_state_dict(mindspore.load_checkpoint(str(golden / "weights.ckpt")))
    mindspore.export(cell, mindspore.ops.zeros((2, 3, 8, 8)), file_name=str(golden / "net"), file_format="MINDIR")
    return golden / "net.mindir"


def test_golden_files_have_lites_format(original, golden):
    images = np.fromfile(golden / "input_0.bin", "float32").reshape(2, 3, 8, 8)
    header, values = (golden / "golden.txt").read_text().splitlines()
    assert header == "output 2 2 5"
    expected = original(torch.from_numpy(images)).detach().numpy().ravel()
    np.testing.assert_allclose(np.array(values.split(), "float32"), expected, rtol=1e-6)
    assert (golden / "input_0.nhwc.bin").read_bytes() == images.transpose(0, 2, 3, 1).tobytes()
    with pytest.raises(PorterError, match="already exists"):
        bench(original, IMAGES, write_golden=golden)


@pytest.mark.parametrize("jit", [False, True])
def test_the_port_passes_only_with_the_originals_weights(golden, against, jit):
    cell = networks.NetPort()
    result = bench(cell, input_shapes=[(2, 3, 8, 8)], weights=golden / "weights.ckpt", jit=jit, **against)
    assert result.ok and result.accuracy.outputs[0].max_error < 1e-5 and result.latency is None
    assert "FAILED" in bench_text(bench(cell, IMAGES, **against))


def test_files_pass_and_are_profiled(mindir, exported, against):
    result = bench(mindir, other=exported, loops=2, profile=True, counters="cycle", **against)
    assert result.ok
    assert result.ratio == result.other.latency.median_ms / result.latency.median_ms
    assert {row.type: row.calls for row in result.profile.by_type()}["Conv2D"] == 3 * 2
    assert {row.type: row.calls for row in result.other.profile.by_type()}["Conv"] == 3 * 2
    assert "/stem/Conv" in [layer.name for layer in result.other.counters.layers]
    assert "B: Time by type" in bench_html(result)
    json.dumps(result.to_json(), allow_nan=False)


def test_runs_and_layers_are_counted(original):
    result = bench(original, IMAGES, networks.NetPort(), loops=7, profile=True, counters="cache")
    for model in (result, result.other):
        assert model.latency.loops == 7
        assert model.latency.min_ms <= model.latency.median_ms <= model.latency.max_ms
        for profile in (model.profile, model.counters):
            calls = {layer.name: layer.calls for layer in profile.layers}
            assert (calls["(model)"], calls["stem"], calls["body.0.relu"]) == (7, 7, 14)
        assert "cache_misses" in model.counters.units or any("kernel gives no" in note for note in model.notes)


def test_the_kernels_counters_count():
    with ExitStack() as stack:
        opened, _ = counters._open_all(counters._SOFTWARE, stack)
        if not opened:
            pytest.skip("perf_event_open is not allowed here")
        touched = np.ones(64 << 20, "uint8")
        assert sum(map(counters._read, opened["page_faults"])) >= touched.size >> 21


@pytest.mark.skipif(sys.platform != "linux", reason="binding needs Linux")
def test_settings_hold_during_the_runs_and_are_undone():
    seen, before = set(), (os.sched_getaffinity(0), torch.get_num_threads())

    class Spy(torch.nn.Linear):
        def forward(self, x):
            seen.add((*os.sched_getaffinity(0), torch.get_num_threads(), x.dtype, self.weight.dtype, self.training))
            return x

    bench(spy := Spy(2, 2), ["1x2"], cores=[min(before[0])], half=True)
    assert seen == {(min(before[0]), 1, torch.float16, torch.float16, False)}
    assert (os.sched_getaffinity(0), torch.get_num_threads()) == before
    assert spy.training and spy.weight.dtype == torch.float32


def test_mean_bias_follows_lite():
    expected = np.array([2, 4, 1, 0, 0, 100], "float32")
    actual = np.array([2.2, 4, 1.000001, 0.05, 5e-6, 97], "float32")
    (output,) = compare_with_golden({"y": expected.reshape(6, 1, 1)}, {"output": actual})
    assert output.counted == 3
    assert output.mean_bias_percent == pytest.approx((10 + 5 + 3) / 3, rel=1e-5)
    assert compare_with_golden({"y": expected}, {"y": actual * np.nan})[0].mean_bias_percent is None


def dump_config(folder, **settings):
    path = folder / "dump.json"
    path.write_text(json.dumps({"common_dump_settings": {"path": str(folder / "out"), "net_name": "net", **settings}}))
    return path


def test_dumps(original, golden, exported, mindir, tmp_path):
    config = dump_config(tmp_path, dump_mode=1, kernels=["body.0.relu"], input_output=0)
    bench(original, IMAGES, networks.NetPort(), weights=golden / "weights.ckpt", dump=config, loops=1)
    first, second = (sorted((tmp_path / "out/net" / number).iterdir()) for number in "01")
    sides = [f"body.0.relu{call}_{side}_0" for call in ("@2", "") for side in ("input", "output")]
    assert [file.name for file in first] == [f"{side}_shape_2_4_4_4_Float32_NCHW.bin" for side in sides]
    arrays = [np.fromfile(file, "float32") for file in first]
    assert arrays[2].min() < 0 == arrays[3].min()
    np.testing.assert_allclose([np.fromfile(file, "float32") for file in second], arrays, atol=1e-5)

    bench(exported, IMAGES, dump=dump_config(tmp_path, dump_mode=0, input_output=2), loops=1)
    ported = np.fromfile(
        tmp_path / "out/net/2/.body.body.0.relu.Relu_output_0_shape_2_4_4_4_Float32_NCHW.bin", "float32"
    )
    np.testing.assert_allclose(ported, arrays[3], atol=1e-5)
    with pytest.raises(PorterError, match="Nearest: stem"):
        bench(original, IMAGES, dump=dump_config(tmp_path, dump_mode=1, kernels=["stm"]), loops=1)
    bench(mindir, IMAGES, dump=dump_config(tmp_path, dump_mode=0), loops=1)
    relus = [np.fromfile(file, "float32") for file in (tmp_path / "out/net/3").glob("*.ReLU-op*_output_0_*_4_4_4_*")]
    assert len(relus) == 4 and any(np.allclose(values, arrays[3], atol=1e-5) for values in relus)
    assert sorted(path.name for path in (tmp_path / "out/net").iterdir()) == ["0", "1", "2", "3"]


def test_bad_input(original, exported, mindir, against, tmp_path):
    for name in ("junk.mindir", "junk.ms", "junk.txt"):
        (tmp_path / name).write_text("not a model")
    (tmp_path / "other.txt").write_text("y 2 5 2\n" + "0 " * 10)
    (tmp_path / "fake.ms").write_bytes(b"\0\0\0\0MSL2")
    for model, inputs, options, message in [
        (original, ["1x3x8x8"], against, r"has 1,536 bytes, but an input of float32\[1, 3, 8, 8\] takes 768"),
        (original, IMAGES, {"golden": tmp_path / "other.txt"}, r"shape \[5, 2\], but the model's is \[2, 5\]"),
        (original, IMAGES, {"golden": tmp_path / "junk.txt"}, "not a golden file"),
        (original, IMAGES, {"dump": tmp_path / "junk.txt"}, "not a dump configuration"),
        (original, IMAGES, {"device": "abacus"}, "no device"),
        (original, IMAGES, {"loops": 0}, "cannot be 0"),
        (original, [], {}, "does not state its inputs"),
        (exported, [], {"golden": against["golden"]}, "belongs to certain inputs"),
        (exported, [], {"half": True}, "does not apply"),
        (mindir, ["1x3x8x8"], {}, r"float32\[2, 3, 8, 8\], but"),
        (tmp_path / "junk.mindir", [], {}, "not a MindIR file"),
        (tmp_path / "junk.ms", [], {}, "not a MindSpore Lite model"),
        (tmp_path / "fake.ms", [], {"lite_python": sys.executable}, "MindSpore Lite could not load"),
    ]:
        with pytest.raises(PorterError, match=message):
            bench(model, inputs, **options)
    (tmp_path / "short.txt").write_text("y 1 3\n1 2")
    with pytest.raises(PorterError, match="has 2 values"):
        read_golden(tmp_path / "short.txt")


def test_lites_flags():
    flags = "--modelFile=a.ms --inputShapes=1,2:3 --loopCount 4 --perfProfiling=true --perfEvent=STALL --enableFp16"
    found = read_arguments([*flags.split(), "--timeProfiling=false", "--enableParallel=true"], 2, ["--loops"])
    assert found.models == ["a.ms"]
    assert found.options == {
        "input_shapes": [(1, 2), (3,)],
        "loops": 4,
        "counters": "stall",
        "half": True,
        "profile": False,
    }
    assert found.notes == ["--enableParallel does not apply: porter runs one prediction at a time."]
    for flag, message in [("--lops=3", "Nearest: --loops"), ("--timeProfiling=yes", "true or false")]:
        with pytest.raises(PorterError, match=message):
            read_arguments([flag], 2, ["--loops"])


def test_command_line_with_lites_flags(exported, golden, porter_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MINDSPORE_DUMP_CONFIG", str(dump_config(tmp_path, dump_mode=1, kernels=["/stem/Conv"])))
    flags = [f"--modelFile={exported}", f"--benchmarkDataFile={golden}/golden.txt", "--accuracyThreshold=0.1", "--json"]
    done = porter_cli("bench", *flags, f"--inDataFile={golden}/input_0.bin")
    assert done.returncode == 0 and json.loads(done.stdout)["mean_bias_percent"] < 0.1
    assert len(list((tmp_path / "out/net/0").iterdir())) == 4
    assert porter_cli("bench", *flags, "--input-file", golden / "input_0.nhwc.bin").returncode == 1


@pytest.mark.skipif(not LITE, reason="PORTER_TEST_LITE is not set")
def test_lite(exported, golden, tmp_path):
    replace_node(exported, tmp_path / "net.onnx", "/pool/MaxPool", unset=["dilations"])  # Lite 2.0 refuses even 1,1
    convert = "import mindspore_lite as m; c = m.Converter(); c.save_type = m.ModelType.MINDIR_LITE\n"
    convert += "c.convert(m.FmkType.ONNX, 'net.onnx', 'net')"
    subprocess.run([LITE, "-c", convert], cwd=tmp_path, env={}, check=True)
    options = {"golden": golden / "golden.txt", "lite_python": LITE}
    assert bench(tmp_path / "net.ms", input_files=[golden / "input_0.nhwc.bin"], **options).ok
    assert not bench(tmp_path / "net.ms", input_files=[golden / "input_0.bin"], **options).ok
    result = bench(tmp_path / "net.ms", [golden / "inputs.npz"], loops=2, profile=True, **options)
    assert result.accuracy.ok and result.latency.loops == 2 and "cannot stop between ops" in result.skipped[0]
    assert bench(tmp_path / "net.ms", input_shapes=[(1, 16, 16, 3)], lite_python=LITE).latency.loops == 10


def test_a_training_step_is_timed_by_phase_and_by_type_and_moves_no_weight():
    module = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3)).eval()
    cell = mindspore.nn.SequentialCell(mindspore.nn.Dense(4, 3), mindspore.nn.BatchNorm1d(3))
    result = bench(module, ["5x4"], other=cell, train=True, loops=2)
    steps = result.steps + result.other.steps
    assert [(step.mode, step.why_eager) for step in steps] == [("eager", ""), ("eager", ""), ("compiled", "")]
    assert all(min(step.forward_ms, step.backward_ms, step.update_ms) > 0 for step in steps)
    assert [layer.type for layer in result.other.step_profile.layers] == ["Dense", "BatchNorm1d"]
    assert "Linear" in bench_text(result) and "Dense" not in bench_text(result)
    assert not module.training and not module[1].running_mean.any() and not cell[1].moving_mean.any()
