"""Checks the input and output paths before the work starts."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Mapping, Sequence

from classtally.cli.errors import CommandError


def check(inputs: Sequence[str], outputs: Mapping[str, str | None]) -> None:
    """Refuse inputs that cannot be read twice, and `outputs` (by option) that cannot be saved."""
    seen: dict[object, str] = {}
    for path in inputs:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            example = os.path.join(path, "*")
            raise CommandError(f"{path}: is a directory; name the files in it, as in {example}")
        if not stat.S_ISREG(mode):
            raise CommandError(f"{path}: is a pipe or a device; save it to a file first")
        if earlier := seen.get(identity := _identity(path)):
            raise CommandError(f"{path}: is the same file as {earlier}; its rows would count twice")
        seen[identity] = path
    for option, output in outputs.items():
        if output is None:
            continue
        if earlier := seen.get(identity := _identity(output)):
            raise CommandError(f"{output}: {option} would overwrite {earlier}; pick another name")
        seen[identity] = f"what {option} writes"
        target = os.path.realpath(output)
        if output.endswith(os.sep) or (os.path.exists(target) and not os.path.isfile(target)):
            raise CommandError(f"{output}: {option} needs the name of a regular file")
        if not os.access(os.path.join(os.path.dirname(target), os.curdir), os.W_OK):
            raise CommandError(f"{output}: the directory for {option} is missing or read-only")


def copies(files: Sequence[str]) -> dict[str, str]:
    """Each input that has the same bytes as an earlier one, with that one."""
    sizes = {path: os.path.getsize(path) for path in files}
    uses = Counter(sizes.values())
    firsts: dict[bytes, str] = {}
    originals = {}
    for path in (path for path, size in sizes.items() if uses[size] > 1):
        with open(path, "rb") as file:
            originals[path] = firsts.setdefault(hashlib.file_digest(file, "sha256").digest(), path)
    return {path: original for path, original in originals.items() if original != path}


def copy_error(copy: str, original: str) -> CommandError:
    return CommandError(
        f"{copy}: is a copy of {original}, so its rows would count twice; leave it out, or if "
        "they are other rows, pass --allow-copies"
    )


def _identity(path: str) -> object:
    if not os.path.exists(path):
        return os.path.realpath(path)
    status = os.stat(path)
    return status.st_dev, status.st_ino
