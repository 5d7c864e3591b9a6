"""`compare`: a paired test from two tallies."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import classtally as ct

ROWS = 1200
RNG = np.random.default_rng(0)
LABELS, REGIONS = RNG.integers(0, 3, ROWS), RNG.choice(["de", "fr", "us"], ROWS)
OLD = RNG.normal(size=(ROWS, 3)) + np.eye(3)[LABELS]
NEW = OLD + 0.08 * np.eye(3)[LABELS] + 0.1 * RNG.normal(size=(ROWS, 3))


def tallied(scores, rows=slice(None), by=None, ids=None, labels=LABELS, **settings):
    settings = {"score_type": "logit", "intervals": True, "calibration": True} | settings
    tally = ct.Multiclass(["a", "b", "c"], **settings)
    tally, more = (tally, {}) if by is None else (ct.Sliced(tally), {"by": by})
    tally.update(labels[rows], scores[rows], ids=ids, **more)
    return tally


@pytest.mark.parametrize("seed", range(3))
def test_asah_from_shuffled_shards_gives_the_z_of_proc(published, seed):
    frame, rng = pd.read_csv(published / "asah.csv"), np.random.default_rng(seed)

    def saved_shards(column):
        for rows in np.array_split(rng.permutation(len(frame)), 5):
            tally = ct.Binary(["Good", "Poor"], score_type="raw", intervals=True)
            tally.update(
                frame.outcome[rows], frame[column][rows], ids=[f"{seed}/{r}" for r in rows]
            )
            yield ct.from_bytes(tally.to_bytes())

    found = ct.compare(ct.merge(saved_shards("wfns")), ct.merge(saved_shards("s100b"))).roc_auc()
    assert found.paired and found.verdict() == "better"
    assert found / found.standard_error == pytest.approx(2.20898359144091, rel=0.03)


def test_pairing_shows_what_two_intervals_cannot():
    found = ct.compare(tallied(NEW), tallied(OLD).compute()).roc_auc()
    assert found == found.value == found.new - found.old
    assert found.new.interval()[0] < found.old.interval()[1]
    assert found.paired and found.p_value < 1e-8 and found.interval()[0] > 0
    back = ct.compare(tallied(OLD), tallied(NEW)).roc_auc()
    assert back.interval() == pytest.approx([-end for end in found.interval()[::-1]])
    assert (found.verdict(), back.verdict()) == ("better", "worse")
    assert str(pickle.loads(pickle.dumps(found))) == str(found)
    assert json.loads(json.dumps(found)) == found


@pytest.mark.parametrize("metric", ["roc_auc", "log_loss"])
def test_the_interval_reaches_zero_at_the_level_of_the_p_value(metric):
    few = slice(100)  # With all the rows, p is too small to take from 1.
    found = ct.compare(tallied(NEW, few), tallied(OLD, few)).result(metric)
    assert 1e-9 < found.p_value < 0.9
    assert min(map(abs, found.interval(1 - found.p_value))) == pytest.approx(0, abs=1e-6)


def test_other_ids_labels_or_rows_are_not_paired():
    new, order = tallied(NEW), RNG.permutation(ROWS)
    assert ct.compare(new, tallied(OLD, order, ids=order)).paired
    one_changed = np.append((LABELS[0] + 1) % 3, LABELS[1:])
    for old in tallied(OLD, order), tallied(OLD, slice(300)), tallied(OLD, labels=one_changed):
        assert not ct.compare(new, old).paired
    apart = ct.compare(new, tallied(OLD, order)).roc_auc()
    halves = [np.ptp(each.interval()) / 2 for each in (apart.new, apart.old)]
    assert np.ptp(apart.interval()) / 2 == pytest.approx(np.hypot(*halves), rel=0.15)


def test_without_replicates_it_uses_the_intervals_that_there_are():
    """Newcombe's method for two proportions, from Wilson's limits."""
    new, old = ct.Binary(), ct.Binary()
    new.update([1] * 70, predictions=np.arange(70) < 56)
    old.update([1] * 80, predictions=np.arange(80) < 48)
    found = ct.compare(new, old).recall()
    assert found.interval() == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert not found.paired and 0.005 < found.p_value < 0.015

    comparison = ct.compare(tallied(NEW), tallied(OLD, intervals=False))
    with pytest.raises(ct.UnavailableError, match="intervals=True"):
        comparison.roc_auc().interval()
    assert "takes intervals=True in both" in str(comparison)
    assert {"accuracy/p_value", "roc_auc/macro/old"} <= comparison.to_dict().keys()
    assert "roc_auc/macro/ci_low" not in comparison.to_dict()


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
def test_binning_widens_it():
    exact, binned = (
        ct.compare(tallied(NEW, bins=bins), tallied(OLD, bins=bins)).roc_auc()
        for bins in ("exact", 32)
    )
    low, high = binned.interval()
    assert low < binned.bounds[0] < exact < binned.bounds[1] < high
    assert binned.p_value == 1 and binned.verdict() == "unclear"


def test_directions_classes_and_own_metrics():
    comparison = ct.compare(tallied(NEW, top_k=2), tallied(OLD, top_k=1))
    assert comparison.log_loss() < 0 and comparison.log_loss().verdict() == "better"
    assert comparison.top_k_accuracy() == pytest.approx(comparison.accuracy())
    one = comparison.roc_auc().per_class["b"]
    assert one.interval() == pytest.approx(comparison.result("roc_auc/class/b").interval())
    assert one != comparison.roc_auc()
    gini = ct.Metric.from_report("gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=None)
    found = comparison.result(gini)
    assert found.p_value == pytest.approx(comparison.roc_auc().p_value, rel=1e-3)
    assert found.verdict() == "higher"


def test_equal_predictions_are_not_proof_of_equal_models():
    found = ct.compare(tallied(OLD), tallied(OLD)).accuracy()
    assert (found, found.p_value) == (0, 1)
    assert 1 / ROWS < found.interval()[1] < 5 / ROWS
    empty = ct.compare(ct.Binary(intervals=True), ct.Binary(intervals=True))
    assert np.isnan([empty.roc_auc().p_value, *empty.roc_auc().interval()]).all()
    assert "nan" in str(empty)


def test_keys_and_the_table():
    comparison = ct.compare(tallied(NEW), tallied(OLD))
    found, values = comparison.f1(), comparison.to_dict(per_class=True)
    expected = found, found.new, found.old, *found.interval(), found.p_value
    endings = "", "/new", "/old", "/ci_low", "/ci_high", "/p_value"
    assert tuple(values[f"f1/macro{ending}"] for ending in endings) == expected
    assert values["paired"] == 1 and values["f1/class/c"] == found.per_class["c"]
    assert comparison.to_dict(metrics=["f1/ci_low"]) == {"f1/ci_low": expected[3]}
    (line,) = (line for line in str(comparison).splitlines() if line.startswith("macro F1"))
    low, high = (f"{end:+.4f}" for end in found.interval())
    assert line.split()[2:8] == [
        f"{found.new:.4f}",
        f"{found.old:.4f}",
        f"{found:+.4f}",
        low,
        "to",
        high,
    ]
    assert "By class: recall" in comparison.table(2, metric="recall")


def test_by_slice():
    worse = np.where((REGIONS == "fr")[:, None], OLD - 0.5 * np.eye(3)[LABELS], NEW)
    old = tallied(OLD, by=np.where(REGIONS == "us", "<b>", REGIONS))
    comparison = ct.compare(tallied(worse, by=np.where(REGIONS == "de", "<b>", REGIONS)), old)
    assert [*comparison] == ["<b>", "fr"]
    assert comparison.overall.paired and comparison["fr"].paired and not comparison["<b>"].paired
    assert comparison["fr"].roc_auc().verdict() == "worse"
    assert comparison.to_dict(metrics="roc_auc")["slice/fr/roc_auc"] == comparison["fr"].roc_auc()
    by_slice = comparison.table(1).split("By slice")[1]
    assert "\nfr " in by_slice and "<b>" not in by_slice and "Left out: 2" in by_slice
    assert "<b>" not in comparison._repr_html_()
    both = ct.compare(tallied(NEW, by=REGIONS), tallied(OLD, by=REGIONS))
    assert both.mean("roc_auc").verdict() == "better"


def test_columns_may_come_in_any_order_and_windows_compare():
    by = {"region": REGIONS, "odd": np.arange(ROWS) % 2}
    comparison = ct.compare(tallied(NEW, by=by), tallied(OLD, by=dict(reversed(by.items()))))
    assert len(comparison) == 6 and comparison["us", 1].paired and comparison.by("odd")[0].paired
    new, old = (ct.Window(tallied(OLD), span=600, step=60) for _ in range(2))
    new.update(LABELS, NEW)
    old.update(LABELS, OLD)
    assert str(ct.compare(new, old)) == str(ct.compare(tallied(NEW), tallied(OLD)))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (ct.Multiclass(["a", "c", "b"]), "classes differ"),
        (ct.Multilabel(["a", "b", "c"]), "multiclass tally with a multilabel"),
        (ct.Sliced(ct.Multiclass(["a", "b", "c"])), "only old has slices"),
        ("old.tally", r"old is str.*load\(\)"),
    ],
)
def test_what_cannot_be_compared(other, message):
    with pytest.raises(ct.InputError, match=message):
        ct.compare(ct.Multiclass(["a", "b", "c"]), other)
