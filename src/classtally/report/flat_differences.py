"""A comparison as one flat dictionary, for loggers and gates."""

from contextlib import suppress

from classtally.errors import UnavailableError
from classtally.metrics.definition import Metric
from classtally.report import flat, keys
from classtally.report.base import BaseReport, statistics
from classtally.report.difference import Difference
from classtally.report.keys import Key

_PLAIN, _EVIDENCE = ("new", "old"), ("ci_low", "ci_high", "p_value")


def flatten(
    new: BaseReport, old: BaseReport, paired: bool, per_class: bool, metrics: flat.Metrics | None
) -> dict[str, float]:
    flat.check_per_class(per_class)
    data, values = statistics(new), dict[str, float]()

    def difference(key: Key) -> Difference:
        return Difference(new._result_at(key), old._result_at(key), paired)

    def add(text: str, found: Difference, endings: tuple[str, ...]) -> None:
        values[text] = found.value
        with suppress(UnavailableError):  # A tally without intervals=True has only some.
            values.update((f"{text}/{ending}", _beside(found, ending)) for ending in endings)

    if metrics is None:
        values["paired"], shared = float(paired), shared_keys(new, old)
        for key in shared:
            add(key.text(data), difference(key), _PLAIN + _EVIDENCE)
        by_class = [key.metric for key in shared if key.metric.shown_as != "line"]
    else:
        asked, by_class = flat.listed(metrics), []
        own = [each for each in asked if isinstance(each, Metric)]
        for each in asked:
            text = keys.text_of(each, data)
            if text == "paired":
                values[text] = float(paired)
                continue
            key, ending = keys.parse_with_ending(text, data, own, _PLAIN + _EVIDENCE)
            found = difference(key)
            values[text] = _beside(found, ending) if ending else found.value
            by_class += [key.metric] if key.metric.averages else []
    for metric in dict.fromkeys(by_class) if per_class else ():
        for cls, found in difference(Key(metric, "macro")).per_class.items():
            text = f"{keys.name_in_keys(metric, data)}/class/{cls}"
            add(text, found, _PLAIN + _EVIDENCE if metrics is None else ())
    return values


def shared_keys(new: BaseReport, old: BaseReport) -> list[Key]:
    """The keys that both reports give by default."""
    ours, theirs = statistics(new), statistics(old)
    texts = {key.text(theirs) for key in keys.shown_keys(theirs)}
    return [key for key in keys.shown_keys(ours) if key.text(ours) in texts]


def _beside(difference: Difference, ending: str) -> float:
    if ending in ("ci_low", "ci_high"):
        return difference.interval()[ending == "ci_high"]
    return float(getattr(difference, ending))
