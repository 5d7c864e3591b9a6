"""Our own metrics. A `Metric` in any of these modules is known everywhere by its key."""

from classtally.metrics.built_in import agreement, calibration, ranking, rates, top_k
from classtally.metrics.definition import Metric

# In the order in which tables and `to_dict()` give them.
METRICS = tuple(
    dict.fromkeys(
        value
        for module in (ranking, rates, agreement, calibration, top_k)
        for value in vars(module).values()
        if isinstance(value, Metric)
    )
)
