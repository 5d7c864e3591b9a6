"""The page's confusion matrix, and the classes that a picked one is confused with."""

import numpy as np

from classtally.errors import UnavailableError
from classtally.kernels import Array
from classtally.report.base import BaseReport, statistics
from classtally.report.page.text import Json, label
from classtally.wording import amount

_MATRIX_ROWS = 12
_PARTNERS = 5


def confusion(report: BaseReport, worst_first: list[int], picked: int | None) -> Json | None:
    """The confusion matrix. Of many classes it has the worst, and what each is most taken for."""
    if (matrix := _matrix(report)) is None:
        return None
    classes = report.settings.classes
    rows = sorted({*worst_first[:_MATRIX_ROWS]} | ({picked} if picked is not None else set()))
    if statistics(report).is_multilabel:
        counts = matrix[rows].reshape(-1, 4)[:, ::-1]
        totals = matrix[rows].sum(-1).repeat(2, axis=1)[:, ::-1]
        columns = ["found", "missed", "false alarm", "rightly passed"]
        right = [[0, 3]] * len(rows)
    else:
        partners = (partner for at in rows for partner in _largest(matrix[at], at)[:1])
        shown = [*dict.fromkeys([*rows, *partners])]
        counts, totals = matrix[np.ix_(rows, shown)], matrix[rows].sum(1, keepdims=True)
        columns = [label(classes[at]) for at in shown]
        if len(shown) < len(classes):
            counts = np.column_stack((counts, np.delete(matrix[rows], shown, axis=1).sum(1)))
            columns.append("any other")
        right = [[at] for at in range(len(rows))]
    return {
        "multilabel": statistics(report).is_multilabel,
        "rows": [label(classes[at]) for at in rows],
        "columns": columns,
        "counts": counts.tolist(),
        "totals": np.broadcast_to(totals, counts.shape).tolist(),
        "right": right,
    }


def partners(report: BaseReport, picked: int) -> Json | None:
    """What its rows are taken for, and whose rows are taken for it."""
    if statistics(report).is_multilabel or (matrix := _matrix(report)) is None:
        return None

    def listed(counts: Array) -> list[Json]:
        return [
            {
                "name": str(report.settings.classes[at]),
                "label": label(report.settings.classes[at]),
                "count": amount(float(counts[at])),
                "share": f"{counts[at] / counts.sum():.1%}",
            }
            for at in _largest(counts, picked)
        ]

    return {"takenFor": listed(matrix[picked]), "takenFrom": listed(matrix[:, picked])}


def _largest(counts: Array, own: int) -> list[int]:
    order = np.argsort(-counts, kind="stable")[: _PARTNERS + 1].tolist()
    return [at for at in order if at != own and counts[at]][:_PARTNERS]


def _matrix(report: BaseReport) -> Array | None:
    try:
        return statistics(report).kept(_matrix, report.confusion_matrix)
    except UnavailableError:
        return None
