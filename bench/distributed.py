"""Training loops and distributed engines.

Run as `python -m bench.distributed`, it prints the size of a worker's state for each `bins`.
"""

import multiprocessing
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import NormalDist

import dask.array as da
import numpy as np
import torch
import torch.distributed as dist
from distributed import Client, LocalCluster

import classtally as ct
from bench import contestants
from bench.contestants import filled, read
from bench.data import probabilities
from bench.harness import Cases, Row, cost, duration, race
from classtally.integrations.dask import accumulate
from classtally.integrations.torch import all_merge

_RANKS = 2
_SYNCED = [
    ("binary, 2M rows", ("binary", 2_000_000)),
    ("10 classes, 200k rows", ("multiclass", 200_000, 10)),
]
_PARTITION_ROWS = 2_000_000
_WORKER_MEMORY = 1 << 30
_STATES = [
    ("binary", 100_000, 1),
    ("binary", 10_000_000, 1),
    ("multiclass", 100_000, 10),
    ("multiclass", 2_000_000, 10),
    ("multiclass", 1000, 1000),
    ("multiclass", 20_000, 1000),
]


def cases() -> Cases:
    for name, shape in _SYNCED:
        yield f"`all_merge` and read, 2 gloo ranks, {name}", partial(sync_and_compute, shape)
    yield "peak memory of a Dask worker, 100M rows", dask_within_limit
    yield "peak memory of a Dask worker, 100M rows, `bins=4096`", dask_growth
    yield "`update` beside a 784-512-512-10 network's step, 200 batches of 256", share_of_step


def sync_and_compute(shape) -> Row:
    context = multiprocessing.get_context("spawn")
    pipes = [context.Pipe() for _ in range(_RANKS)]

    def ask(library):
        for ours, _ in pipes:
            ours.send(library)
        answers = [ours.recv() for ours, _ in pipes]
        return answers[0]

    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store").as_uri()
        ranks = [
            context.Process(target=_serve, args=(rank, store, shape, theirs), daemon=True)
            for rank, (_, theirs) in enumerate(pipes)
        ]
        for process, (_, theirs) in zip(ranks, pipes, strict=True):
            process.start()
            theirs.close()
        row = race(partial(ask, "classtally"), {"torchmetrics": partial(ask, "torchmetrics")}, 2)
        ask(None)
        for process in ranks:
            process.join()
    return row


def _serve(rank, store, shape, pipe) -> None:
    """One rank. It holds its rows in both libraries, and on request reads the whole afresh."""
    os.environ["OMP_NUM_THREADS"] = "1"  # as torchrun does
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=_RANKS)
    data = probabilities(*shape)
    batches = data.batches(8192)[rank::_RANKS]
    tally, collection = filled(data.tally(), batches), contestants.torchmetrics_collection(data)
    for labels, scores in batches:
        collection.update(scores, labels)
    while library := pipe.recv():
        if library == "classtally":
            pipe.send(read(all_merge(tally.copy()).compute()))  # A copy's sorting is not kept.
        else:
            for metric in collection.values(copy_state=False):
                metric._computed = None
            pipe.send({name: float(value) for name, value in collection.compute().items()})
    dist.destroy_process_group()
    pipe.send(None)


def dask_within_limit() -> Row:
    peak, text = _dask_job(100_000_000, "auto")
    return Row(text, "a limit of 1,024 MiB", peak / _WORKER_MEMORY, 1, at_most=True)


def dask_growth() -> Row:
    (peak, text), (small_peak, small_text) = (_dask_job(n, 4096) for n in (100_000_000, 20_000_000))
    return Row(text, f"20M rows {small_text}", peak / small_peak, 1.25, at_most=True)


def _dask_job(rows, bins) -> tuple[int, str]:
    """The highest resident memory of two new workers, on Linux, and a note with the job's time."""
    rng = da.random.default_rng(0)
    labels = rng.random(rows, np.float32, chunks=_PARTITION_ROWS) < 0.3
    noise = rng.standard_normal(rows, dtype=np.float32, chunks=_PARTITION_ROWS)
    arrays = {"labels": labels, "scores": noise + labels.astype(np.float32)}
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=0,  # so that nothing is spilled to keep the figure down
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        start = time.perf_counter()
        tally = ct.Binary(score_type="logit", bins=bins)
        total = accumulate(arrays, tally, labels="labels", scores="scores")
        seconds = time.perf_counter() - start
        statuses = client.run(lambda: Path("/proc/self/status").read_text()).values()
    assert total.count == rows
    assert abs(total.compute().roc_auc().value - NormalDist().cdf(0.5**0.5)) < 1e-3
    peak = max(1024 * int(status.split("VmHWM:")[1].split()[0]) for status in statuses)
    return peak, f"{peak / 2**20:,.0f} MiB (in {duration(seconds)})"


def share_of_step() -> Row:
    torch.manual_seed(0)
    layers = [torch.nn.Linear(784, 512), torch.nn.ReLU(), torch.nn.Linear(512, 512)]
    model = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(512, 10))
    inputs, labels = torch.randn(200, 256, 784), torch.randint(0, 10, (200, 256))

    @torch.inference_mode()
    def steps():
        return [model(batch) for batch in inputs]

    batches = list(zip(labels, steps(), strict=True))

    def updates():
        # nbytes forces the work that update puts off.
        return filled(ct.Multiclass(10, score_type="logit"), batches).nbytes

    return cost(updates, "the model", steps, 0.05)


def print_state_sizes() -> None:
    names = ['`"exact"`', '`"auto"`, large job', "4096", "256", '`"off"`']
    print(f"| Classes | Rows a worker | {' | '.join(names)} |\n|{'---|' * (len(names) + 2)}")
    for task, rows, classes in _STATES:
        data = probabilities(task, rows, classes)
        exact = filled(data.tally(bins="exact"), data.batches(None))
        choices = ["exact", exact.settings.auto_bins, 4096, 256, "off"]
        sizes = [_size(len(exact.rebin(bins).to_bytes())) for bins in choices]
        print(f"| {max(classes, 2):,} | {rows:,} | {' | '.join(sizes)} |", flush=True)


def _size(count: int) -> str:
    return f"{count / 2**20:.3g} MiB" if count >= 2**20 else f"{count / 2**10:.3g} KiB"


if __name__ == "__main__":
    print_state_sizes()
