"""Slices as an axis of arrays: all measured at once, by several columns, and at any number."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support.streams import MOSTLY_SLOW_TASKS, streams

import classtally as ct
from classtally import settings as limits
from classtally.metrics.built_in import METRICS, ranking

RNG = np.random.default_rng(0)
LABELS = RNG.random(2000) < 0.3
SCORES = (RNG.random(2000) + LABELS / 2) / 1.5
FRAME = pd.DataFrame(
    {"country": RNG.choice(["de", "us", "jp"], 2000), "device": RNG.choice(["ios", "web"], 2000)}
)


def sliced(by, **options):
    tally = ct.Sliced(ct.Binary(), **options)
    tally.update(LABELS, SCORES, by=by)
    return tally


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
@pytest.mark.parametrize("bins", ["auto", "exact"])
@pytest.mark.parametrize("task", MOSTLY_SLOW_TASKS)
@settings(max_examples=4)
@given(st.data())
def test_every_metric_of_all_slices_at_once_is_that_of_each_slice(small_limits, task, bins, data):
    stream = data.draw(streams(task, bins).filter(lambda stream: len(stream.labels) > 99))
    stream.columns = {"by": np.random.default_rng(0).geometric(0.4, len(stream.labels))}
    more = {"samples": True} if task == "multilabel" else {}
    reports, checked = stream.feed(ct.Sliced(stream.tally(**more))).compute(), 0
    for metric in METRICS:
        name = metric.key.format(top_k=2) or metric.name
        parts = [*metric.averages, "class/0"] if metric.averages else []
        for key in name, *(f"{name}/{part}" for part in parts):
            try:
                each = [report.result(key) for report in reports.values()]
            except ct.InputError:
                continue
            defined = [(r, r.baseline, *r.bounds) for r in each if not np.isnan(r)]
            mean, checked = reports.mean(key), checked + 1
            assert len(mean.skipped) == len(each) - len(defined)
            if defined:
                found = mean, mean.baseline, *mean.bounds
                assert found == pytest.approx(np.mean(defined, 0), rel=1e-9, nan_ok=True), key
    assert checked > 60


def test_per_user_roc_auc():
    users = RNG.integers(0, 300, 2000)
    reports = sliced(users).compute()
    both = [user for user in np.unique(users) if 0 < LABELS[users == user].mean() < 1]
    areas = [roc_auc_score(LABELS[users == user], SCORES[users == user]) for user in both]
    mean = reports.mean("roc_auc")
    assert (mean, mean.baseline) == pytest.approx((np.mean(areas), 0.5))
    assert mean.skipped == tuple(sorted({*users.tolist()} - {*both}))
    assert f"mean of {len(both)} slices" in str(mean)
    by_rows = np.average(areas, weights=np.bincount(users)[both])
    assert reports.mean("roc_auc", weights="rows") == pytest.approx(by_rows)
    assert reports.mean(lambda report: report.roc_auc()) == mean
    assert reports.mean(lambda report: report.count) == pytest.approx(2000 / len(reports))
    assert np.isnan(ct.Sliced(ct.Binary()).compute().mean("roc_auc"))


def test_several_columns_and_any_subset_of_them():
    reports = sliced(FRAME).compute()
    assert list(reports)[:2] == [("de", "ios"), ("de", "web")]
    assert reports["us", "ios"].count == ((FRAME.country == "us") & (FRAME.device == "ios")).sum()
    assert reports.by("country").to_dict() == sliced(FRAME.country).compute().to_dict()
    swapped = sliced(FRAME[["device", "country"]])
    assert reports.by("device", "country").to_dict() == swapped.compute().to_dict()
    assert ct.merge([sliced(FRAME), swapped]).compute()["us", "ios"].count == 2 * (
        reports["us", "ios"].count
    )
    assert "us,ios" in str(reports)
    with pytest.raises(ct.InputError, match="choose from"):
        reports.by("city")
    with pytest.raises(ct.MergeError, match="same columns"):
        swapped.merge(sliced(FRAME.country))


@pytest.mark.parametrize(
    "by",
    [[*FRAME.itertuples(False)], pd.MultiIndex.from_frame(FRAME), [*FRAME], ("us", "ios")],
    ids=["zipped", "MultiIndex", "names", "tuple"],
)
def test_other_ways_to_write_several_columns_are_shown_the_right_one(by):
    with pytest.raises(ct.InputError, match="several columns as a dict or a data frame"):
        sliced(by)


def test_a_short_tuple_is_a_key_a_row_only_once_that_is_sure():
    tally = ct.Sliced(ct.Binary())
    with pytest.raises(ct.InputError, match="one key of 2 columns or the keys of 2 rows"):
        tally.update([0, 1], [0.2, 0.9], by=("us", "ios"))
    tally.update([0, 1, 0, 1], [0.2, 0.9, 0.3, 0.8], by=("us", "us", "de", "de"))
    tally.update([0, 1], [0.2, 0.9], by=("us", "jp"))  # as a data loader's last batch
    assert {key: r.count for key, r in tally.compute().items()} == {"de": 2, "jp": 1, "us": 3}


def test_part_of_a_key_points_to_by():
    reports = sliced(FRAME).compute()
    assert "us" not in reports
    with pytest.raises(KeyError, match=r"reports\.by\('country'\)"):
        reports["us"]


def test_panes_of_windows_with_columns_in_two_orders_merge_and_save():
    windows = [ct.Window(ct.Sliced(ct.Binary()), span=20, step=10) for _ in range(2)]
    windows[0].update([1], [0.9], at=0, by={"a": "x", "b": "y"})
    windows[1].update([1], [0.9], at=10, by={"b": "y", "a": "x"})
    merged = ct.from_bytes(ct.merge(windows).to_bytes())
    assert {key: r.count for key, r in merged.compute(at=10).items()} == {("x", "y"): 2}


def test_the_gap_has_both_keys():
    reports = sliced(FRAME.country).compute()
    each = {key: report.selection_rate() for key, report in reports.items()}
    gap = reports.gap("selection_rate")
    assert gap == max(each.values()) - min(each.values())
    assert (gap.highest.key, gap.lowest.key) == (max(each, key=each.get), min(each, key=each.get))


def test_keys_as_people_have_them_survive_saving():
    ages, days = (
        pd.cut(RNG.integers(1, 50, 2000), [0, 18, 40]),
        pd.to_datetime(["2026-01-01"] * 2000),
    )
    reports = pickle.loads(pickle.dumps(sliced({"age": ages, "day": days}))).compute()
    assert list(reports.by("age")) == [pd.Interval(0, 18), pd.Interval(18, 40), None]
    assert reports[np.nan, pd.Timestamp("2026-01-01")].count == ages.isna().sum()
    assert reports.by("day")[date(2026, 1, 1)].count == 2000


@pytest.mark.parametrize("in_window", [False, True])
def test_slices_and_windows_do_not_change_the_overall_number(in_window):
    rng = np.random.default_rng(0)
    labels = rng.random(300_000) < 0.3
    crowd = 0.3 + 1e-5 * (rng.normal(size=labels.size) + 1.2 * labels)
    scores = np.where(rng.random(labels.size) < 0.98, crowd, rng.random(labels.size))
    tally = ct.Sliced(ct.Binary())
    tally = ct.Window(tally, span=86_400, step=300) if in_window else tally
    tally.update(labels, scores, by=rng.integers(0, 5, labels.size))
    assert tally.compute().overall.roc_auc() == pytest.approx(roc_auc_score(labels, scores), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [50_000, 250_000], ids=["panes stay exact", "panes are binned"])
def test_a_day_of_minutes_past_the_budget_resolves_crowded_scores(rows, monkeypatch):
    for name in "AUTO_EXACT_SCORES", "AUTO_WINDOW_BINS":  # A tenth of the day, and of the budgets.
        monkeypatch.setattr(limits, name, getattr(limits, name) // 10)
    monkeypatch.setattr(limits, "AUTO_MAX_BINS", limits.AUTO_MAX_BINS // 10)
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.3
    crowd = 0.3 + 1e-5 * (rng.normal(size=rows) + 1.2 * labels)
    scores = np.where(rng.random(rows) < 0.98, crowd, rng.random(rows)).astype(np.float32)
    window = ct.Window(ct.Binary(), span=144 * 60, step=60)
    for minute in range(144):
        window.update(labels, scores, at=60 * minute)
    result = window.compute(at=143 * 60).roc_auc()
    assert result.bounds == pytest.approx([roc_auc_score(labels, scores)] * 2, abs=1e-3)
    assert window.nbytes < 4 * limits.AUTO_EXACT_SCORES + 32 * limits.AUTO_WINDOW_BINS


def test_a_day_of_panes_with_a_thousand_keys_is_saved_in_a_few_small_arrays():
    window, keys = ct.Window(ct.Sliced(ct.Binary()), span=86_400, step=300), np.arange(1000)
    window.update([1], [0.5], at=0, by=0)
    arrays = len(safetensors.numpy.load(window.to_bytes()))
    for pane in range(288):
        window.update(keys % 2, RNG.random(1000), at=300 * pane, by=keys)
    data = window.to_bytes()
    assert len(safetensors.numpy.load(data)) == arrays
    assert len(data) < 64 * 288_000
    assert ct.from_bytes(data) == window
    assert window.compute(at=86_399)[999].count == 288


def test_a_binned_slice_takes_no_more_room_than_an_exact_one(small_limits, monkeypatch):
    monkeypatch.setattr("classtally.state.budget.SCORES_PER_BIN", 8)
    keys, scores = np.append(RNG.geometric(0.7, 1970), [8] * 30), SCORES.astype(np.float32)
    auto, exact = (ct.Sliced(ct.Binary(bins=bins)) for bins in ("auto", "exact"))
    for tally in auto, exact:
        tally.update(LABELS, scores, by=keys)
    with pytest.warns(ct.PrecisionWarning):
        kinds = {key: len({*report.roc_auc().bounds}) for key, report in auto.compute().items()}
    assert (kinds[1], kinds[8]) == (2, 1)  # the largest is binned, and a small one is exact
    assert len(auto.to_bytes()) < len(exact.to_bytes())


def test_keys_that_change_from_pane_to_pane_are_limited_in_each():
    window = ct.Window(ct.Sliced(ct.Binary(), max_slices=3), span=50, step=10)
    labels, scores = np.ones(2, int), np.ones(2)
    for turn in range(40):
        window.update(labels, scores, at=5 * turn, by=np.array([turn, turn + 1]))
    for at in 195, 155:
        with pytest.raises(ct.InputError, match="max_slices=3"):
            window.update(labels, scores, at=at, by=np.array([39, 500]))
    window.update(labels, scores, at=155, by=np.array([30, 31]))
    assert (window.count, list(window.compute(at=195))) == (22, list(range(30, 41)))


def test_means_of_roc_auc_and_average_precision_share_one_scan(monkeypatch):
    scans, scan = [], ranking.areas_of_groups
    monkeypatch.setattr(ranking, "areas_of_groups", lambda *a: scans.append(a) or scan(*a))
    sliced = ct.Sliced(ct.Binary())
    sliced.update([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.4], by=["east", "east", "west", "west"])
    reports = sliced.compute()
    assert [reports.mean("roc_auc"), reports.mean("average_precision")] == [0.5, 0.75]
    assert (reports.gap("roc_auc"), len(scans)) == (1, 1)
    assert pickle.loads(pickle.dumps(reports)).mean("roc_auc") == 0.5
