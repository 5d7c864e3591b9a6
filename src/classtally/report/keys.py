"""Keys such as "roc_auc/macro" and "recall/class/rare", by which results are logged and named."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from classtally.errors import InputError
from classtally.metrics.built_in import METRICS
from classtally.metrics.definition import Metric
from classtally.metrics.statistics import Statistics
from classtally.settings import Name
from classtally.state.samples import RowCounts


class Key(NamedTuple):
    metric: Metric
    average: str = "auto"
    cls: Name | None = None

    def text(self, data: Statistics) -> str:
        name = name_in_keys(self.metric, data)
        return name if self.average == "auto" else f"{name}/{self.average}"


def name_in_keys(metric: Metric, data: Statistics) -> str:
    return metric.key.format(top_k=data.settings.top_k or "k") or metric.name


def shown_keys(data: Statistics) -> list[Key]:
    """The keys of the results that `to_dict()` gives by default."""
    shown = [metric for metric in METRICS if metric.shown_as and metric.is_available(data)]
    return [
        Key(metric, average)
        for metric in sorted(shown, key=lambda metric: metric.shown_as == "line")
        for average in (metric.averages if metric.averages and not data.is_binary else ["auto"])
        if average != "samples" or data.has(RowCounts)
    ]


def default_key(metric: Metric, data: Statistics) -> Key:
    return Key(metric, "macro" if metric.averages and not data.is_binary else "auto")


def text_of(asked: Metric | str, data: Statistics) -> str:
    """The key of an entry of `metrics=`."""
    return asked if isinstance(asked, str) else default_key(asked, data).text(data)


def parse(text: str, data: Statistics, own: Iterable[Metric] = ()) -> Key:
    """A bare name means the default average. A user's `own` metrics go before ours."""
    name, _, rest = text.partition("/")
    metric = next((each for each in (*own, *METRICS) if name_in_keys(each, data) == name), None)
    if metric is None:
        known = (name_in_keys(each, data) for each in METRICS if each.is_available(data))
        raise InputError(f"there is no metric {text!r} in this report; it has {', '.join(known)}")
    if text == name or rest in metric.averages:
        return Key(metric, rest or "auto")
    if rest.startswith("class/") and metric.averages:
        return Key(metric, cls=class_spelled(rest.removeprefix("class/"), data))
    raise unknown_ending(text, metric)


def unknown_ending(text: str, metric: Metric) -> InputError:
    name = text.partition("/")[0]
    endings = (*metric.averages, "class/<name>") if metric.averages else ()
    choices = ", ".join((name, *(f"{name}/{ending}" for ending in endings)))
    return InputError(f"{text!r} is not the key of a result; choose from {choices}")


def parse_with_ending(
    text: str, data: Statistics, own: Iterable[Metric], endings: Container[str]
) -> tuple[Key, str]:
    """Parse a key that may end in a number beside the result, as "f1/macro/baseline" does."""
    stem, _, ending = text.rpartition("/")
    try:
        return parse(text, data, own), ""  # A class's own name may end in "/low".
    except InputError:
        if ending not in endings or not stem:
            raise
    return parse(stem, data, own), ending


def class_spelled(text: str, data: Statistics) -> Name:
    classes = data.settings.classes
    spellings = data.kept(class_spelled, lambda: {str(name): name for name in classes})
    return classes[data.position(spellings.get(text, text), "class")]
