"""Each run's report.html."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from harness import scores_of, scull, slot_lines
from labelled_tables import TASKS, set_up_table
from sklearn.calibration import calibration_curve

HARMLESS_TAGS = {"html", "head", "meta", "style", "title", "body", "h1", "h2", "p", "div", "b"}
HARMLESS_TAGS |= {"figure", "figcaption", "svg", "line", "polyline", "circle", "text"}
HARMLESS_TAGS |= {"table", "tr", "th", "td", "details", "summary"}


class Page(HTMLParser):
    """Its tables by their first header, and each chart's last line by its title."""

    def __init__(self, path="out/report.html"):
        super().__init__()
        self.source = Path(path).read_text(encoding="utf-8")
        self.tables, self.charts, self.rows, self.cell, self.title = {}, {}, [], None, None
        self.feed(self.source)
        assert not re.search(r"\bnan\b|\binf\b|url\(|@import", self.source)

    def handle_starttag(self, tag, attrs):
        assert tag in HARMLESS_TAGS
        assert not any(name in ("src", "href") or name.startswith("on") for name, _ in attrs)
        if tag == "svg":
            self.title = dict(attrs)["aria-label"]
        elif tag == "polyline":
            corners = [corner.split(",") for corner in dict(attrs)["points"].split()]
            self.charts[self.title] = np.array(corners, float)
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.cell = ""

    def handle_data(self, data):
        if self.cell is not None:
            self.cell += data

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(self.cell)
            self.cell = None
        elif tag == "table":
            self.tables[self.rows[0][0]], self.rows = self.rows[1:], []


def test_it_shows_the_best_models_curves_and_the_slot_that_matters(project):
    lines = slot_lines(3000, seed=1)
    Path("valid.txt").write_text("".join(lines))
    fast = {"optimizer": {"learning_rate": 0.01}}
    project.set_up("fm", 3000, fast, valid_data_dir="valid.txt", epochs=5)
    result = project.json("train")
    page = Page(result["report"])
    assert result["best_epoch"] < 4
    assert f"auc<b>{result['metrics']['auc']:.4f}</b>" in page.source
    assert len(page.charts["auc"]) == len(page.tables["epoch"]) == 5

    roc = page.charts["ROC: true positive rate"]
    across, up = ((roc - roc[-1]) / (roc[0] - roc[-1])).T
    assert -np.trapezoid(up, across) == pytest.approx(result["metrics"]["auc"], abs=0.002)
    labels = [int(line[6]) for line in lines]
    rates, means = calibration_curve(
        labels, scores_of("out", "valid.txt"), n_bins=15, strategy="quantile"
    )
    across, up = page.charts["Calibration: mean label"].T
    assert np.corrcoef(across, means)[0, 1] > 0.999
    assert np.corrcoef(-up, rates)[0, 1] > 0.999

    slots = page.tables["slot"]
    assert {row[0] for row in slots} == {"1", "2", "3", "4", "5", "6", "dense_feature"}
    assert slots[0][0] == "1"
    assert float(slots[0][1]) > 5 * float(slots[1][1])


def test_users_text_stays_text(project):
    values = [b"<script>alert(1)</script>", b'"><img/src=x/onerror=y>', b"&amp;", b"\xff\x1b<b>"]
    lines = [line.encode() for line in slot_lines(100)]
    name = "<i>&.txt"
    Path(name).write_bytes(b"".join(b"<u>:%s %s" % (values[i % 4], lines[i]) for i in range(100)))
    project.set_up(train_data_dir=name, metrics_by="<u>").json("train")
    page = Page()
    assert {row[0] for row in page.tables["<u>"]} == {
        value.decode(errors="replace").replace("\x1b", "\ufffd") for value in values
    }
    assert page.tables["use"][0][1] == name


def test_it_is_kept_current_and_never_replaces_anothers_file(project):
    report = project.out / "report.html"
    assert "report" not in project.set_up().json("train", "runner.report=false")
    assert not report.exists()
    assert "wrote out/report.html" in project.run("train").stderr
    assert "wrote" not in project.run("train").stderr
    project.run("train", "runner.epochs=2")
    assert "2 epochs" in report.read_text()

    edited = report.read_text().replace("2 epochs", "two epochs")
    report.write_text(edited)
    assert "gets no report" in scull(*project.arguments("train"), "--fresh").stderr
    assert report.read_text() == edited


@pytest.mark.parametrize("task", TASKS)
def test_each_task_has_its_own_figures(project, task):
    set_up_table(project, task, True, valid_fraction=0.3, epochs=3)
    project.json("train")
    page = Page()
    assert [row[0] for row in page.tables["slot"]] == ["a", "x", "b"]
    assert any(title.startswith("Calibration") for title in page.charts)
    assert ("ROC: true positive rate" in page.charts) == (task in ("binary", "soft"))
    assert ("Share of rows within an error" in page.charts) == (task == "regression")
    assert len(page.tables.get("class", [])) == (3 if task == "multiclass" else 0)


def test_segments_of_held_out_rows_belong_to_those_rows(project):
    set_up_table(project, "multiclass", valid_fraction=0.2, metrics_by="y", cache_dir="cache")
    for epochs in (1, 2):
        result = project.json("train", f"runner.epochs={epochs}")
        held_out = 2000 - result["rows"]
        assert sum(part["rows"] for part in result["segments"]) == held_out
        recalls = {row[0]: float(row[3]) for row in Page().tables["class"]}
        accuracies = {part["value"]: part["metrics"]["accuracy"] for part in result["segments"]}
        assert accuracies == pytest.approx(recalls, abs=1e-4)
