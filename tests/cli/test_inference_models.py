"""`use_inference` and `save_inference_*`: what is saved, and what the names mean."""

import re
from pathlib import Path

import numpy as np
import pytest
from c_library import CModel
from harness import SHARED, digest, needs_shared, predicted, scores_of, scull
from safetensors.numpy import load_file
from two_tower_projects import SMALL, SOFTMAX, make_rows, set_up, write_log

from bench.program import scull_json

ON = "runner.use_inference=true"
FEEDS = "runner.save_inference_feed_varnames"
FETCHES = "runner.save_inference_fetch_varnames"
SAVED = "out/rec_inference"


@pytest.mark.parametrize(
    "names",
    [
        [],
        [f"{FEEDS}=[C1, C2, C3, C4, C5, C6, dense_input]", f"{FETCHES}=[sigmoid_0.tmp_0]"],
        [f"{FEEDS}=[label, 1, 2, 3, 4, 5, 6, dense_input]", f"{FETCHES}=[tmp_7]"],
        [f"{FEEDS}=[dense_feature, 6, 5, 4, 3, 2, 1]", f"{FETCHES}=score"],
    ],
)
def test_each_epoch_is_saved_without_the_optimisers_state(project, names):
    project.set_up(epochs=2).run("train", ON, *names)
    for epoch in "01":
        files = sorted(path.name for path in Path(SAVED, epoch).iterdir())
        assert files == ["manifest.json", "weights.safetensors"]
        assert digest(f"{SAVED}/{epoch}") == digest(f"out/{epoch}")
    assert list(scores_of(SAVED, "data.txt")) == list(scores_of("out", "data.txt"))
    measured = [scull_json("eval", model, "data.txt")["metrics"] for model in (SAVED, "out")]
    assert measured[0] == measured[1]


def test_the_names_count_only_with_use_inference_and_go_aside_with_their_run(project):
    project.set_up(epochs=2).run("train", f"{FETCHES}=[nonsense]")
    assert not Path(SAVED).exists()
    project.run("train", ON, "runner.epochs=3")
    scull(*project.arguments("train", ON, "runner.epochs=1"), "--fresh")
    assert digest(SAVED) == digest("out/0")
    assert digest("out/earlier-run-1/rec_inference") == digest("out/earlier-run-1/2")


INPUTS = "The valid names are '1', '2', '3', '4', '5', '6', 'dense_feature'"
WRONG_NAMES = [
    (FETCHES, "[prediction]", "'prediction', which is no output .* The valid names are 'score'"),
    (FETCHES, "[a.tmp_0, b.tmp_0]", "'b.tmp_0', which stands for output number 2, .* are 'score'"),
    (FEEDS, "[C1, C222]", f"'C222', which is no input of the model. {INPUTS}"),
    (FEEDS, "[concat_0.tmp_0]", f"no input of the model. {INPUTS}"),
    (FEEDS, "[C1, C2, C3, C4, C5, C6, C7, C8]", f"input number 8, and the model has 7. {INPUTS}"),
    (FEEDS, "[1, 2, 3, 5, 6]", "leaves out '4', 'dense_feature'"),
]


@pytest.mark.parametrize(("key", "names", "message"), WRONG_NAMES)
def test_wrong_names_are_errors_before_training(project, runners, key, names, message):
    project.set_up()
    runners.fit["save_inference_path"] = "inference"
    good = [f"{FEEDS}=[1, 2, 3, 4, 5, 6, dense_input]", f"{FETCHES}=[softmax_0.tmp_0]"]
    for error in (
        project.run("train", ON, f"{key}={names}", status=2).stderr,
        runners.error(*good, f"{key}={names}"),
    ):
        assert re.search(f"{key} .*{message}", error), error
    assert not any(Path(folder).exists() for folder in ("out", "inference"))


@pytest.mark.parametrize("design", [SMALL, SOFTMAX])
@pytest.mark.hosted
def test_a_tower_is_cut_out_with_its_own_features_and_weights(project, design):
    rows = make_rows(80)
    set_up(project, design, rows)
    vectors = []
    for side, features in (("user", ["history", "sex", "age"]), ("item", ["item", "tags"])):
        keys = [f"runner.model_save_path={side}", f"{FETCHES}=[{side}_vector]"]
        project.run("train", ON, *keys, f"{FEEDS}={features}")
        tower = f"{side}/rec_inference"
        scull("inspect", tower)
        cut, whole = (load_file(f"{folder}/0/weights.safetensors") for folder in (tower, side))
        assert set(cut) < set(whole)
        assert not any(name.startswith("item." if side == "user" else "user.") for name in cut)
        own = [{name: row[name] for name in [*features, "label"]} for row in rows]
        vectors.append(predicted(write_log("own.txt", own), model=tower))
        assert CModel(tower).columns == features
        np.testing.assert_allclose(CModel(tower).score(own), vectors[-1], rtol=0, atol=1e-6)
        assert "cannot be measured" in scull("eval", tower, "data.txt", status=2).stderr
    cosines = (vectors[0] * vectors[1]).sum(1)
    np.testing.assert_allclose(0.5 * cosines + 0.5, scores_of("user", "data.txt"), atol=1e-6)

    error = project.run("train", ON, f"{FETCHES}=[user_vector]", f"{FEEDS}=[sex]", status=2).stderr
    assert "leaves out 'history', 'age', without which there is no user_vector" in error
    project.run("train", ON, f"{FETCHES}=[scale_0.tmp_0, elementwise_div_0.tmp_0]")
    shown = scull("inspect", SAVED).stdout
    assert "user_vector = " in shown and "item_vector = " not in shown


@needs_shared
@pytest.mark.parametrize("model", ["dnn", "deepfm", "wide_deep", "dlrm"])
def test_stock_names_are_taken(project, model):
    config = SHARED / "paddlerec/2.x/models/rank" / model / "config.yaml"
    scull("check", "-m", config, "-o", ON)
