"""Tally the predictions of a Spark ML model, in local mode."""

import os
import sys

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import classtally as ct
from classtally.integrations.spark import accumulate

if __name__ == "__main__":
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # Executors need classtally too.
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("SPARK_LOCAL_HOSTNAME", "localhost")
    spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()

    rows = spark.range(20_000, numPartitions=4).select((F.rand(0) < 0.2).cast("int").alias("label"))
    rows = rows.withColumn("signal", F.col("label") + F.randn(1))
    rows = VectorAssembler(inputCols=["signal"], outputCol="features").transform(rows)
    predictions = LogisticRegression(maxIter=5).fit(rows).transform(rows)

    total = accumulate(predictions, ct.Binary(), labels="label", scores="probability")
    print(total.compute())
    print(f"{total.count} rows")
    spark.stop()
