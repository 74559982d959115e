"""The accuracy of the recall and matching models, and of esmm, each beside a simple baseline.

Every model runs once, on one thread, and none is tuned. docs/models.md describes the tasks.
"""

import argparse
import tempfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from bench import movielens
from bench.classic.book_data import multi30k
from bench.program import predict, scull_json, write_config

NEGATIVES = 99
BUCKETS = 1024
ADAM = {"optimizer": {"class": "Adam", "learning_rate": 0.002}}

USER, ITEM = {"name": "user", "type": "id"}, {"name": "item", "type": "id"}
HISTORY = {"name": "history", "type": "sequence", "table": "item", "max_len": movielens.HISTORY}
# Each model's `data` and hyper-parameters.
NEXT_FILM: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "mind": ({"features": [HISTORY, ITEM]}, {}),
    "youtube_dnn": ({"features": [HISTORY, ITEM]}, {"neg_samples": 100}),
    "word2vec": (
        {"features": [{"name": "previous", "type": "id"}, ITEM]},
        {"item_feature": "item", "sparse_feature_dim": 32, "negative_distribution": "uniform"},
    ),
    "ncf": ({"features": [USER, ITEM], "label": "rated"}, {"neg_num": 4}),
}

# A metric's name, the model's value, and the baseline's.
Result = tuple[str, str, str]


def train(
    folder: Path, model: str, data: dict[str, Any], sizes: dict[str, Any], epochs: int
) -> str:
    """On the folder's file `train`."""
    runner = {"train_data_dir": "train", "epochs": epochs, "train_batch_size": 256}
    runner |= {"model_save_path": str(folder / "out"), "shuffle": True, "report": False}
    config = write_config(folder / "config.yaml", model, runner, ADAM | sizes, data)
    return str(scull_json("train", "-m", config, "--threads", 1)["model"])


def write_lines(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def hit_rate(scores: NDArray[Any]) -> str:
    """Of each user's scores, the first is the right film's. A tie earns nothing."""
    lists = scores.reshape(-1, 1 + NEGATIVES)
    return f"{np.mean((lists[:, 1:] >= lists[:, :1]).sum(axis=1) < 10):.3f}"


def next_film(model: str, folder: Path) -> Result:
    films = movielens.read_ratings(movielens.DATA)
    counts = Counter(film for rated in films.values() for film in rated[:-1])
    random = np.random.default_rng(1)
    rows: dict[str, list[str]] = {"train": [], "test": []}
    popularity = []

    def add(part: str, user: int, earlier: list[int], film: int) -> None:
        previous = earlier[-1] if earlier else ""
        rows[part].append(f"{movielens.user_cells(user, earlier)}\t{previous}\t{film}\t1")

    for user, rated in films.items():
        for time, film in enumerate(rated[:-1]):
            add("train", user, rated[:time], film)
        others = random.choice(sorted(counts.keys() - set(rated)), NEGATIVES, replace=False)
        for film in [rated[-1], *others]:
            add("test", user, rated[:-1], film)
            popularity.append(counts[film])
    for part, lines in rows.items():
        write_lines(folder / part, ["user\thistory\tprevious\titem\trated", *lines])
    data, sizes = NEXT_FILM[model]
    saved = train(folder, model, {"format": "csv", "separator": "tab", **data}, sizes, 8)
    scores = np.array(predict(saved, folder / "test"))
    return "HR@10", hit_rate(scores), hit_rate(np.array(popularity))


def funnel(folder: Path) -> Result:
    parts = {}
    for part, name in {"train": "ua.base.gz", "test": "ua.test.gz"}.items():
        parts[part] = np.loadtxt(movielens.DATA / name, int)
        lines = (f"{u},{i},{int(stars >= 4)},{int(stars == 5)}" for u, i, stars, _ in parts[part])
        write_lines(folder / part, ["user,item,liked,loved", *lines])
    data = {"format": "csv", "labels": ["liked", "loved"], "features": [USER, ITEM]}
    metrics = scull_json("eval", train(folder, "esmm", data, {}, 3), folder / "test")["metrics"]
    (_, films, stars, _), (_, test_films, test_stars, _) = parts["train"].T, parts["test"].T
    baselines = []
    for least in (4, 5):
        size = max(films.max(), test_films.max()) + 1
        hits = np.bincount(films, stars >= least, size) + np.mean(stars >= least)
        shares = hits / (np.bincount(films, minlength=size) + 1)
        baselines.append(f"{roc_auc_score(test_stars >= least, shares[test_films]):.3f}")
    return "AUC", f"{metrics['auc_liked']:.3f}, {metrics['auc_loved']:.3f}", ", ".join(baselines)


def caption_triples(part: str) -> list[tuple[list[str], ...]]:
    """An English caption, its German translation, and that of another."""
    english, german = (multi30k(part, language) for language in ("en", "de"))
    others = np.arange(len(german)) + np.random.default_rng(1).integers(1, len(german), len(german))
    return list(zip(english, german, (german[i % len(german)] for i in others), strict=True))


def bag_line(triple: tuple[list[str], ...]) -> str:
    cells = [["0"] * BUCKETS for _ in triple]
    for bag, words in zip(cells, triple, strict=True):
        for word in words:
            bag[zlib.crc32(word.encode()) % BUCKETS] = "1"
    return "\t".join(map(",".join, cells))


def slot_line(triple: tuple[list[str], ...]) -> str:
    return " ".join(
        f"{slot}:{1 + zlib.crc32(word.encode()) % (16 * BUCKETS)}"
        for slot, words in enumerate(triple)
        for word in words
    )


def translation(model: str, folder: Path) -> Result:
    forms: dict[str, tuple[Any, dict[str, Any]]] = {
        "dssm": (bag_line, {"trigram_d": BUCKETS}),
        "multiview-simnet": (slot_line, {"form": "1.8", "sparse_feature_dim": 1 + 16 * BUCKETS}),
    }
    line, sizes = forms[model]
    tests = caption_triples("test_2016_flickr")
    write_lines(folder / "train", map(line, caption_triples("train")))
    saved = train(folder, model, {}, sizes, 2)
    metrics = scull_json("eval", saved, write_lines(folder / "test", map(line, tests)))["metrics"]
    gaps = np.array([[abs(len(query) - len(text)) for text in texts] for query, *texts in tests])
    by_length = np.mean(0.5 + 0.5 * np.sign(gaps[:, 1] - gaps[:, 0]))
    return "Accuracy", f"{metrics['accuracy']:.3f}", f"{by_length:.3f}"


RUNS: dict[str, Callable[[Path], Result]] = {
    **{model: partial(next_film, model) for model in NEXT_FILM},
    "esmm": funnel,
    **{model: partial(translation, model) for model in ("dssm", "multiview-simnet")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(RUNS)}; by default all")
    models = parser.parse_args().models or list(RUNS)
    if unknown := set(models) - set(RUNS):
        parser.error(f"no such model: {', '.join(unknown)}")
    print("| Model | Metric | Scull | Baseline |\n| --- | --- | --- | --- |")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {model} | {' | '.join(RUNS[model](Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
