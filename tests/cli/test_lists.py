"""Scores that are stored as one list a row."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import expected, metrics, refusal, write

import classtally as ct

Y = [0, 1, 2, 2]
P = [[0.5, 0.25, 0.25], [0.0, 1.0, 0.0], [0.5, 0.125, 0.375], [0.0, 0.25, 0.75]]
VECTORS = [{"type": 1, "size": None, "indices": None, "values": row} for row in P]
VECTORS[1] = {"type": 0, "size": 3, "indices": [1], "values": [1.0]}
VECTORS[3] = {"type": 0, "size": 3, "indices": [1, 2], "values": [0.25, 0.75]}
LINE = "--labels y --scores p"


def parquet(scores, kind=None, labels=Y, name="rows.parquet"):
    pq.write_table(pa.table({"y": labels, "p": pa.array(scores, kind)}), name)
    return name


def jsonl(scores):
    rows = ({"y": y, "p": p} for y, p in zip(Y, scores, strict=True))
    return write("rows.jsonl", "\n".join(map(json.dumps, rows)))


def csv(scores):
    return write("rows.csv", pd.DataFrame({"y": Y, "p": scores}).to_csv())


FORMS = {
    "list": lambda: parquet(P),
    "fixed float32": lambda: parquet(P, pa.list_(pa.float32(), 3)),
    "large float16": lambda: parquet([*np.float16(P)], pa.large_list(pa.float16())),
    "vectors": lambda: parquet(VECTORS),
    "json": lambda: jsonl(P),
    "vectors in json": lambda: jsonl(
        [{k: v for k, v in r.items() if v is not None} for r in VECTORS]
    ),
    "lists in csv": lambda: csv(P),
    "lists of NumPy's numbers in csv": lambda: csv([[*row] for row in np.float32(P)]),
    "arrays in csv": lambda: csv([*np.array(P)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form(form):
    assert metrics(f"score {FORMS[form]()} {LINE}") == expected(ct.Multiclass(3), Y, P)


def test_classes_are_in_the_lists_order():
    names = ["fox", "cat", "dog"]
    line = f"score {parquet(P, labels=[names[y] for y in Y])} {LINE}"
    assert "pass --classes with the label of each score in the lists" in refusal(line)
    assert metrics(f"{line} --classes fox cat dog") == expected(ct.Multiclass(names), Y, P)
    assert "as many names" in refusal(f"{line} --classes fox cat")
    line = f"score {parquet(P)} {LINE} --classes 2 1 0"
    assert metrics(line) == expected(ct.Multiclass([2, 1, 0]), Y, P)


def test_lists_of_one_or_two_are_binary():
    labels, scores = [0, 1, 1, 0], [0.1, 0.4, 0.8, 0.5]
    wanted = expected(ct.Binary(threshold=0.3), labels, scores)
    for lists in [[p] for p in scores], [[1 - p, p] for p in scores]:
        line = f"score {parquet(lists, labels=labels)} {LINE} --threshold 0.3"
        assert metrics(line) == wanted
    assert "second of two classes" in refusal(f"{line} --positive 0")


def test_multilabel():
    pq.write_table(pa.table({"a": [1, 0], "b": [1, 1], "p": [[0.9, 0.2], [0.1, 0.7]]}), "t.parquet")
    line = "score t.parquet --scores p --labels a b"
    assert metrics(line)["recall/class/b"] == 0.5
    assert "both in the lists' order" in refusal(f"{line} --classes b a")


@pytest.mark.parametrize("bad", [[0.5, 0.5], [0.2] * 4, [], [0.5, None, 0.5]], ids=str)
@pytest.mark.parametrize("form", [parquet, jsonl])
def test_a_bad_list_is_named(bad, form):
    message = refusal(f"score {form([*P[:2], bad, P[3]])} {LINE}")
    assert "row 3, column 'p'" in message
    assert "is not a list of 3 numbers" in message


@pytest.mark.parametrize("bad", [{"size": 4}, {"indices": [3]}, {"values": [None]}], ids=str)
def test_a_bad_sparse_vector_is_named(bad):
    name = parquet([*VECTORS[:3], VECTORS[1] | bad])
    assert "row 4, column 'p'" in refusal(f"score {name} {LINE}")


def test_files_must_agree_and_may_be_empty():
    parquet([], pa.list_(pa.float64()), pa.array([], pa.int64()), "empty.parquet")
    write("empty.csv", "y,p\n")
    line = f"score empty.csv empty.parquet {parquet(P)}"
    assert metrics(f"{line} {LINE}") == expected(ct.Multiclass(3), Y, P)
    assert "has no list" in refusal(f"score empty.parquet {LINE}")
    for other in [[0.5, 0.5]] * 4, [0.5] * 4:
        message = refusal(f"{line} {parquet(other, name='other.parquet')} {LINE}")
        assert message.startswith("other.parquet: row 1, column 'p'")


def test_large_integers_in_lists_must_not_tie():
    name = parquet([[2**53, 2**53 + 1, 0]] * 4)
    assert "would tie" in refusal(f"score {name} {LINE} --score-type raw")
