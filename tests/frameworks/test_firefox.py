"""The page in Debian's Firefox, which Playwright cannot drive. This speaks WebDriver BiDi to it."""

import json
import re
import shutil
import subprocess

import pytest
from frameworks.pages import drifting
from live.helpers import eventually
from websockets.sync.client import connect

import classtally as ct

pytestmark = pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs firefox-esr on PATH")

# It resolves no names, so it reaches only the tests' servers.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.startup.page": 0,
}


class Firefox:
    def __init__(self, connection):
        self._connection = connection
        self._send("session.new", capabilities={})
        self._tab = {"context": self._send("browsingContext.create", type="tab")["context"]}

    def _send(self, method, **params):
        self._connection.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self._connection.recv(timeout=120))
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, url, width):
        viewport = {"width": width, "height": 900}
        self._send("browsingContext.setViewport", viewport=viewport, **self._tab)
        self._send("browsingContext.navigate", url=url, wait="complete", **self._tab)

    def value(self, code):
        found = self._send("script.evaluate", expression=code, target=self._tab, awaitPromise=False)
        return found["result"].get("value")

    def text(self, selector):
        return self.value(f"document.querySelector({selector!r})?.innerText") or ""

    def click(self, selector):
        box = f"JSON.stringify(document.querySelector({selector!r})?.getBoundingClientRect())"
        box = json.loads(eventually(lambda: self.value(box)))
        move = {"type": "pointerMove", "x": round(box["x"]) + 5, "y": round(box["y"]) + 5}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": [move, *presses]}
        self._send("input.performActions", actions=[mouse], **self._tab)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    profile = tmp_path_factory.mktemp("firefox")
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            addresses = (re.search(r"ws://127\.0\.0\.1:\d+", line) for line in process.stderr)
            address = next(filter(None, addresses))[0]
            with connect(f"{address}/session", proxy=None, open_timeout=120) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()


def curves_in(firefox):
    return firefox.value("document.querySelectorAll('#roc .scatterlayer .trace').length")


@pytest.mark.parametrize("width", [1400, 375])
def test_an_alert_leads_to_its_cause_and_back(firefox, width):
    name = "card_payment_" + "x" * 90
    with ct.serve(drifting(["cat", "dog", name]), port=0) as dashboard:
        firefox.open(dashboard.url, width)
        firefox.click("#alerts button")
        eventually(lambda: f"Class {name}" in firefox.text("#picked"))
        assert firefox.text("#count").startswith("7,200 of 14,400 rows")
        assert curves_in(firefox) == 4
        assert firefox.value("document.documentElement.scrollWidth") <= width
        firefox.value("history.back()")
        eventually(lambda: firefox.text("#count").startswith("14,400 rows"))


def test_a_saved_report_opens(firefox, tmp_path):
    drifting().compute().save_html(path := tmp_path / "report.html")
    firefox.open(path.as_uri(), 1400)
    eventually(lambda: curves_in(firefox) == 4)
    firefox.click("#slices tbody button")
    eventually(lambda: firefox.text("#count") == "7,200 of 14,400 rows")
