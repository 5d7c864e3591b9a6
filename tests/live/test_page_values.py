import time

import numpy as np
import pytest

import classtally as ct
from classtally.live import trend
from live.helpers import CLASSES, STEP, ask, filled, rows


def page_of(tally, query=""):
    with ct.serve(tally, port=0) as dashboard:
        return ask(f"{dashboard.url}/api/page?{query}")["figures"]


def test_the_table_and_the_matrix_are_the_reports():
    tally = filled(500)
    page, f1 = page_of(tally), tally.compute().f1()
    assert [row["name"] for row in page["classes"]] == sorted(CLASSES, key=f1.per_class.get)
    for row in page["classes"]:
        result = f1.per_class[row["name"]]
        expected = {"value": result.value, "baseline": result.baseline}
        assert row["cells"][0] == pytest.approx(expected, rel=1e-4)
    assert page["confusion"]["counts"] == tally.compute().confusion_matrix().tolist()


def test_of_many_classes_the_worst_and_the_picked_one_are_drawn():
    tally = filled(3000, classes=100)
    best = page_of(tally)["classes"][-1]["name"]
    page, support = page_of(tally, f"class={best}"), tally.compute().support
    drawn = [row["name"] for row in page["classes"] if row["drawn"]]
    assert drawn == [*(row["name"] for row in page["classes"][:5]), best]
    assert len(page["curves"]) == 6
    matrix = page["confusion"]
    assert best in matrix["rows"]
    assert list(map(sum, matrix["counts"])) == [support[int(name)] for name in matrix["rows"]]


def test_a_tally_too_wide_for_a_matrix_still_has_a_page():
    tally = ct.Multiclass(5000)
    tally.update(np.arange(5000), predictions=np.arange(5000) // 2 * 2)
    page = page_of(tally)
    assert (page["confusion"], page["curves"], page["classCount"]) == (None, None, 5000)
    assert {row["cells"][0]["value"] for row in page["classes"]} == {0}


def test_a_real_fall_is_flagged_and_noise_is_not():
    window = ct.Window(ct.Sliced(ct.Multiclass(CLASSES)), span=2 * STEP, step=STEP)
    for back, skill in ((1, 2), (0, 0)):
        at = time.time() - back * STEP
        window.update(*rows(3000, seed=back, skill=skill), by="drifting", at=at)
        window.update(*rows(3000, seed=back), by="steady", at=at)
        window.update(*rows(9, seed=back, skill=skill), by="tiny", at=at)
    slices = {row["name"]: row for row in page_of(window)["slices"]}
    assert [name for name, row in slices.items() if row["notable"]] == ["drifting"]
    assert slices["tiny"]["change"] < -0.05
    before, after = (pane["drifting"].f1().value for pane in window.history().values())
    assert slices["drifting"]["trend"] == pytest.approx([before, after], rel=1e-4)
    assert slices["drifting"]["change"] == pytest.approx(after - before, rel=1e-4)


def test_the_history_of_a_total_stays_bounded_and_keeps_its_start():
    history, glances = trend.History(), trend.moment_of(0, filled(10).compute()).glances
    for second in range(0, 20_000, 2):
        latest = history.trend_to(trend.Moment(second, glances))
    times = [moment.time for moment in latest.moments]
    assert trend.MOST_MOMENTS / 2 <= len(times) <= trend.MOST_MOMENTS + 1
    assert (times[0], times[-1]) == (0, 19_998)
    assert np.diff(times).max() < 20_000 / 30


def test_weights_beyond_float32():
    tally = ct.Multiclass(CLASSES)
    tally.update(*rows(50), weights=np.full(50, 1e40))
    assert len(page_of(tally)["classes"]) == 3
