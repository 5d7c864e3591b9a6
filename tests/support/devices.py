"""The devices to test on: torch's `lazy`, which needs no GPU, and CUDA where there is one."""

import numpy as np
import pytest
import torch

from bench.traffic import Traffic, second_device

__all__ = ["DEVICES", "LAZY", "Traffic", "on"]

LAZY = second_device()
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = [LAZY, "strided", pytest.param("cuda", marks=needs_gpu)]


class _Strided(torch.Tensor):
    """A CPU tensor that passes for a device's. Unlike those of `lazy`, its views share memory."""

    is_cpu = False

    def to(self, *args, **kwargs):
        moved = super().to(*args, **kwargs)
        return moved.as_subclass(torch.Tensor).clone() if args[:1] == ("cpu",) else moved


def on(device, given):
    """Arrays of numbers as tensors on the device, also inside a dict."""
    if isinstance(given, dict):
        return {name: on(device, each) for name, each in given.items()}
    if isinstance(given, np.ndarray) and given.dtype.kind in "biuf":
        given = torch.from_numpy(given.copy())
    if not isinstance(given, torch.Tensor):
        return given
    return given.clone().as_subclass(_Strided) if device == "strided" else given.to(device)
