"""Two worker processes tally a real model's predictions; the parent merges them and reports."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import classtally as ct

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
BATCH = 32


def imbalanced_digits():
    """scikit-learn's bundled digits, with each class rarer than the last."""
    images, labels = load_digits(return_X_y=True)
    kept = np.random.default_rng(0).random(len(labels)) < 0.78**labels
    return images[kept] / 16, labels[kept]


def evaluate(model, images, labels):
    tally = ct.Multiclass(NAMES)
    for start in range(0, len(labels), BATCH):
        rows = slice(start, start + BATCH)
        tally.update(labels[rows], model.predict_proba(images[rows]))
    return tally


def main():
    images, labels = imbalanced_digits()
    train_images, images, train_labels, labels = train_test_split(
        images, labels, test_size=0.7, stratify=labels, random_state=0
    )
    model = LogisticRegression(alpha=3, max_iter=1000).fit(train_images, train_labels)
    with ProcessPoolExecutor(2, get_context("spawn")) as workers:
        halves = np.array_split(images, 2), np.array_split(labels, 2)
        report = ct.merge(workers.map(evaluate, [model] * 2, *halves)).compute()
    print(report, report.average_precision(), sep="\n\n")


if __name__ == "__main__":
    main()
