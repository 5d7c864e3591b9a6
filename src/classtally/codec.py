"""The saved format: safetensors, one JSON metadata key, and a closing checksum."""

import io
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from classtally.errors import FormatError
from classtally.kernels import Array, for_kernel

FORMAT_VERSION = 2

_KEY = "classtally"
_OPENING = b'{"__metadata__":{"classtally":'
_LENGTH_BYTES = 8
# safetensors orders arrays by item size, then by name, so this one closes the file.
_CHECKSUM = "~checksum"
_CHECKSUM_BYTES = 4
# safetensors refuses a header of 100 MB, so long JSON goes in this array.
_FIELDS = "fields"
_MOST_HEADER_CHARACTERS = 1 << 20


class Section:
    """The arrays under one name prefix. Sections nest, so one tally can hold others."""

    def __init__(self, arrays: dict[str, Array], prefix: str = "") -> None:
        self._arrays = arrays
        self._prefix = prefix

    def __truediv__(self, name: str | int) -> Section:
        return Section(self._arrays, f"{self._prefix}{name}/")

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def put(self, name: str, array: Array) -> None:
        # safetensors silently saves other layouts wrong.
        self._arrays[self._prefix + name] = np.ascontiguousarray(array)

    def put_counts(self, name: str, counts: Array) -> None:
        """Whole numbers from 0 up, in the narrowest type that holds them."""
        self.put(name, counts.astype(np.min_scalar_type(int(counts.max(initial=0)))))

    def take_counts(self, name: str, size: int | None = None) -> Array:
        """What `put_counts` saved, as int64."""
        counts = self.take(name, np.uint8, np.uint16, np.uint32, np.uint64, size=size)
        require(counts.max(initial=0) < 1 << 63, f"{name} are out of range")
        return counts.astype(np.int64)

    def take_offsets(self, name: str, size: int, total: int) -> Array:
        """From saved sizes that add up to `total`: where each piece starts, and the last ends."""
        sizes, offsets = self.take_counts(name, size), np.zeros(size + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        require(sizes.max(initial=0) <= total == offsets[-1], f"{name} are wrong")
        return offsets

    def take_all(self) -> dict[str, Array]:
        """Remove and return every array, by the rest of its name."""
        names = sorted(name for name in self._arrays if name.startswith(self._prefix))
        return {name.removeprefix(self._prefix): self._arrays.pop(name) for name in names}

    def take(self, name: str, *dtypes: type[np.generic], size: int | None = None) -> Array:
        """Remove and return a one-dimensional array, checking its type and length."""
        full_name = self._prefix + name
        require(full_name in self._arrays, f"array {full_name!r} is missing")
        array = self._arrays.pop(full_name)
        fits = array.dtype in dtypes and array.ndim == 1 and size in (None, array.size)
        require(fits, f"array {full_name!r} has the wrong type or shape")
        return for_kernel(array)


def require(holds: object, problem: str) -> None:
    """Check one invariant of saved state."""
    if not holds:
        raise FormatError(f"the saved state is inconsistent: {problem}; use another copy")


def field(fields: Any, name: str, *kinds: type, default: Any = ...) -> Any:
    """One JSON field of saved state, of exactly one of these types.

    A field that an earlier version of the format lacked has a `default`.
    """
    if default is not ... and isinstance(fields, dict) and name not in fields:
        return default
    present = isinstance(fields, dict) and name in fields and type(fields[name]) in kinds
    require(present, f"field {name!r} is missing or has the wrong type")
    return fields[name]


def encode(fields: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    metadata = json.dumps({"version": FORMAT_VERSION} | fields, allow_nan=False)
    if len(metadata) > _MOST_HEADER_CHARACTERS:
        arrays = arrays | {_FIELDS: np.frombuffer(metadata.encode(), np.uint8)}
        metadata = json.dumps({"version": FORMAT_VERSION})
    placeholder = {_CHECKSUM: np.zeros(_CHECKSUM_BYTES, np.uint8)}
    data = safetensors.numpy.save(arrays | placeholder, metadata={_KEY: metadata})
    body = memoryview(data)[:-_CHECKSUM_BYTES]
    return b"".join((body, _checksum(body)))


@contextmanager
def decode(data: bytes) -> Iterator[tuple[dict[str, Any], Section]]:
    """Yield the fields and arrays of saved state. The caller must take every array."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise FormatError(f"saved state is bytes, not {type(data).__name__}; load() takes a path")
    data = bytes(data)
    _check_opening(data)
    if _checksum(memoryview(data)[:-_CHECKSUM_BYTES]) != data[-_CHECKSUM_BYTES:]:
        raise FormatError(
            "the saved state is damaged or cut short: its checksum is wrong; use another copy"
        )
    with _parsing():
        fields, arrays = _fields(io.BytesIO(data), len(data)), safetensors.numpy.load(data)
    version = field(fields, "version", int)
    if version > FORMAT_VERSION:
        raise FormatError(
            f"the saved state has format version {version}, newer than the {FORMAT_VERSION} that "
            "this classtally reads; upgrade classtally"
        )
    require(version >= 1, f"there is no format version {version}")
    section = Section(arrays)
    section.take(_CHECKSUM, np.uint8, size=_CHECKSUM_BYTES)
    arrays.pop(_FIELDS, None)
    yield fields, section
    require(not arrays, f"array {next(iter(arrays), '')!r} belongs to nothing")


def read_file(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        _check_opening(file.peek(_LENGTH_BYTES + len(_OPENING)))  # before reading a huge stranger
        return file.read()


def read_fields(path: str | os.PathLike[str]) -> Any:
    """A file's JSON fields, without reading its rows or its checksum."""
    with open(path, "rb") as file, _parsing():
        _check_opening(file.peek(_LENGTH_BYTES + len(_OPENING)))
        return _fields(file, os.fstat(file.fileno()).st_size)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step: a reader, or a crash, sees the old file or the new."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".classtally-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):  # There may be no old file, or no modes on this disk.
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _fields(file: BinaryIO, size: int) -> Any:
    length = min(int.from_bytes(file.read(_LENGTH_BYTES), "little"), size)
    header = json.loads(file.read(length))
    if _FIELDS not in header:
        return json.loads(header["__metadata__"][_KEY])
    start, stop = (min(max(offset, 0), size) for offset in header[_FIELDS]["data_offsets"])
    file.seek(start, os.SEEK_CUR)
    return json.loads(file.read(max(stop - start, 0)))


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, RecursionError, safetensors.SafetensorError) as e:
        raise FormatError(f"the saved state is damaged: {e}; use another copy") from e


def _check_opening(data: bytes) -> None:
    if not data.startswith(_OPENING, _LENGTH_BYTES):
        raise FormatError(
            "this is not a saved tally, or its start is damaged; pass what save() wrote"
        )


def _checksum(body: memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
