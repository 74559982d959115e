"""Draws what benchmarks have recorded, as SVG files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

TITLES = {
    "scull": "Scull",
    "torch": "PyTorch",
    "tensorflow": "TensorFlow",
    "paddle": "Paddle",
    "jax": "JAX",
}
# After Okabe and Ito: they stay apart for the colour-blind.
COLOURS = dict(zip(TITLES, ("#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"), strict=True))


def draw_bars(axes: Any, title: str, values: dict[str, dict[str, float]]) -> None:
    """`values` is by model, and then by framework."""
    names = [name for name in TITLES if any(name in each for each in values.values())]
    height = 0.8 / len(names)
    for number, name in enumerate(names):
        sizes = [each.get(name, 0) for each in values.values()]
        places = np.arange(len(values)) + (number + 0.5) * height - 0.4
        axes.barh(places, sizes, height, color=COLOURS[name], label=TITLES[name])
    axes.set_yticks(range(len(values)), list(values))
    axes.set_ylim(len(values) - 0.5, -0.5)
    axes.set_title(title)


def speed_chart(models: dict[str, Any]) -> Figure:
    figure = Figure((10, 1.2 + 0.5 * len(models)), layout="constrained")
    *of_rates, of_memory = figure.subplots(1, 3, sharey=True)

    def figures(threads: str, key: str) -> dict[str, dict[str, float]]:
        return {m: {f: e[key] for f, e in result[threads].items()} for m, result in models.items()}

    for axes, threads in zip(of_rates, ("one thread", "all threads"), strict=True):
        rates = figures(threads, "rows_per_second")
        shares = {m: {f: r / each["scull"] for f, r in each.items()} for m, each in rates.items()}
        draw_bars(axes, f"Rows/s over Scull's, {threads}", shares)
    draw_bars(of_memory, "Peak memory, MB", figures("all threads", "peak_megabytes"))
    figure.legend(*of_memory.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def learning_chart(curves: dict[str, Any]) -> Figure:
    figure = Figure((10, 3), layout="constrained")
    row = figure.subplots(1, len(curves), squeeze=False)[0]
    for axes, (model, learning) in zip(row, curves.items(), strict=True):
        for number, (name, learnt) in enumerate(learning.items()):
            losses = np.array(learnt["training_losses"])
            run = max(len(losses) // 50, 1)
            means = losses[: len(losses) // run * run].reshape(-1, run).mean(1)
            style = {"color": COLOURS[name], "label": TITLES[name], "linewidth": 5 - 1.3 * number}
            axes.plot(run * np.arange(1, len(means) + 1), means, **style)
        axes.set(title=model, xlabel="Step")
    row[0].set_ylabel("Training loss")
    row[0].legend()
    return figure


def training_chart(results: dict[str, Any]) -> Figure:
    figure = Figure((9, 1.9), layout="constrained")
    row = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (model, result) in zip(row, results.items(), strict=True):
        rates = {"scull": result["scull"], **result["peers"]}
        colours = [COLOURS[name] for name in rates]
        bars = axes.barh([TITLES[name] for name in rates], list(rates.values()), color=colours)
        axes.bar_label(bars, [f"{float(f'{rate:.3g}'):,.0f}" for rate in rates.values()], padding=3)
        axes.set(title=f"{model}, rows per second", xticks=[], xlim=(0, 1.2 * max(rates.values())))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    row[0].invert_yaxis()
    return figure


def save(chart: Callable[[dict[str, Any]], Figure], values: dict[str, Any], path: Path) -> None:
    if not values:
        return
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        chart(values).savefig(path, metadata={"Date": None})


def draw(record: dict[str, Any], folder: Path) -> None:
    models = record.get("models", {})
    curves = {m: r["learning"] for m, r in models.items() if "test_loss" in r["learning"]["scull"]}
    save(speed_chart, models, folder / "speed.svg")
    save(learning_chart, curves, folder / "loss.svg")
