"""Tally Dask arrays and a Dask data frame. An open `distributed.Client` would run the job."""

import dask.array as da
import dask.dataframe as dd

import classtally as ct
from classtally.integrations.dask import accumulate

if __name__ == "__main__":
    rng = da.random.default_rng(0)
    clicked = rng.random(400_000, chunks=50_000) < 0.1
    logit = rng.normal(size=400_000, chunks=50_000) + 2 * clicked - 2

    tally = ct.Binary(score_type="logit")
    of_arrays = accumulate({"y": clicked, "z": logit}, tally, labels="y", scores="z")

    frame = dd.from_dask_array(da.stack([clicked, logit], axis=1), columns=["clicked", "logit"])
    of_frame = accumulate(frame, tally, labels="clicked", scores="logit")

    print(of_frame.compute())
    print(f"{of_frame.count} rows; the same from arrays: {of_frame == of_arrays}")
