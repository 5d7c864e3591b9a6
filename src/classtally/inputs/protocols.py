"""Arrays and tables of any other library, read through DLPack or the Arrow C interface.

An argument is looked at several times, and a stream can be read only once. So each is first made
into a NumPy or PyArrow object, which mostly shares its memory.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from classtally.errors import InputError
from classtally.extras import needs

# Their own methods are the faster, keep an index and narrow floats, and need no PyArrow.
_READ_DIRECTLY = {"numpy", "torch", "jax", "jaxlib", "pandas", "polars"}
_DLPACK_CPU = 1


def imported(name: str, given: Any) -> Any:
    """The argument called `name` as a type that the reader knows. Most are that already."""
    kind: type = type(given)
    importer = _importer(kind)
    if importer is None:
        return given
    try:
        return importer(name, given)
    except InputError:
        raise
    except (BufferError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} cannot be read as an array ({error}); convert it to NumPy", argument=name
        ) from error


@lru_cache(maxsize=256)
def _importer(kind: type) -> Callable[[str, Any], Any] | None:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if kind is dict:
        return _from_columns
    if libraries & _READ_DIRECTLY or (hasattr(kind, "iloc") and hasattr(kind, "to_numpy")):
        return None
    if "pyarrow" in libraries:
        return _from_arrow if hasattr(kind, "read_all") else None
    if hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__"):
        return _from_arrow
    return _from_dlpack if hasattr(kind, "__dlpack__") else None


def _from_columns(name: str, given: dict[Any, Any]) -> Any:
    return {column: imported(name, each) for column, each in given.items()}


def _from_arrow(name: str, given: Any) -> Any:
    """A table comes as a column of structs, which the reader takes for a table."""
    with needs("arrow"):
        import pyarrow as pa

    return pa.chunked_array(given) if hasattr(given, "__arrow_c_stream__") else pa.array(given)


def _from_dlpack(name: str, given: Any) -> Any:
    if given.__dlpack_device__()[0] != _DLPACK_CPU:
        try:
            return np.from_dlpack(given, device="cpu")
        except BufferError, RuntimeError, TypeError:  # It cannot copy itself this way.
            if not hasattr(given, "__array__"):
                raise
    return given if hasattr(given, "__array__") else np.from_dlpack(given)
