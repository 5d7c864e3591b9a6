"""Compiled kernels, kept on disk from one process to the next.

numba's own cache is not safe here. It misses a change to a kernel that is called from another
file, and processes that compile at once can mix up its index. This one has no index: a file is
named after all that went into its machine code, so it is either right or never looked for.
"""

import hashlib
import os
import pickle
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature

_DIGEST_BYTES = 32


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. When a file cannot be read or written, the kernel is compiled."""

    def __init__(self, kernel: Dispatcher) -> None:
        super().__init__(kernel.py_func)  # It finds a writable folder, or raises RuntimeError.
        self._kernel = kernel
        self._stem = f"{kernel.py_func.__module__}.{kernel.py_func.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            data = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        digest, body = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
        is_whole = hashlib.sha256(body).digest() == digest
        return self._impl.rebuild(context, pickle.loads(body)) if is_whole else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path, body = self._path(signature, compiled.codegen), dumps(self._impl.reduce(compiled))
        draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(body).digest() + body)
            os.replace(draft, path)
        with suppress(OSError):
            draft.unlink()

    def _path(self, signature: Any, codegen: Any) -> Path:
        tools = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        key = repr((_recipe(self._kernel), normalize_signature(signature), tools))
        name = f"{self._stem}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"
        return Path(self.cache_path, name)


def _recipe(value: Any) -> Any:
    """All that compiling takes from a value: for a kernel, its code and whatever that names.

    It comes from the loaded code, since the files may be upgraded under a running process.
    """
    if isinstance(value, Dispatcher):
        function, names = value.py_func, value.py_func.__code__.co_names
        named = [function.__globals__.get(name) for name in names]
        # As in `grid.LOW`. Other libraries' modules are covered by their versions.
        package = function.__module__.partition(".")[0]
        modules = [m for m in named if isinstance(m, ModuleType) and m.__name__.startswith(package)]
        named += [getattr(module, name, None) for module in modules for name in names]
        fastmath = sorted(value.targetoptions["fastmath"] or ())
        options = value.targetoptions | {"fastmath": fastmath}
        return _recipe((function.__code__, function.__defaults__, options, *named))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_argcount, _recipe(value.co_consts)
    if isinstance(value, tuple):
        return [*map(_recipe, value)]
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    return getattr(value, "__name__", value)
