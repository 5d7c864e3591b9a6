"""Keeping `torch.compile` out of our code, when a compiled training step calls it."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def untraced(function: _Function) -> _Function:
    """Traced, its NumPy calls would become torch's, and compiling a kernel would crash."""

    hidden = cache(lambda: sys.modules["torch"].compiler.disable(function))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        # torch loads this module before it compiles anything.
        return (hidden() if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return cast(_Function, call)
