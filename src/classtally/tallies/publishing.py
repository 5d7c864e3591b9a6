"""Any kind of tally as numbered panes: all that `live/` and `alerts/` need from inside a tally.

A window's panes are its steps of time, and any other tally is pane 0. A publisher or a server then
works again only on the panes that changed. None of this is for users.
"""

import os
import weakref
from collections.abc import Collection, Container, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from classtally.codec import Section
from classtally.errors import MergeError
from classtally.inputs.times import SECOND, Timeline
from classtally.state.outputs import check_alike
from classtally.state.panes import Losses, Panes
from classtally.state.state import State
from classtally.tallies import base
from classtally.tallies.origins import Origins, Record
from classtally.tallies.window import AnyTally, Window

_NO_COUNTS = np.zeros(0, np.int64)


class Pane(NamedTuple):
    stamp: int  # in one run, a pane keeps its stamp for as long as its rows stay the same
    rows: State

    @property
    def is_outline(self) -> bool:
        return not self.rows.parts

    def outline(self) -> Pane:
        """Without its arrays and keys: it still says how many rows it had, and of what kind."""
        keys = self.rows.keys and self.rows.keys._replace(values=[])
        return Pane(self.stamp, replace(self.rows, counts=_NO_COUNTS, parts={}, keys=keys))


class Contents(NamedTuple):
    """What a tally held at one moment."""

    shape: AnyTally  # an empty tally with these settings
    panes: Mapping[int, Pane]  # those that have rows
    losses: Losses
    record: Record  # of the published rows among them

    def encode(self, more_fields: dict[str, Any]) -> bytes:
        """These rows as the bytes of a saved tally."""
        states = {number: pane.rows for number, pane in self.panes.items()}
        panes = Panes(empty_state(self.shape), states, self.losses)
        return base.encode(self.shape, panes, {"origins": self.record} | more_fields)


def decode(
    fields: Any, section: Section, skip: Container[int], like: AnyTally | None
) -> tuple[AnyTally, Panes]:
    """As `base.decode`, with any bins taken as "auto", so that all snapshots add up."""
    shape, panes = base.decode(fields, section, skip, like)
    if shape.settings.bins in ("auto", "off"):
        return shape, panes
    shape = shape.rebin("auto")
    return shape, panes.mapped(lambda state: state.rebinned(shape.settings))


def empty_state(shape: AnyTally) -> State:
    return shape._buffer.current().empty


def panes_of(tally: AnyTally) -> Mapping[int, State]:
    return tally._buffer.current().states


def origins_of(tally: AnyTally) -> tuple[Origins, Record]:
    """Where a tally's rows came from, and the streams that it holds now."""
    with tally._buffer.lock:
        return tally._origins, tally._origins.record(tally._buffer.arrived())


def mark_published(tally: AnyTally) -> None:
    """From now on, its copies, checkpoints and merges know which of its rows they hold."""
    with tally._buffer.lock:
        if not tally._origins.own:
            tally._origins = tally._origins.published()
            _published[id(tally)] = tally


def _part_from_parent() -> None:
    """In a forked child, the rows so far are the parent's, and later ones are a new stream."""
    for tally in list(_published.values()):
        origins, record = origins_of(tally)
        tally._origins = origins._replace(taken=record).published()


_published: weakref.WeakValueDictionary[int, AnyTally] = weakref.WeakValueDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)


def mismatch(ours: Any, theirs: Any) -> str:
    """Why two tallies cannot be merged; empty if their settings agree."""
    try:
        ours._check_mergeable(theirs)
    except MergeError as error:
        return str(error)
    return ""


def rows_mismatch(ours: Contents, theirs: Contents) -> str:
    """Why the rows of two tallies that have some cannot be merged; empty if they can."""
    first, second = (next(iter(each.panes.values())).rows for each in (ours, theirs))
    try:
        check_alike((first.outputs, second.outputs))
        if first.keys and second.keys:
            first.keys._replace(values=[]).joined([second.keys._replace(values=[])])
    except MergeError as error:
        return str(error)
    return ""


def span_at(shape: AnyTally | None, now: float, panes: Collection[int] = ()) -> range:
    """The numbers of the panes that a report covers: up to the newest of `panes`, or else `now`."""
    if not isinstance(shape, Window):
        return range(1)
    retention = shape._retention
    last = retention.newest(panes) if panes else retention.timeline.step_of(now)
    return range(last - retention.length + 1, last + 1)


def seconds_at(tally: AnyTally, at: Any) -> float:
    """A time that a user gave, in epoch seconds."""
    timeline = Timeline(
        SECOND, tally._retention.timeline.zone if isinstance(tally, Window) else None
    )
    whole = timeline.start_of(timeline.step_of(at))
    return float(at) if isinstance(at, float) else whole


def start_of(window: Window, number: int) -> float:
    """When a pane starts, in epoch seconds."""
    return window._retention.timeline.start_of(number)
