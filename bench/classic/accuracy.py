"""The examples of the classic networks on real data. The Transformer's is among the book's tasks.

The large networks only have to fit 64 images of Fashion-MNIST, which shows that they train.
"""

import sys
from pathlib import Path

import numpy as np

from bench.classic import rows
from bench.program import ROOT, scull_json, work_folder

GOALS = {"mnist_cnn": 0.9, "stacked_lstm": 0.85}
LARGE = ("vgg19", "resnet50", "resnet152", "se_resnext50")
FITTED_GOAL = 0.95
REPEATS = 80


def accuracy(name: str, folder: Path) -> float:
    keys = [f"runner.model_save_path={folder / name}"]
    if name in LARGE:
        pixels, labels = (part[:64] for part in rows.read_images(rows.FASHION, "train-"))
        often = np.concatenate([pixels] * REPEATS), np.tile(labels, REPEATS)
        keys += [
            f"runner.train_data_dir={rows.write_images(folder / 'often', often)}",
            f"runner.test_data_dir={rows.write_images(folder / 'once', (pixels, labels))}",
            *("runner.epochs=1", "runner.train_batch_size=32", "runner.report=false"),
        ]
        own = {"image_size": [32, 32], "class_dim": 10, "random_crop": 1, "random_flip": False}
        own |= {"dropout": 0} if name == "vgg19" else {}
        rule = {
            "class": "Adam",
            "learning_rate": 1e-4 if name == "vgg19" else 3e-4,
            "schedule": "cosine",
            "warmup_steps": 10,
        }
        own |= {f"optimizer.{key}": value for key, value in rule.items()}
        own["optimizer.decay_steps"] = 2 * REPEATS
        keys += [f"hyper_parameters.{key}={value}" for key, value in own.items()]
    config = ROOT / "examples" / "classic" / f"{name}.yaml"
    return float(scull_json("run", "-m", config, "-o", *keys)["metrics"]["accuracy"])


def main() -> None:
    print("| Network | Accuracy | Goal |\n| --- | --- | --- |")
    missed = []
    for name in sys.argv[1:] or [*GOALS, *LARGE]:
        with work_folder() as folder:
            value, goal = accuracy(name, folder), GOALS.get(name, FITTED_GOAL)
        print(f"| {name} | {value:.4f} | {goal} |", flush=True)
        missed += [name] if value < goal else []
    if missed:
        sys.exit(f"below the goal: {', '.join(missed)}")


if __name__ == "__main__":
    main()
