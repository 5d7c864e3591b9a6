"""What every kind of tally does alike: merging, copying, saving and pickling."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

from classtally import codec
from classtally.codec import Section
from classtally.errors import FormatError, InputError, MergeError
from classtally.kernels import Array
from classtally.tallies.ledger import Ledger
from classtally.tallies.origins import Origins, load_record

_STATE_KEY = "classtally"

_Kind = TypeVar("_Kind", bound="Mergeable")
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Mergeable(ABC):
    kind: ClassVar[str]  # its name in saved state

    _kinds: ClassVar[dict[str, type["Mergeable"]]] = {}

    _ledger: Ledger[Any]  # holds the state; its lock also guards `_origins`
    _origins = Origins()

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Mergeable._kinds[cls.kind] = cls

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of rows kept."""

    @abstractmethod
    def empty_like(self) -> Self:
        """A tally with the same settings and no rows."""

    @abstractmethod
    def _describe(self) -> str:
        """Its settings, as a call."""

    @abstractmethod
    def _check_settings(self, other: Self) -> None:
        """Raise MergeError if the settings of another of this kind differ."""

    @abstractmethod
    def _dump(self, section: Section) -> dict[str, Any]:
        """Put the arrays in `section`, and return the JSON fields."""

    @classmethod
    @abstractmethod
    def _load(cls, fields: dict[str, Any], section: Section) -> Self:
        """The reverse of `_dump`. It checks every invariant."""

    def merge(self, *others: Self) -> None:
        """Add the others' rows to this tally. The others are unchanged."""
        for other in others:
            if other is self:
                raise MergeError(
                    "merging a tally into itself would count its rows twice; use a copy()"
                )
            self._check_mergeable(other)
        # Only one lock is held at a time, so a.merge(b) beside b.merge(a) cannot deadlock.
        read = [other._read() for other in others]
        with self._ledger.lock:
            origins = self._origins.merged(self._ledger.current(), [each for _, each in read])
            self._ledger.absorb([state for state, _ in read])
            self._origins = origins

    def copy(self) -> Self:
        """An independent tally with the same rows."""
        twin = self.empty_like()
        state, twin._origins = self._read()
        twin._ledger.replace(state)
        return twin

    def reset(self) -> None:
        """Forget all rows."""
        self._become(self.empty_like())

    def to_bytes(self) -> bytes:
        """The whole state, for `classtally.from_bytes`."""
        arrays: dict[str, Array] = {}
        still = self._still()
        record = still._origins.record(still._ledger.current())
        fields = dump(still, Section(arrays)) | ({"origins": record} if record else {})
        return codec.encode(fields, arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state for `classtally.load`. If this fails, an older file stays whole."""
        codec.write_file(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The state for a checkpoint. It survives `torch.load(weights_only=True)`."""
        return {_STATE_KEY: self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace this tally's rows by a checkpoint's, whose settings must be the same."""
        if not isinstance(state_dict, Mapping) or _STATE_KEY not in state_dict:
            raise FormatError(
                f"the state dict has no {_STATE_KEY!r} entry; pass what state_dict() gave"
            )
        other = from_checkpoint(state_dict[_STATE_KEY])
        self._check_mergeable(other)
        self._become(other)

    def _read(self) -> tuple[Any, Origins]:
        """The state and the origins of a copy, as of one moment."""
        with self._ledger.lock:
            state = self._ledger.current()
            return state, self._origins.of_copy(state)

    def _still(self) -> Self:
        """This tally; or a copy, if updates would change the record of what it holds."""
        if not self._origins.own:
            return self
        self._ledger.settled()  # so that the work is kept
        return self.copy()

    def _become(self, other: Self) -> None:
        """Take over the rows of another with the same settings."""
        state, origins = other._read()
        with self._ledger.lock:
            self._ledger.replace(state)
            self._origins = self._origins.rewritten(origins)

    def _check_mergeable(self, other: Self) -> None:
        if not isinstance(other, Mergeable) or other.kind != self.kind:
            hint = (
                "merge(*tallies) takes a list"
                if isinstance(other, Iterable)
                else "use the same kind"
            )
            raise MergeError(
                f"cannot merge {type(other).__name__} into {type(self).__name__}; {hint}"
            )
        self._check_settings(other)

    def __repr__(self) -> str:
        return f"<{self._describe()} with {self.count:,} rows>"

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)


def merge(tallies: Iterable[_Kind]) -> _Kind:
    """A new tally with the rows of all of these. A generator is read one tally at a time."""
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


def from_bytes(data: bytes) -> Any:
    """The tally that `to_bytes()` gave these bytes for."""
    with codec.decode(data) as (fields, section):
        tally = load(fields, section)
        tally._origins = Origins(load_record(fields))
    # Version 1 does not say whether its rows were published.
    return _as_checkpoint(tally) if fields["version"] == 1 else tally


def from_checkpoint(data: bytes) -> Any:
    """As `from_bytes`, for rows that an earlier run of the program may have published."""
    return _as_checkpoint(from_bytes(data))


def _as_checkpoint(tally: Mergeable) -> Mergeable:
    tally._origins = tally._origins.of_checkpoint(tally._ledger.current())
    return tally


def keeps_origins(method: _Method) -> _Method:
    """For a method that gives a new tally with the same rows."""

    @wraps(method)
    def keeping(self: Mergeable, *arguments: Any, **options: Any) -> Any:
        still = self._still()
        made = method(still, *arguments, **options)
        made._origins = still._origins
        return made

    return cast(_Method, keeping)


def dump(tally: Mergeable, section: Section) -> dict[str, Any]:
    """Save a tally of any kind, alone or inside another."""
    return {"kind": tally.kind} | tally._dump(section)


def load(fields: Any, section: Section) -> Mergeable:
    kind = codec.field(fields, "kind", str)
    codec.require(kind in Mergeable._kinds, f"there is no kind of tally called {kind[:40]!r}")
    return Mergeable._kinds[kind]._load(fields, section)


def load_template(fields: Any, section: Section, *kinds: type) -> Any:
    """The empty tally inside another. Its kind is checked first, so nesting has an end."""
    inner = codec.field(fields, "template", dict)
    kind = Mergeable._kinds.get(codec.field(inner, "kind", str), object)
    codec.require(issubclass(kind, kinds), "its template is of the wrong kind")
    template = load(inner, section / "template")
    codec.require(not template.count, "its template is not empty")
    return template


@contextmanager
def checking_settings() -> Iterator[None]:
    """Settings that came from saved state are wrong through no fault of the caller's."""
    try:
        yield
    except (InputError, TypeError, OverflowError) as error:
        raise FormatError(f"the saved settings are wrong: {error}") from error


def what_is(given: Any) -> str:
    """For the message when it is not a tally."""
    is_class = isinstance(given, type)
    return f"the class {given.__name__} itself (call it)" if is_class else type(given).__name__


def check_same(name: str, ours: Any, theirs: Any) -> None:
    if ours != theirs:
        raise MergeError(
            f"cannot merge tallies whose {name} differ: {ours!r} and {theirs!r}",
            argument=name,
            remedy="build both with the same settings",
        )
