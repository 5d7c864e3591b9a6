"""Formats a report or a comparison as a table, as JSON or as a picture."""

import io
import json
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from classtally.cli.errors import CommandError, concerning
from classtally.cli.gate import Outcome
from classtally.cli.states import AnyReport
from classtally.extras import needs
from classtally.metrics.built_in.ranking import ROC_AUC
from classtally.report import flat
from classtally.report.page.files import plotly_script
from classtally.report.sliced import overall_of

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_PANEL_INCHES = 6.4, 5.6
# It ends the line that says what a table leaves out.
_PYTHON_HINT = re.compile(r"(report\.)?table\(max_\w+=None\)(?= shows all$)", re.MULTILINE)


def as_table(outcome: Outcome, options: Namespace) -> str:
    uncut: dict[str, Any] = {"max_classes": None} if options.all else {}
    if options.all and isinstance(outcome, Mapping):
        uncut["max_slices"] = None
    if isinstance(outcome, AnyReport):
        text = outcome.table(**uncut, intervals=options.intervals or None)
    else:
        with concerning(f"--metric {options.metric}"):
            text = outcome.table(**uncut, metric=options.metric)
    return _PYTHON_HINT.sub("--all", text)


def as_json(outcome: Outcome, options: Namespace) -> str:
    if isinstance(outcome, AnyReport):
        values = outcome.to_dict(options.all, intervals=options.intervals or None)
    else:
        values = outcome.to_dict(options.all)
    return json.dumps(flat.for_json(values))


def check_plot(path: str | None) -> None:
    """Refuse now what `as_picture` would refuse after a long read."""
    if path is None:
        return
    if Path(path).suffix.lower() not in _PICTURE_SUFFIXES:
        raise CommandError(f"{path}: --plot takes a name ending in {', '.join(_PICTURE_SUFFIXES)}")
    with needs("plot"):
        import matplotlib.figure  # noqa: F401


def checked_html(path: str | None) -> dict[str, str | None]:
    """The page, as an output for `paths.check`. A missing extra is refused before a long read."""
    if path is not None:
        plotly_script("html")
    return {"--html": path}


def as_picture(report: AnyReport, path: str) -> bytes:
    """The ROC and precision-recall curves or, where there are none, the confusion matrix."""
    from matplotlib.figure import Figure

    whole = overall_of(report)
    has_curves = ROC_AUC in flat.class_metrics(whole)
    panels = [whole.plot_roc, whole.plot_pr] if has_curves else [whole.plot_confusion]
    width, height = _PANEL_INCHES
    figure = Figure((width * len(panels), height), layout="constrained")
    with concerning(f"--plot {path}"):
        for place, draw in enumerate(panels, 1):
            draw(ax=figure.add_subplot(1, len(panels), place))
    picture = io.BytesIO()
    figure.savefig(picture, format=Path(path).suffix[1:].lower())
    return picture.getvalue()
