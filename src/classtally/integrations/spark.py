"""Tallies a Spark data frame on the executors that hold the partitions."""

import math
import pickle
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from classtally.errors import ClasstallyError, InputError
from classtally.extras import needs
from classtally.integrations.partitions import FAN_IN, Columns, Selection, accumulated
from classtally.tallies.base import merge
from classtally.tallies.window import AnyTally

with needs("spark"):
    import pandas as pd  # type: ignore[import-untyped]
    import pyarrow as pa
    from pyspark.ml.functions import vector_to_array
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql import Column, DataFrame
    from pyspark.sql.functions import when

__all__ = ["accumulate"]


def accumulate[Kind: AnyTally](
    frame: DataFrame,
    tally: Kind,
    *,
    labels: Columns,
    scores: Columns = None,
    weights: Columns = None,
    **others: Columns,
) -> Kind:
    """Compute `frame` now, and give a new tally with its rows and those of `tally`.

    Args:
        frame: a `pyspark.sql.DataFrame`.
        tally: gives the settings, and any rows to start from. It is unchanged.
        labels, scores, weights: the name of a column, which may hold arrays or Spark ML vectors,
            or one name a class.
        others: the columns for `update`'s other arguments: predictions, mask, ids, by and at.
            `by` may be a list of names, and keys are then tuples.
    """
    if not isinstance(frame, DataFrame):
        raise InputError(f"frame is a {type(frame).__name__}; pass a pyspark.sql.DataFrame")
    given = {"labels": labels, "scores": scores, "weights": weights} | others
    selection = Selection.checked(tally, frame.columns, given)
    # Spark's own look-up by name ignores letter case, and takes a dot for a struct's field.
    numbered = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    needed = numbered.select([_column(numbered, frame.columns.index(n)) for n in selection.names])

    def job(template: AnyTally) -> Any:
        count_part = partial(_tally_partition, selection, template)
        results = needed.mapInArrow(count_part, "result binary").rdd
        depth = math.ceil(math.log(max(results.getNumPartitions(), 2), FAN_IN))
        tallies = results.map(lambda row: pickle.loads(row.result))
        total = tallies.treeAggregate(template, _merge, _merge, depth)
        if isinstance(total, ClasstallyError):
            raise total
        return total

    return accumulated(tally, selection, frame.count, job)


def _column(frame: DataFrame, at: int) -> Column:
    column, field = frame[at], frame.schema[at]
    if isinstance(field.dataType, VectorUDT):  # vector_to_array fails on a null
        return when(column.isNotNull(), vector_to_array(column)).alias(field.name)
    return column


def _tally_partition(
    selection: Selection, template: AnyTally, batches: Iterable[Any]
) -> Iterator[Any]:
    """One row: the tally, or else the error, which Spark would turn to text if it were raised."""
    # A pandas column, unlike Arrow's, knows its name. ArrowDtype keeps its values uncopied.
    named = (batch.rename_columns(selection.names) for batch in batches)
    frames = (batch.to_pandas(types_mapper=pd.ArrowDtype) for batch in named)
    result: AnyTally | ClasstallyError
    try:
        result = selection.tallied(template, frames)
    except ClasstallyError as error:
        result = error
    yield pa.record_batch([pa.array([pickle.dumps(result)], pa.binary())], ["result"])


def _merge(*results: Any) -> Any:
    """Both tallies' rows, or else the first error."""
    errors = [result for result in results if isinstance(result, ClasstallyError)]
    try:
        return errors[0] if errors else merge(results)
    except ClasstallyError as error:
        return error
