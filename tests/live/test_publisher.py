import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import classtally as ct
from classtally.tallies.shrinking import Shrinker
from live.helpers import AWKWARD_NAMES, CLASSES, backdate, eventually, filled, publish, report, rows

WORKER = """
import sys, classtally as ct
tally = ct.Binary(bins="off")
with ct.Publisher(tally, sys.argv[1], name="worker", every=0.001):
    for line in sys.stdin:
        for _ in range(int(line)):
            tally.update([0, 1], predictions=[0, 1])
"""


def test_snapshots_come_in_the_background_and_a_last_one_on_exit(tmp_path):
    tally = ct.Multiclass(CLASSES)
    with ct.Publisher(tally, tmp_path / "new" / "folder", name="a", every=0.01) as publisher:
        tally.update(*rows(100))
        eventually(lambda: publisher.path.exists() and ct.load(publisher.path).count == 100)
    with ct.Publisher(tally, tmp_path, name="b", every=1000) as publisher:
        eventually(publisher.path.exists)
        tally.update(*rows(50))
    assert ct.load(publisher.path).count == 150


@pytest.mark.parametrize(
    ("own", "asked", "used"),
    [("auto", 2048, 2048), ("exact", 64, 64), (32, 64, 32), ("off", None, "off")],
)
def test_a_snapshot_is_the_tally_rebinned(tmp_path, own, asked, used):
    tally = filled(20_000, bins=own)
    assert ct.load(publish(tally, tmp_path, "a", bins=asked)) == filled(20_000, bins=used)
    assert tally == filled(20_000, bins=own)


def clustered(rows):
    """Most scores lie within 1e-4 of each other, and the rest are spread wide."""
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.3
    crowd = 0.3 + 1e-5 * (rng.normal(size=rows) + 1.2 * labels)
    return labels, np.where(rng.random(rows) < 0.98, crowd, rng.random(rows))


@pytest.mark.parametrize("kind", ["plain", "sliced", "window of slices"])
def test_snapshots_are_as_fine_as_their_curves_need(tmp_path, dashboard, kind):
    (labels, scores), exact = clustered(400_000), ct.Binary()
    exact.update(labels, scores)
    with pytest.warns(ct.PrecisionWarning):
        assert exact.rebin(4096).compute().roc_auc() < exact.compute().roc_auc() - 0.1
    for worker, own in enumerate((slice(300_000), slice(300_000, None))):
        tally = ct.Binary() if kind == "plain" else ct.Sliced(ct.Binary())
        tally = ct.Window(tally, span=1e9, step=1e9) if "window" in kind else tally
        by = {} if kind == "plain" else {"by": np.arange(400_000)[own] % 3}
        tally.update(labels[own], scores[own], **by)
        assert publish(tally, tmp_path, str(worker)).stat().st_size < 0.6 * tally.nbytes
    served = report(dashboard)["metrics"]
    for key, value in exact.compute().to_dict(metrics=["roc_auc", "average_precision"]).items():
        assert served[f"{key}/low"] <= value <= served[f"{key}/high"] < served[f"{key}/low"] + 0.01
        assert kind == "plain" or served[f"slice/1/{key}"] == pytest.approx(value, abs=0.01)


def test_a_snapshot_stops_growing_at_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("classtally.tallies.shrinking.MOST_BYTES", 1 << 18)
    tally = ct.Binary()
    tally.update(*clustered(1_000_000))
    assert 1 << 16 < publish(tally, tmp_path, "a").stat().st_size < (1 << 18) + 4000


def test_a_reset_shows_even_if_the_count_comes_back_the_same(tmp_path):
    tally = filled(100, seed=1)
    publisher = ct.Publisher(tally, tmp_path, name="a", bins=64)
    publisher.publish()
    tally.reset()
    tally.update(*rows(100, seed=2))
    publisher.close()
    assert ct.load(publisher.path) == filled(100, seed=2, bins=64)


def test_runs_add_up(tmp_path, dashboard):
    for count in (10, 20):
        tally = ct.Multiclass(CLASSES)
        with ct.Publisher(tally, tmp_path, name="a"):
            tally.update(*rows(count))
    (worker,) = report(dashboard)["workers"]
    assert (worker["count"], worker["runs"], worker["status"]) == (30, 2, "finished")


@pytest.mark.parametrize(("replace", "total"), [(True, 30 + 5), (False, 10 + 30 + 5)])
def test_a_resumed_tally_must_say_whether_it_replaces(tmp_path, dashboard, replace, total):
    publish(filled(10), tmp_path, "a")
    publish(filled(5), tmp_path, "A")
    with pytest.raises(ct.InputError, match=r"replace=True.*replace=False"):
        ct.Publisher(filled(30), tmp_path, name="a")
    publish(filled(30), tmp_path, "a", replace=replace)
    assert report(dashboard)["count"] == total
    assert len(list(tmp_path.iterdir())) == 3 - replace


def test_a_replaced_run_that_is_still_writing_is_not_counted(tmp_path, dashboard):
    old = ct.Publisher(tally := filled(10), tmp_path, name="a")
    old.publish()
    publish(ct.merge([tally, filled(20)]), tmp_path, "a", replace=True)
    old.close()
    assert old.path.exists()
    assert report(dashboard)["count"] == 30


def test_a_checkpoint_loaded_late_is_not_counted_twice(tmp_path, dashboard, caplog):
    publish(filled(10), tmp_path, "a")
    tally = ct.Multiclass(CLASSES)
    with ct.Publisher(tally, tmp_path, name="a"):
        tally.load_state_dict(filled(10).state_dict())
    assert report(dashboard)["count"] == 10
    assert "replace=True" in caplog.text

    tally.reset()
    publisher = ct.Publisher(tally, tmp_path, name="a")
    tally.merge(filled(10))
    with pytest.raises(ct.InputError, match="counted twice"):
        publisher.start()


def test_a_missing_folder_is_logged_and_made_again(tmp_path, caplog):
    folder = tmp_path / "snapshots"
    publisher = ct.Publisher(filled(10), folder, name="a")
    assert publisher.publish()
    shutil.rmtree(folder)
    assert [publisher.publish(), publisher.publish()] == [False, True]
    assert ct.load(publisher.path).count == 10
    failure, recovery = caplog.messages
    assert "could not publish" in failure
    assert "publishing again" in recovery


def test_a_folder_that_cannot_be_made_is_retried_in_the_background(tmp_path, caplog):
    (tmp_path / "blocked").touch()
    with ct.Publisher(filled(10), tmp_path / "blocked" / "in", name="a", every=0.01) as publisher:
        eventually(lambda: caplog.messages)
        (tmp_path / "blocked").unlink()
        eventually(publisher.path.exists)
    assert ct.load(publisher.path).count == 10


def test_a_full_disk_is_logged_once_and_keeps_the_last_snapshot(tmp_path, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    tally = filled(10)
    publisher = ct.Publisher(tally, tmp_path, name="a")
    publisher.publish()
    tally.update(*rows(5))
    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr("classtally.live.publisher._LAST_WRITE_PAUSES", (0, 0))
    assert not any(publisher.publish() for _ in range(3))
    assert len(caplog.messages) == 1
    publisher.close()
    assert "its last rows" in caplog.messages[1]
    assert os.strerror(errno.ENOSPC) in caplog.messages[1]
    assert [ct.load(path).count for path in tmp_path.iterdir()] == [10]


def test_a_last_snapshot_that_fails_is_written_again(tmp_path, monkeypatch, caplog):
    def locked_once(*paths):
        monkeypatch.undo()
        raise PermissionError(errno.EACCES, "the file is in use")

    publisher = ct.Publisher(filled(10), tmp_path, name="a")
    monkeypatch.setattr(os, "replace", locked_once)
    publisher.close()
    assert (ct.load(publisher.path).count, caplog.messages) == (10, [])


def test_an_exception_passes_through_and_marks_the_worker(tmp_path, dashboard):
    with pytest.raises(KeyError), ct.Publisher(filled(10), tmp_path, name="a"):
        raise KeyError
    (worker,) = report(dashboard)["workers"]
    assert (worker["status"], worker["stale"], worker["count"]) == ("failed", True, 10)


@pytest.mark.parametrize(("code", "status"), [(1, "failed"), (0, "finished"), (None, "finished")])
def test_an_exit_status_marks_the_worker(tmp_path, dashboard, code, status):
    with pytest.raises(SystemExit), ct.Publisher(filled(10), tmp_path, name="a"):
        raise SystemExit(code)
    assert report(dashboard)["workers"][0]["status"] == status


def test_a_saved_file_merged_in_late_is_not_counted_twice(tmp_path, dashboard, caplog):
    filled(10).save(checkpoint := tmp_path / "checkpoint.bin")
    publish(filled(10), tmp_path, "a")
    tally = ct.Multiclass(CLASSES)
    with ct.Publisher(tally, tmp_path, name="a"):
        tally.merge(ct.load(checkpoint))
        checkpoint.unlink()
    assert report(dashboard)["count"] == 10
    assert "replace=True" in caplog.text


def test_a_folder_in_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert publish(filled(1), "~/snapshots", "a").parent == tmp_path / "snapshots"


def test_any_name_gives_a_plain_file_in_the_folder(tmp_path, dashboard):
    names = [*AWKWARD_NAMES, "..", ".hidden", "x" * 500, "a/b", "a-b", "\udc80", np.int64(7)]
    paths = [publish(filled(1), tmp_path, name) for name in names]
    assert sorted(tmp_path.iterdir()) == sorted(paths)
    assert {worker["name"] for worker in report(dashboard)["workers"]} == set(map(str, names))


def test_only_abandoned_drafts_are_removed(tmp_path):
    abandoned, busy = tmp_path / ".classtally-0.tmp", tmp_path / ".classtally-1.tmp"
    abandoned.touch()
    busy.touch()
    backdate(abandoned, 86_400)
    publish(filled(1), tmp_path, "a")
    assert (abandoned.exists(), busy.exists()) == (False, True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tally": ct.Binary().compute()}, "not Report"),
        ({"directory": None}, "directory must be"),
        ({"name": ""}, "name must be"),
        ({"every": 0}, "every"),
        ({"replace": "yes"}, "replace must be"),
        ({"bins": 3}, "bins must be"),
    ],
)
def test_bad_arguments_are_named(tmp_path, change, message):
    with pytest.raises(ct.InputError, match=message):
        ct.Publisher(**{"tally": ct.Binary(), "directory": tmp_path, "name": "a"} | change)


@pytest.mark.slow
def test_a_forked_child_does_not_overwrite_and_exit_writes_the_last_rows(tmp_path):
    script = """
import os, sys, classtally as ct
tally = ct.Binary(bins="off")
publisher = ct.Publisher(tally, sys.argv[1], name="a", every=1000).start()
if hasattr(os, "fork"):
    if not os.fork():
        tally.update([1] * 9, predictions=[1] * 9)
        sys.exit()
    os.wait()
    publisher.path.exists() and print(ct.load(publisher.path).count or "", end="")
tally.update([1], predictions=[1])
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], timeout=120) == b""
    assert sorted(ct.load(path).count for path in tmp_path.glob("*.tally")) == [1, 9]


@pytest.mark.slow
def test_totals_never_fall_or_double_when_workers_are_killed(tmp_path, dashboard):
    totals = [0]

    def total():
        answer = report(dashboard)
        assert answer["problems"] == []
        totals.append(answer["count"])
        return totals[-1]

    for _ in range(3):
        before = total()
        command = [sys.executable, "-c", WORKER, tmp_path]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as worker:
            try:
                worker.stdin.write(b"100\n")
                eventually(lambda before=before: total() >= before + 200)
                assert total() == before + 200
                worker.stdin.write(b"1000000000\n")
                eventually(lambda before=before: total() > before + 1000)
            finally:
                worker.kill()
    assert total() == sum(ct.load(path).count for path in tmp_path.glob("*.tally"))
    assert totals == sorted(totals)
    assert report(dashboard)["workers"][0]["runs"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("bins", ["auto", "exact", 64])
@pytest.mark.parametrize("in_window", [False, True])
def test_each_small_copy_equals_a_rebinning_of_all_rows(bins, in_window, small_limits):
    rng, tally = np.random.default_rng(0), ct.Multiclass(3, bins=bins, pairwise=True)
    tally = ct.Window(tally, span=30, step=10) if in_window else tally
    shrinker = Shrinker(tally, 16)
    for turn in range(120):
        rows = rng.integers(1, 12)
        times = {"at": turn - rng.exponential(5, rows)} if in_window else {}
        tally.update(rng.integers(0, 3, rows), rng.random((rows, 3)), **times)
        if turn % 37 == 20:
            tally.compute()
        if turn == 80:
            tally.reset()
        assert ct.from_bytes(shrinker.take().encode({})) == tally.copy().rebin(16)
