"""Compares two_tower's recall@50 on MovieLens 100K with that of the most popular films.

The latest fifth of each user's ratings is held out. Films that a user rated in the training part
are never recommended, by either side.
"""

import argparse
import gzip
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.program import ROOT, SHARED_DATA, predict, scull_json

CONFIG = ROOT / "examples" / "two_tower" / "movielens.yaml"
DATA = SHARED_DATA / "movielens-100k"
TOP = 50
# The config's `max_len`.
HISTORY = 20
HEADER = "user\thistory\titem\n"

# Each user's films, oldest first.
Films = dict[int, list[int]]


def read_ratings(folder: Path) -> Films:
    """Many ratings share their second. Those stay in the file's order, which is random."""
    plain, packed = folder / "u.data", folder / "u.data.gz"
    data = plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes())
    ratings = [[int(cell) for cell in line.split()] for line in data.splitlines()]
    films = defaultdict(list)
    for user, film, _, _ in sorted(ratings, key=lambda rating: rating[3]):
        films[user].append(film)
    return dict(sorted(films.items()))


def split(films: Films) -> tuple[Films, Films]:
    cuts = {user: len(all_films) - len(all_films) // 5 for user, all_films in films.items()}
    earlier = {user: films[user][:cut] for user, cut in cuts.items()}
    return earlier, {user: films[user][cut:] for user, cut in cuts.items()}


def user_cells(user: int, earlier_films: list[int]) -> str:
    return f"{user}\t{'|'.join(map(str, earlier_films[-HISTORY:]))}"


def write_matches(path: Path, films: Films) -> None:
    """A row per rating, whose history is what the user rated before it."""
    with path.open("w") as file:
        file.write(HEADER)
        for user, rated in films.items():
            file.writelines(
                f"{user_cells(user, rated[:time])}\t{film}\n" for time, film in enumerate(rated)
            )


def score_all_pairs(model: str, films: Films, catalogue: list[int], folder: Path) -> NDArray[Any]:
    """[users, films of the catalogue]."""
    pairs = folder / "pairs.tsv"
    with pairs.open("w") as file:
        file.write(HEADER)
        for user, rated in films.items():
            cells = user_cells(user, rated)
            file.writelines(f"{cells}\t{film}\n" for film in catalogue)
    return np.array(predict(model, pairs)).reshape(len(films), len(catalogue))


def recall(scores: NDArray[Any], catalogue: list[int], seen: Films, held_out: Films) -> float:
    """The mean over the users of the share of their held-out films that is among the top."""
    films = np.array(catalogue)
    shares = []
    for user, of_user in zip(seen, scores, strict=True):
        ranked = films[np.argsort(-of_user, kind="stable")]
        top = ranked[~np.isin(ranked, seen[user])][:TOP]
        shares.append(np.isin(held_out[user], top).mean())
    return float(np.mean(shares))


def compare(data: Path, validates: bool, overrides: list[str]) -> dict[str, float]:
    training, held_out = split(read_ratings(data))
    if validates:
        training, held_out = split(training)
    catalogue, counts = np.unique(np.concatenate(list(training.values())), return_counts=True)
    films = catalogue.tolist()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_matches(folder / "train.tsv", training)
        paths = [
            f"runner.train_data_dir={folder}/train.tsv",
            f"runner.model_save_path={folder}/out",
        ]
        model = scull_json("train", "-m", CONFIG, "-o", *paths, *overrides)["model"]
        scores = score_all_pairs(model, training, films, folder)
    return {
        "two_tower": recall(scores, films, training, held_out),
        "most popular": recall(np.broadcast_to(counts, scores.shape), films, training, held_out),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=DATA, help="the folder with u.data")
    parser.add_argument(
        "--validate", action="store_true", help="cut the training part again, to choose settings"
    )
    parser.add_argument("-o", dest="overrides", nargs="+", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    recalls = compare(options.data, options.validate, options.overrides)
    print(f"| Recommender | Recall@{TOP} |\n| --- | --- |")
    for name, value in recalls.items():
        print(f"| {name} | {value:.4f} |")
    if recalls["two_tower"] <= recalls["most popular"]:
        sys.exit("two_tower does not beat the most popular films")


if __name__ == "__main__":
    main()
