"""The command, as a whole process, against a script with pandas and scikit-learn."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bench.data import probabilities
from bench.harness import Cases, Row, race

_SCRIPT = """
import json, sys
import pandas as pd
import sklearn.metrics as sk

path, *columns = sys.argv[1:]
frame = pd.read_csv(path, engine="pyarrow") if path.endswith("csv") else pd.read_parquet(path)
labels, scores = frame["label"].to_numpy(), frame[columns].to_numpy()
if len(columns) == 1:
    values = {
        "roc_auc": sk.roc_auc_score(labels, scores[:, 0]),
        "average_precision": sk.average_precision_score(labels, scores[:, 0]),
        "recall": sk.recall_score(labels, scores[:, 0] >= 0.5),
    }
else:
    values = {
        "roc_auc/macro": sk.roc_auc_score(labels, scores, multi_class="ovr"),
        "average_precision/macro": sk.average_precision_score(labels, scores),
        "recall/macro": sk.recall_score(labels, scores.argmax(1), average="macro"),
    }
print(json.dumps(values))
"""
# Linux starts a child's peak at its parent's size, so a small parent starts the command.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_WRITERS = {"Parquet": pyarrow.parquet.ParquetWriter, "CSV": pyarrow.csv.CSVWriter}


def cases() -> Cases:
    for kind, target in ("Parquet", 5), ("CSV", 3):
        yield f"{kind}, binary, 10M rows", partial(score, kind, ("binary", 10**7), target)
    for kind in _WRITERS:
        yield f"{kind}, 12 classes, 1M rows", partial(score, kind, ("multiclass", 10**6, 12), 2)
    yield "CSV, binary, 1,000 rows", partial(score, "CSV", ("binary", 1000), 1)
    for kind in _WRITERS:
        yield f"{kind}, `--bins 4096`: peak memory at 100M rows", partial(memory, kind)


def score(kind: str, shape, target: float) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        path, columns = _write(folder, kind, shape)
        script = partial(_answer, sys.executable, "-c", _SCRIPT, path, *columns)
        command = partial(_answer, *_command(path, columns))
        return race(command, {"pandas and scikit-learn": script}, target)


def memory(kind: str) -> Row:
    peaks = []
    for copies in 1, 10:
        with tempfile.TemporaryDirectory() as folder:
            command = _command(*_write(folder, kind, ("binary", 10**7), copies))
            peaks.append(_answer(sys.executable, "-c", _PEAK, *command, "--bins", "4096") / 1024)
    small, large = peaks
    return Row(f"{large:.0f} MiB", f"10M rows {small:.0f} MiB", large / small, 1.25, at_most=True)


def _write(folder: str, kind: str, shape, copies: int = 1) -> tuple[str, list[str]]:
    data, path = probabilities(*shape), str(Path(folder, f"rows.{kind.lower()}"))
    scores = data.scores.numpy().reshape(len(data.labels), -1)
    columns = {f"p{at}": column for at, column in enumerate(scores.T)}
    table = pa.table({"label": data.labels.numpy()} | columns)
    with _WRITERS[kind](path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return path, list(columns)


def _command(path: str, columns: list[str]) -> list[str]:
    options = ["--json", "--labels", "label", "--scores", *columns]
    return [sys.executable, "-m", "classtally", "score", path, *options]


def _answer(*command: str):
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
