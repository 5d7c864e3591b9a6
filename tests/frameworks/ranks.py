"""Runs a function of a test file on several gloo ranks, each in a process of its own."""

import inspect
import os
import pickle
import runpy
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from support.running import LOCAL_ONLY


def on_ranks(size: int, function, folder: Path) -> list:
    """What `function(rank, folder)` returns on each rank."""
    paths = filter(None, [*map(str, Path(__file__).parents[1:3]), os.environ.get("PYTHONPATH")])
    shared = {
        "PYTHONPATH": os.pathsep.join(paths),
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "OMP_NUM_THREADS": "1",
        # Frameworks look for these. Nothing listens there: the ranks meet through a file.
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "29500",
    }
    command = [sys.executable, "-m", "frameworks.ranks", inspect.getfile(function)]
    processes = []
    try:
        for rank in range(size):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            with open(folder / f"{rank}.log", "wb") as log:
                processes.append(
                    subprocess.Popen(
                        [*command, function.__name__],
                        cwd=folder,
                        env=os.environ | LOCAL_ONLY | shared | own,
                        stdout=log,
                        stderr=log,
                    )
                )
        codes = [process.wait(600) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(codes), "\n".join((folder / f"{r}.log").read_text() for r in range(size))
    return [pickle.loads((folder / f"{rank}.result").read_bytes()) for rank in range(size)]


def _be_one_rank(file: str, name: str) -> None:
    import torch.distributed as dist

    rank, folder = int(os.environ["RANK"]), Path.cwd()
    function = runpy.run_path(file)[name]
    dist.init_process_group(
        "gloo",
        init_method=(folder / "store").as_uri(),
        rank=rank,
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=timedelta(minutes=3),
    )
    (folder / f"{rank}.result").write_bytes(pickle.dumps(function(rank, folder)))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    _be_one_rank(*sys.argv[1:])
