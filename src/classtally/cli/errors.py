"""Bad input, in the command's own words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from classtally.errors import ClasstallyError

_ARGUMENT = re.compile(r'\b(bins|max_slices|predictions|score_type|threshold)=(?:"(\w+)"|(\d+))?')
_REMEDIES = {
    "rebin() the finer one": "pass --bins with the coarser setting",
    "build both with the same settings": "make both with the same options, --classes included",
    "pass what save() wrote": "pass a file that --save, merge or a tally's save() wrote",
    "raise the limit by with_max_slices()": "score with a larger --max-slices",
    "set --threshold on the tally, pass --predictions, or use at_threshold()": (
        "score with --threshold or --predictions"
    ),
}


class CommandError(Exception):
    """One line that names the file, the column or row, and the cause."""


def reworded(error: ClasstallyError) -> str:
    """The library's message, with options where it names Python arguments."""
    message = _ARGUMENT.sub(
        lambda m: f"--{m[1].replace('_', '-')} {m[2] or m[3] or ''}".rstrip(), str(error)
    )
    for theirs, ours in _REMEDIES.items():
        message = message.replace(theirs, ours)
    return message


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Say which file or option the library's errors are about."""
    try:
        yield
    except ClasstallyError as error:
        raise CommandError(f"{subject}: {reworded(error)}") from error
