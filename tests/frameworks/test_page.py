"""The dashboard's page, in headless Chromium."""

import re
import shutil
import time
from contextlib import ExitStack
from datetime import date

import numpy as np
import pytest
from live.helpers import AWKWARD_NAMES, CLASSES, STEP, backdate, filled, publish, rows
from playwright.sync_api import expect, sync_playwright

import classtally as ct

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def show(browser):
    """Opens the page of a source. It may raise no error and ask no other server."""
    faults = []
    with ExitStack() as stack:

        def open_page(source, width=1400, **options):
            dashboard = stack.enter_context(ct.serve(source, port=0, every=0, **options))
            page = stack.enter_context(browser.new_page(viewport={"width": width, "height": 900}))
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
            page.on("request", lambda r: r.url.startswith(dashboard.url) or faults.append(r.url))
            page.goto(dashboard.url)
            expect(page.locator("#clock")).to_contain_text("updated")
            return page, dashboard

        yield open_page
    assert faults == []


def names_in(page, table):
    return page.locator(f"#{table} tbody th")


def drifting(classes=CLASSES, keys=("east", "west")):
    """In the latest step, the model loses its skill on the last slice."""
    window = ct.Window(ct.Sliced(ct.Multiclass(classes)), span=2 * STEP, step=STEP)
    for back in (1, 0):
        for key in keys:
            skill = 0 if key == keys[-1] and not back else 2
            batch = rows(2000, len(classes), skill=skill)
            window.update(*batch, by=key, at=time.time() - back * STEP)
    return window


def test_it_fills_by_itself_and_says_when_the_server_has_gone(show, tmp_path):
    page, dashboard = show(tmp_path)
    expect(page.locator("#empty")).to_contain_text("Waiting for snapshots")
    tally = filled(1234)
    publish(tally, tmp_path, "a")
    expect(page.locator("#count")).to_have_text("1,234 rows")
    f1, card = tally.compute().f1(), page.locator(".card").first
    expect(card).to_contain_text(f"{f1.value:.3f}")
    expect(card).to_contain_text(f"no skill {f1.baseline:.3f}")
    expect(page.locator("#roc .scatterlayer .trace")).to_have_count(3 + 1)
    expect(page.locator("#pr .scatterlayer .trace")).to_have_count(3 + 3)
    counts = [str(count) for count in tally.compute().confusion_matrix().ravel()]
    expect(page.locator("#confusion td small")).to_have_text(counts)
    dashboard.close()
    expect(page.locator("#alerts")).to_contain_text("The server does not answer")


def test_the_worst_class_is_first_and_a_chosen_order_outlasts_a_refresh(show):
    tally = ct.Multiclass(CLASSES)
    tally.update(*rows(3000, skill=np.array([2, 0, 4])))
    page, _ = show(tally)
    expect(names_in(page, "classes")).to_have_text(["dog", "cat", "bird"])
    for _ in range(2):
        page.locator("#classes").get_by_role("button", name=re.compile("^class")).click()
    tally.update(*rows(30_000, skill=np.array([0, 4, 2])))
    expect(page.locator("#count")).to_have_text("33,000 rows")
    expect(page.locator("#classes th[aria-sort=descending]")).to_have_text("class")
    expect(names_in(page, "classes")).to_have_text(["dog", "cat", "bird"])
    expect(page.locator("#headline-trend .scatterlayer .trace")).to_have_count(6)


def test_a_fall_a_stale_worker_and_a_damaged_file_are_named(show, tmp_path):
    publish(drifting(), tmp_path, "done")
    silent = ct.Publisher(drifting(), tmp_path, name="silent")
    silent.publish()
    backdate(silent.path, 600)
    (tmp_path / "damaged.tally").write_bytes(b"?")
    page, _ = show(tmp_path)
    for text in ("slice west by", "not reporting: silent", "damaged.tally"):
        expect(page.locator("#alerts")).to_contain_text(text)
    expect(page.locator("#workers .stale")).to_contain_text("stale, 10 min ago")
    expect(names_in(page, "slices")).to_have_text(["west", "east"])

    names_in(page, "slices").first.click()
    west = drifting().compute()["west"].f1().value
    expect(page.locator(".card .value").first).to_have_text(f"{west:.3f}")
    page.reload()
    expect(page.locator("#slices .picked")).to_contain_text("west")


def test_rows_ahead_of_the_clock_are_shown(show):
    window = ct.Window(ct.Multiclass(CLASSES), span=600, step=10)
    window.update(*rows(7), at=time.time() + 1800)
    page, _ = show(window)
    expect(page.locator("#alerts")).to_contain_text("7 rows ahead of the clock")


def test_names_stay_text(show, tmp_path):
    for name in AWKWARD_NAMES:
        publish(drifting(AWKWARD_NAMES, AWKWARD_NAMES), tmp_path, name)
    page, _ = show(tmp_path)
    for place in ("classes", "slices", "confusion", "roc", "slice-trend", "workers"):
        for name in AWKWARD_NAMES[:2]:
            expect(page.locator(f"#{place}")).to_contain_text(name)
    for curve, name in enumerate(AWKWARD_NAMES[:2]):
        plot = page.locator("#roc .plot")
        hover = "(plot, curveNumber) => Plotly.Fx.hover(plot, [{curveNumber, pointNumber: 9}])"
        plot.evaluate(hover, curve)
        expect(plot.locator(".hovertext")).to_contain_text(name)
    names_in(page, "slices").filter(has_text="&amp;").click()
    expect(page.locator("#slices .picked")).to_contain_text(AWKWARD_NAMES[1])
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_any_of_a_thousand_classes_can_be_found_and_drawn(show):
    page, _ = show(filled(3000, classes=[f"kind {at}" for at in range(1000)]))
    expect(names_in(page, "classes")).to_have_count(12)
    page.get_by_label("Find a class").fill("kind 777")
    expect(names_in(page, "classes")).to_have_text(["kind 777"])
    names_in(page, "classes").click()
    expect(page.locator("#roc .legend")).to_contain_text("kind 777")
    expect(page.locator("#confusion")).to_contain_text("kind 777")


def test_a_narrow_screen_does_not_scroll_sideways(show):
    page, _ = show(drifting(["x" * 200, "dog", "bird"]), width=360)
    expect(page.locator("#roc .scatterlayer .trace")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("tally", "labels", "given", "panels"),
    [
        (ct.Binary(), [0, 1], {"predictions": [0, 1]}, ["confusion"]),
        (ct.Binary(score_type="raw"), [0, 1], {"scores": [-3, 8]}, ["roc", "pr"]),
        (ct.Binary(score_type="raw", bins="off"), [0, 1], {"scores": [-3, 8]}, []),
        (ct.Multilabel(2), [[0, 1]], {"scores": [[0.2, 0.7]]}, ["roc", "pr", "confusion"]),
    ],
)
def test_only_what_the_tally_can_give_is_shown(show, tally, labels, given, panels):
    tally.update(labels, **given)
    page, _ = show(tally)
    expect(names_in(page, "classes")).to_have_count(2)
    assert [p for p in ("roc", "pr", "confusion") if page.locator(f"#{p}").is_visible()] == panels


def test_a_late_window_says_where_it_ends_and_its_keys_can_be_picked(show):
    window = ct.Window(ct.Sliced(ct.Multiclass(CLASSES)), span=600, step=60)
    by = {"day": [date(2020, 6, 15)] * 30, "region": ["eu", None] * 15}
    window.update(*rows(30), by=by, at=1_592_222_400)
    page, _ = show(window)
    expect(page.locator("#empty")).to_contain_text("No rows in the last 10 min")
    page, _ = show(window, until="newest")
    expect(page.locator("#count")).to_have_text(
        re.compile(r"30 rows in the 10 min up to .*2020.* \(the newest rows\)")
    )
    page.locator("#slices").get_by_role("button", name="2020-06-15,None").click()
    expect(page.locator("#slices .picked th")).to_have_text("2020-06-15,None")
