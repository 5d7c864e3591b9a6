"""`to_frame()` has the numbers of the results, one row a value, in any library."""

import math
import pickle
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import classtally as ct
from classtally.metrics.built_in import METRICS

RNG = np.random.default_rng(0)
Y, P = RNG.integers(0, 3, 90), RNG.dirichlet([1, 1, 1], 90)
BY = {"site": np.array(["b", "a", None])[RNG.integers(0, 3, 90)], "day": RNG.integers(0, 2, 90)}
LIBRARIES = "pandas", "polars", "arrow"
CASES = {
    "binary": (Y == 1, P[:, 1], {"calibration": True}),
    "multiclass": (Y, P, {"classes": [*"xyz"], "top_k": 2, "pairwise": True, "calibration": True}),
    "binned": (Y, P, {"bins": 16, "weights": RNG.random(90)}),
    "weighted": (Y, P, {"weights": RNG.random(90)}),
    "multilabel": (RNG.random((90, 3)) < P, P, {"samples": True, "calibration": True}),
}
pytestmark = pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")


def records(subject, *arguments, **options):
    return subject.to_frame(*arguments, library="arrow", **options).to_pylist()


def key_of(row):
    ending = {"class": f"/class/{row['cls']}", "binary": "", None: ""}
    return row["metric"] + ending.get(row["average"], f"/{row['average']}")


def same(*numbers):
    return pytest.approx(numbers, nan_ok=True)


def check(row, report):
    result = report.result(key_of(row))
    figures = row["value"], row["baseline"], row["low"], row["high"], row["rows"]
    assert figures == same(result, result.baseline, *result.bounds, report.count), row
    if row["cls"] is not None:
        assert row["support"] == pytest.approx(report.support[row["cls"]])


@pytest.mark.parametrize("case", CASES)
def test_the_rows_are_the_results_of_to_dict(case):
    labels, scores, options = CASES[case]
    reports = ct.evaluate(labels, scores, by=BY, **options)
    rows, endings = records(reports.overall, True), ("baseline", "low", "high", "skipped")
    keys = [k for k in reports.overall.to_dict(True) if not k.endswith(endings)]
    assert [*map(key_of, rows)] == [key for key in keys if not key.startswith("support")]
    for row in rows:
        check(row, reports.overall)
    sliced = records(reports, True)
    assert [(row["site"], row["day"]) for row in sliced] == [k for k in reports for _ in rows]
    for row in sliced:
        check(row, reports[row["site"], row["day"]])


def test_every_metric_and_ones_own():
    labels, scores, options = CASES["multiclass"]
    reports = ct.evaluate(labels, scores, by=BY["day"], **options)
    for row in records(reports, metrics=[m for m in METRICS if m.name != "fbeta" and not m.key]):
        check(row, reports[row["slice"]])
    gini = ct.Metric.from_report("gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=True)
    rows = records(reports, metrics=[gini, "f1/class/y"])
    wanted = [v for r in reports.values() for v in (r.result(gini), r.result("f1/class/y"))]
    assert [row["value"] for row in rows] == pytest.approx(wanted)
    assert [row["support"] for row in rows[:2]] == [reports[0].count, reports[0].support["y"]]


def test_intervals():
    plain, kept = (ct.evaluate(Y, P, by=BY["day"], intervals=each) for each in (False, True))
    for row in records(kept, True, metrics="roc_auc"):
        wanted = kept[row["slice"]].result(key_of(row)).interval()
        assert (row["ci_low"], row["ci_high"]) == same(*wanted)
    assert plain.to_frame().ci_low.isna().all()
    macro, one = records(plain.overall, metrics=["roc_auc", "roc_auc/class/1"], intervals=True)
    assert math.isnan(macro["ci_low"])
    assert one["ci_high"] == plain.overall.result("roc_auc/class/1").interval()[1]


def test_comparisons():
    old = P ** RNG.random(P.shape)
    both = ct.compare(*(ct.evaluate(Y, p, by=BY["day"], intervals=True) for p in (P, old)))
    rows = records(both, True, metrics="roc_auc") + records(both.overall)
    assert [row["slice"] for row in rows[:8]] == [0] * 4 + [1] * 4
    for row in rows:
        found = (both[row["slice"]] if "slice" in row else both.overall).result(key_of(row))
        names = "value", "new", "old", "ci_low", "ci_high", "p_value", "paired"
        wanted = same(found, found.new, found.old, *found.interval(), found.p_value, True)
        assert tuple(row[name] for name in names) == wanted


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("by", [None, {"start": ["a", "b", "a"]}])
def test_history(library, by):
    window = ct.Window(ct.Sliced(ct.Binary()) if by else ct.Binary(), span=600, step=60)
    assert len(window.history().to_frame(library=library)) == 0
    window.update([1, 1, 1], [0.9, 0.1, 0.8], at=[130, 125, 5], by=by)
    history = pickle.loads(pickle.dumps(window.history()))
    frame = pl.DataFrame(history.to_frame(metrics="recall", library=library))
    starts = [datetime.fromtimestamp(at, UTC) for at in (0, 120, 120)]
    if by:
        assert frame["start", "slice_start", "value"].rows() == [
            *zip(starts, "aab", [1, 1, 0], strict=True)
        ]
    else:
        assert frame["start", "value"].rows() == [(starts[0], 1), (starts[1], 0.5)]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ([2**60 + 1, None, -1], [-1, 2**60 + 1, None]),
        ([True, False, None], [False, True, None]),
        (["1", 1, None], ["1 (int)", "1", None]),
        ([date(2026, 1, 2), date(2026, 1, 1), None], [date(2026, 1, 1), date(2026, 1, 2), None]),
        (
            [datetime(2026, 1, 1, hour) for hour in (1, 0, 2)],
            [datetime(2026, 1, 1, hour) for hour in range(3)],
        ),
    ],
    ids=["int", "bool", "mixed", "date", "hours"],
)
def test_keys_keep_their_type(keys, wanted, library):
    frame = ct.evaluate([1, 1, 1], [0.9] * 3, by=keys).to_frame(metrics="recall", library=library)
    assert pl.DataFrame(frame)["slice"].to_list() == wanted


def test_bins_as_keys_and_no_slices():
    ages = pd.cut([5, 25, 15], [0, 10, 20, 30])
    reports = ct.evaluate([1, 1, 1], [0.9] * 3, by=ages)
    assert reports.to_frame(metrics="f1")["slice"].tolist() == sorted(ages)
    assert records(reports, metrics="f1")[0]["slice"] == "(0, 10]"
    for library in LIBRARIES:
        assert ct.Sliced(ct.Binary()).compute().to_frame(library=library).shape == (0, 12)
    with pytest.raises(ct.InputError, match="library must be"):
        reports.to_frame(library="excel")


@pytest.mark.parametrize("library", LIBRARIES)
def test_keys_that_are_large_hashes(library):
    def column(keys):
        frame = ct.evaluate([0, 1], [0.2, 0.7], by=keys).to_frame(metrics="f1", library=library)
        return frame["slice"].to_pylist() if library == "arrow" else [*frame["slice"]]

    assert column([1, 2**63 + 1]) == [1, 2**63 + 1]
    assert column([-1, 2**63 + 1]) == ["-1", str(2**63 + 1)]
