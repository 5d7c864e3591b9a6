"""What the dashboard makes of a folder of snapshots."""

import math
import shutil
import time
import warnings
from datetime import date
from urllib.parse import quote

import numpy as np
import pytest

import classtally as ct
from classtally import codec
from classtally.live import snapshots
from live.helpers import CLASSES, STEP, ask, backdate, fetch, filled, publish, report, rows

TASKS = {
    "binary": lambda: ct.Binary(calibration=True),
    "multiclass": lambda: ct.Multiclass(CLASSES, top_k=2, pairwise=True),
    "multilabel": lambda: ct.Multilabel(3),
    "predictions": lambda: ct.Multiclass(3),
    "counts": lambda: ct.Multiclass(3, bins="off"),
    "raw": lambda: ct.Binary(score_type="raw"),
    "no metric": lambda: ct.Binary(score_type="raw", bins="off"),
}
WRAPPERS = {
    "plain": lambda tally: tally,
    "sliced": ct.Sliced,
    "window": lambda tally: ct.Window(tally, span=3 * STEP, step=STEP),
    "sliced window": lambda tally: ct.Window(ct.Sliced(tally), span=3 * STEP, step=STEP),
}


def feed(tally, task, wrapper, seed):
    labels, scores = rows(300, seed=seed)
    given = {"scores": scores}
    if tally.settings.task == "binary":
        labels, given = labels == 1, {"scores": scores[:, 1]}
    elif task == "multilabel":
        labels = np.eye(3)[labels]
    elif task == "predictions":
        given = {"predictions": scores.argmax(axis=1)}
    if "sliced" in wrapper:
        given["by"] = [1, "1", f"only {seed}"] * 100
    if "window" in wrapper:
        given["at"] = time.time() - STEP * (np.arange(300) % 2)
    tally.update(labels, **given)


def figures(tally, per_class=False):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ct.PrecisionWarning)
        values = tally.compute().to_dict(per_class)
    return {key: value if math.isfinite(value) else None for key, value in values.items()}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("snapshots")
    with ct.serve(folder, port=0) as dashboard:
        yield folder, dashboard


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_tally_is_served_as_one_tally_of_all_rows(shared, task, wrapper):
    folder, dashboard = shared
    for path in folder.iterdir():
        path.unlink()
    whole, *workers = (WRAPPERS[wrapper](TASKS[task]()) for _ in range(4))
    publishers = [ct.Publisher(w, folder, name=at, bins=32) for at, w in enumerate(workers)]
    for seed in (None, 0, 1):  # The third worker stays empty.
        if seed is not None:
            feed(workers[seed], task, wrapper, seed)
            feed(whole, task, wrapper, seed)
        assert all(publisher.publish() for publisher in publishers)
        answer = ask(f"{dashboard.url}/api/report?per_class=1")
        exact, served = figures(whole, True), answer["metrics"]
        coarse = figures(whole if whole.settings.bins == "off" else whole.rebin(32), True)
        assert served.keys() == exact.keys()
        for key, value in exact.items():
            if value is not None and f"{key}/low" in exact:  # at least as sure as with 32 bins
                lower = coarse[f"{key}/low"], served[f"{key}/low"], value
                ends = np.array([*lower, served[f"{key}/high"], coarse[f"{key}/high"]])
                assert (np.diff(ends) > -1e-9).all()
            elif not ("roc_auc" in key or "average_precision" in key) or "baseline" in key:
                assert served[key] == pytest.approx(value, abs=1e-9)
        assert (answer["count"], answer["problems"]) == (whole.count, [])
        assert f"classtally_rows {whole.count}.0" in fetch(f"{dashboard.url}/metrics")
        page = ask(f"{dashboard.url}/api/page?slice=1&class=1")["figures"]
        assert len(page["classes"]["rows"]) == len(whole.classes)
    assert page["slice"] == ({"name": "1", "label": "1"} if "sliced" in wrapper else None)


def test_only_changed_files_are_read_again(tmp_path, dashboard, monkeypatch):
    tallies = [filled(10) for _ in range(3)]
    publishers = [ct.Publisher(tally, tmp_path, name=at) for at, tally in enumerate(tallies)]
    assert all(publisher.publish() for publisher in publishers)
    assert report(dashboard)["count"] == 30
    read, real = [], codec.read_file
    monkeypatch.setattr(codec, "read_file", lambda path: read.append(path) or real(path))
    tallies[1].update(*rows(5))
    publishers[1].publish()
    assert [report(dashboard)["count"] for _ in range(2)] == [35, 35]
    assert read == [publishers[1].path]


def test_unchanged_panes_are_reused_and_late_rows_still_arrive(tmp_path, dashboard):
    window = ct.Window(ct.Multiclass(CLASSES), span=3 * STEP, step=STEP)
    publisher = ct.Publisher(window, tmp_path, name="a")
    last, reused = None, []
    for seed, back in enumerate((1, 0, 0, 1)):
        window.update(*rows(50, seed=seed), at=time.time() - back * STEP)
        publisher.publish()
        assert report(dashboard)["metrics"] == figures(window)
        earlier, last = last, snapshots.decode(publisher.path.read_bytes(), 0, last)
        assert ct.from_bytes(last.contents.encode({})) == window
        old = earlier.contents.panes if earlier else {}
        reused.append(sum(pane is old.get(n) for n, pane in last.contents.panes.items()))
    assert reused == [0, 1, 1, 1]


def test_a_window_empties_with_the_clock_though_no_file_changes(tmp_path, dashboard, monkeypatch):
    now = time.time()
    window = ct.Window(ct.Multiclass(CLASSES), span=7200, step=3600)
    window.update(*rows(10), at=now - 3600)
    window.update(*rows(5), at=now)
    window.update(*rows(2), at=now - 36_000)
    publish(window, tmp_path, "a")
    answers = []
    for hours in range(3):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + 3600 * hours)
        answers.append(report(dashboard))
    assert [(each["count"], each["dropped"]) for each in answers] == [(15, 2), (5, 2), (0, 2)]
    assert answers[2]["metrics"]["accuracy"] is None
    assert ask(f"{dashboard.url}/api/page")["outside"] == 15


def test_rows_ahead_of_the_clock_are_counted_apart(tmp_path, dashboard):
    window = ct.Window(ct.Multiclass(CLASSES), span=600, step=10)
    window.update(*rows(5))
    window.update(*rows(7), at=time.time() + 1800)
    publish(window, tmp_path, "a")
    answer = report(dashboard)
    assert (answer["count"], answer["ahead"], answer["dropped"]) == (5, 7, 0)


def test_workers_together_may_have_more_slices_than_each_allows(tmp_path, dashboard):
    for key in "abc":
        sliced = ct.Sliced(ct.Multiclass(CLASSES), max_slices=1)
        sliced.update(*rows(10), by=key)
        publish(sliced, tmp_path, key)
    answer = report(dashboard)
    assert (answer["count"], answer["problems"]) == (30, [])
    assert all(f"slice/{key}/accuracy" in answer["metrics"] for key in "abc")


def test_damaged_and_mismatched_snapshots_are_named_and_the_rest_served(tmp_path, dashboard):
    unscored = ct.Multiclass(CLASSES)
    unscored.update([0], predictions=[0])
    expected = {
        publish(filled(1, classes=4), tmp_path, "first").name: "classes differ",
        publish(unscored, tmp_path, "unscored").name: "only predictions",
        publish(ct.Sliced(filled(1)), tmp_path, "sliced").name: "cannot merge Sliced",
        (cut := publish(filled(1), tmp_path, "cut")).name: "checksum",
        "empty.tally": "not a saved tally",
        "saved.tally": "saved, not published",
        "folder.tally": "not a file",
    }
    cut.write_bytes(cut.read_bytes()[:-9])
    (tmp_path / "empty.tally").touch()
    (tmp_path / "folder.tally").mkdir()
    filled(1).save(tmp_path / "saved.tally")
    (tmp_path / "notes.txt").touch()
    publish(filled(10), tmp_path, "a")
    shutil.copy(publish(filled(20), tmp_path, "b"), tmp_path / "copy.tally")
    answer = report(dashboard)
    assert answer["count"] == 30
    reasons = {problem["file"]: problem["reason"] for problem in answer["problems"]}
    assert reasons.keys() == expected.keys()
    assert all(expected[file] in reason for file, reason in reasons.items()), reasons


def test_a_worker_that_restarts_with_new_settings_takes_over(tmp_path, dashboard):
    old = [publish(filled(1), tmp_path, "a", replace=False).name for _ in range(2)]
    publish(filled(7, classes=4), tmp_path, "a", replace=False)
    answer = report(dashboard)
    assert answer["count"] == 7
    assert [problem["file"] for problem in answer["problems"]] == sorted(old)


def test_only_silent_workers_are_stale(tmp_path, dashboard):
    for name, every in (("quick", 1), ("slow", 600)):
        publisher = ct.Publisher(filled(1), tmp_path, name=name, every=every)
        publisher.publish()
        backdate(publisher.path, 100)
    backdate(publish(filled(1), tmp_path, "done"), 100)
    workers = report(dashboard)["workers"]
    assert [(worker["name"], worker["status"], worker["stale"]) for worker in workers] == [
        ("done", "finished", False),
        ("quick", "stale", True),
        ("slow", "live", False),
    ]
    assert all(worker["age"] >= 100 for worker in workers)


def test_a_folder_that_goes_away_is_named_and_its_totals_stay(tmp_path):
    publish(filled(10), tmp_path / "snapshots", "a")
    with ct.serve(tmp_path / "snapshots", port=0) as dashboard:
        assert report(dashboard)["count"] == 10
        (tmp_path / "snapshots").rename(tmp_path / "elsewhere")
        answer = report(dashboard)
    assert answer["count"] == 10
    assert "cannot be read" in answer["problems"][0]["reason"]


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ([None, "None", date(2026, 1, 2)], ["None (NoneType)", "None", "2026-01-02"]),
        (
            {"day": [date(2026, 1, 2)] * 3, "region": ["eu", None, 7]},
            ["2026-01-02,eu", "2026-01-02,None", "2026-01-02,7"],
        ),
    ],
)
def test_keys_of_any_kind_are_served_as_text(tmp_path, dashboard, by, names):
    for worker in "ab":
        window = WRAPPERS["sliced window"](ct.Multiclass(CLASSES))
        window.update(*rows(3), by=by)
        publish(window, tmp_path, worker)
    values, metrics = report(dashboard)["metrics"], fetch(f"{dashboard.url}/metrics")
    for name in names:
        assert f"slice/{name}/accuracy" in values
        assert f'classtally_slice_rows{{slice="{name}"}} 2.0' in metrics
        page = ask(f"{dashboard.url}/api/page?slice={quote(name)}")["figures"]
        assert page["slice"]["name"] == name
        assert {row["name"] for row in page["slices"]["rows"]} == {*names}


@pytest.mark.parametrize("bins", [None, 64])
def test_settings_are_reused_only_if_they_are_those_saved(tmp_path, bins):
    tally, last = ct.Multiclass(CLASSES), None
    with ct.Publisher(tally, tmp_path, name="a", bins=bins, every=3600) as publisher:
        for seed in range(2):
            tally.update(*rows(500, seed=seed))
            publisher.publish()
            data = publisher.path.read_bytes()
            earlier, last = last, snapshots.decode(data, 0, last)
    assert last.contents.encode({}) == snapshots.decode(data, 0, None).contents.encode({})
    assert (last.contents.shape is earlier.contents.shape) == (bins is None)
