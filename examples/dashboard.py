"""Four workers score simulated payments. Now and then the model drifts in one region."""

import argparse
import multiprocessing
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import classtally as ct

CLASSES = ["genuine", "disputed", "fraud"]
PREVALENCE = [0.7, 0.2, 0.1]
REGIONS = ["americas", "asia", "europe"]
WORKERS = 4
BATCH = 300


def predict(rng, seconds):
    """A batch. In the second half of every two minutes, the model loses track of fraud in asia."""
    labels = rng.choice(len(CLASSES), BATCH, p=PREVALENCE)
    regions = rng.choice(REGIONS, BATCH)
    drift = np.clip((seconds % 120 - 40) / 15, 0, 1)
    skill = np.where((labels == CLASSES.index("fraud")) & (regions == "asia"), 2 - 2 * drift, 2)
    evidence = rng.normal(size=(BATCH, len(CLASSES)))
    evidence[np.arange(BATCH), labels] += skill
    odds = np.exp(2 * evidence) * PREVALENCE
    return labels, odds / odds.sum(axis=1, keepdims=True), regions


def work(rank, directory, began):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends them all.
    rng = np.random.default_rng(rank)
    window = ct.Window(ct.Sliced(ct.Multiclass(CLASSES)), span=90, step=5)
    with ct.Publisher(window, directory, name=f"worker-{rank}", every=1):
        while multiprocessing.parent_process().is_alive():
            labels, scores, regions = predict(rng, time.time() - began)
            window.update(labels, scores, by=regions)
            time.sleep(0.1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    port = parser.parse_args().port
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch, "payments")
        directory.mkdir()
        with ct.serve(directory, port=port) as dashboard:
            spawn = multiprocessing.get_context("spawn").Process
            workers = [spawn(target=work, args=(r, directory, time.time())) for r in range(WORKERS)]
            for worker in workers:
                worker.start()
            with suppress(KeyboardInterrupt):
                print(f"Open {dashboard.url} (Ctrl-C stops it).", flush=True)
                print("The model starts to drift after 40 seconds.", flush=True)
                for worker in workers:
                    worker.join()
            for worker in workers:
                worker.terminate()
                worker.join()


if __name__ == "__main__":
    main()
