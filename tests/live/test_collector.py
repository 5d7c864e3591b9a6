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
    recalls = sorted(result.value for result in tally.compute().recall().per_class.values())
    assert sorted(s.value for s in families["classtally_class_recall"].samples) == recalls[:3]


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
