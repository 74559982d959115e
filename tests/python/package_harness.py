"""Data and helpers for the tests of the package."""

import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
from harness import scull as command


def click_table(rows=1500, seed=0):
    """`item` and `price` decide the click. Some cities and prices are missing."""
    random = np.random.default_rng(seed)
    item = random.integers(30, size=rows)
    price = random.lognormal(size=rows).round(2)
    signal = 2.5 * (item % 2) - 1 - np.log(price + 0.1) + random.normal(size=rows)
    table = {
        "user": [f"u{number}" for number in random.integers(50, size=rows)],
        "item": [f"i{number}" for number in item],
        "city": random.choice(np.array(["Oslo", "北京", "São Paulo", None]), rows),
        "price": np.where(random.random(rows) < 0.05, np.nan, price),
        "click": (signal > 0).astype(int),
    }
    return pd.DataFrame(table)


def command_scores(*arguments):
    lines = command("predict", *arguments).stdout.split()[1:]
    return np.array([line.split(",") for line in lines], np.float32).squeeze()


def python(code, *arguments, **options):
    """What the code prints in a new interpreter."""
    line = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
