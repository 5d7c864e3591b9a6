import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest

import classtally as ct
from classtally.live.prometheus import Collector
from live.helpers import CLASSES, filled, rows


def registered(*collectors):
    registry = CollectorRegistry()
    for collector in collectors:
        registry.register(collector)
    return registry


def test_a_scrape_reads_the_tally_as_it_is_now():
    tally = ct.Multiclass(CLASSES)
    value = registered(Collector(tally)).get_sample_value
    assert value("classtally_rows") == 0
    tally.update(*rows(500))
    report = tally.compute()
    assert value("classtally_rows") == 500
    assert value("classtally_accuracy") == report.accuracy().value
    assert value("classtally_f1_baseline", {"average": "macro"}) == report.f1().baseline
    assert value("classtally_class_f1", {"class": "dog"}) == report.f1().per_class["dog"].value
    low, high = (value(f"classtally_roc_auc_{e}", {"average": "micro"}) for e in ("low", "high"))
    assert low - 1e-12 <= report.roc_auc("micro").value <= high + 1e-12


def test_of_many_classes_the_worst_have_series():
    tally = filled(2000, classes=20)
    families = {family.name: family for family in Collector(tally, max_classes=3).collect()}
    report = tally.compute()
    worst = sorted(range(20), key=lambda name: report.recall().per_class[name].value)[:3]
    largest = sorted(range(20), key=lambda name: -report.support[name])[:3]
    shown = {int(s.labels["class"]) for s in families["classtally_class_recall"].samples}
    assert shown == {*worst, *largest}


@pytest.mark.parametrize("found", [0, 150])
def test_a_large_bad_class_is_not_hidden_by_a_thousand_small_ones(found):
    tally, labels = ct.Multiclass(1500), np.array([*range(1499), *[1499] * 500])
    tally.update(labels, predictions=[*range(1, 1499), 0, *[1499] * found, *[0] * (500 - found)])
    series = {
        family.name: {sample.labels.get("class"): sample.value for sample in family.samples}
        for family in Collector(tally).collect()
    }
    recalls, supports = series["classtally_class_recall"], series["classtally_class_support"]
    assert (recalls["1499"], supports["1499"]) == (found / 500, 500)
    assert recalls.keys() <= supports.keys()


def test_rows_ahead_of_the_clock_have_a_series():
    window = ct.Window(ct.Multiclass(CLASSES), span=600, step=10)
    window.update(*rows(7), at=time.time() + 1800)
    value = registered(Collector(window)).get_sample_value
    assert (value("classtally_rows"), value("classtally_ahead_rows")) == (0, 7)


def test_each_collector_needs_its_own_prefix():
    registry = registered(Collector(filled(1)), Collector(filled(2), prefix="shadow"))
    assert registry.get_sample_value("shadow_rows") == 2
    with pytest.raises(ValueError, match="classtally_rows"):
        registry.register(Collector(filled(3)))
    with pytest.raises(ct.InputError, match="prefix must be"):
        Collector(filled(1), prefix="my-model")


def test_a_name_that_utf8_cannot_hold_is_escaped():
    text = generate_latest(registered(Collector(filled(5, classes=["\udc80", "b"]))))
    assert rb'classtally_class_support{class="\\udc80"}' in text
