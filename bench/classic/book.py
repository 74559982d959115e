"""The book's eight tasks on held-out rows: a simple baseline, Scull, and a twin in PyTorch."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.classic import book_data, rows
from bench.program import (
    ROOT,
    SCULL,
    SHARED_DATA,
    run_command,
    scull_json,
    watched_json,
    work_folder,
)
from bench.twins import book as twins
from bench.twins.book import Recipe, texts_of

TRANSLATION = ROOT / "examples" / "classic" / "transformer.yaml"


class Run:
    """Scull's, of one task. The twin goes by its `recipe`."""

    def __init__(self, config: Path, folder: Path) -> None:
        saving = f"runner.model_save_path={folder}"
        self.result, _, self.megabytes = watched_json("train", "-m", config, "-o", saving)
        self.model: str = self.result["model"]
        self.recipe = Recipe(self.model, int(Path(self.result["last_model"]).name) + 1)

    def metric(self, name: str, data: Path) -> float:
        return float(scull_json("eval", self.model, data)["metrics"][name])

    def decode(self, data: Path) -> rows.Texts:
        done = run_command(SCULL, "decode", self.model, data)
        return [line.split() for line in done.stdout.splitlines()]


Start = Callable[[], Run]
# The metric, what the baseline is, and the figures of the baseline, Scull and the twin.
Outcome = tuple[str, str, float, float, float]


def rmse(guesses: Any, truths: Sequence[float]) -> float:
    return float(np.sqrt(np.mean((np.array(guesses) - truths) ** 2)))


def accuracy(guesses: Any, truths: Any) -> float:
    return float(np.mean(np.array(guesses) == truths))


def commonest_by_key(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {key: value for (key, value), _ in reversed(Counter(pairs).most_common())}


def bleu(texts: rows.Texts, references: rows.Texts) -> float:
    """The references are already tokenised and in lower case."""
    import sacrebleu

    ours, theirs = ([" ".join(text) for text in side] for side in (texts, references))
    return float(sacrebleu.corpus_bleu(ours, [theirs], tokenize="none", force=True).score)


def test_file(task: str) -> Path:
    return book_data.FOLDER / task / "test.tsv"


def fit_a_line(start: Start) -> Outcome:
    train, test = book_data.write_table("fit_a_line")
    run, prices = start(), [float(row["price"]) for row in test]
    plain = rmse(np.mean([float(row["price"]) for row in train]), prices)
    twin = rmse(twins.fit_a_line(run.recipe, train, test), prices)
    return "RMSE", "The mean price", plain, run.metric("rmse", test_file("fit_a_line")), twin


def classify(run: Run, train: rows.Images, test: rows.Images, data: Path) -> Outcome:
    means = [train[0][train[1] == label].mean(0) for label in range(10)]
    nearest = np.argmin([((test[0] - mean) ** 2).sum((1, 2, 3)) for mean in means], 0)
    plain, ours = accuracy(nearest, test[1]), run.metric("accuracy", data)
    twin = accuracy(twins.classify_images(run.recipe, train, test), test[1])
    return "Accuracy", "The nearest mean of a class", plain, ours, twin


def digits(start: Start) -> Outcome:
    train, test = book_data.write_digits()
    return classify(start(), train, test, book_data.FOLDER / "digits" / "test")


def image_classification(start: Start) -> Outcome:
    train, test = (rows.read_images(rows.FASHION, prefix) for prefix in ("train-", "t10k-"))
    return classify(start(), train, test, rows.FASHION / "t10k-*")


def word2vec(start: Start) -> Outcome:
    train, test = book_data.write_table("word2vec")
    run, counts = start(), Counter(row["next"] for row in train)
    plain = -float(np.mean([math.log(counts[row["next"]] / len(train)) for row in test]))
    ours, twin = (
        run.metric("logloss", test_file("word2vec")),
        twins.word2vec(run.recipe, train, test),
    )
    return "Perplexity", "Each word's frequency", math.exp(plain), math.exp(ours), math.exp(twin)


def recommender(start: Start) -> Outcome:
    train, test = book_data.write_table("recommender")
    run, truths = start(), [row["rating"] for row in test]
    of_films = defaultdict(list)
    for row in train:
        of_films[row["film"]].append(row["rating"])
    overall = np.mean([row["rating"] for row in train])
    plain = rmse([np.mean(of_films.get(row["film"], [overall])) for row in test], truths)
    ours = math.sqrt(run.metric("loss", test_file("recommender")))
    twin = rmse(twins.recommender(run.recipe, train, test), truths)
    return "RMSE in stars", "The film's mean", 5 * plain, 5 * ours, 5 * twin


def sentiment(start: Start) -> Outcome:
    train, test = book_data.write_table("sentiment")
    run, labels = start(), [int(row["label"]) for row in test]
    plain = accuracy(np.median([int(row["label"]) for row in train]).round(), labels)
    twin = accuracy(twins.sentiment(run.recipe, train, test), labels)
    ours = run.metric("accuracy", test_file("sentiment"))
    return "Accuracy", "The commoner label", plain, ours, twin


def sequence_labelling(start: Start) -> Outcome:
    def flat(texts: rows.Texts) -> list[str]:
        return [word for text in texts for word in text]

    train, test = book_data.write_table("sequence_labelling")
    run, tags = start(), flat(texts_of(test, "tags"))
    usual = commonest_by_key(zip(flat(texts_of(train)), flat(texts_of(train, "tags")), strict=True))
    plain = accuracy([usual.get(word, "O") for word in flat(texts_of(test))], tags)
    ours = accuracy(flat(run.decode(test_file("sequence_labelling"))), tags)
    twin = twins.sequence_labelling(run.recipe, train, test, rows.target_words(run.model))
    return "Accuracy", "The word's commonest tag", plain, ours, accuracy(flat(twin), tags)


def dictionary(sources: rows.Texts, targets: rows.Texts) -> dict[str, str]:
    """For each word, the one with which it shares the largest part of their sentences."""
    ours, theirs = (Counter(w for text in side for w in set(text)) for side in (sources, targets))
    pairs = zip(sources, targets, strict=True)
    both = Counter((a, b) for source, target in pairs for a in set(source) for b in set(target))
    return dict(sorted(both, key=lambda p: (both[p] / (ours[p[0]] + theirs[p[1]]), p)))


def translation(start: Start) -> Outcome:
    run, part = start(), "test_2016_flickr"
    sources, targets = (book_data.multi30k("train", language) for language in ("en", "de"))
    test, references = (book_data.multi30k(part, language) for language in ("en", "de"))
    words = dictionary(sources, targets)
    plain = bleu([[words.get(word, word) for word in text] for text in test], references)
    ours = bleu(run.decode(SHARED_DATA / "multi30k" / f"{part}.*.en.gz"), references)
    print(f"  Scull: {ours:.2f} BLEU", file=sys.stderr)
    twin = twins.translation(run.recipe, sources, targets, test, rows.target_words(run.model))
    return "BLEU", "Word by word", plain, ours, bleu(twin, references)


TASKS = (
    fit_a_line,
    digits,
    image_classification,
    word2vec,
    recommender,
    sentiment,
    sequence_labelling,
    translation,
)


def run_task(task: Callable[[Start], Outcome]) -> dict[str, Any]:
    name, runs = task.__name__, []
    config = TRANSLATION if task is translation else ROOT / "examples" / "book" / f"{name}.yaml"
    with work_folder() as folder:

        def start() -> Run:
            runs.append(Run(config, folder))
            return runs[0]

        metric, baseline, plain, ours, twin = task(start)
    speed = {"rows_per_second": runs[0].result["rows_per_second"]}
    return {
        "task": name,
        "metric": metric,
        "baseline": {"name": baseline, "value": plain},
        "scull": {"value": ours, "peak_megabytes": runs[0].megabytes} | speed,
        "torch": {"value": twin, "rows_per_second": runs[0].recipe.rows_per_second},
    }


def measure(_rounds: int, names: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Each runs once, to its end."""
    return [run_task(task) for task in TASKS if not names or task.__name__ in names]


def table(results: list[dict[str, Any]]) -> str:
    text = "| Task | Metric | Baseline | Its figure | Scull | Twin | Scull, rows/s | Twin |\n|"
    text += " --- |" * 8
    for result in results:
        values = [f"{result[who]['value']:.4g}" for who in ("baseline", "scull", "torch")]
        rates = [f"{result[who]['rows_per_second']:,.0f}" for who in ("scull", "torch")]
        cells = [result["task"], result["metric"], result["baseline"]["name"], *values, *rates]
        text += f"\n| {' | '.join(cells)} |"
    return text


if __name__ == "__main__":
    print(table(measure(1, sys.argv[1:])))
