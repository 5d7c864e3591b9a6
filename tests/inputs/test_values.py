"""No value is changed or lost on the way in."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import classtally as ct


def fed(tally, *args, **kwargs):
    tally.update(*args, **kwargs)
    return tally


def in_pandas(column):
    return pd.Series(column, dtype=pd.ArrowDtype(column.type))


@pytest.mark.parametrize("wrap", [lambda c: c, lambda c: pa.table({"x": c}), in_pandas])
@pytest.mark.parametrize("argument", ["labels", "scores", "predictions", "weights", "mask"])
def test_a_null_in_a_chunked_dictionary(wrap, argument):
    chunks = [pa.array(values).dictionary_encode() for values in ([1.0, None], [1.0])]
    given = {"labels": [0, 1, 1], "scores": [0.1, 0.2, 0.3], "by": "all"}
    with pytest.raises(ct.InputError) as caught:
        ct.Sliced(ct.Binary()).update(**given | {argument: wrap(pa.chunked_array(chunks))})
    assert (caught.value.argument, caught.value.row) == (argument, 1)
    sliced = fed(ct.Sliced(ct.Binary()), **given | {"by": wrap(pa.chunked_array(chunks))})
    assert {key: report.count for key, report in sliced.compute().items()} == {1: 2, None: 1}


LISTS = {
    "list": list,
    "pandas": lambda rows: pd.Series(rows, dtype=object),
    "pandas from arrow": lambda rows: pa.array(rows, pa.list_(pa.float32())).to_pandas(),
    "arrow in pandas": lambda rows: in_pandas(pa.array(rows, pa.list_(pa.float32()))),
    "arrow": lambda rows: pa.chunked_array([rows[:1], rows[1:]], pa.list_(pa.float32())),
    "arrow fixed": lambda rows: pa.array(rows, pa.list_(pa.float32(), 2)),
    "polars": lambda rows: pl.Series(rows, dtype=pl.List(pl.Float32)),
    "polars fixed": lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 2)),
}


@pytest.mark.parametrize("column", LISTS.values(), ids=LISTS)
def test_a_null_list(column):
    scores, tags = column([None, [0.7, 0.3], [0.3, 0.7]]), column([None, [1, 0], [0, 1]])
    for tally, labels in (
        (ct.Binary(threshold=0.7), [0, 0, 1]),
        (ct.Multiclass(2), [0, 0, 1]),
        (ct.Multilabel(2, threshold=0.7), tags),
    ):
        with pytest.raises(ct.InputError) as caught:
            tally.update(labels, scores)
        assert caught.value.row == 0
        tally.update(labels, scores, mask=[False, True, True])
        if column is not list:
            tally.update(labels[:1], scores[:1], mask=[False])
        assert (tally.count, tally.compute().accuracy()) == (2, 1)


@pytest.mark.parametrize("column", [pa.array, pl.Series])
def test_a_null_struct(column):
    scores = column([{"b": 0.9, "a": 0.1}, None])
    with pytest.raises(ct.InputError, match=r"scores\[1, 1\] is nan"):
        ct.Multiclass(["a", "b"]).update(["b", "a"], scores)
    assert fed(ct.Multiclass(["a", "b"]), ["b", "a"], scores, mask=[1, 0]).compute().accuracy() == 1


def test_nothing_in_a_dropped_row_is_looked_at():
    tally = ct.Multiclass(2, score_type="raw", ignore=-1)
    tally.update([-1, 1], [[], [0, 1]], weights=["n/a", 1])
    tally.update([-1, 1], [["n/a", 2**70 + 1], [0, 1]])
    tally.update([-1, 1], np.array([[-(2**63), 0], [0, 1]]))
    assert (tally.count, tally.compute().accuracy()) == (3, 1)


@pytest.mark.parametrize("threshold", [0.1, 0.7])
@pytest.mark.parametrize("types", ["f4 f4", "f2 f2", "f2 f4", "f8 f4", "f2 f8"])
@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pd.DataFrame(columns).astype(
            {
                name: f"Float{8 * each.itemsize}"
                for name, each in columns.items()
                if each.itemsize > 2
            }
        ),
    ],
)
def test_a_score_in_a_table_reaches_the_threshold_that_it_was_rounded_from(table, types, threshold):
    columns = {}
    for name, dtype in zip("ba", types.split(), strict=True):
        score = np.array([threshold], dtype)
        columns[name] = np.concatenate((score, np.nextafter(score, -score)))
    tally = fed(ct.Multilabel(["a", "b"], threshold=threshold), [[1, 1], [0, 0]], table(columns))
    assert tally.compute().accuracy() == 1


@pytest.mark.parametrize(
    "scores",
    [
        [2**70, 2**70 + 1],
        [0.5, 2**60 + 1],
        [-1, 2**63 + 1],
        [Decimal(2**70), Decimal(2**70 + 1)],
        pl.Series([2**70, 2**70 + 1], dtype=pl.Int128),
        pd.Series([1, 2**60 + 1], dtype="Int64"),
        pa.array([1, 2**60 + 1]).dictionary_encode(),
    ],
    ids=str,
)
def test_integers_that_would_tie_as_floats(scores):
    with pytest.raises(ct.InputError, match=r"scores\[1\].*2\*\*53"):
        ct.Binary(score_type="raw").update([0, 1], scores)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_integers_beside_a_column_of_floats(table):
    with pytest.raises(ct.InputError, match=r"scores\[0, 1\].*2\*\*53"):
        ct.Multilabel(2, score_type="raw").update([[0, 1]], table({"a": [0.5], "b": [2**60 + 1]}))


def test_large_numbers_that_floats_hold():
    for scores in [2**70, 2**71], [1e30, np.inf]:
        assert fed(ct.Binary(score_type="raw"), [0, 1], scores).compute().roc_auc() == 1


@pytest.mark.parametrize("shape", [(4, 1), (1, 4), (2, 1, 2)])
def test_axes_of_length_one_do_not_count(shape):
    labels, scores = np.array([0, 1, 1, 0]), np.array([0.1, 0.4, 0.8, 0.6])
    others = {"weights": [1, 2, 3, 4], "mask": [1, 1, 0, 1], "predictions": [0, 1, 0, 1]}
    squeezed = {name: np.reshape(values, shape).squeeze() for name, values in others.items()}
    tally = fed(ct.Binary(), labels.reshape(shape), scores.reshape(shape), **squeezed)
    assert tally == fed(ct.Binary(), labels, scores, **others)
