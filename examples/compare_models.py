"""Is the new model better? Two models are scored apart, saved, and then compared row for row."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import classtally as ct

images, digits = load_digits(return_X_y=True)
train, test = train_test_split(np.arange(len(digits)), test_size=0.6, random_state=0)

with tempfile.TemporaryDirectory() as folder:
    for name, penalty in ("old", 50), ("new", 1):
        model = LogisticRegression(alpha=penalty, max_iter=1000).fit(
            images[train] / 16, digits[train]
        )
        tally = ct.Multiclass(10, calibration=True, intervals=True)
        # The ids pair the rows, so each run may take them in its own order.
        for rows in np.array_split(np.random.default_rng().permutation(test), 8):
            tally.update(digits[rows], model.predict_proba(images[rows] / 16), ids=rows)
        tally.save(Path(folder) / f"{name}.tally")

    new, old = (ct.load(Path(folder) / f"{name}.tally") for name in ("new", "old"))

comparison = ct.compare(new, old)
print(comparison.table(metric="recall"))
print(f"\nBy accuracy, the new model is {comparison.accuracy().verdict()}.")
