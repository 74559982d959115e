"""What can be shown of the real module and of scripts/gpu-check without a GPU."""

import os
import subprocess
import tarfile

import numpy as np
import pytest
from safetensors.numpy import load_file

from bench.gpu import rankers
from bench.peer import CHECKED_STEPS
from bench.program import ROOT, SCULL
from bench.twins import torch_gpu
from bench.twins.common import read_slots
from bench.workloads import starting_point

pytestmark = pytest.mark.unsanitized

MODULE = SCULL.parent.parent / "lib" / "libscull_cuda.so"
needs_toolkit = pytest.mark.skipif(not MODULE.exists(), reason="the CUDA module is not built")


@needs_toolkit
def test_the_module_has_code_for_both_architectures_and_one_export():
    code = MODULE.read_bytes()
    assert b"-arch sm_80" in code and b"-arch sm_90" in code
    exports = subprocess.check_output(["nm", "-D", "--defined-only", MODULE], text=True)
    assert [line.split()[-1] for line in exports.splitlines()] == ["scull_open_cuda_1"]


@needs_toolkit
def test_without_a_gpu_the_module_loads_and_says_why_it_cannot_work(project, monkeypatch):
    monkeypatch.setenv("SCULL_CUDA_MODULE", str(MODULE))
    log = project.set_up("fm").run("train", "runner.device=gpu", status=2).stderr
    assert "cudaGetDeviceCount: " in log
    assert "so the CPU is" in project.run("train", "runner.use_gpu=true").stderr


def test_without_the_module_the_cpu_stands_in(project, monkeypatch):
    monkeypatch.setenv("SCULL_CUDA_MODULE", "absent.so")
    project.set_up("fm", precision="tf32")
    assert "does not load" in project.run("train", "runner.device=gpu", status=2).stderr
    log = project.run("train", "runner.use_gpu=true").stderr
    assert "so the CPU is" in log and "no tf32 products" in log


@needs_toolkit
def test_the_bundle_runs_its_host_form_in_an_empty_root(project):
    enter = ["chroot"] if os.geteuid() == 0 else ["unshare", "--map-root-user", "chroot"]
    if subprocess.run([*enter, "/", "true"], capture_output=True).returncode != 0:
        pytest.skip("this user cannot change the root")
    bundle = project.folder / "bundle.tar.gz"
    subprocess.run([ROOT / "scripts" / "gpu-bundle", SCULL.parent.parent, bundle], check=True)
    assert bundle.stat().st_size < 60e6
    with tarfile.open(bundle) as archive:
        archive.extractall(filter="data")
    project.set_up("xdeepfm", epochs=2)

    def run(program, *arguments):
        lib = "/scull-gpu/lib"
        start = [f"{lib}/ld.so", "--library-path", lib, f"/scull-gpu/libexec/{program}"]
        variables = os.environ | {"SCULL_CUDA_MODULE": f"{lib}/libhost_form.so"}
        command = [*enter, project.folder, *start, *arguments]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "[  PASSED  ] 2 tests" in run("scull_gpu_tests", "--gtest_filter=*/cin")
    assert "host form" in run("scull", "train", "-m", "config.yaml", "-o", "runner.device=gpu")
    assert project.checkpoints() == ["0", "1"]


@pytest.mark.parametrize("model", rankers.MODELS)
def test_the_twins_for_a_gpu_train_the_same_model(project, model):
    keys = {"bot_layer_sizes": [9, 5], "top_layer_sizes": [12, 2]} if model == "dlrm" else {}
    project.set_up(model, 32 * CHECKED_STEPS, keys)
    weights, expected = starting_point(project.config, project.data, project.folder)
    for setting in ("SparseAdam", "graph"):
        twin = torch_gpu.make_trainer(model, load_file(weights), setting, "cpu", **keys)
        losses = [twin.step(twin.prepare(rows)) for rows in read_slots(project.data).batches(32)]
        assert np.mean(losses) == pytest.approx(expected, rel=1e-5)
