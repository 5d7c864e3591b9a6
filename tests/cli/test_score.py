"""Each task gives what the library gives for the same rows."""

import numpy as np
import pandas as pd
import pytest
from support.command import expected, metrics, refusal, run, write

import classtally as ct

PETS = ["cat", "dog", "fox"]


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def rows(request, small_chunks):
    """A frame, and the name of a file that holds it."""
    random, count = np.random.default_rng(0), 5000
    frame = pd.DataFrame(random.dirichlet([1, 1, 1], count).round(6), columns=PETS).assign(
        pet=random.choice(PETS, count),
        guess=random.choice(PETS, count),
        a=random.random(count) < 0.3,
        b=random.integers(0, 2, count),
        weight=random.integers(0, 4, count),
        place=random.choice(["01", "1", "NA"], count),
    )
    name = f"rows.{request.param}"
    if request.param == "jsonl":
        frame.to_json(name, orient="records", lines=True)
    else:
        getattr(frame, f"to_{request.param}")(name)
    return frame, name


def test_binary(rows):
    frame, name = rows
    line = f"score {name} --labels a --scores cat --score-type raw --threshold 0.3 --bins 64"
    tally = ct.Binary(score_type="raw", threshold=0.3, bins=64)
    tally.update(frame.a, frame.cat)
    assert run(f"{line} --save out") == (0, f"{tally.compute()}\n", "")
    assert ct.load("out") == tally


def test_multiclass_with_weights_and_slices(rows):
    frame, name = rows
    line = f"score {name} --labels pet --scores cat dog fox --weights weight --by place"
    tally = ct.Sliced(ct.Multiclass(PETS, bins="exact"))
    wanted = expected(tally, frame.pet, frame[PETS], weights=frame.weight, by=frame.place)
    assert metrics(line) == wanted


def test_hard_predictions(rows):
    frame, name = rows
    wanted = expected(ct.Multiclass(PETS), frame.pet, predictions=frame.guess)
    assert metrics(f"score {name} --labels pet --predictions guess") == wanted
    wanted = expected(ct.Binary(), frame.a, predictions=frame.b)
    assert metrics(f"score {name} --labels a --predictions b") == wanted


def test_multilabel(rows):
    frame, name = rows
    labels = frame[["a", "b"]].to_numpy(int)
    tally = ct.Multilabel(["a", "b"], threshold=[0.2, 0.4])
    line = f"score {name} --labels a b --scores cat dog --threshold 0.2 0.4"
    assert metrics(line) == expected(tally, labels, frame[["cat", "dog"]].to_numpy())
    wanted = expected(ct.Multilabel(["x", "y"]), labels, predictions=labels[:, ::-1])
    assert metrics(f"score {name} --labels a b --predictions b a --classes x y") == wanted


@pytest.mark.parametrize(
    ("labels", "options", "classes", "support"),
    [
        ("ham spam spam", "--scores p0 --positive spam", ("ham", "spam"), [1, 2]),
        ("Spam HAM ham", "--scores p0 --positive spam", ("HAM", "spam"), [2, 1]),
        ("spam", "--scores p0 --positive spam", ("not spam", "spam"), [0, 1]),
        ("a b b", "--scores p0 --classes b a", ("b", "a"), [2, 1]),
        ("a b b", "--scores p0 --classes b a --positive b", ("a", "b"), [1, 2]),
        ("-1 1.0 1", "--scores p0 --positive 1", (-1, 1), [1, 2]),
        ("0 1 1", "--scores p0 --positive 0", (1, 0), [2, 1]),
        ("true", "--scores p0 --positive true", (0, 1), [0, 1]),
        ("0 2 2.0", "--scores p0 p1 p2", ("p0", "p1", "p2"), [1, 0, 2]),
        ("1 3 3", "--scores p0 p1 p2 --classes 3 2 1", (3, 2, 1), [2, 0, 1]),
        ("1 01 01", "--scores p0 p1 --classes 1 01", ("1", "01"), [1, 2]),
        ("TRUE False false", "--scores p0 p1 --classes true false", ("true", "false"), [1, 2]),
        ("10 9 9.0", "--predictions y", (9, 10), [2, 1]),
        ("01 1 NA null", "--predictions y", ("01", "1", "NA", "null"), [1, 1, 1, 1]),
        ("é e\u0301 z", "--predictions y", ("z", "é"), [1, 2]),
        ("1 NA", "--predictions y --classes 1 NA", ("1", "NA"), [1, 1]),
        ("a. b a", "--predictions y --classes a b", ("a", "b"), [2, 1]),
        (". .. a", "--predictions y", (".", "..", "a"), [1, 1, 1]),
        ("[PAD] [UNK]", "--predictions y", ("[PAD]", "[UNK]"), [1, 1]),
        ("a A A", "--predictions y --classes a A", ("a", "A"), [1, 2]),
        ("a A A", "--predictions y --classes a b", ("a", "b"), [3, 0]),
        ("a b b", "--predictions y --positive a", ("b", "a"), [2, 1]),
    ],
)
def test_classes(labels, options, classes, support):
    write("rows.csv", "y,p0,p1,p2\n" + "".join(f"{y},0.2,0.3,0.5\n" for y in labels.split()))
    assert run(f"score rows.csv --labels y {options} --save out").status == 0
    found = ct.load("out").compute().support
    assert list(found.items()) == list(zip(classes, support, strict=True))


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("ham spam", "--scores p1", "row 1, column 'y': 'ham' is not 0, 1, true or false; name"),
        ("1 2", "--scores p1", "with --positive"),
        ("a b NA", "--scores p1 --positive a", "row 3, column 'y': 'NA' is neither --positive"),
        ("1 2", "--scores p1 p2 p3", "row 1, column 'y': '1' is not one of the classes (p1, p2"),
        ("a c", "--predictions y --classes a b", "row 2, column 'y': 'c' is not one of --classes"),
        ("cat Cat dog", "--predictions y", "'Cat' and 'cat' may be one class or two"),
        ("cat dog dog.", "--predictions y", "'dog.' and 'dog' may be one class or two"),
        ("a b \uff42", "--predictions y", "'\uff42' and 'b' may be one class or two"),
        ("1 2 1.000", "--predictions y", "'1.000' and '1' may be one class or two"),
        ("0 1 NA", "--predictions y", "'NA' among numbers looks like a missing value"),
        ("TRUE FALSE nan", "--predictions y", "'nan' among numbers looks like a missing value"),
        ("a b y", "--predictions y", "remove the repeated header"),
        ("a", "--predictions y", "the only class is a; list them all with --classes"),
        ("0 1", "--predictions p1", "column 'p1': '0.2' looks like a score"),
        ("0 1", "--scores p1,p2", "put spaces between names, not commas"),
        ("0 1", "--scores p1 p1", "--scores names 'p1' twice"),
        ("0 1", "--scores p1 p2 --classes a", "--classes has 1 names for 2 columns"),
        ("0 1", "--scores p1 p2 --positive 1", "--positive is for one column"),
        ("0 1", "--scores p1 p2 --threshold 0.5", "--threshold is not for multiclass"),
        ("0 1", "--scores p1 --threshold 2", "--score-type probability"),
        ("0 1", "--scores p1 --classes a b --positive c", "--positive c is not in --classes"),
        ("0 1", "p1 --scores p2", "--labels has 2 and --scores has 1 columns"),
        ("0 1", "p1 --scores p2 p3", "row 1, column 'p1': '0.2' is not 0, 1, true or false"),
        ("0 1", "--scores p1 --weights bad", "row 1, column 'bad': '-inf' is not a weight"),
        ("0 1", "--scores p1 bad --classes 0 1", "column 'bad': '-inf' is not a probability"),
        ("0 1", "--scores bad top --score-type logit", "'top': 'inf' leaves the row with no soft"),
        ("0 1", "--scores p1 --by y --max-slices 1", "or pass a larger --max-slices"),
        ("0 1", "--scores p1 --by y --by y", "--by y y: name each column once"),
        ("0 1", "--scores p1 --by p2 P2", "'p2' and 'P2' are one column"),
        ("0 1", "--scores p1 --by y p2 --max-slices 1", "--by y p2: this would make 2 slices"),
        ("0 1", "--scores p1 --bins 3", "argument --bins: '3' is not auto, exact, off or a"),
        ("0 1", "", "one of the arguments --scores --predictions is required"),
    ],
)
def test_refusals(labels, options, message):
    lines = (f"{y},0.2,0.3,0.5,-inf,inf\n" for y in labels.split())
    write("rows.csv", "y,p1,p2,p3,bad,top\n" + "".join(lines))
    assert message in refusal(f"score rows.csv --labels y {options} --save out")


def test_nothing_in_a_row_of_weight_zero_is_looked_at():
    write("rows.csv", "y,p,w\n?,,0\nham,0.2,1\nspam,0.9,2\n")
    wanted = expected(ct.Binary(["ham", "spam"]), ["ham", "spam"], [0.2, 0.9], weights=[1, 2])
    assert metrics("score rows.csv --labels y --scores p --weights w --positive spam") == wanted


def test_rows_with_no_slice_are_a_slice():
    write("rows.csv", "y,p,g\n1,0.9,\n1,0.1,a\n1,0.8, a\n")
    values = metrics("score rows.csv --labels y --scores p --by g")
    assert (values["slice/None/recall"], values["slice/a/recall"]) == (1, 0.5)


@pytest.mark.parametrize("key", ["New York", "New " + "York" * 20])
def test_keys_that_look_alike_are_one_slice(key):
    spellings = [key, key.replace(" ", "\u00a0"), f"{key}\0\0", f" {key}"]
    rows = "".join(f"1,{at / 4},{spelling}\n" for at, spelling in enumerate(spellings))
    write("rows.csv", f"y,p,g\n{rows}")
    assert metrics("score rows.csv --labels y --scores p --by g")[f"slice/{key}/recall"] == 0.5


def test_slices_are_binned_once_there_are_too_many_scores(rows, small_limits):
    frame, name = rows
    assert run(f"score {name} --labels a --scores cat --by place --save out").status == 0
    binned = ct.Sliced(ct.Binary())
    binned.update(frame.a, frame.cat, by=frame.place)
    assert ct.load("out") == binned
    assert "binned curves" in str(binned.compute())


@pytest.mark.parametrize(
    ("name", "options", "key", "value"),
    [
        ("hpc_cv", "obs --scores VF F M L --by Resample", "roc_auc/macro", 0.8692636277122696),
        ("hpc_cv", "obs --scores VF F M L --weights weight", "roc_auc/macro", 0.8681372604961263),
        ("hpc_cv", "obs --predictions pred", "mcc", 0.5153081350747803),
        ("two_class_example", "truth --scores Class1 --positive Class1", "roc_auc", 0.93931385739),
        (
            "asah",
            "outcome --scores wfns --positive Poor --score-type raw",
            "roc_auc",
            0.82367886179,
        ),
    ],
)
def test_published_values(name, options, key, value, published):
    values = metrics(f"score '{published / name}.csv' --labels {options}")
    assert values[key] == pytest.approx(value, abs=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        "--labels y --scores dog cat --classes cat dog",
        "--labels y --scores p_dog p_cat --classes Cat Dog",
        "--labels is_dog --scores p_dog p_cat --classes cat dog",
        "--labels is_dog --scores p_true p_false --classes false true",
        "--labels is_dog --scores p0 p1 --classes 1 0",
        "--labels is_cat is_dog --scores p_dog p_cat",
        "--labels first second --scores p_dog p_cat --classes cat dog",
        "--labels is_dog is_cat --scores p_cat p_dog --classes cat dog --threshold .75 .85",
    ],
)
def test_columns_named_after_classes_pair_by_name(options):
    header = "y,first,second,is_cat,is_dog,cat,dog,p_cat,p_dog,p_false,p_true,p1,p0\n"
    write("rows.csv", f"{header}cat,1,0,1,0{',.9,.1' * 4}\ndog,0,1,0,1{',.2,.8' * 4}\n")
    values = metrics(f"score rows.csv {options}")
    assert values["accuracy"] == values["roc_auc/macro"] == 1


@pytest.mark.parametrize("columns", ["p_yes p_no", "p1 p0", "positive negative"])
def test_labels_0_and_1_find_their_columns_by_name(columns):
    write("rows.csv", f"y,{columns.replace(' ', ',')}\n1,.9,.1\n0,.2,.8\n")
    assert metrics(f"score rows.csv --labels y --scores {columns}")["accuracy"] == 1


@pytest.mark.parametrize("classes", ["", "--classes 0 1 2 3 4 5 6 7 8 9 10 11"])
def test_numbered_columns_sorted_as_text_pair_by_number(classes):
    frame = pd.DataFrame(np.eye(12)).add_prefix("prob_")
    frame.assign(y=range(12)).to_csv("rows.csv")
    line = f"score rows.csv --labels y --scores {' '.join(sorted(frame))} {classes}"
    assert metrics(line)["accuracy"] == 1


def test_multilabel_columns_sorted_as_text_pair_by_number():
    labels, scores = (pd.DataFrame(np.eye(12)).add_prefix(prefix) for prefix in ("y", "prob_"))
    labels.join(scores).to_csv("rows.csv")
    line = f"score rows.csv --labels {' '.join(labels)} --scores {' '.join(sorted(scores))}"
    assert metrics(line)["f1/macro"] == 1


@pytest.mark.parametrize(
    ("labels", "column", "options", "remedy"),
    [
        ("y no yes", "no", "--classes no yes", "--positive no"),
        ("y ham spam", "P_Ham", "--positive spam", "--positive ham"),
        ("y ham spam", "not_spam", "--positive spam", "--positive ham"),
        ("y 0 1", "prob_0", "", "--positive 0"),
        ("is_spam 0 1", "p_not_spam", "", "--positive 0"),
    ],
)
def test_the_negative_class_column_is_not_scored_as_the_positive(labels, column, options, remedy):
    name, negative, positive = labels.split()
    write("rows.csv", f"{name},{column}\n{negative},0.9\n{positive},0.2\n")
    line = f"score rows.csv --labels {name} --scores {column} {options}"
    assert refusal(line).endswith(remedy)
    assert metrics(f"{line} {remedy}")["roc_auc"] == 1


def test_a_column_called_0_is_a_class_only_beside_one_called_1():
    line = "score rows.csv --labels y --scores 0"
    write("rows.csv", "y,0\n1,0.9\n0,0.2\n")
    assert metrics(line)["roc_auc"] == 1
    write("rows.csv", "y,0,1\n1,0.1,0.9\n0,0.8,0.2\n")
    assert "named after the negative class" in refusal(line)


def test_a_positive_class_may_be_called_negative():
    write("rows.csv", "is_negative,p_negative\n1,0.9\n0,0.2\n")
    assert metrics("score rows.csv --labels is_negative --scores p_negative")["roc_auc"] == 1


MODELS = "y,pet,champion,challenger,third,rest,w\n1,third,.9,.8,.7,.1,1\n0,champion,.3,.1,.2,.7,1\n"


@pytest.mark.parametrize(
    "scores",
    ["champion challenger", "champion challenger third", "champion challenger --classes 0 1"],
)
def test_rival_models_are_not_taken_for_classes(scores):
    write("rows.csv", MODELS)
    message = refusal(f"score rows.csv --labels y --scores {scores}")
    assert "name no class and do not sum to 1" in message


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [
        ("--labels y --scores rest champion", 1),
        ("--labels pet --scores champion third", 0.5),
        ("--labels y --scores third champion --classes third champion", 0.5),
        ("--labels y --scores third champion --classes 0 1 --score-type raw", 0.5),
    ],
)
def test_columns_of_one_model_need_only_sum_to_1_or_name_classes(options, accuracy):
    write("rows.csv", f"{MODELS}1,third,.5,.5,.5,.9,0\n")
    assert metrics(f"score rows.csv {options} --weights w")["accuracy"] == accuracy


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ("1 2", "2.0 1.0", {"1", "2"}),
        ("1.0 1.1", "1.10 01", {"1.0", "1.1", "1.10", "01"}),
        ("True False", "true FALSE", {"True", "False"}),
    ],
)
def test_one_key_that_files_spell_differently(first, second, keys):
    for name, cells in ("a.csv", first), ("b.csv", second):
        write(name, "y,p,g\n" + "".join(f"1,0.9,{cell}\n" for cell in cells.split()))
    assert run("score a.csv b.csv --labels y --scores p --by g --save out").status == 0
    assert set(ct.load("out").compute()) == keys


def test_a_requirement_holds_right_at_its_limit():
    rows = (f"{c},{c if n < 7 else (c + 1) % 3}\n" for c in range(3) for n in range(10))
    write("rows.csv", "y,h\n" + "".join(rows))
    line = "score rows.csv --labels y --predictions h --require"
    tests = ">=0.7", "<=0.7", "<0.7", ">=0.70000001"
    assert [run(f"{line} 'recall/macro{test}'").status for test in tests] == [0, 0, 1, 1]


def test_a_negative_threshold_with_an_exponent():
    write("rows.csv", "y,z\n1,-0.0005\n0,-0.002\n")
    line = "score rows.csv --labels y --scores z --score-type logit --threshold -1e-3"
    assert metrics(line)["accuracy"] == 1
