"""Law 5: any method may be called from any thread, and a report holds whole batches only."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.streams import TASKS, assert_same_figures, figures, streams

import classtally as ct
from classtally import kernels
from classtally.state.confusion import Confusion

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result(timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize("bins", ["auto", "exact", 16, "off"])
@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=3)
@given(st.data())
def test_updates_beside_polls_and_saves(small_limits, task, bins, data):
    stream = data.draw(streams(task, bins, weighting=["none"]).filter(lambda s: len(s.labels) > 99))
    rows, tally, polled = slice(0, 10), stream.tally(), []
    one_batch = stream.feed(stream.tally(), rows)

    def update():
        for _ in range(30):
            stream.feed(tally, rows)

    def poll():
        for _ in range(5):
            report = tally.compute()
            polled.append((report, figures(report), ct.from_bytes(tally.to_bytes())))

    together(update, poll, update)
    assert tally == ct.merge([one_batch] * 60)
    for report, first_reading, saved in polled:
        assert figures(report) == pytest.approx(first_reading, abs=0, rel=0, nan_ok=True)
        assert report.count % one_batch.count == saved.count % one_batch.count == 0
        whole_batches = [stream.tally()] + [one_batch] * (report.count // one_batch.count)
        assert_same_figures(report, ct.merge(whole_batches).compute())


@pytest.mark.parametrize(
    ("make", "more"),
    [
        (lambda: ct.Binary(bins=16), {}),
        (lambda: ct.Sliced(ct.Binary()), {"by": "a"}),
        (lambda: ct.Window(ct.Sliced(ct.Binary()), span=9, step=3), {"by": "a", "at": 5}),
    ],
)
def test_two_tallies_merge_into_each_other_at_once(make, more):
    a, b = make(), make()
    for tally in (a, b):
        tally.update([0, 1], [0.2, 0.8], **more)
    together(lambda: [a.merge(b) for _ in range(20)], lambda: [b.merge(a) for _ in range(20)])
    assert min(a.count, b.count) >= 42
    assert ct.from_bytes(a.to_bytes()) == a


def large_tally(bins):
    rng = np.random.default_rng(0)
    tally, rows = ct.Binary(bins=bins, calibration=True), 1_200_000
    tally.update(rng.integers(0, 2, rows), rng.random(rows, np.float32), weights=rng.random(rows))
    return tally


@pytest.mark.parametrize("bins", ["exact", 4096])
def test_the_number_of_threads_changes_no_bit(bins, monkeypatch):
    threaded = large_tally(bins)
    expected = threaded.compute().to_dict()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(kernels, "_pool", lambda: pytest.fail("a thread was used"))
    assert large_tally(bins).compute().to_dict() == expected


@forks
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_an_update_does_not_hang():
    tally, held, done = large_tally("exact"), threading.Event(), threading.Event()

    def hold_the_lock():
        with tally._buffer.lock:
            held.set()
            done.wait(120)

    def child():
        tally.merge(large_tally("exact"))
        sys.exit(0 if tally.compute().count == 2_400_000 else 1)

    holder = threading.Thread(target=hold_the_lock)
    holder.start()
    held.wait(120)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    done.set()
    holder.join()
    process.join(120)
    assert process.exitcode == 0


@pytest.mark.slow
@forks
@pytest.mark.parametrize(
    "more",
    [
        {},
        {"by": np.array([4, 4])},
        {"at": np.array([1.0, 2.0])},
        {"by": np.array([4, 4]), "at": np.array([2.0, 2.0])},
    ],
)
def test_a_signal_handler_may_save_in_the_middle_of_updates(small_limits, more):
    tally, saved = ct.Sliced(ct.Binary(bins="exact")) if "by" in more else ct.Binary(), []
    if "at" in more:
        tally = ct.Window(tally, span=3, step=1)
    small = {"labels": np.array([0, 1]), "scores": np.array([0.2, 0.8])} | more
    listed = {name: array.tolist() for name, array in small.items()}
    large = {name: np.tile(array, 250) for name, array in small.items()}
    batches = [small, small, listed] * 16 + [large, small]
    for batch in batches * 4:  # compile everything first
        tally.update(**batch)
        ct.from_bytes(tally.to_bytes())
    tally.reset()

    def save(*_):
        saved.append(tally.to_bytes())
        signal.setitimer(signal.ITIMER_REAL, 2e-4)

    before = signal.signal(signal.SIGALRM, save)
    signal.setitimer(signal.ITIMER_REAL, 2e-4)
    try:
        for batch in batches * 100:
            tally.update(**batch)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    report = tally.compute(at=2) if "at" in more else tally.compute()
    report = report[4] if "by" in more else report
    assert report.confusion_matrix().tolist() == [[29_900, 0], [0, 29_900]]
    assert saved
    assert all(ct.from_bytes(data).count % 2 == 0 for data in saved)


@forks
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_report_is_read_does_not_hang(monkeypatch):
    tally, reading, done = ct.Binary(), threading.Event(), threading.Event()
    tally.update([0, 1], [0.2, 0.8])
    read = Confusion.read

    def slow_once(*arguments):
        if not reading.is_set():
            reading.set()
            done.wait(120)
        return read(*arguments)

    monkeypatch.setattr(Confusion, "read", slow_once)
    reader = threading.Thread(target=lambda: tally.compute().recall())
    reader.start()
    reading.wait(120)
    process = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(0 if tally.compute().recall() == 1 else 1), daemon=True
    )
    process.start()
    done.set()
    reader.join()
    process.join(30)
    assert process.exitcode == 0


@forks
@pytest.mark.parametrize("more", [{}, {"by": np.array([4, 5]), "at": np.array([1.0, 2.0])}])
def test_an_update_from_a_signal_handler_is_counted_or_refused(small_limits, more):
    tally = ct.Window(ct.Sliced(ct.Binary(bins="exact")), span=3, step=1) if more else ct.Binary()
    batch, outcomes = {"labels": np.array([0, 1]), "scores": np.array([0.2, 0.8])} | more, []
    for _ in range(500):  # compile everything first
        tally.update(**batch)
    tally.reset()

    def update(*_):
        try:
            tally.update(**batch)
            outcomes.append("counted")
        except ct.InputError as error:
            outcomes.append("refused" if "signal handler" in str(error) else error)
        signal.setitimer(signal.ITIMER_REAL, 5e-5)

    before = signal.signal(signal.SIGALRM, update)
    signal.setitimer(signal.ITIMER_REAL, 5e-5)
    try:
        for _ in range(10_000):
            tally.update(**batch)
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    report, each = tally.compute(at=2).overall if more else tally.compute(), 10_000
    each += outcomes.count("counted")
    assert {*outcomes} == {"counted", "refused"}
    assert report.confusion_matrix().tolist() == [[each, 0], [0, each]]
