"""Lightning: a callback that tallies what the steps return, and a metric for `self.log`."""

from classtally.integrations.lightning.callback import TallyCallback
from classtally.integrations.torchmetrics import TallyMetric

__all__ = ["TallyCallback", "TallyMetric"]
