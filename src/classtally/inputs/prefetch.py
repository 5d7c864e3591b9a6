"""Asking for memory before it is needed, so that a loop's cache misses overlap."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from classtally.kernels import Array, inner_kernel

# So many rows take about as long as a fetch from memory.
ROWS_AHEAD = 32
# In a smaller array, prefetching costs more than it saves.
CACHED_BYTES = 1 << 21


@inner_kernel
def ahead(values: Array, row: int, rows: int = ROWS_AHEAD) -> Any:
    """The value so many rows later, or else the last."""
    return values[np.uint64(min(row + rows, values.size - 1))]


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts to load that element. Any index is safe."""

    def compiled(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.gep(start, [arguments[1]])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, to keep, as data

    return numba.void(array, numba.intp), compiled
