"""Seeded rows for the frameworks' tests, and the tally that one process makes of them."""

import numpy as np

NAMES = ["cat", "dog", "fox"]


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
