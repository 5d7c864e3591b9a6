"""The answer to the page's poll: the report's figures, the alerts and the workers."""

from collections.abc import Mapping

from classtally.alerts.alert import NO_ROWS, Alert
from classtally.live.monitor import Status
from classtally.live.view import View
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.report.page.figures import Page
from classtally.report.page.text import Json, apart, duration, label
from classtally.tallies.window import Window

_MOST_RELATED = 10
_MOST_ALERTS = 200


def describe(status: Status, query: Mapping[str, str]) -> Json:
    """The page for an address's query: its picks, and each list's search, order and page."""
    alerts = [_alert(status, alert) for alert in status.alerts[:_MOST_ALERTS]]
    facts = status.facts()
    return facts | {
        "workers": [worker | {"label": label(worker["name"])} for worker in facts["workers"]],
        "outside": status.outside,
        "figures": status.view and _figures(status.view, query, alerts),
        "alerts": alerts,
        "alertCount": len(status.alerts),
        "closed_alerts": [_alert(status, alert) for alert in status.closed],
    }


def _figures(view: View, query: Mapping[str, str], alerts: list[Json]) -> Json:
    classes, slices = (frozenset(a[kind] for a in alerts) for kind in ("class", "slice"))
    picks = query.get("slice"), query.get("class")
    with view.in_use():
        column = query.get("by") if query.get("by") in view.scopes().columns else None

        def page_of(view: View) -> Page:
            return Page(view.scopes(column), view.trend(column), classes, () if column else slices)

        page = view.answer(("page", column, classes, slices), page_of)
        figures, listings = view.answer((page, picks), lambda _: page.show(*picks))
    span = duration(view.shape.span) if isinstance(view.shape, Window) else None
    return {"span": span, **figures} | {
        kind: each.described(*(query.get(f"{kind}.{n}", "") for n in ("find", "sort", "page")))
        for kind, each in listings.items()
    }


def _alert(status: Status, alert: Alert) -> Json:
    facts, (before, now) = status.alert_facts(alert), apart(alert.before, alert.now)
    subject = "ROC-AUC" if alert.metric == ROC_AUC.name else alert.metric
    if alert.weighted or (status.view and status.view.is_weighted):
        subject = f"{'Weighted' if alert.weighted else 'Unweighted'} {subject}"
    of = "" if alert.cls is None else f" of {label(alert.cls)}"
    where = "" if facts["slice"] is None else f" in {label(facts['slice'])}"
    text = f"{subject[0].upper()}{subject[1:]}{of}{where} fell from {before} to {now}"
    return facts | {
        "text": f"No rows{where}" if alert.metric == NO_ROWS else text,
        "related": [_alert(status, each) for each in alert.related[:_MOST_RELATED]],
        "relatedCount": alert.related_count,
    }
