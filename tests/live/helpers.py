"""Rows, workers and requests for the tests of live monitoring."""

import json
import os
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

import classtally as ct

CLASSES = ["cat", "dog", "bird"]
AWKWARD_NAMES = [
    '<img src=x onerror="window.ran=1">',
    "<b>b</b> &amp; %{x} $y$",
    'a"b\\c\nd',
    "../up/猫",
]
# Steps so long that no test meets the edge of a pane.
STEP = 1e9

_opener = build_opener(ProxyHandler({}))


def rows(count, classes=3, seed=0, skill=2.0):
    """Labels and probabilities; `skill` is one number, or one a class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    odds = np.exp(rng.normal(size=(count, classes)) + np.eye(classes)[labels] * skill)
    return labels, odds / odds.sum(axis=1, keepdims=True)


def filled(count, seed=0, classes=CLASSES, **settings):
    tally = ct.Multiclass(classes, **settings)
    tally.update(*rows(count, len(tally.classes), seed))
    return tally


def publish(tally, directory, name, **options):
    """One whole run; gives its file."""
    with ct.Publisher(tally, directory, name=name, **options) as publisher:
        return publisher.path


def backdate(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def fetch(url, **request):
    try:
        with _opener.open(Request(url, **request), timeout=120) as answer:
            return answer.read().decode()
    except HTTPError as refusal:
        refusal.close()  # It holds the connection.
        raise


def ask(url):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(fetch(url), parse_constant=refuse)


def report(dashboard):
    return ask(f"{dashboard.url}/api/report")


def eventually(read):
    """The first true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not (value := read()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
