"""`Watch`, in simulated time."""

import pickle
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from support.alerts import (
    HEALTHY,
    HUNDRED_CELLS,
    RARE,
    START,
    STEP,
    Simulation,
    Traffic,
    drifting,
    even,
    false_alerts,
    is_named_in_time,
)

import classtally as ct

REGIONS = Traffic(right=0.98)
SIXTEEN = replace(REGIONS, slices=16, rows=3200, shares=(0.7, 0.25, 0.05))
FRAUD = 2


def settled(traffic, seed=0):
    sim = Simulation(traffic, seed)
    sim.advance(39, checked=False)
    assert sim.advance() == []
    return sim


def named(alerts):
    return [(alert.metric, alert.cls, alert.slice) for alert in alerts]


def in_slices(*keys, level=0.75):
    return lambda labels, by: np.where(np.isin(by, keys), level, 0.98)


def misses_fraud(labels, by):
    return np.where((labels == FRAUD) & (by == 7), 0, 0.98)


def test_a_constant_model_is_quiet():
    assert false_alerts(replace(REGIONS, scores=True), 66) == 0


@pytest.mark.parametrize("changes", [{}, {"scores": True}, {"is_window": False}])
def test_a_region_that_falls_is_one_alert(changes):
    sim = settled(replace(REGIONS, **changes))
    start, (alert,) = sim.time, sim.advance(4, right=in_slices(3))
    assert named([alert]) == [("accuracy", None, 3)]
    assert alert.since == pytest.approx(start, abs=0.01)
    assert (alert.before, alert.now) == pytest.approx((0.98, 0.75), abs=0.03)
    assert ("recall", 0, 3) in named(alert.related)


def test_a_missed_class_stands_past_the_span_and_closes_on_recovery():
    sim = settled(SIXTEEN)
    start = sim.time
    for steps in 2, 80:
        sim.advance(steps - 1, checked=steps < 9, right=misses_fraud)
        (alert,) = sim.advance(right=misses_fraud)
        assert alert[:4] == ("recall", FRAUD, 7, start)
        assert (alert.before, alert.now) == (pytest.approx(0.98, abs=0.02), 0)
    end = sim.time
    assert sim.advance(10) == []
    (closed,) = sim.watch.closed
    assert (closed[:4], closed.until, sim.watch.since) == (alert[:4], end, START)


@pytest.mark.slow
def test_an_alert_outlasts_all_the_steps_that_are_kept():
    sim = settled(SIXTEEN)
    start, (alert,) = sim.time, sim.advance(300, right=misses_fraud)
    assert (alert[:4], sim.watch.closed) == (("recall", FRAUD, 7, start), [])


def test_a_partial_recovery_does_not_close_it():
    sim = settled(REGIONS)
    sim.advance(5, right=in_slices(3, level=0.4))
    (alert,) = sim.advance(15, right=in_slices(3, level=0.85))
    assert (alert.now, sim.watch.closed) == (pytest.approx(0.85, abs=0.03), [])


@pytest.mark.parametrize("traffic", [REGIONS, SIXTEEN])
def test_four_broken_regions_are_all_named(traffic):
    alerts = settled(traffic).advance(5, right=in_slices(0, 1, 2, 4))
    assert sorted(named(alerts)) == [("accuracy", None, key) for key in (0, 1, 2, 4)]


def test_a_general_fall_is_one_alert_and_ends_as_one():
    sim = settled(replace(SIXTEEN, scores=True))
    (alert,) = sim.advance(5, right=lambda labels, by: 0.7)
    assert named([alert]) == [("accuracy", None, None)]
    assert len(alert.related) > 16
    assert [sim.advance() for _ in range(8)][1:] == [[]] * 7
    assert named(sim.watch.closed) == named([alert])


def test_an_outage_lists_only_its_largest_related_falls():
    sim = settled(Traffic(shares=even(12), slices=12, rows=5000))
    (alert,) = sim.advance(3, right=lambda labels, by: np.where(by == 5, 0, 0.4))
    assert (named([alert]), len(alert.related)) == ([("accuracy", None, None)], 100)
    assert alert.related_count > 12 * 12
    assert alert.related[0].slice == 5


@pytest.mark.parametrize("is_window", [True, False])
@pytest.mark.parametrize(("broken", "key"), [([2], 2), ([0, 1, 2, 3], None)])
def test_a_click_model_that_loses_its_ranking(is_window, broken, key):
    rng, watch, tally = np.random.default_rng(0), ct.Watch(), ct.Sliced(ct.Binary())
    tally = ct.Window(tally, span=600, step=10) if is_window else tally
    for step in range(36):
        labels, by = rng.random(4000) < 0.05, rng.integers(4, size=4000)
        skill = np.where(np.isin(by, broken) & (step >= 30), 0, 1.2)
        scores = 0.4 / (1 + np.exp(2 - rng.normal(size=4000) - skill * labels))
        tally.update(labels, scores, by=by, **({"at": 10 * step} if is_window else {}))
        alerts = watch.check(tally, at=10 * step + 9)
    assert named(alerts) == [("roc_auc", None, key)]
    assert (alerts[0].before, alerts[0].now) == pytest.approx((0.8, 0.5), abs=0.04)


def test_rows_that_stop_in_one_region_and_then_in_all():
    sim = settled(REGIONS)
    start, (alert,) = sim.time, sim.advance(5, kept=lambda labels, by: by != 3)
    assert alert[:4] == ("rows", None, 3, start)
    assert alert.before == pytest.approx(20, rel=0.1)
    stopped, sim.step = sim.time, sim.step + 100
    (alert,) = sim.check()
    assert (named([alert]), alert.since) == ([("rows", None, None)], pytest.approx(stopped, abs=1))
    assert named(alert.related) == [("rows", None, 3)]
    assert (sim.advance(), len(sim.watch.closed)) == ([], 2)


def test_regular_bursts_are_no_silence():
    sim = Simulation(REGIONS)
    for _ in range(8):
        sim.advance()
        for _ in range(11):
            sim.step += 1
            assert sim.check() == []


def test_clearing_takes_the_present_level_as_normal():
    sim = settled(REGIONS)
    first, second = sim.advance(5, right=in_slices(1, 3))
    sim.watch.clear(first)
    assert named(sim.advance(10, right=in_slices(1, 3))) == named([second])
    sim.watch.clear()
    assert sim.advance(10, right=in_slices(1, 3)) == []
    assert named(sim.advance(3, right=in_slices(1, level=0.3))) == [("accuracy", None, 1)]


def test_a_reset_and_another_model_raise_nothing():
    sim = settled(replace(REGIONS, is_window=False, scores=True))
    sim.tally.reset()
    assert sim.advance(5) == []
    assert named(sim.advance(4, right=in_slices(3))) == [("accuracy", None, 3)]
    sim.traffic = Traffic("binary", (0.5, 0.5), right=0.6, is_window=False)
    sim.tally = sim.traffic.tally()
    assert sim.advance(5) == []


def flags_negatives(*keys):
    """False positives rise from 0.1% to 4%, which is less than `min_fall`."""
    return lambda labels, by: np.where(labels, 0.9, np.where(np.isin(by, keys), 0.96, 0.999))


@pytest.mark.parametrize("changes", [{}, {"scores": True}, {"is_window": False}])
@pytest.mark.parametrize(("broken", "keys"), [([2], [2]), ([1, 3], [1, 3]), (range(5), [None])])
def test_a_rare_class_that_loses_its_precision(changes, broken, keys):
    sim = Simulation(replace(RARE, **changes))
    assert sim.advance(30, right=flags_negatives()) == []
    start, alerts = sim.time, sim.advance(8, right=flags_negatives(*broken))
    assert sorted(named(alerts)) == [("precision", 1, key) for key in keys]
    for alert in alerts:
        assert alert.since == pytest.approx(start, abs=0.01)
        assert (alert.before, alert.now) == pytest.approx((0.90, 0.185), abs=0.05)
    assert sim.advance(20, right=flags_negatives()) == []
    assert len(sim.watch.closed) == len(keys)


@pytest.mark.parametrize("kind", [ct.Multiclass, ct.Multilabel])
def test_precision_falls_with_false_positives_but_not_with_the_mix_of_classes(kind):
    rng, watch, window = np.random.default_rng(0), ct.Watch(), ct.Window(kind(3), span=600, step=10)
    wide = np.eye(3, dtype=int) if kind is ct.Multilabel else np.arange(3)
    for step in range(45):
        rare, flagged = 0.01 if step < 20 else 0.002, 0.001 if step < 40 else 0.02
        labels = rng.choice(3, 5000, p=(0.7, 0.3 - rare, rare))
        said = np.where(rng.random(5000) < flagged, 2, labels)
        window.update(wide[labels], predictions=wide[said], at=10 * step)
        expected = [("precision", 2, None)] if step >= 40 else []
        assert named(watch.check(window, at=10 * step + 9)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("slices", "key"), [(1, 0), (3, 2)])
def test_a_slow_drift_is_one_alert_that_stands_until_recovery(slices, key):
    """Recall falls evenly from 0.95 to 0.60 in six hours."""
    sim, standing = Simulation(Traffic("binary", (0.5, 0.5), slices, 500 * slices)), []
    right = drifting(sim, key)
    for _ in range(360):
        sim.advance(5, checked=False, right=right)
        standing.append(sim.advance(right=right))
    assert all(named(alerts) == [("recall", 1, key)] for alerts in standing[100:])
    (alert,) = standing[-1]
    assert (alert.before, alert.now) == pytest.approx((0.92, 0.61), abs=0.025)
    assert sim.watch.closed == []
    assert sim.advance(10) == []
    assert named(sim.advance(10, right=lambda labels, by: np.where(labels, 0.85, 0.95))) == [
        ("recall", 1, None if slices > 1 else key)
    ]


def hourly(levels, watch, window, first=0, by="east"):
    for hour, level in enumerate(levels, first):
        said = np.arange(1000) < 1000 * level
        window.update([1] * 1000, predictions=said, by=by, at=3600 * hour)
        alerts = watch.check(window, at=3600 * hour)
    return alerts


@pytest.mark.slow
def test_a_cleared_fall_is_not_raised_again_from_the_older_steps():
    watch, window = ct.Watch(), ct.Window(ct.Sliced(ct.Binary()), span=36_000, step=3600)
    assert hourly([0.95] * 300 + [0.7] * 5, watch, window)
    watch.clear()
    assert (hourly([0.7] * 20, watch, window, 305), len(watch.closed)) == ([], 1)


@pytest.mark.slow
def test_a_new_slice_does_not_inherit_the_older_steps_of_one_that_has_gone():
    watch, window = ct.Watch(), ct.Window(ct.Sliced(ct.Binary()), span=36_000, step=3600)
    hourly([0.99] * 20, watch, window, by="gone")
    hourly([0.7] * 260, watch, window, 20)
    alerts = hourly([0.7] * 3, watch, window, 280, by="new")
    assert [alert for alert in alerts if alert.in_slice and alert.metric != "rows"] == []


@pytest.mark.parametrize("is_window", [True, False])
def test_a_pickled_watch_goes_on_as_the_original_does(is_window):
    assert repr(pickle.loads(pickle.dumps(ct.Watch(min_fall=0.2)))) == repr(ct.Watch(min_fall=0.2))
    sim = settled(replace(REGIONS, scores=True, is_window=is_window))
    alerts = sim.advance(5, right=in_slices(3))
    other = pickle.loads(pickle.dumps(sim))
    assert other.check() == alerts != []
    assert other.advance(3, right=in_slices(1)) == sim.advance(3, right=in_slices(1)) != []
    other.step = sim.step = sim.step + 20
    assert other.check() == sim.check()
    assert (other.watch.closed, other.watch.since) == (sim.watch.closed, sim.watch.since)
    assert len(sim.watch.closed) == 1


def test_times_and_bad_arguments():
    sim = settled(REGIONS)
    alerts = sim.advance(4, right=in_slices(3))
    (afresh,) = ct.Watch().check(sim.tally, at=datetime.fromtimestamp(sim.time - STEP, UTC))
    assert afresh[:4] == alerts[0][:4]
    assert ct.Watch(min_fall=0.5).check(sim.tally, at=sim.time) == []
    assert ct.Watch().check(ct.Binary()) == []
    with pytest.raises(ct.InputError, match="min_fall must be from"):
        ct.Watch(min_fall=5)
    with pytest.raises(ct.InputError, match="not SlicedReport"):
        ct.Watch().check(sim.tally.compute())


@pytest.mark.slow
@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_traffic_is_quiet_for_half_an_hour(name):
    assert false_alerts(HEALTHY[name], 180, seed=1) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["10 classes, 10 slices", "weights log-normal", "weights a few heavy"]
)
def test_one_cell_of_a_hundred_is_named_in_time(name):
    traffic = HUNDRED_CELLS[name]
    assert sum(is_named_in_time(traffic, seed) for seed in range(20)) >= 18
