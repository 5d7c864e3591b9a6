import sys

import pyarrow as pa
import pytest
from frameworks.samples import NAMES, filled
from frameworks.tables import LABELS, SCORES, TABLE, TEMPLATE, WHOLE, Accumulating
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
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
        for name, value in (LOCAL_ONLY | {"PYSPARK_PYTHON": sys.executable}).items():
            patch.setenv(name, value)
        # Two threads, and two tries for each task.
        with SparkSession.builder.master("local[2, 2]").config(map=options).getOrCreate() as spark:
            yield spark


@pytest.fixture(scope="module")
def spread(spark):
    def spread(table, partitions):
        arrow = pa.Table.from_pandas(table, preserve_index=False)
        return spark.createDataFrame(arrow).repartitionByRange(partitions, "row").cache()

    return spread


class TestFrames(Accumulating):
    @pytest.fixture(scope="class")
    @classmethod
    def accumulate(cls):
        return integration.accumulate

    def test_the_driver_merges_few_of_the_states(self, spread, merged_bins):
        assert accumulate(spread(TABLE, 16), TEMPLATE, labels="label", scores=NAMES) == WHOLE
        assert 0 < len(merged_bins) <= 8


def test_dense_and_sparse_vectors(spark):
    rows = [(0.0, Vectors.dense(0.5, 0.3, 0.2)), (2.0, Vectors.sparse(3, {1: 1.0}))]
    frame = spark.createDataFrame(rows, ["label", "probability"])
    total = accumulate(frame, TEMPLATE, labels="label", scores="probability")
    assert total == filled(TEMPLATE, [0, 2], [[0.5, 0.3, 0.2], [0, 1, 0]])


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

    frame = spread(TABLE[["row", "label", "all"]], 2)
    template = ct.Multiclass(NAMES, bins="exact")
    total = accumulate(
        frame.mapInArrow(flaky, frame.schema), template, labels="label", scores="all"
    )
    assert len(list(tmp_path.iterdir())) == 2
    assert total == filled(template, LABELS, SCORES)


def test_the_example(tmp_path):
    assert "20000 rows" in run_example("spark_accumulate.py", tmp_path)
