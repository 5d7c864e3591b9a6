"""Publishing and the dashboard."""

import json
import multiprocessing
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from urllib.request import urlopen

import numpy as np

import classtally as ct
from bench.harness import Cases, Row, duration

_CLASSES = 10
_BATCH = 4096
_POLLERS = 10
_WORKERS = 32
_PAIRS = 15  # One pair varies by more than the target allows.
_SECONDS = 2.0
_REQUESTS = 15
_LIMIT_SECONDS = 0.05

_spawn = multiprocessing.get_context("spawn")


def cases() -> Cases:
    loop = f"updates of {_BATCH:,} rows of {_CLASSES} classes"
    for name, bins in (("`bins=4096`", 4096), ("default bins", "auto")):
        work = f"{loop}, {name}, publishing every second, {_POLLERS} pollers"
        yield work, partial(slowdown, bins, _published)
    yield f"{loop}, `bins=4096`, `ct.serve`, {_POLLERS} pollers", partial(slowdown, 4096, _served)
    for changed in (0, 1, _WORKERS):
        work = f"`/api/report`, {_WORKERS} workers of {_CLASSES} classes, {changed} changed"
        yield work, partial(report_time, changed)


def slowdown(bins, watching) -> Row:
    """A loop that does nothing but update, with and without being watched, in turns."""
    batches, pairs = _batches(64), []
    with _Child(_poll) as pollers, watching() as watch:
        for _ in range(1 + _PAIRS):  # The first is a warm-up.
            alone = _seconds_an_update(ct.Multiclass(_CLASSES, bins=bins), batches)
            tally = ct.Multiclass(_CLASSES, bins=bins)
            with watch(tally) as url:
                pollers.ask(url)
                watched = _seconds_an_update(tally, batches)
                assert pollers.ask("stop") >= _POLLERS, "the pollers got no answers"
            pairs.append((watched, alone))
    watched, alone = sorted(pairs[1:], key=lambda pair: pair[0] / pair[1])[_PAIRS // 2]
    return Row(duration(watched), f"unwatched {duration(alone)}", watched / alone, 1.05, True)


def report_time(changed: int) -> Row:
    """The median request, when this many snapshots are new each time."""
    batches, times = _batches(8), []
    with tempfile.TemporaryDirectory() as directory, _Child(_serve) as server:
        tallies = [ct.Multiclass(_CLASSES) for _ in range(_WORKERS)]
        publishers = [ct.Publisher(t, directory, name=rank) for rank, t in enumerate(tallies)]
        url = server.ask(directory)
        for turn in range(1 + _REQUESTS):
            for rank in range(changed if turn else _WORKERS):
                tallies[rank].update(*batches[(rank + turn) % len(batches)])
                publishers[rank].publish()
            start = time.perf_counter()
            answer = _get(f"{url}/api/report")
            times.append(time.perf_counter() - start)
            assert answer["count"] == sum(tally.count for tally in tallies)
    took = statistics.median(times[1:])
    return Row(duration(took), f"limit {duration(_LIMIT_SECONDS)}", took / _LIMIT_SECONDS, 1, True)


def _batches(count):
    rng = np.random.default_rng(0)
    labels = rng.integers(_CLASSES, size=(count, _BATCH))
    odds = np.exp(rng.normal(size=(count, _BATCH, _CLASSES)) + 2 * np.eye(_CLASSES)[labels])
    return list(zip(labels, (odds / odds.sum(-1, keepdims=True)).astype(np.float32), strict=True))


def _seconds_an_update(tally, batches):
    start, updates = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < _SECONDS:
        tally.update(*batches[updates % len(batches)])
        updates += 1
    return spent / updates


@contextmanager
def _published():
    with tempfile.TemporaryDirectory() as directory, _Child(_serve) as server:
        url = server.ask(directory)

        @contextmanager
        def watch(tally):
            with ct.Publisher(tally, directory, name="worker", every=1, replace=True):
                yield url

        yield watch


@contextmanager
def _served():
    @contextmanager
    def watch(tally):
        with ct.serve(tally, port=0) as dashboard:
            yield dashboard.url

    yield watch


class _Child:
    """Another process, which answers each message."""

    def __init__(self, work):
        self._pipe, theirs = _spawn.Pipe()
        self._process = _spawn.Process(target=work, args=(theirs,), daemon=True)

    def ask(self, message):
        self._pipe.send(message)
        return self._pipe.recv()

    def __enter__(self):
        self._process.start()
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.join()


def _serve(pipe):
    pipe.send(ct.serve(pipe.recv(), port=0).url)
    pipe.recv()


def _poll(pipe):
    """From one message to the next, each poller asks once a second; half of them for the page."""

    def poller(rank, url, stop, answers):
        pause = rank / _POLLERS
        while not stop.wait(pause):
            answers.append(_get(f"{url}/api/{'page' if rank % 2 else 'report'}")["count"])
            pause = 1

    while True:
        shared = pipe.recv(), (stop := threading.Event()), (answers := [])
        threads = [threading.Thread(target=poller, args=(r, *shared)) for r in range(_POLLERS)]
        for thread in threads:
            thread.start()
        pipe.send("started")
        pipe.recv()
        stop.set()
        for thread in threads:
            thread.join()
        pipe.send(len(answers))


def _get(url):
    with urlopen(url) as answer:
        return json.load(answer)
