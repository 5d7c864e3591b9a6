"""Keeping `torch.compile` out of our code, when a compiled training step calls it.

Traced, our NumPy calls would become torch's, and compiling a kernel would crash. So every way in is
hidden: the methods of all public classes by `untrace_methods`, and functions by `untraced`.
"""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, cast

_PACKAGE = __name__.partition(".")[0]
_WORKING_DUNDERS = "__eq__", "__getitem__", "__reduce__", "__repr__", "__str__"


def untraced[Function: Callable[..., Any]](function: Function) -> Function:
    """The function, which `torch.compile` runs as it is, with all that it calls."""
    hidden = None

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal hidden
        if "torch._dynamo" not in sys.modules:  # torch loads it before it compiles anything.
            return function(*args, **kwargs)
        if hidden is None:
            hidden = sys.modules["torch"].compiler.disable(function)
        return hidden(*args, **kwargs)

    return cast(Function, call)


def untrace_methods(exported: Iterable[Any]) -> None:
    """Make `untraced` the public methods and properties of the classes among these."""
    classes = {base for each in exported if isinstance(each, type) for base in each.__mro__}
    for cls in classes:
        for name, member in [*vars(cls).items()] if cls.__module__.startswith(_PACKAGE) else ():
            if name.startswith("_") and name not in _WORKING_DUNDERS:
                continue
            if inspect.isfunction(member):
                setattr(cls, name, untraced(member))
            elif isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(untraced(member.fget)))
