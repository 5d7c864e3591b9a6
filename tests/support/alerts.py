"""Seeded traffic for a Watch, in simulated time. As a program it prints the figures of the docs."""

import sys
from dataclasses import dataclass, replace

import numpy as np

import classtally as ct

STEP = 10
DRIFT_STEPS = 6 * 3600 // STEP
START = 1_600_000_000
HEAVY = 100.0
WEIGHTS = {
    "even": lambda rng, labels: rng.uniform(0.5, 1.5, len(labels)),
    "by class": lambda rng, labels: np.where(labels == 0, 100.0, 1.0),
    "log-normal": lambda rng, labels: rng.lognormal(0, 1, len(labels)),
    "a few heavy": lambda rng, labels: np.where(rng.random(len(labels)) < 0.02, HEAVY, 1.0),
}


@dataclass
class Traffic:
    task: str = "multiclass"
    shares: tuple = (0.7, 0.29, 0.01)  # of the classes
    slices: int = 5
    rows: float = 1000  # a step
    right: float = 0.95
    weights: str = ""
    copies: int = 1  # of each row, as when one user repeats a request
    scores: bool = False
    is_window: bool = True

    def tally(self):
        count = len(self.shares)
        kinds = {"multiclass": ct.Multiclass, "multilabel": ct.Multilabel}
        sliced = ct.Sliced(kinds[self.task](count) if self.task in kinds else ct.Binary())
        return ct.Window(sliced, span=60 * STEP, step=STEP) if self.is_window else sliced

    def feed(self, tally, rng, step, right=None, kept=None, spoiled=None, sampled=None):
        """`right` and `kept` are functions of the rows' classes and slices.

        `spoiled`, of those and their weights, makes rows wrong. `sampled` is the share of the rows
        not called 1 that get a label; their weights make up for the others.
        """
        count, rows = len(self.shares), rng.poisson(self.rows / self.copies)
        labels, by = rng.choice(count, rows, p=self.shares), rng.integers(self.slices, size=rows)
        is_right = rng.random(rows) < (right(labels, by) if right else self.right)
        wrong = (labels + rng.integers(1, count, rows)) % count
        given = {"labels": labels, "by": by}
        if self.weights:
            given["weights"] = WEIGHTS[self.weights](rng, labels)
        if spoiled:
            is_right &= ~spoiled(labels, by, given["weights"])
        said = np.where(is_right, labels, wrong)
        if sampled:
            given["weights"] = np.where(said == 1, 1, (rng.random(rows) < sampled) / sampled)
        if self.task == "multilabel":
            given["labels"] = np.eye(count, dtype=int)[labels]
        if self.scores:
            scores = np.eye(count)[said] * 0.6 + 0.4 * rng.dirichlet(np.ones(count), rows)
            given["scores"] = scores[:, 1] if self.task == "binary" else scores
        else:
            is_wide = self.task == "multilabel"
            given["predictions"] = np.eye(count, dtype=int)[said] if is_wide else said
        times = self.copies * (kept(labels, by) if kept else 1)
        given = {name: each.repeat(times, axis=0) for name, each in given.items()}
        tally.update(**given, **({"at": START + step * STEP} if self.is_window else {}))


class Simulation:
    """A tally and its watch, checked at the end of each step."""

    def __init__(self, traffic, seed=0):
        self.traffic, self.rng = traffic, np.random.default_rng(seed)
        self.tally, self.watch, self.step = traffic.tally(), ct.Watch(), 0

    @property
    def time(self):
        return START + self.step * STEP

    def advance(self, steps=1, checked=True, **faults):
        for _ in range(steps):
            self.traffic.feed(self.tally, self.rng, self.step, **faults)
            self.step += 1
            if checked or not self.traffic.is_window:
                alerts = self.check()
        return alerts if checked else None

    def check(self):
        return self.watch.check(self.tally, at=self.time - 1e-3)


def false_alerts(traffic, steps, seed=0):
    sim = Simulation(traffic, seed)
    standing = sim.advance(steps)
    return len(standing) + len(sim.watch.closed)


def is_named_in_time(traffic, seed, steps=3, slack=2):
    """Recall falls from 0.95 to 0.75 in one cell, after ten minutes."""
    sim = Simulation(traffic, seed)
    sim.advance(59, checked=False)
    sim.advance()
    start, cell = sim.time, (1, traffic.slices - 1)

    def right(labels, by):
        return np.where((labels == cell[0]) & (by == cell[1]), 0.75, 0.95)

    alerts = sim.advance(steps, right=right)
    return any(
        (a.cls, a.slice) == cell and abs(a.since - start) <= slack * STEP + 1 for a in alerts
    )


def heavy_rows_of(cls, key):
    return lambda labels, by, weights: (labels == cls) & (by == key) & (weights == HEAVY)


def steps_to_name_heavy_rows(seed, most=60):
    """The heavy 2% of one cell's rows all go wrong, after ten minutes."""
    sim = Simulation(FEW_HEAVY, seed)
    sim.advance(59, checked=False)
    for step in range(1, most + 1):
        if (1, 3) in [(a.cls, a.slice) for a in sim.advance(spoiled=heavy_rows_of(1, 3))]:
            return step
    return np.inf


def alerts_on_resampling(seed, before=0.1, after=0.5):
    """The model stays the same, and five times as many of the rows that it passes get a label."""
    sim = Simulation(SAMPLED, seed)
    sim.advance(59, checked=False, sampled=before)
    return len(sim.advance(60, sampled=after)) + len(sim.watch.closed)


def steps_to_name_a_drift(seed):
    """Recall falls evenly from 0.95 to 0.60 in six hours, from the watch's first step on."""
    sim = Simulation(Traffic("binary", (0.5, 0.5), 1, 500), seed)
    while sim.step < DRIFT_STEPS and not sim.advance(right=drifting(sim, 0)):
        pass
    return sim.step


def drifting(sim, key):
    def right(labels, by):
        return np.where((labels == 1) & (by == key), 0.95 - 0.35 * sim.step / DRIFT_STEPS, 0.95)

    return right


def even(classes):
    return (1 / classes,) * classes


RARE = Traffic("binary", (0.99, 0.01), rows=5000, right=0.999)
HEALTHY = {
    "3 classes (70, 29 and 1%), 5 slices, 1,000 rows a step": Traffic(right=0.98, scores=True),
    "the same, not in a window": Traffic(right=0.98, is_window=False),
    "10 classes, 10 slices, 5,000 rows": Traffic(shares=even(10), slices=10, rows=5000),
    "30 classes, 30 slices, 300 rows, recall 0.7": Traffic("multiclass", even(30), 30, 300, 0.7),
    "binary, 1 slice, 20 rows": Traffic("binary", (0.8, 0.2), 1, 20, 0.8, scores=True),
    "5 labels, 4 slices, 400 rows": Traffic("multilabel", even(5), 4, 400, 0.8, scores=True),
    "binary, 1 slice, 1 row in 2 steps": Traffic("binary", (0.5, 0.5), 1, 0.5, 0.8),
    "each row 5 times": Traffic(right=0.9, copies=5),
    **{f"weights {name}": Traffic(right=0.9, weights=name) for name in WEIGHTS},
    "weights log-normal, 10 classes, 10 slices, 5,000 rows": Traffic(
        shares=even(10), slices=10, rows=5000, weights="log-normal"
    ),
    "weights log-normal, each row 5 times": Traffic(right=0.9, weights="log-normal", copies=5),
    "binary, 1% positive, 5,000 rows, recall 0.999": RARE,
    "the same, weights log-normal": replace(RARE, weights="log-normal"),
}
HUNDRED_CELLS = {
    "10 classes, 10 slices": Traffic("multiclass", even(10), 10, 5000),
    "the same, not in a window": Traffic("multiclass", even(10), 10, 5000, is_window=False),
    "binary, 50 slices": Traffic("binary", even(2), 50, 5000),
    "4 labels, 25 slices": Traffic("multilabel", even(4), 25, 5000),
    **{
        f"weights {name}": Traffic("multiclass", even(10), 10, 5000, weights=name)
        for name in WEIGHTS
    },
    "weights log-normal, not in a window": Traffic(
        "multiclass", even(10), 10, 5000, weights="log-normal", is_window=False
    ),
    "weights log-normal, binary": Traffic("binary", even(2), 50, 5000, weights="log-normal"),
    "weights log-normal, 4 labels": Traffic("multilabel", even(4), 25, 5000, weights="log-normal"),
}
FEW_HEAVY = Traffic("binary", even(2), 5, 10_000, weights="a few heavy")
SAMPLED = Traffic("binary", even(2), 20, 5000, right=0.8)


def main(days=0.5, runs=50):
    print(f"| Healthy traffic | False alerts in {24 * days:g} hours |\n|---|---|")
    for name, traffic in HEALTHY.items():
        print(f"| {name} | {false_alerts(traffic, round(days * 86_400 / STEP))} |", flush=True)
    print(f"\n| 100 cells | Named in time, of {runs:g} runs |\n|---|---|")
    for name, traffic in HUNDRED_CELLS.items():
        named = sum(is_named_in_time(traffic, seed) for seed in range(int(runs)))
        print(f"| {name} | {named} |", flush=True)
    steps = [steps_to_name_heavy_rows(seed) for seed in range(10)]
    print(
        f"\nA fall of the heavy rows is named after {min(steps)} to {max(steps)} steps, in 10 runs"
    )
    raised = sum(alerts_on_resampling(seed) for seed in range(10))
    print(f"A change of sampling raises {raised} alerts, in 10 runs")
    minutes = [steps_to_name_a_drift(seed) * STEP / 60 for seed in range(10)]
    print(f"A drift is named after {min(minutes):.0f} to {max(minutes):.0f} minutes, in 10 runs")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
