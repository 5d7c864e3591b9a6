"""Any kind of tally as numbered panes: all that `live/` needs from inside a tally.

A window's panes are its steps of time, and any other tally is pane 0. A publisher or a server then
works again only on the panes that changed. None of this is for users.
"""

import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from classtally.errors import InputError, MergeError
from classtally.settings import MAX_BINS, MIN_BINS, BinsSetting, whole_number
from classtally.state.groups import Losses, Panes
from classtally.state.state import Evidence, State
from classtally.tallies.origins import Origins, Record
from classtally.tallies.sliced import Sliced
from classtally.tallies.tally import Tally
from classtally.tallies.window import AnyTally, Window

Rows = Tally | Sliced

_TOTAL_BINS = 1 << 13
_FEWEST_BINS = 256
_MOST_BINS = 4096
# Windows and slices hold many tallies, so each gets a smaller share.
_SHARES = 2
_ALL_SLICES = 1 << 24


class Pane(NamedTuple):
    stamp: int  # in one run, a pane keeps its stamp for as long as its rows stay the same
    rows: Rows


class Contents(NamedTuple):
    """What a tally held at one moment."""

    shape: AnyTally  # an empty tally with these settings
    panes: Mapping[int, Pane]  # those that have rows
    losses: Losses
    record: Record  # of the published rows among them

    @property
    def evidence(self) -> Evidence | None:
        return next((pane.rows._evidence() for pane in self.panes.values()), None)

    def whole(self) -> AnyTally:
        """The panes as one tally again."""
        if not isinstance(self.shape, Window):
            return self.panes[0].rows if self.panes else self.shape
        return self.shape._holding({n: pane.rows for n, pane in self.panes.items()}, self.losses)


class Shrinker:
    """Takes small copies of a tally that other threads are updating."""

    def __init__(self, tally: AnyTally, bins: int | None) -> None:
        if not isinstance(tally, AnyTally):
            raise InputError(
                f"expected a Binary, Multiclass, Multilabel, Sliced or Window, not "
                f"{type(tally).__name__}; pass the tally itself"
            )
        self._tally = tally
        self._bins = _small_bins(tally, bins)
        self._shape = tally.empty_like().rebin(self._bins)
        self.origins = tally._origins  # as of the last copy
        self._stamp = 0
        self._marks: dict[int, tuple[int, int]] = {}
        self._panes: dict[int, Pane] = {}
        self._before: tuple[State, State] | None = None  # so that only new scores are binned

    def take(self) -> Contents:
        ledger, like = self._tally._ledger, _pane_like(self._tally)
        with ledger.lock:
            # Settling would sort every exact score of a plain tally, which a few bins do not need.
            held: Any = ledger.settled() if isinstance(like, Sliced) else ledger.current()
            origins = self.origins = self._tally._origins
        states = held.by_key() if isinstance(held, Panes) else {0: held}
        marks = {n: (origins.rewrites, state.count) for n, state in states.items() if state.count}
        self._stamp += 1
        panes = {
            number: self._panes[number]
            if mark == self._marks.get(number)
            else Pane(self._stamp, self._shrunk(like, states[number]))
            for number, mark in marks.items()
        }
        self._marks, self._panes = marks, panes
        if self._before and all(state is not self._before[0] for state in states.values()):
            self._before = None  # It would keep scores alive that the tally has let go.
        losses = held.losses if isinstance(held, Panes) else Losses()
        return Contents(self._shape, panes, losses, origins.record(held))

    def _shrunk(self, like: Rows, state: Any) -> Rows:
        if isinstance(like, Sliced):
            return like._with(state).rebin(self._bins)
        small = state.rebinned(self._bins, self._before)
        self._before = state, small
        return like._with(small)


def split(tally: AnyTally) -> tuple[dict[int, Rows], Losses]:
    """The panes of a tally that nobody is updating, and what it has let go."""
    state: Any = tally._ledger.current()
    if isinstance(tally, Window):
        return tally._tallies(state), state.losses
    return {0: tally} if tally.count else {}, Losses()


def origins_of(tally: AnyTally) -> tuple[Origins, Record]:
    """Where a tally's rows came from, and the streams that it holds now."""
    with tally._ledger.lock:
        return tally._origins, tally._origins.record(tally._ledger.current())


def mark_published(tally: AnyTally) -> None:
    """From now on, its copies, checkpoints and merges know which of its rows they hold."""
    with tally._ledger.lock:
        if not tally._origins.own:
            tally._origins = tally._origins.published()
            _published[id(tally)] = tally


def _part_from_parent() -> None:
    """In a forked child, the rows so far are the parent's, and later ones are a new stream."""
    for tally in list(_published.values()):
        origins, record = origins_of(tally)
        tally._origins = origins._replace(taken=record).published()


_published: "weakref.WeakValueDictionary[int, AnyTally]" = weakref.WeakValueDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)


def mismatch(ours: Any, theirs: Any) -> str:
    """Why two tallies cannot be merged; empty if their settings agree."""
    try:
        ours._check_mergeable(theirs)
    except MergeError as error:
        return str(error)
    return ""


def span_at(shape: AnyTally | None, now: float) -> range:
    """The numbers of the panes that a report covers."""
    if not isinstance(shape, Window):
        return range(1)
    last = shape._timeline.step_of(now)
    return range(last - shape._length + 1, last + 1)


def start_of(window: Window, number: int) -> float:
    """When the pane with this number begins, in epoch seconds."""
    return window._timeline.start_of(number)


def joined(shape: AnyTally, several: Sequence[Rows]) -> Rows:
    """The rows of panes that are alike. Workers together may have more slices than each allows."""
    if len(several) == 1:
        return several[0]
    total: Any = _pane_like(shape).empty_like()
    if isinstance(total, Sliced):
        total = Sliced(total._template, max_slices=_ALL_SLICES)
    total._ledger.absorb([rows._ledger.current() for rows in several])
    rows: Rows = total
    return rows


def _pane_like(shape: AnyTally) -> Rows:
    like: Rows = shape._template if isinstance(shape, Window) else shape
    return like


def _small_bins(tally: AnyTally, asked: int | None) -> BinsSetting:
    """It depends on the settings alone, so that workers agree."""
    settings = tally.settings
    if asked is None:
        layers = isinstance(tally, Window) + isinstance(_pane_like(tally), Sliced)
        share = _TOTAL_BINS // (settings.histogram_count * _SHARES**layers)
        asked = min(max(1 << share.bit_length() >> 1, _FEWEST_BINS), _MOST_BINS)
    asked = whole_number("bins", asked, MIN_BINS, MAX_BINS)
    if settings.bins == "off":
        return "off"
    return min(asked, settings.bin_limit(1 << 62) or asked)
