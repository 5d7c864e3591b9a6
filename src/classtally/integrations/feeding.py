"""Checks on the tally that a user hands to an integration."""

import inspect
from typing import Any

from classtally.errors import InputError
from classtally.tallies.window import AnyTally


def check_is_tally(given: Any) -> None:
    if not isinstance(given, AnyTally):
        raise InputError(
            f"tally is a {type(given).__name__}; pass a tally, such as classtally.Binary()"
        )


def update_arguments(tally: AnyTally) -> tuple[str, ...]:
    """The names that this tally's `update` takes. Many a step has "ids" for other uses."""
    names = inspect.signature(tally.update).parameters
    return tuple(name for name in names if name != "ids" or tally.settings.intervals)
