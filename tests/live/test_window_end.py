"""Where a served window ends, and what the server keeps of the runs that have left it."""

import gc
import time
import tracemalloc

import pytest

import classtally as ct
from classtally import codec
from classtally.live.monitor import Monitor
from classtally.live.prometheus import Collector
from classtally.live.sources import DirectorySource
from live.helpers import CLASSES, ask, fetch, publish, report, rows

HOUR, DAY = 3600, 86_400


def window_of(counts):
    """A window of two hours, with so many rows at each time."""
    window = ct.Window(ct.Sliced(ct.Multiclass(CLASSES)), span=2 * HOUR, step=HOUR)
    for at, count in counts.items():
        window.update(*rows(count), at=at, by="key")
    return window


@pytest.fixture
def reads(monkeypatch):
    paths, real = [], codec.read_file
    monkeypatch.setattr(codec, "read_file", lambda path: paths.append(path) or real(path))
    return paths


def test_a_window_ends_at_the_newest_rows_of_any_worker(tmp_path, dashboard):
    end = (time.time() // HOUR - 72) * HOUR
    publish(window_of({end - 1: 1, end - HOUR - 1: 10}), tmp_path, "a")
    publish(window_of({end - HOUR - 1: 100, end - 2 * HOUR - 1: 1000}), tmp_path, "b")
    with ct.serve(tmp_path, port=0, until="newest") as late:
        answer, metrics = report(late), fetch(f"{late.url}/metrics")
        assert ask(f"{late.url}/api/page")["window"] == answer["window"]
    assert (answer["count"], answer["ahead"]) == (111, 0)
    assert answer["window"] == {"until": "newest", "start": end - 2 * HOUR, "end": end}
    series = 'classtally_window_end_timestamp_seconds{until="newest"} '
    assert float(metrics.partition(series)[2].split()[0]) == end
    before, answer = time.time(), report(dashboard)
    assert (answer["count"], answer["window"]["until"]) == (0, "now")
    assert before < answer["window"]["end"] <= time.time() + HOUR


def test_wild_times_are_not_the_newest_rows():
    now = time.time()
    window = window_of({now - 9 * DAY: 100, now - 3 * DAY: 1, now + 9 * DAY: 2})
    values = {f.name: f.samples[0].value for f in Collector(window, until="newest").collect()}
    assert (values["classtally_rows"], values["classtally_ahead_rows"]) == (100, 2)


def test_a_window_that_moves_back_reads_the_old_rows_again(tmp_path, reads):
    old = publish(window_of({HOUR: 10}), tmp_path, "old")
    new = publish(window_of({9 * HOUR: 3}), tmp_path, "new")
    monitor = Monitor(DirectorySource(tmp_path, "newest"))
    assert monitor.status().view.report.count == 3
    reads.clear()
    new.unlink()
    for _ in range(2):
        assert monitor.status().view.report.count == 10
    assert reads == [old]


@pytest.mark.parametrize(("until", "shown"), [("now", 0), ("newest", 1)])
def test_old_runs_take_no_memory_and_are_read_once(tmp_path, reads, until, shown):
    paths = [publish(window_of({HOUR: 5000}), tmp_path, name) for name in range(20)]
    publish(window_of({9 * HOUR: 1}), tmp_path, "last")
    size = sum(path.stat().st_size for path in paths)
    Monitor(DirectorySource(tmp_path, until)).status()  # so that no compiling is counted
    reads.clear()
    tracemalloc.start()
    try:
        monitor = Monitor(DirectorySource(tmp_path, until))
        statuses = [monitor.status() for _ in range(3)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 2
    assert [reads.count(path) for path in paths] == [1] * 20
    for status in statuses:
        assert (status.view.report.count, status.outside) == (shown, 100_001 - shown)
        assert (len(status.workers), status.problems) == (21, [])


def test_rows_leave_memory_as_they_leave_the_window(tmp_path, reads, monkeypatch):
    now = time.time()
    path = publish(window_of({now: 5000}), tmp_path, "a")
    assert Monitor(DirectorySource(tmp_path)).status().report(False)["count"] == 5000
    monitor, held = Monitor(DirectorySource(tmp_path)), []
    reads.clear()
    tracemalloc.start()
    try:
        for hours, count in ((0, 5000), (2, 0)):
            monkeypatch.setattr(time, "time", lambda hours=hours: now + hours * HOUR)
            assert monitor.status().view.report.count == count
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[1] < path.stat().st_size / 2 < held[0]
    assert reads == [path]
