"""Replicate groups: the rows parted at random by their ids, from which sampling error is read.

Each id has a 32-bit code, which is a fixed hash. A replicate is the rows of one group whose codes
agree but for their last `shift` bits, and it has each of the tally's other parts over again. As
with bins, finer replicates nest in coarser ones, and the shift is the smallest that keeps their
number within a limit. So a small tally has a replicate for each id, and no order of rows matters.
Exact scores are not kept twice: see `lending`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from classtally.codec import Section, require
from classtally.inputs.batch import Batch
from classtally.inputs.distinct import factorize_array
from classtally.inputs.grouping import sorted_by
from classtally.kernels import Array, kernel
from classtally.settings import Settings
from classtally.state.budget import SCORES_PER_BIN, Binning
from classtally.state.confusion import ALL, FN, TP, Confusion, totals_of
from classtally.state.histograms import Histograms
from classtally.state.part import DRIFT, Part, Totals, in_groups

CODE_BITS = 32
# The limit on the replicates of a group falls from the one to the other as the scores grow.
MOST_REPLICATES, FEWEST_REPLICATES = 256, 64
_SCORES_BY_REPLICATES = 1 << 21
# A replicate only has to show how results vary, so it needs fewer bins than the whole.
_MOST_BINS, _FEWEST_BINS = 1024, 128
_MOST_PIECES = 64
_CODE_MASK = (1 << CODE_BITS) - 1
_FIRST_ROWS = 1024


class Piece(NamedTuple):
    """Some replicates, which are the groups of `parts`."""

    cells: Array  # int64: each one's group, then its code with the last `shift` bits cleared
    counts: Array  # its rows
    digests: Array  # uint64: the sum of a hash of each row's id and labels
    shift: int
    parts: dict[type[Part], Any]

    @property
    def codes(self) -> Array:
        return self.cells & _CODE_MASK

    @property
    def digest(self) -> int:
        """A hash of all the ids and labels, whatever their order."""
        return int(self.digests.sum())


@dataclass(eq=False)
class Replicates(Part):
    """Merging only collects pieces. Joined, they are one, whose cells ascend."""

    name, argument, needs_scores = "replicates", "intervals", False

    settings: Settings
    kinds: tuple[type[Part], ...] = ()  # the parts that each replicate has
    pieces: tuple[Piece, ...] = ()
    bin_limit: int = 0  # set by merging; 0 while none may be binned
    is_joined: bool = False
    is_settled: bool = False

    @staticmethod
    def is_kept(settings: Settings) -> bool:
        return settings.intervals

    @classmethod
    def empty(cls, settings: Settings) -> Self:
        return cls(settings)

    def keeping(self, kinds: Collection[type[Part]]) -> Self:
        """The replicates with just these parts. `State` knows which there are."""
        kinds = tuple(kind for kind in kinds if kind is not Replicates)
        pieces = (p._replace(parts={k: p.parts[k] for k in kinds}) for p in self.pieces)
        return replace(self, kinds=kinds, pieces=(*pieces,))

    @classmethod
    def of_batch(
        cls, settings: Settings, batch: Batch, ends: Array, kinds: Sequence[type[Part]] = ()
    ) -> Self:
        assert batch.ids is not None
        codes, marks = _hash_rows(batch.ids, batch.labels.reshape(batch.ids.size, -1))
        places, distinct, shift = _places(codes, _limit(settings, codes.size))
        numbers, cells = places, distinct
        if ends.size > 1:
            numbers, cells = _numbered(
                in_groups(places, distinct.size, ends), ends.size * len(cells)
            )
            cells = cells // distinct.size << CODE_BITS | distinct.take(cells % distinct.size)
        digests = _sums(numbers, marks, cells.size)
        batch, used, ends = sorted_by(replace(batch, ids=None), numbers, cells.size)
        parts = {kind: kind.of_batch(settings, batch, ends) for kind in kinds}
        piece = Piece(cells.take(used), np.diff(ends, prepend=0), digests.take(used), shift, parts)
        return cls(settings, (*kinds,), (piece,))

    @classmethod
    def of_one_id(
        cls,
        settings: Settings,
        word: int,
        labels: Array,
        counts: Array,
        parts: dict[type[Part], Any],
    ) -> Self:
        """One replicate, of rows that share an id. `labels` came `counts` times each."""
        codes, marks = _hash_rows(np.full(len(labels), word, np.int64), labels)
        digest = (marks * counts.astype(np.uint64)).sum(keepdims=True)
        piece = Piece(codes[:1].astype(np.int64), counts.sum(keepdims=True), digest, 0, dict(parts))
        return cls(settings, (*parts,), (piece,))

    @property
    def piece(self) -> Piece:
        """All the replicates. They must be settled, and have rows."""
        return self.pieces[0]

    @property
    def nbytes(self) -> int:
        return sum(
            24 * piece.cells.size + sum(part.nbytes for part in piece.parts.values())
            for piece in self.pieces
        )

    def regrouped(self, positions: Array) -> Self:
        wide = positions.astype(np.int64) << CODE_BITS
        moved = (p._replace(cells=wide.take(p.cells >> CODE_BITS) | p.codes) for p in self.pieces)
        return type(self)(self.settings, self.kinds, (*moved,))

    def merged(self, others: Sequence[Self], binning: Binning) -> Self:
        pieces = tuple(piece for each in (self, *others) for piece in each.pieces)
        return type(self)(self.settings, self.kinds, pieces, _bin_limit(binning))

    def rebinned(self, binning: Binning, before: tuple[Self, Self] | None) -> Self:
        return self.merged((), binning).settled()

    def bounded(self) -> Self:
        sizes = [piece.cells.size for piece in self.pieces]
        is_due = len(sizes) == 1 or sum(sizes[1:]) >= sum(sizes[:1]) or len(sizes) > _MOST_PIECES
        if self.is_joined or not sizes or not is_due:
            return self
        piece = self._joined()
        piece = piece._replace(parts={kind: _bounded(part) for kind, part in piece.parts.items()})
        return replace(self, pieces=(piece,), is_joined=True)

    def settled(self) -> Self:
        if self.is_settled or not self.pieces:
            return self
        piece = self.piece if self.is_joined else self._joined()
        piece = piece._replace(parts={kind: part.settled() for kind, part in piece.parts.items()})
        return replace(self, pieces=(piece,), is_joined=True, is_settled=True)

    def selected(self, groups: range) -> Self:
        cells, counts, digests, shift, parts = self.piece
        first = groups.start << CODE_BITS
        own = range(*cells.searchsorted((first, groups.stop << CODE_BITS)).tolist())
        at = slice(own.start, own.stop)
        parts = {kind: part.selected(own) for kind, part in parts.items()}
        return replace(
            self, pieces=(Piece(cells[at] - first, counts[at], digests[at], shift, parts),)
        )

    def same_as(self, other: Self) -> bool:
        ours, theirs = self.piece, other.piece
        return (
            ours.shift == theirs.shift
            and all(map(np.array_equal, ours[:3], theirs[:3], strict=True))
            and all(part.same_as(theirs.parts[kind]) for kind, part in ours.parts.items())
        )

    def dump(self, section: Section) -> None:
        cells, counts, digests, shift, parts = self.piece
        section.put("cells", cells)
        section.put_counts("counts", counts)
        section.put("digests", digests)
        section.put_counts("shift", np.array([shift]))
        for kind, part in parts.items():
            part.dump(section / kind.name)

    def load(self, settings: Settings, binning: Binning, section: Section) -> Self:
        cells, shift = section.take("cells", np.int64), int(section.take_counts("shift", 1)[0])
        counts = section.take_counts("counts", cells.size)
        digests = section.take("digests", np.uint64, size=cells.size)
        require(cells.size and (cells[1:] > cells[:-1]).all(), "replicates are out of order")
        groups = np.unique(cells >> CODE_BITS)
        require(np.array_equal(groups, range(binning.group_count)), "a replicate has no group")
        require(counts.all() and counts.sum(dtype=float) < 2.0**63, "a replicate's count is wrong")
        require(shift < CODE_BITS and not (cells % (1 << shift)).any(), "replicates do not nest")
        most = _limit(settings, int(counts.sum()))
        require(np.unique(cells & _CODE_MASK).size <= most, "there are too many replicates")
        own = _binning(counts, limit := _bin_limit(binning))
        parts = {k: k.empty(settings).load(settings, own, section / k.name) for k in self.kinds}
        piece = Piece(cells, counts, digests, shift, parts)
        return type(self)(settings, self.kinds, (piece,), limit, True, True)

    def check(self, totals: Totals) -> None:
        cells, counts, _, _, parts = self.piece
        groups = cells >> CODE_BITS
        own = totals_of(parts[Confusion], totals.settings, totals.weighted, counts)
        for part in parts.values():
            part.check(own)
        ours, theirs = own.confusion.regrouped(groups).settled().totals, totals.confusion.totals
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        fits = (
            np.array_equal(np.add.reduceat(counts, starts), totals.counts)
            and np.array_equal(ours.cells, theirs.cells)
            and np.allclose(ours.values, theirs.values, rtol=DRIFT, atol=0)
        )
        require(fits, "the replicates do not add up to the whole")

    def count_by_group(self) -> Array:
        """The number of replicates that each has."""
        return np.bincount(self.piece.cells >> CODE_BITS)

    def weights(self) -> tuple[Array, Array]:
        """Each replicate's total weight; and each class's in it, as (replicates, classes)."""
        counts, rows = self.piece.parts[Confusion].read(self.settings, self.piece.cells.size)
        return rows[ALL], counts[TP] + counts[FN]

    def _joined(self) -> Piece:
        pieces = self.pieces
        every, counts, digests = (np.concatenate([p[at] for p in pieces]) for at in range(3))
        limit = _limit(self.settings, int(counts.sum()))
        least = max(piece.shift for piece in pieces)
        shift = _least_shift(np.unique((every & _CODE_MASK) >> least << least), limit, least)
        cells, places = np.unique(every >> shift << shift, return_inverse=True)
        counts, digests = (_sums(places, each, cells.size) for each in (counts, digests))
        moves = np.split(places, np.cumsum([piece.cells.size for piece in pieces[:-1]]))
        stay = [np.array_equal(to, np.arange(to.size)) for to in moves]
        binning, parts = _binning(counts, self.bin_limit), {}
        for kind in self.kinds:
            first, *rest = [
                piece.parts[kind] if stays else piece.parts[kind].regrouped(to)
                for piece, to, stays in zip(pieces, moves, stay, strict=True)
            ]
            parts[kind] = first.merged(rest, binning)
        return Piece(cells, counts, digests, shift, parts)


def _bounded(part: Part) -> Part:
    """A small batch takes more room for the offsets of its replicates than for its scores."""
    if isinstance(part, Histograms):
        offsets = sum(each.offsets.nbytes for each in part.exact[1:])
        if 3 * offsets > part.nbytes:
            return part.settled()
    return part.bounded()


def _limit(settings: Settings, rows: int) -> int:
    wanted = _SCORES_BY_REPLICATES // (rows * settings.columns)
    return min(max(wanted, FEWEST_REPLICATES), MOST_REPLICATES)


def _bin_limit(whole: Binning) -> int:
    """None are binned before the whole is, since they lend it their scores."""
    if not whole.groups:
        return 0
    return min(max(whole.limit // 16, _FEWEST_BINS), whole.limit, _MOST_BINS)


def _binning(counts: Array, limit: int) -> Binning:
    """A replicate is binned once that takes less room than its scores."""
    if not limit:
        return Binning(counts.size, _MOST_BINS)
    return Binning(counts.size, limit, np.flatnonzero(counts > SCORES_PER_BIN * limit).tolist())


def _least_shift(codes: Array, limit: int, least: int = 0) -> int:
    """The one, from `least` up, that leaves at most `limit` of these distinct, ascending codes."""
    if codes.size <= limit:
        return least
    joined_at = np.frexp(codes[1:] ^ codes[:-1])[1]  # the shift that joins two neighbours
    return max(int(np.sort(joined_at)[-limit]), least)


def _places(codes: Array, limit: int) -> tuple[Array, Array, int]:
    """Each row's position among some ascending codes; those codes; and their shift."""
    # All the rows need at least the shift that the first ones do, and usually no more.
    shift = _least_shift(np.unique(codes[:_FIRST_ROWS]), limit)
    if (count := 1 << CODE_BITS - shift) <= limit:
        return (codes >> shift).view(np.int32), np.arange(count) << shift, shift
    places, found = factorize_array(codes >> shift << shift)
    shift = _least_shift(np.sort(found), limit, shift)
    distinct, moves = np.unique(np.array(found) >> shift << shift, return_inverse=True)
    return moves.astype(np.int32).take(places), distinct, shift


def _numbered(cells: Array, size: int) -> tuple[Array, Array]:
    """Each row's position among some ascending cells, of the `size` that there could be."""
    if size <= 4 * cells.size:
        return cells.astype(np.int32), np.arange(size)
    distinct, places = np.unique(cells, return_inverse=True)
    return places.astype(np.int32), distinct


@kernel
def _sums(places: Array, values: Array, size: int) -> Array:
    sums = np.zeros(size, values.dtype)
    for i in range(places.size):
        sums[np.uint64(places[i])] += values[i]
    return sums


@kernel
def _mixed(word: np.uint64) -> np.uint64:
    """One step of SplitMix64. Saved tallies are paired by it, so it must never change."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@kernel
def _hash_rows(ids: Array, labels: Array) -> tuple[Array, Array]:
    """Each row's code, and a hash of its id and its labels, which are (rows, any)."""
    codes, marks = np.empty(ids.size, np.uint32), np.empty(ids.size, np.uint64)
    factors, flat = np.empty(labels.shape[1], np.uint64), labels.reshape(labels.size)
    for column in range(factors.size):
        factors[column] = _mixed(np.uint64(column)) | np.uint64(1)
    for row in range(ids.size):
        marks[row] = word = _mixed(np.uint64(ids[row]))
        codes[row] = word >> np.uint64(64 - CODE_BITS)
    for row in range(ids.size if factors.size == 1 else 0):
        marks[row] += np.uint64(flat[row]) * factors[0]
    for row in range(ids.size if factors.size > 1 else 0):
        for column in range(factors.size):
            marks[row] += np.uint64(labels[row, column]) * factors[column]
    for row in range(ids.size):
        marks[row] = _mixed(marks[row])
    return codes, marks
