"""A report in one call."""

import inspect
from contextlib import suppress
from functools import lru_cache
from typing import Any, overload

from classtally.errors import InputError
from classtally.evaluation.inference import Inference
from classtally.inputs.arrays import as_array
from classtally.inputs.protocols import imported
from classtally.report.report import Report
from classtally.report.sliced import SlicedReport
from classtally.settings import Task
from classtally.tallies.base import expect_one_batch
from classtally.tallies.sliced import Sliced
from classtally.tallies.tasks import Binary, Multiclass, Multilabel
from classtally.tracing import untraced

_TALLIES: dict[str, Any] = {"binary": Binary, "multiclass": Multiclass, "multilabel": Multilabel}
SETTINGS = {task: [*inspect.signature(kind).parameters] for task, kind in _TALLIES.items()}
_OF_UPDATE = [*inspect.signature(Binary.update).parameters][3:]  # after self, labels and scores
_NO_ARGUMENTS: dict[str, Any] = dict.fromkeys(_OF_UPDATE)
_SCALARS = {int, float, bool, str, type(None)}


@overload
def evaluate(labels: Any, scores: Any = None, *, by: None = None, **options: Any) -> Report: ...
@overload
def evaluate(labels: Any, scores: Any = None, *, by: Any, **options: Any) -> SlicedReport: ...


@untraced
def evaluate(
    labels: Any,
    scores: Any = None,
    *,
    by: Any = None,
    task: Task | None = None,
    classes: Any = None,
    max_slices: int | None = None,
    **options: Any,
) -> Report | SlicedReport:
    """The report of rows that you have all at once.

    The shapes give the task, and the labels and column names give the classes. Columns with no
    names are in the sorted order of the labels, as scikit-learn's are. Whatever has two readings is
    refused, and `score_type` is never guessed.

    Args:
        labels: the true classes.
        scores: the model's probabilities, unless `score_type` says otherwise.
        by: the keys to slice by, as in `Sliced.update`. The result is then a SlicedReport.
        task: "binary", "multiclass" or "multilabel", where the shapes leave it open.
        classes: as for a tally. Two classes are (negative, positive).
        max_slices: as for `Sliced`.
        options: those of `update`, such as `predictions` and `weights`, and a tally's settings,
            such as `score_type`, `threshold` and `calibration`. `ids` turns `intervals` on.

    >>> import classtally as ct
    >>> ct.evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).roc_auc().value
    0.75
    >>> ct.evaluate(["cat", "dog", "fox"], predictions=["cat", "dog", "dog"]).classes
    ('cat', 'dog', 'fox')
    """
    given = {name: options.pop(name) for name in _OF_UPDATE if name in options}
    given |= {"labels": labels, "scores": scores}
    batch = _NO_ARGUMENTS | {name: _converted_once(name, each) for name, each in given.items()}
    labels, scores = batch["labels"], batch["scores"]
    if scores is None and batch["predictions"] is None:
        raise InputError("evaluate needs scores, or hard predictions as predictions=")
    if task is not None and (not isinstance(task, str) or task not in _TALLIES):
        raise InputError(f'task must be "binary", "multiclass" or "multilabel", not {task!r}')
    if max_slices is not None and by is None:
        raise InputError("max_slices is for by=; pass the keys to slice by, or leave it out")
    if batch["ids"] is not None:
        options.setdefault("intervals", True)
    if by is not None:
        batch["by"] = imported("by", by)
    if task is None and classes is None and _is_flat(labels) and _is_flat(scores):
        # Most such labels are 0 and 1, and trying that is quicker than finding it out.
        with suppress(InputError):
            return _report("binary", 2, options, batch, max_slices)
    if task is None or classes is None:
        inference = Inference(batch, options)
        task = task or inference.task(classes)
        classes = inference.classes(task) if classes is None else classes
    return _report(task, classes, options, batch, max_slices)


def _report(
    task: Task, classes: Any, settings: dict[str, Any], batch: dict[str, Any], max_slices: Any
) -> Report | SlicedReport:
    _check_settings(task, settings)
    if _SCALARS.issuperset(map(type, (classes, *settings.values()))):
        tally = _template(task, classes, **settings).empty_like()
    else:
        tally = _TALLIES[task](classes, **settings)
    if "by" in batch:
        tally = Sliced(tally) if max_slices is None else Sliced(tally, max_slices=max_slices)
    expect_one_batch(tally)
    try:
        tally.update(**batch)
    except InputError as error:
        if error.argument != "max_slices":
            raise
        remedy = "group rare keys together, or pass a larger max_slices="
        raise InputError(error.cause, argument="max_slices", remedy=remedy) from None
    report: Report | SlicedReport = tally.compute()
    return report


@lru_cache(maxsize=16, typed=True)
def _template(task: Task, classes: int, **settings: Any) -> Any:
    """A search or a bootstrap asks for the same tally again and again, on few rows."""
    return _TALLIES[task](classes, **settings)


def _is_flat(given: Any) -> bool:
    """Whether it plainly has one number a row."""
    return getattr(given, "ndim", 0) == 1 and getattr(given.dtype, "kind", "f") in "biuf"


def _converted_once(name: str, given: Any) -> Any:
    """The argument as an array. It is read twice, but a list is slow and a stream gives out."""
    is_plain = type(given) is list and given and not hasattr(given[0], "dtype") and name != "ids"
    return as_array(name, given) if is_plain else imported(name, given)


def _check_settings(task: Task, settings: dict[str, Any]) -> None:
    for name in settings:
        if name not in SETTINGS[task]:
            raise InputError(
                f"the task is {task}, which has no option {name}=; it takes "
                f"{', '.join(SETTINGS[task] + _OF_UPDATE)}, by and task",
                argument=name,
            )
