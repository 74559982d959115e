"""Freezing against PyTorch with `requires_grad` off, and starting from a pretrained model."""

import shutil

import numpy as np
import pytest
import test_tables as tables
import torch
from harness import SIZES, digest, scull
from safetensors.numpy import load_file, save_file
from twin_checks import OPTIMIZER, assert_close, first_weights, network_step, train_in_double

from bench.program import scull_json
from bench.twins.common import read_slots
from bench.twins.torch_networks import Network, is_state

PRETRAINED = "runner.init_pretraining_model_path"
STOPS = "runner.finetuning_aspect_varnames"


def layers(*names):
    return [f"{name}.{part}" for name in names for part in ("weight", "bias")]


class FineTuned(Network):
    """Batch norm with frozen statistics is in evaluation mode, and one layer may be detached."""

    frozen = ()
    stop = None

    def _norm(self, name, x):
        training = self.training
        self.training = training and f"{name}.norm.mean" not in self.frozen
        x = super()._norm(name, x)
        self.training = training
        return x

    def _dense(self, name, x):
        result = super()._dense(name, x)
        return result.detach() if name == self.stop else result


def train_both(project, model, sizes, keys, stop=None, threads=1):
    """Trains with clipping, and returns the frozen weights."""
    project.set_up(model, rows=12 * 32, hyper_parameters={**sizes, "reg": 0}, threads=threads)
    first = first_weights(project, np.float64, "data.format=slot")
    rule = {"class": "AdamW", "lazy_mode": False, "learning_rate": 0.01, "clip_by_norm": 0.1}
    keys = [*keys, "data.format=slot", *(f"{OPTIMIZER}.{k}={v}" for k, v in rule.items())]
    weights, _ = train_in_double(project, *keys)

    twin = FineTuned(model, first, SIZES | sizes)
    twin.frozen, twin.stop = scull_json("inspect", "out")["frozen"], stop
    for name in twin.frozen:
        twin.w[name].requires_grad_(False)
    trained = {n: w for n, w in twin.w.items() if n not in twin.frozen and not is_state(n)}
    decays = {n: 0 if n.endswith(("bias", "scale", "shift")) else 0.01 for n in trained}
    groups = [{"params": [w], "weight_decay": decays[n]} for n, w in trained.items()]
    optimizer = torch.optim.AdamW(groups, 0.01)
    for batch in read_slots(project.data).batches(32):
        optimizer.zero_grad()
        network_step(twin, batch)
        norm = torch.cat([w.grad.ravel() for w in trained.values()]).norm()
        for w in trained.values():
            w.grad *= min(1, 0.1 / float(norm))
        optimizer.step()
    assert_close(weights, twin.w, 1e-9)
    state = load_file("out/0/optimizer.safetensors")
    assert {name.split("/")[0] for name in state} == trained.keys()
    return twin.frozen


def test_frozen_layers_and_one_table_of_a_group(project):
    frozen = train_both(project, "deepfm", {}, ["runner.freeze=[ids.vectors, mlp.1]"])
    assert frozen == ["ids.vectors", *layers("mlp.1")]


def test_frozen_batch_norm_uses_its_running_statistics(project):
    keys = ["runner.freeze=[mlp.0, mlp.1.norm.variance]"]
    frozen = train_both(project, "deepfm", {"batch_norm": True}, keys)
    assert {"mlp.0.norm.scale", "mlp.0.norm.mean", "mlp.1.norm.mean"} < set(frozen)
    assert "mlp.1.norm.scale" not in frozen


def test_a_stopped_gradient_reaches_the_table_by_other_ways(project):
    frozen = train_both(project, "deepfm", {}, [f"{STOPS}=[fc_1.tmp_2]"], stop="mlp.1")
    assert frozen == layers("mlp.0", "mlp.1")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("key", ["runner.freeze=[ids.vectors, mlp.0]", f"{STOPS}=[mlp.0, cin]"])
def test_the_cpu_back_end_agrees_with_the_reference(project, key, threads):
    project.set_up("xdeepfm", rows=64, hyper_parameters={"batch_norm": True}, threads=threads)
    first_weights(project, np.float32)
    keys = [key, f"{OPTIMIZER}.class=SGD", f"{OPTIMIZER}.learning_rate=0.1"]
    exact, _ = train_in_double(project, *keys)
    start = ["runner.model_init_path=first.safetensors", "runner.model_save_path=cpu"]
    project.json("train", *keys, *start)
    assert_close(load_file("cpu/0/weights.safetensors"), exact, 1e-5)


@pytest.mark.parametrize("rule", ["SGD", "Adagrad", "Adam", "AdamW", "FTRL"])
def test_frozen_weights_keep_their_bits(project, rule):
    project.set_up("deepfm", threads=1)
    first = first_weights(project, np.float32)
    keys = {"class": rule, "l2": 0.1, "table_l1": 0.1, "table_l2": 0.1, "average_window": 0.5}
    start = [f"{PRETRAINED}=first.safetensors", "runner.freeze=[ids.linear, '*.0']"]
    project.json("train", *start, *(f"{OPTIMIZER}.{k}={v}" for k, v in keys.items()))
    after = load_file("out/0/weights.safetensors")
    kept = {name for name, w in after.items() if w.tobytes() == first[name].tobytes()}
    assert kept == {"ids.linear", *layers("mlp.0")}


@pytest.mark.parametrize(
    ("model", "name", "frozen"),
    [
        ("dnn", "mlp.1", ["ids.vectors", *layers("mlp.0", "mlp.1")]),
        ("dnn", "fc_0.tmp_1", ["ids.vectors", *layers("mlp.0")]),
        ("dnn", "fc_0.tmp_0", ["ids.vectors", "mlp.0.weight"]),
        ("dnn", "fc_1.w_0", ["mlp.1.weight"]),
        ("dnn", "mlp.1.weight", ["mlp.1.weight"]),
        ("dnn", "SparseFeatFactors", ["ids.vectors"]),
        ("deepfm", "embedding_0.tmp_0", ["ids.linear"]),
        ("xdeepfm", "embedding_0.w_0", ["ids.vectors"]),
        ("xdeepfm", "fc_1.b_0", ["mlp.0.bias"]),
        ("xdeepfm", "fc_0.tmp_1", ["cin.0.weight", "cin.1.weight", *layers("cin.readout")]),
    ],
)
def test_what_a_stop_freezes(project, model, name, frozen):
    project.set_up(model, rows=40, threads=1)
    assert project.json("check", f"{STOPS}={name}")["frozen"] == frozen
    done = project.run("train", f"{STOPS}={name}")
    assert ", ".join(map(repr, frozen)) in done.stderr
    assert "frozen at their first values" in done.stderr


@pytest.mark.parametrize(
    ("model", "key", "message"),
    [
        ("dnn", "runner.freeze=mlp.7", "'mlp.0', 'mlp.0.weight'"),
        ("dnn", "runner.freeze=[ids, mlp]", "freezes every weight"),
        ("dnn", f"{STOPS}=fc_2.tmp_1", "freezes every weight"),
        ("dnn", f"{STOPS}=fc_3.tmp_1", "'ids.vectors'"),
        ("dnn", f"{STOPS}=embedding_0.tmp_0", "'ids.vectors'"),
        ("wide_deep", f"{STOPS}=fc_0.tmp_1", "'wide.weight'"),
        ("xdeepfm", f"{STOPS}=cin.0", "in one piece with the later 'cin.readout.weight'"),
        ("dnn", f"{PRETRAINED}=nowhere", "nowhere"),
    ],
)
def test_bad_names(project, model, key, message):
    assert message in project.set_up(model, rows=40).run("train", key, status=2).stderr


def test_names_of_features_and_shared_tables(project):
    project.data.write_text("y,a,a.b,c/d[1],e,price\n" + "1,1,2,3,4,0.5\n0,2,3,4,5,1\n")
    features = [{"name": name, "type": "id"} for name in ("a", "a.b")]
    features += [{"name": name, "type": "id", "table": "both"} for name in ("c/d[1]", "e")]
    tables.configure(data={"features": [*features, {"name": "price", "type": "number"}]})
    for name, owners in [
        ("a", {"a"}),
        ("a*", {"a", "a.b"}),
        ("c/d[1]", {"both"}),
        ("both", {"both"}),
        ("price", {"price"}),
    ]:
        result = project.json("check", "runner.train_data_dir=data.txt", f"runner.freeze='{name}'")
        assert len(result["frozen"]) == 2 * len(owners)
        assert {weight.split(":")[1] for weight in result["frozen"]} == owners


@pytest.mark.parametrize("name", ["item", tables.VECTORS])
def test_a_frozen_hashed_table_admits_and_evicts_nothing(project, name):
    tables.write_rows(300)
    tables.configure(min_count=2, max_idle_steps=4)
    keys = ["runner.threads=1", f"{OPTIMIZER}.average_window=0.5"]
    tables.train("old", *keys)
    tables.write_rows(1000, seed=1)
    keys += [f"{PRETRAINED}=old", f"runner.freeze={name}"]
    tables.train("calm", *keys, "runner.epochs=2")
    assert tables.rows_of("calm/1") == tables.rows_of("old/0")
    linear = [tables.rows_of(folder, tables.LINEAR).keys() for folder in ("calm/1", "old/0")]
    assert (linear[0] == linear[1]) == (name == "item")
    assert not any(tables.VECTORS in tensor for tensor in load_file("calm/1/optimizer.safetensors"))

    tables.train("out", *keys)
    tables.train("out", *keys, "runner.epochs=2")
    assert digest("out") == digest("calm")
    tables.train("thawed", tables.STILL, f"{PRETRAINED}=out")
    assert scull_json("inspect", "thawed")["frozen"] == []


def test_a_pretrained_model_is_part_of_the_run(project):
    project.set_up("deepfm", threads=1).json("train", "runner.model_save_path=old")
    keys = [f"{PRETRAINED}=old", "hyper_parameters.fc_sizes=[24, 9]", f"{STOPS}=mlp.0"]
    project.json("train", *keys, "runner.epochs=2", "runner.model_save_path=calm")
    start = project.json("train", *keys)["warm_start"]
    assert start["digest"] == digest("old")
    assert "mlp.0.weight" in start["loaded"]
    assert start["left"].keys() == start["added"].keys() == {*layers("mlp.1"), "mlp.2.weight"}

    for other in (f"{PRETRAINED}=calm", "runner.freeze=ids", f"{STOPS}=mlp.1"):
        message = project.run("train", *keys, other, status=2).stderr
        assert f"{other.split('=')[0]}: was" in message
    shutil.rmtree("old")
    project.json("train", *keys, "runner.epochs=2")
    assert project.checkpoints() == ["0", "1"]
    assert digest("out") == digest("calm")


def test_the_output_folder_is_never_moved_from_under_it(project):
    project.set_up("fm", threads=1).json("train")
    assert "a different run" in project.run("train", f"{PRETRAINED}=out", status=2).stderr
    done = scull(*project.arguments("train", f"{PRETRAINED}=out/0"), "--fresh", status=2)
    assert f"which {PRETRAINED} names" in done.stderr
    assert project.checkpoints() == ["0"]


def test_a_safetensors_file_gives_what_matches(project):
    project.set_up("dnn", threads=1)
    table = np.full((300, 5), 0.25, np.float32)
    save_file({"ids.vectors": table, "mlp.0.weight": table, "other": table}, "some.safetensors")
    start = project.json("train", f"{PRETRAINED}=some.safetensors", tables.STILL)["warm_start"]
    assert (list(start["loaded"]), list(start["left"])) == (
        ["ids.vectors"],
        ["mlp.0.weight", "other"],
    )
    weights = load_file("out/0/weights.safetensors")
    assert (weights["ids.vectors"] == table).all()
    assert weights["mlp.0.weight"].any()

    save_file({"other": table}, "none.safetensors")
    keys = [f"{PRETRAINED}=none.safetensors", "runner.model_save_path=new"]
    assert "nothing in none.safetensors matches" in project.run("train", *keys, status=2).stderr
    done = project.run("train", *keys, "runner.model_init_path=out")
    assert f"{PRETRAINED} has no effect" in done.stderr


def test_a_runner_fine_tunes_what_the_one_before_it_saved(runners):
    tune = {"name": "tune", "save_checkpoint_path": "tuned", "phases": "B", "init_model_path": ""}
    tune |= {"init_pretraining_model_path": "out", "finetuning_aspect_varnames": ["fc_0.tmp_2"]}
    runners.config["runner"].append(tune)
    runners.config["mode"] = ["fit", "tune"]
    runners.run()
    before, after = (load_file(f"{folder}/0/weights.safetensors") for folder in ("out", "tuned"))
    changed = {name for name, w in after.items() if (w != before[name]).any()}
    assert changed == set(layers("mlp.1"))


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ("runner.fit.seed=1", 10),
        ("runner.fit.freeze=mlp.0", 5),
        (f"{OPTIMIZER}.average_window=0", 5),
        (f"{OPTIMIZER}.class=Adagrad", 5),
    ],
)
def test_only_an_optimiser_state_that_fits_is_carried_on(runners, change, steps):
    runners.optimizer["average_window"] = 0.5
    first = runners.trained()
    second = runners.trained(f"runner.fit.init_model_path={first}", change)
    assert scull_json("inspect", second)["steps"] == steps
