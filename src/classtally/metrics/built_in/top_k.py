"""Top-k accuracy."""

from functools import partial
from typing import Any

import numpy as np

from classtally.metrics.arithmetic import divide
from classtally.metrics.definition import Metric
from classtally.metrics.intervals import wilson
from classtally.metrics.measurement import Measurement, Query, exact
from classtally.metrics.statistics import Statistics
from classtally.settings import whole_number
from classtally.state.confusion import ALL
from classtally.state.ranks import Ranks


def _measure(data: Statistics, query: Query, k: Any = None) -> Measurement:
    ranks, most, total = data.part(Ranks), data.settings.top_k or 0, data.confusion.rows[ALL]
    k = most if k is None else whole_number(f"k (this tally has top_k={most})", k, 1, most)
    found = ranks.weight_in_top(data.settings, k, data.group_count).reshape(data.shape)
    value = np.minimum(divide(found, total), 1.0)
    return Measurement(
        f"always naming the {k} commonest classes",
        f"k={k}, ties earn their expected share",
        overall=exact(value, divide(np.sort(data.support)[..., -k:].sum(-1), total)),
        interval=partial(wilson, value, total),
    )


TOP_K_ACCURACY = Metric(
    "top_k_accuracy",
    "top-k accuracy",
    _measure,
    needs=Ranks,
    shown_as="line",
    key="top_{top_k}_accuracy",
    heading="top-{top_k} accuracy",
)
