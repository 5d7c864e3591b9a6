"""What every kind of tally does alike: merging, copying, saving and pickling."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self, TypeVar

from classtally import codec
from classtally.codec import Section
from classtally.errors import FormatError, InputError, MergeError
from classtally.kernels import Array

_STATE_KEY = "classtally"

_Kind = TypeVar("_Kind", bound="Mergeable")


class Mergeable(ABC):
    kind: ClassVar[str]  # its name in saved state

    _kinds: ClassVar[dict[str, type["Mergeable"]]] = {}

    # For publishers: a tally changes only if it grows or is rewritten, and a checkpoint's rows may
    # have been published before.
    _rewrites = 0
    _holds_checkpoint = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Mergeable._kinds[cls.kind] = cls

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of rows kept."""

    @abstractmethod
    def copy(self) -> Self:
        """An independent tally with the same rows."""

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
    def _absorb(self, others: Sequence[Self]) -> None:
        """Add the rows of others with the same settings: all of them, or none."""

    @abstractmethod
    def _become(self, other: Self) -> None:
        """Take over the rows of another with the same settings, which is not used again."""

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
        self._holds_checkpoint |= any(other._holds_checkpoint for other in others)
        self._absorb(others)

    def reset(self) -> None:
        """Forget all rows."""
        self._become(self.empty_like())
        self._rewrites, self._holds_checkpoint = self._rewrites + 1, False

    def to_bytes(self) -> bytes:
        """The whole state, for `classtally.from_bytes`."""
        arrays: dict[str, Array] = {}
        return codec.encode(dump(self, Section(arrays)), arrays)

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
        other: Any = from_bytes(state_dict[_STATE_KEY])
        self._check_mergeable(other)
        self._holds_checkpoint = other.count > 0
        self._become(other)
        self._rewrites += 1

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
        return load(fields, section)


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
