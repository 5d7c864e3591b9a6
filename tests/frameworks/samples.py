"""Seeded rows for the frameworks' tests, and the tally that one process makes of them."""

import numpy as np

import classtally as ct

NAMES = ["cat", "dog", "fox"]


def false_discoveries(c):
    return c.fp / (c.fp + c.tp)


def best_f1(report):
    """It raises on a report with no rows."""
    return report.best_threshold("f1").f1


FDR = ct.Metric.from_counts("fdr", false_discoveries, higher_is_better=False)
BEST_F1 = ct.Metric.from_report("best_f1", best_f1, higher_is_better=True)
CHOSEN = [FDR, BEST_F1, "fdr/micro/baseline", "npv/macro"]


def three_classes(rows: int, seed: int = 0):
    """Labels, and float32 probabilities."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, rows)
    odds = np.exp(rng.normal(np.eye(3)[labels]))
    return labels, (odds / odds.sum(1, keepdims=True)).astype(np.float32)


def filled(template, *arguments, **named):
    tally = template.empty_like()
    tally.update(*arguments, **named)
    return tally
