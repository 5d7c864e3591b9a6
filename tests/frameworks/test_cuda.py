"""CUDA tensors and NCCL. These tests run only where there is a GPU."""

import numpy as np
import pytest
import torch
import torch.distributed as dist

import classtally as ct
from classtally.integrations.torch import _Wire, all_merge

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def batch(rows=300, classes=5, dtype=torch.float32):
    random = torch.Generator().manual_seed(0)
    labels = torch.randint(classes, (rows,), generator=random)
    return labels, torch.randn(rows, classes, generator=random).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_cuda_tensors_give_what_host_tensors_do(dtype):
    labels, logits = batch(dtype=dtype)
    on_host, on_device = (ct.Multiclass(5, score_type="logit") for _ in range(2))
    for _ in range(3):
        on_host.update(labels, logits)
        on_device.update(labels.cuda(), logits.cuda().requires_grad_())
    assert on_device == on_host


def test_a_tally_travels_over_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    tally = ct.Multiclass(5, score_type="logit")
    tally.update(*(each.cuda() for each in batch()))
    store = dist.FileStore(str(tmp_path / "store"), 1)
    dist.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        assert all_merge(tally) == tally
        # One rank merges nothing, so send it through the collectives as several would.
        wire = _Wire(None)
        assert wire.broadcast(tally) == tally
        body = wire._encoded(tally)
        assert body.is_cuda
        assert np.isclose(wire._decoded(body).compute().roc_auc(), tally.compute().roc_auc())
    finally:
        dist.destroy_process_group()
