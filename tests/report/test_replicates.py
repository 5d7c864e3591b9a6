"""With intervals=True, a result's spread is that of really leaving each id out."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from support import simulation
from support.simulation import Population, every_result

import classtally as ct
from classtally.metrics.built_in import METRICS
from classtally.report import long_form
from classtally.report.base import statistics
from classtally.report.keys import name_in_keys
from classtally.report.sampling import spread_of
from classtally.state import histograms, state
from classtally.state.histograms import Histograms
from classtally.tallies.shrinking import Shrinker

USERS = np.arange(60) // 5


def rows(task, weighted):
    rng = np.random.default_rng(0)
    shape = (60,) if task == "binary" else (60, 3)
    labels = np.arange(60) % 3 if task == "multiclass" else rng.random(shape) < 0.4
    truth = np.eye(3)[labels] if task == "multiclass" else labels
    weights = rng.gamma(2, size=60) if weighted else np.ones(60)
    return {
        "labels": labels,
        "scores": (rng.normal(size=shape) + truth).round(1),
        "weights": weights,
    }


def results_of(task, columns, **ids):
    tally = Population(task, 0).tally(intervals=bool(ids))
    tally.update(**columns, **ids)
    report = tally.compute()
    results = every_result(report)
    results["quantile"] = report.calibration_error(3, strategy="quantile")
    results["quadratic"] = report.cohen_kappa("quadratic")
    results["some classes"] = report.f1("weighted", classes=[0, 1])
    return results


@pytest.mark.parametrize(
    ("task", "weighted"),
    [("binary", False), ("binary", True), ("multiclass", False), ("multilabel", True)],
)
def test_every_metric_against_a_slow_jackknife(task, weighted):
    columns = rows(task, weighted)
    without = [
        results_of(task, {name: each[user != USERS] for name, each in columns.items()})
        for user in range(12)
    ]
    for name, result in results_of(task, columns, ids=USERS).items():
        values, deviations = (
            np.array([each[name] for each in without]),
            spread_of(result).deviations,
        )
        if np.isfinite(values).all():
            assert deviations @ deviations == pytest.approx(11 * values.var(), 1e-6, 1e-15), name
        low, high = result.interval()
        assert low <= result <= high, name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "dtype", "bins"),
    [(20_000, "f8", "exact"), (700_000, "f4", "exact"), (700_000, "f4", 1 << 14)],
)
def test_many_rows_lose_little_to_the_common_points(count, dtype, bins):
    rng = np.random.default_rng(0)
    labels, users = rng.random(count) < 0.05, rng.integers(0, 8, count)
    scores = (1 / (1 + np.exp(3 - rng.normal(size=count) - 1.5 * labels))).astype(dtype)

    def results(kept, **ids):
        tally = ct.Binary(intervals=bool(ids), bins=bins if ids else "exact")
        tally.update(labels[kept], scores[kept], **ids)
        report = tally.compute()
        return report.roc_auc(), report.average_precision(), report.roc_auc(max_fpr=0.01)

    slow = np.array([results(users != user) for user in range(8)]).std(0) * np.sqrt(7)
    ours = [np.linalg.norm(spread_of(each).deviations) for each in results(..., ids=users)]
    assert ours == pytest.approx(slow, rel=0.05)


def test_replicates_are_fewer_as_rows_grow_but_keep_few_ids_apart():
    rng = np.random.default_rng(0)
    for count, ids, expected in (
        (200, 200, 200),
        (2000, 2000, 256),
        (40_000, 40_000, 64),
        (40_000, 50, 50),
    ):
        tally = ct.Binary(intervals=True, bins="off")
        tally.update(rng.integers(0, 2, count), rng.random(count), ids=np.arange(count) % ids)
        assert spread_of(tally.compute().accuracy()).deviations.size in (expected, expected - 1)


def test_what_the_rows_cannot_show_is_not_certainty():
    def report(labels, scores, **more):
        tally = ct.Binary(intervals=True)
        tally.update(labels, scores, **more)
        return tally.compute()

    flawless = [0, 1] * 600, [0.1, 0.9] * 600
    assert 0.99 < report(*flawless).recall().interval()[0] < 0.998
    assert report(*flawless, ids=np.arange(1200) // 120).recall().interval()[0] == pytest.approx(
        0.72, abs=0.01
    )
    assert report(*flawless, ids="one user").roc_auc().interval() == (0, 1)
    assert report([0, 0, 0, 1], [0.1, 0.2, 0.8, 0.7]).roc_auc().interval() == (0, 1)
    assert np.isnan(report([], []).roc_auc().interval()).all()
    assert np.isnan(report([0, 0], [0.1, 0.2]).roc_auc().interval()).all()


def test_a_result_lets_the_rows_go_once_it_has_its_interval():
    tally = ct.Binary(intervals=True)
    tally.update(np.arange(50_000) % 2, np.random.default_rng(0).random(50_000))
    report = tally.compute()
    result, data = report.roc_auc(), weakref.ref(report._data)
    saved = pickle.dumps(result)
    gc.disable()
    try:
        del report
        assert data() is None
    finally:
        gc.enable()
    assert len(saved) < 20_000 and pickle.loads(saved).interval() == result.interval()


def test_the_intervals_of_many_slices_take_little_memory():
    rng, sliced = np.random.default_rng(0), ct.Sliced(ct.Binary(intervals=True))
    sliced.update(rng.integers(0, 2, 40_000), rng.random(40_000), by=np.arange(40_000) % 40)
    first, *rest = sliced.compute().values()
    expected = first.roc_auc().interval()
    tracemalloc.start()
    try:
        for report in rest:
            report.roc_auc().interval()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10e6  # Each slice needs over 1 MB while its interval is worked out.
    assert first.roc_auc().interval() == first.roc_auc(max_fpr=1).interval() == expected


@pytest.mark.parametrize(
    ("count", "classes", "slices", "batch", "most"),
    [
        (7000, 2, 0, 7000, 2),
        (600_000, 2, 0, 600_000, 1.01),
        (1000, 10, 0, 1000, 2),
        (5000, 10, 0, 5000, 1.25),
        (300, 1000, 0, 300, 2),
        (2000, 100, 0, 20, 1.6),
        (36_000, 2, 20, 36_000, 2),
        (10_000, 10, 20, 10_000, 2),
    ],
)
def test_exact_scores_are_kept_once(count, classes, slices, batch, most):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, classes, count)
    scores = rng.normal(size=count if classes == 2 else (count, classes)).astype(np.float32)
    scores += 2 * (labels if classes == 2 else np.eye(classes)[labels])
    columns = {"labels": labels, "scores": scores}
    columns |= {"by": np.arange(count) % slices} if slices else {}

    def sizes(intervals):
        settings = {"score_type": "logit", "intervals": intervals}
        tally = ct.Binary(**settings) if classes == 2 else ct.Multiclass(classes, **settings)
        tally = ct.Sliced(tally) if slices else tally
        for start in range(0, count, batch):
            tally.update(**{name: each[start : start + batch] for name, each in columns.items()})
            unread = tally.nbytes
        (tally.compute()[0] if slices else tally.compute()).roc_auc()
        saved = tally.to_bytes()
        return unread, tally.nbytes, ct.from_bytes(saved).nbytes, len(saved)

    assert max(sizes(True)) <= most * sizes(False)[1]


def test_a_report_sorts_the_scores_once_and_takes_its_copy_with_it(monkeypatch):
    rng = np.random.default_rng(0)
    window = ct.Window(ct.Sliced(ct.Binary(intervals=True)), span=60, step=60)
    window.update(rng.integers(0, 2, 200), rng.random(200), by=np.arange(200) % 5, at=0)
    copies, real = [], state.with_scores
    monkeypatch.setattr(state, "with_scores", lambda parts: copies.append(1) or real(parts))
    reports = window.compute(at=0)
    reports.worst("roc_auc"), reports.mean("ks").interval(), reports.to_frame()
    assert len(copies) == 1
    window.history().to_frame()
    assert len(copies) == 2
    scores = weakref.ref(statistics(reports[0]).part(Histograms).exact[0].scores.base)
    del reports
    gc.collect()
    assert scores() is None


def test_a_mean_over_slices():
    rng = np.random.default_rng(0)
    users, labels = np.arange(1000) // 25, rng.random(1000) < 0.5
    scores = rng.normal(size=1000) + labels * rng.normal(1, 1, 40)[users]
    by_user, by_row = (ct.Sliced(ct.Binary(score_type="raw", intervals=True)) for _ in range(2))
    by_user.update(labels, scores, by=users, ids=users)
    by_row.update(labels[:200], scores[:200], by=users[:200])

    reports = by_user.compute()
    error = np.std([each.roc_auc() for each in reports.values()], ddof=1) / np.sqrt(40)
    assert np.linalg.norm(spread_of(reports.mean("roc_auc")).deviations) == pytest.approx(error)

    reports = by_row.compute()  # These slices are fixed, and their rows are sampled.
    each = np.hstack([spread_of(report.roc_auc()).deviations for report in reports.values()])
    ours = np.linalg.norm(spread_of(reports.mean("roc_auc")).deviations)
    assert ours == pytest.approx(np.linalg.norm(each) / 8, rel=0.02)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_frame_makes_no_report_for_a_slice_with_one_id(task, monkeypatch):
    sliced, by = ct.Sliced(Population(task, 0).tally(True)), USERS.clip(2, 4)[::-1]
    sliced.update(**rows(task, True), by=by, ids=np.where(by == 2, np.arange(60), by))
    reports, made, real = sliced.compute(), [], long_form.BaseReport
    data = statistics(reports.overall)
    metrics = [name_in_keys(each, data) for each in METRICS if each.is_available(data)]
    monkeypatch.setattr(long_form, "BaseReport", lambda *given: made.append(1) or real(*given))
    frame = reports.to_frame(True, metrics=metrics)
    assert len(made) == 1
    for key, report in reports.items():
        ours, theirs = frame[frame["slice"] == key], report.to_frame(True, metrics=metrics)
        assert np.array_equal(*(f[["ci_low", "ci_high"]] for f in (ours, theirs)), equal_nan=True)


def test_intervals_in_keys_and_tables():
    asked, plain = (ct.Multiclass(3, score_type="logit", intervals=each) for each in (True, False))
    for tally in asked, plain:
        tally.update(**rows("multiclass", False))
    asked, plain = asked.compute(), plain.compute()
    values, (low, high) = asked.to_dict(per_class=True), asked.roc_auc().interval()
    assert (values["roc_auc/macro/ci_low"], values["roc_auc/macro/ci_high"]) == (low, high)
    assert values["f1/class/2/ci_high"] == asked.f1().per_class[2].interval()[1]
    assert asked.to_dict(intervals=False) == plain.to_dict()
    assert asked.to_dict(metrics=["roc_auc/ci_low", "mcc"]) == {
        "roc_auc/ci_low": low,
        "mcc": asked.mcc(),
    }
    assert [*asked.to_dict(metrics="mcc", intervals=True)] == ["mcc", "mcc/ci_low", "mcc/ci_high"]
    some = plain.to_dict(intervals=True)
    assert "accuracy/ci_low" in some and "roc_auc/macro/ci_low" not in some
    with pytest.raises(ct.UnavailableError, match="intervals=True"):
        plain.to_dict(metrics=["roc_auc/macro/ci_low"])
    shown = f"{low:.4f} to {high:.4f}"
    assert shown in str(asked) and shown in asked._repr_html_()
    assert asked.table(intervals=False) == str(plain) != plain.table(intervals=True)


def test_snapshots_leave_the_replicates_out():
    tally = ct.Binary(score_type="logit", intervals=True)
    tally.update(**rows("binary", False))
    (pane,) = Shrinker(tally, None).take().panes.values()
    assert (pane.rows.count, pane.rows.settings.intervals) == (60, False)


def test_a_snapshot_bins_only_the_scores_that_are_new(monkeypatch):
    rng, binned, real = np.random.default_rng(0), [], histograms.absorb
    tallies = ct.Binary(intervals=True), ct.Binary()
    shrinker = Shrinker(tallies[0], 64)

    def absorb(old, several, *more):
        binned.append(sum(each.scores.size for each in several))
        return real(old, several, *more)

    monkeypatch.setattr(histograms, "absorb", absorb)
    for count in 50_000, 5000:
        batch = rng.integers(0, 2, count), rng.random(count)
        for tally in tallies:
            tally.update(*batch)
        (pane,) = shrinker.take().panes.values()
    assert binned == [50_000, 5000]
    assert pane.rows.same_as(statistics(tallies[1].rebin(64).compute()).state)


def test_too_many_classes_for_the_default_budget():
    tally = ct.Multiclass(10_000, intervals=True)
    with pytest.raises(ct.InputError, match="with intervals=True"):
        tally.update([0], np.zeros((1, 10_000)))


@pytest.mark.slow
@pytest.mark.parametrize("calibrated", [True, False])
def test_calibration_error_allows_for_what_chance_adds_to_it(calibrated):
    population = Population("binary", 100 if calibrated else 500, calibrated=calibrated)
    ((held, _),) = simulation.simulate(
        population, 200, lambda r: {0: r.calibration_error()}
    ).values()
    assert 0.92 <= held <= 0.985


def headline(report):
    return {
        each: report.result(each) for each in ("roc_auc", "average_precision", "f1", "log_loss")
    }


@pytest.mark.parametrize(
    "population",
    [
        Population("binary", 200, clustered=True),
        pytest.param(Population("multiclass", 100, weighted=True), marks=pytest.mark.slow),
        pytest.param(Population("multilabel", 2000, bins=256), marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_little_of_the_simulation(population):
    held, differ = np.mean([*simulation.simulate(population, 80, headline).values()], 0)
    assert 0.9 <= held <= 0.99 and differ <= 0.09
