"""Projects whose model is a user's Python file."""

import json
import shutil

from feature_table import Table
from harness import digest

from bench.own_models import EXAMPLES

DEEPFM = EXAMPLES / "python_model" / "deepfm.py"
# With the padding id and the first weights that the built-in one has on Criteo's slots.
CRITEO_DEEPFM = """
fields = inputs.fields(padding_id=0)
pairs = nn.factorization_machine(fields)
style = {"dropout": params.get("dropout", 0), "batch_norm": params.get("batch_norm", False)}
deep = nn.mlp(fields, params["fc_sizes"], 1, init=nn.lecun_normal(), **style)
return inputs.linear(padding_id=0) + pairs + deep
"""


def set_up_features(project, task="binary", **runner):
    Table(task)
    features = [
        {"name": "user", "type": "id", "vocabulary": "ids.txt"},
        {"name": "item", "type": "id", "dim": 7},
        {"name": "history", "type": "sequence", "separator": "|", "table": "item"},
        {"name": "price", "type": "number"},
        {"name": "image", "type": "vector", "separator": " "},
    ]
    config = {
        "model": "model.py",
        "data": {"label": "y", "weight": "w", "task": task, "features": features},
        "runner": {"train_data_dir": "train.csv", "train_batch_size": 8, "epochs": 3} | runner,
        "hyper_parameters": {"sparse_feature_dim": 4, "fc_sizes": [9, 5]},
    }
    config["runner"]["model_save_path"] = "out"
    project.config.write_text(json.dumps(config))
    shutil.copy(DEEPFM, "model.py")
    return project


def built_in_digest(project, *keys):
    return digest(project.json("train", "model=deepfm", "runner.model_save_path=b", *keys)["model"])
