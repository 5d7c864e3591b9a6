import sys

import pyarrow as pa
import pytest
from frameworks.engines import DATA, LABELS, SCORES, TEMPLATE, WHOLE, Accumulating
from frameworks.samples import NAMES, filled
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from pyspark.sql.functions import struct, timestamp_seconds
from support.command import expected, metrics
from support.running import LOCAL_ONLY, run_example

import classtally as ct
from classtally.integrations import spark as integration
from classtally.integrations.spark import accumulate


@pytest.fixture(scope="module")
def spark():
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",
    }
    with pytest.MonkeyPatch.context() as patch:
        # The executors' host is far from UTC, which must change nothing.
        own = {"PYSPARK_PYTHON": sys.executable, "TZ": "Asia/Tokyo"}
        for name, value in (LOCAL_ONLY | own).items():
            patch.setenv(name, value)
        # Two threads, and two tries for each task.
        with SparkSession.builder.master("local[2, 2]").config(map=options).getOrCreate() as spark:
            yield spark


@pytest.fixture(scope="module")
def spread(spark):
    def spread(data, partitions):
        arrow = pa.Table.from_pandas(data, preserve_index=False)
        return spark.createDataFrame(arrow).repartitionByRange(partitions, "row").cache()

    return spread


class TestFrames(Accumulating):
    @pytest.fixture(scope="class")
    @classmethod
    def accumulate(cls):
        return integration.accumulate

    def test_the_driver_merges_few_of_the_states(self, spread, merged_bins):
        assert accumulate(spread(DATA, 16), TEMPLATE, labels="label", scores=NAMES) == WHOLE
        assert 0 < len(merged_bins) <= 8


def test_dense_and_sparse_vectors(spark):
    rows = [(0.0, Vectors.dense(0.5, 0.3, 0.2)), (2.0, Vectors.sparse(3, {1: 1.0}))]
    frame = spark.createDataFrame(rows, ["label", "probability"])
    total = accumulate(frame, TEMPLATE, labels="label", scores="probability")
    assert total == filled(TEMPLATE, [0, 2], [[0.5, 0.3, 0.2], [0, 1, 0]])


@pytest.mark.parametrize("kind", ["parquet", "json"])
def test_the_command_reads_what_spark_writes(spark, kind, tmp_path):
    rows = [(0.0, Vectors.dense(0.5, 0.3, 0.2), "a/b"), (2.0, Vectors.sparse(3, {1: 1.0}), None)]
    frame = spark.createDataFrame(rows, ["label", "probability", "site"])
    frame.write.partitionBy("site").save(str(tmp_path / "out"), kind)
    wanted = expected(
        ct.Sliced(ct.Multiclass(3)), [0, 2], [[0.5, 0.3, 0.2], [0, 1, 0]], by=["a/b", None]
    )
    assert metrics(f"score {tmp_path}/out --labels label --scores probability --by site") == wanted


def test_a_null_vector_in_a_masked_row_is_dropped(spark):
    rows = [(0, Vectors.dense(0.5, 0.3, 0.2), True), (2, None, False)]
    frame = spark.createDataFrame(rows, ["label", "probability", "kept"]).coalesce(1)
    total = accumulate(frame, TEMPLATE, labels="label", scores="probability", mask="kept")
    assert total == filled(TEMPLATE, [0], [[0.5, 0.3, 0.2]])


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles", "UTC"])
def test_a_timestamp_is_the_same_instant_in_every_zone(spark, spread, zone):
    spark.conf.set("spark.sql.session.timeZone", zone)
    frame = spread(DATA, 2).withColumn("stamp", timestamp_seconds("time"))
    template = ct.Window(TEMPLATE, span=1200, step=120)
    total = accumulate(frame, template, labels="label", scores=NAMES, at="stamp")
    assert total == filled(template, LABELS, SCORES, at=DATA.time)


def test_a_timestamp_with_no_zone_takes_the_windows(spark):
    query = "select 1 y, 0.7d p, timestamp_ntz'2001-09-09 03:46:40' stamp"
    columns = {"labels": "y", "scores": "p", "at": "stamp"}
    with pytest.raises(ct.InputError, match="tz="):
        accumulate(spark.sql(query), ct.Window(ct.Binary(), span=60, step=10), **columns)
    template = ct.Window(ct.Binary(), span=60, step=10, tz="Europe/Paris")
    assert accumulate(spark.sql(query), template, **columns) == filled(template, [1], [0.7], at=1e9)


def test_the_fields_of_a_struct_are_matched_by_name(spread):
    frame = spread(DATA, 2).withColumn("p", struct(*NAMES[::-1]))
    assert accumulate(frame, TEMPLATE, labels="name", scores="p") == WHOLE


def test_a_null_is_refused_unless_its_row_is_dropped(spark):
    frame = spark.createDataFrame([(1, 0.7, 1), (None, None, 0)], "y int, p double, w int")
    with pytest.raises(ct.InputError, match=r"labels\[\d\] is None"):
        accumulate(frame, ct.Binary(), labels="y", scores="p")
    total = accumulate(frame, ct.Binary(), labels="y", scores="p", weights="w")
    assert total == filled(ct.Binary(), [1], [0.7])


def test_a_frame_with_no_partitions(spark):
    frame = spark.createDataFrame([], "y int, p double").limit(0)
    assert accumulate(frame, ct.Binary(), labels="y", scores="p") == ct.Binary()


def test_tasks_that_fail_halfway_are_counted_once(spread, tmp_path):
    def flaky(batches):
        task = TaskContext.get()
        for index, batch in enumerate(batches):
            if index == 2 and task.attemptNumber() == 0:
                (tmp_path / str(task.partitionId())).touch()
                raise OSError("the disk is gone")
            yield batch

    frame = spread(DATA[["row", "label", "all"]], 2)
    template = ct.Multiclass(NAMES, bins="exact")
    total = accumulate(
        frame.mapInArrow(flaky, frame.schema), template, labels="label", scores="all"
    )
    assert len(list(tmp_path.iterdir())) == 2
    assert total == filled(template, LABELS, SCORES)


def test_the_example(tmp_path):
    assert "20000 rows" in run_example("spark_accumulate.py", tmp_path)
