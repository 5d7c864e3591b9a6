"""`compare`, `--intervals` and `--ids` give what the library gives, and gates can test it."""

import math

import numpy as np
import pandas as pd
import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 120)
OLD = (RNG.random(120) * 0.85 + 0.15 * Y).round(3)
NEW = (0.8 * OLD + 0.15 * Y + 0.05 * RNG.random(120)).round(3)
USERS, SITES = np.arange(120) // 3, np.array(["a", "b"])[np.arange(120) % 2]
FRAME = pd.DataFrame({"y": Y, "new": NEW, "old": OLD, "user": USERS, "site": SITES})
COLUMNS = "compare rows.csv --labels y --scores new old"


@pytest.fixture(autouse=True)
def rows(in_empty_directory):
    FRAME.to_csv("rows.csv", index=False)


def compared(new, old, **options):
    reports = (ct.evaluate(Y, each, intervals=True, **options) for each in (new, old))
    values = ct.compare(*reports).to_dict(per_class=True)
    return {key: value if math.isfinite(value) else None for key, value in values.items()}


def test_columns_files_and_states_agree():
    wanted = pytest.approx(compared(NEW, OLD, ids=USERS))
    assert metrics(f"{COLUMNS} --ids user") == wanted
    FRAME.rename(columns={"new": "p"}).to_parquet("new.parquet")
    FRAME.rename(columns={"old": "p"}).sample(frac=1, random_state=0).to_csv("old.csv")
    assert metrics("compare new.parquet old.csv --labels y --scores p --ids user") == wanted
    for file in "new.parquet", "old.csv":
        assert run(f"score {file} --labels y --scores p --ids user --save {file[:3]}").status == 0
    assert metrics("compare new old") == wanted
    assert run("compare new old").out == f"{ct.compare(ct.load('new'), ct.load('old'))}\n"
    assert metrics("compare new old")["paired"] == 1


def test_by_slice_and_without_ids():
    assert metrics(f"{COLUMNS} --by site") == compared(NEW, OLD, by=SITES)
    assert "By slice: F1" in run(f"{COLUMNS} --by site --metric f1").out


def test_several_columns_a_model_lists_and_predictions():
    new, old = (np.stack((1 - each, each), 1) for each in (NEW, OLD))
    FRAME.assign(new_0=new[:, 0], new_1=NEW, old_0=old[:, 0], old_1=OLD).to_parquet("wide.parquet")
    line = "compare wide.parquet --labels y --scores new_0 new_1 old_1 old_0"
    assert "pass --classes" in refusal(line)
    assert metrics(f"{line} --classes 0 1") == compared(new, old, task="multiclass")
    FRAME.assign(new=new.tolist(), old=old.tolist()).to_parquet("lists.parquet")
    assert metrics("compare lists.parquet --labels y --scores new old") == compared(NEW, OLD)
    write("hard.csv", "y,a,b\ncat,cat,fox\ndog,dog,dog\n")  # Only the old model says fox.
    assert metrics("compare hard.csv --labels y --predictions a b")["accuracy"] == 0.5


def test_a_model_may_be_compared_with_itself():
    FRAME.to_csv("copy.csv", index=False)
    for other in "copy.csv", "rows.csv":
        assert metrics(f"compare rows.csv {other} --labels y --scores new") == compared(NEW, NEW)


@pytest.mark.parametrize(
    ("ids", "written"),
    [
        (USERS, USERS * 1.0),
        (USERS - 20, [f" {user - 20}" for user in USERS]),
        ([f"0{user}" for user in USERS],) * 2,
        ([user if user % 2 else f"ü{user}" for user in USERS.tolist()],) * 2,
    ],
    ids=["floats", "padded", "codes", "mixed"],
)
def test_ids_are_those_of_the_library(ids, written):
    FRAME.assign(user=written).to_csv("rows.csv", index=False)
    wanted = expected(ct.Binary(intervals=True), Y, NEW, ids=np.array(ids, object))
    assert metrics("score rows.csv --labels y --scores new --ids user") == wanted


@pytest.mark.parametrize("kind", ["Int64", "float64", "string"])
def test_a_row_needs_an_id_unless_it_is_left_out(kind):
    users = FRAME.user.astype(kind).where(FRAME.index != 4)
    FRAME.assign(user=users, w=users.notna() * 1).to_parquet("rows.parquet")
    line = "score rows.parquet --labels y --scores new --ids user"
    assert "row 5, column 'user': has no value" in refusal(line)
    assert run(f"{line} --weights w").status == 0


def test_intervals_show_when_asked_for():
    line = "score rows.csv --labels y --scores new"
    assert "roc_auc/ci_low" not in metrics(f"{line} --save plain")
    assert metrics(f"{line} --intervals --save kept") == expected(ct.Binary(intervals=True), Y, NEW)
    assert metrics("report kept") == metrics(f"{line} --intervals")
    report = ct.load("plain").compute()
    assert metrics("report plain --intervals")["roc_auc/ci_low"] == report.roc_auc().interval()[0]
    assert run("report plain --intervals").out == f"{report.table(intervals=True)}\n"
    assert "--intervals" in refusal("merge plain kept -o both")
    assert metrics("compare kept plain")["paired"] == 0
    assert "score with --intervals" in refusal("report plain --require 'roc_auc/macro/ci_low>0'")


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("roc_auc/ci_low>0", 0),
        ("roc_auc/ci_high<0", 1),
        ("roc_auc>0.5", 1),
        ("roc_auc/new>0.5", 0),
        ("roc_auc/old>0.8", 1),
        ("roc_auc/p_value<0.001", 0),
        ("paired>=1", 0),
        ("slice/a/roc_auc/class/1/ci_low>0", 0),
        ("slice/*/roc_auc/ci_low>0", 0),
        ("slice/*/roc_auc<0", 1),
    ],
)
def test_gates_on_differences(test, status):
    assert run(f"{COLUMNS} --by site --require '{test}'").status == status


def test_a_binned_models_value_must_pass_at_both_bounds():
    line = f"{COLUMNS} --bins 16"
    status, _, err = run(f"{line} --require 'roc_auc/new>={metrics(line)['roc_auc/new']}'")
    assert (status, "more --bins would tell" in err) == (1, True)


def test_every_slice():
    write("g.csv", "y,p,g\n1,0.9,a\n1,0.9,b\n1,0.1,b\n0,0.1,c\n")
    line = "score g.csv --labels y --scores p --by g --require"
    status, _, err = run(f"{line} 'slice/*/recall>=0.5'")
    assert (status, err.endswith("skips 1 of 3 slices where it is undefined: c\n")) == (0, True)
    status, _, err = run(f"{line} 'slice/*/recall>0.5'")
    assert (status, err.endswith("failed: in b it is 0.5\n")) == (1, True)
    status, _, err = run(f"{line} 'slice/*/roc_auc>0'")
    assert (status, err.endswith("undefined in every slice\n")) == (1, True)
    assert "there is no metric" in refusal(f"{line} 'slice/*/recal>0'")
    assert "score with --by" in refusal("score g.csv --labels y --scores p --require slice/*/f1>0")


def test_a_slice_that_one_model_lacks_is_named():
    FRAME[FRAME.site == "a"].to_csv("less.csv")
    line = "compare less.csv rows.csv --labels y --scores new --by site --require slice/*/f1>=0"
    assert run(line).err.endswith("skips 1 of 2 slices where it is undefined: b\n")


def test_binning_bounds_are_no_confidence_limits():
    line = "score rows.csv --labels y --scores new --by site --require"
    for key in "roc_auc/low", "slice/a/roc_auc/macro/high", "slice/*/roc_auc/class/1/low":
        assert "/ci_" in refusal(f"{line} '{key}>=0.1'")
    assert "roc_auc/ci_low" in refusal(f"{COLUMNS} --require roc_auc/low>0")
    low = ct.evaluate(Y, NEW).roc_auc().interval()[0]
    assert run(f"{line} 'roc_auc/ci_low>={low}'").status == 0
    assert run(f"{line} 'roc_auc/ci_low>={low + 0.001}'").status == 1
    write("levels.csv", "y,h\nlow,low\nhigh,low\n")
    line = "score levels.csv --labels y --predictions h --require"
    assert [run(f"{line} recall/class/{name}>=1").status for name in ("low", "high")] == [0, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare a", "name two saved states"),
        ("compare a b --by site", "--by is for predictions"),
        ("compare a b --threshold 0.3", "--threshold is for predictions"),
        ("compare a b", "a and b: cannot compare tallies whose classes differ"),
        ("compare a c", "cannot compare a binary tally with a multiclass one"),
        ("compare a a --metric nope", "--metric nope: there is no metric"),
        ("compare rows.csv a", "not a saved tally"),
        ("compare rows.csv rows.csv", "to compare files of predictions, pass --labels"),
        ("compare rows.csv --labels y", "--scores --predictions is required"),
        ("compare rows.csv --labels y --scores new", "odd number of columns"),
        ("compare a b c --labels y --scores new", "name one file or folder"),
    ],
)
def test_refusals(line, message):
    for name, tally in ("a", ct.Binary()), ("b", ct.Binary(["x", "y"])), ("c", ct.Multiclass(3)):
        tally.save(name)
    assert message in refusal(line)


def test_slices_on_one_side_only():
    for name, by in ("a", "--by site"), ("b", ""):
        run(f"score rows.csv --labels y --scores new --intervals {by} --save {name}")
    status, out, err = run("compare a b")
    assert (status, "Paired" in out, "only a has slices" in err) == (0, True, True)


def test_files_in_two_orders_are_told_how_to_pair():
    FRAME[::-1].to_csv("reversed.csv")
    line = "compare rows.csv reversed.csv --labels y --scores new --intervals"
    assert "to pair them, pass --ids" in run(line).err
    assert metrics(f"{line} --ids user")["paired"] == 1


@pytest.mark.parametrize("line", [COLUMNS, "score rows.csv --labels y --scores new"])
def test_a_cut_table_names_the_option_that_shows_all(line):
    assert "40 slices; --all shows all" in run(f"{line} --by user").out
    assert "shows all" not in run(f"{line} --by user --all").out


@pytest.mark.parametrize("line", ["report wide", "compare wide wide"])
def test_all_shows_every_class_beside_slices(line):
    sliced = ct.Sliced(ct.Multiclass(30))
    sliced.update([*range(30)], predictions=[*range(30)], by="x")
    sliced.save("wide")
    assert "30 classes; --all shows all" in run(line).out
    assert "shows all" not in run(f"{line} --all").out


def test_scores_as_labels_are_named():
    assert "looks like a score" in refusal("score rows.csv --labels new --scores y")
