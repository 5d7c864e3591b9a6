"""What `accumulate` does on any engine. A test class inherits it, and gives two fixtures.

`accumulate` is the engine's function; `spread(data, partitions)` makes its kind of data frame.
"""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from frameworks.samples import NAMES, filled, three_classes

import classtally as ct
from classtally import settings

ROWS = 600
LABELS, SCORES = three_classes(ROWS)
DATA = pd.DataFrame(
    {
        "label": LABELS,
        "name": np.array(NAMES)[LABELS],
        **dict(zip(NAMES, SCORES.T, strict=True)),
        "is `cat`.v1": LABELS == 0,
        "is dog": LABELS == 1,
        "all": list(SCORES),
        "weight": np.arange(ROWS) % 3,
        "region": np.array(["eu", "us"])[np.arange(ROWS) // 400],
        "time": 1e9 + np.arange(ROWS),
        "row": np.arange(ROWS),
    }
)
TEMPLATE = ct.Multiclass(NAMES)
WHOLE = filled(TEMPLATE, LABELS, SCORES)

KEYS = {
    "text": pd.Series(["", "a", None]),
    "number": pd.Series([2**60, 2**60 + 1, None], dtype="Int64"),
    "fraction": pd.Series([0.5, 1, None]),
    "flag": pd.Series([False, True, None], dtype="boolean"),
    "day": pd.Series([date(2024, 3, 1), date(2024, 3, 2), None]),
    "instant": pd.Series(pd.to_datetime(["2024-03-01 00:00Z", "2024-03-01 09:30Z", None])),
    "category": pd.Series(["x", "y", None], dtype="category"),
}
# The first partition has no null, and the last nothing else.
KEYED = DATA[["row", "label", "region", *NAMES]].join(
    pd.DataFrame(KEYS).iloc[np.minimum(DATA.row // 150 + DATA.row % 2, 2)].reset_index(drop=True)
)


class Accumulating:
    @pytest.fixture(scope="class")
    @classmethod
    def frame(cls, spread):
        return spread(DATA, 5)

    @pytest.mark.parametrize(
        "scores", [NAMES, NAMES[::-1], pd.Index(NAMES), np.array(NAMES), "all"], ids=str
    )
    def test_a_column_a_class_in_any_order_or_one_of_arrays(self, accumulate, frame, scores):
        assert accumulate(frame, TEMPLATE, labels="name", scores=scores) == WHOLE

    def test_binary_with_weights_and_an_awkward_column_name(self, accumulate, frame):
        total = accumulate(frame, ct.Binary(), labels="is `cat`.v1", scores="cat", weights="weight")
        assert total == filled(ct.Binary(), LABELS == 0, SCORES[:, 0], weights=DATA.weight)

    def test_ids_give_the_intervals_of_one_process(self, accumulate, frame):
        template = ct.Multiclass(NAMES, intervals=True)
        for name in "row", "name":
            total = accumulate(frame, template, labels="label", scores=NAMES, ids=name)
            whole = filled(template, LABELS, SCORES, ids=DATA[name].tolist())
            assert total == whole and ct.compare(total, whole).paired
        with pytest.raises(ct.InputError, match="intervals=True"):
            accumulate(frame, TEMPLATE, labels="label", scores=NAMES, ids="row")

    def test_multilabel(self, accumulate, frame):
        template, labels = ct.Multilabel(2, bins=16), ["is `cat`.v1", "is dog"]
        total = accumulate(frame, template, labels=labels, scores=NAMES[:2])
        assert total == filled(template, DATA[labels], SCORES[:, :2])

    def test_hard_predictions_from_a_column_used_twice(self, accumulate, frame):
        total = accumulate(frame, TEMPLATE, labels="label", predictions="weight", mask="weight")
        assert total == filled(TEMPLATE, LABELS, predictions=DATA.weight, mask=DATA.weight)

    def test_slices_over_time(self, accumulate, frame):
        template = ct.Window(ct.Sliced(TEMPLATE), span=1200, step=120)
        total = accumulate(frame, template, labels="label", scores=NAMES, by="region", at="time")
        assert total.count == ROWS
        assert total == filled(template, LABELS, SCORES, by=DATA.region, at=DATA.time)

    @pytest.fixture(scope="class")
    @classmethod
    def keyed(cls, spread):
        return spread(KEYED, 4)

    @pytest.mark.parametrize("by", ["day", ["text"], ["region", *KEYS]], ids=str)
    def test_keys_of_any_kind_in_one_column_or_several(self, accumulate, keyed, by):
        total = accumulate(keyed, ct.Sliced(TEMPLATE), labels="label", scores=NAMES, by=by)
        wanted = filled(ct.Sliced(TEMPLATE), LABELS, SCORES, by=KEYED[by])
        reports = total.compute()
        assert [*reports] == [*wanted.compute()] and total == wanted
        assert reports.overall.to_dict() == WHOLE.compute().to_dict()
        for name in reports.columns[1:]:
            assert [*reports.by(name)] == [*KEYS[name][:2], None]

    def test_binned_slices(self, accumulate, keyed):
        template, by = ct.Sliced(TEMPLATE.rebin(16)), ["region", "text"]
        total = accumulate(keyed, template, labels="label", scores=NAMES, by=by)
        assert total == filled(template, LABELS, SCORES, by=KEYED[by])

    def test_rows_already_held_count_once_and_stay_as_they_were(self, accumulate, frame):
        held = filled(TEMPLATE, LABELS[:7], SCORES[:7])
        assert accumulate(frame, held, labels="label", scores=NAMES) == ct.merge([held, WHOLE])
        assert held.count == 7

    @pytest.mark.parametrize("rows", [0, 130])
    def test_empty_partitions(self, accumulate, frame, rows):
        total = accumulate(frame[frame.row < rows], TEMPLATE, labels="label", scores=NAMES)
        assert total == filled(TEMPLATE, LABELS[:rows], SCORES[:rows])

    @pytest.fixture
    def small_auto(self, monkeypatch):
        """From 500 rows of three classes, "auto" keeps 16 bins. Only the driver is told."""
        monkeypatch.setattr(settings, "AUTO_EXACT_SCORES", 3 * 499)
        monkeypatch.setattr(settings, "AUTO_MAX_BINS", 16)

    @pytest.fixture
    def merged_bins(self, monkeypatch):
        """The `bins` of each state that is merged on the driver."""
        seen, merge = [], ct.Multiclass.merge

        def watched(tally, *others):
            seen.extend(other.settings.bins for other in others)
            merge(tally, *others)

        monkeypatch.setattr(ct.Multiclass, "merge", watched)
        return seen

    def test_a_large_job_is_binned_from_the_start(self, accumulate, frame, small_auto, merged_bins):
        total = accumulate(frame, TEMPLATE, labels="label", scores=NAMES)
        assert set(merged_bins) == {16}
        assert total.settings.bins == "auto" and total == filled(TEMPLATE, LABELS, SCORES)

    def test_rows_already_held_can_make_a_job_large(
        self, accumulate, frame, small_auto, merged_bins
    ):
        held = filled(TEMPLATE, LABELS[200:], SCORES[200:])
        total = accumulate(frame[frame.row < 200], held, labels="label", scores=NAMES)
        assert set(merged_bins) == {16}
        assert total == filled(TEMPLATE, LABELS, SCORES)

    def test_a_job_that_only_looks_large_stays_exact(self, accumulate, frame, small_auto):
        total = accumulate(frame, TEMPLATE, labels="label", scores=NAMES, weights="weight")
        assert total.count == 400
        assert total == filled(TEMPLATE, LABELS, SCORES, weights=DATA.weight)

    def test_a_bad_value_raises_input_error_on_the_driver(self, accumulate, frame):
        with pytest.raises(ct.InputError, match=r"scores\[\d+\] is .*score_type") as caught:
            accumulate(frame, ct.Binary(), labels="is dog", scores="time")
        assert (caught.value.argument, caught.value.row) == ("scores", 0)

    def test_partitions_that_cannot_merge_raise_merge_error(self, accumulate, frame):
        template = ct.Sliced(TEMPLATE, max_slices=200)
        with pytest.raises(ct.MergeError, match="max_slices=200"):
            accumulate(frame, template, labels="label", scores=NAMES, by="row")

    def test_columns_that_differ_only_in_case(self, accumulate, spread):
        frame = spread(DATA[["row", "label", *NAMES]].assign(Label=0), 2)
        assert accumulate(frame, TEMPLATE, labels="label", scores=NAMES) == WHOLE

    def test_prefixed_columns_are_matched_by_name(self, accumulate, spread):
        names = {"cat": "p_lo", "dog": "p_mid", "fox": "p_hi"}
        frame, template = spread(DATA.rename(columns=names), 2), ct.Multiclass(["lo", "mid", "hi"])
        total = accumulate(frame, template, labels="label", scores=["p_hi", "p_lo", "p_mid"])
        assert total == filled(template, LABELS, SCORES)

    def test_the_columns_of_two_models_are_refused(self, accumulate, frame):
        with pytest.raises(ct.InputError, match="sum to 1"):
            accumulate(frame, ct.Binary(), labels="is dog", scores=["cat", "dog"])

    @pytest.mark.parametrize("listed", [False, True])
    def test_one_column_must_not_be_the_negative_class(self, accumulate, spread, listed):
        frame = spread(DATA.rename(columns={"cat": "no", "dog": "yes"}), 2)
        template = ct.Binary(classes=["no", "yes"])
        no, yes = (["no"], ["yes"]) if listed else ("no", "yes")
        with pytest.raises(ct.InputError, match="yes"):
            accumulate(frame, template, labels="is dog", scores=no)
        total = accumulate(frame, template, labels="is dog", scores=yes)
        assert total == filled(template, LABELS == 1, SCORES[:, 1])

    @pytest.mark.parametrize("first", [1, 400])
    def test_a_null_list_is_refused_unless_its_row_is_masked(self, accumulate, spread, first):
        kept = DATA.row >= first
        frame = spread(DATA.assign(all=DATA["all"].where(kept, None), kept=kept), 2)
        total = accumulate(frame, TEMPLATE, labels="label", scores="all", mask="kept")
        assert total == filled(TEMPLATE, LABELS[first:], SCORES[first:])
        with pytest.raises(ct.InputError, match="scores"):
            accumulate(frame, TEMPLATE, labels="label", scores="all")

    @pytest.mark.parametrize("scores", ["p", ["p"], ["q", "p"]], ids=str)
    def test_a_nullable_float32_at_the_threshold_is_positive(self, accumulate, spread, scores):
        p, q = (pd.array([value, None, value], "Float32") for value in (0.7, 0.3))
        frame = spread(pd.DataFrame({"row": range(3), "y": 1, "p": p, "q": q, "w": [1, 0, 1]}), 1)
        total = accumulate(frame, ct.Binary(threshold=0.7), labels="y", scores=scores, mask="w")
        assert (total.count, total.compute().recall().value) == (2, 1)

    def test_a_window_keeps_only_the_newest_rows_of_all_partitions(self, accumulate, frame):
        template = ct.Window(TEMPLATE, span=60, step=10)
        total = accumulate(frame, template, labels="label", scores=NAMES, at="time")
        assert total.count == 60 and total == filled(template, LABELS, SCORES, at=DATA.time)

    @pytest.mark.parametrize(
        ("tally", "columns", "words"),
        [
            (TEMPLATE, {"scores": ["cat", "dgo", "fox"]}, "scores='dgo' is not the name of a col"),
            (TEMPLATE, {"scores": []}, r"scores=\[\] is not the name of a column"),
            (TEMPLATE, {}, "name the columns of labels=, and of scores="),
            (TEMPLATE, {"scores": NAMES, "by": "region"}, "a Multiclass takes no by="),
            (ct.Sliced(TEMPLATE), {"scores": NAMES}, "name their column with by="),
            (ct.Sliced(TEMPLATE), {"scores": NAMES, "by": ["row", "row"]}, "name each once"),
            (ct.Multiclass, {"scores": NAMES}, "pass a tally"),
        ],
    )
    def test_wrong_arguments_name_their_remedy(self, accumulate, frame, tally, columns, words):
        with pytest.raises(ct.InputError, match=words):
            accumulate(frame, tally, labels="label", **columns)

    def test_a_pandas_frame_is_refused(self, accumulate):
        with pytest.raises(ct.InputError, match="frame is a DataFrame; pass a"):
            accumulate(DATA, TEMPLATE, labels="label", scores=NAMES)
