"""Everything that one tally has seen, as one immutable value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from classtally.errors import ClasstallyError, InputError, MergeError
from classtally.inputs.batch import Batch, Precision
from classtally.inputs.top import with_top
from classtally.kernels import parallel_map
from classtally.settings import BinsSetting, Settings
from classtally.state import calibration, confusion, logits, ranks, runs
from classtally.state.histograms import Histograms
from classtally.state.sums import Sums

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


@dataclass(frozen=True, slots=True)
class State:
    settings: Settings
    count: int
    evidence: Evidence  # while empty, what scores alone would give
    weighted: bool  # whether any row had a weight other than 1
    overruled: bool  # whether any row came with its own prediction
    precision: Precision | None  # the narrowest that holds every ranked score
    sums: dict[str, Sums]  # "confusion", and if asked for "ranks" and "calibration"
    histograms: dict[str, Histograms]  # "classes", and if asked for "pairs"

    @classmethod
    def empty(cls, settings: Settings) -> "State":
        evidence = Evidence(settings.keeps_scores, settings.predicts)
        return cls.blank(settings, 0, evidence)

    @classmethod
    def blank(cls, settings: Settings, count: int, evidence: Evidence) -> "State":
        """The parts that a state of `count` such rows has, with nothing in them."""
        sums = {"confusion": Sums(confusion.cell_count(settings))}
        histograms = {}
        if evidence.scores and settings.top_k:
            sums["ranks"] = Sums(ranks.cell_count(settings))
        if evidence.scores and settings.calibration:
            sums["calibration"] = Sums(calibration.cell_count(settings))
        if evidence.scores and settings.bins != "off":
            folded, limit = settings.score_type == "probability", settings.bin_limit(count)
            histograms["classes"] = Histograms(settings.columns, folded, limit)
            if settings.pairwise:
                pairs = settings.columns * (settings.columns - 1)
                histograms["pairs"] = Histograms(pairs, folded, limit)
        return cls(settings, count, evidence, False, False, None, sums, histograms)

    @property
    def parts(self) -> dict[str, Sums | Histograms]:
        return {**self.sums, **self.histograms}

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts.values())

    @property
    def unsettled(self) -> int:
        """How many entries wait for `settled`."""
        loose = sum(sums.loose_size for sums in self.sums.values())
        return loose + sum(histograms.unsettled for histograms in self.histograms.values())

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
            return self.merged([_state_of(settings, batch)])
        if 2 < count < _PIECES_AT_ONCE:  # An odd piece would keep all threads but one waiting.
            count -= count % 2
        pieces = [
            batch.take(slice(rows * i // count, rows * (i + 1) // count)) for i in range(count)
        ]
        state = self
        for start in range(0, count, _PIECES_AT_ONCE):
            some = pieces[start : start + _PIECES_AT_ONCE]
            state = state.merged(
                parallel_map(partial(_state_of, settings), some, 2 * size * len(some))
            )
        return state

    def merged(self, others: Sequence["State"]) -> "State":
        """This state and others, whose settings must be the same."""
        states = [state for state in (self, *others) if state.count]
        if not states:
            return self
        first, rest = states[0], states[1:]
        count, weighted, overruled = first.count, first.weighted, first.overruled
        precision, sums = first.precision, first.sums
        for state in rest:
            first.evidence._check_same(state.evidence, MergeError)
            count, precision = count + state.count, _wider(precision, state.precision)
            weighted, overruled = weighted or state.weighted, overruled or state.overruled
            sums = {name: ours.merged(state.sums[name]) for name, ours in sums.items()}
        limit = self.settings.bin_limit(count)
        histograms = {
            name: ours.merged([state.histograms[name] for state in rest], limit)
            for name, ours in first.histograms.items()
        }
        flags = weighted, overruled
        return State(self.settings, count, first.evidence, *flags, precision, sums, histograms)

    def settled(self) -> "State":
        """The same state with no work left waiting, as reading and saving need it."""
        return replace(
            self,
            sums={name: sums.settled() for name, sums in self.sums.items()},
            histograms={name: h.settled() for name, h in self.histograms.items()},
        )

    def rebinned(self, bins: BinsSetting, before: tuple["State", "State"] | None = None) -> "State":
        """`before` is an earlier state and its result for the same number of bins, to save work."""
        settings = self.settings.with_bins(bins)
        if not self.count:
            return State.empty(settings)
        have, want = self.settings.bin_limit(self.count), settings.bin_limit(self.count)
        if bins != "off" and self.settings.bins == "off":
            raise InputError('this tally has bins="off" and kept no scores; build a new one')
        if bins != "off" and self.histograms:
            settings.check_affordable()
            if have is not None and (want is None or want > have):
                raise InputError(
                    f"cannot rebin {have:,} bins to bins={bins!r}, which is finer; choose at most "
                    f'{have:,}, or "off"'
                )
        kept = {} if bins == "off" else self.histograms
        if before and before[0].histograms:
            earlier, coarse = (state.histograms for state in before)
            kept = {name: h.reusing(earlier[name], coarse[name]) for name, h in kept.items()}
        return replace(
            self,
            settings=settings,
            evidence=self.evidence._replace(scores=self.evidence.scores and settings.keeps_scores),
            precision=self.precision if kept else None,
            histograms={name: h.with_limit(want) for name, h in kept.items()},
        )

    def same_as(self, other: "State") -> bool:
        """Whether two settled states hold the same rows."""
        return (
            (self.settings, self.count, self.evidence, self.weighted)
            == (other.settings, other.count, other.evidence, other.weighted)
            and all(sums.same_as(other.sums[name]) for name, sums in self.sums.items())
            and all(h.same_as(other.histograms[name]) for name, h in self.histograms.items())
        )


def _state_of(settings: Settings, batch: Batch) -> State:
    if batch.weights is not None and (batch.weights == 1).all():
        batch = replace(batch, weights=None)
    if settings.task == "multiclass" and batch.scores is not None and batch.top is None:
        batch = with_top(settings, batch)
    blank = State.blank(settings, len(batch.labels), Evidence.of(settings, batch))
    counters = {
        "confusion": confusion.count,
        "ranks": ranks.count,
        "calibration": calibration.count,
    }
    sums = {name: counters[name](settings, batch) for name in blank.sums}
    histograms, precision = {}, None
    if blank.histograms:
        scores, precision = batch.scores, batch.precision
        assert scores is not None
        if settings.task == "multiclass" and settings.score_type == "logit":
            scores, precision = logits.of_checked(scores), "float32"
        splitters = {"classes": runs.split, "pairs": runs.split_pairs}
        for name, empty in blank.histograms.items():
            histograms[name] = empty.holding(splitters[name](batch.labels, scores, batch.weights))
    flags = batch.weights is not None, batch.predictions is not None
    return State(settings, blank.count, blank.evidence, *flags, precision, sums, histograms)


def _wider(first: Precision | None, second: Precision | None) -> Precision | None:
    if first is None or second is None or first == second:
        return first or second
    return "float64" if "float64" in (first, second) else "float32"
