"""Lists of keys. Integers stay packed, since a million Python objects are slow to make and free."""

from array import array
from typing import TypeIs

import numpy as np

from classtally.inputs.keys import Key, key_order
from classtally.kernels import Array

type KeyList = list[Key] | array[int]


def packed(integers: Array) -> KeyList:
    """Of int64."""
    return array("q", integers.tobytes())


def is_packed(keys: KeyList) -> TypeIs[array[int]]:
    return isinstance(keys, array)


def extended(keys: KeyList, more: KeyList) -> KeyList:
    """With more at the end. It may be `keys` itself, changed."""
    if not keys:
        return more[:]
    if is_packed(keys) and is_packed(more):
        keys += more
    elif more:
        keys = [*keys] if is_packed(keys) else keys
        keys += more
    return keys


def start_alike(ours: KeyList, theirs: KeyList) -> bool:
    """Whether the longer starts with the shorter."""
    ours, theirs = ours[: len(theirs)], theirs[: len(ours)]
    return ours == theirs if type(ours) is type(theirs) else [*ours] == [*theirs]


def taken(keys: KeyList, positions: Array) -> KeyList:
    if is_packed(keys):
        return packed(np.asarray(keys).take(positions))
    return [*map(keys.__getitem__, positions.tolist())]


def in_order(keys: KeyList) -> tuple[Key, ...]:
    if is_packed(keys):
        return tuple(np.sort(keys).tolist())
    is_one_kind = {*map(type, keys)} in ({int}, {str})  # They sort much faster as they are.
    return tuple(sorted(keys) if is_one_kind else sorted(keys, key=key_order))  # type: ignore[type-var]
