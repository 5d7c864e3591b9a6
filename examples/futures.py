"""Tally shards in worker processes and merge them, with the standard library alone."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import classtally as ct

SHARDS = 8


def read_shard(shard: int):
    """Stands in for reading one file of predictions."""
    rng = np.random.default_rng(shard)
    labels = rng.random(50_000) < 0.1
    return labels, rng.normal(2 * labels - 2)


def tally_shard(shard: int) -> ct.Binary:
    tally = ct.Binary(score_type="logit")
    tally.update(*read_shard(shard))
    return tally


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        total = ct.merge(pool.map(tally_shard, range(SHARDS)))
    print(total.compute())
    print(f"{total.count} rows")
