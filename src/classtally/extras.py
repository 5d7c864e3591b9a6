"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap imports of an extra's packages, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from classtally's {extra!r} extra; in a checkout of "
            f'classtally, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
