"""Prints results to standard output, and messages and progress to standard error."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from classtally.wording import one_line


def show(text: str) -> None:
    if sys.stdout is None:  # It was closed, as by >&-.
        return
    # A console's encoding may lack the letters of a class name.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def say(message: str) -> None:
    print(f"classtally: {one_line(message)}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites one line of a terminal. The line is erased at the end."""
    is_terminal = sys.stderr.isatty()

    def rewrite(text: str) -> None:
        if is_terminal:
            line = one_line(text)[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    try:
        yield rewrite
    finally:
        rewrite("")
