"""Bytes or a file to the right kind of tally."""

import os
from typing import Any

from classtally import codec
from classtally.errors import FormatError
from classtally.tallies.base import from_bytes, from_checkpoint

__all__ = ["from_bytes", "load"]


def load(path: str | os.PathLike[str]) -> Any:
    """The tally that `save()` wrote to this file."""
    try:
        return from_checkpoint(codec.read_file(path))
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from error
