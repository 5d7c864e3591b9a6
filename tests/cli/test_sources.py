"""Folders with partition columns, standard input and pipes."""

import io
import os
import threading
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct

COLUMNS = "--labels label --scores score"
FRAME = pd.DataFrame(
    {
        "label": [1, 0, 1, 0, 1, 1],
        "score": [0.75, 0.5, 0.25, 0.125, 0.5, 0.5],
        "place": ["a/b é", "a/b é", "x=1", "x=1", None, "it's"],
        "day": ["1", "1", "1", "2", "2", "2"],
    }
)


@pytest.mark.parametrize("kind", ["parquet", "csv", "feather"])
@pytest.mark.parametrize("partitions", [["place", "day"], ["label", "place"]])
def test_a_partitioned_folder(kind, partitions):
    how = {"format": kind, "partitioning": partitions, "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(pa.table(FRAME), "out", **how)
    for marker in "_SUCCESS", ".part-0.crc", "_logs/history":
        write(f"out/{marker}", "no rows")
    write("out/part-1.csv", "")
    by = FRAME[["place", "day"]]
    wanted = expected(ct.Sliced(ct.Binary()), FRAME.label, FRAME.score, by=by)
    assert metrics(f"score out {COLUMNS} --by place day") == wanted
    assert metrics(f"score {COLUMNS} --by place day out/") == wanted


def test_partitions_of_named_files_and_blank_rows():
    write("day=1/a.csv", "label,score\n1,0.7\n,\n")
    write("day=2/a.jsonl", '{"label": 0, "score": 0.7}')
    values = metrics(f"score day=1/a.csv day=2 {COLUMNS} --by Day")
    assert (values["slice/1/accuracy"], values["slice/2/accuracy"]) == (1, 0)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("README.md", "out/README.md: there is no column 'label'"),
        ("_delta_log/0.json", "out: is a Delta Lake table"),
        ("b.csv", "out/b.csv: is a copy of out/a.csv"),
    ],
)
def test_no_file_of_a_folder_is_lost_or_counted_twice(other, message):
    write("out/a.csv", "label,score\n1,0.7\n")
    write(f"out/{other}", "label,score\n1,0.7\n" if other == "b.csv" else "notes")
    assert refusal(f"score out {COLUMNS}").startswith(message)


def test_folders_that_cannot_be_scored():
    write("out/_SUCCESS", "")
    assert refusal(f"score out {COLUMNS}").startswith("out: has no files")
    write("out/a.csv", "label,score\n1,0.7\n")
    assert "is the same file" in refusal(f"score out out/a.csv {COLUMNS}")
    assert "would overwrite" in refusal(f"score out {COLUMNS} --save out/a.csv")
    Path("out/_temporary").mkdir()
    assert "may be unfinished" in run(f"score out {COLUMNS}").err
    Path("out/_temporary").rmdir()
    Path("out/loop").symlink_to(".")
    assert "is the same folder" in refusal(f"score out {COLUMNS}")


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (FRAME.to_csv().encode("utf-16"), "--encoding utf-16"),
        (FRAME.to_parquet(), "--format parquet"),
    ],
    ids=["csv", "parquet"],
)
def test_standard_input(content, option, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    wanted = expected(ct.Binary(), FRAME.label, FRAME.score)
    assert metrics(f"score - {COLUMNS} --positive 1 {option}") == wanted
    assert refusal(f"score - {COLUMNS}") == "standard input: the file is empty"
    assert "only once" in refusal(f"score - - {COLUMNS}")


def test_a_named_pipe():
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_text, args=["label,score\n1,0.7\n0,x\n"])
    writer.start()
    assert refusal(f"score pipe {COLUMNS}").startswith("pipe: row 2, column 'score': 'x'")
    writer.join()


@pytest.mark.parametrize(("ending", "packing"), [("gz", "gzip"), ("zst", "zstd")])
def test_a_packed_part_with_no_rows(ending, packing):
    os.mkdir("out")
    whole = pa.compress(FRAME.to_csv().encode(), packing, asbytes=True)
    Path(f"out/part-0.csv.{ending}").write_bytes(pa.compress(b"", packing, asbytes=True))
    Path(f"out/part-1.csv.{ending}").write_bytes(whole)
    assert metrics(f"score out {COLUMNS}") == expected(ct.Binary(), FRAME.label, FRAME.score)
    Path(f"out/part-0.csv.{ending}").write_bytes(whole[:11])  # Cut short, it is not empty.
    assert "part-0" in refusal(f"score out {COLUMNS}")


def test_json_in_a_file_whose_name_does_not_say_so():
    write("rows", FRAME.to_json(orient="records", lines=True))
    assert "pass --format jsonl" in refusal(f"score rows {COLUMNS}")
