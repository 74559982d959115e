"""PyTorch as the judge of every model, gradient and optimiser."""

import numpy as np
import pytest
import torch
from harness import MODELS, SIZES, scores_of
from safetensors.numpy import load_file
from twin_checks import OPTIMIZER, assert_close, first_weights, network_step, train_in_double

from bench.twins.common import read_slots
from bench.twins.equations import is_table, l2_of
from bench.twins.torch_networks import Network
from bench.twins.torch_twin import RowTrainer, SparseAdamTrainer, Twin

VARIANTS = [(model, {}) for model in MODELS] + [
    ("xdeepfm", {"layer_sizes_cin": [7]}),
    ("xdeepfm", {"layer_sizes_cin": [8, 7, 5]}),
    ("xdeepfm", {"layer_sizes_cin": [6, 5, 4, 3]}),
    ("xdeepfm", {"cin_activation": "relu"}),
]
CRITEO = {"sparse_inputs_slots": 27, "dense_input_dim": 13, "sparse_feature_dim": 9}
STOCK_SIZES = [
    ("xdeepfm", {**CRITEO, "layer_sizes_cin": [128, 32], "layer_sizes_dnn": [512, 256, 128]}),
    ("xdeepfm", {**CRITEO, "layer_sizes_cin": [200, 200, 200], "layer_sizes_dnn": [400, 400]}),
    ("deepfm", {**CRITEO, "fc_sizes": [400, 400, 400]}),
]

CROSS = {"cross_num": 3, "dropout": 0, "low_rank": 4, "num_experts": 3}
ATTENTION = {"feature_number": 300, "attn_layer_sizes": [12, 12], "head_num": 3}
PAPER_ATTENTION = {"relu_projections": False, "layer_norm": False, "scaling": False}
STREAMS = {"fc_sizes": [24, 18], "second_fc_sizes": [9], "gate_sizes": [7], "head_num": 3}
NETWORKS = [
    ("deepfm", {"batch_norm": True}),
    ("dcn", CROSS),
    ("dcn", {**CROSS, "batch_norm": True}),
    ("dcn_v2", {**CROSS, "is_Stacked": True, "use_low_rank_mixture": True}),
    ("dcn_v2", {**CROSS, "is_Stacked": False, "use_low_rank_mixture": False, "batch_norm": True}),
    ("dlrm", {"bot_layer_sizes": [19, 5], "top_layer_sizes": [24, 17, 2]}),
    ("autoint", {**ATTENTION, "scaling": True, "use_wide": True, "batch_norm": True}),
    ("autoint", {**ATTENTION, **PAPER_ATTENTION, "use_wide": False, "fc_sizes": []}),
    ("finalmlp", STREAMS),
    ("finalmlp", {**STREAMS, "batch_norm": True, "first_gate_features": [1, 4]}),
]


@pytest.mark.parametrize(("model", "sizes"), VARIANTS, ids=str)
def test_twenty_steps_in_double(project, model, sizes):
    project.set_up(model, rows=19 * 32 + 11, hyper_parameters={**sizes, "reg": 0})
    twin = SparseAdamTrainer(model, first_weights(project, np.float64), "cin_activation" in sizes)
    batches = read_slots(project.data).batches(32)
    losses = [twin.step(twin.prepare(batch)) for batch in batches]
    weights, loss = train_in_double(project)
    assert len(losses) == 20
    assert_close(weights, twin.weights, 1e-9)
    assert loss == pytest.approx(np.average(losses, weights=[len(b.ids) for b in batches]), 1e-9)


@pytest.mark.parametrize("isa", ["avx512", "avx2"])
@pytest.mark.parametrize(("model", "sizes"), VARIANTS + STOCK_SIZES, ids=str)
def test_one_step_in_float32(project, monkeypatch, model, sizes, isa):
    monkeypatch.setenv("SCULL_MAX_ISA", isa)
    project.set_up(model, rows=100, hyper_parameters={**sizes, "reg": 0}, train_batch_size=100)
    weights = first_weights(project, np.float32)
    exact = {name: w.astype(np.float64) for name, w in weights.items()}
    twin = Twin(model, exact, cin_relu="cin_activation" in sizes)
    ids, numbers, _ = batch = twin.prepare(read_slots(project.data))
    twin.backward(batch)

    # With these settings the weights stay, and Adam's mean is the gradient itself.
    keys = [f"{OPTIMIZER}.{key}=0" for key in ("learning_rate", "beta1", "l2")]
    project.json("train", "runner.model_init_path=first.safetensors", *keys)
    state = load_file("out/0/optimizer.safetensors")
    gradients = {name: state[f"{name}/mean"] for name in weights}
    assert_close(gradients, {name: w.grad for name, w in twin.weights.items()}, 1e-5)
    scores = torch.sigmoid(twin.equations.logit(twin.looked_up(ids), numbers)).ravel()
    assert_close({"scores": scores_of("out", project.data)}, {"scores": scores}, 1e-5)


@pytest.mark.parametrize(
    ("model", "rule", "keys"),
    [
        ("deepfm", "SGD", {}),
        ("deepfm", "Adagrad", {}),
        ("deepfm", "Adam", {"lazy_mode": False}),
        ("xdeepfm", "Adam", {"table_l2": 0.01, "l1": 0.001, "clip_by_norm": 0.2}),
        ("dnn", "SGD", {"table_l1": 0.01, "l2": 0.01, "clip_by_norm": 0.2}),
        ("logistic_regression", "Adam", {}),
    ],
    ids=str,
)
def test_optimisers_penalties_and_clipping(project, model, rule, keys):
    project.set_up(model, rows=20 * 32)
    twin = Twin(model, first_weights(project, np.float64), sparse=False)
    options = {"eps": 1e-6} if rule == "Adagrad" else {}
    optimizer = getattr(torch.optim, rule)(twin.weights.values(), lr=0.01, **options)
    own_l1 = 0.001 if model == "logistic_regression" else 0
    for batch in read_slots(project.data).batches(32):
        optimizer.zero_grad()
        twin.backward(twin.prepare(batch))
        norm = torch.cat([w.grad.ravel() for w in twin.weights.values()]).norm()
        for name, w in twin.weights.items():
            w.grad *= min(1, keys.get("clip_by_norm", np.inf) / float(norm))
            if is_table(name):
                l1, l2 = keys.get("table_l1", own_l1), keys.get("table_l2", 0)
            else:
                l1, l2 = keys.get("l1", 0), keys.get("l2", l2_of(model, name))
            if not name.endswith("bias"):
                w.grad += l1 * w.detach().sign() + l2 * w.detach()
        optimizer.step()
    settings = {"class": rule, "learning_rate": 0.01, **keys}
    weights, _ = train_in_double(project, *(f"{OPTIMIZER}.{k}={v}" for k, v in settings.items()))
    assert_close(weights, twin.weights, 1e-9)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-9), ("float32", 1e-5)])
@pytest.mark.parametrize(("model", "sizes"), NETWORKS, ids=str)
def test_networks_train_and_score_alike(project, model, sizes, precision, tolerance):
    # Rounding grows from step to step, so float32 takes only two. The last batch is short.
    steps = 20 if precision == "float64" else 2
    project.set_up(model, rows=steps * 32 - 9, hyper_parameters=sizes, precision=precision)
    sgd = [f"{OPTIMIZER}.class=SGD", f"{OPTIMIZER}.learning_rate=0.1"]
    weights = first_weights(project, precision, "data.format=slot")
    twin = Network(model, {n: w.astype(np.float64) for n, w in weights.items()}, SIZES | sizes)
    optimizer = torch.optim.SGD(twin.parameter_groups(), 0.1)
    rows = read_slots(project.data)
    for batch in rows.batches(32):
        optimizer.zero_grad()
        network_step(twin, batch)
        optimizer.step()

    project.json("train", "data.format=slot", "runner.model_init_path=first.safetensors", *sgd)
    assert_close(load_file("out/0/weights.safetensors"), twin.w, tolerance)
    twin.training = False
    scores = {"scores": scores_of("out", project.data)}
    assert_close(scores, {"scores": network_step(twin, rows)}, 1e-5)


def test_the_timed_twin_trains_the_same_model(project):
    project.set_up("xdeepfm")
    weights = first_weights(project, np.float32)
    twins = RowTrainer("xdeepfm", weights, compiled=False), SparseAdamTrainer("xdeepfm", weights)
    for batch in read_slots(project.data).batches(32):
        timed, judged = (twin.step(twin.prepare(batch)) for twin in twins)
        assert timed == pytest.approx(judged, rel=1e-5)


def test_bfloat16_stays_close_to_float32(project):
    project.set_up("xdeepfm", rows=2000, train_batch_size=64)
    exact = project.json("run")["metrics"]
    rounded = project.json("run", "runner.precision=bfloat16", "runner.model_save_path=rounded")
    assert rounded["metrics"]["logloss"] == pytest.approx(exact["logloss"], rel=0.01)
