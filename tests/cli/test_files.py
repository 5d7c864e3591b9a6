"""Files as people save them give the clean file's result, or a message with the cause."""

import gzip
import io
import json
import random
import shlex
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import expected, metrics, refusal, write

import classtally as ct
from classtally.cli.files.engine import Engine, Scan

COLUMNS = "--labels label --scores score"
CLEAN = "label,score,note\n1,0.75,a\n0,0.5,b\n1,0.25,c\n0,0.125,d\n"
SEMICOLONS = CLEAN.replace(",", ";")
FRAME = pd.DataFrame({"label": [1, 0, 1, 0], "score": [0.75, 0.5, 0.25, 0.125]})
JSONL = FRAME.to_json(orient="records", lines=True)
MANY_ROWS = "label,score\n" + "1,1\n0,0\n" * 15_000


def parquet(*columns):
    """A Parquet file's bytes from (name, values) pairs, whose names need not differ."""
    names, values = zip(*columns, strict=True)
    file = io.BytesIO()
    pq.write_table(pa.table(list(values), names=names), file)
    return file.getvalue()


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def arrow(new_writer, frame=FRAME, **options):
    file, table = io.BytesIO(), pa.Table.from_pandas(frame)
    with new_writer(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=3)
    return file.getvalue()


LABEL, SCORE, DECOY = ("label", FRAME.label), ("score", FRAME.score), ("Label", 1 - FRAME.label)
DECOYED = pd.DataFrame(dict([DECOY, LABEL, SCORE]))


def clean_result():
    return expected(ct.Binary(), FRAME.label, FRAME.score)


SAME = {
    "clean.csv": CLEAN,
    "semicolons.csv": SEMICOLONS,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "bars.txt": CLEAN.replace(",", "|"),
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "mixed-ends.csv": CLEAN.replace("\n", "\r\n", 2),
    "title-with-other-end.csv": "Title\r\n" + CLEAN,
    "no-last-end.csv": CLEAN.rstrip(),
    "title.csv": "Model 7, March\n\n" + CLEAN,
    "padded-title.csv": "Model 7,,\n,,\n" + CLEAN,
    "title-with-quote.csv": '"Model 7\n' + CLEAN,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "blank-lines.csv": "\n" + CLEAN.replace("\n", "\n\n"),
    "line-of-spaces.csv": CLEAN.replace("b\n", "b\n  \n"),
    "empty-cells.csv": CLEAN + ",,\n,,\n",
    "header-case.csv": CLEAN.replace("label,score", " LABEL , Score"),
    "spaces.csv": CLEAN.replace(",", ", "),
    "quoted.csv": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "rich-note.csv": CLEAN.replace(",b", ',"one, two\n""three"""'),
    "trailing-separator.csv": CLEAN.replace("\n", ",\n"),
    "decimal-commas.csv": SEMICOLONS.replace(".", ","),
    "quoted-decimal-commas.csv": 'label,score\n1,"0,75"\n0,"0,5"\n1,"0,25"\n0,"0,125"\n',
    "float-labels.csv": CLEAN.replace("\n1,", "\n1.0,").replace("\n0,", "\n0.000000e+00,"),
    "truths.csv": CLEAN.replace("\n1,", "\nTRUE,").replace("\n0,", "\nfalse,"),
    "packed.CSV.GZ": gzip.compress(CLEAN.encode()),
    "packed-mixed.csv.gz": gzip.compress(CLEAN.replace("\n", "\r\n", 2).encode()),
    "lines.jsonl": JSONL,
    "windows.ndjson": "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace("label", "Label"),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "array.json": FRAME.to_json(orient="records"),
    "texts.jsonl": FRAME.astype(str).to_json(orient="records", lines=True),
    "packed.csv.zst": zstd(CLEAN),
    "two-frames-mixed.csv.zst": zstd(CLEAN[:20].replace("\n", "\r\n")) + zstd(CLEAN[20:]),
    "packed-array.json.zst": zstd(FRAME.to_json(orient="records")),
    "plain.feather": arrow(pa.ipc.new_file, compression="lz4"),
    "stream.arrow": arrow(pa.ipc.new_stream, DECOYED),
    "typed.arrow": arrow(pa.ipc.new_file, FRAME.astype({"label": "category", "score": "float16"})),
    "polars.ipc": pl.from_pandas(FRAME.astype(str)).write_ipc(None).getvalue(),
    "polars-categories.ipc": (
        pl.from_pandas(FRAME.astype(str)).cast({"label": pl.Categorical}).write_ipc(None).getvalue()
    ),
    "plain.parquet": FRAME.to_parquet(),
    "typed.parquet": FRAME.astype({"label": bool, "score": "float32"}).to_parquet(),
    "categories.parquet": FRAME.astype(str).astype({"label": "category"}).to_parquet(),
    "label=0/part.parquet": FRAME.to_parquet(),
    "label=0/part.csv": CLEAN,
    "other-case-first.csv": DECOYED.to_csv(index=False),
    "other-case-first.jsonl": DECOYED.to_json(orient="records", lines=True),
    "other-case-first.parquet": parquet(DECOY, LABEL, SCORE),
    "nested-first.parquet": parquet(("s", [{"label": 0, "score": [1]}] * 4), LABEL, SCORE),
    "other-name-twice.parquet": parquet(("x", FRAME.score), ("x", FRAME.score), LABEL, SCORE),
    "wide-decimal-labels.parquet": parquet(
        ("label", pa.array(FRAME.label).cast(pa.decimal256(76, 38))), SCORE
    ),
    "settings-above.csv": "seed,42\n2024,March\n" + FRAME.to_csv(index=False),
    "packed-array.json.gz": gzip.compress(FRAME.to_json(orient="records").encode() + b"\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_result_as_a_clean_file(name):
    assert metrics(f"score {write(name, SAME[name])} {COLUMNS}") == clean_result()


REFUSED = {
    "long.csv": (CLEAN + "1,0,5,e\n", "line 6: has more cells than the header's 3"),
    "all-long.csv": ("label,score\n1,0,5\n0,0,2\n", "line 2: has more cells"),
    "short.csv": ("Title\n" + CLEAN + "1,0.5\n", "line 7: has fewer cells"),
    "footer.csv": (CLEAN + "# 4 rows\n", "line 6: has fewer cells"),
    "open-quote.csv": (CLEAN.replace(",b", ',"b'), "line 3: has a quote that is not closed"),
    "no-label.csv": (CLEAN + ",0.5,total\n", "row 5, column 'label': has no value"),
    "only-note.csv": (CLEAN + ",,e\n", "row 5, column 'label': has no value"),
    "no-score.csv": (CLEAN + "1,,e\n", "row 5, column 'score': has no value"),
    "na.csv": (CLEAN + "1,NA,e\n", "row 5, column 'score': 'NA' is not a number"),
    "nan.csv": (CLEAN + "1,nan,e\n", "row 5, column 'score': 'nan' is not a number"),
    "two-headers.csv": (CLEAN * 2, "row 5, column 'label': 'label' is not 0, 1"),
    "code.csv": (CLEAN + "01,0.5,e\n", "row 5, column 'label': '01' is not 0, 1"),
    "soft-label.csv": (MANY_ROWS + "0.4,0.5\n", "row 30,001, column 'label': '0.4' is not 0"),
    "logit.csv": (CLEAN + "1,2.5,e\n", "row 5, column 'score': '2.5' is not a probability; pass"),
    "twice.csv": ("label,score,score\n1,0.5,0.2\n", "columns 2 and 3 are each 'score'"),
    "typo.csv": ("label,scores\n", "there is no column 'score'; it has label, scores (did you"),
    "zero.csv": ("", "the file is empty"),
    "latin.csv": (CLEAN.replace(",b", ",é").encode("cp1252"), "line 3: is not text in this"),
    "wide.csv": (CLEAN.encode("utf-16"), "is not text in this encoding; pass --encoding"),
    "parquet.csv": (FRAME.to_parquet(), "is not text in this encoding"),
    "cut.csv.gz": (gzip.compress(MANY_ROWS.encode())[:-20], ""),
    "cut.csv.zst": (zstd(MANY_ROWS)[:-5], "is cut short"),
    "cut.jsonl.zst": (zstd(JSONL)[:-5], "is cut short"),
    "cut.feather": (arrow(pa.ipc.new_file)[:-20], ""),
    "cut.arrow": (arrow(pa.ipc.new_stream)[:-20], ""),
    "other.feather": (arrow(pa.ipc.new_file, FRAME[["label"]]), "there is no column 'score'"),
    "packed.csv.xz": (b"xz", ".xz files cannot be read"),
    "sheet.xlsx": (b"PK", ".xlsx files cannot be read; save the sheet as CSV"),
    "cut.parquet": (FRAME.to_parquet()[:-20], ""),
    "null.parquet": (FRAME.replace(0.5, None).to_parquet(), "row 2, column 'score': has no value"),
    "struct.parquet": (FRAME.assign(score=[{"a": 0.5}] * 4).to_parquet(), "column 'score' holds"),
    "object.jsonl": ('{"label": 1, "score": {"a": 0.5}}', "row 1, column 'score': '{"),
    "no-key.jsonl": (JSONL + '{"label": 1}\n', "row 5, column 'score': has no value"),
    "cut.json": (FRAME.to_json(orient="records")[:-1] + ",", "is cut short"),
    "twice.parquet": (parquet(LABEL, SCORE, SCORE), "columns 2 and 3 are each 'score'"),
    "two-cases.parquet": (parquet(DECOY, ("LABEL", FRAME.label), SCORE), "columns 1 and 2 are"),
    "twice.jsonl": ('{"label": 1, "label": 0, "score": 1}', "an object has one key twice"),
    "sorted.csv": ("".join(sorted(CLEAN.splitlines(True))), "line 1: looks like a row, but the"),
    "shuffled.csv": ("a,0.5\nlabel,score\na,0.2\n", "line 1: looks like a row, but the"),
    "cut.jsonl": (JSONL[:-5], "row 4: malformed JSON"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_with_the_place_and_cause(name, small_chunks):
    content, message = REFUSED[name]
    line = f"score {write(name, content)} {COLUMNS} --save out.tally"
    assert refusal(line).startswith(f"{name}: {message}")


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (CLEAN.encode("utf-16"), "--encoding UTF-16"),
        (CLEAN.replace(",b", ",€").encode("cp1252"), "--encoding cp1252"),
        (CLEAN.replace(",", ":"), "--delimiter :"),
        (CLEAN.replace(",", " "), "--delimiter ' '"),
        (FRAME.to_parquet(), "--format parquet"),
        (arrow(pa.ipc.new_stream), "--format arrow"),
    ],
    ids=lambda value: value if value[:2] == "--" else "",
)
def test_the_option_that_a_message_names_mends_it(content, option):
    line = f"score {write('rows', content)} {COLUMNS}"
    assert option.split()[0] in refusal(line)
    assert metrics(f"{line} {option}") == clean_result()


def test_a_comma_that_may_group_thousands_is_not_guessed():
    line = f"score rows.csv {COLUMNS} --weights w"
    write("rows.csv", "label;score;w\n1;1;1,250\n0;0;2\n")
    assert "pass --decimal ," in refusal(line)
    assert metrics(f"{line} --decimal ,")["support/class/1"] == 1.25
    write("rows.csv", "label;score;w\n1;0,5;1.250\n")
    assert "row 1, column 'w': '1.250' is not a number with the decimal mark ','" in refusal(line)
    write("rows.csv", "label;score;w\n1;0,5;1.250,5\n")
    assert "thousands separators" in refusal(line)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_late_fraction_is_not_rounded(kind, small_chunks):
    labels, scores = [1, 0] * 15_000 + [1], [1, 0] * 15_000 + [0.4]
    form = "{},{}\n" if kind == "csv" else '{{"label": {}, "score": {}}}\n'
    header = "label,score\n" if kind == "csv" else ""
    name = write(f"rows.{kind}", header + "".join(map(form.format, labels, scores, strict=True)))
    assert metrics(f"score {name} {COLUMNS}") == expected(ct.Binary(), labels, scores)


@pytest.mark.slow
@pytest.mark.parametrize("late", ["1,0.5\r\n", " \n1,0.5\n"])
def test_late_untidy_lines_lose_and_repeat_nothing(late, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    rows = 1_500_000  # so that some have been counted by then
    write("rows.csv", "label,score\n" + "1,0.7500000000000000\n" * rows + late + "0,0.2\n")
    values = metrics(f"score rows.csv {COLUMNS}")
    assert (values["support/class/1"], values["support/class/0"]) == (rows + 1, 1)
    assert not list(Path("scratch").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_titles_quotes_and_line_ends(seed):
    choose = random.Random(seed).choice
    delimiter, ends = choose(",;\t"), choose([["\n"], ["\r\n"], ["\n", "\r\n", "\r"]])
    spellings = {"#a": "#a", "NA": "NA", '"b,;c"': "b,;c", '"5"" d"': '5" d', "'e'": "'e'"}
    cells = [choose(list(spellings)) for _ in range(choose([5, 70]))] + ["#a", "NA"]
    lines = [choose(["Title", "", " ", "a, b; c", '"t', delimiter]) for _ in range(choose([0, 2]))]
    lines.append(f"y{delimiter}p")
    for cell in cells:
        lines += [*choose([[], [], [""], [" "], [delimiter]]), f"{cell}{delimiter}{cell}"]
    write("rows.csv", "".join(line + choose(ends) for line in lines))
    labels = [spellings[cell] for cell in cells]
    wanted = expected(ct.Multiclass(sorted({*labels})), labels, predictions=labels)
    assert metrics("score rows.csv --labels y --predictions p") == wanted


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_names_of_files_and_columns_stay_text(suffix):
    label, score = 'it\'s "y"); --', "p.[0]/$path *"
    frame = FRAME.set_axis([label, score], axis=1)
    content = {
        ".csv": frame.to_csv(index=False),
        ".jsonl": frame.to_json(orient="records", lines=True),
        ".parquet": frame.to_parquet(),
    }[suffix]
    write(f"a1{suffix}", "what a pattern would match")
    columns = f"--labels {shlex.quote(label)} --scores {shlex.quote(score)}"
    for stem in "a[1]", "a?", "a*", "**/{a,b}", 'it\'s "a"', "~/é 葱", "a\\b":
        assert metrics(f"score {write(stem + suffix, content)} {columns}") == clean_result(), stem


@pytest.mark.parametrize("name", ["a\\[1].csv", "caf\udce9.csv"], ids=ascii)
def test_names_that_duckdb_would_misread_are_refused(name):
    write("a/[1].csv", CLEAN)
    assert refusal(f"score {write(name, CLEAN)} {COLUMNS}").endswith("rename it")


def test_files_may_differ_in_format_and_column_order():
    write("a.csv", "label,score\n1,0.75\n")
    write("b.csv", "Score;Label\n0,5;0\n")
    write("c.parquet", FRAME[2:].to_parquet())
    write("d.csv", "label,score\n")
    assert metrics(f"score a.csv b.csv c.parquet d.csv {COLUMNS}") == clean_result()


SEVEN_TENTHS = {
    "float16": pa.array(np.float16([0.7])),
    "float32": pa.array(np.float32([0.7])),
    "float64": pa.array([0.7]),
    "decimal": pa.array([Decimal("0.7")], pa.decimal128(38, 18)),
    "wide decimal": pa.array([Decimal("0.7")], pa.decimal256(76, 38)),
}


@pytest.mark.slow
@pytest.mark.parametrize("first", SEVEN_TENTHS)
@pytest.mark.parametrize("second", SEVEN_TENTHS)
def test_scores_of_any_two_types_reach_their_threshold(first, second):
    scores = ("p", SEVEN_TENTHS[first]), ("q", SEVEN_TENTHS[second])
    write("rows.parquet", parquet(("a", [1]), ("b", [1]), *scores))
    line = "score rows.parquet --labels a b --scores p q --threshold"
    assert metrics(f"{line} 0.7")["recall/micro"] == 1
    assert metrics(f"{line} 0.702")["recall/micro"] == 0


def test_a_float16_score_that_rounds_down_reaches_its_threshold():
    write("rows.parquet", parquet(("label", [1]), ("score", np.float16([0.1]))))
    assert metrics(f"score rows.parquet {COLUMNS} --threshold 0.1")["recall"] == 1


@pytest.mark.parametrize(
    ("kind", "places"), [(pa.decimal128(38, 18), 18), (pa.decimal256(76, 38), 12)], ids=str
)
def test_decimals_tie_with_the_same_digits_in_text(kind, places):
    draws = np.random.default_rng(0).integers(0, 10**places, 500).tolist()
    scores = [Decimal(draw).scaleb(-places) for draw in draws]
    write("a.parquet", parquet(("label", [1] * 500), ("score", pa.array(scores, kind))))
    write("b.csv", "label,score\n" + "".join(f"0,{score}\n" for score in scores))
    assert metrics(f"score a.parquet b.csv {COLUMNS}")["roc_auc"] == 0.5


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_large_integer_scores_are_refused_only_if_they_would_tie(kind):
    def line(low, high):
        rows = [{"label": 0, "score": low}, {"label": 1, "score": high}]
        content = {
            "csv": f"label,score\n0,{low}\n1,{high}\n",
            "jsonl": "\n".join(map(json.dumps, rows)),
            "parquet": parquet(("label", [0, 1]), ("score", [low, high])),
        }
        return f"score {write(f'rows.{kind}', content[kind])} {COLUMNS} --score-type raw"

    assert "row 2, column 'score': '9007199254740993' would tie" in refusal(line(2**53, 2**53 + 1))
    assert metrics(line(2**60 + 1, 2**63 - 1))["roc_auc"] == 1
    assert metrics(line(2**60 + 1, 2**60 + 1))["roc_auc"] == 0.5


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_columns_that_differ_only_in_case_are_two(kind):
    line = f"score rows.{kind} --labels label --predictions Label"
    write(f"rows.{kind}", SAME[f"other-case-first.{kind}"])
    assert metrics(line)["accuracy"] == 0
    write(f"rows.{kind}", {"csv": CLEAN, "jsonl": JSONL, "parquet": FRAME.to_parquet()}[kind])
    assert "'label' and 'Label' are one column" in refusal(line)


def test_text_stored_as_bytes_is_that_text():
    write("rows.parquet", parquet(("y", ["é".encode(), b"z"]), ("h", ["é", "z"])))
    assert metrics("score rows.parquet --labels y --predictions h")["accuracy"] == 1


def test_a_stored_nan_is_no_class():
    write("rows.parquet", parquet(("label", [1, float("nan")]), ("score", [0.5, 0.5])))
    line = f"score rows.parquet {COLUMNS} --positive 1"
    assert "row 2, column 'label': has no value" in refusal(line)


@pytest.mark.parametrize(
    "content", ['{"y": ["a", "b"], "h": ["b", "a"]}', '{"y": {"0": 1, "1": 0}, "h": {"0": 1}}']
)
def test_lists_of_labels_are_not_taken_for_classes(content):
    line = f"score {write('rows.json', content)} --labels y --predictions h"
    assert "looks like a list of labels" in refusal(line)


def test_a_copy_of_a_file_is_counted_only_on_request():
    for name in "a.csv", "b.csv":
        write(name, CLEAN)
        write(f"empty-{name}", "label,score\n")
    write("same-size.csv", CLEAN.replace("0.75", "0.85"))
    line = f"score a.csv same-size.csv empty-a.csv empty-b.csv b.csv {COLUMNS}"
    assert refusal(line).startswith("b.csv: is a copy of a.csv")
    assert metrics(f"{line} --allow-copies")["support/class/1"] == 6


def test_duckdb_fetches_no_extensions():
    with Engine() as engine:
        scan = Scan("rows.csv", "rows.csv", "read_csv", {})
        query = (
            "SELECT current_setting('autoinstall_known_extensions'), "
            "current_setting('autoload_known_extensions'), $path"
        )
        assert engine.rows(scan, query) == [(False, False, str(Path("rows.csv").resolve()))]
