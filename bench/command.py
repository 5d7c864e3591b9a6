"""The command, as whole processes."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.harness import Cases, Row, race

_ROWS = 10_000_000
_WRITERS = {"parquet": pyarrow.parquet.ParquetWriter, "csv": pyarrow.csv.CSVWriter}

# It asks for three of the results that the command prints.
_PEER = """
import json, sys
import pandas as pd
from sklearn import metrics
rows = getattr(pd, "read_" + sys.argv[2])(sys.argv[1])
print(json.dumps({
    "roc_auc": metrics.roc_auc_score(rows.label, rows.score),
    "average_precision": metrics.average_precision_score(rows.label, rows.score),
    "recall": metrics.recall_score(rows.label, rows.score >= 0.5),
}))
"""
# A child starts with the peak of the process that forked it, so a small one does the forking.
_PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cases() -> Cases:
    yield "10M rows of Parquet", partial(speed, "parquet", 5)
    yield "10M rows of CSV", partial(speed, "csv", 3)
    yield "peak memory, `--bins 4096`, 100M rows of Parquet", partial(memory, "parquet", _ROWS)
    yield "peak memory, `--bins 4096`, 100M rows of CSV", partial(memory, "csv", _ROWS)


def speed(kind: str, target: float) -> Row:
    with tempfile.TemporaryDirectory() as directory:
        path = _write(Path(directory), kind, _ROWS)
        peer = partial(_json_of, sys.executable, "-c", _PEER, path, kind)
        ours = partial(_json_of, *_score(path))
        return race(ours, {"pandas and scikit-learn": peer}, target, tolerance=1e-12)


def memory(kind: str, rows: int) -> Row:
    def megabytes(rows: int) -> float:
        with tempfile.TemporaryDirectory() as directory:
            command = *_score(_write(Path(directory), kind, rows)), "--bins", "4096"
            peak = _json_of(sys.executable, "-c", _PEAK_MEMORY, *command)
            return peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)

    small, large = megabytes(rows), megabytes(10 * rows)
    against = f"a tenth of the rows {small:.0f} MB"
    return Row(f"{large:.0f} MB", against, large / small, 1.25, at_most=True)


def _score(path: Path) -> tuple:
    options = "--labels", "label", "--scores", "score", "--json"
    return sys.executable, "-m", "classtally", "score", path, *options


def _json_of(*command):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _write(directory: Path, kind: str, rows: int) -> Path:
    path, random, size = directory / f"rows.{kind}", np.random.default_rng(0), 1_000_000
    schema = pa.schema({"label": pa.int64(), "score": pa.float64()})
    with _WRITERS[kind](path, schema) as writer:
        for _ in range(rows // size):
            labels = random.random(size) < 0.3
            scores = 1 / (1 + np.exp(1 - 1.5 * labels - random.normal(size=size)))
            writer.write_table(pa.table([labels.astype(np.int64), scores], schema=schema))
    return path
