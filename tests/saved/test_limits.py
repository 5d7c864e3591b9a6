"""Whatever a tally accepts can be saved, published and served."""

import pickle
import tracemalloc

import numpy as np
import pytest
from live.helpers import publish

import classtally as ct
from classtally import codec
from classtally.live.monitor import Monitor
from classtally.live.sources import DirectorySource
from classtally.settings import MAX_BINS, MAX_CLASSES
from classtally.tallies.sliced import MAX_SLICES
from classtally.tallies.window import MAX_PANES

LONG = "猫" * 9_000_000  # As JSON, two of these are more than a safetensors header takes.


def check_kept(tally, folder):
    assert pickle.loads(pickle.dumps(tally)) == tally
    assert ct.load(publish(tally, folder, "a", every=600)).count == tally.count
    status = Monitor(DirectorySource(folder, "newest")).status()
    assert (status.facts()["count"], status.problems) == (tally.count, [])


@pytest.mark.slow
def test_long_class_names(tmp_path):
    tally = ct.Binary([f"{LONG}0", f"{LONG}1"])
    tally.update([0, 1], [0.1, 0.9])
    check_kept(tally, tmp_path)


@pytest.mark.slow
def test_long_keys(tmp_path):
    tally = ct.Sliced(ct.Binary(), max_slices=MAX_SLICES)
    for end in "01":
        tally.update([0, 1], [0.1, 0.9], by=LONG + end)
    check_kept(tally, tmp_path)


@pytest.mark.slow
def test_the_most_panes(tmp_path):
    window = ct.Window(ct.Binary(bins="off"), span=MAX_PANES, step=1)
    ones = np.ones(MAX_PANES, int)
    window.update(ones, predictions=ones, at=np.arange(MAX_PANES))
    assert ct.load(publish(window, tmp_path, "a", every=600)).count == MAX_PANES


@pytest.mark.slow
def test_the_most_classes(tmp_path):
    tally = ct.Multiclass(MAX_CLASSES)
    tally.update([0, MAX_CLASSES - 1], predictions=[0, 1])
    check_kept(tally, tmp_path)


@pytest.mark.parametrize("intervals", [False, True])
@pytest.mark.parametrize("classes", [1000, 5000])  # with and without the matrix
def test_loading_takes_no_room_for_classes_that_a_slice_lacks(classes, intervals):
    sliced, rows = ct.Sliced(ct.Multiclass(classes, intervals=intervals)), np.arange(1000)
    sliced.update(rows, predictions=rows[::-1], by=rows, weights=2)
    data = sliced.to_bytes()
    assert ct.from_bytes(data) == sliced
    tracemalloc.start()
    try:
        ct.from_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(data)
    finally:
        tracemalloc.stop()


def test_the_most_bins(tmp_path):
    tally = ct.Binary(bins=MAX_BINS)
    tally.update([0, 1], [0.1, 0.9], weights=[1e250, 1e250])
    check_kept(tally, tmp_path)


def test_a_restart_reads_fields_that_are_too_long_for_the_header(tmp_path, monkeypatch):
    monkeypatch.setattr(codec, "_MOST_HEADER_CHARACTERS", 0)
    tally = ct.Binary()
    tally.update([0, 1], [0.1, 0.9])
    path = publish(tally, tmp_path, "a")
    assert codec.read_fields(path)["run"]["name"] == "a"
    check_kept(ct.load(path), tmp_path)
