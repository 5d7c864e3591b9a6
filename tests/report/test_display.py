"""Tables, notebooks and pictures."""

import io
import re
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import classtally as ct

ODD_NAMES = ["<b onclick=x>&", r"$\frac{$", "_two\nlines\x1b[31m", "猫", "x" * 300]


def report_of(classes, task=ct.Multiclass, rows=3000):
    rng, tally = np.random.default_rng(0), task(classes, score_type="logit", calibration=True)
    count = len(tally.classes)
    labels = rng.integers(0, count, rows)
    scores = rng.normal(size=(rows, count)) + np.eye(count)[labels] * np.linspace(5, 1, count)
    tally.update(np.eye(count)[labels] if task is ct.Multilabel else labels, scores)
    return tally.compute()


def test_columns_line_up_whatever_the_names():
    text = str(report_of(ODD_NAMES))
    assert "\x1b" not in text
    rows = [line.replace("猫", "..") for line in text.splitlines() if line.count("(") == 5]
    assert len(rows) == len(ODD_NAMES) + 2
    assert len({tuple(m.start() for m in re.finditer(r"\(", row)) for row in rows}) == 1


def test_of_a_thousand_classes_the_worst_are_shown():
    report = report_of(1000)
    lines = str(report).splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) < 130
    assert report.f1().per_class[int(lines[5].split()[0])] == 0
    assert len(report.table(max_classes=None).splitlines()) > 1000
    assert len(str(report.roc_auc())) < 400


def test_html_escapes_names():
    sliced = ct.Sliced(ct.Binary(ODD_NAMES[:2]))
    sliced.update([0], [0.5], by="<b id=key>")
    for report in (report_of(ODD_NAMES), sliced.compute()):
        html = report._repr_html_()
        assert "<b " not in html
        assert "&lt;b onclick=x&gt;&amp;" in html


@pytest.mark.slow
@pytest.mark.parametrize("picture", ["roc", "pr", "confusion", "reliability"])
@pytest.mark.parametrize(
    "arguments",
    [(ODD_NAMES,), (1000,), (ODD_NAMES[:2], ct.Binary), (30, ct.Multilabel), (3, ct.Multiclass, 0)],
    ids=["odd names", "many", "binary", "multilabel", "empty"],
)
@pytest.mark.filterwarnings("ignore:Glyph")
def test_pictures_draw_with_a_no_skill_mark_and_few_labels(picture, arguments):
    ax = Figure().subplots()
    assert getattr(report_of(*arguments), f"plot_{picture}")(ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=30)
    legend = ax.get_legend().get_texts() if ax.get_legend() else []
    labels = [text.get_text() for text in (*legend, *ax.get_xticklabels(), *ax.get_yticklabels())]
    assert any(re.search("no.skill", label) for label in labels)
    assert len(labels) < 45
    if arguments == (ODD_NAMES,) and picture != "reliability":
        assert any("_two" in label for label in labels)


def test_the_drawn_curve_is_the_reports():
    report = report_of(3, rows=50)
    line, chance = report.plot_roc([2], ax=Figure().subplots()).get_lines()
    assert np.array_equal(line.get_xydata().T, report.roc_curve(2)[:2])
    assert chance.get_xydata().tolist() == [[0, 0], [1, 1]]


@pytest.mark.slow
def test_optional_packages_load_only_on_use_and_a_missing_one_names_its_extra():
    code = """
import sys, classtally as ct
optional = "torch matplotlib pandas pyarrow duckdb starlette uvicorn plotly prometheus_client"
assert not sys.modules.keys() & optional.split()
sys.modules["matplotlib"] = None
ct.Binary().compute().plot_roc()
"""
    complaint = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[plot]"' in complaint
