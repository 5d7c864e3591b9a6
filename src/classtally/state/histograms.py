"""Histograms of scores, split into negatives and positives, from which every curve is drawn.

Each group is either exact, and holds the scores themselves, or binned. Merging only collects the
pieces. They are binned when enough of them wait, and sorted when a curve is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Self

import numpy as np

from classtally.codec import Section, require
from classtally.inputs.batch import Batch
from classtally.inputs.scores import valid_range
from classtally.kernels import Array, parallel_map
from classtally.settings import Settings
from classtally.state import grid, logits, saved_histograms
from classtally.state.binning import absorb, needs_sorting
from classtally.state.budget import Binning
from classtally.state.curves import Curve
from classtally.state.exact import ExactScores, gather, sort, split, split_pairs
from classtally.state.grid import NEGATIVES, Bins
from classtally.state.part import DRIFT, Part, Totals
from classtally.state.sums import same_sums

_MOST_PIECES = 256
# Scores wait for binning until there are several a bin.
_WAITING_PER_BIN = 8
_MIN_WAITING = 1 << 18
_MAX_WAITING = 1 << 25
_ONE_GROUP = Binning(1)

GroupBins = tuple[Bins, ...]  # one for each histogram of a group


@dataclass(eq=False)
class Histograms(Part):
    """A histogram for each class against the rest."""

    name, argument, example = "classes", "bins", '"auto"'
    _split = staticmethod(split)

    width: int  # the histograms of one group
    folded: bool  # whether the scores are probabilities
    binning: Binning = _ONE_GROUP
    exact: tuple[ExactScores, ...] = ()  # just one, once settled
    bins: Mapping[int, tuple[GroupBins, ...]] = field(default_factory=dict)  # likewise, by group
    # All scores that are in `bins` again, more finely, so that slices cost the whole no detail.
    overall: tuple[GroupBins, ...] = ()
    waiting: int = 0  # the scores, and bins' worth of them, that came since the last binning
    is_settled: bool = False

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.bins != "off"

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        return cls(cls._width(settings), settings.score_type == "probability")

    @classmethod
    def of_batch(cls, settings: Settings, batch: Batch, ends: Array) -> Self:
        assert batch.scores is not None
        scores = logits.of_checked(batch.scores) if settings.has_softmax else batch.scores
        part, exact = cls.empty(settings), cls._split(batch.labels, scores, batch.weights, ends)
        part.exact, part.waiting = (exact,), exact.scores.size
        return part

    @property
    def nbytes(self) -> int:
        binned = (each for pieces in (*self.bins.values(), self.overall) for each in pieces)
        return sum(each.nbytes for each in self.exact) + 32 * sum(map(_bin_count, binned))

    @property
    def is_worth_binning(self) -> bool:
        """Whether what waits to be binned takes more room than a full set of bins."""
        return self.waiting >= self._worth_a_pass(max(len(self.binning.groups), len(self.bins)))

    def regrouped(self, positions: Array) -> Self:
        bins: dict[int, tuple[GroupBins, ...]] = {}
        for group, pieces in self.bins.items():
            to = int(positions[group])
            bins[to] = bins.get(to, ()) + pieces
        exact = tuple(each.regrouped(positions) for each in self.exact)
        return replace(self, exact=exact, bins=bins, is_settled=False)

    def merged(self, others: Sequence[Self], binning: Binning) -> Self:
        exact, bins, waiting = [*self.exact], self.bins, self.waiting
        more: dict[int, list[GroupBins]] = {}
        for other in others:
            exact += other.exact
            waiting += sum(each.scores.size for each in other.exact)
            for group, pieces in other.bins.items():
                more.setdefault(group, []).extend(pieces)
                waiting += _WAITING_PER_BIN * sum(map(_bin_count, pieces))
        if more:
            bins = {**bins, **{g: (*bins.get(g, ()), *pieces) for g, pieces in more.items()}}
        overall, is_lone = self.overall, binning.group_count == 1
        is_as_before = bins is self.bins and binning.group_count == self._groups
        if bins and not (is_as_before and bool(overall) == bool(binning.overall_limit)):
            every = tuple(piece for each in (self, *others) for piece in each._all_bins())
            bins, overall = {0: every} if is_lone else bins, every if binning.overall_limit else ()
        return type(self)(self.width, self.folded, binning, (*exact,), bins, overall, waiting)

    def bounded(self) -> Self:
        if binned := max(len(self.binning.groups), len(self.bins)):
            kept = max((each.scores.size for each in self.exact[:1]), default=0)
            due = max(self._worth_a_pass(binned), _MIN_WAITING, kept * (binned < self._groups))
            if self.waiting >= min(due, _MAX_WAITING):
                return self._binned()
        if len(self.exact) <= _MOST_PIECES:
            return self
        by_size = sorted(self.exact, key=lambda each: -each.scores.size)
        joined = gather(by_size[_MOST_PIECES // 2 :], self._groups, self.width)
        return replace(self, exact=(*by_size[: _MOST_PIECES // 2], joined))

    def settled(self) -> Self:
        if self.is_settled:
            return self
        part = self._binned() if self.bins or self.binning.groups else self
        exact = (sort(part.exact, self._groups, self.width),)
        fields = self.width, self.folded, self.binning, exact, part.bins, part.overall
        return type(self)(*fields, waiting=0, is_settled=True)

    def rebinned(self, binning: Binning, before: tuple[Self, Self] | None) -> Self:
        if before and self._only_adds_to(before[0]):
            earlier, coarse = before
            new = type(self)(self.width, self.folded, exact=self.exact[len(earlier.exact) :])
            return coarse.merged([new], binning).settled()
        return self.merged((), binning).settled()

    def pooled(self, columns: Sequence[int]) -> Self:
        """These histograms of each group as one. The part must be settled, and have no bins."""
        is_chosen = np.isin(np.arange(self.width), columns)
        groups = np.where(is_chosen, np.arange(self._groups)[:, None], -1).ravel()
        exact = sort([ExactScores(*self.exact[0][:3], groups)], self._groups, 1)
        return type(self)(1, self.folded, self.binning, (exact,), is_settled=True)

    def selected(self, groups: range) -> Self:
        scores, offsets, weights, _, _ = self.exact[0]
        offsets = offsets[2 * self.width * groups.start : 2 * self.width * groups.stop + 1]
        own = slice(offsets[0], offsets[-1])
        exact = ExactScores(scores[own], offsets - own.start, weights[own], np.arange(len(groups)))
        some = groups if len(groups) < len(self.bins) else self.bins
        bins = {g - groups.start: self.bins[g] for g in some if g in groups and g in self.bins}
        binning = Binning(len(groups), self.binning.limit)
        return type(self)(self.width, self.folded, binning, (exact,), bins, is_settled=True)

    def curve(self, index: int, group: int = 0) -> Curve:
        """One histogram. They must be settled."""
        if group in self.bins:
            return Curve.of_bins(self.bins[group][0][index].array)
        return Curve.of_scores(self.exact[0], group * self.width + index)

    def same_as(self, other: Self) -> bool:
        alike = all(map(np.array_equal, self.exact[0][:3], other.exact[0][:3], strict=True))
        groups = {*self.bins, *other.bins} if alike else range(self._groups)
        return all(
            _same_curve(self.curve(index, group), other.curve(index, group))
            for group in groups
            for index in range(self.width)
        )

    def dump(self, section: Section) -> None:
        groups = sorted(self.bins)
        saved_histograms.dump_exact(self.exact[0], section)
        section.put_counts("binned_groups", np.array(groups, np.int64))
        saved_histograms.dump_bins([b for g in groups for b in self.bins[g][0]], section / "binned")
        saved_histograms.dump_bins([b for each in self.overall for b in each], section / "overall")

    def load(self, settings: Settings, binning: Binning, section: Section) -> Self:
        span, count = valid_range(settings), binning.group_count
        exact = saved_histograms.load_exact(section, count, self.width, span)
        groups = section.take_counts("binned_groups")
        require((np.diff(groups, append=count) > 0).all(), "the binned groups are wrong")
        has_scores = np.diff(exact.offsets[:: 2 * self.width]).take(groups).any()
        require(not has_scores and {*binning.groups} <= {*groups.tolist()}, "a group is not binned")
        load = partial(saved_histograms.load_bins, width=self.width, folded=self.folded, span=span)
        each = load(section / "binned", groups.size, binning.limit)
        keeps_overall = bool(groups.size and binning.overall_limit)
        overall = (*load(section / "overall", keeps_overall, binning.overall_limit),)
        bins = {group: (own,) for group, own in zip(groups.tolist(), each, strict=True)}
        return type(self)(self.width, self.folded, binning, (exact,), bins, overall, 0, True)

    def check(self, totals: Totals) -> None:
        exact = self.exact[0]
        require(totals.weighted or not exact.weights.size, "its scores have weights")
        weights = np.diff(exact.offsets).astype(np.float64)
        if exact.weights.size:
            weights[weights > 0] = np.add.reduceat(exact.weights, exact.offsets[:-1][weights > 0])
        weights = weights.reshape(self._groups, self.width, 2)
        for group, (own,) in self.bins.items():
            weights[group] = _weights(own)
        tp, fp, fn, tn = totals.confusion.read(totals.settings, self._groups).counts
        # Whole weights add up exactly, until floats run out of digits.
        slack = DRIFT * totals.weight * (totals.weighted | (totals.weight > 2**53))
        for side, expected in enumerate(self._expected_weights(fp + tn, tp + fn)):
            fits = np.abs(weights[..., side] - expected) <= slack[:, None]
            require(fits.all(), "histograms do not fit the counts")
        for own in self.overall:
            gap = np.abs(_weights(own) - weights[[*self.bins]].sum(0))
            require((gap <= slack.sum()).all(), "the overall bins do not fit the groups' bins")

    @staticmethod
    def _width(settings: Settings) -> int:
        return settings.columns

    def _expected_weights(self, negatives: Array, positives: Array) -> tuple[Array, Array]:
        """The weight of each histogram's two sides, from those of each group's classes."""
        return negatives[:, -self.width :], positives[:, -self.width :]

    @property
    def _groups(self) -> int:
        return self.binning.group_count

    def _all_bins(self) -> Sequence[GroupBins]:
        return self.overall or [piece for pieces in self.bins.values() for piece in pieces]

    def _only_adds_to(self, earlier: Self) -> bool:
        has_grown = len(self.exact) >= len(earlier.exact)
        is_kept = has_grown and all(
            ours.scores is theirs.scores and np.array_equal(ours.groups, theirs.groups)
            for ours, theirs in zip(self.exact, earlier.exact, strict=False)
        )
        return is_kept and (self.bins is earlier.bins or not (self.bins or earlier.bins))

    def _worth_a_pass(self, groups: int) -> int:
        """How many scores repay a pass over the bins of so many groups."""
        return _WAITING_PER_BIN * self.binning.limit * self.width * groups

    def _binned(self) -> Self:
        """The part with binned groups' scores in their bins, and one piece of bins for each."""
        groups, exact = sorted({*self.bins, *self.binning.groups}), self.exact
        width, (_, limit, _, overall_limit) = self.width, self.binning
        new: Sequence[ExactScores] = exact
        rest: tuple[ExactScores, ...] = ()
        overall = self.overall
        if len(groups) < self._groups:
            places = np.full(self._groups, -1)
            places[groups] = range(len(groups))
            new, others = [each.regrouped(places) for each in exact], np.arange(self._groups)
            others[groups] = -1
            rest = (gather([each.regrouped(others) for each in exact], self._groups, width),)
        own = self._with_scores([self.bins.get(group, ()) for group in groups], new, limit)
        if overall_limit:
            pooled = [
                each._replace(groups=each.groups.clip(-1, 0), is_sorted=False) for each in new
            ]
            overall = (*self._with_scores([overall], pooled, overall_limit),)
        bins = {group: (each,) for group, each in zip(groups, own, strict=True)}
        return type(self)(width, self.folded, self.binning, rest, bins, overall)

    def _with_scores(
        self, pieces: Sequence[Sequence[GroupBins]], exact: Sequence[ExactScores], limit: int
    ) -> list[GroupBins]:
        """For each of some groups: its pieces of bins and its scores, as one piece."""
        width, count = self.width, len(pieces)

        def merge(histogram: int) -> Bins:
            own = [piece[histogram % width] for piece in pieces[histogram // width]]
            if len(own) < 2 and (only := [*own, grid.NO_BINS][0]).array.shape[1] <= limit:
                return only
            merge_two = partial(grid.merge, folded=self.folded, limit=limit)
            return reduce(merge_two, own[1:] or [grid.NO_BINS], own[0])

        work = 4 * sum(_bin_count(piece) for own in pieces if len(own) > 1 for piece in own)
        bins: Sequence[Bins] = parallel_map(merge, range(count * width), work)
        enough = max(self._worth_a_pass(1), _MIN_WAITING // 2)
        several, small = list[ExactScores](), list[ExactScores]()
        for each in exact:  # A large piece of a lone group is binned where it lies.
            is_lone = count == each.groups.size == 1 and not each.groups[0]
            (several if is_lone and each.scores.size >= enough else small).append(each)
        if any(each.scores.size for each in small):
            several.append((sort if needs_sorting(bins) else gather)(small, count, width))
        bins = absorb(bins, several, self.folded, limit) if several else bins
        return [(*bins[start : start + width],) for start in range(0, len(bins), width)]


class PairHistograms(Histograms):
    """A histogram for each class against each other class, for one-vs-one ROC-AUC."""

    name, argument, example = "pairs", "pairwise", "True"
    _split = staticmethod(split_pairs)

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.pairwise

    @staticmethod
    def _width(settings: Settings) -> int:
        return settings.columns * (settings.columns - 1)

    def _expected_weights(self, negatives: Array, positives: Array) -> tuple[Array, Array]:
        own, other = np.nonzero(~np.eye(positives.shape[1], dtype=bool))
        return positives[:, other], positives[:, own]


def _bin_count(piece: GroupBins) -> int:
    return sum(bins.array.shape[1] for bins in piece)


def _weights(piece: GroupBins) -> Array:
    return np.array([bins.array[NEGATIVES:].sum(axis=1) for bins in piece])


def _same_curve(ours: Curve, theirs: Curve) -> bool:
    if all(map(np.array_equal, ours, theirs, strict=True)):
        return True
    our_bins, their_bins = ours.as_bins(), theirs.as_bins()
    return np.array_equal(our_bins[:NEGATIVES], their_bins[:NEGATIVES]) and same_sums(
        our_bins[NEGATIVES:], their_bins[NEGATIVES:]
    )
