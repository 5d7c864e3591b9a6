"""How hot loops are compiled, and spread over threads.

Kernels throughout the package share four idioms:

- Indices are `np.uint64`. numba checks a signed index for being negative, at every access.
- A comparison is added or multiplied where an `if` would be natural. Labels and scores are close
  to random, so the processor would guess that branch wrong half of the time.
- One job is split into several plain loops, since only a plain loop is compiled to vectors.
- Sums are cast back to `np.int32` or narrower. numba widens them to 64 bits, and a vector holds
  fewer of those.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from classtally.kernel_cache import KernelCache

Array = NDArray[Any]


_MAX_THREADS = 8
# Below this many elements, waking a thread costs more than it saves.
_WORK_PER_THREAD = 1 << 18
# Below this many elements an item, threads mostly wait for the interpreter's lock.
_WORK_PER_ITEM = 1 << 11


def kernel[Function: Callable[..., Any]](
    function: Function, fastmath: set[str] | None = None, **options: bool
) -> Function:
    """Compile on first call. Kernels check no bounds and want contiguous, writable arrays."""
    # Left unset, fastmath would be inherited from whichever caller compiles it first.
    compiled = numba.njit(
        function, nogil=True, error_model="numpy", fastmath=fastmath or False, **options
    )
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
        with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
            compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may add floats in any order, so that its sums run on vectors."""
    return kernel(function, fastmath={"reassoc"})


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that others call for each row or group. It may make no array, nor return one.

    Counting references to its arguments would cost more than its work, so that is turned off.
    """
    return kernel(function, _nrt=False, forceinline=True)


def for_kernel(array: Array) -> Array:
    """The array contiguous and writable. Any other kind would compile each kernel again."""
    return array if array.flags.carray else array.copy()


@summing_kernel
def dot(first: Array, second: Array, size: int) -> float:
    """The sum of the first `size` products. numba's own `np.dot` needs SciPy."""
    total = 0.0
    for i in range(size):
        total += first[i] * second[i]
    return total


def thread_count(work: int) -> int:
    """How many threads to give a job of `work` elements."""
    if work < 2 * _WORK_PER_THREAD:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = int(asked) if asked.isdecimal() else _MAX_THREADS
    return max(1, min(cores or 1, allowed, _MAX_THREADS, work // _WORK_PER_THREAD))


def thread_shares(length: int, work: int) -> list[slice]:
    """Cut `range(length)` into one slice a thread."""
    if (count := thread_count(work)) == 1:
        return [slice(0, length)]
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def parallel_map[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item], work: int
) -> list[Outcome]:
    """Map in order, on several threads if `work` (elements in all) repays them."""
    if len(items) == 1:
        return [function(items[0])]
    count = min(thread_count(work), len(items))
    if count < 2 or work < _WORK_PER_ITEM * len(items):
        return [function(item) for item in items]
    outcomes: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    queue = deque(range(len(items)))  # Unlike an iterator, it is safe to share without the GIL.

    def drain() -> None:
        while True:
            try:
                index = queue.popleft()
            except IndexError:
                return
            outcomes[index] = function(items[index])

    def assist(turn: threading.Lock) -> None:
        if turn.acquire(blocking=False):
            try:
                drain()
            except BaseException as error:
                errors.append(error)
            turn.release()

    # The caller works too, and waits only for helpers that have begun, so a busy pool cannot
    # hold it up.
    turns = [threading.Lock() for _ in range(count - 1)]
    _pool().submit([partial(assist, turn) for turn in turns])
    try:
        drain()
    finally:
        queue.clear()  # After a failure, helpers start nothing more.
    for turn in turns:
        turn.acquire()
    if errors:
        raise errors[0]
    return outcomes


class _Pool:
    """Worker threads. A ThreadPoolExecutor's locks would hang a signal handler that saves."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._threads = 0

    def submit(self, jobs: list[Callable[[], None]]) -> None:
        with suppress(RuntimeError):  # The interpreter is exiting, or is out of threads.
            while self._threads < len(jobs):
                threading.Thread(target=self._serve, name="classtally", daemon=True).start()
                self._threads += 1
        for job in jobs[: self._threads]:
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # Its threads stay with the parent.
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
