"""What `accumulate` does on any engine. A test class inherits it, and gives two fixtures.

`accumulate` is the engine's function; `spread(table, partitions)` makes its kind of data frame.
"""

import numpy as np
import pandas as pd
import pytest
from frameworks.samples import NAMES, filled, three_classes

import classtally as ct
from classtally import settings

ROWS = 600
LABELS, SCORES = three_classes(ROWS)
TABLE = pd.DataFrame(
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


class Accumulating:
    @pytest.fixture(scope="class")
    @classmethod
    def frame(cls, spread):
        return spread(TABLE, 5)

    @pytest.mark.parametrize(
        "scores", [NAMES, NAMES[::-1], pd.Index(NAMES), np.array(NAMES), "all"], ids=str
    )
    def test_a_column_a_class_in_any_order_or_one_of_arrays(self, accumulate, frame, scores):
        assert accumulate(frame, TEMPLATE, labels="name", scores=scores) == WHOLE

    def test_binary_with_weights_and_an_awkward_column_name(self, accumulate, frame):
        total = accumulate(frame, ct.Binary(), labels="is `cat`.v1", scores="cat", weights="weight")
        assert total == filled(ct.Binary(), LABELS == 0, SCORES[:, 0], weights=TABLE.weight)

    def test_multilabel(self, accumulate, frame):
        template, labels = ct.Multilabel(2, bins=16), ["is `cat`.v1", "is dog"]
        total = accumulate(frame, template, labels=labels, scores=NAMES[:2])
        assert total == filled(template, TABLE[labels], SCORES[:, :2])

    def test_hard_predictions_from_a_column_used_twice(self, accumulate, frame):
        total = accumulate(frame, TEMPLATE, labels="label", predictions="weight", mask="weight")
        assert total == filled(TEMPLATE, LABELS, predictions=TABLE.weight, mask=TABLE.weight)

    def test_slices_over_time(self, accumulate, frame):
        template = ct.Window(ct.Sliced(TEMPLATE), span=1200, step=120)
        total = accumulate(frame, template, labels="label", scores=NAMES, by="region", at="time")
        assert total.count == ROWS
        assert total == filled(template, LABELS, SCORES, by=TABLE.region, at=TABLE.time)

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
        assert total == filled(TEMPLATE, LABELS, SCORES, weights=TABLE.weight)

    def test_a_bad_value_raises_input_error_on_the_driver(self, accumulate, frame):
        with pytest.raises(ct.InputError, match=r"scores\[\d+\] is .*score_type"):
            accumulate(frame, ct.Binary(), labels="is dog", scores="time")

    @pytest.mark.parametrize(
        ("tally", "columns", "words"),
        [
            (TEMPLATE, {"scores": ["cat", "dgo", "fox"]}, "scores='dgo' is not the name of a col"),
            (TEMPLATE, {"scores": []}, r"scores=\[\] is not the name of a column"),
            (TEMPLATE, {}, "name the columns of labels=, and of scores="),
            (TEMPLATE, {"scores": NAMES, "by": "region"}, "a Multiclass takes no by="),
            (ct.Sliced(TEMPLATE), {"scores": NAMES}, "name their column with by="),
            (ct.Multiclass, {"scores": NAMES}, "pass a tally"),
        ],
    )
    def test_wrong_arguments_name_their_remedy(self, accumulate, frame, tally, columns, words):
        with pytest.raises(ct.InputError, match=words):
            accumulate(frame, tally, labels="label", **columns)

    def test_a_pandas_frame_is_refused(self, accumulate):
        with pytest.raises(ct.InputError, match="frame is a DataFrame; pass a"):
            accumulate(TABLE, TEMPLATE, labels="label", scores=NAMES)
