import logging
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

import pytest

import classtally as ct
from classtally.live.server import serve_directory
from live.helpers import CLASSES, ask, eventually, fetch, filled, publish, report, rows

EXAMPLE = Path(__file__).parents[2] / "examples" / "dashboard.py"


@contextmanager
def until_ctrl_c(*arguments):
    """Runs Python, and gives the address that it prints. It must end cleanly."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and would hand that on to the server.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, *arguments], **pipes) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, "")


def test_an_empty_folder_is_served(dashboard):
    assert report(dashboard) == {
        "count": 0,
        "dropped": 0,
        "ahead": 0,
        "window": None,
        "metrics": {},
        "workers": [],
        "problems": [],
        "alerts": [],
        "closed_alerts": [],
        "watching_since": None,
    }


def test_a_tally_is_served_in_whole_batches_while_it_is_updated():
    tally, batch = ct.Multiclass(CLASSES), rows(7)
    with ct.serve(tally, port=0, every=0) as dashboard, ThreadPoolExecutor(4) as pool:
        assert report(dashboard)["metrics"]["accuracy"] is None
        urls = [f"{dashboard.url}/api/{route}" for route in ("report", "page")] * 10
        polls = [pool.submit(ask, url) for url in urls]
        while not all(poll.done() for poll in polls) and tally.count < 20_000:
            tally.update(*batch)
        assert {poll.result()["count"] % 7 for poll in polls} == {0}
        assert report(dashboard)["count"] == tally.count


def test_a_tally_is_read_at_most_once_a_period():
    tally = filled(10)
    with ct.serve(tally, port=0, every=1000) as dashboard:
        assert report(dashboard)["count"] == 10
        tally.update(*rows(5))
        assert report(dashboard)["count"] == 10


def test_it_answers_to_local_names_only_and_only_reads(dashboard):
    assert dashboard.url == f"http://127.0.0.1:{dashboard.port}"
    for host in ("localhost", "LOCALHOST:9", "[::1]:8000"):
        assert "classtally" in fetch(dashboard.url, headers={"Host": host})
    refused = [
        *(("/api/report", {"headers": {"Host": h}}, 400) for h in ("localhost.example", "[", "")),
        ("/metrics", {"headers": {"Host": "dashboard.example"}}, 400),
        ("/api/report", {"method": "POST"}, 405),
        ("/../server.py", {}, 404),
    ]
    for path, request, status in refused:
        with pytest.raises(HTTPError) as caught:
            fetch(dashboard.url + path, **request)
        assert caught.value.code == status


def test_polls_are_not_logged(dashboard, caplog):
    caplog.set_level(logging.INFO)
    report(dashboard)
    assert "/api/report" not in caplog.text


def test_a_busy_port_is_named_and_close_frees_it(tmp_path, dashboard):
    with pytest.raises(OSError, match=f"port {dashboard.port}: .*choose another"):
        serve_directory(tmp_path, port=dashboard.port)
    report(dashboard)
    dashboard.close()
    with ct.serve(filled(3), port=dashboard.port) as second:
        assert report(second)["count"] == 3


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(ct.InputError, match="absent does not exist"):
        serve_directory(tmp_path / "absent", port=0)
    with pytest.raises(ct.InputError, match="is not a folder"):
        serve_directory(__file__, port=0)
    with pytest.raises(ct.InputError, match="port must be"):
        ct.serve(ct.Binary(), port=70_000)
    with pytest.raises(ct.InputError, match='"now" or "newest"'):
        ct.serve(tmp_path, port=0, until="latest")
    with pytest.raises(ct.InputError, match="each Publisher"):
        ct.serve(tmp_path, port=0, bins=64)


@pytest.mark.slow
def test_serving_a_folder_prints_its_address_and_ends_on_ctrl_c(tmp_path):
    publish(filled(10), tmp_path, "a")
    code = "import sys, classtally.live.server as s; s.serve_directory(sys.argv[1], port=0)"
    with until_ctrl_c("-c", code, tmp_path) as url:
        assert ask(f"{url}/api/report")["count"] == 10


@pytest.mark.slow
def test_the_command_can_end_a_window_at_the_newest_rows(tmp_path):
    window = ct.Window(ct.Multiclass(CLASSES), span=600, step=60)
    window.update(*rows(10), at=1000)
    publish(window, tmp_path, "a")
    command = "-m", "classtally", "serve", tmp_path, "--port", "0", "--until", "newest"
    with until_ctrl_c(*command) as url:
        assert ask(f"{url}/api/report")["count"] == 10


@pytest.mark.slow
def test_the_example_runs_several_workers():
    with until_ctrl_c(EXAMPLE, "--port", "0") as url:
        eventually(lambda: sum(w["count"] > 0 for w in ask(f"{url}/api/report")["workers"]) == 4)
        assert ask(f"{url}/api/page")["figures"]["slices"]["total"] == 3


@pytest.mark.slow
def test_publishing_needs_no_extra_and_serving_says_which(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["starlette", "uvicorn", "plotly", "prometheus_client"]))
import classtally as ct
assert ct.Publisher(ct.Binary(), sys.argv[1], name="a").publish()
ct.serve(ct.Binary(), port=0)
"""
    ended = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert 'pip install ".[dashboard]"' in ended.stderr.splitlines()[-1]
