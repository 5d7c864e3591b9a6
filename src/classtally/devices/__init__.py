"""Batches that lie on a GPU: reduced there with torch's own operations, and sent without waiting.

Start at `sending`, which chooses what crosses to the host. Device code only reduces. It reads no
value, since that would wait, and it words no error: the host checks what arrives.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from classtally.inputs.reduced import ReducedScores
from classtally.state.state import State


class Parcel(NamedTuple):
    """A batch on its way to the host. Nothing in it may be read before `wait` returns."""

    arguments: dict[str, Any]  # of `update`; beside `states`, just those that group the rows
    # Given the first default id: one state for the batch, or one for each image or sequence.
    states: Callable[[int], list[State]] | None
    nbytes: int
    wait: Callable[[], None]


def any_on_device(arguments: Iterable[Any]) -> bool:
    """Whether any is a tensor that NumPy cannot read in place."""
    if (torch := sys.modules.get("torch")) is not None:
        for given in arguments:
            tensor = given.values if type(given) is ReducedScores else given
            if isinstance(tensor, torch.Tensor) and (not tensor.is_cpu or is_distributed(tensor)):
                return True
    return False


def is_distributed(tensor: Any) -> bool:
    """Whether it is a DTensor."""
    return hasattr(type(tensor), "to_local")
