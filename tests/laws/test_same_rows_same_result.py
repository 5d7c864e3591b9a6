"""Law 1: batching, order, sharding, merge order, polling and saving change nothing."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import (
    MOSTLY_SLOW_TASKS,
    TASKS,
    assert_same_figures,
    figures,
    scrambled,
    streams,
)

import classtally as ct
from classtally.inputs.row_buffer import RowBuffer
from classtally.state import binning, exact, histograms
from classtally.state.histograms import Histograms
from classtally.tallies.buffer import BufferedState

pytestmark = pytest.mark.usefixtures("small_limits")
seeds = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.fixture
def reached(monkeypatch):
    """Counts the inner events that the law is only worth anything for having reached."""
    events = Counter()

    def watch(owner, name, describe):
        original = getattr(owner, name)

        def watched(*args):
            outcome = original(*args)
            events.update(event for event, happened in describe(outcome, *args).items() if happened)
            return outcome

        monkeypatch.setattr(owner, name, watched)

    def of_merge(merged, ours, others, binning):
        are_binned = {bool(each.bins or each.binning.groups) for each in (ours, *others)}
        return {
            "switch": are_binned == {False} and binning.groups,
            "exact with binned": len(are_binned) == 2,
            "binned with binned": ours.bins and any(other.bins for other in others),
            "exact beside binned": 0 < len(binning.groups) < binning.group_count,
            "overall bins": merged.overall,
        }

    watch(Histograms, "merged", of_merge)
    watch(RowBuffer, "write", lambda rows, *_: {"row buffer": rows})
    watch(BufferedState, "_record", lambda _, self, *__: {"flush": not self._held.batches()})
    watch(exact, "_merge_sorted", lambda *_: {"sorting only what is new": True})
    watch(binning, "_sift", lambda left, *_: {"dense table": True, "beyond the table": left[1]})
    watch(
        histograms,
        "absorb",
        lambda new, old, *_: {"coarsening": 0 < old[0].shift < new[0].shift},
    )
    return events


BINNED = {"coarsening", "dense table", "beyond the table"}
MUST_REACH = {
    "exact": {"sorting only what is new"},
    "auto": BINNED | {"switch", "exact with binned"},
    16: BINNED | {"binned with binned"},
    "off": set(),
}


@pytest.mark.parametrize("bins", MUST_REACH)
@pytest.mark.parametrize("task", MOSTLY_SLOW_TASKS)
def test_any_route_gives_the_same_tally(task, bins, reached):
    @settings(max_examples=100 if bins == "auto" else 50)
    @given(streams(task, bins), seeds)
    def check(stream, rng):
        whole, pieced = stream.feed(stream.tally()), scrambled(stream, stream.tally, rng)
        assert pieced.count == len(stream.kept()[0])
        assert pieced == whole
        assert_same_figures(pieced.compute(), whole.compute(), stream.has_whole_weights)

    check()
    assert MUST_REACH[bins] | {"row buffer", "flush"} <= reached.keys()


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=25)
@given(st.data(), seeds)
def test_rebinning_equals_having_had_those_bins(task, data, rng):
    fine, coarse = data.draw(
        st.sampled_from([("exact", 16), ("exact", "auto"), (64, 20), ("auto", 16), (16, "off")])
    )
    stream = data.draw(streams(task, fine))
    changes = {"pairwise": False} if (coarse, task) == ("off", "multiclass") else {}
    expected = stream.feed(stream.tally(bins=coarse, **changes))
    rebinned = scrambled(stream, stream.tally, rng).rebin(coarse)
    assert ct.from_bytes(rebinned.to_bytes()) == rebinned == expected
    assert_same_figures(rebinned.compute(), expected.compute(), stream.has_whole_weights)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=15)
@given(st.data())
def test_one_row_fewer_or_one_score_changed_is_another_tally(task, data):
    stream = data.draw(
        streams(task, "exact", weighting=["none"]).filter(lambda s: len(s.labels) > 7)
    )
    stream.labels[0], stream.scores[0] = 0, 0.25
    before = stream.feed(stream.tally())
    assert stream.feed(stream.tally(), slice(1, None)) != before
    stream.scores.reshape(len(stream.labels), -1)[0, 0] = 0.26
    assert stream.feed(stream.tally()) != before


@pytest.mark.parametrize("kind", ["sliced", "window", "window of slices"])
@pytest.mark.parametrize("task", MOSTLY_SLOW_TASKS)
@settings(max_examples=12)
@given(st.data(), seeds)
def test_slices_and_windows_obey_it_and_equal_plain_tallies(task, kind, data, rng):
    stream = data.draw(streams(task, data.draw(st.sampled_from(["exact", 16, "off"]))))
    rows = len(stream.labels)
    keys, times = rng.choice(["eu", "us", "asia"], rows), 1000 + rng.random(rows) * 50
    last = {"at": 1049} if "window" in kind else {}
    recent = times >= 1020 if last else np.ones(rows, bool)
    expected = {key: stream.feed(stream.tally(), recent & (keys == key)) for key in set(keys)}
    expected = {key: tally for key, tally in expected.items() if tally.count}
    overall = stream.feed(stream.tally(), recent)

    def make():
        tally = ct.Sliced(stream.tally()) if "slice" in kind else stream.tally()
        return ct.Window(tally, span=30, step=10) if last else tally

    stream.columns = ({"by": keys} if "slice" in kind else {}) | ({"at": times} if last else {})
    pieced = scrambled(stream, make, rng)
    assert pieced == stream.feed(make())
    report = pieced.compute(**last)
    if "slice" in kind:
        assert list(report) == sorted(expected)
        for key, tally in expected.items():
            assert_same_figures(report[key], tally.compute(), stream.has_whole_weights)
        report = report.overall
    assert_same_figures(report, overall.compute(), stream.has_whole_weights)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sliced", "window", "window of slices"])
@pytest.mark.parametrize("task", TASKS)
def test_slices_and_windows_obey_it_through_the_switch_to_bins(task, kind, reached):
    @settings(max_examples=30)
    @given(streams(task, "auto"), seeds)
    def check(stream, rng):
        rows, last = len(stream.labels), {"at": 1049} if "window" in kind else {}
        keys, times = rng.geometric(0.6, rows), rng.triangular(1010, 1025, 1050, rows)
        exact = stream.feed(stream.tally(bins="exact"), times >= 1020 if last else slice(None))

        def make(sliced="slice" in kind):
            tally = ct.Sliced(stream.tally()) if sliced else stream.tally()
            return ct.Window(tally, span=30, step=10) if last else tally

        stream.columns = {"at": times} if last else {}
        unsliced = stream.feed(make(False)).compute(**last)
        stream.columns |= {"by": keys} if "slice" in kind else {}
        pieced, whole = scrambled(stream, make, rng), stream.feed(make())
        assert ct.from_bytes(pieced.to_bytes()) == pieced == whole
        report = pieced.compute(**last)
        assert_same_figures(report, whole.compute(**last), stream.has_whole_weights)
        overall = getattr(report, "overall", report)
        if kind == "sliced":
            assert_same_figures(overall, unsliced, stream.has_whole_weights)
        found = figures(overall)
        for key, value in figures(exact.compute()).items():
            if f"{key}/low" in found and not np.isnan(value):
                assert found[f"{key}/low"] - 1e-9 <= value <= found[f"{key}/high"] + 1e-9

    check()
    assert {"switch", "exact with binned"} <= reached.keys()
    assert "slice" not in kind or {"exact beside binned", "overall bins"} <= reached.keys()
