"""Batches on a device give the host's results, with no wait and few bytes."""

import copy
import gc
import pickle
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.devices import DEVICES, LAZY, Traffic, on
from support.streams import TASKS, figures, scrambled, streams, unweighted_counts

import classtally as ct
from classtally.devices import blocks, sending, transfer
from classtally.integrations.torch import reduce_scores
from classtally.tallies import in_flight

every_device = pytest.mark.parametrize("device", DEVICES)
real_devices = pytest.mark.parametrize("device", [each for each in DEVICES if each != "strided"])


@pytest.fixture
def ways(monkeypatch):
    """Lets small batches be reduced, in several blocks; and counts the ways in which they cross."""
    for name, value in {"FEWEST_SCORES": 1, "ROWS_PER_PATTERN": 0, "ROWS_PER_BIN": 0}.items():
        monkeypatch.setattr(sending, name, value)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 130)
    seen, send = Counter(), sending.send

    def watched(*args):
        parcel = send(*args)
        is_reduced = isinstance(parcel.arguments.get("scores"), ct.ReducedScores)
        seen["tables" if parcel.states else "rows" if is_reduced else "whole"] += 1
        return parcel

    monkeypatch.setattr(sending, "send", watched)
    return seen


def assert_same(ours, theirs):
    """Counts and curves exactly, and sums of floats to 1e-6."""
    assert ours.count == theirs.count
    if not ours.settings.calibration:
        assert ours == theirs
    assert unweighted_counts(ours) == unweighted_counts(theirs)
    assert ct.from_bytes(ours.to_bytes()) == ours
    ours, theirs = (figures(each.compute()) for each in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-6, nan_ok=True)


def check_against_host(device, tally, **batch):
    expected = tally.empty_like()
    expected.update(**batch)
    batch = on(device, batch)
    with Traffic() as traffic:
        tally.update(**batch)
    assert traffic.waits == []
    assert_same(tally, expected)
    return traffic


def images(classes=4, shape=(3, 9, 17), dtype=torch.float32, seed=0):
    random = torch.Generator().manual_seed(seed)
    labels = torch.randint(classes, shape, generator=random)
    logits = torch.randn(shape[0], classes, *shape[1:], generator=random)
    logits.scatter_add_(1, labels[:, None], torch.ones_like(logits))
    return {"labels": labels, "scores": logits.to(dtype), "class_axis": 1}


class OnDevice:
    """Feeds a stream's rows from a device, but now and then from the host."""

    def __init__(self, stream, device, rng):
        self.stream, self.labels, self.device, self.rng = stream, stream.labels, device, rng

    def feed(self, tally, rows):
        stream = self.stream
        batch = {"labels": stream.labels[rows], "scores": stream.scores[rows]}
        batch["weights"] = None if stream.weights is None else stream.weights[rows]
        is_moved = self.rng.random() < (0.9 if len(rows) > 20 else 0.1)
        tally.update(**on(self.device, batch) if is_moved else batch)


@every_device
@pytest.mark.parametrize("bins", ["auto", 16, "off"])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.usefixtures("small_limits")
def test_any_route_from_a_device_gives_the_same_tally(task, bins, device, ways):
    @settings(max_examples=5 if device == LAZY else 40)
    @given(streams(task, bins), st.integers(0, 2**32).map(np.random.default_rng))
    def check(stream, rng):
        pieced = scrambled(OnDevice(stream, device, rng), stream.tally, rng)
        assert_same(pieced, stream.feed(stream.tally()))

    check()
    assert ways["whole" if bins == "auto" else "tables"]


@every_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("bins", [16, 64, "off"])
def test_images(device, dtype, bins, ways):
    batch = images(dtype=dtype)
    batch["labels"][0, :4], batch["scores"][0, :, :4] = 255, np.nan
    batch["labels"] = batch["labels"].to(torch.uint8)
    tally = ct.Multiclass(4, score_type="logit", bins=bins, ignore=255, top_k=2, calibration=True)
    check_against_host(device, tally, **batch)
    assert ways == {"tables": 1}


EXTRAS = {
    "mask": {"mask": np.arange(3 * 9 * 17).reshape(3, 9, 17) % 3 > 0},
    "mask of numbers, repeated": {"mask": np.arange(3 * 9).reshape(3, 9, 1) % 3},
    "nothing kept": {"mask": np.zeros((3, 9, 17), bool)},
    "one row kept": {"mask": np.arange(3 * 9 * 17).reshape(3, 9, 17) == 200},
    "a weight a pixel": {"weights": np.random.default_rng(0).exponential(size=(3, 9, 17))},
    "a weight an image": {"weights": np.array([0, 2.5, 1])},
    "weights of 1": {"weights": np.ones(3)},
    "one weight": {"weights": 2},
    "predictions too": {"predictions": np.arange(3 * 9 * 17).reshape(3, 9, 17) % 4},
}


@every_device
@pytest.mark.parametrize("extra", EXTRAS)
def test_further_arguments(device, extra, ways):
    tally = ct.Multiclass(4, score_type="logit", bins=32)
    check_against_host(device, tally, **images() | EXTRAS[extra])
    assert ways == {"tables": 1}


@every_device
def test_hard_predictions_and_classes_named_by_numbers(device, ways):
    names, batch = np.array([7, 3, 26, 11]), images()
    labels, predictions = names[batch["labels"]], names[batch["scores"].argmax(1)]
    labels[0, 0], labels[1, 1] = 0, -1
    tally = ct.Multiclass(names, ignore=[0, -1])
    check_against_host(device, tally, labels=labels.astype(np.float32), predictions=predictions)
    assert ways == {"tables": 1}


@every_device
@pytest.mark.parametrize("columns", [None, 1, 2])
@pytest.mark.parametrize("score_type", ["logit", "probability"])
def test_binary_images(device, columns, score_type, ways):
    batch = images(2, dtype=torch.bfloat16)
    scores = batch["scores"] if score_type == "logit" else batch["scores"].softmax(1)
    scores[0, 1, 0], scores[0, 1, 1], scores[0, 1, 2] = 0.7, 1, -0.0  # bfloat16's 0.7 is below 0.7
    batch["scores"] = {None: scores[:, 1], 1: scores[:, 1:], 2: scores}[columns]
    batch["class_axis"] = columns and 1
    check_against_host(device, ct.Binary(score_type=score_type, threshold=0.7, bins=20), **batch)
    assert ways == {"tables": 1}


@every_device
def test_multilabel_images(device, ways):
    batch = images(3)
    batch["labels"], batch["mask"] = (
        images(3, seed=1)["scores"] > 0,
        images(3, seed=2)["scores"] > 0,
    )
    tally = ct.Multilabel(3, score_type="logit", threshold=[0, 1, -1], samples=True, bins=16)
    check_against_host(device, tally, **batch)
    assert ways == {"tables": 1}


GROUPS = {
    "one key": ({"by": "a"}, "tables"),
    "a key an image": ({"by": np.array([5, 2, 5])}, "tables"),
    "text, and two columns": ({"by": {"city": ["x", "y", "y"], "cam": np.arange(3)}}, "tables"),
    "a time an image": ({"by": 1, "at": np.array([0.0, 5000, 5011])}, "tables"),
    "a key a pixel": ({"by": np.arange(3 * 9 * 17).reshape(3, 9, 17) % 4}, "whole"),
}


@every_device
@pytest.mark.parametrize("group", GROUPS)
def test_slices_and_windows(device, group, ways):
    (more, way), tally = GROUPS[group], ct.Sliced(ct.Multiclass(4, score_type="logit", bins=16))
    tally = ct.Window(tally, span=100, step=10) if "at" in more else tally
    check_against_host(device, tally, **images() | more)
    assert ways == {way: 1}
    assert "at" not in more or (tally.dropped, tally.count) == (9 * 17, 2 * 9 * 17)


IDS = {
    "by default": (None, "off", "tables"),
    "one": ("patient", "off", "tables"),
    "one an image": (np.array([7, 9, 7]), "off", "tables"),
    "one a pixel": (np.arange(3 * 9 * 17).reshape(3, 9, 17) % 11, "off", "whole"),
    "with curves": (np.array([7, 9, 7]), 16, "whole"),
}


@every_device
@pytest.mark.parametrize("case", IDS)
def test_ids(device, case, ways):
    ids, bins, way = IDS[case]
    tally = ct.Multiclass(4, score_type="logit", bins=bins, ignore=-1, top_k=2, intervals=True)
    expected = tally.empty_like()
    for seed in range(3):
        batch = images(seed=seed) | {"ids": ids}
        batch["labels"][seed], batch["labels"][:, seed] = -1, -1
        expected.update(**batch)
        tally.update(**on(device, batch))
    assert_same(tally, expected)
    assert ways == {way: 3}


@every_device
def test_pixels_are_known_not_to_be_independent(device, ways):
    tally = ct.Multiclass(4, score_type="logit", bins="off")
    tally.update(**on(device, images()))
    with pytest.raises(ct.InputError, match="intervals=True"):
        tally.compute().accuracy().interval()
    assert ways == {"tables": 1}


@every_device
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("score_type", ["logit", "probability"])
def test_wide_rows(device, dtype, score_type, ways):
    batch = images(400, (3, 60))
    scores = 3 * batch["scores"].movedim(1, -1)
    scores[0, 0], scores[0, 1, 5:], scores[0, 2, batch["labels"][0, 2]] = 0, -np.inf, 60
    scores = (scores if score_type == "logit" else scores.softmax(-1)).to(dtype)
    labels = batch["labels"].where(torch.arange(60) < 50, -100)
    labels[0, 1] = 2
    tally = ct.Multiclass(
        400, score_type=score_type, bins="off", ignore=-100, top_k=5, calibration=True
    )
    more = {"by": labels % 3, "weights": np.arange(1, 4), "class_axis": -1}
    check_against_host(device, ct.Sliced(tally), labels=labels, scores=scores, **more)
    assert ways == {"rows": 1}


@every_device
def test_text_labels_beside_scores_on_the_device(device, ways):
    for classes in 3, 400:
        names, batch = [f"c{at}" for at in range(classes)], images(classes, (20,))
        tally = ct.Multiclass(names, score_type="logit", bins="off")
        labels = [names[at] for at in batch["labels"]]
        expected = tally.empty_like()
        expected.update(labels, batch["scores"])
        tally.update(labels, on(device, batch["scores"]))
        assert tally == expected
    assert ways == {"whole": 1, "rows": 1}


TRAFFIC = {
    "language model": (
        {"bins": "off", "top_k": 5, "calibration": True}, 50_000, (2, 16), 0.001,
    ),
    "segmentation": ({"bins": "off"}, 19, (2, 256, 256), 0.01),
    "segmentation, binned": ({"bins": 4096}, 19, (1, 864, 1024), 0.1),
}  # fmt: skip


@real_devices
@pytest.mark.parametrize("case", TRAFFIC)
def test_little_crosses_to_the_host(device, case):
    options, classes, shape, share = TRAFFIC[case]
    batch = images(classes, shape, torch.bfloat16)
    tally = ct.Multiclass(classes, score_type="logit", **options)
    traffic = check_against_host(device, tally, **batch)
    assert 0 < traffic.bytes_to_host < share * batch["scores"].nbytes


@real_devices
def test_exact_scores_cross_once_and_unwidened(device):
    batch = images(1000, (256,), torch.bfloat16)
    traffic = check_against_host(device, ct.Multiclass(1000, score_type="logit"), **batch)
    assert traffic.bytes_to_host == batch["scores"].nbytes + batch["labels"].nbytes


def test_the_counter_sees_waits():
    tensor = on(LAZY, np.arange(4))
    for wait in (tensor.cpu, tensor.sum().item, tensor.bincount, lambda: tensor[tensor > 1]):
        with Traffic() as traffic:
            wait()
        assert traffic.waits


@every_device
def test_a_large_slice_is_copied_in_blocks(device, monkeypatch):
    monkeypatch.setattr(transfer, "BLOCK_SCORES", 100)
    batch, tally, expected = images(), *(ct.Multiclass(4, score_type="logit") for _ in "ab")
    for each, given_ in (tally, on(device, batch)), (expected, batch):
        each.update(given_["labels"][..., 1:], given_["scores"][..., 1:], class_axis=1)
    assert tally == expected


@every_device
@pytest.mark.parametrize("bins", ["auto", "off"])
def test_arguments_may_be_overwritten_at_once(device, bins, ways):
    tally, batch = ct.Sliced(ct.Multiclass(4, score_type="logit", bins=bins)), images()
    expected, keys, weights = tally.empty_like(), ["a", "b", "a"], np.array([1.0, 2, 3])
    expected.update(**batch, by=keys, weights=weights)
    batch["scores"] = on(device, batch["scores"])
    with tally._buffer.lock:  # The thread cannot get to the batch first.
        tally.update(**batch, by=keys, weights=weights)
        batch["scores"].zero_(), batch["labels"].zero_(), weights.fill(0), keys.clear()
    assert tally == expected


WRONG = {
    "scores": ((1, 2, 5, 3), np.nan, "NaN"),
    "labels": ((1, 5, 3), 400, "is 400, which is not among the classes"),
    "weights": ((1, 5, 3), -1, "weights must be finite"),
    "mask": ((1, 5, 3), 0.5, "a mask holds"),
}


@every_device
@pytest.mark.parametrize(
    ("way", "classes", "bins"), [("tables", 4, 16), ("rows", 400, "off"), ("whole", 4, "auto")]
)
@pytest.mark.parametrize("name", WRONG)
def test_a_bad_batch_adds_nothing_and_is_named_later(device, way, classes, bins, name, ways):
    good = images(classes) | {"weights": torch.ones(3, 9, 17), "mask": torch.ones(3, 9, 17)}
    bad, (index, value, cause) = copy.deepcopy(good), WRONG[name]
    bad[name][index] = value
    tally = ct.Multiclass(classes, score_type="logit", bins=bins)
    with tally._buffer.lock:  # Or the last update might be the one to raise.
        for batch in good, bad, good:
            tally.update(**on(device, batch))
    with pytest.raises(ct.InputError, match=f"^batch 2 from the device .*{cause}") as raised:
        tally.compute()
    assert str([1, 5, 3] if way == "tables" else [*index]) in str(raised.value)
    assert (raised.value.argument, raised.value.row) == (name, 1)
    assert (tally.count, ways) == (2 * 3 * 9 * 17, {way: 3})


@every_device
@pytest.mark.parametrize("classes", [4, 400])
@pytest.mark.parametrize(
    ("score_type", "value", "cause"),
    [("logit", np.inf, "softmax"), ("probability", -0.1, "is -0.1"), ("probability", 2, "is 2")],
)
def test_scores_out_of_range(device, classes, score_type, value, cause, ways):
    batch, tally = images(classes), ct.Multiclass(classes, score_type=score_type, bins="off")
    batch["scores"] = batch["scores"].softmax(1)
    batch["scores"][2, 3, 8, 16] = value
    with pytest.raises(ct.InputError, match=cause):
        tally.update(**on(device, batch))
        tally.compute()
    assert tally.count == 0


def add_bad_batch(tally):
    with tally._buffer.lock:
        tally.update(on(LAZY, np.array([7])), on(LAZY, np.array([0.5])))


@pytest.mark.parametrize(
    "read",
    [
        lambda tally: tally.count,
        lambda tally: tally.copy(),
        lambda tally: ct.Binary().merge(tally),
        pickle.dumps,
    ],
)
def test_every_read_raises_it(read):
    add_bad_batch(tally := ct.Binary())
    with pytest.raises(ct.InputError, match="batch 1 from the device"):
        read(tally)


def test_the_update_that_raises_it_adds_its_own_batch():
    add_bad_batch(tally := ct.Binary())
    assert "with 0 rows" in repr(tally)  # A debugger must not use the error up.
    with pytest.raises(ct.InputError, match="batch 1 from the device"):
        tally.update([0, 1], [0.1, 0.9])
    assert tally.count == 2


def test_a_reset_logs_it_and_starts_afresh(caplog):
    add_bad_batch(tally := ct.Binary())
    tally.reset()
    assert "batch 1 from the device" in caplog.text
    assert tally.count == 0


def test_a_read_has_every_batch_whose_update_has_returned():
    tally, batch = ct.Binary(), on("strided", {0: np.array([1]), 1: np.array([0.5])})
    done = []

    def work(_):
        for _ in range(100):
            tally.update(*batch.values())
            done.append(1)
            assert len(done) <= tally.count

    with ThreadPoolExecutor(4) as pool:
        [*pool.map(work, range(4))]
    assert tally.count == 400


@pytest.mark.parametrize("step", ["_add", "_record"])
@pytest.mark.parametrize("is_after", [False, True])
def test_a_signal_handler_saves_each_batch_once(step, is_after, monkeypatch):
    tally, saved = ct.Binary(), []
    original = getattr(tally._buffer, step)

    def interrupted(*args, **kwargs):
        outcome = original(*args, **kwargs) if is_after else None
        saved.append(ct.from_bytes(tally.to_bytes()).count)
        return outcome if is_after else original(*args, **kwargs)

    monkeypatch.setattr(tally._buffer, step, interrupted)
    with tally._buffer.lock:
        for rows in 1, 2, 4:
            tally.update([1] * rows, on("strided", np.ones(rows)))
        assert tally.count == 7
    assert saved == [7, 7, 7]


def test_a_loop_that_only_publishes_hears_of_it(tmp_path):
    tally = ct.Binary()
    with ct.Publisher(tally, tmp_path, name="a") as publisher:
        add_bad_batch(tally)
        publisher.publish()
        with pytest.raises(ct.InputError, match="batch 1 from the device"):
            tally.update(on(LAZY, np.array([1])), on(LAZY, np.array([0.5])))
    assert tally.count == 1


def test_an_error_that_nobody_read_is_logged(caplog):
    add_bad_batch(ct.Binary())
    for thread in threading.enumerate():
        if thread.name == "classtally" and not thread.daemon:
            thread.join()
    gc.collect()
    assert "batch 1 from the device" in caplog.text


@every_device
def test_the_host_adds_batches_unasked(device):
    tally = ct.Binary()
    tally.update(*on(device, {0: np.array([0, 1]), 1: np.array([0.2, 0.6])}).values())
    deadline = time.monotonic() + 60
    while not tally._buffer.rows_held() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert tally._buffer.rows_held() == 2


def test_what_is_in_flight_is_bounded(monkeypatch):
    monkeypatch.setattr(in_flight, "MOST_BYTES", 10_000)
    tally, batch = ct.Multiclass(4, score_type="logit"), on(LAZY, images(shape=(100,)))
    with tally._buffer.lock:
        for _ in range(30):
            tally.update(**batch)  # 2,400 bytes
        assert 2400 <= tally._buffer.rows_held() < 3000
    assert tally.count == 3000


def test_a_window_takes_the_time_of_the_call(monkeypatch):
    window, clock = ct.Window(ct.Binary(), span=600, step=60), [1000]
    monkeypatch.setattr(time, "time_ns", lambda: clock[0] * 10**9)
    with window._buffer.lock:
        window.update(on(LAZY, np.array([1])), on(LAZY, np.array([0.5])))
        clock[0] = 1200
    assert [*window.history()] == [960]


def test_reduced_scores_must_fit_the_labels_and_the_tally():
    plain = ct.Multiclass(4, score_type="logit", bins="off")
    labels, logits, _ = images(shape=(6,)).values()
    reduced = ct.ReducedScores(reduce_scores(plain, labels, logits))
    for tally, given_labels, scores, cause in (
        (plain, labels.roll(1), reduced, "labels differ"),
        (plain, labels, ct.ReducedScores(reduced.values.half()), "precision unchanged"),
        (ct.Multiclass(4, score_type="logit"), labels, reduced, 'bins="off"'),
        (ct.Multiclass(4, score_type="logit", bins="off", top_k=2), labels, reduced, "other set"),
        (ct.Multiclass(4, bins="off", calibration=True), labels, reduced, "other settings"),
    ):
        with pytest.raises(ct.InputError, match=cause):
            tally.update(given_labels, scores)
    plain.update(labels, reduced)
    assert plain.compute().accuracy() == (logits.argmax(1) == labels).double().mean()


def test_tensors_without_values_are_refused():
    with pytest.raises(ct.InputError, match="meta tensor"):
        ct.Binary().update([0], torch.empty(1, device="meta"))


def test_a_replicated_dtensor_counts_and_a_sharded_one_is_refused(tmp_path, monkeypatch):
    from torch.distributed import FileStore, destroy_process_group, init_process_group
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    init_process_group("gloo", store=FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    try:
        mesh, scores = init_device_mesh("cpu", (1,)), torch.tensor([[0.2, 0.8], [0.6, 0.4]])
        tally = ct.Multiclass(2)
        tally.update([1, 1], DTensor.from_local(scores, mesh, [Replicate()]))
        with pytest.raises(ct.InputError, match=r"Shard.*full_tensor"):
            tally.update([1, 1], DTensor.from_local(scores, mesh, [Shard(1)]))
        assert (tally.count, tally.compute().accuracy()) == (2, 0.5)
    finally:
        destroy_process_group()
