"""Bytes or a file to the right kind of tally."""

import os
from typing import Any

from classtally import codec
from classtally.errors import FormatError
from classtally.tallies.base import from_bytes

__all__ = ["from_bytes", "load"]


def load(path: str | os.PathLike[str]) -> Any:
    """The tally that `save()` wrote to this file."""
    try:
        tally = from_bytes(codec.read_file(path))
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from error
    tally._holds_checkpoint = tally.count > 0
    return tally
