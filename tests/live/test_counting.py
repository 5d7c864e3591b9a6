"""Each published row counts once; where that cannot be done, a problem says so."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import classtally as ct
from classtally.live.monitor import Monitor
from classtally.live.sources import DirectorySource
from classtally.tallies import origins
from live.helpers import STEP, backdate, publish

VERSION_1 = Path(__file__).with_name("version-1")
KINDS = {
    "plain": lambda tally: tally,
    "sliced": ct.Sliced,
    "window": lambda tally: ct.Window(ct.Sliced(tally), span=2 * STEP, step=STEP),
}


def fed(count, tally=None, **more):
    tally = ct.Binary(bins="off") if tally is None else tally
    more |= {} if isinstance(tally, ct.Tally) else {"by": "key"}
    tally.update([1] * count, predictions=[1] * count, **more)
    return tally


def running(tally, folder, name, **options):
    publisher = ct.Publisher(tally, folder, name=name, every=600, **options)
    assert publisher.publish()
    return publisher


def served(folder):
    """The total, by the workers and by the report alike; and the reasons of the problems."""
    status = Monitor(DirectorySource(folder)).status()
    assert status.view.report.count == status.facts()["count"]
    return status.view.report.count, " ".join(problem.reason for problem in status.problems)


def restored(tally):
    twin = tally.empty_like()
    twin.load_state_dict(tally.state_dict())
    return twin


def from_file(tally, path):
    tally.save(path)
    return ct.load(path)


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_to_carry_rows_keeps_track_of_them(tmp_path, kind):
    tally = fed(100, KINDS[kind](ct.Binary()))
    snapshot = publish(tally, tmp_path, "a", bins=16)
    twins = [
        *(tally.copy(), copy.deepcopy(tally), tally.rebin(64), ct.merge([tally]), restored(tally)),
        *(pickle.loads(pickle.dumps(tally)), ct.from_bytes(tally.to_bytes()), ct.load(snapshot)),
        from_file(tally, tmp_path / "checkpoint"),
        *([] if kind == "plain" else [tally.with_max_slices(5).with_max_slices(1000)]),
    ]
    for twin in twins:
        path = publish(fed(10, twin), tmp_path, "b", bins=16)
        assert served(tmp_path) == (110, "")
        path.unlink()
    twin.reset()
    publish(fed(10, twin), tmp_path, "b", bins=16)
    assert served(tmp_path) == (110, "")
    assert tally == fed(100, KINDS[kind](ct.Binary()))


@pytest.mark.parametrize("name", ["pod-a", "pod-b"])
@pytest.mark.parametrize("replace", [None, True, False])
def test_a_resumed_run_counts_once_under_any_name(tmp_path, name, replace):
    running(tally := fed(100), tmp_path, "pod-a")  # It is killed.
    publish(restored(tally), tmp_path, name, replace=replace)
    assert served(tmp_path) == (100, "")
    assert len(list(tmp_path.iterdir())) == (1 if replace else 2)


def test_a_pickle_merged_after_publishing_began(tmp_path):
    publish(old := fed(100), tmp_path, "a")
    with ct.Publisher(tally := old.empty_like(), tmp_path, name="a"):
        tally.merge(pickle.loads(pickle.dumps(old)))
        fed(10, tally)
    assert served(tmp_path) == (110, "")


def test_one_tally_published_twice(tmp_path):
    tally = fed(100)
    for name in "aab":
        publish(fed(1, tally), tmp_path, name)
    assert served(tmp_path) == (103, "")


@pytest.mark.parametrize(
    ("replace", "more", "total", "problem"),
    [(True, 5, 85, ""), (None, 50, 130, "20 of its rows are not counted")],
)
@pytest.mark.parametrize("name", "ab")
def test_a_checkpoint_from_before_the_last_snapshot(tmp_path, name, replace, more, total, problem):
    with ct.Publisher(tally := fed(80), tmp_path, name="a"):
        resumed = restored(tally)
        fed(20, tally)
    with ct.Publisher(resumed, tmp_path, name=name, replace=replace):
        fed(more, resumed)
    count, reasons = served(tmp_path)
    assert (count, reasons.partition(",")[0]) == (total, problem)


def test_a_merged_run_that_goes_on_growing_is_named(tmp_path):
    a, b = fed(100), fed(100)
    publishers = running(a, tmp_path, "a"), running(b, tmp_path, "b")
    a.merge(b)
    publishers[0].publish()
    assert served(tmp_path) == (200, "")
    for more, total, problem in ((10, 200, "10 of its rows are not"), (990, 1300, "100 of its")):
        fed(more, b)
        publishers[1].publish()
        count, reasons = served(tmp_path)
        assert count == total
        assert reasons.startswith(problem)


def test_a_published_total_gives_way_to_its_parts_once_they_grow(tmp_path):
    parts = fed(100), fed(100)
    publishers = [running(part, tmp_path, rank) for rank, part in enumerate(parts)]
    publish(ct.merge(parts), tmp_path, "total")
    assert served(tmp_path) == (200, "")
    for part, publisher in zip(parts, publishers, strict=True):
        fed(10, part)
        publisher.publish()
    assert served(tmp_path) == (220, "")


def test_rows_handed_over_and_reset_count_once(tmp_path):
    total, epoch = fed(0), fed(0)
    publishers = running(total, tmp_path, "total"), running(epoch, tmp_path, "epoch")
    for done in (10, 20):
        total.merge(fed(10, epoch))
        epoch.reset()
        assert all(publisher.publish() for publisher in publishers)
        assert served(tmp_path) == (done, "")


def test_every_rank_restores_one_checkpoint(tmp_path):
    publish(first := fed(100), tmp_path, 0)
    ranks = [restored(first) for _ in range(3)]
    publishers = [running(tally, tmp_path, rank) for rank, tally in enumerate(ranks)]
    assert served(tmp_path) == (100, "")
    for tally, publisher in zip(ranks, publishers, strict=True):
        fed(10, tally)
        publisher.publish()
    count, reasons = served(tmp_path)
    assert (count, reasons.count("10 of its rows are not counted")) == (110, 2)
    publish(ct.merge(ranks), tmp_path, "all")
    count, reasons = served(tmp_path)
    assert count == 330
    assert reasons.startswith("200 of its rows are counted twice")


def test_windows_overlap_only_in_the_panes_that_they_share(tmp_path):
    now = time.time()
    a, b = (fed(100, KINDS["window"](fed(0)), at=now - STEP) for _ in range(2))
    fed(3, b, at=now - 3 * STEP)
    publishers = running(a, tmp_path, "a"), running(b, tmp_path, "b")
    a.merge(b)
    fed(7, a), fed(50, b)
    assert all(publisher.publish() for publisher in publishers)
    assert served(tmp_path) == (257, "")
    assert Monitor(DirectorySource(tmp_path)).status().dropped == 3


@pytest.mark.parametrize("deleted", [0, 1])
def test_a_chain_of_resumes_needs_no_file_between(tmp_path, deleted):
    tally, paths = fed(0), []
    for name in "abc":
        with ct.Publisher(tally := restored(tally), tmp_path, name=name) as publisher:
            fed(10, tally)
        paths.append(publisher.path)
    paths[deleted].unlink()
    assert served(tmp_path) == (30, "")


def test_two_live_workers_with_one_name_do_not_replace_each_other(tmp_path):
    first = running(fed(100), tmp_path, "a", replace=True)
    second = running(fed(10), tmp_path, "a", replace=True)
    assert "may still be running" in served(tmp_path)[1]
    for publisher in (first, second):
        publisher.close()
        assert served(tmp_path) == (110, "")


def test_a_killed_run_is_deleted_once_it_is_surely_dead(tmp_path):
    killed = running(fed(100), tmp_path, "a")
    successor = running(fed(10), tmp_path, "a", replace=True)
    backdate(killed.path, 86_400)
    assert served(tmp_path) == (10, "")
    successor.close()
    assert list(tmp_path.iterdir()) == [successor.path]


@pytest.mark.parametrize(
    ("resumes", "replace", "total", "problem"),
    [
        (True, None, 5, ""),
        (False, True, 5, ""),
        (False, False, 105, ""),
        (False, None, 105, "its 100 rows still count"),
    ],
)
def test_a_reset_after_a_restart(tmp_path, resumes, replace, total, problem):
    publish(old := fed(100), tmp_path, "a")
    tally = restored(old) if resumes else fed(0)
    publisher = running(tally, tmp_path, "a", replace=replace)
    fed(1, tally)
    publisher.publish()
    tally.reset()
    fed(5, tally)
    publisher.close()
    count, reasons = served(tmp_path)
    assert (count, reasons.partition(",")[0]) == (total, problem)


def test_the_record_is_bounded_and_says_when_it_is_incomplete(tmp_path, monkeypatch):
    monkeypatch.setattr(origins, "MOST_STREAMS", 3)
    total, sizes = fed(0), []
    for rank in range(9):
        publish(part := fed(10), tmp_path, rank)
        total.merge(part)
        sizes.append(len(total.to_bytes()))
    assert sizes[-1] == sizes[4]
    path = publish(total, tmp_path, "total")
    assert "more runs than a tally keeps track of" in served(tmp_path)[1]
    for other in {*tmp_path.iterdir()} - {path}:
        other.unlink()
    assert served(tmp_path) == (90, "")


def test_version_1_snapshots_are_served_and_its_checkpoints_guarded(tmp_path, caplog):
    """The folder has a run of 60 rows, one of 100 that replaced it, and the latter's checkpoint."""
    folder = shutil.copytree(VERSION_1, tmp_path / "snapshots")
    publish(fed(5), folder, "b")
    assert served(folder) == (105, "")
    checkpoint = folder / "checkpoint.bin"
    with pytest.raises(ct.InputError, match="replace=True"):
        ct.Publisher(ct.load(checkpoint), folder, name="a")
    for late in (ct.load(checkpoint).copy(), ct.from_bytes(checkpoint.read_bytes())):
        caplog.clear()
        with ct.Publisher(tally := fed(0), folder, name="a") as publisher:
            assert publisher.publish()  # This empty snapshot stays its last, and so looks live.
            tally.merge(late)
        assert "replace=True" in caplog.text
        assert served(folder) == (105, "")
    publish(fed(10, ct.load(checkpoint)), folder, "a", replace=True)
    assert served(folder) == (115, "")


PROCESSES = """
import multiprocessing, os, sys, classtally as ct
from pathlib import Path

def work(tally):
    tally.update([1] * 100, predictions=[1] * 100)

def start(name, folder):
    tally = ct.Binary(bins="off")
    ct.Publisher(tally, Path(sys.argv[1], folder), name=name, every=600).start()
    return tally

def own_publisher(name, folder):
    work(start(name, folder))

def inherited(_):
    work(shared)

def in_processes(method, target, arguments):
    for each in arguments:
        process = multiprocessing.get_context(method).Process(target=target, args=each)
        process.start()
        process.join()

if __name__ == "__main__":
    work(ct.Binary(bins="off"))
    in_processes("fork", own_publisher, [(0, "workers"), (1, "workers")])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.starmap(own_publisher, [(0, "pool"), (1, "pool")])
    shared = start("a", "forked")
    in_processes("fork", inherited, [(0,), (1,)])
    in_processes("fork", len, [("idle",)])
    shared = start("a", "forked pool")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(inherited, range(2))
    shared = start("a", "forked late")
    work(shared)
    in_processes("fork", inherited, [(0,)])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.slow
def test_forked_children_and_multiprocessing_workers(tmp_path):
    (tmp_path / "script.py").write_text(PROCESSES)
    command = [sys.executable, "-W", "ignore", tmp_path / "script.py", tmp_path]
    done = subprocess.run(command, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    for folder in ("workers", "pool", "forked", "forked pool", "forked late"):
        assert served(tmp_path / folder) == (200, ""), folder
    assert len(list((tmp_path / "forked").iterdir())) == 3  # An idle child writes nothing.
