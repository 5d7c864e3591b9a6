"""CUDA tensors and NCCL. These tests run only where there is a GPU."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from support.streams import figures

import classtally as ct
from classtally.integrations.torch import _Channel, all_merge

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


LARGE = {
    "language model": ((8, 512), 128_000, -1, {"bins": "off", "top_k": 5, "calibration": True}),
    "images": ((4, 1024, 2048), 19, 1, {"bins": "off"}),
    "images, calibrated": ((2, 1024, 1024), 19, 1, {"bins": "off", "calibration": True}),
    "images, binned": ((2, 1024, 1024), 19, 1, {"bins": 4096}),
    "exact": ((256,), 1000, -1, {}),
}


@pytest.mark.parametrize("case", LARGE)
def test_update_returns_while_the_gpu_is_busy_and_takes_little_memory(case):
    rows, classes, axis, options = LARGE[case]
    labels = torch.randint(classes, rows, device="cuda")
    logits = torch.randn(*rows, classes, device="cuda").bfloat16().movedim(-1, axis).contiguous()
    tally = ct.Multiclass(classes, score_type="logit", **options)
    expected = tally.empty_like()
    expected.update(labels.cpu(), logits.cpu(), class_axis=axis)
    for _ in range(2):  # The first ones load kernels and pin memory, which can wait.
        tally.update(labels, logits, class_axis=axis)
    tally.reset()

    torch.cuda.reset_peak_memory_stats()
    before, busy = torch.cuda.memory_allocated(), torch.cuda.Event()
    torch.cuda._sleep(2_000_000_000)
    busy.record()
    tally.update(labels, logits, class_axis=axis)
    assert not busy.query()
    assert torch.cuda.max_memory_allocated() - before < 1 << 30
    logits.zero_(), labels.zero_()
    ours, theirs = tally.compute(), expected.compute()
    assert ours.to_dict(True) == pytest.approx(theirs.to_dict(True), rel=1e-6, nan_ok=True)


def test_a_batch_made_on_another_stream():
    labels, logits = batch()
    tally, expected = (ct.Multiclass(5, score_type="logit") for _ in range(2))
    expected.update(labels, logits)
    with torch.cuda.stream(torch.cuda.Stream()):
        late = logits.cuda()
        torch.cuda._sleep(500_000_000)
        tally.update(labels, late * 1)
    assert tally == expected


@pytest.mark.parametrize("bins", ["off", 64])
def test_under_autocast_and_with_deterministic_algorithms(bins):
    labels, logits = batch(200_000, dtype=torch.float16)
    tally = ct.Multiclass(5, score_type="logit", bins=bins, top_k=2, calibration=True)
    expected, weights = tally.empty_like(), torch.rand(len(labels))
    expected.update(labels, logits, weights=weights)
    torch.use_deterministic_algorithms(True)
    try:
        with torch.autocast("cuda"), torch.inference_mode():
            tally.update(labels.numpy(), logits.cuda(), weights=weights.cuda())
    finally:
        torch.use_deterministic_algorithms(False)
    assert figures(tally.compute()) == pytest.approx(figures(expected.compute()), rel=1e-6)


def test_capture_in_a_graph_is_refused():
    labels, logits = (each.cuda() for each in batch())
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ct.InputError, match="replay"):
        ct.Multiclass(5, score_type="logit").update(labels, logits * 2)


def test_labels_of_a_16_bit_image():
    labels, logits = batch(200_000)
    tally, expected = (ct.Multiclass(5, score_type="logit", bins="off") for _ in range(2))
    expected.update(labels, logits)
    tally.update(labels.to(torch.uint16).cuda(), logits.cuda())
    assert tally == expected


def test_a_tally_travels_over_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    tally = ct.Multiclass(5, score_type="logit")
    tally.update(*(each.cuda() for each in batch()))
    store = dist.FileStore(str(tmp_path / "store"), 1)
    dist.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        assert all_merge(tally) == tally
        # One rank merges nothing, so send it through the collectives as several would.
        channel = _Channel(None)
        assert channel.broadcast(tally) == tally
        body = channel._encoded(tally)
        assert body.is_cuda
        assert np.isclose(channel._decoded(body).compute().roc_auc(), tally.compute().roc_auc())
    finally:
        dist.destroy_process_group()
