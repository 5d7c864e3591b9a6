"""`classes`, `ignore` and `weights`, spelled as training code has them at hand."""

import numpy as np
import pytest

import classtally as ct

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=(4, 5, 6))
SCORES = RANDOM.random((4, 3, 5, 6))


def images(labels=LABELS, ignore=None, **more):
    tally = ct.Multiclass(3, ignore=ignore)
    tally.update(labels, SCORES, class_axis=1, **more)
    return tally


@pytest.mark.parametrize("key", [int, str, np.int64])
def test_id2label_is_read_by_id_and_not_by_order(key):
    names = [f"name {at}" for at in range(12)]
    id2label = {key(at): names[at] for at in sorted(range(12), key=str)}
    assert ct.Multiclass(id2label) == ct.Multiclass(names)
    assert ct.Multilabel(id2label) == ct.Multilabel(names)
    assert ct.Binary({key(1): "spam", key(0): "ham"}).classes == ("ham", "spam")


def test_id2label_may_repeat_a_name():
    tally = ct.Multiclass({0: "crane", 1: "cat", 2: "crane"})
    tally.update([0, 2, 2], predictions=[0, 2, 1])
    assert tally.compute().support == {"crane (0)": 1, "cat": 0, "crane (2)": 2}


@pytest.mark.parametrize(
    "classes", [{"cat": 0, "dog": 1}, {1: "cat", 2: "dog"}, {0: 1, 1: 0}, {0: "a", "0": "b"}]
)
def test_other_dicts_are_refused(classes):
    with pytest.raises(ct.InputError, match="a text name for each id from 0 to 1"):
        ct.Multiclass(classes)


@pytest.mark.parametrize("dtype", [np.int64, np.float32, object])
def test_every_ignored_label_is_dropped(dtype):
    labels = LABELS.copy()
    labels[0, 0], labels[1, :, 2], labels[3, 3] = 255, -100, 7
    found = images(labels.astype(dtype), ignore=[255, 7, -100]).compute()
    expected = images(mask=labels == LABELS).compute()
    assert found.count == 120 - 17
    assert found.to_dict(per_class=True) == expected.to_dict(per_class=True)
    labels[2, 1, 0] = 8
    with pytest.raises(ct.InputError, match=r"labels\[2, 1, 0\] is 8"):
        images(labels.astype(dtype), ignore=[255, 7, -100])


@pytest.mark.parametrize(
    ("classes", "ignore", "labels"),
    [
        (["a", "b"], ["?", -1, "skip"], ["a", "skip", "b", "?", -1]),
        ([10, 20], [0, 15], [10, 0, 20, 15, 15]),
        ([10, 2**40], [0, 15], [10, 0, 2**40, 15, 15]),
        (2, [-100, 254, 255], np.array([0, 255, 1, 254, 255], np.uint8)),
    ],
)
def test_several_ignored_labels_beside_any_classes(classes, ignore, labels):
    tally = ct.Binary(classes, ignore=ignore)
    tally.update(labels, [0.1, 0.9, 0.8, np.nan, 0.9])
    assert (tally.count, tally.compute().accuracy()) == (2, 1)


def test_multilabel_drops_entries_of_several_labels():
    tally = ct.Multilabel(2, ignore=(-1, 9))
    tally.update([[1, -1], [9, 1], [9, -1]], np.ones((3, 2)))
    assert (tally.count, tally.compute().precision("micro")) == (2, 1)


def test_the_order_and_spelling_of_ignore_do_not_count():
    tally = images(ignore=[255, -100])
    assert tally.settings.ignored == (-100, 255)
    for spelling in {-100, 255}, np.array([-100, 255, 255]), (np.int8(-100), 255):
        assert images(ignore=spelling) == tally
    assert ct.from_bytes(tally.to_bytes()) == tally == tally.rebin("auto")
    assert (images(ignore=[255]).settings.ignore, images(ignore=[]).settings.ignore) == (255, None)
    with pytest.raises(ct.MergeError, match="ignore differ"):
        tally.merge(images(ignore=[255, -1]))


@pytest.mark.parametrize(
    ("ignore", "message"),
    [([255, 2], "ignore=2 is also"), ([255, None], "whole number"), (range(3, 10**12), "1,024")],
)
def test_bad_ignore_is_refused(ignore, message):
    with pytest.raises(ct.InputError, match=message):
        ct.Multiclass(3, ignore=ignore)


@pytest.mark.parametrize("weights", [2.5, np.float32(2), 0, [1, 0, 0.5, 3]])
def test_weights_as_one_number_or_one_an_image(weights):
    each_pixel = np.broadcast_to(np.reshape(weights, (-1, 1, 1)), LABELS.shape)
    mask = LABELS != 1
    assert images(weights=weights) == images(weights=each_pixel)
    assert images(weights=weights, mask=mask) == images(weights=each_pixel, mask=mask)


def test_one_weight_for_multilabel_and_slices():
    tally = ct.Sliced(ct.Multilabel(2))
    tally.update([[1, 0], [1, 1]], [[0.9, 0.1], [0.2, 0.8]], weights=3, by=["x", "y"])
    assert tally.compute().overall.support == {0: 6, 1: 3}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-1, "weights is -1"),
        ([1, 1, np.nan, 1], r"weights\[2\] is nan"),
        ([1] * 6, r"weights has shape \(6,\)"),
    ],
)
def test_bad_weights_are_named_as_given(weights, message):
    with pytest.raises(ct.InputError, match=message):
        images(weights=weights)
