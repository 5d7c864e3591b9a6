"""`worst`, `flagged` and the tables go by the evidence, and not by the values alone."""

import numpy as np
import pytest
from support import simulation
from support.simulation import BROKEN, skewed_slices

import classtally as ct
from classtally.metrics.built_in.rates import RECALL
from classtally.report.base import statistics
from classtally.report.evidence import rank_classes, rank_slices

MISSED = ct.Metric.from_counts("missed", lambda c: c.fn / (c.fn + c.tp), higher_is_better=False)


@pytest.fixture(scope="module")
def reports():
    return skewed_slices(np.random.default_rng(0), broken=True)


def keys_of(flagged):
    return [key for key, _ in flagged]


@pytest.mark.parametrize(
    "metric",
    ["roc_auc", "average_precision", "f1/macro", "fnr", "mcc", "log_loss", "brier", MISSED],
    ids=str,
)
def test_the_broken_slice_is_found_where_the_lowest_value_is_luck(reports, metric):
    gap = reports.gap(metric)
    assert BROKEN not in (gap.lowest.key, gap.highest.key)
    assert reports.worst(metric).key == BROKEN
    assert reports.flagged(metric) == [(BROKEN, reports[BROKEN].result(metric))]


def test_ks_which_luck_only_raises(reports):
    """Tiny slices lift the rest, and the large healthy ones must not be flagged for that."""
    assert reports.mean("ks") > reports[0].ks() + 0.1
    assert reports.worst("ks").key == BROKEN
    assert reports.flagged("ks") == [(BROKEN, reports[BROKEN].ks())]


def test_functions_of_a_report(reports):
    assert keys_of(reports.flagged(lambda r: r.recall("macro").per_class[1])) == [BROKEN]
    assert reports.worst(lambda r: r.roc_auc().value).key == BROKEN
    assert reports.worst(lambda r: 1 - r.roc_auc(), higher_is_better=False).key == BROKEN
    assert reports.worst("selection_rate", higher_is_better=True).key == BROKEN
    with pytest.raises(ct.UnavailableError, match="intervals=True"):
        reports.flagged(lambda r: r.roc_auc().value)


def test_displays_lead_with_it(reports):
    assert reports.table(5).split("By slice")[1].splitlines()[4].split()[0] == str(BROKEN)
    state = statistics(reports[BROKEN]).state
    order = [state.keys.values[at] for at in rank_slices(state, RECALL).order(-state.counts)]
    assert order[0] == BROKEN and sorted(order) == [*reports]
    assert np.isnan(reports[order[-1]].recall())


def test_classes_are_ranked_likewise():
    tally = ct.Multiclass(["good", "unlucky", "broken", "absent"])
    labels = np.repeat([0, 1, 2], [500, 1, 200])
    tally.update(labels, predictions=np.repeat([0, 2, 0, 2], [480, 21, 100, 100]))
    order = rank_classes(tally.compute(), RECALL).order()
    assert [tally.classes[at] for at in order] == ["broken", "unlucky", "good", "absent"]


def test_a_large_slice_is_not_worst_for_being_sure():
    sliced = ct.Sliced(ct.Binary())
    sliced.update([1] * 1000, predictions=np.arange(1000) >= 100, by="large")
    sliced.update([1] * 4, predictions=[0, 1, 1, 1], by="small")
    assert sliced.compute().worst("recall").key == "small"
    assert sliced.compute().flagged("recall") == []


def clustered(rng, broken, **more):
    """Twenty slices of thirty users, whose rows are mostly all right or all wrong."""
    users, tally = np.arange(600).repeat(40), ct.Binary(intervals=bool(more))
    skill = rng.beta(1.6, 0.4, 600) * np.where((np.arange(600) < 30) & broken, 0.3, 1)
    sliced = ct.Sliced(tally)
    right = rng.random(users.size) < skill[users]
    sliced.update(
        np.ones_like(users), predictions=right, by=users // 30, ids=users if more else None
    )
    return sliced.compute()


def test_ids_keep_clustered_rows_from_raising_flags():
    rng = np.random.default_rng(0)
    assert sum(bool(clustered(rng, False).flagged("recall")) for _ in range(5)) == 5
    assert sum(bool(clustered(rng, False, ids=True).flagged("recall")) for _ in range(10)) <= 1
    reports = clustered(rng, True, ids=True)
    assert keys_of(reports.flagged("recall")) == [0]
    assert keys_of(reports.flagged(lambda r: 1 - r.recall(), higher_is_better=False)) == [0]


def separated(separations, rows, slices_are_ids=False, **settings):
    """A slice for each distance between the classes' logits."""
    rng, keys = np.random.default_rng(0), np.arange(len(separations)).repeat(rows)
    labels = rng.random(keys.size) < 0.3
    logits = rng.normal(size=keys.size) + (labels - 0.5) * np.take(separations, keys)
    sliced = ct.Sliced(ct.Binary(score_type="logit", calibration=True, **settings))
    sliced.update(labels, logits, by=keys, ids=keys if slices_are_ids else None)
    return sliced.compute()


@pytest.mark.parametrize(
    ("separations", "rows", "broken"),
    [
        ([1] * 9 + [6], 5000, []),
        ([1] * 7 + [6] * 3, 5000, []),
        ([1, 1, 6], 5000, []),
        ([1] * 9 + [6], [2000] * 9 + [12_000], []),
        ([0.3] + [1] * 8 + [6], 5000, [0]),
        ([0.5] * 5 + [1.5] * 5, 5000, [0, 1, 2, 3, 4]),
        ([0.5, 1.5], [20_000, 1000], [0]),
        ([0.5, 0.5, 2], [1000, 1000, 20_000], [0, 1]),  # Most rows set the norm.
    ],
)
def test_excellent_slices_get_no_ordinary_one_flagged(separations, rows, broken):
    reports = separated(separations, rows)
    for metric in "roc_auc", "average_precision", "f1", "fnr", "mcc", "ks", "log_loss", "brier":
        assert sorted(keys_of(reports.flagged(metric))) == broken, metric


def test_an_excellent_slice_with_replicates():
    reports = separated([0.3] + [1] * 4 + [6], 2000, intervals=True)
    assert keys_of(reports.flagged("roc_auc")) == [0]
    assert keys_of(reports.flagged(lambda r: r.accuracy().value)) == [0]


def test_slices_of_one_id_are_ranked_but_not_flagged():
    separations, rows = [2] * 7 + [-1] + [2] * 22 + [-9], [500] * 30 + [4]
    reports = separated(separations, rows, slices_are_ids=True, intervals=True)
    assert reports.gap("accuracy").lowest.key == 30
    for metric in "roc_auc", "accuracy", lambda r: r.accuracy().value:
        with pytest.raises(ct.UnavailableError, match=r"just one id.*worst\(\).*ids="):
            reports.flagged(metric)
    assert reports.worst("roc_auc").key == 7
    assert keys_of(separated(separations, rows, intervals=True).flagged("roc_auc")) == [7]


def test_luck_does_not_make_a_slice_of_one_id_worst():
    keys, right = np.arange(31).repeat([500] * 30 + [1]), np.arange(15_001) % 10 > 0
    right[:300] = False
    sliced = ct.Sliced(ct.Binary(intervals=True))
    sliced.update(np.ones_like(keys), predictions=right, by=keys, ids=keys)
    reports = sliced.compute()
    assert reports.gap("recall").lowest.key == 30
    assert reports.worst("recall").key == reports.worst(lambda r: r.recall().value).key == 0


def test_a_tail_of_slices_with_one_id_does_not_stop_flags():
    reports = separated([0.3, 2, 2] + [2] * 20, [1000] * 3 + [1] * 20, intervals=True)
    assert keys_of(reports.flagged("roc_auc")) == [0]


def test_messages():
    sliced, weighted = ct.Sliced(ct.Binary(calibration=True)), ct.Sliced(ct.Binary())
    assert sliced.compute().flagged("roc_auc") == []
    with pytest.raises(ct.UnavailableError, match="add rows first"):
        sliced.compute().worst("roc_auc")
    sliced.update([0, 1], [0.3, 0.6], by=["a", "b"])
    with pytest.raises(ct.UnavailableError, match="both a positive and a negative"):
        sliced.compute().worst("roc_auc")
    with pytest.raises(
        ct.InputError, match=r"^the function gave the method log_loss.*log_loss\(\)$"
    ):
        sliced.compute().worst(lambda r: r.log_loss)
    with pytest.raises(ct.InputError, match=r"^the function gave a Report; return one number$"):
        sliced.compute().worst(lambda r: r)
    with pytest.raises(ct.InputError, match="level"):
        sliced.compute().flagged("recall", level=95)
    weighted.update([0, 1], [0.3, 0.6], by="a", weights=[2, 3])
    with pytest.raises(ct.UnavailableError, match=r"weights.*intervals=True"):
        weighted.compute().flagged("recall")


@pytest.mark.slow
@pytest.mark.parametrize("intervals", [False, True])
def test_a_little_of_the_simulation(intervals):
    assert min(simulation.broken_slice_found(4, intervals=intervals)) == 1
    flags = simulation.false_flags(20, ["roc_auc", "f1", "log_loss"], intervals=intervals)
    assert np.mean([*flags.values()]) <= 0.05
