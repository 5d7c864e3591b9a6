"""/metrics, as a real Prometheus reads it."""

import json
import math
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
from live.helpers import AWKWARD_NAMES, ask, backdate, eventually, fetch, rows

import classtally as ct

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus on PATH")

CLASSES = [*AWKWARD_NAMES, "absent"]
KEYS = [*AWKWARD_NAMES, 1, "1"]
DOCS = Path(__file__).parents[2] / "docs" / "live.md"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshots")
    tally = ct.Sliced(ct.Multiclass(CLASSES, calibration=True, top_k=2, pairwise=True))
    labels, scores = rows(600, len(CLASSES))
    tally.update(labels, scores, by=KEYS * 100, mask=labels != CLASSES.index("absent"))
    for name in AWKWARD_NAMES:
        publisher = ct.Publisher(tally.copy(), folder, name=name, every=600)
        publisher.publish()
    backdate(publisher.path, 86_400)
    (folder / "damaged.tally").touch()
    with ct.serve(folder, port=0) as dashboard:
        fetch(f"{dashboard.url}/metrics")  # Compiling may outlast a scrape.
        yield dashboard, ct.merge([tally] * len(AWKWARD_NAMES)).compute()


@pytest.fixture(scope="module")
def query(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    job = {"job_name": "model", "static_configs": [{"targets": [f"127.0.0.1:{served[0].port}"]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    ]

    def values(expression, label=None):
        answer = ask(f"http://{address}/api/v1/query?{urlencode({'query': expression})}")
        return {r["metric"].get(label): float(r["value"][1]) for r in answer["data"]["result"]}

    def has_scraped():
        assert server.poll() is None, "Prometheus stopped"
        with suppress(OSError):
            return values("up") == {None: 1}

    with subprocess.Popen(command) as server:
        try:
            eventually(has_scraped)
            yield values
        finally:
            server.kill()


def test_it_stores_the_reports_figures(served, query):
    overall = served[1].overall
    assert query("classtally_rows") == {None: overall.count}
    assert query("classtally_snapshot_problems") == {None: 1}
    expected = {average: overall.f1(average).value for average in ("macro", "micro", "weighted")}
    assert query("classtally_f1", "average") == expected


def test_names_arrive_as_they_were_written(served, query):
    report = served[1]
    recalls = query("classtally_class_recall", "class")
    assert math.isnan(recalls.pop("absent"))
    assert recalls == {n: report.overall.recall().per_class[n].value for n in AWKWARD_NAMES}
    assert query("classtally_slice_rows", "slice") == {
        "1 (int)" if key == 1 else key: report[key].count for key in KEYS
    }
    assert query("classtally_worker_stale == 1", "worker") == {AWKWARD_NAMES[-1]: 1}


def test_promtool_has_no_complaint(served):
    text = fetch(f"{served[0].url}/metrics").encode()
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_the_queries_in_the_docs_run_on_series_that_exist(query):
    (block,) = re.findall(r"```promql\n(.*?)```", DOCS.read_text(), re.DOTALL)
    for line in block.splitlines():
        query(line)
        assert all(query(name) for name in re.findall(r"classtally_\w+", line)), line
