"""A weighted tally also has the counts that the same rows give without their weights."""

import numpy as np
import pytest
from support.saved import FIXTURES, examples
from support.streams import Stream, scrambled, unweighted_counts

import classtally as ct
from classtally.state.unweighted import Unweighted
from classtally.tallies.publishing import panes_of

ROWS = 300
WRAPPERS = {
    "plain": (lambda tally: tally, ()),
    "sliced": (ct.Sliced, ("by",)),
    "window": (lambda tally: ct.Window(ct.Sliced(tally), span=40, step=10), ("by", "at")),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    ("task", "classes"),
    [("binary", 2), ("multilabel", 3), *(("multiclass", count) for count in (3, 5, 2050))],
)
def test_through_mixed_batches_merges_and_saving(task, classes, wrapper):
    rng, (wrap, names) = np.random.default_rng(0), WRAPPERS[wrapper]
    labels = rng.integers(2, size=(ROWS, 3)) if task == "multilabel" else None
    labels = rng.integers(min(classes, 9), size=ROWS) if labels is None else labels
    scores = rng.random(ROWS if task == "binary" else (ROWS, classes))
    columns = {"by": rng.integers(4, size=ROWS), "at": rng.uniform(0, 40, ROWS)}
    # Most batches, and the whole of the first pane, have no weights.
    is_plain = (rng.random(ROWS) < 0.8) | (columns["at"] < 10)
    weights = np.where(is_plain, 1, rng.choice([0, 0.5, 7], ROWS))
    settings = {"bins": "off", "intervals": classes == 5}
    own = {name: columns[name] for name in names} | ({"ids": labels} if classes == 5 else {})
    stream = Stream(task, classes, settings, labels, scores, weights, own)
    plain = Stream(task, classes, settings, labels, scores, 1.0 * (weights > 0), own)
    expected = unweighted_counts(plain.feed(wrap(plain.tally())))
    for _ in range(3):
        tally = scrambled(stream, lambda: wrap(stream.tally()), rng)
        assert (
            unweighted_counts(tally)
            == unweighted_counts(ct.from_bytes(tally.to_bytes()))
            == expected
        )


def test_entries_count_once_each_unless_their_weight_is_0():
    rng, weighted, plain = np.random.default_rng(0), ct.Multilabel(4), ct.Multilabel(4)
    labels, scores = rng.integers(2, size=(ROWS, 4)), rng.random((ROWS, 4))
    weights = rng.choice([0, 0.5, 7], (ROWS, 4))
    weighted.update(labels, scores, weights=weights)
    plain.update(labels, scores, mask=weights > 0)
    assert unweighted_counts(weighted) == unweighted_counts(plain)


def test_an_unweighted_tally_does_not_keep_them():
    tally = ct.Binary()
    tally.update([0, 1, 1], [0.1, 0.9, 0.2], weights=[1, 1, 0])
    assert Unweighted not in panes_of(ct.merge([tally, tally]))[0].parts
    assert b"unweighted" not in tally.to_bytes()


def test_they_tell_apart_tallies_with_the_same_sums():
    first, second = ct.Binary(), ct.Binary()
    first.update([0, 0, 1], predictions=[0, 0, 1], weights=[1, 1, 2])
    second.update([0, 1, 1], predictions=[0, 1, 1], weights=[2, 1, 1])
    assert first != second


def test_rows_from_format_1_have_none_and_those_that_join_them_do():
    old, new = ct.load(FIXTURES / "v1" / "weighted.tally"), examples()["weighted"]
    both = ct.from_bytes(ct.merge([old, new, old]).to_bytes())
    assert unweighted_counts(both) == unweighted_counts(new)
    assert (old, both) == (new, ct.merge([new] * 3))
    assert ct.from_bytes(ct.merge([old, old]).to_bytes()) == ct.merge([new, new])
