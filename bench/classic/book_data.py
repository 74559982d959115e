"""Writes the data of examples/book, from the public sets in ../shared/data."""

import gzip
import random
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.classic import rows
from bench.program import SHARED_DATA, WORK

FOLDER = WORK / "book"
OTHER_WORD = "<other>"

Table = list[dict[str, Any]]


def lines_of(name: str) -> list[str]:
    data = (SHARED_DATA / name).read_bytes()
    data = gzip.decompress(data) if name.endswith(".gz") else data
    return data.decode("utf-8" if name.startswith("multi30k") else "latin-1").strip().split("\n")


def multi30k(part: str, language: str) -> list[list[str]]:
    return [line.split() for line in lines_of(f"multi30k/{part}.lc.norm.tok.{language}.gz")]


def split(table: Table, test_share: float) -> tuple[Table, Table]:
    random.Random(1).shuffle(table)
    cut = round(len(table) * (1 - test_share))
    return table[:cut], table[cut:]


def housing() -> tuple[Table, Table]:
    """Without the column that is derived from race."""
    numbers = [line.split() for line in lines_of("housing-boston/housing.data")]
    return split([{"price": n[13], "facts": " ".join([*n[:11], n[12]])} for n in numbers], 0.2)


def next_words() -> tuple[Table, Table]:
    texts = [multi30k(part, "en") for part in ("train", "val")]
    common = {word for word, _ in Counter(w for t in texts[0] for w in t).most_common(999)}

    def windows(text: Sequence[str]) -> Table:
        words = ["<start>"] * 4 + [word if word in common else OTHER_WORD for word in text]
        names = ("word1", "word2", "word3", "word4", "next")
        return [dict(zip(names, words[at : at + 5], strict=True)) for at in range(len(text))]

    train, test = ([row for text in part for row in windows(text)] for part in texts)
    return train, test


def ratings() -> tuple[Table, Table]:
    users = {u[0]: u for u in (line.split("|") for line in lines_of("movielens-100k/u.user"))}
    films = {f[0]: f for f in (line.split("|") for line in lines_of("movielens-100k/u.item"))}

    def row(user: str, film: str, stars: str, _: str) -> dict[str, Any]:
        _, age, gender, job, _ = users[user]
        genres = " ".join(str(n) for n, flag in enumerate(films[film][5:]) if flag == "1")
        of_user = {"user": user, "age": int(age) // 10, "gender": gender, "job": job}
        return {"rating": int(stars) / 5, **of_user, "film": film, "genres": genres}

    train, test = (
        [row(*line.split()) for line in lines_of(f"movielens-100k/u1.{part}.gz")]
        for part in ("base", "test")
    )
    return train, test


def reviews() -> tuple[Table, Table]:
    words = [line.split() for line in lines_of("text-mr/rt-polarity.all.gz")]
    return split([{"label": w[0], "text": " ".join(w[1:])} for w in words if len(w) > 1], 0.1)


def phrases() -> tuple[Table, Table]:
    """Made up. Any name may be a person's or a place's, which a word before or after it tells."""
    chance = random.Random(1)
    table = []
    for _ in range(6000):
        tagged: list[tuple[str, str]] = []
        for _ in range(chance.randint(1, 4)):
            tagged += [(f"word{chance.randrange(300)}", "O") for _ in range(chance.randint(1, 3))]
            kind = chance.choice(["person", "place"])
            name = [(f"name{chance.randrange(200)}", f"{b}-{kind}") for b in "BII"]
            name = name[: chance.randint(1, 3)]
            cue = [(f"{kind}{chance.randrange(5)}", "O")] if chance.random() < 0.9 else []
            tagged += cue + name if chance.random() < 0.5 else name + cue
        text, tags = zip(*tagged, strict=True)
        table.append({"tags": " ".join(tags), "text": " ".join(text)})
    return split(table, 0.2)


TABLES: dict[str, Callable[[], tuple[Table, Table]]] = {
    "fit_a_line": housing,
    "word2vec": next_words,
    "recommender": ratings,
    "sentiment": reviews,
    "sequence_labelling": phrases,
}


def write_table(task: str, folder: Path = FOLDER) -> tuple[Table, Table]:
    parts = TABLES[task]()
    (folder / task).mkdir(parents=True, exist_ok=True)
    for name, table in zip(("train", "test"), parts, strict=True):
        columns = {column: [[row[column]] for row in table] for column in table[0]}
        rows.write_texts(folder / task / f"{name}.tsv", **columns)
    return parts


def write_digits(folder: Path = FOLDER) -> tuple[rows.Images, rows.Images]:
    """The 1,797 of 8 by 8 pixels that scikit-learn ships, three times as large."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.kron(digits.images * 15, np.ones((3, 3))).astype(np.uint8)[..., None]
    order = np.random.default_rng(1).permutation(len(pixels))
    train, test = ((pixels[n], digits.target[n].astype(np.uint8)) for n in np.split(order, [1400]))
    rows.write_images(folder / "digits" / "train", train)
    rows.write_images(folder / "digits" / "test", test)
    return train, test


if __name__ == "__main__":
    write_digits()
    for name in TABLES:
        write_table(name)
