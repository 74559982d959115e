"""Trains a small form of each model that the program knows, but for the classic networks."""

import feasigns
from classic_projects import MODELS as CLASSIC_MODELS
from every_feature import Clicks
from exported import ROWS, as_criteo, slot_columns
from harness import SIZES, scull, slot_lines
from recall_projects import RECALL_KEYS, train_recall
from sequence_projects import CASES as SEQUENCE_CASES
from sequence_projects import train_for_export
from slot_projects import FORMS, random_rows, set_up_form, slot_text
from task_projects import TASK_KEYS, set_up_stock, stock_columns
from text_pairs import SIMNET, Matcher, bag, draw_rows, padded

TRAINING = ("hyper_parameters.optimizer.learning_rate=0.02", "runner.threads=1")
SMALL = {
    "autoint": {"attn_layer_sizes": [6, 6], "feature_number": 300},
    "dcn_v2": {"low_rank": 3},
    "dlrm": {"bot_layer_sizes": [9], "top_layer_sizes": [12, 2]},
    "finalmlp": {"second_fc_sizes": [8], "gate_sizes": [5]},
}
LAYERS = {name: sizes for name, sizes in SIZES.items() if "sizes" in name}
USER = ["user", "city", "route", "history", "query", "age"]
TOWERS = {
    "user_features": USER,
    "item_features": [f["name"] for f in Clicks.FEATURES if f["name"] not in USER],
}
TEXT_MATCHERS = ("dssm", SIMNET)


def registry():
    """Each model that the program knows, in each of its forms."""
    sections = scull("keys").stdout.split("\n## Models\n")[1].split("\n## ")[0].split("\n### ")[1:]
    assert any("Its [1.8 form]" in section for section in sections), "the reference is reworded"
    for section in sections:
        model = section.split()[0]
        if model in CLASSIC_MODELS:  # classic_projects.py has those.
            continue
        yield from [] if model == "two_tower" else [(model, "2.x")]
        yield from (
            [(model, "1.8")]
            if "Its [1.8 form]" in section or (model, "1.8") in SEQUENCE_CASES
            else []
        )
        yield from [] if model in TEXT_MATCHERS else [(model, "features")]


def train_on_criteo(project, model, keys=None, **runner):
    project.set_up(model, ROWS, SMALL.get(model, {}) | (keys or {}), **runner)
    project.json("train", "data.format=slot", *TRAINING)
    project.data.write_text("".join(slot_lines(ROWS, model, seed=1)))
    return as_criteo(slot_columns(project.data)), project.data


def train_on_lists(project, model, keys=None):
    """The rows to score have longer lists than any in training."""
    set_up_form(project, model, 200, keys)
    project.json("train", *TRAINING)
    rows = random_rows(model, ROWS, seed=1)
    for row in rows[5::50] if "tags" in FORMS[model][0] else []:
        row["tags"] = list(range(16)) * 19
    project.data.write_text(slot_text(rows))
    columns = slot_columns(project.data)
    return columns | {"feat_idx": columns.get("k"), "feat_value": columns.get("v")}, project.data


def train_on_feasigns(project):
    project.set_up("slot_dnn", 1, feasigns.SIZES, epochs=5)
    project.data.write_text("".join(feasigns.feasign_lines(feasigns.feasign_rows(300))))
    project.json("train", *TRAINING)
    rows = feasigns.feasign_rows(ROWS, seed=1)
    rows[3][1][0] = [5, 2**64 - 2] * 100
    project.data.write_text("".join(feasigns.feasign_lines(rows)))
    signed = [[[key - 2**64 * (key >> 63) for key in keys] for keys in slots] for _, slots in rows]
    columns = {f"slot_{n + 2}": [row[n] for row in signed] for n in range(feasigns.SLOTS)}
    return columns, project.data


def train_matcher(project, model, form, keys=None):
    matcher = Matcher(project, model, form, hyper_parameters=keys)
    project.json("train", *TRAINING)
    rows = draw_rows(ROWS, [1], seed=1)
    if model == "dssm":
        texts = [[bag(words).tolist() for words in row] for row in rows]
    elif form == "2.x":
        texts = [padded(row) for row in rows]
    else:
        rows[2][0], rows[3][1], rows[4][1] = [], [], list(range(40)) * 5
        texts = [[words or [0] for words in row] for row in rows]
    columns = {"query": [row[0] for row in texts]}
    columns["doc_pos"] = columns["title_pos"] = [row[1] for row in texts]
    return columns, matcher.write(project.data, rows)


def train_on_features(model, keys=None, **options):
    own_keys = TOWERS if model == "two_tower" else LAYERS | SMALL.get(model, {})
    return Clicks.train(model, own_keys | (keys or {}), **options).columns, "test.csv"


def train(project, model, form, keys=None):
    """Returns rows to score, as columns and as a file."""
    if model in RECALL_KEYS:
        return train_recall(project, model, form, ROWS)
    if form == "features":
        return train_on_features(model, keys)
    if (model, form) in SEQUENCE_CASES:
        return train_for_export(project, model, form, ROWS)
    if model == "slot_dnn":
        return train_on_feasigns(project)
    if model in TEXT_MATCHERS:
        return train_matcher(project, model, form, keys)
    if model in TASK_KEYS:
        set_up_stock(project, model, form)
        project.json("train", *TRAINING)
        return stock_columns(project, model, form, ROWS), project.data
    return (train_on_lists if form == "1.8" else train_on_criteo)(project, model, keys)
