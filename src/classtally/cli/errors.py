"""The command's error, and the library's errors with their remedies in terms of options."""

from collections.abc import Iterator
from contextlib import contextmanager

from classtally.errors import ClasstallyError, FormatError, InputError, MergeError, UnavailableError

# By the error's type and the argument at fault.
_REMEDIES: dict[tuple[type[ClasstallyError], str | None], str] = {
    (InputError, "bins"): "on the command line, pass that choice as --bins",
    (InputError, "by"): "score both with the same --by",
    (InputError, "classes"): "score both with the same --classes",
    (InputError, "max_slices"): "group rare keys together, or pass a larger --max-slices",
    (InputError, "threshold"): (
        "--threshold is from 0 to 1 with --score-type probability, and any finite number with "
        "logit or raw"
    ),
    (MergeError, "bins"): "pass --bins with the coarser setting",
    (MergeError, "by"): "score all with the same --by",
    (MergeError, "intervals"): "score all with --intervals or --ids, or none",
    (MergeError, "max_slices"): "score all with the same --max-slices, large enough for all keys",
    (MergeError, "scores"): "score all with --scores or all with --predictions, or pass --bins off",
    (MergeError, "threshold"): "score all with the same --threshold, or all with --predictions",
    (UnavailableError, "bins"): "score without --bins off",
    (UnavailableError, "calibration"): "score with --calibration",
    (UnavailableError, "intervals"): "score with --intervals",
    (UnavailableError, "pairwise"): "score with --pairwise",
    (UnavailableError, "samples"): "score with --samples",
    (UnavailableError, "top_k"): "score with --top-k",
    (UnavailableError, "scores"): "score with --scores",
    (UnavailableError, "threshold"): "score with --threshold or --predictions",
    (FormatError, None): "on the command line, --save and merge write such files",
}


class CommandError(Exception):
    """Bad input. The message is one line that names the file, the column or row, and the cause."""


def message_for(error: ClasstallyError) -> str:
    """The error's cause, and what to do about it on the command line."""
    remedy = _REMEDIES.get((type(error), error.argument))
    if not remedy and isinstance(error, MergeError) and error.remedy:
        remedy = "make both with the same options, --classes included"
    return f"{error.cause}; {remedy}" if remedy else str(error)


@contextmanager
def concerning(subject: str) -> Iterator[None]:
    """Say which file or option the library's errors are about."""
    try:
        yield
    except ClasstallyError as error:
        raise CommandError(f"{subject}: {message_for(error)}") from error
