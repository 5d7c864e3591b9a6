"""`Watch` on weighted rows, in simulated time."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support.alerts import (
    FEW_HEAVY,
    HEAVY,
    SAMPLED,
    STEP,
    WEIGHTS,
    Simulation,
    Traffic,
    even,
    heavy_rows_of,
)

import classtally as ct
from classtally.alerts.watch import check_panes
from classtally.state.unweighted import Unweighted
from classtally.tallies.publishing import panes_of

UNEVEN = Traffic("multiclass", even(5), 4, 2000, weights="log-normal")
both_kinds = pytest.mark.parametrize("is_window", [True, False])


def settled(traffic, kind=Simulation, **faults):
    sim = kind(traffic)
    sim.advance(29, checked=False, **faults)
    assert sim.advance(**faults) == []
    return sim


def named(alerts):
    return [(alert.metric, alert.cls, alert.slice, alert.weighted) for alert in alerts]


def one_cell(level):
    return lambda labels, by: np.where((labels == 1) & (by == 3), level, 0.95)


@both_kinds
def test_a_fall_that_both_show_is_one_alert_from_start_to_end(is_window):
    sim = settled(replace(UNEVEN, is_window=is_window))
    start, _ = sim.time, sim.advance(right=one_cell(0.7))
    for _ in range(20):
        (alert,) = sim.advance(right=one_cell(0.7))
        assert named([alert]) == [("recall", 1, 3, False)]
    assert alert.since == pytest.approx(start, abs=0.01)
    assert (alert.before, alert.now) == pytest.approx((0.95, 0.7), abs=0.03)
    assert pickle.loads(pickle.dumps(sim)).check() == [alert]
    end = sim.time
    assert sim.advance(4) == sim.advance(15) == []
    assert [each.until for each in sim.watch.closed] == pytest.approx([end], abs=STEP)


@both_kinds
def test_a_fall_of_the_few_heavy_rows_alerts_with_weighted_levels(is_window):
    sim = settled(replace(FEW_HEAVY, is_window=is_window))
    start, (alert,) = sim.time, sim.advance(5, spoiled=heavy_rows_of(1, 3))
    assert named([alert]) == [("recall", 1, 3, True)]
    assert alert.since == pytest.approx(start, abs=0.01)
    assert (alert.before, alert.now) == pytest.approx((0.95, 0.31), abs=0.06)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_weights_does_not_matter(unit, monkeypatch):
    monkeypatch.setitem(WEIGHTS, "scaled", lambda *rows: unit * WEIGHTS["a few heavy"](*rows))

    def levels(weights, heavy):
        sim = settled(replace(FEW_HEAVY, weights=weights))
        (alert,) = sim.advance(5, spoiled=lambda labels, by, weights: weights == heavy)
        return alert.since, alert.before, alert.now

    assert levels("scaled", unit * HEAVY) == pytest.approx(levels("a few heavy", HEAVY), rel=1e-12)


def test_an_alert_passes_to_the_weights_if_they_fall_much_further():
    sim = settled(FEW_HEAVY)
    assert named(sim.advance(2, right=one_cell(0.8))) == [("recall", 1, 3, False)]
    (alert,) = sim.advance(12, right=one_cell(0.8), spoiled=heavy_rows_of(1, 3))
    assert (named([alert]), sim.watch.closed) == ([("recall", 1, 3, True)], [])
    assert named(sim.advance(10, spoiled=heavy_rows_of(1, 3))) == named([alert])


@pytest.mark.parametrize(("rows", "weight"), [(10, HEAVY), (500, 1e4)])
def test_one_heavy_miss_is_no_fall(rows, weight):
    rng, watch, window = (
        np.random.default_rng(0),
        ct.Watch(),
        ct.Window(ct.Binary(), span=900, step=10),
    )
    for step in range(90):
        said, weights = rng.random(rows) < 0.95, rng.uniform(0.5, 1.5, rows)
        if step == 85:
            said[0], weights[0] = False, weight
        window.update(np.ones(rows, int), predictions=said, weights=weights, at=10 * step)
        assert step < 85 or watch.check(window, at=10 * step) == []


def test_a_fall_of_rows_that_weigh_next_to_nothing_is_no_alert():
    watch, window = ct.Watch(), ct.Window(ct.Binary(), span=600, step=10)
    weights = np.repeat([HEAVY, 1], 500)
    for step in range(20):
        said = (weights == HEAVY) | (step < 15) | (np.arange(1000) % 2 == 0)
        said[::50] = 0
        window.update(np.ones(1000, int), predictions=said, weights=weights, at=10 * step)
        assert watch.check(window, at=10 * step) == []


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.5), (1, 0.2)])
def test_another_rate_of_sampling_is_no_fall(before, after):
    sim = settled(replace(SAMPLED, slices=5), sampled=before)
    assert (sim.advance(15, sampled=after), sim.watch.closed) == ([], [])


@both_kinds
def test_weights_may_begin_while_it_watches(is_window):
    sim = settled(replace(UNEVEN, weights="", scores=True, is_window=is_window))
    sim.traffic = replace(sim.traffic, weights="log-normal")
    assert named(sim.advance(3, right=one_cell(0.7))) == [("recall", 1, 3, False)]
    sim.watch.clear()
    assert sim.advance(10, right=one_cell(0.7)) == []


class FromOldFiles(Simulation):
    """The panes from `first_old` on have only their sums of weights, as in format 1."""

    first_old = 0

    def check(self):
        panes = dict(sorted(panes_of(self.tally).items()))
        for number, state in [*panes.items()][self.first_old :]:
            parts = {kind: part for kind, part in state.parts.items() if kind is not Unweighted}
            panes[number] = replace(state, parts=parts)
        return check_panes(self.watch, self.tally, panes, self.time - 1e-3)


def test_rows_with_no_counts_are_watched_by_their_weights():
    sim = settled(UNEVEN, FromOldFiles)
    assert named(sim.advance(4, right=one_cell(0.2))) == [("recall", 1, 3, True)]


def test_an_alert_is_not_left_standing_when_the_counts_stop():
    sim = settled(UNEVEN, type("RolledBack", (FromOldFiles,), {"first_old": 33}))
    assert named(sim.advance(3, right=one_cell(0.7))) == [("recall", 1, 3, False)]
    assert sim.advance(8) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_fall_of_roc_auc_is_the_same_in_any_unit_of_weight(unit):
    rng, tally, watch = np.random.default_rng(0), ct.Binary(), ct.Watch()
    for step in range(36):
        labels = rng.integers(2, size=2000)
        scores = 0.2 * rng.random(2000) + 0.2 * labels * (step < 30)  # They never reach 0.5.
        tally.update(labels, scores, weights=unit * rng.uniform(0.5, 1.5, 2000))
        alerts = watch.check(tally, at=10 * step)
    (alert,) = alerts
    assert alert.metric == "roc_auc"
    assert (alert.before, alert.now) == pytest.approx((1, 0.5), abs=0.03)
