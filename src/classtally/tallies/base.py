"""What every kind of tally does alike: merging, rebinning, copying, comparing and saving."""

import os
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping
from typing import Any, ClassVar, Self

from classtally import codec
from classtally.codec import Section
from classtally.errors import FormatError, InputError, MergeError
from classtally.inputs.reader import BatchReader
from classtally.kernels import Array
from classtally.settings import BinsSetting, Name, Settings
from classtally.state import saved, version_1
from classtally.state.histograms import Histograms
from classtally.state.keys import NO_KEYS
from classtally.state.panes import Losses, Panes
from classtally.state.state import State
from classtally.tallies.buffer import BufferedState
from classtally.tallies.grouping import Grouping
from classtally.tallies.origins import Origins, load_record
from classtally.tracing import untraced

_STATE_KEY = "classtally"
# In format version 1, a Sliced or Window with bins="auto" was saved as having this many.
_FORMER_AUTO_BINS = 4096


class Mergeable(ABC):
    """The base of Tally, Sliced and Window. Any thread may call any method."""

    kind: ClassVar[str]  # its name in saved state

    _kinds: ClassVar[dict[str, type[Mergeable]]] = {}
    _origins = Origins()  # It changes together with the rows, under the buffer's lock.

    def __init__(self, settings: Settings, grouping: Grouping, reader: BatchReader) -> None:
        self._settings = settings
        empty = State.empty(settings, None if grouping.max_slices is None else NO_KEYS)
        self._buffer = BufferedState(Panes(empty), grouping, reader)

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Mergeable._kinds[cls.kind] = cls

    @abstractmethod
    def _describe(self) -> str:
        """Its settings, as a call."""

    @abstractmethod
    def _fields(self) -> dict[str, Any]:
        """Its kind and settings, as JSON values."""

    @classmethod
    @abstractmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        """An empty tally: the reverse of `_fields`."""

    @property
    def settings(self) -> Settings:
        """The settings that it was built with, defaults filled in."""
        return self._settings

    @property
    def classes(self) -> tuple[Name, ...]:
        """The names of the classes."""
        return tuple(self._settings.classes)

    @property
    def count(self) -> int:
        """The number of rows held. A window's `compute().count` is those in its span."""
        return self._buffer.count()

    @property
    def nbytes(self) -> int:
        """The size of its arrays. A binned tally first bins the scores in its buffer."""
        return sum(state.nbytes for state in self._buffer.current().states.values())

    def merge(self, *others: Self) -> None:
        """Add the rows of `others`, which must have the same settings and are left unchanged."""
        for other in others:
            if other is self:
                raise MergeError(
                    "merging a tally into itself would count its rows twice; use a copy()"
                )
            self._check_mergeable(other)
        # Only one lock is held at a time, so a.merge(b) beside b.merge(a) cannot deadlock.
        read, grouping = [other._read(self._settings) for other in others], self._buffer.grouping
        with self._buffer.lock:
            origins = self._origins.merged(self._buffer.current(), [each for _, each in read])
            self._buffer.change(lambda ours: grouping.merged(ours, [panes for panes, _ in read]))
            self._origins = origins

    def rebin(self, bins: BinsSetting) -> Self:
        """A new, coarser tally, equal to one that had these `bins` from the start."""
        settings = self._settings.with_bins(bins)
        if settings.bins != "off" and not self._was_auto(settings):
            for state in self._buffer.current().states.values():
                _check_coarser(state, settings)
        return self._converted(settings, self._buffer.grouping)

    def copy(self) -> Self:
        """An independent tally with the same rows."""
        return self._converted(self._settings, self._buffer.grouping)

    def empty_like(self) -> Self:
        """A tally with the same settings and no rows."""
        return self._like(self._settings, self._buffer.grouping)

    def reset(self) -> None:
        """Forget all rows."""
        self._become(self.empty_like())

    def to_bytes(self) -> bytes:
        """The whole state, for `classtally.from_bytes`."""
        panes, origins = self._read(self._settings)
        return encode(self, panes, {"origins": dict(origins.taken)} if origins.taken else {})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to `path`, for `classtally.load`. If this fails, an old file is kept."""
        codec.write_file(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The state for a checkpoint. It survives `torch.load(weights_only=True)`."""
        return {_STATE_KEY: self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace this tally's rows by those in `state_dict`, whose settings must be the same."""
        if not isinstance(state_dict, Mapping) or _STATE_KEY not in state_dict:
            raise FormatError(
                f"the state dict has no {_STATE_KEY!r} entry; pass what state_dict() gave"
            )
        other = from_checkpoint(state_dict[_STATE_KEY])
        self._check_mergeable(other)
        self._become(other)

    def _like(self, settings: Settings, grouping: Grouping) -> Self:
        """An empty tally of this kind, and with these classes."""
        tally = object.__new__(type(self))
        Mergeable.__init__(tally, settings, grouping, self._buffer.reader)
        return tally

    def _converted(self, settings: Settings, grouping: Grouping) -> Self:
        """A new tally with these rows."""
        tally = self._like(settings, grouping)
        panes, tally._origins = self._read(settings)
        tally._buffer.change(
            lambda _: panes if settings == self._settings else grouping.kept(panes)
        )
        return tally

    def _read(self, settings: Settings) -> tuple[Panes, Origins]:
        """The panes, with the bins of these settings, and the origins of a copy of them."""
        with self._buffer.lock:
            panes, origins = self._buffer.current(), self._origins
        if settings is not self._settings and settings != self._settings:
            panes = panes.mapped(lambda state: state.rebinned(settings))
        return panes, origins.of_copy(panes)

    def _become(self, other: Self) -> None:
        """Take over the rows of another with the same settings."""
        panes, origins = other._read(self._settings)
        with self._buffer.lock:
            self._buffer.change(lambda _: panes)
            self._buffer.restart_batch_numbers()
            self._origins = self._origins.rewritten(origins)

    def _was_auto(self, other: Settings) -> bool:
        """Whether the same line of code may have built a tally with either of these bins."""
        is_grouped = self._buffer.grouping != (None, None)
        return is_grouped and {self._settings.bins, other.bins} == {"auto", _FORMER_AUTO_BINS}

    def _check_mergeable(self, other: Self) -> None:
        if not isinstance(other, Mergeable) or other.kind != self.kind:
            is_list = isinstance(other, Iterable)
            hint = "merge(*tallies) takes a list" if is_list else "use the same kind"
            raise MergeError(
                f"cannot merge {type(other).__name__} into {type(self).__name__}; {hint}"
            )
        theirs = other._settings
        self._settings.check_mergeable(
            theirs.with_bins(self._settings.bins) if self._was_auto(theirs) else theirs
        )
        self._buffer.grouping.check_same(other._buffer.grouping)

    def __eq__(self, other: object) -> bool:
        """Whether both have the same settings and hold the same rows."""
        if not isinstance(other, Mergeable):
            return NotImplemented
        try:
            self._check_mergeable(other)
        except MergeError:
            return False
        settings = other._settings if self._settings.bins == "auto" else self._settings
        return other is self or self._read(settings)[0].same_as(other._read(settings)[0])

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self._describe()} with {self._buffer.count(raises=False):,} rows>"

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)


@untraced
def merge[Kind: Mergeable](tallies: Iterable[Kind]) -> Kind:
    """A new tally with the rows of all of these. A generator is read one tally at a time.

    >>> import classtally as ct
    >>> shards = [ct.Binary(), ct.Binary()]
    >>> shards[0].update([0, 1], [0.1, 0.7])
    >>> shards[1].update([1], [0.4])
    >>> ct.merge(shards).count
    3
    """
    if not isinstance(tallies, Iterable):
        raise InputError(
            f"merge takes a list or an iterator of tallies, not {type(tallies).__name__}"
        )
    merged = None
    for tally in tallies:
        if merged is None:
            if not isinstance(tally, Mergeable):
                raise MergeError(f"cannot merge {type(tally).__name__}; pass tallies")
            merged = tally.empty_like()
        merged.merge(tally)
    if merged is None:
        raise InputError("there are no tallies to merge; pass at least one, even if it is empty")
    return merged


def expect_one_batch(tally: Mergeable) -> None:
    """Let it add its batch at once, and not wait for more."""
    tally._buffer.takes_one_batch = True


def from_bytes(data: bytes) -> Any:
    """The tally that `to_bytes()` gave this `data` for."""
    return _decoded(data, is_checkpoint=False)


def from_checkpoint(data: bytes) -> Any:
    """As `from_bytes`, for rows that an earlier run of the program may have published."""
    return _decoded(data, is_checkpoint=True)


def encode(like: Mergeable, panes: Panes, more_fields: dict[str, Any]) -> bytes:
    """A saved tally with the settings of `like` and these rows."""
    arrays: dict[str, Array] = {}
    fields = like._fields() | {"rows": saved.dump(panes, Section(arrays))}
    if like._buffer.grouping.retention:
        gone = [number for stretch in panes.losses.gone for number in stretch]
        fields |= {"dropped": panes.losses.dropped, "gone": gone}
    return codec.encode(fields | more_fields, arrays)


def decode(
    fields: Any, section: Section, skip: Container[int] = (), like: Any = None
) -> tuple[Any, Panes]:
    """An empty tally with the saved settings; and the saved rows, but for the panes to `skip`.

    `like` is an empty tally that is given back if it has those settings, to save making one.
    """
    is_alike = like is not None and like._fields().items() <= fields.items()
    tally = like if is_alike else from_fields(fields, Mergeable)
    empty, grouping = tally._buffer.current().empty, tally._buffer.grouping
    if fields["version"] == 1:
        states = version_1.load(empty, fields, section)
    else:
        states = saved.load(empty, codec.field(fields, "rows", dict, type(None)), section, skip)
    losses = Losses()
    if grouping.retention:
        dropped = codec.field(fields, "dropped", int)
        gone = codec.field(fields, "gone", list, default=[])
        codec.require(dropped >= 0, "the count of dropped rows is negative")
        are_whole = all(type(number) is int for number in gone) and len(gone) % 2 == 0
        codec.require(are_whole and gone == sorted(gone), "the panes gone are wrong")
        losses = Losses(dropped, (*zip(gone[::2], gone[1::2], strict=True),))
    grouping.check_saved(panes := Panes(empty, states, losses))
    return tally, panes


def from_fields(fields: Any, *kinds: type) -> Any:
    """An empty tally. Its kind is checked first, so that templates cannot nest without end."""
    kind = Mergeable._kinds.get(name := codec.field(fields, "kind", str))
    if kind is None or not issubclass(kind, kinds):
        codec.require(False, f"there is no kind of tally called {name[:40]!r} in this place")
    try:
        return Mergeable._kinds[name]._from_fields(fields)
    except (InputError, TypeError, OverflowError) as error:  # through no fault of the caller's
        raise FormatError(f"the saved settings are wrong: {error}") from error


@untraced
def _decoded(data: bytes, is_checkpoint: bool) -> Any:
    with codec.decode(data) as (fields, section):
        tally, panes = decode(fields, section)
    tally._buffer.change(lambda _: panes)
    tally._origins = Origins(load_record(fields))
    if is_checkpoint or fields["version"] == 1:  # That does not say whether it was published.
        tally._origins = tally._origins.of_checkpoint(panes)
    return tally


def _check_coarser(state: State, settings: Settings) -> None:
    if state.settings.bins == "off":
        raise InputError(
            'this tally has bins="off" and kept no scores',
            argument="bins",
            remedy="build a new one",
        )
    if Histograms not in state.parts:
        return
    settings.check_affordable()
    have, want = state.parts[Histograms].binning.limit, settings.bin_limit(state.count)
    is_binned = state.is_binned() or isinstance(state.settings.bins, int)
    if is_binned and settings != state.settings and (want is None or want > have):
        raise InputError(
            f"cannot rebin {have:,} bins to bins={settings.bins!r}, which is finer",
            argument="bins",
            remedy=f'choose at most {have:,}, or "off"',
        )


def what_is(given: Any) -> str:
    """What to call something that is not a tally, in an error."""
    is_class = isinstance(given, type)
    return f"the class {given.__name__} itself (call it)" if is_class else type(given).__name__
