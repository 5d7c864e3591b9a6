"""Saved tallies with a few things changed, and a checksum that is right for them.

Each must be refused with a FormatError, or else work as any tally does. The tests try some seeds.
`python -m support.fuzzing SECONDS [FIRST_SEED]`, run in tests/, goes on for that long with capped
memory. With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR it also finds stray reads in kernels.
"""

import copy
import faulthandler
import json
import sys
import time
import traceback
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import numpy as np
import safetensors.numpy

import classtally as ct
from classtally import codec
from classtally.report.sliced import overall_of
from support.saved import FIXTURES, examples
from support.streams import figures

ODD_FIELDS = [
    None, True, False, -1, 0, 1, 2, 3, 16, 17, 3000, 2**22, 2**62, 10**30, 10**400,
    0.001, 0.5, 1.0, 30.0, 86400.0, -3.0, 1e10, 1e300,
    "", "auto", "off", "exact", "binary", "multiclass", "multilabel", "window", "sliced",
    "logit", "raw", "probability", "float16", "Europe/Berlin", "+05:30", "\ud800",
    [], [1, 1], [-(10**30), 10**30], ["a", "b"], ["a", "b", "c"], [[]], {}, {"0": {"a": 5}},
]  # fmt: skip
ODD_NUMBERS = [
    0, -0.0, -1, 1, 0.5, 2, 7, 31, 255, 1e-320, 1e-300, 1e9, 2**32, 2**53, 2**62, -(2**63), 3e38,
    1e279, 1e308, np.inf, -np.inf, np.nan,
]  # fmt: skip
ODD_KEYS = [
    *ODD_FIELDS, float("nan"), {"date": "0001-01-01"}, {"datetime": "9999-12-31T23:59:59+00:00"},
    {"datetime": "2026-01-01T01:00:00+02:00"}, {"interval": ["-inf", 10**400, "left"]},
    {"interval": [1, 2, []]}, {"interval": [{"date": "2026-01-01"}, 2, "both"]},
]  # fmt: skip
TYPES = [np.uint8, np.uint64, np.int32, np.int64, np.float16, np.float32, np.float64, bool]
MOST_BYTES, MOST_SECONDS = 4 << 30, 120  # for the process; for one file, compiling included


@cache
def originals():
    """Every kind of tally as it is saved today, and the files of version 1."""
    saved = {name: tally.to_bytes() for name, tally in (examples() | _combinations()).items()}
    old = sorted(FIXTURES.glob("v1/*.tally"))
    return saved | {f"{path.stem}, version 1": path.read_bytes() for path in old}


def _combinations():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(0, 3, 90), rng.dirichlet([1, 1, 1], 90)
    rows = {"by": np.arange(90).clip(0, 2), "weights": rng.random(90), "ids": np.arange(90) % 7}
    kept = {"bins": 16, "calibration": True, "intervals": True}
    days = ct.Window(
        ct.Sliced(ct.Multiclass(3, pairwise=True, top_k=2, **kept)),
        span=2 * 86400,
        step=86400,
        tz="Europe/Berlin",
    )
    days.update(labels, scores, at=np.arange(90) * 2400.0, **rows)
    tags = ct.Sliced(ct.Multilabel(3, samples=True, score_type="logit", **kept))
    tags.update(scores > 0.3, np.log(scores[::-1]), **rows)
    users = ct.Window(ct.Binary(intervals=True, calibration=True), span=60, step=30)
    users.update(labels % 2, scores[:, 0], at=np.arange(90), ids=rows["ids"])
    users.update([0, 1], [0.3, 0.6], at=89, weights=[2, 3])  # Only one pane has weights.
    with patch("classtally.settings.AUTO_EXACT_SCORES", 20):  # So its panes and slices share bins.
        large = ct.Window(ct.Sliced(ct.Binary(intervals=True)), span=90, step=30)
        large.update(labels % 2, scores[:, 0], at=np.arange(90), by=np.arange(90) % 5 > 0)
        large = ct.from_bytes(large.to_bytes())
    return {"days": days, "tags": tags, "users": users, "over budget": large}


def opened(data):
    """The fields and arrays of a saved tally."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    arrays = dict(sorted(safetensors.numpy.load(data).items()))
    del arrays["~checksum"]
    return json.loads(header["__metadata__"]["classtally"]), arrays


def changed(data, rng):
    """The saved tally with one to three changes."""
    if rng.random() < 0.05:
        body = bytearray(data[:-4])
        body[rng.integers(len(body))] ^= 1 << rng.integers(8)
        return bytes(body) + zlib.crc32(body).to_bytes(4, "little")
    fields, arrays = opened(data)
    panes = _panes(arrays)
    with np.errstate(all="ignore"):
        for _ in range(_pick(rng, [1, 1, 1, 2, 3])):
            kind, pane = rng.integers(10), _pick(rng, panes) if panes else {}
            if kind < 2 or not arrays:
                _change_field(fields, rng, ODD_FIELDS)
            elif kind < 4 or not pane:
                _change_array(arrays, rng)
            else:
                _pick(rng, [_change_array] * 4 + [_scale, _change_keys])(pane, rng)
                arrays |= _joined(panes)
    return codec.encode(fields, arrays)


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _panes(arrays):
    """Each pane's arrays. Joined again they get the right lengths, and so reach deeper checks."""
    if "lengths" not in arrays:
        return []
    names = [name for name in arrays if name.startswith("rows/")]
    ends = arrays["lengths"].astype(int).reshape(len(names), -1).cumsum(1)
    pieces = [np.split(arrays[name].copy(), own[:-1]) for name, own in zip(names, ends)]  # noqa: B905
    return [dict(zip(names, own, strict=True)) for own in zip(*pieces, strict=True)]


def _joined(panes):
    names = sorted({name for pane in panes for name in pane})
    pieces = {name: [pane[name].ravel() for pane in panes if name in pane] for name in names}
    lengths = [np.size(pane.get(name, ())) for name in names for pane in panes]
    joined = {name: np.concatenate(each) for name, each in pieces.items()}
    return joined | {"lengths": np.array(lengths, np.uint32)}


def _places(node):
    """Every (container, key) in a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def _change_field(tree, rng, values):
    node, key = _pick(rng, [*_places(tree), (tree, "origins" if isinstance(tree, dict) else 0)])
    node[key] = copy.deepcopy(_pick(rng, values))
    if rng.random() < 0.1:
        del node[key]


def _change_keys(pane, rng):
    with suppress(KeyError, IndexError, ValueError):  # It has none, or they are broken already.
        keys = json.loads(pane["rows/keys"].tobytes())
        _change_field(keys, rng, ODD_KEYS)
        pane["rows/keys"] = np.frombuffer(bytearray(json.dumps(keys).encode()), np.uint8)


def _scale(pane, rng):
    """Make all weights, or all row counts, extreme. They still agree with each other."""
    if rng.random() < 0.3:
        factor = np.uint64(_pick(rng, [2, 2**31, 2**55]))
        pane |= {name: pane[name] * factor for name in pane if name.endswith("/counts")}
    else:
        factor = _pick(rng, [1e-322, 1e-300, 1e-160, 1e160, 1e277])
    for name, array in pane.items():
        if name.endswith(("/values", "/weights")):
            pane[name] = array * factor


def _change_array(arrays, rng):
    name = _pick(rng, [name for name in arrays if arrays[name].size or rng.random() < 0.2] or [""])
    array, kind = arrays.get(name, np.zeros(1)).flatten(), rng.integers(10)
    if kind < 7 and array.size:
        if array.dtype.kind == "u" and rng.random() < 0.5:
            array = array.astype(np.uint64)
        at, other = rng.integers(array.size, size=2)
        at = _pick(rng, [at, at, 0, -1])
        if kind < 4:
            array[at] = np.array(_pick(rng, ODD_NUMBERS)).astype(array.dtype)
        elif kind < 6:  # The sum stays the same.
            array[[at, other]] = array[[other, at]]
        else:
            array[[at, other]] += np.array([1, -1]).astype(array.dtype)
        arrays[name] = array
        return
    forms = array[1:], array[:-1], array[:0], array[::-1], np.tile(array, 2), array[None]
    arrays[name] = _pick(rng, [*forms, np.ones(3, array.dtype), array.astype(_pick(rng, TYPES))])
    if rng.random() < 0.2:
        arrays[_pick(rng, [name + "x", "stray"])] = arrays.pop(name)


def use(tally):
    """Compute, merge and save. A call may refuse with one of our errors, and fail no other way."""
    assert ct.from_bytes(tally.to_bytes()) == tally
    twice = tally.copy()
    with suppress(ct.ClasstallyError):
        twice.merge(tally)
    with suppress(ct.ClasstallyError):
        twice = twice.rebin(16)
    with suppress(ct.FormatError):  # Its sums may have passed a limit.
        ct.from_bytes(twice.to_bytes())
    if len(tally.settings.classes) > 3000:  # It is valid, but slow to print.
        return
    for each in tally, twice:
        reports = [each.compute(), *(each.history().values() if each.kind == "window" else ())]
        for report in reports if each is tally else ():
            _check_ranges(figures(report))
        _read(reports[-1], is_thorough=each is tally)


def _check_ranges(values):
    for key, value in values.items():
        if any(word in key for word in ("roc_auc", "precision", "recall", "accuracy")):
            assert np.isnan(value) or 0 <= value <= 1 + 1e-6 or "skipped" in key, (key, value)


def _read(report, is_thorough):
    _check_ranges(report.to_dict(intervals=False))
    whole = overall_of(report)
    calls = [report.table, whole.roc_curve, whole.ks, whole.reliability, whole.confusion_matrix]
    calls += [lambda: str(ct.compare(whole, whole).accuracy()), lambda: whole.best_threshold("f1")]
    if report is not whole:
        calls += [lambda: report.worst("f1"), lambda: report.mean("roc_auc").interval()]
    for call in calls if is_thorough else ():
        with suppress(ct.ClasstallyError):
            call()


def is_refused(name, seed):
    """Change one original, and use it if it loads."""
    data = changed(originals()[name], np.random.default_rng([seed, *name.encode()]))
    try:
        tally = ct.from_bytes(data)
    except ct.FormatError:
        return True
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ct.PrecisionWarning)
        use(tally)
    return False


def main(seconds, seed=0):
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    outcomes, end = Counter(), time.monotonic() + seconds
    while time.monotonic() < end:
        for name in originals():
            faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
            try:
                outcome = "refused" if is_refused(name, seed) else "used"
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                outcome = f"{type(error).__name__} in {place.name}, line {place.lineno}"
                if outcome not in outcomes:
                    print(f"is_refused({name!r}, {seed}): {outcome}: {error!s:.200}", flush=True)
            outcomes[outcome] += 1
        seed += 1
    print(f"Up to seed {seed}:", dict(outcomes))
    return not outcomes.keys() <= {"refused", "used"}


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
