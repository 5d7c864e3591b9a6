"""Whatever offers DLPack or the Arrow C interface is an array."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import classtally as ct

LABELS, SCORES = (
    np.array([0, 1, 2, 2]),
    np.float32([[6, 1, 1], [4, 3, 1], [2, 2, 4], [0, 1, 7]]) / 8,
)
NAMES = ["cat", "dog", "fox"]


def offering(method, *more):
    """Makes objects that have nothing but one protocol."""

    def offer(name):
        return lambda self, *args, **kwargs: getattr(self.held, name)(*args, **kwargs)

    members = {name: offer(name) for name in (method, *more)}
    return type("Other", (), members | {"__init__": lambda self, held: setattr(self, "held", held)})


Tensor = offering("__dlpack__", "__dlpack_device__")
Column, Stream = offering("__arrow_c_array__"), offering("__arrow_c_stream__")


def filled(tally, *batch, **keywords):
    for _ in range(2):
        tally.update(*batch, **keywords)
    return tally


@pytest.mark.parametrize(
    "wrap",
    [
        Tensor,
        lambda values: Column(pa.array([*values])),
        lambda values: Stream(pa.chunked_array([[*values[:1]], [*values[1:]]])),
    ],
    ids=["dlpack", "arrow array", "arrow stream"],
)
def test_every_argument(wrap):
    def window():
        return ct.Window(ct.Sliced(ct.Multiclass(3, intervals=True)), span=10, step=1)

    more = {"weights": LABELS + 0.5, "mask": LABELS != 1, "at": LABELS + 1, "by": LABELS}
    more["ids"] = LABELS
    wrapped = {name: wrap(values) for name, values in more.items()}
    wanted = filled(window(), LABELS, SCORES, **more)
    assert filled(window(), wrap(LABELS), wrap(SCORES), **wrapped) == wanted
    reports = ct.evaluate(wrap(LABELS), wrap(SCORES), by={"a": wrap(LABELS), "b": LABELS})
    assert reports[2, 2].count == 2


def test_duckdb_relations_keep_their_names_and_nulls():
    rows = duckdb.sql(
        "FROM (VALUES ('cat', 0.75::FLOAT, 0.25::FLOAT, 'a', 1), ('dog', 0.5, 0.5, NULL, 1), "
        "('dog', 0.25, 0.75, 'a', 1)) AS t(animal, p_cat, p_dog, site, day)"
    )
    reports = ct.evaluate(
        rows.select("animal"), rows.select("p_dog", "p_cat"), by=rows.select("site", "day")
    )
    assert (reports["a", 1].accuracy(), reports[None, 1].accuracy()) == (1, 0)


def test_a_stream_is_read_once():
    def reader(**columns):
        return pa.table(columns).to_reader(max_chunksize=1)

    sliced = ct.Sliced(ct.Binary())
    sliced.update(np.array([1]), np.array([0.5]), by={"site": ["a"]})
    sliced.update(np.array([1, 0]), np.array([0.5, 0.1]), by=reader(site=["b", "c"]))
    assert [*sliced.compute()] == ["a", "b", "c"]
    with pytest.raises(ct.InputError, match=r"scores\[1, 0\] is nan"):
        sliced.update([0, 1], reader(p=[0.5, None]), by={"site": "a"})


@pytest.mark.filterwarnings("ignore:Exporting an unversioned DLPack")
def test_a_type_that_numpy_lacks_is_named():
    with pytest.raises(ct.InputError, match="scores cannot be read as an array"):
        ct.Binary().update([0, 1], Tensor(pa.array([0.5, None])))
