"""Saving, loading, and files of every released format version."""

import copy
import json
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors
from support.saved import FIXTURES, examples, headline

import classtally as ct
from classtally.codec import FORMAT_VERSION

EXAMPLES = examples()


@pytest.mark.parametrize("name", EXAMPLES)
def test_round_trips(name, tmp_path):
    tally, restored = EXAMPLES[name], EXAMPLES[name].empty_like()
    tally.save(tmp_path / "a.tally")
    restored.load_state_dict(tally.state_dict())
    for twin in (
        ct.load(tmp_path / "a.tally"),
        pickle.loads(pickle.dumps(tally)),
        restored,
        copy.deepcopy(tally),
    ):
        assert type(twin) is type(tally)
        assert twin == tally
        assert twin.to_bytes() == tally.to_bytes()
    with safetensors.safe_open(tmp_path / "a.tally", "np") as file:
        assert json.loads(file.metadata()["classtally"])["version"] == FORMAT_VERSION


@pytest.mark.parametrize("version", sorted(folder.name for folder in FIXTURES.iterdir()))
def test_files_of_every_version_open_whole(version):
    folder = FIXTURES / version
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected) >= 10
    for name, values in expected.items():
        tally = ct.load(folder / f"{name}.tally")
        found = headline(tally)
        assert {key: found[key] for key in values} == pytest.approx(values, abs=1e-12)
        assert ct.merge([tally, tally]).count == 2 * values["count"]
        built = EXAMPLES[name].copy()
        built.merge(tally)
        assert built.count == 2 * values["count"]
        built.load_state_dict({"classtally": (folder / f"{name}.tally").read_bytes()})
        assert built == tally


@pytest.mark.filterwarnings("ignore::classtally.PrecisionWarning")
@pytest.mark.parametrize("name", ["intervals", "binned-replicates"])
def test_a_saved_tally_still_pairs_with_a_new_one(name):
    comparison = ct.compare(EXAMPLES[name], ct.load(FIXTURES / "v2" / f"{name}.tally"))
    comparison = getattr(comparison, "overall", comparison)
    new, old = comparison.new.f1(), comparison.old.f1()
    assert comparison.paired
    assert 0 < old.interval()[0] == pytest.approx(new.interval()[0])


def test_a_checkpoint_of_other_settings_is_refused():
    tally = EXAMPLES["binary"].copy()
    with pytest.raises(ct.MergeError, match="classes"):
        tally.load_state_dict(ct.Binary().state_dict())
    with pytest.raises(ct.FormatError, match="state_dict"):
        tally.load_state_dict({})
    assert tally == EXAMPLES["binary"]


def test_saving_keeps_a_link_and_the_files_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    EXAMPLES["binary"].save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert ct.load(target) == EXAMPLES["binary"]


def test_errors_name_the_file(tmp_path):
    (tmp_path / "notes.txt").write_text("not a tally")
    with pytest.raises(ct.FormatError, match=r"notes\.txt: this is not a saved tally"):
        ct.load(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError, match=r"missing/a\.tally"):
        ct.Binary().save(tmp_path / "missing" / "a.tally")


def start_saving(path, code):
    prelude = (
        "import sys, numpy as np, classtally as ct; tally = ct.Binary(); "
        "tally.update(np.arange(10**6) % 2, np.linspace(0, 1, 10**6)); tally.compute()\n"
    )
    return subprocess.Popen([sys.executable, "-c", prelude + code, path], stderr=subprocess.PIPE)


@pytest.mark.slow
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.tally"
    EXAMPLES["binary"].save(path)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))\n"
    _, complaint = start_saving(path, limit + "tally.save(sys.argv[1])").communicate(timeout=120)
    assert b"File too large" in complaint
    assert ct.load(path) == EXAMPLES["binary"]
    assert os.listdir(tmp_path) == ["a.tally"]


@pytest.mark.slow
def test_a_killed_save_leaves_a_whole_file(tmp_path):
    path = tmp_path / "a.tally"
    EXAMPLES["binary"].save(path)
    with start_saving(path, "for _ in range(9999): tally.save(sys.argv[1])") as process:
        while len(os.listdir(tmp_path)) < 2 and process.poll() is None:  # until it is writing
            time.sleep(0.0005)
        process.kill()
    assert process.returncode == -9
    assert ct.load(path).count in (40, 10**6)


def test_top_k_with_no_row_near_the_top():
    tally = ct.Multiclass(1000, top_k=5)
    for _ in range(2):
        tally.update([0], [np.linspace(0, 1, 1000)])
        assert ct.from_bytes(tally.to_bytes()).compute().top_k_accuracy(5) == 0
