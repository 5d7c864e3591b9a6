"""Law 1 holds for intervals too, if rows have ids; and no value depends on the ids."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import TASKS, assert_same_figures, scrambled, streams

import classtally as ct
from classtally.report.flat import shown_results
from classtally.state.histograms import Histograms
from classtally.state.replicates import Replicates

pytestmark = [
    pytest.mark.usefixtures("small_limits"),
    pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning"),
]
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def with_ids(stream, rng):
    stream.settings["intervals"] = True
    stream.columns["ids"] = rng.integers(0, rng.choice([3, 12, 10**9]), len(stream.labels))
    return stream


def assert_same_intervals(ours, theirs):
    for (key, one), (_, other) in zip(shown_results(ours), shown_results(theirs), strict=True):
        low, high = one.interval()
        assert np.isnan(one) or low <= one <= high, key
        assert (low, high) == pytest.approx(other.interval(), 1e-6, 1e-6, nan_ok=True), key


@pytest.mark.slow
@pytest.mark.parametrize("bins", ["exact", "auto", 16, "off"])
@pytest.mark.parametrize("task", TASKS)
def test_any_route_gives_the_same_intervals(task, bins):
    reached = set()

    @settings(max_examples=15)
    @given(streams(task, bins), seeds)
    def check(stream, rng):
        plain = stream.feed(stream.tally())
        whole = with_ids(stream, rng).feed(stream.tally())
        pieced = scrambled(stream, stream.tally, rng)
        assert ct.from_bytes(pieced.to_bytes()) == pieced == whole
        assert_same_figures(pieced.compute(), plain.compute(), stream.has_whole_weights)
        assert_same_intervals(pieced.compute(), whole.compute())
        if pieced.count:
            piece = pieced.compute()._data.part(Replicates).piece
            reached.add("coarse" if piece.shift else "an id each")
            reached.add("binned" if bins == "off" or piece.parts[Histograms].bins else "exact")

    check()
    assert reached >= {"coarse", "an id each"} and ("binned" in reached) == (bins != "exact")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sliced", "window", "window of slices"])
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=8)
@given(st.data(), seeds)
def test_slices_and_windows_obey_it(task, kind, data, rng):
    stream = data.draw(streams(task, data.draw(st.sampled_from(["exact", "auto", 16, "off"]))))
    rows, last = len(stream.labels), {"at": 1049} if "window" in kind else {}
    plain = with_ids(stream, rng).feed(stream.tally())

    def make():
        tally = ct.Sliced(stream.tally()) if "slice" in kind else stream.tally()
        return ct.Window(tally, span=30, step=10) if last else tally

    stream.columns |= {"by": rng.geometric(0.6, rows)} if "slice" in kind else {}
    stream.columns |= {"at": rng.uniform(1020, 1050, rows)} if last else {}
    pieced, whole = scrambled(stream, make, rng), stream.feed(make())
    assert ct.from_bytes(pieced.to_bytes()) == pieced == whole
    ours, theirs = pieced.compute(**last), whole.compute(**last)
    for key in ours if "slice" in kind else ():
        assert_same_intervals(ours[key], theirs[key])
    if stream.settings["bins"] != "auto":  # Panes share its bins.
        assert_same_intervals(getattr(ours, "overall", ours), plain.compute())


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=10)
@given(st.data(), seeds)
def test_rebinning_equals_having_had_those_bins(task, data, rng):
    fine, coarse = data.draw(st.sampled_from([("exact", 16), ("auto", 16), (16, "off")]))
    stream = with_ids(data.draw(streams(task, fine)), rng)
    changes = {"pairwise": False} if (coarse, task) == ("off", "multiclass") else {}
    rebinned = scrambled(stream, stream.tally, rng).rebin(coarse)
    expected = stream.feed(stream.tally(bins=coarse, **changes))
    assert ct.from_bytes(rebinned.to_bytes()) == rebinned == expected


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=10)
@given(st.data(), seeds)
def test_without_ids_batching_and_resuming_change_nothing(task, data, rng):
    stream = data.draw(streams(task, "auto"))
    whole, pieced = stream.feed(stream.tally(intervals=True)), stream.tally(intervals=True)
    rows = np.arange(len(stream.labels))
    for some in np.split(rows, np.sort(rng.integers(0, rows.size + 1, 20))):
        stream.feed(pieced, some)
        pieced = ct.from_bytes(pieced.to_bytes()) if rng.random() < 0.1 else pieced
    assert pieced == whole
