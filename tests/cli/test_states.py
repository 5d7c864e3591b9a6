"""Merging saved states, reporting on them, and gating on the report."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct

LABELS, SCORES = [1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1]


def saved(name, tally, labels=LABELS, scores=SCORES, **keywords):
    tally.update(labels, scores, **keywords)
    tally.save(name)
    return tally


@pytest.mark.parametrize("by", ["", "--by g"])
def test_shards_merge_to_the_whole(by):
    write("a.csv", "y,p,g\n1,0.9,x\n0,0.6,y\n")
    write("b.csv", "y,p,g\n1,0.4,y\n0,0.1,z\n")
    write("c.csv", "y,p,g\n")
    options = f"--labels y --scores p {by}"
    for name in "abc":
        assert run(f"score {name}.csv {options} --save {name}").status == 0
    assert run("merge a b c -o all") == (0, "", "")
    whole = run(f"score a.csv b.csv {options}")
    assert run("report all") == run("report c b a") == whole


def test_bins_lets_unlike_shards_merge():
    saved("a", ct.Binary())
    saved("b", ct.Binary(bins=64))
    assert refusal("merge a b -o all") == (
        "a and b: cannot merge tallies whose bins differ: 'auto' and 64; pass --bins with the "
        "coarser setting"
    )
    assert metrics("report a b --bins 64") == expected(ct.Binary(bins=64), LABELS * 2, SCORES * 2)
    assert refusal("report b --bins 128").startswith("b: --bins 128: ")


@pytest.mark.parametrize("template", [ct.Binary(), ct.Sliced(ct.Binary())], ids=["plain", "sliced"])
def test_a_window_is_reported_as_of_its_last_rows(template):
    by = {"by": "x"} if isinstance(template, ct.Sliced) else {}
    saved("a", ct.Window(template, span=60, step=10), at=[900, 1001, 1001, 1015], **by)
    saved("b", ct.Window(template, span=60, step=10), [1], [0.5], at=time.time() + 1e6, **by)
    assert run("merge a b -o all").status == 0
    status, out, err = run("report all --json --all")
    assert (status, json.loads(out)) == (0, expected(template, LABELS[1:], SCORES[1:], **by))
    assert "the 60 s before 1970-01-01T00:17:00+00:00, with 3 of the 4 rows held" in err


def test_one_wrong_timestamp_does_not_move_a_windows_report():
    window = ct.Window(ct.Binary(), span=60, step=10)
    window.update(LABELS, SCORES, at=1000)
    window.update([1], [0.5], at=1e9)
    window.save("a")
    status, out, err = run("report a --json --all")
    assert (status, json.loads(out)) == (0, expected(ct.Binary(), LABELS, SCORES))
    assert "with 4 of the 5 rows held" in err


def test_merging_windows_says_how_many_rows_fall_out():
    saved("a", ct.Window(ct.Binary(), span=60, step=10), at=1000)
    saved("b", ct.Window(ct.Binary(), span=60, step=10), [1], [0.5], at=2000)
    note = "classtally: 4 of 5 rows are too old for the merged window\n"
    assert run("merge a b -o all") == (0, "", note)


@pytest.mark.parametrize(
    ("tally", "keywords"),
    [
        (ct.Binary(), {}),
        (ct.Sliced(ct.Binary()), {"by": "x"}),
        (ct.Window(ct.Binary(), span=60, step=10), {"at": 1000}),
    ],
    ids=["plain", "sliced", "window"],
)
def test_a_copy_of_a_shard_is_counted_only_on_request(tally, keywords):
    for name in "empty", "also-empty":
        tally.save(name)
    saved("a", tally, **keywords).save("b")
    line = "merge empty also-empty a b -o all"
    assert refusal(line).startswith("b: is a copy of a")
    assert run(f"{line} --allow-copies") == (0, "", "")
    assert ct.load("all").count == 8


@pytest.mark.parametrize("files", ["a b both", "both b a", "a both b --bins 16"])
def test_an_earlier_merge_beside_its_shards_is_refused(files):
    for name, scores in ("a", [0.1, 0.6]), ("b", [0.3, 0.2]), ("other", [0.1, 0.6, 0.3, 0.9]):
        tally = ct.Binary()
        tally.update([0, 1] * (len(scores) // 2), scores)
        tally.save(name)
    assert run("merge a b -o both") == (0, "", "")
    assert refusal(f"report {files}").startswith("both: holds just the rows of the other files")
    for line in f"{files} --allow-copies", files.replace("both", "other"):
        assert run(f"merge {line} -o all") == (0, "", "")
        assert ct.load("all").count == 8


def test_shards_of_counts_alone_may_be_equal_by_chance():
    saved("a", ct.Binary(), scores=None, predictions=LABELS).save("b")
    note = "classtally: b: has the same counts as a; both are counted\n"
    assert run("merge a b -o all") == (0, "", note)
    assert ct.load("all").count == 8


@pytest.mark.parametrize(("first", "second"), [("1", "1.0"), ("True", "true"), (1, "1")])
def test_shards_that_spell_a_slice_differently_do_not_split_it(first, second):
    saved("a", ct.Sliced(ct.Binary()), by=first)
    both = saved("b", ct.Sliced(ct.Binary()), by=second)
    assert f"{first!r} of some shards is {second!r} in others" in refusal("merge a b -o all")
    saved("b", both, by=first)
    assert run("merge a b -o all").status == 0


@pytest.mark.parametrize("other", [1, True])
def test_a_requirement_reads_the_slice_that_the_json_shows(other):
    tally = saved("a", ct.Sliced(ct.Binary()), [1], [0.9], by=other)
    saved("a", tally, [1], [0.1], by=str(other))
    recalls = {k: v for k, v in metrics("report a").items() if k.endswith("/recall")}
    assert sorted(recalls.values()) == [0, 1]
    for key, value in recalls.items():
        assert run(f"report a --require '{key}>={value}' --require '{key}<={value}'").status == 0


@pytest.mark.parametrize(
    ("first", "second", "remedy"),
    [
        ("--scores p", "--predictions y", "all with --predictions, or pass --bins off"),
        ("--scores p", "--scores p --threshold 0.3", "; score all with the same --threshold"),
        ("--scores p", "--scores p --positive 0", "; make both with the same options"),
        ("--scores p --by y", "--scores p --by y --max-slices 2", "the same --max-slices"),
        ("--scores p --by y --max-slices 2", "--scores p --by p --max-slices 2", "large enough"),
    ],
)
def test_unlike_shards_get_a_remedy_in_options(first, second, remedy):
    write("rows.csv", "y,p\n1,0.9\n0,0.2\n")
    for name, options in ("a", first), ("b", second):
        assert run(f"score rows.csv --labels y {options} --save {name}").status == 0
    assert remedy in refusal("merge a b -o all")


def test_undefined_values_are_null():
    ct.Window(ct.Binary(), span=60, step=10).save("empty")
    saved("one", ct.Binary(), [0], [0.5])
    assert metrics("report one")["roc_auc"] is None
    assert set(metrics("report empty").values()) <= {None, 0, 0.5}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("merge a other -o all", "a and other: cannot merge tallies whose classes differ"),
        ("merge a sliced -o all", "a and sliced: cannot merge Sliced into Binary"),
        ("report raw --require recall>0", "--require 'recall>0': raw scores have no default thr"),
        (
            "report hard --require roc_auc>0",
            "--require 'roc_auc>0': the scores were not kept, as only predictions were given; sco",
        ),
        ("merge a cut -o all", "cut: the saved state is damaged"),
        ("merge a ./a -o all", "./a: is the same file as a; its rows would count twice"),
        ("merge a other -o a", "a: --output would overwrite a"),
        ("merge a -o nowhere/all", "nowhere/all: the directory for --output is missing"),
        ("merge a -o .", ".: --output needs the name of a regular file"),
        ("report absent", "absent: No such file or directory"),
        ("report 'new\nline'", "new\\nline: No such file"),
        ("report .", ".: is a directory"),
        ("report pipe", "pipe: is a pipe or a device"),
        ("report rows.csv", "rows.csv: this is not a saved tally"),
        ("report a --plot a.txt", "a.txt: --plot takes a name ending in .png"),
        ("report a --require recall", "argument --require: 'recall' is not a metric, one of"),
        ("report a --plot a.png --require recal>0", "--require 'recal>0': there is no metric"),
        ("score rows.csv --labels y --scores p --save rows.csv", "rows.csv: --save would over"),
        ("score rows.csv --labels y --scores p --save b --require x>0", "--require 'x>0': there"),
        ("serve . --port 70000", "argument --port: '70000' is not a number from 0 to 65535"),
    ],
)
def test_refusals(line, message):
    write("cut", saved("a", ct.Binary()).to_bytes()[:-1])
    saved("other", ct.Binary([1, 0]))
    saved("sliced", ct.Sliced(ct.Binary()), by="x")
    saved("raw", ct.Binary(score_type="raw"))
    saved("hard", ct.Binary(), scores=None, predictions=LABELS)
    write("rows.csv", "y,p\n1,0.5\n")
    os.mkfifo("pipe")
    assert refusal(line).startswith(message)


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("recall/macro>=0.75", None),
        ("recall >= .75", None),
        ("recall/macro>0.75", "it is 0.75"),
        ("recall/class/>50K<=5e-1", None),
        ("recall/class/>50K<0.5", "it is 0.5"),
        ("recall/class/absent>=0", "it is undefined on these rows"),
        ("recall/class/absent<=1", "it is undefined on these rows"),
        ("recall/macro/skipped<=0", "it is 1.0"),
        ("support/class/low>=1", None),
        ("slice/a/accuracy>=1", None),
        ("slice/a/b/accuracy>=1", "it is 0.5"),
        ("slice/c/accuracy>=0", "there are no rows in such a slice"),
    ],
)
def test_requirements(test, reason):
    tally = ct.Sliced(ct.Multiclass(["low", ">50K", "absent"]))
    saved("a", tally, [0, 1, 1], None, predictions=[0, 1, 0], by=["a", "a/b", "a/b"])
    status, out, err = run(f"report a --require 'accuracy>0' --require '{test}'")
    assert out == f"{tally.compute()}\n"
    failure = f"classtally: requirement {test!r} failed: {reason}\n"
    assert (status, err) == ((1, failure) if reason else (0, ""))


def test_a_binned_value_must_pass_at_both_bounds():
    random = np.random.default_rng(0)
    tally = saved("a", ct.Binary(bins=16), random.random(500) < 0.5, random.random(500))
    with pytest.warns(ct.PrecisionWarning):
        result = tally.compute().roc_auc()
    assert run(f"report a --require roc_auc>={result.bounds[0]}").status == 0
    status, _, err = run(f"report a --require roc_auc>={result.value}")
    assert (status, err.endswith("more --bins would tell\n")) == (1, True)


def test_a_failed_requirement_still_saves():
    write("rows.csv", "y,p\n1,0.2\n")
    assert run("score rows.csv --labels y --scores p --save a --require recall>0").status == 1
    assert ct.load("a").count == 1


def test_web_pages():
    saved("a", ct.Sliced(ct.Binary()), by="north")
    write("rows.csv", "y,p\n1,0.2\n")
    for line, text in [
        ("report a", "north"),
        ("compare a a", "New: Binary"),
        ("score rows.csv --labels y --scores p", "Binary: 1 row"),
    ]:
        assert run(f"{line} --html page.html").status == 0
        assert text in Path("page.html").read_text("utf-8")
        assert "--html would overwrite" in refusal(f"{line} --html {line.split()[1]}")


def test_plots():
    saved("scores", ct.Sliced(ct.Binary()), by="x")
    saved("hard", ct.Binary(), scores=None, predictions=LABELS)
    assert run("report scores --plot curves.svg").status == 0
    assert all(axis in Path("curves.svg").read_text() for axis in ("false positive", "precision"))
    assert run("report hard --plot matrix.PNG").status == 0
    assert Path("matrix.PNG").read_bytes().startswith(b"\x89PNG")
