"""What the server tells the page to draw."""

import time
from urllib.parse import urlencode

import numpy as np
import pytest

import classtally as ct
from classtally.live import page, trend
from classtally.live.monitor import Monitor
from classtally.live.sources import open_source
from classtally.report.page.moments import moment_of
from classtally.report.page.scopes import Scopes
from classtally.report.page.text import apart, label
from live.helpers import CLASSES, STEP, ask, filled, rows


def pages_of(tally):
    """Gives the figures for a query."""
    status = Monitor(open_source(tally, 0, None, "now")).status()
    return lambda query={}: page.describe(status, query)["figures"]


def names(listing):
    return [row["name"] for row in listing["rows"]]


def test_the_list_and_the_matrix_are_the_reports():
    tally = filled(500)
    with ct.serve(tally, port=0) as dashboard:
        figures = ask(f"{dashboard.url}/api/page?{urlencode({'classes.sort': '-F1'})}")["figures"]
    f1 = tally.compute().f1().per_class
    assert names(figures["classes"]) == sorted(CLASSES, key=f1.get, reverse=True)
    for row in figures["classes"]["rows"]:
        cell, result = row["cells"][0], f1[row["name"]]
        assert (cell["value"], cell["baseline"]) == (f"{result:.3f}", f"{result.baseline:.3f}")
    assert figures["confusion"]["counts"] == tally.compute().confusion_matrix().tolist()


def test_of_many_classes_the_worst_and_the_picked_one_are_listed_and_drawn():
    tally = filled(3000, classes=100)
    show, support = pages_of(tally), tally.compute().support
    worst, best = names(show()["classes"]), names(show({"classes.page": "999"})["classes"])[-1]
    figures = show({"class": best})
    assert names(figures["classes"]) == [best, *worst]
    assert {row["name"] for row in figures["classes"]["drawn"]} == {best, *worst[:5]}
    assert len(figures["curves"]) == 6
    matrix = figures["confusion"]
    assert best in matrix["rows"]
    assert list(map(sum, matrix["counts"])) == [support[int(name)] for name in matrix["rows"]]


@pytest.fixture(scope="module")
def thousand():
    """Classes from 900 on are empty; class 5 has 80 rows, all wrong; the rest have a few each."""
    rng, tally = np.random.default_rng(0), ct.Multiclass(1000)
    labels = np.append(rng.integers(6, 900, size=4000), [5] * 80)
    is_wrong = (rng.random(labels.size) < 0.4) | (labels == 5)
    tally.update(labels, predictions=np.where(is_wrong, (labels * 7 + 1) % 1000, labels))
    return tally.compute().confusion_matrix(), pages_of(tally)


def test_classes_rank_by_the_evidence(thousand):
    assert names(thousand[1]()["classes"])[0] == "5"


def test_search_sort_and_paging_cover_all_classes(thousand):
    def listed(**asked):
        return thousand[1]({f"classes.{name}": value for name, value in asked.items()})["classes"]

    found = listed(find="1")
    assert (names(found)[0], found["found"], found["pages"]) == ("1", 271, 23)
    assert all(name.startswith("1") for name in names(found))
    assert (listed(find="one")["found"], listed(find="one")["rows"]) == (0, [])
    assert names(listed(sort="name", page="2")) == [*map(str, range(12, 24))]
    assert names(listed(sort="-size"))[0] == "5"
    assert listed(sort="?", page="-1") == listed()


def test_a_picked_class_has_its_main_partner_both_ways(thousand):
    matrix, show = thousand
    mistakes = matrix * (1 - np.eye(1000))
    for cls in np.flatnonzero(mistakes.any(0) & mistakes.any(1))[::40]:
        partners = show({"class": str(cls)})["picked"]["partners"]
        assert partners["takenFor"][0]["name"] == str(mistakes[cls].argmax())
        assert partners["takenFrom"][0]["name"] == str(mistakes[:, cls].argmax())


def test_a_picked_class_is_measured_in_each_slice_and_slices_go_by_column():
    sliced = ct.Sliced(ct.Multiclass(CLASSES))
    sliced.update(*rows(600), by={"region": ["eu", "us", "us"] * 200, "os": ["a", "b"] * 300})
    show, reports = pages_of(sliced), sliced.compute().by("region")
    assert sorted(names(show()["slices"])) == ["eu,a", "eu,b", "us,a", "us,b"]
    figures = show({"by": "region", "slice": "eu", "class": "dog"})
    assert {row["name"]: row["cells"][0]["value"] for row in figures["slices"]["rows"]} == {
        key: f"{report.f1().per_class['dog']:.3f}" for key, report in reports.items()
    }
    assert (figures["count"], figures["picked"]["whyNoCurve"]) == (200, None)


def test_every_one_of_many_slices_can_be_found():
    sliced = ct.Sliced(ct.Binary(bins="off"), max_slices=5000)
    sliced.update([1] * 5000, predictions=np.arange(5000) != 77, by=np.arange(5000))
    assert names(pages_of(sliced)({"slices.find": "4999"})["slices"]) == ["4999"]


def test_a_pick_with_no_curve_says_why():
    tally, unscored = ct.Multiclass(CLASSES), ct.Multiclass(CLASSES)
    tally.update([0, 1], np.eye(3)[:2])
    unscored.update([0], predictions=[0])
    assert "none of these rows" in pages_of(tally)({"class": "bird"})["picked"]["whyNoCurve"]
    assert "no scores" in pages_of(unscored)({"class": "cat"})["picked"]["whyNoCurve"]


def test_a_tally_too_wide_for_a_matrix_still_has_a_page():
    tally = ct.Multiclass(5000)
    tally.update(np.arange(5000), predictions=np.arange(5000) // 2 * 2)
    figures = pages_of(tally)({"class": "1"})
    assert (figures["confusion"], figures["curves"]) == (None, [])
    assert (figures["classes"]["total"], figures["picked"]["cells"][0]["value"]) == (5000, "0.000")


@pytest.mark.parametrize("is_binary", [False, True])
def test_trends_and_changes_are_those_of_the_windows_history(is_binary):
    tally = ct.Binary() if is_binary else ct.Multiclass(CLASSES)
    window = ct.Window(ct.Sliced(tally), span=2 * STEP, step=STEP)
    for back, skill in ((1, 2), (0, 0)):
        labels, scores = rows(300, len(tally.classes), back, skill)
        scores, at = scores[:, 1] if is_binary else scores, time.time() - back * STEP
        window.update(labels, scores, by=["a", "b"] * 150, at=at)
    figures = pages_of(window)({"slice": "b"})
    reports = [pane["b"] for pane in window.history().values()]
    assert len(figures["headline"]) == 6
    for card in figures["headline"]:
        metric = card["name"].replace("AP", "average_precision").replace("-", "_").lower()
        before, after = (report.result(metric).value for report in reports)
        assert card["trend"] == pytest.approx([before, after], rel=1e-5)
        assert card["change"] == f"▼ {before - after:.3f}"
    for row in figures["classes"]["rows"]:
        cls = tally.classes[row["position"]]
        expected = [report.f1("macro").per_class[cls].value for report in reports]
        assert row["trend"] == pytest.approx(expected, rel=1e-5)


def test_the_history_of_a_total_stays_bounded_and_keeps_its_start():
    history, moment = trend.TotalTrend(), moment_of(0, Scopes(filled(10).compute()))
    for second in range(0, 20_000, 8):
        latest = history.trend_to(moment._replace(time=second))
    times = [moment.time for moment in latest.moments]
    assert trend.MOST_MOMENTS / 2 <= len(times) <= trend.MOST_MOMENTS + 1
    assert (times[0], times[-1]) == (0, 19_992)
    assert np.diff(times).max() < 20_000 / 30


def test_weights_beyond_float32():
    tally = ct.Multiclass(CLASSES)
    tally.update(*rows(50), weights=np.full(50, 1e40))
    assert len(pages_of(tally)()["classes"]["rows"]) == 3


def test_names_show_as_typed_and_never_alike():
    typed = ["می\u200cشود", "a\u3000b", "👩\u200d💻", "card_payment_" + "x" * 200]
    assert [*map(label, typed)] == typed
    alike = ["a", "a ", " a", "a\n", "a\u200b", "\u202ea", "", " "]
    assert len({label(name).strip() for name in alike}) == len(alike)


def test_a_value_has_enough_digits_to_differ_from_its_baseline():
    assert apart(0.99921, 0.99918) == ("0.99921", "0.99918")
    assert (apart(0.5, 0.5), apart(0.1234496, 0.3)) == (("0.500",) * 2, ("0.123", "0.300"))
