"""One small tally of each kind, which between them use every part of the saved format.

`python -m support.saved`, run in tests/, writes them as the fixtures of a new format version.
"""

import json
from datetime import date
from pathlib import Path

import numpy as np

import classtally as ct
from classtally.codec import FORMAT_VERSION
from support.streams import figures

FIXTURES = Path(__file__).parents[1] / "saved" / "fixtures"


def examples():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 3, 40), rng.dirichlet([1, 1, 1], 40)
    keys, times = [["eu", 7, True, 2.5][row % 4] for row in range(40)], np.linspace(900, 1029, 40)
    binary, many = (labels % 2, scores[:, 0]), (labels, scores)
    recipes = {
        "empty": (ct.Binary(), ([], []), {}),
        "binary": (ct.Binary(["no", "yes"]), (labels % 2, scores[:, 0].astype(np.float32)), {}),
        "weighted": (
            ct.Binary(score_type="raw", bins="exact"),
            binary,
            {"weights": rng.random(40)},
        ),
        "multiclass": (
            ct.Multiclass(3, bins=16, pairwise=True, top_k=2, calibration=True),
            many,
            {},
        ),
        "logits": (ct.Multiclass(3, score_type="logit", pairwise=True, ignore=-100), many, {}),
        "many-classes": (ct.Multiclass(3000), (labels * 999,), {"predictions": labels[::-1] * 999}),
        "multilabel": (
            ct.Multilabel(3, threshold=[0.2, 0.3, 0.4], calibration=True),
            (np.eye(3)[labels], scores),
            {},
        ),
        "sliced": (ct.Sliced(ct.Binary()), binary, {"by": keys}),
        "window": (ct.Window(ct.Multiclass(3), span=60, step=30), many, {"at": times}),
        "window-of-slices": (
            ct.Window(ct.Sliced(ct.Binary(bins="off")), span=60, step=30),
            binary,
            {"at": times, "by": keys},
        ),
        "samples": (ct.Multilabel(3, samples=True), (np.eye(3)[labels], scores), {}),
        "columns": (
            ct.Sliced(ct.Multiclass(3, bins=16, top_k=2, calibration=True)),
            many,
            {"by": {"day": [date(2026, 1, 1)] * 40, "region": ["eu"] * 30 + [None] * 10}},
        ),
        "intervals": (
            ct.Sliced(ct.Multiclass(3, top_k=2, calibration=True, intervals=True)),
            many,
            {"by": keys, "ids": [f"user {row % 9}" for row in range(40)]},
        ),
        # Its first pane has no weights.
        "weighted-window": (
            ct.Window(ct.Sliced(ct.Multiclass(5)), span=60, step=30),
            (labels * 2,),
            {"predictions": labels[::-1], "at": times, "by": keys, "weights": 1 + (times > 1020)},
        ),
        # It has more ids than replicates, and one id whose rows are enough to be binned.
        "binned-replicates": (
            ct.Binary(bins=16, intervals=True),
            (rng.integers(0, 2, 500), rng.random(500)),
            {"weights": rng.integers(1, 4, 500), "ids": np.arange(500).clip(200)},
        ),
    }
    for tally, arguments, options in recipes.values():
        tally.update(*arguments, **options)
    return {name: tally for name, (tally, _, _) in recipes.items()}


def headline(tally):
    """What a fixture must go on saying."""
    report = tally.compute(at=1029) if isinstance(tally, ct.Window) else tally.compute()
    details = ("/class/", "/baseline", "/low", "/high", "/skipped", "/weighted", "specificity")
    values = {k: v for k, v in figures(report).items() if not any(word in k for word in details)}
    return {"count": tally.count} | {k: v for k, v in values.items() if not np.isnan(v)}


if __name__ == "__main__":
    folder = FIXTURES / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    for name, tally in examples().items():
        tally.save(folder / f"{name}.tally")
    expected = {name: headline(tally) for name, tally in examples().items()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
