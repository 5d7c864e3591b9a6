"""Damaged or inconsistent state raises FormatError: never a crash, or a huge allocation."""

import copy
import json
import os
import tracemalloc
import zlib

import numpy as np
import pytest
import safetensors.numpy
from support.saved import FIXTURES, examples
from support.streams import figures

import classtally as ct
from classtally import codec

SAVED = {name: tally.to_bytes() for name, tally in examples().items()}
OLD = {f"{path.stem}, version 1": path.read_bytes() for path in FIXTURES.glob("v1/*.tally")}
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))

ODD_FIELDS = [
    None,
    True,
    False,
    -1,
    0,
    1,
    2,
    17,
    3000,
    2**22,
    2**62,
    10**30,
    10**400,
    0.5,
    -3.0,
    1e300,
    "",
    "auto",
    "off",
    "exact",
    "binary",
    "multilabel",
    "window",
    "sliced",
    "logit",
    "float16",
    [],
    [1, 1],
    [[]],
    {},
]
ODD_NUMBERS = [0, -1, 1, 0.5, 2, 7, 1e-320, 1e9, 2**62, 1e308, np.inf, -np.inf, np.nan]


def opened(data):
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    arrays = dict(sorted(safetensors.numpy.load(data).items()))
    del arrays["~checksum"]
    return json.loads(header["__metadata__"]["classtally"]), arrays


def places(node):
    """Every (container, key) in a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated(data, rng):
    """The state with one thing changed, and a checksum that is right for it."""

    def pick(options):
        return options[rng.integers(len(options))]

    fields, arrays = opened(data)
    action = rng.integers(10 if arrays else 4)
    if action == 0:
        body = bytearray(data[:-4])
        body[rng.integers(len(body))] ^= 1 << rng.integers(8)
        return bytes(body) + zlib.crc32(body).to_bytes(4, "little")
    if action < 4:
        node, key = pick(list(places(fields)))
        node[key] = copy.deepcopy(pick(ODD_FIELDS))
        if rng.random() < 0.1:
            del node[key]
        return codec.encode(fields, arrays)
    name = pick(list(arrays))
    array = arrays[name]
    if action < 8 and array.size:
        with np.errstate(all="ignore"):
            array[rng.integers(array.size)] = np.array(pick([*ODD_NUMBERS, pick(array)])).astype(
                array.dtype
            )
    else:
        forms = (
            array[1:],
            array[::-1].copy(),
            np.tile(array, 2),
            array[None],
            array.astype(np.int32),
        )
        arrays[name] = pick(forms)
        if rng.random() < 0.2:
            arrays[pick([name + "x", "stray"])] = arrays.pop(name)
    return codec.encode(fields, arrays)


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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("name", sorted(SAVED | OLD))
def test_changes_behind_a_valid_checksum_are_refused_or_harmless(name):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        try:
            tally = ct.from_bytes(mutated((SAVED | OLD)[name], rng))
        except ct.FormatError:
            refused += 1
            continue
        if len(tally.settings.classes) > 3000:  # a valid empty tally of very many classes
            continue
        assert ct.from_bytes(tally.to_bytes()) == tally
        reports = tally.history().values() if isinstance(tally, ct.Window) else [tally.compute()]
        for report in reports:
            for key, value in figures(report).items():
                if any(word in key for word in ("roc_auc", "precision", "recall", "accuracy")):
                    assert np.isnan(value) or 0 <= value <= 1 + 1e-6 or "skipped" in key, key
    assert refused > ROUNDS // 2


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
