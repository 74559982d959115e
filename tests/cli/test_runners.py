"""The keys of the 1.8 dialect that say what runs, on which data."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from harness import SHARED, digest, needs_shared, scull, slot_lines
from runner_project import dataset, phase
from safetensors.numpy import load_file

from bench.program import ROOT, scull_json


def weights(folder):
    return load_file(f"{folder}/weights.safetensors")


def first_weights(runners, *overrides):
    return weights(runners.trained("hyper_parameters.optimizer.learning_rate=0", *overrides))


def steps(folder):
    with open(f"{folder}/manifest.json") as manifest:
        return json.load(manifest)["progress"]["steps"]


@needs_shared
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("rank/xdeepfm", 100),
        ("rank/dnn", 320),
        ("rank/deepfm", 200),
        ("rank/fm", 200),
        pytest.param("rank/ffm", 100, marks=pytest.mark.gigabytes),
        ("rank/logistic_regression", 200),
        ("rank/wide_deep", 500),
        ("rank/dcn", 10),
        ("rank/AutoInt", 200),
        ("rank/nfm", 100),
        ("rank/afm", 200),
        ("rank/pnn", 100),
        ("rank/fibinet", 320),
        ("multitask/share-bottom", 30),
        ("multitask/mmoe", 90),
        ("multitask/esmm", 30),
        ("match/dssm", 200),
        ("match/multiview-simnet", 512),
    ],
)
def test_stock_configs_run_as_they_are(project, model, rows):
    (project.folder / "models").symlink_to(SHARED / "paddlerec" / "1.8" / "models")
    done = scull("run", "-m", f"models/{model}/config.yaml", "--json")
    name = model.split("/")[1].lower().replace("share-bottom", "share_bottom")
    assert f"model: {name}, from the name" in done.stderr.splitlines()[0]
    assert "unknown" not in done.stderr
    result = json.loads(done.stdout)
    assert result["rows"] == rows
    assert scull_json("export", result["model"], "--onnx", "inference.onnx")["outputs"]
    os.remove("inference.onnx")
    if model == "rank/dnn":
        assert [part["model"] for part in result["infer"]] == ["increment_dnn/1", "increment_dnn/3"]
        assert re.search("WARNING.*dense_var.*dense_feature", done.stderr)
    for folder in project.folder.glob("in*"):
        shutil.rmtree(folder)


def test_mode_runs_its_runners_in_its_order(runners):
    runners.config["runner"].reverse()
    runners.config["runner"].append({"name": "unused", "class": "nonsense", "phases": "none"})
    result = runners.json("mode=[fit, score]")
    assert [(part["runner"], part["rows"]) for part in result["runners"]] == [
        ("fit", 45),
        ("score", 32),
    ]
    assert result["rows"] == 45
    assert result["metrics"] == scull_json("eval", "out/0", "dnn/b")["metrics"]
    assert "there is no such saved model" in runners.error(
        "mode=[score, fit]", "runner.score.init_model_path=later"
    )


def test_train_and_infer_take_their_part_of_mode(runners):
    assert "no runner of the class infer" in runners.error(command="infer")
    assert "infer" not in runners.json("mode=[fit, score]", command="train")
    assert "train" not in runners.json("mode=[fit, score]", command="infer")


def test_the_manuals_defaults_hold(runners):
    runners.put("a/part", slot_lines(1100))
    del runners.fit["class"], runners.optimizer["learning_rate"]
    del runners.config["dataset"][0]["batch_size"]
    plain = runners.trained()
    assert steps(plain) == 3
    assert digest(plain) == digest(
        runners.trained(
            "runner.class=TRAIN",
            "runner.device=CPU",
            "runner.epochs=1",
            "dataset.batch_size=512",
            "phase.thread_num=1",
            "hyper_parameters.optimizer.learning_rate='1e-3'",
        )
    )


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("mode=fitt", "mode names 'fitt', and there is no such runner. There are 'fit', 'score'"),
        ("mode=", "mode is missing"),
        ("mode=[]", "mode is empty"),
        ("runner.fit.phases=AB", "no such phase"),
        ("runner.fit.epoch=2", "Did you mean runner.epochs?"),
        ("runner.fot.epochs=2", "no item named 'fot'"),
        ("runner.score.name=fit", "is named 'fit' too"),
        ("runner.fit.name=", "must be a section with a name"),
        ("phase=[]", "phase must be a list"),
        ("phase.A.dataset_name=c", "no such dataset"),
        ("phase.A.dataset_name=", "needs a dataset_name"),
        ("phase.A.model=", "needs a model"),
        ("phase.A.model=tagspace/model.py", "'tagspace', which is not one that Scull has"),
        ("phase.A.gradient_scale_strategy=2", "Use 0 or 1"),
        ("dataset.a.data_path=", "needs a data_path"),
        ("dataset.a.data_path=gs://a", "starts with gs://"),
        ("dataset.a.type=Queue", "dataset.type must be one of"),
        ("workspace=", "has no key workspace"),
        ("workspace=other/dnn", "relative to the working directory"),
        ("runner.fit.class=cluster_train", "Submit it with -b"),
        ("runner.fit.device=gpu", "Use device: cpu"),
        ("runner.fit.runner_class_path=my.py", "names my.py, and there is no such file"),
        ("runner.fit.trainer_class=my.py", "Scull has only its own loop"),
        ("runner.fit.save_checkpoint_interval=0", "must be 1 or more"),
        ("hyper_parameters.optimizer.class=Lamb", "must be one of sgd"),
        ("hyper_parameters.optimizer.learning_rate=1e30", "must be at most 1e+15"),
        ("mode=[fit, fit]", "both save to out"),
    ],
)
def test_mistakes_are_named_before_any_training(runners, override, message):
    assert message in runners.error(override)
    assert not (runners.folder / "out").exists()


def test_a_later_runner_that_lacks_its_gpu_stops_the_first(runners):
    log = runners.run("mode=[fit, score]", "runner.score.device=gpu", status=2).stderr
    assert "Use device: cpu" in log and "epoch" not in log


def test_idle_keys_and_unknown_ones_get_one_warning(runners):
    plain = digest(runners.trained())
    keys = ["selected_gpus='0,1'", "worker_num=2", "load_vars=x", "colour=red"]
    log = runners.run("mode=[fit, score]", *(f"runner.{key}" for key in keys)).stderr
    warnings = [line for line in log.splitlines() if "WARNING" in line]
    topics = ["local_cluster_train", "runner.selected_gpus", "runner.load_vars", "runner.colour"]
    assert len(warnings) == len(topics)
    assert [sum(topic in line for line in warnings) for topic in topics] == [1] * len(topics)
    assert digest("out") == plain


def test_the_workspace_starts_at_the_working_directory(runners):
    plain = digest(runners.trained())
    shutil.copytree("dnn", "elsewhere/dnn")
    shutil.rmtree("dnn/a")
    assert digest(runners.trained(r"workspace=elsewhere\dnn")) == plain
    runners.arguments("workspace=./")
    scull("run", "-m", runners.path, "-o", "workspace=./", cwd="elsewhere/dnn")
    assert digest("elsewhere/dnn/out") == plain


def test_names_in_paddlerecs_package(runners):
    plain = digest(runners.trained())
    runners.config["workspace"] = "models/rank/dnn"
    runners.arguments()
    shutil.copytree("dnn", "home/models/rank/dnn")
    home = {"env": os.environ | {"PADDLEREC_HOME": "home"}}
    assert "PADDLEREC_HOME" in scull("run", "-m", "paddlerec.models.rank.dnn", status=2).stderr
    scull("run", "-m", "paddlerec.models.rank.dnn", **home)
    scull("run", "-m", "paddlerec.models.rank.dnn", cwd="home")
    runners.run("workspace=paddlerec.models.rank.dnn", "runner.save_checkpoint_path=w", **home)
    inside = "dataset.a.data_path='paddlerec::models/rank/dnn/a'"
    runners.run(inside, "runner.save_checkpoint_path=p", **home)
    assert {digest(folder) for folder in ("out", "home/out", "w", "p")} == {plain}


def test_a_users_own_code_is_never_replaced_in_silence(runners):
    runners.put("model.py", ["class Model: pass\n"])
    assert "dnn/model.py is not one of PaddleRec's own" in runners.error()
    assert digest(runners.trained("model=dnn")) == digest(runners.trained("phase.model=dnn"))
    runners.put("reader.py", ["class Reader: pass\n"])
    converter = ["model=dnn", "dataset.data_converter='{workspace}/reader.py'"]
    assert "declares slots, so dnn/reader.py is not used" in runners.run(*converter).stderr
    no_slots = ["dataset.sparse_slots=''", "dataset.dense_slots=''"]
    shutil.rmtree("out")
    assert "its class Reader has no generate_sample" in runners.error(*converter, *no_slots)


def test_a_data_folder_is_walked_in_sorted_order(runners):
    plain = digest(runners.trained())
    lines = slot_lines(45, seed=1)
    shutil.rmtree("dnn/a")
    for name, part in [("x.txt", lines[:7]), ("x/1/p", lines[7:30]), ("y", lines[30:])]:
        runners.put(f"a/{name}", part)
    runners.put("a/.hidden", ["junk\n"])
    runners.put("a/.cache/file", ["junk\n"])
    assert digest(runners.trained()) == plain
    (runners.workspace / "a/x/loop").symlink_to("..")
    assert "leads in a circle" in runners.error()


def test_shuffle_filelist_gives_each_epoch_its_own_order(runners):
    lines = slot_lines(60, seed=1)
    shutil.rmtree("dnn/a")
    for part in range(6):
        runners.put(f"a/{part}", lines[10 * part : 10 * part + 10])
    runners.fit |= {"epochs": 2, "runner_result_dump_path": "dump"}

    def orders(*overrides):
        runners.trained(*overrides)
        dumps = [json.loads((runners.folder / f"dump_epoch_{e}").read_text()) for e in range(2)]
        return [[batch["label"] for batch in dump] for dump in dumps]

    plain = orders()
    first, second = orders("phase.shuffle_filelist=true")
    assert plain[0] == plain[1] != first != second
    assert sorted(first) == sorted(second) == sorted(plain[0])
    assert orders("phase.shuffle_filelist=true") == [first, second]
    assert "cannot be held out" in runners.error(
        "phase.shuffle_filelist=true", "runner.valid_fraction=0.2"
    )


def test_phases_share_their_models_weights_in_the_runners_order(runners):
    a, b = slot_lines(40, seed=1), slot_lines(30, seed=2)
    runners.put("a/part", a)
    runners.put("b/part", b)
    runners.fit["epochs"] = 2
    both = runners.trained("runner.fit.phases=[B, A]")
    every = runners.trained("runner.fit.phases=")
    runners.put("a/part", b + a)
    assert digest(runners.trained()) == digest(both)
    runners.put("a/part", a + b)
    assert digest(runners.trained()) == digest(every) != digest(both)


def test_each_phase_has_its_own_batch_and_slot_names(runners):
    runners.fit["phases"] = ["A", "B"]
    plain = runners.trained("dataset.b.batch_size=20")
    assert steps(plain) == 5 + 2
    runners.put("b/part", [line.replace("click:", "y:") for line in slot_lines(32, seed=2)])
    renamed = runners.trained("dataset.b.batch_size=20", "dataset.b.sparse_slots=y 1 2 3 4 5 6")
    assert digest(renamed) == digest(plain)


def test_a_change_to_a_later_phase_is_another_run(runners):
    runners.fit["phases"] = ["A", "B"]
    runners.run()
    assert "already finished" in runners.run().stderr
    assert "(phase 2): was 10, is 7" in runners.error("dataset.b.batch_size=7")
    assert "choose another runner.save_checkpoint_path" in runners.error("runner.fit.phases=A")


def test_phases_of_other_models_keep_their_own_weights(runners):
    runners.put("c/part", slot_lines(20, "logistic_regression"))
    slots = {"sparse_slots": "label feat_idx", "dense_slots": "feat_value:6"}
    runners.config["dataset"].append(dataset("c", **slots))
    runners.config["phase"].append(phase("C", "c", model="fm/model.py"))
    runners.config["hyper_parameters"]["num_field"] = 6
    alone = [digest(runners.trained(f"runner.fit.phases={name}")) for name in "CA"]
    result = runners.json(
        "mode=[fit, score]", "runner.phases=[C, A]", "runner.score.init_model_path=out/0"
    )
    assert [part["model"] for part in result["infer"]] == ["out/fm/0", "out/0"]
    assert [digest("out/fm/0"), digest("out/0")] == alone
    assert result["rows"] == 20 + 45
    checked = runners.json("runner.phases=[C, A]", command="check")
    assert (checked["model"], checked["others"][0]["model"]) == ("fm", "dnn")


def test_thread_num_multiplies_only_a_dataloaders_batch(runners):
    def train(*overrides):
        return digest(runners.trained("runner.threads=1", *overrides))

    assert train("phase.thread_num=3") == train("dataset.batch_size=30") != train()
    assert train("phase.thread_num=3", "dataset.type=QueueDataset") == train()


@pytest.mark.parametrize(("model", "mean_factor"), [("dnn", 1), ("fm", 1 / 3)])
def test_replicas_gradients_are_averaged_or_summed(runners, model, mean_factor):
    """fm sums its loss over a replica's batch."""
    if model == "fm":
        runners.put("a/part", slot_lines(45, "logistic_regression"))
        runners.config["dataset"][0] |= {"sparse_slots": "label feat_idx"}
        runners.config["dataset"][0] |= {"dense_slots": "feat_value:6"}
        runners.config["hyper_parameters"] |= {"num_field": 6, "reg": 0}
    runners.optimizer["class"] = "SGD"
    runners.config["model"] = model
    runners.fit["precision"] = "float64"
    for strategy, factor in enumerate([mean_factor, 3 * mean_factor]):
        ours = runners.trained("phase.thread_num=3", f"phase.gradient_scale_strategy={strategy}")
        rate = f"hyper_parameters.optimizer.learning_rate={0.01 * factor}"
        for name, weight in weights(runners.trained("dataset.batch_size=30", rate)).items():
            np.testing.assert_allclose(weights(ours)[name], weight, rtol=0, atol=1e-12)


def test_each_optimiser_class_is_honoured(runners):
    states = {"sgd": set(), "ADAM": {"mean", "variance"}, "Adagrad": {"squares"}}
    for name, expected in states.items():
        folder = runners.trained(f"hyper_parameters.optimizer.class={name}")
        saved = load_file(f"{folder}/optimizer.safetensors")
        assert {tensor.split("/")[-1] for tensor in saved} == expected


def test_reg_is_l2_under_sgd(runners):
    runners.optimizer["class"] = "SGD"
    runners.fit["precision"] = "float64"
    one_step = "dataset.batch_size=45"
    first = first_weights(runners)
    plain = weights(runners.trained(one_step))
    for name, weight in weights(runners.trained(one_step, "hyper_parameters.reg=0.5")).items():
        decay = 0 if name.endswith("bias") else 0.01 * 0.5 * first[name]
        np.testing.assert_allclose(weight, plain[name] - decay, rtol=0, atol=1e-15)
    runners.run("hyper_parameters.reg=0.5")
    assert "was 0.5, is 0.25" in runners.error("hyper_parameters.reg=0.25")


def test_reg_under_adam_is_the_models_own_or_has_no_effect(runners):
    assert "reg has no effect" in runners.run("hyper_parameters.reg=0.5").stderr
    assert digest("out") == digest(runners.trained())
    runners.put("a/part", slot_lines(45, "logistic_regression"))
    runners.config["dataset"][0] |= {"sparse_slots": "label feat_idx"}
    runners.config["dataset"][0] |= {"dense_slots": "feat_value:6"}
    runners.config["hyper_parameters"] |= {"num_field": 6, "reg": 0.5}

    def penalties(*overrides):
        with open(f"{runners.trained('model=fm', *overrides)}/manifest.json") as manifest:
            saved = json.load(manifest)["model"]["graph"]["weights"]
        return {weight["name"]: (weight["l1"], weight["l2"]) for weight in saved}

    assert penalties() == {"ids.linear": (0.5, 0), "ids.vectors": (0, 0), "bias": (0, 0)}
    under_sgd = penalties("hyper_parameters.optimizer.class=SGD")
    assert under_sgd == {"ids.linear": (0, 0.5), "ids.vectors": (0, 0.5), "bias": (0, 0)}


def test_a_users_own_columns_work_in_this_dialect_too(runners):
    runners.put("a/part", ["y,city\n", *[f"{row % 2},c{row % 4}\n" for row in range(60)]])
    runners.config["data"] = {"label": "y", "features": [{"name": "city", "type": "id"}]}
    keys = ["dataset.sparse_slots=", "dataset.dense_slots=", "runner.score.phases=A"]
    assert runners.json("mode=[fit, score]", "runner.epochs=5", *keys)["metrics"]["auc"] == 1


def test_check_and_bench_take_the_dialect(runners):
    runners.fit["phases"] = ["A", "B"]
    counts = runners.json("mode=[fit, score]", command="check")["row_counts"]
    assert counts == {"training": 45, "training B": 32, "test": 32}
    assert runners.json("mode=score", command="check")["rows"] == 32
    timed = scull_json(*runners.arguments(command="bench"), "--seconds", 0.05)
    assert timed["rows_per_second"] > 0
    assert not (runners.folder / "out").exists()


def test_a_datasets_thread_num_sets_the_threads(runners):
    def threads(*overrides):
        arguments = runners.arguments("phase.thread_num=5", *overrides, command="bench")
        return scull_json(*arguments, "--seconds", 0.01)["threads"]

    assert threads("dataset.type=QueueDataset") == 5
    assert threads("dataset.type=QueueDataset", "runner.threads=3") == 3
    assert threads() == threads("phase.thread_num=7")


def test_the_manuals_example_runs(project):
    manual = (ROOT / "docs" / "runners.md").read_text()
    project.config.write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    lines = [f"click:{row % 2} user:{row % 7} item:{row % 4} price:0.5\n" for row in range(50)]
    for name in ("month", "week", "today"):
        folder = project.folder / "models" / "rank" / "dnn" / name
        folder.mkdir(parents=True)
        (folder / "part").write_text("".join(lines))
    result = project.json("run")
    assert result["rows"] == 4 * 2 * 50
    assert [part["model"] for part in result["infer"]] == [f"increment/{n}" for n in range(4)]
    assert result["metrics"]["auc"] == 1
