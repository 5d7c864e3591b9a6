"""Alerts and workers' troubles, from a folder to the report, the page and Prometheus."""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import generate_latest
from support.alerts import FEW_HEAVY, STEP, Simulation, Traffic, heavy_rows_of

import classtally as ct
from classtally.live import page
from classtally.live.monitor import Monitor
from classtally.live.prometheus import Collector
from classtally.live.sources import DirectorySource
from live.helpers import backdate, filled, publish, report, rows

REGIONS = Traffic(right=0.98)


class Served(Simulation):
    """One worker and a server, on the simulation's clock."""

    def __init__(self, traffic, folder, monkeypatch):
        super().__init__(traffic)
        monkeypatch.setattr(time, "time", lambda: self.time - 1e-3)
        self.publisher = ct.Publisher(self.tally, folder, name="a")
        self.monitor = Monitor(DirectorySource(folder))
        self.advance(19, checked=False)
        assert self.advance() == []

    def check(self):
        assert self.publisher.publish()
        backdate(self.publisher.path, 0)
        return self.monitor.status().report(False)["alerts"]

    def page(self):
        return page.describe(self.monitor.status(), {})


@pytest.mark.slow
def test_the_report_the_page_and_prometheus_show_the_same_alert(tmp_path, monkeypatch):
    def misses_fraud(labels, by):
        return np.where((labels == 2) & (by == 7), 0, 0.98)

    sixteen = replace(REGIONS, slices=16, rows=3200, shares=(0.7, 0.25, 0.05))
    served = Served(sixteen, tmp_path, monkeypatch)
    start, (alert,) = served.time, served.advance(3, right=misses_fraud)
    assert alert.items() >= {"class": "2", "slice": "7", "since": start, "now": 0}.items()
    shown = served.page()
    assert (
        shown["alerts"][0]["text"] == f"Recall of 2 in 7 fell from {alert['before']:.3f} to 0.000"
    )
    assert [shown["figures"][kind]["rows"][0]["name"] for kind in ("classes", "slices")] == [*"27"]
    metrics = generate_latest(Collector(served.monitor)).decode()
    assert "classtally_alerts 1.0" in metrics
    assert 'classtally_alert_now{class="2",metric="recall",slice="7"} 0.0' in metrics
    end = served.time
    assert served.advance(20) == []
    assert [(each["since"], each["until"]) for each in served.page()["closed_alerts"]] == [
        (start, end)
    ]


@pytest.mark.slow
def test_all_three_say_whether_an_alerts_levels_are_weighted(tmp_path, monkeypatch):
    def right(labels, by):
        return np.where((labels == 0) & (by == 1), 0.7, 0.95)

    served = Served(FEW_HEAVY, tmp_path, monkeypatch)
    alerts = served.advance(8, right=right, spoiled=heavy_rows_of(1, 3))
    assert [(each["slice"], each["weighted"]) for each in alerts] == [("3", True), ("1", False)]
    texts = [each["text"].partition(" fell")[0] for each in served.page()["alerts"]]
    assert texts == ["Weighted recall of 1 in 3", "Unweighted recall of 0 in 1"]
    metrics = generate_latest(Collector(served.monitor)).decode()
    assert 'alert_now{class="1",metric="recall",slice="3",weighted="true"}' in metrics
    assert 'alert_now{class="0",metric="recall",slice="1"}' in metrics


@pytest.mark.parametrize("silent", [[3], range(5)])
def test_rows_that_stop_leave_an_alert_and_a_gap(tmp_path, monkeypatch, silent):
    served = Served(REGIONS, tmp_path, monkeypatch)
    start = served.time
    served.advance(6, kept=lambda labels, by: ~np.isin(by, silent))
    shown = served.page()
    (alert,), (worker,) = shown["alerts"], shown["workers"]
    assert alert["text"] == ("No rows in 3" if len(silent) == 1 else "No rows")
    assert (alert["since"], worker["status"]) == (pytest.approx(start, abs=1), "live")
    assert served.advance(2) == []
    (line,) = (
        row["trend"] for row in served.page()["figures"]["slices"]["rows"] if row["name"] == "3"
    )
    assert line[20] is None
    assert None not in line[:20] + line[-2:]


def test_a_click_models_broken_slice_is_first_though_every_f1_is_0(tmp_path):
    rng, tally = np.random.default_rng(0), ct.Sliced(ct.Binary())
    labels, by = rng.random(20_000) < 0.05, rng.integers(20, size=20_000)
    logits = rng.normal(size=20_000) + 1.2 * labels * (by != 13)
    tally.update(labels, 0.4 / (1 + np.exp(2 - logits)), by=by)
    publish(tally, tmp_path, "a")
    figures = page.describe(Monitor(DirectorySource(tmp_path)).status(), {})["figures"]
    assert (figures["lead"], figures["slices"]["rows"][0]["name"]) == ("ROC-AUC", "13")


def test_the_servers_watch_can_be_chosen_and_cleared():
    simulation = Simulation(REGIONS)
    simulation.advance(20, checked=False)
    simulation.advance(3, checked=False, right=lambda labels, by: np.where(by == 3, 0.75, 0.98))
    with ct.serve(simulation.tally, port=0, until="newest") as dashboard:
        assert report(dashboard)["alerts"][0]["since"] == simulation.time - 3 * STEP
        dashboard.watch.clear()
        assert [len(report(dashboard)[key]) for key in ("alerts", "closed_alerts")] == [0, 1]
    lenient = ct.Watch(min_fall=0.5)
    with ct.serve(simulation.tally, port=0, until="newest", watch=lenient) as dashboard:
        assert report(dashboard)["alerts"] == []
    with pytest.raises(ct.InputError, match="must be a Watch"):
        ct.serve(ct.Binary(), port=0, watch=0.5)


def statuses(dashboard):
    return {worker["name"]: worker["status"] for worker in report(dashboard)["workers"]}


def run_between(folder, name, start, end, monkeypatch, tally=None):
    """A run that began, and last wrote, so many seconds ago."""
    began = time.time() - start
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: began)
        publisher = ct.Publisher(tally or filled(10), folder, name=name, replace=False)
    assert publisher.publish()
    backdate(publisher.path, end)
    return publisher


DIES = """
import multiprocessing, sys, classtally as ct

def work(name, error):
    ct.Publisher(ct.Binary(), sys.argv[1], name=name).start()
    if error:
        raise error

if __name__ == "__main__":
    for method, error in ("fork", None), ("forkserver", KeyError), ("spawn", SystemExit(3)):
        process = multiprocessing.get_context(method).Process(target=work, args=(method, error))
        process.start()
        process.join()
    work("main", KeyError)
"""


@pytest.mark.slow
def test_a_started_worker_that_dies_of_an_exception_has_failed(tmp_path, dashboard):
    (script := tmp_path / "script.py").write_text(DIES)
    subprocess.run([sys.executable, script, tmp_path], capture_output=True)
    failed = dict.fromkeys(["main", "forkserver", "spawn"], "failed")
    assert statuses(dashboard) == failed | {"fork": "finished"}


@pytest.mark.parametrize("ends", [False, True])
def test_a_new_model_under_new_names_takes_over(tmp_path, dashboard, monkeypatch, ends):
    old = [run_between(tmp_path, f"old-{at}", 900, 300, monkeypatch).path.name for at in range(3)]
    new = run_between(tmp_path, "new", 100, 0, monkeypatch, filled(7, classes=4))
    if ends:
        new.close()
    answer = report(dashboard)
    assert (answer["count"], [problem["file"] for problem in answer["problems"]]) == (7, old)


@pytest.mark.parametrize(("kept", "lost"), [(-9, "its 10 rows are lost"), (5, "its rows are lost")])
def test_a_dead_workers_damaged_file_is_listed(tmp_path, dashboard, monkeypatch, kept, lost):
    path = run_between(tmp_path, "dead", 900, 300, monkeypatch).path
    path.write_bytes(path.read_bytes()[:kept])
    assert statuses(dashboard) == {"dead": "damaged"}
    assert lost in report(dashboard)["problems"][0]["reason"]


def test_of_two_workers_with_one_name_a_dead_one_is_marked(tmp_path, dashboard, monkeypatch):
    run_between(tmp_path, "twin", 900, 0, monkeypatch)
    run_between(tmp_path, "twin", 800, 300, monkeypatch)
    assert statuses(dashboard) == {"twin": "stale"}
    run_between(tmp_path, "twin", 100, 0, monkeypatch)  # its replacement
    assert statuses(dashboard) == {"twin": "live"}


def test_a_cold_start_is_given_time(tmp_path, dashboard, monkeypatch):
    for name, start, end in ("cold", 31, 30), ("warm", 900, 30), ("stuck", 101, 100):
        run_between(tmp_path, name, start, end, monkeypatch)
    assert statuses(dashboard) == {"cold": "live", "warm": "stale", "stuck": "stale"}


def test_cached_file_times_do_not_make_a_worker_stale(tmp_path, dashboard, monkeypatch):
    """A network file system may repeat an old `stat` until the file is opened."""
    publisher = run_between(tmp_path, "a", 900, 30, monkeypatch, tally := filled(10))
    cached = publisher.path.stat()
    monkeypatch.setattr(Path, "stat", lambda p: cached if p == publisher.path else os.stat(p))
    assert statuses(dashboard) == {"a": "stale"}
    tally.update(*rows(5))
    publisher.publish()
    assert (statuses(dashboard), report(dashboard)["count"]) == ({"a": "live"}, 15)
