"""A tally for each region, user or any other key."""

from typing import Any, Self

from classtally import codec
from classtally.errors import InputError
from classtally.inputs.protocols import imported
from classtally.report.sliced import SlicedReport
from classtally.settings import Settings, whole_number
from classtally.state.state import PARTS
from classtally.state.sums import Sums
from classtally.tallies.base import Mergeable, from_fields, what_is
from classtally.tallies.grouping import Grouping
from classtally.tallies.tally import Tally, settings_call, settings_fields

MAX_SLICES = 1 << 24


class Sliced(Mergeable):
    """Keeps the rows of each key apart, and so gives results for each slice and for all.

    Args:
        tally: gives the settings. Its rows are not counted.
        max_slices: the most keys that it accepts, as a guard against slicing by the wrong column.

    >>> import classtally as ct
    >>> sliced = ct.Sliced(ct.Binary())
    >>> sliced.update([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.4], by=["east", "east", "west", "west"])
    >>> reports = sliced.compute()
    >>> reports["east"].roc_auc().value, reports.mean("roc_auc").value
    (1.0, 0.5)
    """

    kind = "sliced"

    def __init__(self, tally: Tally, *, max_slices: int = 1000) -> None:
        if not isinstance(tally, Tally):
            raise InputError(
                f"Sliced takes a Binary, Multiclass or Multilabel, not {what_is(tally)}; for "
                "slices over time use Window(Sliced(tally), ...)"
            )
        grouping = Grouping(_checked_limit(tally.settings, max_slices))
        super().__init__(tally.settings, grouping, tally._buffer.reader)

    @property
    def max_slices(self) -> int:
        """The most keys that it accepts."""
        return self._buffer.grouping.max_slices or 0

    def update(
        self,
        labels: Any,
        scores: Any = None,
        *,
        by: Any,
        predictions: Any = None,
        weights: Any = None,
        mask: Any = None,
        class_axis: int | None = None,
        ids: Any = None,
    ) -> None:
        """Add a batch, as `Tally.update` does, to the slices of its keys.

        Args:
            labels: the true classes.
            scores: the model's probabilities or logits, as the setting `score_type` says.
            by: one key for the batch, or one a row; or several such columns, as a dict or a data
                frame. Keys are strings, numbers, bools, dates, intervals or nulls.
            predictions: hard predictions; by default they follow from the scores.
            weights: one a row, or for Multilabel one an entry. A weight of 0 drops it.
            mask: false for the rows, or Multilabel entries, to drop.
            class_axis: where the classes are, in scores with more than two axes.
            ids: with `intervals=True`, what was sampled independently, such as the user.
        """
        by = imported("by", by)
        self._buffer.update(labels, scores, predictions, weights, mask, class_axis, by, None, ids)

    def compute(self) -> SlicedReport:
        """A mapping from each key to its report, which also has `overall`, `mean` and `worst`."""
        return SlicedReport(self._buffer.current().pane())

    def with_max_slices(self, max_slices: int) -> Self:
        """A copy with another limit.

        Args:
            max_slices: the most keys that the copy accepts; no fewer than it holds.
        """
        return with_max_slices(self, max_slices)

    def _fields(self) -> dict[str, Any]:
        return sliced_fields(self._settings, self.max_slices)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        template = from_fields(codec.field(fields, "template", dict), Tally)
        return cls(template, max_slices=codec.field(fields, "max_slices", int))

    def _describe(self) -> str:
        return sliced_call(self._settings, self.max_slices)


def with_max_slices[Kind: Mergeable](tally: Kind, max_slices: int) -> Kind:
    limit = _checked_limit(tally.settings, max_slices)
    changed = tally._converted(tally.settings, tally._buffer.grouping._replace(max_slices=limit))
    held = max((each.counts.size for each in changed._buffer.current().states.values()), default=0)
    if held > limit:
        where = " in one pane" if changed._buffer.grouping.retention else ""
        raise InputError(
            f"max_slices={limit:,} is fewer than the {held:,} slices that it holds{where}",
            argument="max_slices",
            remedy=f"pass at least {held:,}",
        )
    return changed


def sliced_fields(settings: Settings, max_slices: int | None) -> dict[str, Any]:
    """The saved fields of a Sliced; with no `max_slices`, those of a plain tally."""
    plain = settings_fields(settings)
    sliced = {"kind": Sliced.kind, "template": plain, "max_slices": max_slices}
    return sliced if max_slices else plain


def sliced_call(settings: Settings, max_slices: int | None) -> str:
    plain = settings_call(settings)
    return f"Sliced({plain}, max_slices={max_slices})" if max_slices else plain


def _checked_limit(settings: Settings, max_slices: Any) -> int:
    """The cells of all slices together must be few enough to number."""
    sums = [kind for kind in PARTS if issubclass(kind, Sums) and kind.is_kept(settings)]
    most = ((1 << 63) - 1) // max(kind.cell_count(settings) for kind in sums)
    return whole_number("max_slices", max_slices, 1, min(most, MAX_SLICES))
