"""Alerts."""

import statistics
import time
from functools import partial

import numpy as np

import classtally as ct
from bench.harness import Cases, Row, duration

_CLASSES = _SLICES = 100
_ROWS = 50 * _CLASSES * _SLICES
_STEPS, _TIMED = 110, 9
_LIMIT_SECONDS = 0.05


def cases() -> Cases:
    for name, is_weighted in ("", False), (", weighted", True):
        work = f"`Watch.check` of a new step, {_CLASSES} classes by {_SLICES} slices{name}"
        yield work, partial(check_time, is_weighted)


def check_time(is_weighted: bool) -> Row:
    """The median, with a full history. In the timed steps one cell is broken."""
    rng, watch, times = np.random.default_rng(0), ct.Watch(), []
    window = ct.Window(ct.Sliced(ct.Multiclass(_CLASSES)), span=10 * _STEPS, step=10)
    labels, by = rng.integers(_CLASSES, size=_ROWS), rng.integers(_SLICES, size=_ROWS)
    weights = rng.uniform(0.5, 1.5, _ROWS) if is_weighted else None
    for step in range(_STEPS):
        is_timed = step >= _STEPS - _TIMED
        is_wrong = (rng.random(_ROWS) < 0.05) | (is_timed & (labels == 3) & (by == 7))
        said = (labels + is_wrong) % _CLASSES
        window.update(labels, predictions=said, weights=weights, by=by, at=10 * step)
        if step >= _STEPS - _TIMED - 1:
            start = time.perf_counter()
            alerts = watch.check(window, at=10 * step + 9)
            times.append(time.perf_counter() - start)
    assert [(alert.cls, alert.slice) for alert in alerts] == [(3, 7)]
    took = statistics.median(times[1:])
    return Row(duration(took), f"limit {duration(_LIMIT_SECONDS)}", took / _LIMIT_SECONDS, 1, True)
