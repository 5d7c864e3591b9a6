"""Random rows of every task, and random ways to feed them to a tally."""

import pickle
import warnings
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import strategies as st

import classtally as ct
from classtally.state.confusion import Confusion
from classtally.state.unweighted import Unweighted
from classtally.tallies.publishing import panes_of

TASKS = ("binary", "multiclass", "multilabel")
# For the costly properties: `make test` checks one task, and `make test-all` all three.
MOSTLY_SLOW_TASKS = [
    pytest.param(task, marks=() if task == "multiclass" else pytest.mark.slow) for task in TASKS
]
IGNORE = -100


@dataclass
class Stream:
    task: str
    classes: int
    settings: dict
    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray | None
    columns: dict = field(default_factory=dict)  # further arguments that have one value a row

    def tally(self, **changes):
        kind = {"binary": ct.Binary, "multiclass": ct.Multiclass, "multilabel": ct.Multilabel}
        return kind[self.task](self.classes, **self.settings | changes)

    def feed(self, tally, rows=slice(None)):
        more = {name: values[rows] for name, values in self.columns.items()}
        if self.weights is not None and (self.weights[rows] != 1).any():
            more["weights"] = self.weights[rows]
        tally.update(self.labels[rows], self.scores[rows], **more)
        return tally

    @property
    def has_whole_weights(self):
        return self.weights is None or (self.weights % 1 == 0).all()

    def kept(self):
        """Labels, scores and weights without the dropped rows."""
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        labelled = self.labels != IGNORE
        keep = (labelled.any(1) if self.task == "multilabel" else labelled) & (weights > 0)
        return self.labels[keep], self.scores[keep], weights[keep]

    def problems(self):
        """Each class against the rest, as (truth, scores, weights)."""
        labels, scores, weights = self.kept()
        scores = scores.astype(np.float64)
        if self.task == "binary":
            return [(labels == 0, -scores, weights), (labels == 1, scores, weights)]
        if self.task == "multiclass":
            if self.settings["score_type"] == "logit":
                scores = ct.log_odds(scores)
            return [(labels == c, scores[:, c], weights) for c in range(self.classes)]
        known = (labels != IGNORE).T
        return [(labels[k, c] == 1, scores[k, c], weights[k]) for c, k in enumerate(known)]


def _scores(rng, shape, truth, score_type, spread):
    margins = rng.normal(size=shape) + 1.5 * truth
    margins = {
        "smooth": margins,
        "tied": margins.round(),
        "wide": margins * 12,
        "narrow": 3 + margins * 1e-4,
        "mixed": np.where(rng.random(shape) < 0.5, margins.round() * 40, margins * 1e-3),
    }[spread]
    return 1 / (1 + np.exp(-margins)) if score_type == "probability" else margins


@st.composite
def streams(draw, task, bins, weighting=("none", "none", "whole", "fractional")):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = int(rng.choice([0, 1, 7, 60, 150, 330, 500], p=[0.02, 0.03, 0.1, 0.15, 0.2, 0.25, 0.25]))
    classes = 2 if task == "binary" else draw(st.integers(1 + (task == "multiclass"), 4))
    score_type = draw(st.sampled_from(["probability", "logit", "raw"]))
    settings = {"score_type": score_type, "bins": bins, "ignore": IGNORE}
    settings["calibration"] = score_type != "raw" and draw(st.booleans())
    if task == "multiclass":
        settings["pairwise"] = bins != "off" and draw(st.booleans())
        settings["top_k"] = draw(st.sampled_from([None, 2]))
    elif score_type == "raw" or draw(st.booleans()):
        settings["threshold"] = 0.7

    if task == "multilabel":
        labels = (rng.random((rows, classes)) < rng.random(classes)).astype(np.int64)
        truth = labels
    else:
        labels = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 0.8)))
        truth = labels if task == "binary" else np.eye(classes)[labels]
    spread = draw(st.sampled_from(["smooth", "tied", "wide", "narrow", "mixed"]))
    scores = _scores(rng, truth.shape, truth, score_type, spread)
    scores = scores.astype(draw(st.sampled_from([np.float32, np.float64])))
    if rng.random() < 0.3:
        dropped = rng.random(labels.shape) < 0.1
        labels, scores[dropped] = np.where(dropped, IGNORE, labels), np.nan
    weights = {
        "none": None,
        "whole": np.where(rng.random(rows) < 0.8, 1.0, rng.integers(0, 5, rows)),
        "fractional": rng.exponential(size=rows),
    }[draw(st.sampled_from(weighting))]
    return Stream(task, classes, settings, labels, scores, weights)


def scrambled(stream, make_tally, rng):
    """The stream's rows in another order, batching and sharding; polled, saved and merged."""
    order = rng.permutation(len(stream.labels))
    cuts = np.sort(rng.integers(0, len(order) + 1, rng.choice([1, 4, 40])))
    shards = [make_tally() for _ in range(rng.integers(1, 5))]
    shares = rng.dirichlet(np.full(len(shards), 0.4))
    for rows in np.split(order, cuts):
        at = rng.choice(len(shards), p=shares)
        stream.feed(shards[at], rows)
        event = rng.integers(25)
        if event == 0:
            shards[at].compute()
        elif event == 1:
            shards[at] = ct.from_bytes(shards[at].to_bytes())
        elif event == 2:
            shards[at] = pickle.loads(pickle.dumps(shards[at].copy()))
    while len(shards) > 1:
        some = [shards.pop(rng.integers(len(shards))) for _ in range(2)]
        if rng.random() < 0.5:
            some[0].merge(some[1])
            shards.append(some[0])
        else:
            shards.append(ct.merge(iter(some)))
    return shards[0]


def unweighted_counts(tally):
    """For each pane and slice: each class's tp, fp, fn and tn, all rows and the right ones."""
    found = {}
    for number, state in panes_of(tally).items():
        part = state.parts[Unweighted if state.weighted else Confusion]
        counts, rows = part.read(state.settings, state.counts.size)
        for group, key in enumerate(state.keys.values if state.keys else [None]):
            found[number, key] = counts[:, group].tolist(), rows[:2, group].tolist()
    return found


def figures(report):
    """Everything in a report, without the warnings that so few bins give."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ct.PrecisionWarning)
        return report.to_dict(per_class=True, intervals=False)


def assert_same_figures(ours, theirs, to_the_bit=True):
    ours, theirs = figures(ours), figures(theirs)
    assert ours.keys() == theirs.keys()
    for key, value in ours.items():
        is_float_sum = any(name in key for name in ("log_loss", "brier", "calibration_error"))
        tolerance = 0 if to_the_bit and not is_float_sum else 1e-9
        same = value == theirs[key] or abs(value - theirs[key]) <= tolerance * max(1, abs(value))
        assert same or (np.isnan(value) and np.isnan(theirs[key])), (key, value, theirs[key])
