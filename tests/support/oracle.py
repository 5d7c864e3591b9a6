"""Slow, obvious versions of the ranking metrics, in exact fractions."""

import math
from fractions import Fraction

from sortedcontainers import SortedDict


def histogram(truth, scores, weights):
    by_score = SortedDict()
    for positive, score, weight in zip(truth, scores, weights, strict=True):
        by_score.setdefault(float(score), [0, 0])[int(positive)] += Fraction(float(weight))
    return by_score


def areas(truth, scores, weights):
    """ROC-AUC and average precision."""
    above_negatives = above_positives = pairs_won = precisions = 0
    for negatives, positives in reversed(histogram(truth, scores, weights).values()):
        pairs_won += negatives * (above_positives + Fraction(positives) / 2)
        above_negatives += negatives
        above_positives += positives
        precisions += float(positives * above_positives / (above_positives + above_negatives))
    pairs = above_positives * above_negatives
    return (
        float(pairs_won / pairs) if pairs else math.nan,
        precisions / float(above_positives) if above_positives else math.nan,
    )
