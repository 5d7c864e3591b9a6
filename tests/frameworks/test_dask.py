import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from frameworks.engines import DATA, LABELS, SCORES, TEMPLATE, WHOLE, Accumulating
from frameworks.samples import NAMES, filled
from support.running import run_example

import classtally as ct
from classtally import settings
from classtally.integrations import dask as integration
from classtally.integrations.dask import accumulate


class TestFrames(Accumulating):
    @pytest.fixture(scope="class")
    @classmethod
    def accumulate(cls):
        return integration.accumulate

    @pytest.fixture(scope="class")
    @classmethod
    def spread(cls):
        def spread(data, partitions):
            with dask.config.set({"dataframe.convert-string": False}):  # or arrays become text
                return dd.from_pandas(data, npartitions=partitions)

        return spread


def test_a_parquet_column_of_lists(tmp_path):
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    frame = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
    assert accumulate(frame, TEMPLATE, labels="name", scores="all") == WHOLE


def test_arrays_that_are_cut_differently():
    arrays = {"y": da.from_array(LABELS, 77), "p": da.from_array(SCORES, (25, 2))}
    assert accumulate(arrays, TEMPLATE, labels="y", scores="p") == WHOLE


@pytest.mark.parametrize("names", ["day", ["region", "day"]], ids=str)
def test_arrays_of_keys(names):
    days = np.array(["2024-03-01", "2024-03-02", "NaT"], "datetime64[D]")[DATA.row % 3]
    keys = {"region": DATA.region.to_numpy(str), "day": days}
    arrays = {"y": da.from_array(LABELS, 77), "p": da.from_array(SCORES, 250)}
    arrays |= {name: da.from_array(each, 90) for name, each in keys.items()}
    total = accumulate(arrays, ct.Sliced(TEMPLATE), labels="y", scores="p", by=names)
    assert total == filled(ct.Sliced(TEMPLATE), LABELS, SCORES, by=days if names == "day" else keys)


def test_slices_turn_from_exact_to_binned_as_in_one_process(monkeypatch):
    monkeypatch.setattr(settings, "AUTO_EXACT_SCORES", 1000)
    monkeypatch.setattr(settings, "AUTO_MAX_BINS", 16)
    frame, by = dd.from_pandas(DATA, npartitions=9), ["region", "weight"]
    total = accumulate(frame, ct.Sliced(TEMPLATE), labels="label", scores=NAMES, by=by)
    assert total == filled(ct.Sliced(TEMPLATE), LABELS, SCORES, by=DATA[by])
    assert "binned" in str(total.compute().overall)


def test_arrays_of_unknown_length_with_empty_blocks():
    labels, scores, kept = da.from_array(LABELS, 50), da.from_array(SCORES, 50), da.arange(600) < 70
    arrays = {"y": labels[kept], "p": scores[kept]}
    total = accumulate(arrays, TEMPLATE, labels="y", scores="p")
    assert total == filled(TEMPLATE, LABELS[:70], SCORES[:70])
    assert np.isnan(arrays["y"].size)


def test_images_are_binned_by_their_number_of_pixels(monkeypatch):
    monkeypatch.setattr(settings, "AUTO_EXACT_SCORES", 1000)
    monkeypatch.setattr(settings, "AUTO_MAX_BINS", 16)
    merged = []
    monkeypatch.setattr(integration, "merge", lambda some: merged.extend(some) or ct.merge(some))
    scores = np.moveaxis(SCORES.reshape(6, 10, 10, 3), -1, 1)
    arrays = {"y": da.from_array(LABELS.reshape(6, 10, 10), 4), "p": da.from_array(scores, 2)}
    total = accumulate(arrays, TEMPLATE, labels="y", scores="p", class_axis=1)
    assert total == filled(TEMPLATE, LABELS, SCORES)
    assert {tally.settings.bins for tally in merged} == {16}


def test_wrong_arrays_name_their_remedy():
    labels, scores = da.from_array(LABELS), da.from_array(SCORES)
    with pytest.raises(ct.InputError, match="differ in length"):
        accumulate({"y": labels[1:], "p": scores}, TEMPLATE, labels="y", scores="p")
    with pytest.raises(ct.InputError, match="must name one Dask array"):
        accumulate({"y": LABELS, "p": scores}, TEMPLATE, labels="y", scores="p")
    with pytest.raises(ct.InputError, match="Dask arrays by name"):
        accumulate(None, TEMPLATE, labels=labels, scores=scores)


def test_the_scheduler_knows_the_size_of_a_tally():
    assert sizeof(WHOLE) == WHOLE.nbytes >= SCORES.nbytes


def test_a_worker_dies_mid_job(tmp_path):
    driver, marker = os.getpid(), tmp_path / "died"

    def deadly(partition):
        assert os.getpid() != driver
        with open(tmp_path / "reads", "a") as reads:
            reads.write(".")
        if (tmp_path / "reads").stat().st_size >= 12 and not marker.exists():
            marker.touch()
            os._exit(1)
        return partition

    data = DATA[["label", *NAMES]]
    frame = dd.from_pandas(data, npartitions=20).map_partitions(deadly, meta=data[:0])
    template = ct.Multiclass(NAMES, bins="exact")
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        processes=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, Client(cluster):
        total = accumulate(frame, template, labels="label", scores=NAMES)
        assert marker.exists() and (tmp_path / "reads").stat().st_size > 20
        assert total == filled(template, LABELS, SCORES)
        arrays = {"y": da.from_array(LABELS, 50), "p": da.from_array(SCORES, 50)}
        assert accumulate(arrays, TEMPLATE, labels="y", scores="p") == WHOLE


def test_the_example(tmp_path):
    printed = run_example("dask_accumulate.py", tmp_path)
    assert "400000 rows; the same from arrays: True" in printed
