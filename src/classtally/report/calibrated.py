"""Results that judge the probabilities themselves."""

import math
from typing import Any

import numpy as np

from classtally.caching import cached_property
from classtally.errors import InputError
from classtally.kernels import Array
from classtally.metrics import calibration as formulas
from classtally.metrics.calibration import Reliability
from classtally.metrics.counts import divide
from classtally.report.reading import Reading
from classtally.report.result import Figures, Result
from classtally.state import calibration

_PREVALENCE = "always predicting the prevalence"


class Calibrated:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def log_loss(self) -> Result:
        values = divide(self._kept.log_loss, self._weights)
        return self._result("log_loss", values, formulas.prevalence_log_loss(self._shares), "")

    def brier(self) -> Result:
        values, baselines = (
            divide(self._kept.brier, self._weights),
            formulas.prevalence_brier(self._shares),
        )
        if self._shares.shape[1] > 2:
            return self._result("brier", values, baselines, "summed over classes")
        # With two outcomes the custom is one outcome's squared error, which is half of the sum.
        both_summed = self._reading.settings.task == "multiclass"
        return self._result("brier", values / 2 if both_summed else values, baselines / 2, "")

    def calibration_error(self, bins: Any) -> Result:
        values = formulas.calibration_error(formulas.regroup(self._kept.grid, bins))
        judged = {"binary": "positive class", "multiclass": "top label", "multilabel": "per label"}
        construction = f"{judged[self._reading.settings.task]}, {bins} even bins"
        return self._result("calibration_error", values, np.zeros(values.shape), construction)

    def reliability(self, bins: Any, cls: Any) -> Reliability:
        grid = self._kept.grid
        if cls is not None and not self._reading.multilabel:
            raise InputError(
                "reliability is kept for Binary's positive class and for Multiclass's top label; "
                "leave cls out"
            )
        chosen = grid.sum(0) if cls is None else grid[self._reading.position(cls)]
        return formulas.reliability(formulas.regroup(chosen, bins))

    @cached_property
    def _kept(self) -> calibration.Calibration:
        reading = self._reading
        reading.need_scores("calibration", "calibration=True", reading.settings.calibration)
        return calibration.read(reading.state.sums["calibration"])

    @cached_property
    def _weights(self) -> Array:
        return self._kept.grid[..., 0].sum(-1)  # type: ignore[no-any-return]

    @cached_property
    def _shares(self) -> Array:
        """The prevalence of each outcome, as (streams, outcomes)."""
        prevalence = self._reading.prevalence
        return (
            np.stack((1 - prevalence, prevalence), -1)
            if self._reading.multilabel
            else prevalence[None]
        )

    def _result(self, metric: str, values: Array, baselines: Array, construction: str) -> Result:
        reading = self._reading
        if not reading.multilabel:
            return reading.plain(metric, values[0], baselines[0], _PREVALENCE, construction)
        like = reading.plain(metric, math.nan, math.nan, _PREVALENCE, construction)
        return reading.averaged(like, "macro", Figures.exact(values, baselines))
