"""--by: one column or several, with keys of any kind."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct
from classtally.report import sliced

COLUMNS = "--labels y --scores p"
ROWS = "y,p,g,h\n1,0.9,a,x\n1,0.2,a,\n1,0.8,,x\n0,0.4,a,x\n"


def keys_of(line):
    assert run(f"{line} --save out").status == 0
    return [*ct.load("out").compute()]


def saved(name, **by):
    tally = ct.Sliced(ct.Binary())
    tally.update([1], [0.9], by=by)
    tally.save(name)
    return tally


def written(frame, suffix):
    name = f"rows.{suffix}"
    if suffix == "jsonl":
        frame.to_json(name, orient="records", lines=True, date_format="iso")
    else:
        getattr(frame, f"to_{suffix}")(name)
    return name


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_several_columns_give_what_the_library_gives(suffix, small_chunks):
    random, count = np.random.default_rng(0), 5000
    frame = pd.DataFrame({"y": random.integers(0, 2, count), "p": random.random(count).round(6)})
    frame["g"] = pd.Categorical(random.choice(["us", "de", None], count))
    frame["h"] = ["ios", "web"] * 2400 + [None] * 200
    line = f"score {written(frame, suffix)} {COLUMNS} --by g h --save out"
    tally = ct.Sliced(ct.Binary())
    assert metrics(line) == expected(tally, frame.y, frame.p, by={"g": frame.g, "h": frame.h})
    assert ct.load("out") == tally and ct.load("out").compute().columns == ("g", "h")
    assert run("report out") == (0, f"{tally.compute()}\n", "")


def test_stored_keys_of_each_kind():
    columns = {
        "day": pa.array([date(2024, 3, 1), None]),
        "time": pa.array([1_709_285_400, None], pa.timestamp("s", "Asia/Tokyo")),
        "coded": pa.array(["a", None]).dictionary_encode(),
        "text": pa.array(["", None]),
        "number": pa.array([2**60 + 1, None]),
        "fraction": pa.array([0.5, np.nan]),
        "nothing": pa.nulls(2),
    }
    pq.write_table(pa.table({"y": [1, 0], "p": [0.9, 0.2]} | columns), "rows.parquet")
    assert keys_of(f"score rows.parquet {COLUMNS} --by {' '.join(columns)}") == [
        ("2024-03-01", "2024-03-01 09:30:00+00", "a", "", str(2**60 + 1), "0.5", None),
        (None,) * 7,
    ]


def test_a_time_is_one_slice_however_files_spell_it():
    frame = pd.DataFrame({"y": 1, "p": 0.9, "day": pd.to_datetime(["2024-03-01", None])})
    frame["time"] = pd.to_datetime(["2024-03-01 10:30+01:00", None])
    files = " ".join(written(frame, suffix) for suffix in ("csv", "jsonl", "parquet"))
    keys = keys_of(f"score {files} {COLUMNS} --by day time")
    assert keys == [("2024-03-01", "2024-03-01 10:30:00+01:00"), (None, None)]


def test_each_column_has_its_own_spellings():
    write("rows.csv", "y,p,g,h\n1,.9,1,1.0\n1,.8,1.0,1\n1,.7, ,None\n")
    assert keys_of(f"score rows.csv {COLUMNS} --by g h") == [("1", "1.0"), (None, "None")]


def test_slices_do_not_change_the_overall_values():
    random, count = np.random.default_rng(0), 6000
    labels = random.integers(0, 2, count)
    scores = 0.5 + 1e-6 * random.normal(labels)
    scores[:100] = random.random(100)
    frame = pd.DataFrame({"y": labels, "p": scores, "g": np.arange(count) % 3, "h": labels})
    line = f"score {written(frame, 'parquet')} {COLUMNS}"
    assert metrics(line).items() <= metrics(f"{line} --by g h").items()


@pytest.mark.parametrize(
    ("line", "first"),
    [
        (f"{COLUMNS} --by g a.csv b.csv", "a"),
        (f"--by g a.csv b.csv {COLUMNS}", "a"),
        (f"{COLUMNS} --by g --json a.csv b.csv", "a"),
        (f"{COLUMNS} --by g h a.csv b.csv", ("a", "x")),
        (f"{COLUMNS} --by g a.csv b.csv --by h", ("a", "x")),
        (f"a.csv b.csv {COLUMNS} --by h --by g", ("x", "a")),
    ],
)
def test_files_may_follow_the_columns(line, first):
    write("a.csv", ROWS)
    write("b.csv", ROWS.replace("0.9", "0.7"))
    write("g", "a file with the name of a column")
    assert keys_of(f"score {line}")[0] == first
    assert ct.load("out").count == 8


@pytest.mark.parametrize(
    ("by", "message"),
    [("", "required: FILE"), ("--by g", "required: FILE"), ("--by g a.csv", "a.csv: No such file")],
)
def test_a_file_is_required(by, message):
    assert message in refusal(f"score {COLUMNS} {by}")


@pytest.mark.parametrize(
    ("by", "name", "recall"),
    [("g h", "a,None", 0), ("g h", "None,x", 1), ("h", "None", 0), ("h", "", 0)],
)
def test_requirements_name_tuples_and_nulls(by, name, recall):
    write("rows.csv", ROWS)
    line = f"score rows.csv {COLUMNS} --by {by} --require 'slice/{name}/recall"
    assert run(f"{line}>={recall}'").status == 0
    status, _, err = run(f"{line}>{recall}'")
    assert status == 1 and err.endswith(f"it is {recall:.1f}\n")


def test_shards_merge_whatever_the_order_of_their_columns():
    write("a.csv", ROWS)
    write("b.csv", "y,p,g,h\n0,0.3,,x\n1,0.6,b,\n")
    write("c.csv", "y,p,g,h\n")
    for name, by in ("a", "g h"), ("b", "h g"), ("c", "g h"):
        assert run(f"score {name}.csv {COLUMNS} --by {by} --save {name}").status == 0
    assert run("merge c a b -o all") == (0, "", "")
    assert run("report all") == run(f"score a.csv b.csv {COLUMNS} --by g h")
    assert run(f"score b.csv {COLUMNS} --by g --save b").status == 0
    assert refusal("report a b").endswith("; score all with the same --by")


@pytest.mark.parametrize(("first", "second"), [("1", "1.0"), (date(2024, 3, 1), "2024-03-01")])
def test_shards_must_spell_each_column_alike(first, second):
    saved("a", g=first, h="x")
    both = saved("b", h="y", g=second)
    assert f"the g {first!r} of some shards is {second!r} in others" in refusal("report a b")
    both.update([0], [0.1], by={"h": "z", "g": first})
    both.save("b")
    saved("c", g="x", h=second)
    assert run("merge a b c -o all") == (0, "", "")


def test_none_is_neither_empty_text_nor_the_word():
    for name, key in ("a", None), ("b", "None"), ("c", ""):
        saved(name, g=key)
    assert run("merge a b -o all") == (0, "", "")
    note = "classtally: some shards have the key '' and others None; they stay two slices\n"
    assert run("merge a c -o all") == (0, "", note)


def test_a_copy_of_a_shard_with_several_columns_is_refused():
    saved("a", g=None, h=date(2024, 3, 1)).save("b")
    assert refusal("report a b").startswith("b: is a copy of a")


def test_many_keys_do_not_get_a_report_each(monkeypatch):
    made, report = [], sliced.Report
    monkeypatch.setattr(sliced, "Report", lambda *given: made.append(given) or report(*given))
    for name, label in ("a", 0), ("b", 1):
        write("rows.csv", "y,p,g\n" + "".join(f"{label},{label},u{n}\n" for n in range(2000)))
        assert run(f"score rows.csv {COLUMNS} --by g --max-slices 2000 --save {name}").status == 0
    assert run("report a b --require 'slice/u7/roc_auc>=1'").status == 0
    assert len(made) < 10
