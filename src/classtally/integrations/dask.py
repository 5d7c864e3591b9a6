"""Tallies a Dask data frame, or Dask arrays, on the workers that hold the partitions."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from classtally.errors import InputError
from classtally.extras import needs
from classtally.integrations.partitions import FAN_IN, Columns, Selection, accumulated
from classtally.tallies.base import Mergeable, merge
from classtally.tallies.window import AnyTally

with needs("dask"):
    import dask.array as da
    from dask.base import is_dask_collection
    from dask.delayed import delayed
    from dask.sizeof import sizeof

__all__ = ["accumulate"]


def accumulate[Kind: AnyTally](
    frame: Any,
    tally: Kind,
    *,
    labels: Columns,
    scores: Columns = None,
    weights: Columns = None,
    class_axis: int | None = None,
    **others: Columns,
) -> Kind:
    """Compute `frame` now, and give a new tally with its rows and those of `tally`.

    Args:
        frame: a Dask data frame, or a dict of Dask arrays by name.
        tally: gives the settings, and any rows to start from. It is unchanged.
        labels, scores, weights: the name of a column, which may hold arrays, or one name a class.
        class_axis: for arrays with more than two axes.
        others: the columns for `update`'s other arguments: predictions, mask, ids, by and at.
            `by` may be a list of names, and keys are then tuples.
    """
    given = {"labels": labels, "scores": scores, "weights": weights} | others
    count_rows: Callable[[], int]
    count_part: Callable[[Any, Any], Any]
    if isinstance(frame, Mapping):
        selection = Selection.checked(tally, frame, given)
        arrays = _aligned(frame, selection)
        blocks = zip(*(array.to_delayed().ravel() for array in arrays.values()), strict=True)
        parts = [dict(zip(arrays, each, strict=True)) for each in blocks]
        count_rows = partial(_rows_of, selection.picked(arrays), tally)
        count_part = partial(_tally_blocks, selection, class_axis)
    elif is_dask_collection(frame) and hasattr(frame, "columns"):
        if class_axis is not None:
            raise InputError("class_axis is for arrays; leave it out for a data frame")
        selection = Selection.checked(tally, frame.columns, given)
        parts = frame[selection.names].to_delayed()
        count_rows = frame[selection.names[:1]].__len__
        count_part = partial(_tally_partition, selection)
    else:
        raise InputError(
            f"frame is a {type(frame).__name__}; pass a Dask data frame, or Dask arrays by name, "
            'as in accumulate({"y": y, "p": p}, tally, labels="y", scores="p")'
        )

    def job(template: AnyTally) -> Any:
        leaf = delayed(partial(count_part, template), name="tally")
        level = [leaf(part) for part in parts]
        while len(level) > 1:
            level = [delayed(_merge)(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return level[0].compute() if level else template

    return accumulated(tally, selection, count_rows, job)


def _tally_partition(selection: Selection, template: AnyTally, partition: Any) -> AnyTally:
    return selection.tallied(template, [partition])


def _tally_blocks(
    selection: Selection, class_axis: int | None, template: Any, blocks: dict[Any, Any]
) -> Any:
    tally = template.empty_like()
    tally.update(**selection.picked(blocks), class_axis=class_axis)
    return tally


def _merge(*tallies: AnyTally) -> AnyTally:
    return merge(tallies)


def _aligned(named: Mapping[Any, Any], selection: Selection) -> dict[Any, Any]:
    """The arrays that are needed, by name, all cut at the same rows and along no other axis."""
    arrays: dict[Any, Any] = {}
    for argument, names in selection.columns.items():
        for name in names if argument == "by" and isinstance(names, list) else [names]:
            array: Any = None if isinstance(name, list) else named[name]
            if not isinstance(array, da.Array) or not array.ndim:
                raise InputError(
                    f"{argument}={name!r} must name one Dask array of rows; make one with "
                    "dask.array.from_array, or join several with dask.array.stack"
                )
            whole: Any = array
            arrays[name] = whole.copy().compute_chunk_sizes() if math.isnan(whole.size) else whole
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the arrays differ in length, {lengths}; give each the same rows")
    cuts = max(arrays.values(), key=lambda array: array.nbytes).chunks[0]
    return {key: array.rechunk((cuts, *array.shape[1:])) for key, array in arrays.items()}


def _rows_of(arrays: Mapping[str, Any], tally: AnyTally) -> int:
    """The lesser of two bounds, since labels may be one-hot and binary scores two columns."""
    return int(min(arrays["labels"].size, arrays["scores"].size // tally.settings.columns))


# The scheduler moves the smaller inputs of a merge, and a worker spills what is large.
sizeof.register(Mergeable, lambda tally: tally.nbytes)  # type: ignore[no-untyped-call]
