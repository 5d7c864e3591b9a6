"""Columns of results as a pandas, Polars or Arrow data frame."""

from collections.abc import Sequence
from datetime import date, datetime, time
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np

from classtally.errors import InputError
from classtally.extras import needs
from classtally.inputs.keys import Interval, key_texts
from classtally.kernels import Array

Library = Literal["pandas", "polars", "arrow"]


class Coded(NamedTuple):
    """A column of few values, as each row's position among them."""

    values: Sequence[Any]
    codes: Array


Columns = dict[str, Coded | Array]


def check_library(library: Any) -> None:
    if not isinstance(library, str) or library not in _BUILDERS:
        raise InputError(f'library must be "pandas", "polars" or "arrow", not {library!r}')


def as_frame(frame: Columns, library: Library) -> Any:
    with needs(library):
        return _BUILDERS[library](frame)


def stacked(pieces: Sequence[Columns]) -> Columns:
    """The rows of all these, which have the same columns."""
    whole: Columns = {}
    for name, first in pieces[0].items():
        columns: list[Any] = [piece[name] for piece in pieces]
        if not isinstance(first, Coded):
            whole[name] = np.concatenate(columns)
            continue
        values: list[Any] = []
        codes = []
        for column in columns:
            codes.append(column.codes + len(values))
            values += column.values
        whole[name] = Coded(values, np.concatenate(codes))
    return whole


def _pandas(frame: Columns) -> Any:
    import pandas as pd  # type: ignore[import-untyped]

    def column(values: Sequence[Any], codes: Array) -> Any:
        kinds = {*map(type, values)}
        if kinds in (
            {int, NoneType},
            {bool, NoneType},
        ):  # A Series would make floats or objects of them.
            return pd.array(values).take(codes)
        if Interval in kinds:
            values = [
                pd.Interval(v.left, v.right, v.closed) if type(v) is Interval else v for v in values
            ]
            return pd.Series(values).array.take(codes)
        return pd.Series(_of_one_type(values)).array.take(codes)

    columns = {name: column(*c) if isinstance(c, Coded) else c for name, c in frame.items()}
    return pd.DataFrame(columns, copy=False)


def _polars(frame: Columns) -> Any:
    import polars as pl

    def column(values: Sequence[Any], codes: Array) -> Any:
        series = pl.Series(_of_one_type(values))
        return (series.cast(pl.String) if series.dtype == pl.Null else series).gather(codes)

    return pl.DataFrame({n: column(*c) if isinstance(c, Coded) else c for n, c in frame.items()})


def _arrow(frame: Columns) -> Any:
    import pyarrow as pa

    def column(values: Sequence[Any], codes: Array) -> Any:
        values = _of_one_type(values)
        try:
            array = pa.array(values)
        except OverflowError:  # Arrow infers no unsigned type, which hashes need.
            array = pa.array(values, pa.uint64())
        # Many rows of text pass the 2 GB that the plain string type holds.
        is_text = array.type in (pa.null(), pa.string())
        return (array.cast(pa.large_string()) if is_text else array).take(codes)

    return pa.table({n: column(*c) if isinstance(c, Coded) else c for n, c in frame.items()})


def _of_one_type(values: Sequence[Any]) -> Sequence[Any]:
    """Keys that no one type holds become their texts, as in `to_dict()`."""
    kinds = {*map(type, values)} - {NoneType}
    if kinds == {date, datetime}:  # A key at midnight is a date.
        values = [datetime.combine(v, time.min) if type(v) is date else v for v in values]
        kinds = {datetime}
    if kinds == {datetime}:
        kinds = {type(value.tzinfo) for value in values if value}
    if len(kinds) < 2 and Interval not in kinds and (kinds != {int} or _fit_64_bits(values)):
        return values
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    return [*map(dict(zip(distinct, key_texts(distinct), strict=True)).get, values)]


def _fit_64_bits(values: Sequence[int | None]) -> bool:
    lowest, highest = (pick(filter(None, values), default=0) for pick in (min, max))
    return highest < 2**64 if lowest >= 0 else lowest >= -(2**63) and highest < 2**63


_BUILDERS = {"pandas": _pandas, "polars": _polars, "arrow": _arrow}
