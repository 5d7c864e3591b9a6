"""What Binary, Multiclass and Multilabel share."""

import reprlib
from typing import Any, Self

from classtally import codec
from classtally.inputs.reader import BatchReader
from classtally.report.report import Report
from classtally.settings import Settings, make_settings
from classtally.tallies.base import Mergeable
from classtally.tallies.grouping import Grouping


class Tally(Mergeable):
    """Takes batches, and keeps what every metric needs. Any thread may call any method."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, Grouping(), BatchReader(settings))

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
        ids: Any = None,
    ) -> None:
        """Add a batch. If anything in it is wrong, raise InputError and add none of it.

        Each argument may be a list, or a NumPy, pandas, Polars, Arrow, torch or JAX array.

        Args:
            labels: the true classes. A row whose label is in the setting `ignore` is dropped.
            scores: the model's probabilities or logits, as the setting `score_type` says.
            predictions: hard predictions; by default they follow from the scores.
            weights: one number, one a row, one an image or sequence, or for Multilabel one an
                entry. A weight of 0 drops it.
            mask: false for the rows, or Multilabel entries, to drop.
            class_axis: where the classes are, in scores with more than two axes.
            ids: with `intervals=True`, what was sampled independently, such as the user. There is
                one a row, or one an image or sequence. By default those are numbered as they come.
        """
        self._buffer.update(labels, scores, predictions, weights, mask, class_axis, None, None, ids)

    def compute(self) -> Report:
        """The report of all rows so far. The tally goes on."""
        return Report(self._buffer.current().pane())

    def _fields(self) -> dict[str, Any]:
        return settings_fields(self._settings)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        arguments = codec.field(fields, "settings", dict)
        codec.require(arguments.get("task") == cls.kind, "its kind and its settings disagree")
        settings = make_settings(**arguments)
        added = {"samples": False, "intervals": False}  # since version 1
        codec.require(settings.arguments() == added | arguments, "its settings are incomplete")
        tally = object.__new__(cls)
        Tally.__init__(tally, settings)
        return tally

    def _describe(self) -> str:
        return settings_call(self._settings)


def settings_fields(settings: Settings) -> dict[str, Any]:
    return {"kind": settings.task, "settings": settings.arguments()}


def settings_call(settings: Settings) -> str:
    shown = [
        f"{name}={reprlib.repr(value)}"
        for name, value in settings.arguments().items()
        if name != "task" and value is not None and value is not False
    ]
    return f"{settings.task.capitalize()}({', '.join(shown)})"
