"""Tallying a Spark data frame where the partitions lie."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from classtally.errors import InputError, MergeError
from classtally.extras import needs
from classtally.integrations.feeding import TallyKind
from classtally.integrations.partitions import FAN_IN, Columns, Selection, run_job
from classtally.loading import from_bytes
from classtally.tallies.base import merge
from classtally.tallies.window import AnyTally

with needs("spark"):
    import pyarrow as pa
    from pyspark.ml.functions import vector_to_array
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql import Column, DataFrame

__all__ = ["accumulate"]

_OUR_ERROR = re.compile(r"classtally\.errors\.(InputError|MergeError): (.*)")


def accumulate(
    frame: DataFrame,
    tally: TallyKind,
    *,
    labels: Columns,
    scores: Columns = None,
    weights: Columns = None,
    **others: Columns,
) -> TallyKind:
    """A new tally with the rows of `tally`, once, and those of `frame`. It runs the job.

    Args:
        labels, scores, weights: the name of a column, which may hold arrays or Spark ML vectors,
            or one name a class.
        others: the columns for `update`'s other arguments: predictions, mask, by and at.
    """
    if not isinstance(frame, DataFrame):
        raise InputError(f"frame is a {type(frame).__name__}; pass a pyspark.sql.DataFrame")
    given = {"labels": labels, "scores": scores, "weights": weights} | others
    selection = Selection.checked(tally, frame.columns, given)
    needed = frame.select(
        [_column(frame, name).alias(f"c{at}") for at, name in enumerate(selection.names)]
    )

    def job(template: AnyTally) -> Any:
        count_part = partial(_tally_partition, selection, template)
        states = needed.mapInArrow(count_part, "state binary").rdd
        depth = math.ceil(math.log(max(states.getNumPartitions(), 2), FAN_IN))
        tallies = states.map(lambda row: from_bytes(row.state))
        return tallies.treeAggregate(template, _merge, _merge, depth)

    try:
        return run_job(tally, selection, frame.count, job)
    except Exception as error:
        # An executor's error arrives as text, deep in a Java stack trace.
        if found := _OUR_ERROR.search(str(error)):
            raise (InputError if found[1] == "InputError" else MergeError)(found[2]) from error
        raise


def _column(frame: DataFrame, name: str) -> Column:
    column = frame["`" + name.replace("`", "``") + "`"]  # or a dot would mean a struct's field
    is_vector = isinstance(frame.schema[name].dataType, VectorUDT)
    return vector_to_array(column) if is_vector else column


def _tally_partition(
    selection: Selection, template: AnyTally, batches: Iterable[Any]
) -> Iterator[Any]:
    tables = (batch.rename_columns(selection.names) for batch in batches)
    tally = selection.tallied(template, tables)
    if tally.count:
        yield pa.record_batch([pa.array([tally.to_bytes()], pa.binary())], ["state"])


def _merge(first: AnyTally, second: AnyTally) -> AnyTally:
    return merge((first, second))
