"""What the browser tests share. The browsers resolve no names, so they reach only test servers."""

import shutil
import time
from contextlib import contextmanager

import pytest
from live.helpers import CLASSES, rows
from playwright.sync_api import expect, sync_playwright

import classtally as ct

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DAY = 86_400

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def opened(browser, url, width=1400, is_touch=False):
    """The page may raise no error, and ask for nothing outside its own address."""
    faults, root = [], url.partition("?")[0]
    with browser.new_page(viewport={"width": width, "height": 900}, has_touch=is_touch) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith((root, "data:")) or faults.append(r.url))
        page.goto(url)
        expect(page.locator("#clock")).not_to_have_text("loading")
        yield page
    assert faults == []


def names_in(page, listing):
    return page.locator(f"#{listing} tbody th")


def drifting(classes=CLASSES, keys=("east", "west")):
    """Today, the model has lost its skill on the last class in the last slice."""
    window = ct.Window(ct.Sliced(ct.Multiclass(classes)), span=10 * DAY, step=DAY)
    for back in range(7, -1, -1):
        for key in keys:
            skill = [2] * (len(classes) - 1) + [0 if key == keys[-1] and not back else 2]
            batch = rows(300 * len(classes), len(classes), skill=skill)
            window.update(*batch, by=key, at=time.time() - back * DAY)
    return window
