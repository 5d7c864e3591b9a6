"""Column names are matched to class names."""

import pytest

import classtally as ct
from classtally.inputs.matching import match_columns, may_be_two_models, names_negative_class

TEXT_SORTED = " ".join(sorted(f"prob_{n}" for n in range(12)))


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("columns", "classes", "order"),
    [
        ("hi lo mid", "lo mid hi", (1, 2, 0)),
        ("p_hi p_lo p_mid", "lo mid hi", (1, 2, 0)),
        ("HI_score LO_score MID_score", "lo mid hi", (1, 2, 0)),
        ("P(hi) P(lo) P(mid)", "lo mid hi", (1, 2, 0)),
        ("probHi lo_score p.mid", "lo mid hi", (1, 2, 0)),
        ("pcat pcar", "car cat", (1, 0)),
        ("p_A p_a", "a A", (1, 0)),
        ("p_new_york p_york", "York New-York", (1, 0)),
        ("p_spam p_not_spam", "not_spam spam", (1, 0)),
        ("p_c++ p_c", "c c++", (1, 0)),
        ("p_dog p_cat", "is_cat is_dog", (1, 0)),
        ("p_pos p_neu p_neg", "negative neutral positive", (2, 1, 0)),
        ("p_yes p_no", "0 1", (1, 0)),
        ("y_True y_False", "0 1", (1, 0)),
        ("p1 p0", "False True", (1, 0)),
        ("p_1 p_-1", "-1 1", (1, 0)),
        ("1.0 0.0", "0 1", (1, 0)),
        ("p02 p00 p01", "0 1 2", (1, 2, 0)),
        ("p0 p1", "y1 y0", (1, 0)),
        (TEXT_SORTED, " ".join(map(str, range(12))), (0, 1, *range(4, 12), 2, 3)),
        ("p1 p2 p3", "0 1 2", (0, 1, 2)),
        ("p3 p1 p2", "0 1 2", (1, 2, 0)),
        ("p0 p1 p2", "1 2 3", None),
        ("p0 p1 p2", "cat dog fox", None),
        ("p11 p10", "0 1", None),
        ("pos neg neu", "0 1 2", None),
        ("p_cat p_dog p_other", "cat dog fox", None),
        ("p_not_spam p_spam", "ham spam", None),
        ("p_x p_y p_z", "a b p", None),
        ("score", "no yes", None),
    ],
)
def test_order(columns, classes, order, listed):
    assert match_columns(columns.split(), classes.split(), listed=listed) == order


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        ("p_dog p_cat p_other", "cat dog fox"),
        ("p_spam p_not_spam", "ham spam"),
        ("dog dog", "cat dog"),
        (TEXT_SORTED, "a b c d e f g h i j k l"),
    ],
)
def test_names_that_contradict_the_positions(columns, classes, listed):
    with pytest.raises(ct.InputError, match="exactly its name"):
        match_columns(columns.split(), classes.split(), listed=listed)


@pytest.mark.parametrize(("columns", "classes"), [("p0 p1", "1 0"), ("a b x", "a b c")])
def test_only_lists_written_side_by_side_settle_a_doubt(columns, classes):
    assert match_columns(columns.split(), classes.split(), listed=True) is None
    with pytest.raises(ct.InputError):
        match_columns(columns.split(), classes.split())


@pytest.mark.parametrize(
    ("classes", "negative", "others"),
    [
        (("no", "yes"), "no NO p_no prob_0", "yes p_yes p no_show_score"),
        (("ham", "spam"), "ham ham_score P(Ham) p_not_spam", "spam p_not_ham score"),
        (("not spam", "spam"), "p_not_spam", "p_spam"),
        (("a", "b"), "p_a", "model_a"),
        ((0, 1), "0 prob_0 p_false p_neg", "1 p0 fold_0 prob_1 prob_10"),
    ],
)
def test_a_lone_column(classes, negative, others):
    assert all(names_negative_class(column, classes) for column in negative.split())
    assert not any(names_negative_class(column, classes) for column in [0, *others.split()])


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes")])
def test_two_models(classes):
    for columns in "champion challenger", "model_0 model_1", "p1 p2":
        assert may_be_two_models(columns.split(), classes)
    for columns in "0 1", "p0 p1", "column_0 column_1", "p_yes p_no", "a b c":
        assert not may_be_two_models(columns.split(), classes)
