"""All that a tally knows of its rows: a few facts about them, and one part of each kept kind."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.inputs.batch import Batch, Precision
from classtally.inputs.top import with_top
from classtally.kernels import map_by_size, parallel_map
from classtally.settings import BinsSetting, Settings
from classtally.state.calibration import Calibration
from classtally.state.confusion import Confusion
from classtally.state.histograms import Histograms, PairHistograms
from classtally.state.part import Part
from classtally.state.ranks import Ranks
from classtally.state.samples import RowCounts

PARTS: tuple[type[Part], ...] = Confusion, RowCounts, Ranks, Calibration, Histograms, PairHistograms

_Part = TypeVar("_Part", bound=Part)

# A large batch is taken in pieces: each fits the processor's cache, and threads share them.
# Their size is fixed, so that sums do not depend on the number of cores.
PIECE_SCORES = 1 << 18
PIECE_ROWS = 64
_PIECE_COUNTED = 1 << 20  # if only counts are kept
_PIECES_AT_ONCE = 16


class Evidence(NamedTuple):
    """What every row of a tally has given it."""

    scores: bool
    predictions: bool

    @classmethod
    def of(cls, settings: Settings, batch: Batch) -> "Evidence":
        return cls(
            settings.keeps_scores and batch.scores is not None,
            settings.predicts or batch.predictions is not None,
        )

    @staticmethod
    def check_fits(settings: Settings, held: "Evidence | None", batch: Batch) -> None:
        """Raise InputError if a batch cannot join the rows held; None stands for no rows."""
        evidence = Evidence.of(settings, batch)
        if held is not None:
            held._check_same(evidence, InputError)
        elif evidence.scores:
            settings.check_affordable()

    @staticmethod
    def check_alike(several: Iterable["Evidence | None"]) -> None:
        """Raise MergeError if these cannot be merged."""
        for ours, theirs in pairwise(each for each in several if each is not None):
            ours._check_same(theirs, MergeError)

    def _check_same(self, other: "Evidence", error: type[ClasstallyError]) -> None:
        """Results that covered different rows would mislead, so mixing is refused."""
        if self.scores != other.scores:
            raise error(
                "cannot mix rows that have scores with rows that have only predictions",
                argument="scores",
                remedy='give scores for all rows, or for none, or keep counts only with bins="off"',
            )
        if self.predictions != other.predictions:
            raise error(
                "cannot mix rows that have predictions with raw scores that have no threshold",
                argument="threshold",
                remedy="give predictions for all rows, or set threshold=",
            )


@dataclass(slots=True, eq=False)
class State:
    """Its rows never change. Settling swaps a part for an equal one, which all its holders keep."""

    settings: Settings
    count: int
    evidence: Evidence  # while empty, what scores alone would give
    weighted: bool  # whether any row had a weight other than 1
    own_predictions: bool  # whether any row came with a prediction, in place of the threshold's
    precision: Precision | None  # the narrowest that holds every ranked score
    parts: dict[type[Part], Any]

    @classmethod
    def empty(cls, settings: Settings) -> "State":
        evidence, limit = Evidence(settings.keeps_scores, settings.predicts), settings.bin_limit(0)
        parts = {kind: kind.empty(settings, limit) for kind in kept_parts(settings, evidence)}
        return cls(settings, 0, evidence, False, False, None, parts)

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch) -> "State":
        if batch.weights is not None and (batch.weights == 1).all():
            batch = replace(batch, weights=None)
        if settings.task == "multiclass" and batch.scores is not None and batch.top is None:
            batch = with_top(settings, batch)
        evidence = Evidence.of(settings, batch)
        parts = {kind: kind.of_batch(settings, batch) for kind in kept_parts(settings, evidence)}
        precision = None
        if Histograms in parts:
            precision = "float32" if settings.has_softmax else batch.precision
        flags = batch.weights is not None, batch.predictions is not None
        return cls(settings, len(batch.labels), evidence, *flags, precision, parts)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts.values())

    @property
    def unsettled(self) -> int:
        """How many entries wait for `settled`."""
        return sum(part.unsettled for part in self.parts.values())

    def settled_part(self, kind: type[_Part]) -> _Part:
        part: _Part = self.parts[kind].settled()
        self.parts[kind] = part
        return part

    def settled(self) -> "State":
        for kind in self.parts:
            self.settled_part(kind)
        return self

    def added(self, batch: Batch) -> "State":
        """This state and the rows of a batch. It keeps no reference to the batch's scores."""
        rows, settings = len(batch.labels), self.settings
        only_counts = batch.scores is None or settings.bins == "off"
        # Once the top columns are found, counting needs the scores no more.
        is_scanned = only_counts and batch.top is not None and not settings.calibration
        reads_scores = batch.scores is not None and not is_scanned
        width = settings.columns if reads_scores else batch.labels.size // max(rows, 1)
        size = _PIECE_COUNTED if only_counts else PIECE_SCORES
        count = min(max(round(rows * width / size), 1), max(rows // PIECE_ROWS, 1), rows)
        if count == 1:
            return self.merged([State.of_batch(settings, batch)])
        if 2 < count < _PIECES_AT_ONCE:  # An odd piece would keep all threads but one waiting.
            count -= count % 2
        pieces = [
            batch.take(slice(rows * i // count, rows * (i + 1) // count)) for i in range(count)
        ]
        state = self
        for start in range(0, count, _PIECES_AT_ONCE):
            some = pieces[start : start + _PIECES_AT_ONCE]
            state = state.merged(
                parallel_map(partial(State.of_batch, settings), some, 2 * size * len(some))
            )
        return state

    def merged(self, others: Sequence["State"]) -> "State":
        """This state and others, whose settings must be the same."""
        first, *rest = [state for state in (self, *others) if state.count] or [self]
        if not rest:
            return first
        count, weighted, own = first.count, first.weighted, first.own_predictions
        precision = first.precision
        for state in rest:
            first.evidence._check_same(state.evidence, MergeError)
            count, precision = count + state.count, _wider(precision, state.precision)
            weighted, own = weighted or state.weighted, own or state.own_predictions
        limit = self.settings.bin_limit(count)
        parts = {
            kind: part.merged([state.parts[kind] for state in rest], limit)
            for kind, part in first.parts.items()
        }
        return State(self.settings, count, first.evidence, weighted, own, precision, parts)

    def rebinned(self, bins: BinsSetting, before: tuple["State", "State"] | None = None) -> "State":
        """`before` is an earlier state and its result for the same number of bins, to save work."""
        settings = self.settings.with_bins(bins)
        if not self.count:
            return State.empty(settings)
        have, want = self.settings.bin_limit(self.count), settings.bin_limit(self.count)
        if bins != "off" and self.settings.bins == "off":
            raise InputError('this tally has bins="off" and kept no scores; build a new one')
        if bins != "off" and Histograms in self.parts:
            settings.check_affordable()
            if have is not None and (want is None or want > have):
                raise InputError(
                    f"cannot rebin {have:,} bins to bins={bins!r}, which is finer; choose at most "
                    f'{have:,}, or "off"'
                )
        evidence = self.evidence._replace(scores=self.evidence.scores and settings.keeps_scores)
        parts = {}
        for kind in kept_parts(settings, evidence):
            known = before and kind in before[0].parts and tuple(s.parts[kind] for s in before)
            parts[kind] = self.parts[kind].rebinned(want, known or None)
        precision = self.precision if Histograms in parts else None
        return replace(self, settings=settings, evidence=evidence, precision=precision, parts=parts)

    def same_as(self, other: "State") -> bool:
        """Whether both hold the same rows."""
        ours, theirs = ((s.settings, s.count, s.evidence, s.weighted) for s in (self, other))
        return ours == theirs and all(
            self.settled_part(kind).same_as(other.settled_part(kind)) for kind in self.parts
        )


def settle_all(states: Sequence[State], kinds: Sequence[type[Part]] = PARTS) -> None:
    """Settle these parts of many states, sharing the work among threads."""
    jobs = [(state, kind) for state in states for kind in kinds if kind in state.parts]
    sizes = {(state, kind): size for state, kind in jobs if (size := state.parts[kind].unsettled)}
    map_by_size(lambda job: job[0].settled_part(job[1]), sizes)


def kept_parts(settings: Settings, evidence: Evidence) -> list[type[Part]]:
    return [
        kind for kind in PARTS if kind.is_kept(settings) and kind.needs_scores <= evidence.scores
    ]


def _wider(first: Precision | None, second: Precision | None) -> Precision | None:
    if first is None or second is None or first == second:
        return first or second
    return "float64" if "float64" in (first, second) else "float32"
