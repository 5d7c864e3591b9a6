"""The dashboard's page, in headless Chromium."""

import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from datetime import date

import numpy as np
import pytest
from frameworks.pages import chromium, drifting, names_in, opened
from live.helpers import AWKWARD_NAMES, CLASSES, backdate, eventually, fetch, filled, publish, rows
from playwright.sync_api import expect
from support.running import blocks

import classtally as ct
from classtally.live.monitor import Monitor


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser):
    """Serves a source, and opens its page."""
    with ExitStack() as stack:

        def open_page(source, width=1400, is_touch=False, query="", **options):
            dashboard = stack.enter_context(ct.serve(source, port=0, every=0, **options))
            fetch(f"{dashboard.url}/api/page")  # Compiling may outlast the page's patience.
            page = opened(browser, f"{dashboard.url}/{query}", width, is_touch)
            return stack.enter_context(page), dashboard

        yield open_page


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
    for text in ("bird in west fell", "not reporting: silent", "damaged.tally"):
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
    page, _ = show(drifting(["dog", "bird", "x" * 200], ["east", "y" * 200]), width=360)
    page.locator("#alerts button").first.click()
    expect(page.locator("#picked")).to_be_visible()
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


@pytest.mark.parametrize("is_touch", [False, True])
def test_an_alert_leads_to_its_cause_and_back(show, is_touch):
    page, _ = show(drifting(), width=375 if is_touch else 1400, is_touch=is_touch)

    def press(target):
        target.tap() if is_touch else target.click()

    alert = page.locator("#alerts button").first
    expect(alert).to_have_text(re.compile(r"Recall of bird in west fell from 0.* since .*\d:\d\d"))
    expect(page.locator("#watch")).to_contain_text(re.compile(r"Watching since .*clear\(\)"))
    page.locator("footer").scroll_into_view_if_needed()
    expect(alert).to_be_in_viewport()
    press(alert)
    expect(page.locator("#picked h2").first).to_have_text(re.compile("Class bird .* in west"))
    expect(page.locator("#picked")).to_be_in_viewport()
    expect(page.locator("#count")).to_contain_text("7,200 of 14,400 rows")
    expect(page.locator("#slices h2")).to_contain_text("bird in each slice")
    press(page.locator("#picked").get_by_role("button", name="dog").first)
    expect(page.locator("#picked")).to_contain_text("Class dog")
    press(names_in(page, "slices").filter(has_text="east"))
    expect(page.locator("#slices .picked")).to_contain_text("east")
    press(names_in(page, "classes").filter(has_text="cat"))
    expect(page.locator("#picked").get_by_text("Class cat")).to_be_in_viewport()
    for _ in range(4):
        page.go_back()
    expect(page.locator("#picked")).to_be_hidden()
    page.go_forward()
    expect(page.locator("#picked")).to_contain_text("Class bird")


def test_a_shared_address_shows_its_pick_and_lists_have_pages(show):
    page, _ = show(filled(3000, classes=100), query="?class=77")
    expect(page.locator("#classes .picked th")).to_have_text("77")
    page.locator("#classes thead").get_by_role("button", name="class").click()
    expect(names_in(page, "classes").nth(1)).to_have_text("0")
    page.get_by_role("button", name="Next").click()
    expect(names_in(page, "classes")).to_have_text(["77", *map(str, range(12, 24))])
    page.get_by_label("Find a class").fill("none")
    expect(page.locator("#classes .pager")).to_have_text("No class matches.")


def test_focus_stays_on_a_name_when_the_rows_move(show):
    tally = ct.Multiclass(CLASSES)
    tally.update(*rows(3000, skill=np.array([2, 0, 4])))
    page, _ = show(tally)
    dog = page.locator("#classes").get_by_role("button", name="dog")
    dog.focus()
    tally.update(*rows(30_000, skill=np.array([0, 4, 2])))
    expect(names_in(page, "classes").last).to_have_text("dog")
    expect(dog).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#picked")).to_contain_text("Class dog")
    expect(dog).to_be_focused()
    assert page.locator("[title]").count() == 0


def test_on_a_phone_long_names_are_whole_and_the_matrix_keeps_its_row_names(show):
    names = [f"card_payment_{end}" for end in ("fee_charged", "not_recognised", "x" * 90, *"abcde")]
    page, _ = show(drifting(names), width=360, query=f"?class={names[2]}")
    expect(names_in(page, "classes")).to_have_count(len(names))
    assert sorted(names_in(page, "classes").all_inner_texts()) == sorted(names)
    is_cut = "nodes => nodes.some(node => node.scrollWidth > node.clientWidth + 1)"
    assert not page.locator("tbody th, tbody th > *").evaluate_all(is_cut)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    name = names_in(page, "confusion").first
    left = name.bounding_box()["x"]
    assert (
        page.locator("#confusion .scroll").evaluate("e => (e.scrollLeft = 999, e.scrollLeft)") > 20
    )
    assert name.bounding_box()["x"] == pytest.approx(left, abs=3)


def test_slices_can_be_browsed_by_column(show):
    sliced = ct.Sliced(ct.Multiclass(CLASSES))
    sliced.update(*rows(60), by={"region": ["eu", "us", "asia"] * 20, "os": ["a", "b"] * 30})
    page, _ = show(sliced)
    expect(names_in(page, "slices")).to_have_count(6)
    page.get_by_role("button", name="by region").click()
    expect(names_in(page, "slices")).to_have_count(3)
    names_in(page, "slices").filter(has_text="asia").click()
    expect(page.locator("#count")).to_have_text("20 of 60 rows")


def test_a_server_that_hangs_is_stale_within_a_few_polls(show, monkeypatch):
    page, _ = show(filled(10))
    released, status = threading.Event(), Monitor.status
    monkeypatch.setattr(Monitor, "status", lambda self: released.wait() and status(self))
    try:
        expect(page.locator("#clock")).to_have_text("stale", timeout=12_000)
        expect(page.locator("#health")).to_be_hidden()
    finally:
        released.set()
    expect(page.locator("#clock")).to_contain_text("updated")
    expect(page.locator("#alerts")).to_be_hidden()


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx on PATH")
def test_behind_nginx_under_a_prefix(browser, tmp_path):
    (location,) = blocks("docs/live.md", "nginx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    url = f"http://{address}/models/payments"

    def is_up():
        assert nginx.poll() is None, "nginx stopped"
        with suppress(OSError):
            return fetch(f"{url}/api/page")

    with ExitStack() as stack:
        dashboard = stack.enter_context(ct.serve(drifting(), port=0))
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        (tmp_path / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {} http { access_log off; "
            + "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
            + f"server {{ listen {address}; {location.replace('8000', str(dashboard.port))} }} }}"
        )
        command = ["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        nginx = stack.enter_context(subprocess.Popen(command))
        stack.callback(nginx.kill)
        eventually(is_up)
        page = stack.enter_context(opened(browser, url))
        page.locator("#alerts button").first.click()
        expect(page).to_have_url(f"{url}/?class=bird&slice=west")
        expect(page.locator("#roc .scatterlayer .trace")).to_have_count(4)
        page.get_by_role("link", name="JSON").click()
        expect(page.locator("body")).to_contain_text('"count":14400')
        assert "classtally_alerts 1.0" in fetch(
            f"{url}/metrics", headers={"Host": "models.example"}
        )
