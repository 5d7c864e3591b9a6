"""Copies between the host and a device that do not wait for the device."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from classtally.devices import is_distributed
from classtally.devices.blocks import BLOCK_SCORES, blocks
from classtally.errors import InputError
from classtally.inputs.reduced import ReducedScores


class Transfer:
    """Gathers one batch on the host. Its tensors may be read only after `finish()`'s wait."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._devices: set[torch.device] = set()

    def taken(self, given: Any) -> Any:
        """A copy on the host, so that the caller may overwrite its own at once."""
        if isinstance(given, Tensor):
            self.nbytes += given.nbytes
            if given.is_cpu:
                return given.clone()
            self._devices.add(given.device)
            return _to_host(given)
        if given is None or isinstance(given, int | float | str):
            return given
        if isinstance(given, Mapping):
            return {name: self.taken(each) for name, each in given.items()}
        if isinstance(given, ReducedScores):
            return ReducedScores(self.taken(given.values))
        if type(given) in (list, tuple):
            return type(given)(map(self.taken, given))
        self.nbytes += getattr(given, "nbytes", 0)
        return copy.deepcopy(given)

    def finish(self) -> Callable[[], None]:
        """A function that waits until all has arrived. Any thread may call it."""
        events = {}
        for device in self._devices:
            if device.type == "cuda":
                # A thread that waits for a blocking event sleeps, and does not spin.
                events[device] = event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
                event.record(torch.cuda.current_stream(device))
            elif hasattr(backend := getattr(torch, device.type, None), "synchronize"):
                # Other backends are not known to let another thread wait for them.
                torch.mps.synchronize() if device.type == "mps" else backend.synchronize(device)  # type: ignore[union-attr]

        def wait() -> None:
            for device, event in events.items():
                with torch.cuda.device(device):  # Or a new thread would take memory on GPU 0.
                    event.synchronize()

        return wait


def plain(name: str, given: Any) -> Any:
    """A tensor as a dense one with values and no grad; anything else as it is."""
    if not isinstance(given, Tensor):
        return given
    if is_distributed(given):
        given = _replica(name, given)
    if given.is_meta:
        raise InputError(f"{name} is a meta tensor, which has no values", argument=name)
    if given.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InputError(
            "a CUDA graph is being captured, and its replays would add no rows; call update on "
            "the graph's outputs after each replay"
        )
    given = given.detach() if given.requires_grad else given
    return given if given.layout is torch.strided else given.to_dense()


def to_device(values: Any, device: torch.device) -> Tensor:
    """Numbers from the host, or from another device."""
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    if tensor.is_cpu and device.type == "cuda":  # Only page-locked memory is sent without a wait.
        tensor = torch.empty_like(tensor, device="cpu", pin_memory=True).copy_(tensor)
    return tensor.to(device, non_blocking=device.type != "cpu")


def _replica(name: str, tensor: Any) -> Tensor:
    if not all(placement.is_replicate() for placement in tensor.placements):
        raise InputError(
            f"{name} is a DTensor placed as {list(tensor.placements)}, so this rank holds only a "
            "part of it",
            argument=name,
            remedy="if only its rows are sharded, pass .to_local() and all_merge the tallies; or "
            "else call .full_tensor() on every rank, and update on one",
        )
    local: Tensor = tensor.to_local()
    return local


def _to_host(tensor: Tensor) -> Tensor:
    if tensor.numel() <= BLOCK_SCORES or tensor.is_contiguous():
        return tensor.contiguous().to("cpu", non_blocking=True)
    # torch would first pack all of it on the device.
    host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)
    for block in blocks(tensor.shape, BLOCK_SCORES):
        host[block].copy_(tensor[block], non_blocking=True)
    return host
