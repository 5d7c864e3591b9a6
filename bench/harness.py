"""Timing, checking that answers agree, and the rows of the printed table."""

import gc
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Run = Callable[[], Any]

_ROUNDS = 5
# A contestant that has used this many seconds sits out the remaining rounds.
_SECONDS_EACH = 4.0


@dataclass
class Row:
    ours: str
    against: str
    ratio: float
    target: float
    at_most: bool = False  # whether the ratio is a cost, not a lead

    @property
    def met(self) -> bool:
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target

    def line(self, work: str) -> str:
        target = f"{'at most' if self.at_most else 'at least'} {self.target:g}x"
        verdict = "" if self.met else " **missed**"
        ratio = f"{self.ratio:.3g}x" if self.ratio < 1000 else f"{self.ratio:,.0f}x"
        return f"| {work} | {self.ours} | {self.against} | {ratio} | {target}{verdict} |"


# What each module's `cases()` yields: a name, and the function that measures it.
Cases = Iterable[tuple[str, Callable[[], Row]]]


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def measure(runs: Mapping[str, Run]) -> tuple[dict[str, float], dict[str, Any]]:
    """The best wall time of each, and its answer. They take turns, after a warm-up each."""
    answers = {name: run() for name, run in runs.items()}
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_ROUNDS):
        for name, run in runs.items():
            if sum(times[name]) < _SECONDS_EACH:
                gc.collect()
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
    return {name: min(spent) for name, spent in times.items()}, answers


def race(ours: Run, peers: Mapping[str, Run], target: float, tolerance: float = 1e-4) -> Row:
    """Our lead over the fastest peer. Answers are dictionaries; a peer's keys must match ours."""
    times, answers = measure({"ours": ours, **peers})
    for peer in peers:
        if not answers[peer]:
            raise AssertionError(f"{peer} gave no answer to check")
        for key, theirs in answers[peer].items():
            mine, theirs = np.asarray(answers["ours"][key], float), np.asarray(theirs, float)
            if not np.allclose(mine, theirs, rtol=0, atol=tolerance):
                raise AssertionError(f"{key}: classtally gives {mine}, {peer} gives {theirs}")
    fastest = min(peers, key=times.__getitem__)
    against = f"{fastest} {duration(times[fastest])}"
    return Row(duration(times["ours"]), against, times[fastest] / times["ours"], target)


def cost(ours: Run, name: str, reference: Run, target: float) -> Row:
    """Our time as a multiple of a reference's."""
    times, _ = measure({"ours": ours, name: reference})
    against = f"{name} {duration(times[name])}"
    return Row(duration(times["ours"]), against, times["ours"] / times[name], target, at_most=True)
