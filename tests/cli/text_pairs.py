"""Queries with their documents, for dssm and multiview-simnet."""

import numpy as np

from bench.program import write_config

WORDS = 40
TOPICS = 4
LENGTHS = {"query_len": 7, "pos_len": 9, "neg_len": 8}
SIMNET = "multiview-simnet"
SIZES = {
    "dssm": {"trigram_d": WORDS, "neg_num": 3, "fc_sizes": [19, 17]},
    SIMNET: {"sparse_feature_dim": WORDS, "embedding_dim": 6, "hidden_size": 9}
    | {"query_encode_dim": 17, "title_encode_dim": 17},
}


def draw_rows(count, negatives, seed=0):
    """Lists of words. A query shares its topic with its positive, and with no negative."""
    random = np.random.default_rng(seed)

    def text(topic):
        words = random.integers(0, WORDS // TOPICS, random.integers(1, 8)) * TOPICS + topic
        return words.tolist()

    def row(topic):
        others = (topic + random.integers(1, TOPICS, random.choice(negatives))) % TOPICS
        return [text(topic), text(topic), *map(text, others)]

    return [row(topic) for topic in random.integers(0, TOPICS, count)]


def bag(words):
    return np.bincount(words, minlength=WORDS) / 2


def padded(row):
    lengths = LENGTHS.values()
    return [words + [0] * (n - len(words)) for words, n in zip(row, lengths, strict=False)]


class Matcher:
    """A project whose config names one of the two models, in one form."""

    def __init__(self, project, model, form="2.x", rows=200, hyper_parameters=None, **runner):
        self.project, self.model, self.form = project, model, form
        self.sizes = SIZES[model] | {"form": form} | (hyper_parameters or {})
        if model == SIMNET and form == "2.x":
            self.sizes = LENGTHS | self.sizes
        self.rows = draw_rows(rows, [1, 2, 3] if model == "dssm" else [1])
        self.write(project.data, self.rows)
        defaults = {"train_data_dir": "data.txt", "model_save_path": "out", "train_batch_size": 20}
        write_config(project.config, model, defaults | runner, self.sizes)

    def line(self, row):
        if self.model == "dssm":
            return "\t".join(",".join(f"{x:g}" for x in bag(words)) for words in row)
        texts = enumerate(padded(row) if self.form == "2.x" else row)
        return " ".join(f"{slot}:{word}" for slot, words in texts for word in words)

    def write(self, path, rows):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(self.line(row) + "\n" for row in rows))
        return path
