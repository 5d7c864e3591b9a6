"""The options that keep more, and those that leave rows out."""

import json

import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct

ANIMALS = "y,cat,dog,fox\ncat,0.7,0.2,0.1\ndog,0.5,0.3,0.2\nfox,0.5,0.4,0.1\n"
SCORES = [[0.7, 0.2, 0.1], [0.5, 0.3, 0.2], [0.5, 0.4, 0.1]]
NAMES = ["cat", "dog", "fox"]
LINE = "score rows.csv --labels y --scores cat dog fox"


def test_settings_are_those_of_the_library():
    write("rows.csv", ANIMALS + "-100.0,,,\nVoid,9,9,9\n")
    settings = {"calibration": True, "top_k": 2, "pairwise": True, "ignore": [-100, "void"]}
    tally = ct.Multiclass(NAMES, **settings)
    options = "--calibration --top-k 2 --pairwise --ignore -100 --ignore void --save out"
    assert metrics(f"{LINE} {options}") == expected(tally, NAMES, SCORES)
    assert ct.load("out") == tally


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--scores cat dog fox --top-k 4", "--top-k is at most"),
        ("--scores cat dog fox --top-k 0", "argument --top-k"),
        ("--scores cat dog fox --ignore Dog", "--ignore Dog: this is one of the classes"),
        ("--scores cat dog fox --calibration --score-type raw", "--calibration needs prob"),
        ("--scores cat dog fox --pairwise --bins off", "--pairwise needs the scores"),
        ("--scores cat dog fox --samples", "--samples is for multilabel"),
        ("--scores cat --positive cat --top-k 1", "--top-k is for multiclass"),
        ("--predictions y --calibration", "--calibration needs --scores"),
        ("--scores cat dog fox --require 'brier<1'", "score with --calibration"),
    ],
)
def test_settings_that_do_not_fit(options, message):
    write("rows.csv", ANIMALS)
    assert message in refusal(f"score rows.csv --labels y {options}")


def skipping(line):
    status, out, err = run(f"{line} --skip-unlabelled --json --all")
    assert status == 0
    return json.loads(out), err


@pytest.mark.parametrize("missing", ["", " ", "NA", "nan", "NULL", "#N/A"])
def test_rows_with_no_label_are_left_out_and_counted(missing):
    write("rows.csv", ANIMALS + f"{missing},0.1,,x\n" * 2)
    assert "--skip-unlabelled" in refusal(LINE)
    note = "classtally: 2 of 5 rows have no label, and are left out\n"
    assert skipping(LINE) == (expected(ct.Multiclass(NAMES), NAMES, SCORES), note)


def test_rows_that_are_left_out_bring_no_class():
    write("rows.csv", "y,h,p\nNA,bird,0.3\nvoid,fish,0.1\nham,ham,0.2\nspam,ham,0.9\n")
    values, _ = skipping("score rows.csv --labels y --predictions h --ignore void")
    wanted = expected(ct.Multiclass(["ham", "spam"]), ["ham", "spam"], predictions=["ham", "ham"])
    assert values == wanted
    values, _ = skipping("score rows.csv --labels y --scores p --positive spam --ignore void")
    assert values["support/class/ham"] == 1


def test_a_class_may_be_called_na():
    write("rows.csv", "y,NA,EU\nNA,0.8,0.2\nEU,0.3,0.7\n,0.5,0.5\n")
    values, note = skipping("score rows.csv --labels y --scores NA EU")
    assert (values["support/class/NA"], "1 of 3" in note) == (1, True)


def test_multilabel_leaves_out_single_labels():
    write("rows.csv", "a,b,p,q\n1,,0.9,\n0,1,0.2,0.8\n-1,0,0.9,0.6\n")
    values, note = skipping("score rows.csv --labels a b --scores p q --ignore -1 --samples")
    tally = ct.Multilabel(["a", "b"], ignore=-1, samples=True)
    assert values == expected(tally, [[1, -1], [0, 1], [-1, 0]], [[0.9, 0], [0.2, 0.8], [0, 0.6]])
    assert "1 of 6 labels are missing" in note
