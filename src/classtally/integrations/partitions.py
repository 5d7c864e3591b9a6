"""The part of `accumulate` that Dask and Spark share: choosing columns, and choosing bins."""

import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from classtally.errors import InputError
from classtally.integrations.feeding import check_is_tally, update_arguments
from classtally.tallies.tally import Tally
from classtally.tallies.window import AnyTally

# The name of one column, or a list of names.
Columns = Hashable | list[Any]

# The states that one task merges. Each may be 128 MiB by default.
FAN_IN = 4


@dataclass(frozen=True)
class Selection:
    """Which columns feed which argument of `update`."""

    columns: dict[str, Columns]

    @classmethod
    def checked(
        cls, tally: AnyTally, available: Iterable[Any], given: Mapping[str, Any]
    ) -> Selection:
        """Refuse, before any work is done, what every partition would refuse."""
        check_is_tally(tally)
        columns = {
            argument: _plain(names) for argument, names in given.items() if names is not None
        }
        known = [name for name in update_arguments(tally) if name != "class_axis"]
        if "ids" in columns and "ids" not in known:
            raise InputError("ids= is for intervals; build the tally with intervals=True")
        if unknown := columns.keys() - known:
            raise InputError(
                f"a {type(tally).__name__} takes no {min(unknown)}=; it takes {', '.join(known)}"
            )
        if "labels" not in columns or not columns.keys() & {"scores", "predictions"}:
            raise InputError("name the columns of labels=, and of scores= or predictions=")
        if tally.kind == "sliced" and "by" not in columns:
            raise InputError("a Sliced needs keys; name their column with by=")
        available = list(available)
        for argument, names in columns.items():
            for name in _listed(names) or [names]:
                if not isinstance(name, str | int) or name not in available:
                    raise InputError(
                        f"{argument}={reprlib.repr(name)} is not the name of a column; choose from "
                        f"{reprlib.repr(available)}"
                    )
                if available.count(name) > 1:
                    raise InputError(f"several columns are called {name!r}; rename or drop some")
        if len({*(by := _listed(columns.get("by")))}) < len(by):
            raise InputError(f"by={by} has a column twice; name each once")
        return cls(columns)

    @property
    def names(self) -> list[Any]:
        """Each column that is needed, once."""
        return list(dict.fromkeys(n for names in self.columns.values() for n in _listed(names)))

    def picked(self, named: Mapping[Any, Any]) -> dict[str, Any]:
        """The arguments of `update`, from arrays by name."""
        return {
            key: {n: named[n] for n in names} if isinstance(names, list) else named[names]
            for key, names in self.columns.items()
        }

    def tallied[Kind: AnyTally](self, template: Kind, frames: Iterable[Any]) -> Kind:
        """A new tally of these pandas frames, so that a retried task adds nothing."""
        tally: Any = template.empty_like()
        for frame in filter(len, frames):
            tally.update(**{key: frame[names] for key, names in self.columns.items()})
        return cast(Kind, tally)


def accumulated[Kind: AnyTally](
    tally: Kind,
    selection: Selection,
    count_rows: Callable[[], int],
    job: Callable[[Any], Any],
) -> Kind:
    """A new tally with the rows of `tally` and those that `job(empty tally)` finds.

    If "auto" is going to bin the whole, the job is binned from the start.
    """
    held: Any = tally.copy()
    settings = held.settings
    if isinstance(held, Tally) and settings.bins == "auto" and "scores" in selection.columns:
        settings.check_affordable()
        if bins := settings.bin_limit(held.count + count_rows()):
            binned = held.rebin(bins)
            binned.merge(job(binned.empty_like()))
            if settings.bin_limit(binned.count):
                return cast(Kind, binned.rebin("auto"))
            # So many rows were dropped that the whole is exact after all.
    held.merge(job(held.empty_like()))
    return cast(Kind, held)


def _plain(names: Any) -> Any:
    """A name, or a list of them, from Python's, NumPy's or pandas' own types."""
    if isinstance(names, np.generic):
        return names.item()
    is_index = hasattr(names, "get_indexer")
    if isinstance(names, list | tuple | range | np.ndarray) or is_index:
        return [*map(_plain, names)]
    return names


def _listed(names: Columns) -> list[Any]:
    return names if isinstance(names, list) else [names]
