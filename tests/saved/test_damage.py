"""Damaged or inconsistent state raises FormatError: never a crash, or a huge allocation."""

import tracemalloc

import numpy as np
import pytest
from support.fuzzing import is_refused, opened, originals

import classtally as ct
from classtally import codec

SAVED = originals()


@pytest.mark.parametrize("name", ["empty", "binary", "window-of-slices"])
def test_every_truncation_and_every_flipped_bit(name):
    data = SAVED[name]
    for size in range(len(data)):
        with pytest.raises(ct.FormatError):
            ct.from_bytes(data[:size])
    for bit in range(0, 8 * len(data), 1 if len(data) < 2000 else 7):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ct.FormatError):
            ct.from_bytes(flipped)
    with pytest.raises(ct.FormatError):
        ct.from_bytes(data + b"\0")


@pytest.mark.parametrize("name", SAVED)
def test_a_few_changes_behind_a_valid_checksum(name):
    assert sum(is_refused(name, seed) for seed in range(8)) > 8 / 3


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVED)
def test_changes_behind_a_valid_checksum_are_refused_or_harmless(name):
    assert sum(is_refused(name, seed) for seed in range(8, 308)) > 300 // 2


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("binary", lambda f, a: f.update(version=codec.FORMAT_VERSION + 1), "upgrade classtally"),
        ("binary", lambda f, a: a["rows/counts"].put(0, 41), "row count"),
        ("weighted", lambda f, a: a["rows/facts"].put(2, 2), "precision"),
        ("binary", lambda f, a: a["rows/classes/scores"].put(0, 0.99), "out of order"),
        ("binary", lambda f, a: a["rows/classes/scores"].put(-1, 2), "range"),
        ("binary", lambda f, a: a["rows/classes/sizes"].put(1, 200), "sizes"),
        ("binary", lambda f, a: a["rows/confusion/cells"].put(-1, 4), "cells"),
        ("binary", lambda f, a: a.update({"rows/classes/weights": np.ones(40)}), "lengths"),
        ("weighted", lambda f, a: a["rows/facts"].put(0, 0), "whole number|weights"),
        ("binary", lambda f, a: a.update(extra=np.ones(1)), "belongs to nothing"),
        ("weighted", lambda f, a: a["rows/classes/weights"].put(0, 9), "do not fit the counts"),
        ("multiclass", lambda f, a: a["rows/classes/binned/sizes"].put(-1, 255), "wrong"),
        ("multiclass", lambda f, a: f["settings"].update(classes=10**12), "settings"),
        ("logits", lambda f, a: f["settings"].update(classes=2**22, pairwise=False), "wrong"),
        (
            "many-classes",
            lambda f, a: a["rows/counts"].put(0, 41) or f["settings"].update(classes=2**22),
            "row count",
        ),
        ("intervals", lambda f, a: a["rows/replicates/cells"].put(1, 0), "out of order"),
        ("intervals", lambda f, a: a["rows/replicates/cells"].put(-1, 9 << 32), "no group"),
        ("intervals", lambda f, a: a["rows/replicates/shift"].put(0, 9), "do not nest"),
        ("intervals", lambda f, a: a["rows/replicates/counts"].put(0, 9), "row count"),
        ("intervals", lambda f, a: a["rows/replicates/classes/scores"].put(0, 2), "range"),
        ("intervals", lambda f, a: a["rows/facts"].put(2, 2), "another precision"),
        ("intervals", lambda f, a: f["template"]["settings"].update(intervals=False), "nothing"),
        ("weighted", lambda f, a: a["rows/unweighted/values"].put(0, 41), "row count"),
        ("weighted", lambda f, a: a["rows/unweighted/values"].put(0, 0.5), "whole number"),
        ("weighted-window", lambda f, a: a["rows/unweighted/cells"].put(-1, 255), "cells"),
        ("sliced", lambda f, a: a["rows/keys"].put(0, 0), "keys"),
        ("sliced", lambda f, a: f.update(max_slices=2), "too many keys"),
        ("window", lambda f, a: a["numbers"].put(0, 99), "out of order"),
        ("window", lambda f, a: f.update(step=7.0), "whole number of steps"),
        ("window", lambda f, a: f.update(tz="Nowhere/Town"), "time zone"),
        ("window", lambda f, a: f.update(gone=[5, 4]), "panes gone"),
    ],
)
def test_inconsistent_state_is_named_and_costs_little_memory(name, change, message):
    fields, arrays = opened(SAVED[name])
    change(fields, arrays)
    data = codec.encode(fields, arrays)
    ct.from_bytes(SAVED[name])  # so that no compiling is counted
    tracemalloc.start()
    try:
        with pytest.raises(ct.FormatError, match=message):
            ct.from_bytes(data)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
