"""Do intervals, p-values and flags mean what they say? `make simulate` runs all of this.

Every sample is drawn from a seeded population, whose true values come from a very large sample.
"""

import sys
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from statistics import NormalDist

import numpy as np

import classtally as ct
from classtally.metrics.built_in import METRICS
from classtally.report.base import statistics
from classtally.report.keys import name_in_keys
from classtally.report.result import has_interval

ROWS_OF_A_USER = 10
BROKEN = 3  # the key of a slice of about 9,700 rows
OWN = (
    ct.Metric.from_counts(
        "markedness",
        lambda c: c.tp / (c.tp + c.fp) + c.tn / (c.tn + c.fn) - 1,
        higher_is_better=True,
        range=(-1, 1),
    ),
    ct.Metric.from_report("gini", lambda r: 2 * r.roc_auc() - 1, higher_is_better=True),
)
_PREVALENCE = {"binary": [0.3], "multiclass": [0.45, 0.3, 0.25], "multilabel": [0.5, 0.35, 0.25]}


@dataclass(frozen=True)
class Population:
    task: str
    rows: int
    weighted: bool = False
    clustered: bool = False
    bins: int | str = "auto"
    calibrated: bool = False  # for binary

    def __str__(self):
        traits = [name for name in ("weighted", "clustered", "calibrated") if getattr(self, name)]
        binned = [] if self.bins == "auto" else [f"{self.bins} bins"]
        return ", ".join([self.task, f"{self.rows:,} rows", *traits, *binned])

    def sample(self, rng, models=1, intervals=True):
        """Reports of equally good models, which share most of their noise."""
        rows, shares = self.rows, _PREVALENCE[self.task]
        users = np.arange(rows) // (ROWS_OF_A_USER if self.clustered else 1)
        if self.task == "multiclass":
            labels = rng.choice(3, rows, p=shares)
            truth = np.eye(3)[labels]
        else:
            labels = truth = rng.random((rows, len(shares))) < shares
        skill = rng.normal(1.3, 0.7, users[-1] + 1)[users, None]  # It varies from user to user.
        skill = 1.3 if self.calibrated else skill
        shared = skill * (truth - 0.5) + 0.9 * rng.normal(size=truth.shape)
        more = {"weights": rng.gamma(3, size=rows)} if self.weighted else {}
        more |= {"ids": users + rng.integers(1 << 60)} if intervals else {}
        reports = []
        for _ in range(models):
            tally = self.tally(intervals)
            logits = shared + 0.4 * rng.normal(size=truth.shape)
            if self.calibrated:  # by Bayes' rule, for two normal distributions
                logits = logits * 1.3 / (0.9**2 + 0.4**2) + np.log(shares[0] / (1 - shares[0]))
            tally.update(labels, logits.astype(np.float32), **more)
            reports.append(tally.compute())
        return reports

    def true_values(self, results):
        rows = min(max(300 * self.rows, 400_000), 10_000_000)
        whole = replace(self, rows=rows, bins="exact")
        (report,) = whole.sample(np.random.default_rng(0), intervals=False)
        return {name: result.value for name, result in results(report).items()}

    def tally(self, intervals):
        common = {"score_type": "logit", "calibration": True, "bins": self.bins}
        if self.task == "multiclass":
            return ct.Multiclass(3, top_k=2, pairwise=True, intervals=intervals, **common)
        if self.task == "multilabel":
            return ct.Multilabel(3, samples=True, intervals=intervals, **common)
        return ct.Binary(intervals=intervals, **common)


POPULATIONS = (
    Population("binary", 100),
    Population("binary", 300, weighted=True),
    Population("binary", 500, clustered=True),
    Population("binary", 3000, bins=1024),
    Population("binary", 80_000, clustered=True, bins=1024),
    Population("multiclass", 100),
    Population("multiclass", 600, weighted=True, clustered=True),
    Population("multiclass", 12_000, bins=4096),
    Population("multilabel", 100, weighted=True),
    Population("multilabel", 500, clustered=True),
    Population("binary", 100, calibrated=True),
)


def every_result(report):
    """Each metric by (name, average): all its averages, and its rarest class."""
    data, results = statistics(getattr(report, "new", report)), {}
    for metric in (*(each for each in METRICS if each.is_available(data)), *OWN):
        averages = ["auto"] if data.is_binary else metric.averages or ["auto"]
        for average in averages:
            if average != "samples" or data.is_multilabel:
                result = report.result(metric, average)
                results[name_in_keys(metric, data), average] = result
        if result.per_class and not data.is_binary:
            results[name_in_keys(metric, data), "class"] = result.per_class[2]
    results["partial_roc_auc", "auto"] = report.roc_auc(max_fpr=0.3)
    return results


def simulate(population, runs, results=every_result):
    """For each result: how often its interval held the truth, and how often p was below 0.05."""
    rng, truths = np.random.default_rng(1), population.true_values(results)
    outcomes = defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ct.PrecisionWarning)
        for _ in range(runs):
            for name, difference in results(ct.compare(*population.sample(rng, 2))).items():
                ends = difference.new.interval(), difference.old.interval()
                held = np.mean([low <= truths[name] <= high for low, high in ends])
                outcomes[name].append((held, difference.p_value < 0.05))
    return {name: np.mean(each, 0) for name, each in outcomes.items()}


def plain_coverages(runs):
    """Of each interval that a tally of 100 rows gives without intervals=True."""
    rng, held = np.random.default_rng(5), defaultdict(list)
    for population in Population("binary", 100), Population("multiclass", 100):
        truths = population.true_values(every_result)
        for _ in range(runs):
            (report,) = population.sample(rng, intervals=False)
            for name, result in every_result(report).items():
                if has_interval(result):
                    low, high = result.interval()
                    held[population.task, *name].append(low <= truths[name] <= high)
    return {name: np.mean(each) for name, each in held.items()}


def roc_coverage(positives, negatives, separation, spread, runs):
    """Of the interval that a tally gives without intervals=True, on normal scores."""
    rng, labels, held = np.random.default_rng(2), np.arange(positives + negatives) < positives, 0
    truth = NormalDist().cdf(separation / np.hypot(1, spread))
    for _ in range(runs):
        tally, noise = ct.Binary(score_type="raw"), rng.normal(size=labels.size)
        tally.update(labels, np.where(labels, separation + spread * noise, noise))
        low, high = tally.compute().roc_auc().interval()
        held += low <= truth <= high
    return held / runs


def skewed_slices(rng, broken, **settings):
    """200,000 rows in 500 slices of Zipf's sizes. ROC-AUC is 0.85, or 0.64 in the broken one."""
    shares = 1 / np.arange(1, 501) ** 1.3
    keys = rng.choice(500, 200_000, p=shares / shares.sum())
    labels = rng.random(keys.size) < 0.1
    separation = np.where((keys == BROKEN) & broken, 0.507, 1.466)
    # These logits are calibrated where nothing is broken.
    logits = 1.466 * (rng.normal(size=keys.size) + separation * labels - 0.733) + np.log(1 / 9)
    sliced = ct.Sliced(ct.Binary(score_type="logit", threshold=-1, calibration=True, **settings))
    sliced.update(labels, logits, by=keys)
    return sliced.compute()


def broken_slice_found(runs, **settings):
    """How often `worst`, `flagged` and the printed table each put it first."""
    rng, found = np.random.default_rng(3), []
    for _ in range(runs):
        reports = skewed_slices(rng, True, **settings)
        first_line = reports.table(5).split("By slice")[1].splitlines()[4]
        flagged = [key for key, _ in reports.flagged("roc_auc")]
        found.append(
            (reports.worst("roc_auc").key, [*flagged, None][0], int(first_line.split()[0]))
        )
    return np.mean(np.equal(found, BROKEN), 0)


def false_flags(runs, metrics=None, **settings):
    """For each metric, how often healthy data has a flagged slice."""
    rng, flags = np.random.default_rng(4), defaultdict(list)
    for _ in range(runs):
        reports = skewed_slices(rng, False, **settings)
        data = statistics(reports.overall)
        usable = [m for m in METRICS if m.is_available(data) and m.higher_is_better is not None]
        for metric in metrics or usable:
            flags[getattr(metric, "name", metric)].append(bool(reports.flagged(metric)))
    return {name: np.mean(each) for name, each in flags.items()}


def roc_coverages(runs):
    """For ROC-AUCs of 0.7 to 0.99, with the positives' scores as wide as the others' or wider."""
    cases = product((25, 100), (1, 20), (0.52, 1.28, 1.75, 2.33), (1, 2))
    return [
        roc_coverage(positives, ratio * positives, z * np.hypot(1, spread), spread, runs)
        for positives, ratio, z, spread in cases
    ]


def jobs():
    """Each is a function and its arguments. The quickest populations get the most runs."""
    populations = [(simulate, each, 600 if each.task == "binary" else 300) for each in POPULATIONS]
    slices = (broken_slice_found, 40), (false_flags, 200)
    return [(plain_coverages, 300), (roc_coverages, 1000), *slices, *populations]


def summary(plain, roc, found, flags, *by_population):
    """Lines of Markdown, and whether every target is met."""
    by_metric = defaultdict(list)
    for outcomes in by_population:
        for (name, _), outcome in outcomes.items():
            by_metric[name].append(outcome)
    lines = ["| Metric | Mean coverage | Lowest | Equal models differ |", "|---|---|---|---|"]
    is_met = min(roc) >= 0.93 and min(found) >= 0.95 and np.mean([*flags.values()]) <= 0.05
    is_met &= min(plain.values()) >= 0.9
    for name, outcomes in by_metric.items():
        (held, differ), lowest = np.mean(outcomes, 0), np.min(outcomes, 0)[0]
        is_met &= (fits := 0.93 <= held <= 0.98 and lowest >= 0.9 and differ <= 0.07)
        lines.append(
            f"| {name} | {held:.1%} | {lowest:.1%} | {differ:.1%} |{' missed' * (not fits)}"
        )
    return [
        *lines,
        f"\nWithout intervals=True, on 100 rows: mean {np.mean([*plain.values()]):.1%}, lowest "
        f"{min(plain.values()):.1%} {min(plain, key=plain.get)}",
        f"ROC-AUC without intervals=True: mean {np.mean(roc):.1%}, lowest {min(roc):.1%}",
        "The broken slice is first by worst {:.0%}, flagged {:.0%}, the table {:.0%}".format(
            *found
        ),
        f"Healthy data has a flag: mean {np.mean([*flags.values()]):.1%}, by ROC-AUC "
        f"{flags['roc_auc']:.1%}, most {max(flags.values()):.1%} ({max(flags, key=flags.get)})",
    ], is_met


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        running = [pool.submit(*job) for job in jobs()]
        lines, is_met = summary(*(each.result() for each in running))
    print(*lines, sep="\n")
    sys.exit(not is_met)
