"""Counting the waits for a device and the bytes that leave it, with or without a GPU."""

from functools import cache

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# On CUDA, these wait to learn a value or the size of their result.
_WAITING = {
    "_local_scalar_dense", "item", "is_nonzero", "equal", "bincount", "nonzero", "masked_select",
    "_unique", "_unique2", "unique_dim", "unique_consecutive",
}  # fmt: skip


@cache
def second_device() -> str:
    """The CPU build of torch has a real device beside the CPU."""
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    return "lazy"


class Traffic(TorchDispatchMode):
    """Sees the operations of its own thread."""

    def __init__(self, cpu_is_device: bool = False) -> None:
        super().__init__()
        self._cpu_is_device = cpu_is_device
        self.waits: list[str] = []
        self.bytes_to_host = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        outcome = operation(*args, **kwargs)
        tensors = [each for each in tree_leaves(args) if isinstance(each, torch.Tensor)]
        if name in ("_to_copy", "copy_"):
            source = tensors[-1]
            if source.device != outcome.device:
                self.bytes_to_host += outcome.nbytes * outcome.is_cpu
                if not kwargs.get("non_blocking", args[2:] == (True,)):
                    self.waits.append(name)
        elif self._cpu_is_device or not all(each.device.type == "cpu" for each in tensors):
            indices = tree_leaves(args[1]) if name in ("index", "index_put", "index_put_") else ()
            if name in _WAITING or any(getattr(i, "dtype", None) == torch.bool for i in indices):
                self.waits.append(name)
        return outcome
